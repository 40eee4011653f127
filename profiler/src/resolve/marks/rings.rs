//! Reads the rings of one process, and plays their records in the order of their times.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use rprof_marks::wire::layout::RingEntry;
use rprof_marks::wire::record::{Op, Record};
use rprof_marks::wire::ring::{Excerpt, block_start};
use rprof_marks::wire::{Decoder, Item};

use crate::capture::marks::MarkFile;
use crate::capture::now;
use crate::model::Nanos;

/// Pages are given back in pieces of this many words, unless a ring fills this much between two
/// reads. Such a ring would pay for a page fault at every hundredth mark.
const RELEASED_WORDS: u64 = 8192;
/// No ring can have lost more since its last read, so a larger gap is a scribble.
const LARGEST_GAP: u64 = 1 << 32;

/// Receives what the rings play. Threads are numbered as the process numbers them.
pub trait Listener {
    fn record(&mut self, thread: u32, time: Nanos, record: &Record);
    /// The thread's next record does not follow from its last.
    fn interruption(&mut self, thread: u32);
    fn loss(&mut self, count: u64);
}

#[derive(Default)]
struct Cursor {
    decoder: Decoder,
    /// The copied pieces of the ring, each with the time at which it was read.
    excerpts: VecDeque<(Excerpt, Nanos)>,
    read_to: u64,
    released_to: u64,
    /// How many records were written before the recording, if they have not been passed yet.
    earlier_records: u64,
    /// The ring's time so far. No later record counts as earlier than this.
    time: Nanos,
    thread: u32,
    generation: Option<u64>,
}

struct Source {
    file: MarkFile,
    cursors: Vec<Cursor>,
    dropped: u64,
    /// Where the last read stopped.
    next_slot: usize,
}

#[derive(Default)]
pub struct Rings {
    /// There is more than one source if the process holds several copies of the library.
    sources: Vec<Source>,
    /// The cursors that have excerpts, by a time that is not after their next records'.
    waiting: BinaryHeap<Reverse<(Nanos, usize, usize)>>,
    /// How many nanoseconds the process's clock is ahead by, in a time namespace.
    pub clock_shift: i64,
    /// Records from before this are passed over.
    pub since: Nanos,
    pub queued_bytes: usize,
}

impl Rings {
    pub fn files(&self) -> impl Iterator<Item = &MarkFile> {
        self.sources.iter().map(|source| &source.file)
    }

    /// Adds a file's rings. Unless it `is_new`, what it holds already was written for someone else.
    pub fn add(&mut self, file: MarkFile, is_new: bool) -> &mut MarkFile {
        let resume = |ring: &RingEntry| {
            let earlier_records = ring.sequence.load(Relaxed);
            let read_to = block_start(ring.head.load(Acquire) % (1 << 62));
            Cursor { read_to, released_to: read_to, earlier_records, ..Cursor::default() }
        };
        let cursors = file.rings().iter().filter(|_| !is_new).map(resume).collect();
        let dropped = if is_new { 0 } else { file.shared().header.dropped.load(Relaxed) };
        &mut self.sources.push_mut(Source { file, cursors, dropped, next_slot: 0 }).file
    }

    /// Adds a file and has the process write to it. Returns false if no recorder's seat is free.
    pub fn turn_on(&mut self, file: MarkFile, is_new: bool) -> bool {
        let own_time = now().0.wrapping_add(self.clock_shift as u64);
        // Where reading starts is settled before anything is written for this recorder.
        let file = self.add(file, is_new);
        let has_seat = file.turn_rings_on(own_time);
        file.answer();
        has_seat
    }

    pub fn close(&mut self) -> impl Iterator<Item = MarkFile> {
        (self.waiting, self.queued_bytes) = Default::default();
        self.sources.drain(..).map(|source| source.file)
    }

