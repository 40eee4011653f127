//! What each thread of a target is doing at this moment, for `rprof stacks`.
//!
//! A thread that is off a CPU has its registers saved in the kernel, and its stack can be read
//! where it lies. One that is on a CPU has to be sampled. Neither stops it.

use profiler_common::records::{SampleHeader, ThreadStatus};
use zerocopy::FromBytes;

use super::bpf::{BpfSamples, StackMaps};
use super::sources::Sampler;
use super::{
    CaptureError, Engine, Event, Method, RawSample, Sampling, SideWalk, Sources, StackCopy, Target,
    TaskEvents, cgroup_members,
};
use crate::model::Pid;

/// This stands in for a count of switches where the caller has its own way to tell whether a thread
/// has run.
pub const CHECKED_BY_CALLER: u64 = u64::MAX;

const FREQUENCY: u32 = 997;

pub struct ListedThread {
    pub status: ThreadStatus,
    /// The sample has no addresses if the thread is on a CPU. Whoever completes it from the
    /// thread's memory must then check, with a newer list, that the thread
    /// [has not run](Self::is_unmoved_since).
    pub sample: RawSample,
}

impl ListedThread {
    pub fn pid(&self) -> Pid {
        Pid(self.sample.header.task.pid)
    }

    pub fn tid(&self) -> Pid {
        Pid(self.sample.header.task.tid)
    }

    /// Whether the thread has stayed off a CPU ever since `earlier` was read.
    pub fn is_unmoved_since(&self, earlier: &ThreadStatus) -> bool {
        (self.status.is_on_cpu, earlier.is_on_cpu) == (0, 0)
            && self.status.switches == earlier.switches
    }
}

pub struct ThreadLister {
    samples: Box<BpfSamples>,
    tasks: TaskEvents,
}

impl ThreadLister {
    /// Sampling has begun when this returns.
    pub fn open(target: &Target) -> Result<(Self, StackMaps), CaptureError> {
        let method = Method { lists_threads: true, ..Method::plain(Engine::Bpf, FREQUENCY) };
        let Sources { sampler, tasks, maps, .. } = Sources::open(target, method)?;
        let Sampler::Bpf(mut samples) = sampler else {
            return Err(CaptureError::NotWithPerf("rprof stacks"));
        };
        // The kernel can ask for the cgroup only of the current task.
        if let Target::Cgroup(cgroup) = target {
            cgroup_members(cgroup).into_iter().for_each(|pid| samples.programs.follow(pid));
        }
        samples.start()?;
        Ok((Self { samples, tasks }, maps))
    }

    /// Lists the threads, except rprof's own and those that have no id in its pid namespace.
    pub fn list(&mut self) -> Result<Vec<ListedThread>, CaptureError> {
        let bytes = self.samples.programs.list_threads()?;
        let mut rest = &bytes[..];
        let threads = std::iter::from_fn(|| take_thread(&mut rest));
        Ok(threads.filter(|it| ![0, std::process::id()].contains(&it.pid().0)).collect())
    }

    /// From here on, threads also send their stacks as they block. That catches those which are
    /// never still for long enough to be read, and are seldom sampled either.
    pub fn follow_scheduler(&mut self) -> Result<(), CaptureError> {
        self.samples.programs.follow_scheduler()
    }

    /// The samples and the changes to processes since the last call, in time order.
    pub fn events(&mut self) -> Vec<Event> {
        let mut events = Vec::new();
        self.samples.read_into(&mut events);
        self.tasks.read_into(&mut events);
        events.sort_by_key(|event| event.time);
        events
    }
}

fn take_thread(bytes: &mut &[u8]) -> Option<ListedThread> {
    let (status, rest) = ThreadStatus::read_from_prefix(bytes).ok()?;
    let (mut header, rest) = SampleHeader::read_from_prefix(rest).ok()?;
    let count = usize::from(header.kernel_frames + header.user_frames);
    let (words, rest) = rest.split_at_checked(8 * count)?;
    *bytes = rest;
    header.block.voluntary_switches = CHECKED_BY_CALLER;
    let addresses = words.as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word)).collect();
    let (stack, side_walk) = (StackCopy::default(), SideWalk::default());
    Some(ListedThread {
        status,
        sample: RawSample { header, addresses, stack, side_walk, managed: Vec::new() },
    })
}
