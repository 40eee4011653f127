//! The one type in which everything leaves capture.

use std::path::PathBuf;

use profiler_common::heap::HeapRecord;
use profiler_common::probes::Hit;
use profiler_common::records::{ManagedFrame, MarkHeader, SampleHeader, kind};
use profiler_common::threads::{QueueWait, ThreadState, Wakeup, activity};
use profiler_common::unwind::StackMemory;

use super::SideWalk;
use crate::model::{LossKind, Nanos, Pid};

#[derive(Clone, Debug)]
pub struct Event {
    pub time: Nanos,
    pub kind: EventKind,
}

#[derive(Clone, Debug)]
pub enum EventKind {
    /// The stack of a thread that is running, that leaves its CPU, wakes another, begins a mark
    /// or allocates.
    Sample(Box<RawSample>),
    Mark(ProbedMark),
    Hit(Box<ProbeHit>),
    Heap(HeapRecord),
    Woken(Wakeup),
    Dequeued(QueueWait),
    /// A thread's totals so far. `is_last` is set once it has ended.
    Accounted {
        state: Box<ThreadState>,
        is_last: bool,
    },
    Mapped {
        pid: Pid,
        tid: Pid,
        mapping: CodeMapping,
    },
    /// A new process, or a new thread if `pid` is `parent`.
    Forked {
        parent: Pid,
        pid: Pid,
        tid: Pid,
    },
    Executed {
        pid: Pid,
        name: String,
    },
    /// A process's arguments. It follows `Executed`, if the eBPF engine is asked for them.
    CommandLine {
        pid: Pid,
        text: String,
    },
    Renamed {
        pid: Pid,
        tid: Pid,
        name: String,
    },
    Exited {
        pid: Pid,
        tid: Pid,
    },
    Lost {
        kind: LossKind,
        count: u64,
    },
}

impl Event {
    /// Returns the event's process, if that process's marks must first be played up to the event.
    pub fn process(&self) -> Option<Pid> {
        match &self.kind {
            EventKind::Sample(sample) => Some(Pid(sample.header.task.pid)),
            EventKind::Hit(hit) => Some(Pid(hit.header.pid)),
            EventKind::Mapped { pid, .. }
            | EventKind::Forked { pid, .. }
            | EventKind::Executed { pid, .. }
            | EventKind::Exited { pid, .. } => Some(*pid),
            _ => None,
        }
    }

    /// Roughly the memory that it holds.
    pub fn bytes(&self) -> usize {
        match &self.kind {
            EventKind::Sample(sample) => {
                size_of::<RawSample>()
                    + sample.addresses.len() * 8
                    + size_of_val(&*sample.managed)
                    + sample.stack.bytes()
                    + sample.side_walk.bytes()
            }
            EventKind::Mark(mark) => size_of::<Self>() + mark.bytes.len(),
            EventKind::Hit(hit) => {
                let texts = hit.texts.iter().map(|(_, text)| text.len()).sum::<usize>();
                size_of::<Self>() + size_of::<ProbeHit>() + 8 * hit.arguments.len() + texts
            }
            EventKind::CommandLine { text, .. } => size_of::<Self>() + text.len(),
            EventKind::Accounted { .. } => size_of::<ThreadState>(),
            _ => 2 * size_of::<Self>(),
        }
    }
}

/// An executable range of an address space.
#[derive(Clone, Debug)]
pub struct CodeMapping {
    pub start: u64,
    pub end: u64,
    pub file_offset: u64,
    pub device: u64,
    /// The file's inode, or 0 if no file backs the mapping.
    pub inode: u64,
    pub path: PathBuf,
}

/// A record of `rprof-marks` that came through a uprobe.
#[derive(Clone, Debug)]
pub struct ProbedMark {
    pub header: MarkHeader,
    pub bytes: Box<[u8]>,
}

/// A thread has passed a probe that says more than a count.
#[derive(Clone, Debug, Default)]
pub struct ProbeHit {
    pub header: Hit,
    pub arguments: Vec<u64>,
    /// The strings that were read, each with its position among the arguments or thrown types.
    pub texts: Vec<(usize, Box<[u8]>)>,
}

impl ProbeHit {
    pub fn does(&self, action: u32) -> bool {
        self.header.action & action != 0
    }

    pub fn argument(&self, position: usize) -> u64 {
        self.arguments.get(position).copied().unwrap_or(0)
    }

    pub fn text(&self, position: usize) -> Option<&[u8]> {
        self.texts.iter().find(|(at, _)| *at == position).map(|(_, text)| &**text)
    }
}

#[derive(Clone, Debug)]
pub struct RawSample {
    pub header: SampleHeader,
    /// The kernel's addresses and then the user's, each innermost first.
    pub addresses: Vec<u64>,
    pub stack: StackCopy,
    pub side_walk: SideWalk,
    /// Innermost first.
    pub managed: Vec<ManagedFrame>,
}

impl RawSample {
    pub fn is_block(&self) -> bool {
        self.header.block.odds != 0
    }

    /// Whether the thread left its CPU while it could still run. [`Self::is_block`] holds too.
    pub fn is_preemption(&self) -> bool {
        self.is_block() && self.header.block.activity as usize <= activity::RUNNABLE
    }

    pub fn is_of_mark(&self) -> bool {
        self.header.kind == kind::MARK_STACK
    }

    pub fn is_of_heap(&self) -> bool {
        self.header.kind == kind::HEAP_STACK
    }

    pub fn is_of_waker(&self) -> bool {
        self.header.kind == kind::WAKER_STACK
    }

    pub fn kernel_and_user_addresses(&self) -> (&[u64], &[u64]) {
        self.addresses.split_at(usize::from(self.header.kernel_frames).min(self.addresses.len()))
    }
}

/// The pieces of a user stack that could be read, in address order.
#[derive(Clone, Debug, Default)]
pub struct StackCopy {
    pub(super) pieces: Vec<(u64, Box<[u8]>)>,
}

impl StackCopy {
    pub fn push(&mut self, address: u64, bytes: &[u8]) {
        let position = self.pieces.partition_point(|(start, _)| *start < address);
        self.pieces.insert(position, (address, bytes.into()));
    }

    fn bytes(&self) -> usize {
        self.pieces.iter().map(|(_, bytes)| bytes.len()).sum()
    }
}

impl StackMemory for &StackCopy {
    fn read(&mut self, address: u64) -> Option<u64> {
        let index = self.pieces.partition_point(|(start, _)| *start <= address).checked_sub(1)?;
        let (start, bytes) = &self.pieces[index];
        let word = bytes.get((address - start) as usize..)?.first_chunk()?;
        Some(u64::from_ne_bytes(*word))
    }
}
