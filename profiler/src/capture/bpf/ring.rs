//! Reads the records that the kernel programs send.

use aya::maps::{HashMap, MapData, PerCpuArray, RingBuf};
use profiler_common::config::lost;
use profiler_common::heap::HeapRecord;
use profiler_common::probes::{Hit, TextHeader};
use profiler_common::records::{CommandHeader, MarkHeader, SampleHeader, StackPage, kind};
use profiler_common::threads::{QueueWait, ThreadState, Wakeup};
use profiler_common::walkers::PartHeader;
use rustc_hash::{FxHashMap, FxHashSet};
use zerocopy::{FromBytes, IntoBytes};

use crate::capture::error::failed_to;
use crate::capture::side_walk::Codes;
use crate::capture::wakeups::Wakeups;
use crate::capture::{
    CaptureError, Event, EventKind, ProbeHit, ProbedMark, RawSample, StackCopy, command_line, now,
};
use crate::model::{LossKind, Nanos, Pid};

type ThreadMap = HashMap<MapData, u64, [u8; size_of::<ThreadState>()]>;

pub struct SampleRing {
    ring: RingBuf<MapData>,
    ring_bytes: usize,
    wakeups: Wakeups,
    lost: PerCpuArray<MapData, lost::Counts>,
    lost_so_far: lost::Counts,
    threads: ThreadMap,
    codes: Codes,
    /// For each scratch entry, a sample's time and the stack pages that await that sample.
    copies: FxHashMap<u32, (u64, StackCopy)>,
    /// For each tid, a hit of which only the time and the texts have come so far.
    begun_hits: FxHashMap<u32, ProbeHit>,
}

impl SampleRing {
    pub(super) fn new(
        ring: RingBuf<MapData>,
        ring_bytes: usize,
        lost: PerCpuArray<MapData, lost::Counts>,
        threads: ThreadMap,
        codes: Codes,
    ) -> Result<Self, CaptureError> {
        let wakeups = Wakeups::new().and_then(|it| it.watch(&ring).map(|()| it));
        let wakeups = wakeups.map_err(failed_to("watch the sample ring"))?;
        Ok(Self {
            ring,
            ring_bytes,
            wakeups,
            lost,
            lost_so_far: [0; _],
            threads,
            codes,
            copies: FxHashMap::default(),
            begun_hits: FxHashMap::default(),
        })
    }

    pub(super) fn wakeups(&self) -> &Wakeups {
        &self.wakeups
    }