    /// Reads until over `allowance` bytes are queued. What the rings then overwrite counts as lost.
    pub fn read(&mut self, allowance: usize, listener: &mut impl Listener) {
        for (number, source) in self.sources.iter_mut().enumerate() {
            let Source { file, cursors, dropped, next_slot } = source;
            listener.loss(file.stay_on(now().0.wrapping_add(self.clock_shift as u64)).into());
            let so_far = file.shared().header.dropped.load(Relaxed);
            listener.loss(so_far.wrapping_sub(std::mem::replace(dropped, so_far)).min(LARGEST_GAP));
            cursors.resize_with(cursors.len().max(file.rings().len()), Cursor::default);
            for _ in 0..cursors.len() {
                if self.queued_bytes > allowance {
                    return;
                }
                let slot = *next_slot % cursors.len();
                let cursor = &mut cursors[slot];
                *next_slot = slot + 1;
                if file.shared().directory[slot].head.load(Relaxed) == cursor.read_to {
                    continue;
                }
                let excerpt = file.read(slot, cursor.read_to);
                cursor.read_to = excerpt.end();
                let is_slow = excerpt.end() - excerpt.start < RELEASED_WORDS;
                if is_slow && cursor.read_to.abs_diff(cursor.released_to) >= RELEASED_WORDS {
                    file.release(slot, cursor.released_to..cursor.read_to);
                    cursor.released_to = cursor.read_to;
                }
                if cursor.excerpts.is_empty() {
                    cursor.decoder.turn_to(&excerpt);
                    self.waiting.push(Reverse((cursor.time, number, slot)));
                }
                self.queued_bytes += excerpt.bytes.capacity();
                cursor.excerpts.push_back((excerpt, now()));
            }
        }
    }

    pub fn play_until(&mut self, until: Nanos, listener: &mut impl Listener) {
        while let Some(&Reverse((time, source, slot))) = self.waiting.peek()
            && time <= until
        {
            self.waiting.pop();
            let turn_ends = self.waiting.peek().map_or(until, |Reverse(next)| next.0.min(until));
            if let Some(next) = self.play(source, slot, turn_ends, listener) {
                self.waiting.push(Reverse((next, source, slot)));
            }
        }
    }

    /// Plays one ring up to `until`. Returns the time of its next record, if that has been read.
    fn play(
        &mut self,
        source: usize,
        slot: usize,
        until: Nanos,
        listener: &mut impl Listener,
    ) -> Option<Nanos> {
        let cursor = &mut self.sources[source].cursors[slot];
        loop {
            let (excerpt, read_at) = cursor.excerpts.front()?;
            while let Some(item) = cursor.decoder.peek(excerpt) {
                match &item {
                    Item::Gap(count) => {
                        let count =
                            count.saturating_sub(std::mem::take(&mut cursor.earlier_records));
                        if count > 0 {
                            listener.loss(count.min(LARGEST_GAP));
                            listener.interruption(cursor.thread);
                        }
                    }
                    Item::Record(time, record) => {
                        // A scribbled time must neither hold up the ring nor turn back its order.
                        let time = Nanos(time.wrapping_sub(self.clock_shift as u64));
                        cursor.time = time.min(*read_at).max(cursor.time);
                        if cursor.time > until {
                            return Some(cursor.time);
                        }
                        if record.op == Op::Context {
                            let [thread, generation, _] = record.operands;
                            if cursor
                                .generation
                                .replace(generation)
                                .is_some_and(|it| it != generation)
                            {
                                listener.interruption(cursor.thread);
                            }
                            (cursor.thread, cursor.earlier_records) = (thread as u32, 0);
                        }
                        if cursor.time >= self.since {
                            listener.record(cursor.thread, cursor.time, record);
                        }
                    }
                }
                cursor.decoder.pass(&item, excerpt);
            }
            self.queued_bytes -= excerpt.bytes.capacity();
            cursor.excerpts.pop_front();
            cursor.decoder.turn_to(&cursor.excerpts.front()?.0);
        }
    }

    /// Counts the records at the ends of the rings that could not be read, which no later record
    /// will show to be missing. Call it once the process has ended and all is played.
    pub fn unread(&self) -> u64 {
        let of_source = |source: &Source| {
            let rings = source.file.shared().directory.iter().zip(&source.cursors);
            let missing = rings.map(|(ring, cursor)| {
                let passed = cursor.decoder.sequence().max(cursor.earlier_records);
                ring.sequence.load(Relaxed).saturating_sub(passed).min(LARGEST_GAP)
            });
            missing.sum::<u64>()
        };
        self.sources.iter().map(of_source).sum()
    }
}
