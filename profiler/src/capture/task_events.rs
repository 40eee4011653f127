//! Mappings, forks, execs and exits, from perf's side-band records.

use std::os::fd::{AsRawFd, BorrowedFd};

use perf_event::data::Record;
use perf_event::events::Software;
use perf_event::{Builder, Clock, SampleFlag, Sampler};

use super::error::failed_to;
use super::{CaptureError, CodeMapping, Event, EventKind, machine, now};
use crate::model::{LossKind, Nanos, Pid};
use crate::text;

const RING_BYTES: usize = 512 << 10;
/// A mapping with the longest path.
const LARGEST_RECORD: usize = 4096 + 128;
const PERF_RECORD_MISC_COMM_EXEC: u16 = 1 << 13;

struct Ring {
    sampler: Sampler,
    last_time: Nanos,
}

pub struct TaskEvents {
    rings: Vec<Ring>,
}

impl TaskEvents {
    /// Records flow from this call on.
    pub fn open() -> Result<Self, CaptureError> {
        let open_on = |cpu: u32| {
            let mut sampler = Builder::new(Software::DUMMY)
                .any_pid()
                .one_cpu(cpu as usize)
                .mmap(true)
                .mmap2(true)
                .comm(true)
                .comm_exec(true)
                .task(true)
                .sample(SampleFlag::TIME)
                .sample_id_all(true)
                .clockid(Clock::MONOTONIC)
                // At once, to open a file before it is deleted and to withdraw replaced mappings.
                .wakeup_watermark(1)
                .build()?
                .sampled(RING_BYTES)?;
            let last_time = now();
            sampler.enable()?;
            Ok::<_, std::io::Error>(Ring { sampler, last_time })
        };
        let rings = machine::online_cpus()?.into_iter().map(open_on).collect::<Result<_, _>>();
        Ok(Self { rings: rings.map_err(failed_to("follow mappings with perf_event_open"))? })
    }

    #[expect(unsafe_code, reason = "perf-event2 offers only raw descriptors")]
    pub fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        // SAFETY: `self` owns the descriptors for as long as they are borrowed.
        self.rings.iter().map(|ring| unsafe { BorrowedFd::borrow_raw(ring.sampler.as_raw_fd()) })
    }

    pub fn read_into(&mut self, events: &mut Vec<Event>) {
        for Ring { sampler, last_time } in &mut self.rings {
            let mut bytes_read = 0;
            let mut overflowed = false;
            while let Some(record) = sampler.next_record() {
                bytes_read += record.len() + 8;
                let time = record.to_contiguous().last_chunk().map(|&at| u64::from_ne_bytes(at));
                *last_time = time.map_or(*last_time, Nanos);
                let is_exec = record.misc() & PERF_RECORD_MISC_COMM_EXEC != 0;
                let kind = record.parse_record().ok().and_then(|parsed| convert(parsed, is_exec));
                events.extend(kind.map(|kind| Event { time: *last_time, kind }));
                // The kernel reports a loss only with its next record, which is too late for the
                // samples in between. A ring that was full has to count as one that overflowed.
                if !overflowed && bytes_read + 2 * LARGEST_RECORD > RING_BYTES {
                    overflowed = true;
                    let kind = EventKind::Lost { kind: LossKind::TaskEvents, count: 1 };
                    events.push(Event { time: *last_time, kind });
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