    /// Reads at least what is there now. Reading on for as long as stacks are copied in would keep
    /// them from the resolver, whose rules are what ends the copying.
    pub fn read_into(&mut self, events: &mut Vec<Event>) {
        let mut allowance = self.ring_bytes;
        while allowance > 0
            && let Some(record) = self.ring.next()
        {
            allowance = allowance.saturating_sub(record.len());
            match u32::read_from_prefix(&record) {
                Ok((kind::STACK_PAGE, _)) => {
                    let Ok(page) = StackPage::ref_from_bytes(&record) else { continue };
                    let (time, copy) = self.copies.entry(page.cpu).or_default();
                    // Pages with another time belong to a sample that was lost.
                    if *time != page.time {
                        (*time, *copy) = (page.time, StackCopy::default());
                    }
                    copy.push(page.address, &page.bytes);
                }
                Ok((kind::SAMPLE | kind::MARK_STACK | kind::WAKER_STACK | kind::HEAP_STACK, _)) => {
                    let Ok((header, frames)) = SampleHeader::read_from_prefix(&record) else {
                        continue;
                    };
                    let copy = self.copies.remove(&header.cpu);
                    let words = <[u64]>::ref_from_bytes(frames).unwrap_or_default();
                    let count = usize::from(header.kernel_frames + header.user_frames);
                    let (addresses, tail) = words.split_at(count.min(words.len()));
                    let side_words = tail.len().saturating_sub(2 * header.managed_frames as usize);
                    let (tail, managed) = tail.split_at(side_words);
                    let sample = RawSample {
                        managed: <[_]>::ref_from_bytes(managed.as_bytes())
                            .unwrap_or_default()
                            .to_vec(),
                        header,
                        addresses: addresses.to_vec(),
                        side_walk: self.codes.stack(&header, tail),
                        stack: copy.filter(|(time, _)| *time == header.time).unwrap_or_default().1,
                    };
                    let kind = EventKind::Sample(Box::new(sample));
                    events.push(Event { time: Nanos(header.time), kind });
                }
                Ok((kind::CODE_PART, _)) => {
                    if let Ok((header, room)) = PartHeader::read_from_prefix(&record) {
                        self.codes.add_part(&header, room);
                    }
                }
                Ok((kind::COMMAND_LINE, _)) => {
                    let Ok((header, room)) = CommandHeader::read_from_prefix(&record) else {
                        continue;
                    };
                    let text = command_line::from_ends(room, header.bytes as usize);
                    let kind = EventKind::CommandLine { pid: Pid(header.pid), text };
                    events.push(Event { time: Nanos(header.time), kind });
                }
                Ok((kind::MARK, _)) => {
                    let Ok((header, room)) = MarkHeader::read_from_prefix(&record) else {
                        continue;
                    };
                    let bytes = room.get(..header.bytes as usize).unwrap_or_default().into();
                    let kind = EventKind::Mark(ProbedMark { header, bytes });
                    events.push(Event { time: Nanos(header.time), kind });
                }
                Ok((kind::TEXT, _)) => {
                    let Ok((header, room)) = TextHeader::read_from_prefix(&record) else {
                        continue;
                    };
                    let hit = self.begun_hits.entry(header.tid).or_default();
                    // Texts with another time belong to a hit that was lost.
                    if std::mem::replace(&mut hit.header.time, header.time) != header.time {
                        hit.texts.clear();
                    }
                    let text = room.split(|&byte| byte == 0).next().unwrap_or_default();
                    hit.texts.push((header.position as usize, text.into()));
                }
                Ok((kind::HIT, _)) => {
                    let Ok((header, rest)) = Hit::read_from_prefix(&record) else { continue };
                    let begun = self.begun_hits.remove(&header.tid);
                    let hit = ProbeHit {
                        header,
                        arguments: <[u64]>::ref_from_bytes(rest).unwrap_or_default().to_vec(),
                        ..begun.filter(|it| it.header.time == header.time).unwrap_or_default()
                    };
                    events
                        .push(Event { time: Nanos(header.time), kind: EventKind::Hit(hit.into()) });
                }
                Ok((kind::HEAP, _)) => {
                    let Ok(change) = HeapRecord::read_from_bytes(&record) else { continue };
                    events.push(Event { time: Nanos(change.time), kind: EventKind::Heap(change) });
                }
                Ok((kind::WAKEUP, _)) => {
                    let Ok(wakeup) = Wakeup::read_from_bytes(&record) else { continue };
                    events.push(Event { time: Nanos(wakeup.time), kind: EventKind::Woken(wakeup) });
                }
                Ok((kind::QUEUE_WAIT, _)) => {
                    let Ok(wait) = QueueWait::read_from_bytes(&record) else { continue };
                    let time = Nanos(wait.start + wait.length);
                    events.push(Event { time, kind: EventKind::Dequeued(wait) });
                }
                Ok((kind::THREAD_END, _)) => {
                    let Ok(state) = ThreadState::read_from_bytes(&record) else { continue };
                    let kind = EventKind::Accounted { state: Box::new(state), is_last: true };
                    events.push(Event { time: Nanos(state.since()), kind });
                }
                _ => {}
            }
        }
    }

    /// The state of every thread that the scheduler hooks follow, and when it was read.
    pub fn read_threads(&self) -> Vec<(Nanos, ThreadState)> {
        // The kernel starts its list again when the key in hand is removed.
        let keys = self.threads.keys().take(4 * super::MAX_THREADS as usize);
        let read_consistent = |key: u64| {
            let read = || {
                let time = now();
                let state: ThreadState = zerocopy::transmute!(self.threads.get(&key, 0).ok()?);
                Some((time.max(Nanos(state.since())), state))
            };
            std::iter::from_fn(read).take(16).find(|(_, state)| state.is_consistent())
        };
        let keys: FxHashSet<u64> = keys.map_while(Result::ok).collect();
        keys.into_iter().filter_map(read_consistent).collect()
    }

    /// What the kernel has dropped since the last call.
    pub fn take_losses(&mut self) -> [(LossKind, u64); 6] {
        let by_cpu = self.lost.get(&0, 0);
        [
            (LossKind::Samples, lost::SAMPLES),
            (LossKind::Scheduling, lost::SCHEDULING),
            (LossKind::Marks, lost::MARKS),
            (LossKind::Probes, lost::PROBES),
            (LossKind::Allocations, lost::ALLOCATIONS),
            (LossKind::Frees, lost::FREES),
        ]
        .map(|(kind, index)| {
            let so_far = &mut self.lost_so_far[index as usize];
            let total = by_cpu
                .as_ref()
                .map_or(*so_far, |it| it.iter().map(|counts| counts[index as usize]).sum());
            (kind, total - std::mem::replace(so_far, total))
        })
    }
}
