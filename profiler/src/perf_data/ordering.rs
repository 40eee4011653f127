//! Unpacks records and puts them in time order.
//!
//! perf empties each CPU's buffer in turn, and marks the end of each round. Nothing that comes after
//! a mark is older than the newest record before the previous mark.

use std::borrow::Cow;

use zstd::stream::raw::{Decoder, Operation};

use super::attributes::Events;
use super::framing::{Framed, Records, kind, u64_at};
use crate::text;

/// Beyond this, records are passed on although an older one may yet come.
const MAX_WAITING_BYTES: usize = 1 << 30;
/// A time that is further than this from the last is damaged, or is none, as under `--off-cpu`.
const LONGEST_LEAP: u64 = 30 * 86_400 * 1_000_000_000;
const WANTED: [u32; 8] = [
    kind::SAMPLE,
    kind::MMAP,
    kind::MMAP2,
    kind::COMM,
    kind::FORK,
    kind::EXIT,
    kind::LOST,
    kind::KSYMBOL,
];

pub struct Timed<'a> {
    pub time: u64,
    /// Its place in [`Events::all`].
    pub event: usize,
    pub bytes: Cow<'a, [u8]>,
}

#[derive(Default)]
pub struct Damage {
    pub is_cut_short: bool,
    skipped_bytes: u64,
}

impl Damage {
    pub fn flaw(&self) -> Option<String> {
        let amount = text::bytes(self.skipped_bytes);
        (self.skipped_bytes > 0).then(|| format!("it is damaged, and {amount} could not be read"))
    }
}

struct Queue<'a, F> {
    events: &'a Events,
    waiting: Vec<Timed<'a>>,
    waiting_bytes: usize,
    last_time: u64,
    /// The newest time before the last mark.
    settled: u64,
    deliver: F,
}

impl<'a, F: FnMut(&Timed)> Queue<'a, F> {
    fn add(&mut self, record: Framed, bytes: impl FnOnce() -> Cow<'a, [u8]>) {
        if !WANTED.contains(&record.kind()) {
            return;
        }
        let event = self.events.of(record);
        // What perf makes up of the processes that were already running has the time 0.
        let time = match self.events.all[event].time_of(record) {
            Some(0) => 0,
            Some(time)
                if time < i64::MAX as u64
                    && (self.last_time == 0 || time.abs_diff(self.last_time) < LONGEST_LEAP) =>
            {
                self.last_time = time;
                time
            }
            _ => self.last_time,
        };
        self.waiting.push(Timed { time, event, bytes: bytes() });
        self.waiting_bytes += cost(&self.waiting[self.waiting.len() - 1]);
        if self.waiting_bytes > MAX_WAITING_BYTES {
            self.deliver_until(u64::MAX);
        }
    }

    fn end_round(&mut self) {
        self.deliver_until(self.settled);
        self.settled = self.waiting.last().map_or(self.settled, |it| it.time);
    }

    fn deliver_until(&mut self, time: u64) {
        self.waiting.sort_by_key(|it| it.time);
        for record in self.waiting.drain(..self.waiting.partition_point(|it| it.time <= time)) {
            self.waiting_bytes -= cost(&record);
            (self.deliver)(&record);
        }
    }
}

fn cost(record: &Timed) -> usize {
    size_of::<Timed>() + if let Cow::Owned(bytes) = &record.bytes { bytes.len() } else { 0 }
}

/// All the compressed records of a file are one stream, in which a record may span two of them.
struct Unpacker {
    /// It is `None` once the stream has been found damaged.
    decoder: Option<Decoder<'static>>,
    unpacked: Vec<u8>,
    block: Vec<u8>,
}

impl Unpacker {
    /// Returns how many bytes had to be skipped.
    fn add(&mut self, mut packed: &[u8], mut take: impl FnMut(Framed)) -> u64 {
        let mut skipped = 0;
        while let Some(decoder) = &mut self.decoder {
            let Ok(done) = decoder.run_on_buffers(packed, &mut self.block) else {
                self.decoder = None;
                break;
            };
            packed = &packed[done.bytes_read..];
            self.unpacked.extend_from_slice(&self.block[..done.bytes_written]);
            let mut records = Records::new(&self.unpacked);
            records.by_ref().for_each(&mut take);
            skipped += records.skipped_bytes;
            // No record is as long as a block, so such a rest is damage.
            let rest = Some(records.rest.len()).filter(|&it| it < self.block.len()).unwrap_or(0);
            skipped += (records.rest.len() - rest) as u64;
            self.unpacked.drain(..self.unpacked.len() - rest);
            if packed.is_empty() && done.bytes_written < self.block.len() {
                break;
            }
        }
        skipped + packed.len() as u64
    }
}

/// `parts` are the files of a directory, whose records all have to be sorted together.
pub fn each_in_time_order<'a>(
    events: &'a Events,
    parts: &[&'a [u8]],
    deliver: impl FnMut(&Timed),
) -> Damage {
    let (waiting, waiting_bytes, last_time, settled) = Default::default();
    let mut queue = Queue { events, waiting, waiting_bytes, last_time, settled, deliver };
    let mut damage = Damage::default();
    for part in parts {
        let (mut records, block) = (Records::new(part), vec![0; 1 << 18]);
        let mut unpacker = Unpacker { decoder: Decoder::new().ok(), unpacked: Vec::new(), block };
        for record in &mut records {
            let body = record.body();
            let packed = match record.kind() {
                kind::COMPRESSED => body,
                kind::PADDED_COMPRESSED => {
                    u64_at(body, 0).and_then(|it| body[8..].get(..it as usize)).unwrap_or(body)
                }
                kind::FINISHED_ROUND if parts.len() == 1 => {
                    queue.end_round();
                    continue;
                }
                _ => {
                    queue.add(record, || record.0.into());
                    continue;
                }
            };
            damage.skipped_bytes +=
                unpacker.add(packed, |it| queue.add(it, || it.0.to_vec().into()));
        }
        damage.skipped_bytes += records.skipped_bytes;
        damage.is_cut_short |= !records.rest.is_empty() || !unpacker.unpacked.is_empty();
    }
    queue.deliver_until(u64::MAX);
    damage
}
