//! Mappings, forks, execs and exits, from perf's side-band records.

use perf_event::data::Record;
use perf_event::events::Software;
use perf_event::{Builder, Clock, SampleFlag};

use super::error::failed_to;
use super::perf_rings::{PerfRings, Ring, Watched};
use super::wakeups::Wakeups;
use super::{CaptureError, CodeMapping, Event, EventKind, machine, now};
use crate::model::{LossKind, Nanos, Pid};
use crate::text;

/// The largest record is that of a mapping with the longest possible path.
const LARGEST_RECORD: usize = 4096 + 128;
const PERF_RECORD_MISC_COMM_EXEC: u16 = 1 << 13;

pub struct TaskEvents(PerfRings);

impl TaskEvents {
    /// Opens the events and starts them, so records flow from this call on.
    pub fn open(watched: Watched, has_small_buffers: bool) -> Result<Self, CaptureError> {
        let event = |ring_bytes: usize| {
            Builder::new(Software::DUMMY)
                .mmap(true)
                .mmap2(true)
                .comm(true)
                .comm_exec(true)
                .task(true)
                .sample(SampleFlag::TIME)
                .sample_id_all(true)
                .clockid(Clock::MONOTONIC)
                // rprof is woken at once, to open a file before it is deleted and to withdraw
                // replaced mappings.
                .wakeup_watermark(if has_small_buffers { ring_bytes / 4 } else { 1 })
                .clone()
        };
        // A user's locked memory is better spent on samples.
        let most = if matches!(watched, Watched::Machine) { 512 << 10 } else { 128 << 10 };
        let ring_bytes = machine::share_of_each_cpu(32 << 20).clamp(64 << 10, most);
        let rings = PerfRings::open(watched, ring_bytes, None, None, event);
        let started = rings.and_then(|mut rings| rings.start().map(|()| Self(rings)));
        started.map_err(failed_to("follow mappings with perf_event_open"))
    }

    pub(super) fn wakeups(&self) -> &Wakeups {
        self.0.wakeups()
    }

    /// Starts to watch the CPUs that have come online, and returns them.
    pub(super) fn follow_cpus(&mut self) -> Vec<u32> {
        let missed = self.0.missed_cpus();
        if !missed.is_empty() {
            self.0.restart_on(&missed);
        }
        missed
    }

    pub fn read_into(&mut self, events: &mut Vec<Event>) {
        for Ring { sampler, .. } in &mut self.0.rings {
            let (mut bytes_read, mut overflowed) = (0, false);
            while let Some(record) = sampler.next_record() {
                bytes_read += record.len() + 8;
                let time = record.to_contiguous().last_chunk().map(|&at| u64::from_ne_bytes(at));
                let time = time.map_or_else(now, Nanos);
                let is_exec = record.misc() & PERF_RECORD_MISC_COMM_EXEC != 0;
                let kind = record.parse_record().ok().and_then(|parsed| convert(parsed, is_exec));
                events.extend(kind.map(|kind| Event { time, kind }));
                // The kernel reports a loss only with its next record, which is too late for the
                // samples in between. A ring that was full has to count as one that overflowed.
                if !overflowed && bytes_read + 2 * LARGEST_RECORD > self.0.ring_bytes {
                    overflowed = true;
                    let kind = EventKind::Lost { kind: LossKind::TaskEvents, count: 1 };
                    events.push(Event { time, kind });
                }
            }
        }
    }
}

fn convert(record: Record, is_exec: bool) -> Option<EventKind> {
    Some(match record {
        Record::Mmap2(map) => EventKind::Mapped {
            pid: Pid(map.pid),
            tid: Pid(map.tid),
            mapping: CodeMapping {
                start: map.addr,
                end: map.addr.saturating_add(map.len),
                file_offset: map.pgoff,
                device: rustix::fs::makedev(map.maj()?, map.min()?),
                inode: map.ino()?,
                path: map.filename_os().into(),
            },
        },
        Record::Comm(comm) => {
            let (pid, name) = (Pid(comm.pid), text::from_bytes(&comm.comm));
            if is_exec {
                EventKind::Executed { pid, name }
            } else {
                EventKind::Renamed { pid, tid: Pid(comm.tid), name }
            }
        }
        Record::Fork(task) => {
            EventKind::Forked { parent: Pid(task.ppid), pid: Pid(task.pid), tid: Pid(task.tid) }
        }
        Record::Exit(task) => EventKind::Exited { pid: Pid(task.pid), tid: Pid(task.tid) },
        _ => return None,
    })
}
