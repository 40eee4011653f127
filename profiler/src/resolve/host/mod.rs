//! What the resolver asks of the machine: the clock, `/proc`, files and a target's memory.
//!
//! It asks only through [`Host`], so a saved capture can answer in the machine's place, and a test
//! then needs neither root nor a quiet machine. The one exception is the rings of marks, which are
//! memory shared with a running process.

mod kernel_names;
mod live;
#[cfg(test)]
pub mod saved;

use std::fmt::Debug;
use std::fs::File;
use std::path::Path;
use std::time::{Duration, SystemTime};

use profiler_common::records::MAX_KERNEL_FRAMES;

pub use self::live::Live;
use crate::capture::snapshot::ProcessSnapshot;
use crate::capture::{CodeMapping, Container};
use crate::model::{Module, Nanos, Pid};
use crate::system::root::Root;

/// Each method that has a default answers as for a process that has gone.
pub trait Host: Debug + Send + Sync {
    /// The clock that events are timed by.
    fn now(&self) -> Nanos;

    /// The clock that files are dated by.
    fn wall_clock(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH
    }

    /// It is false for a recording of the past, whose pids may now be those of other processes.
    fn has_processes(&self) -> bool {
        true
    }

    fn process(&self, _pid: Pid) -> Option<ProcessSnapshot> {
        None
    }

    /// The text of `/proc/TID/maps`.
    fn maps(&self, _tid: Pid) -> Option<Vec<u8>> {
        None
    }

    fn live_threads(&self, _pid: Pid) -> Vec<Pid> {
        Vec::new()
    }

    fn name(&self, _pid: Pid) -> Option<String> {
        None
    }

    fn age(&self, _pid: Pid) -> Option<Duration> {
        None
    }

    /// Whether the process still runs the program that it was forked from.
    fn has_not_executed(&self, _pid: Pid) -> bool {
        false
    }

    /// The thread's id in its own pid namespace.
    fn innermost_id(&self, _tid: Pid) -> Option<u32> {
        None
    }

    fn command_line(&self, _pid: Pid) -> Option<String> {
        None
    }

    /// The process's arguments and then its environment, each ending in a NUL.
    fn options(&self, _pid: Pid) -> Option<String> {
        None
    }

    /// The container, or else the systemd unit. It is `Some(None)` if there is neither.
    fn container(&self, _pid: Pid) -> Option<Option<Container>> {
        None
    }

    /// Whether the thread is in the same wait as when it had blocked so many times.
    fn is_still_blocked(&self, _tid: Pid, _voluntary_switches: u64) -> bool {
        false
    }

    fn memory(&self, _tid: Pid) -> Option<Box<dyn TargetMemory>> {
        None
    }

    /// The file behind a mapping, and the root directory in which to look for its debug file.
    fn mapped_file(&self, _: &CodeMapping, _path: &Path, _: Witness) -> Option<(File, Root)> {
        None
    }

    /// What is known of a mapped file that cannot be opened, by which a debug file may name its code.
    fn missing_file(&self, _: &CodeMapping, _path: &Path) -> Option<Module> {
        None
    }

    /// A copy of the vDSO, which is the same in every 64-bit process.
    fn vdso(&self) -> Option<File> {
        None
    }

    /// The process's own `/tmp`, where runtimes write their perf maps.
    fn temporary_directory(&self, _pid: Pid) -> Option<Root> {
        None
    }

    /// A kernel stack with this many frames may have had more.
    fn most_kernel_frames(&self) -> usize {
        MAX_KERNEL_FRAMES
    }

    fn kernel_names(&self) -> Option<Box<dyn KernelNames>> {
        None
    }
}

/// The memory of a process, which runs on while it is read.
pub trait TargetMemory: Send {
    /// Reads from `address` on, and returns how many bytes could be read.
    fn read(&self, address: u64, into: &mut [u8]) -> usize;

    /// Fills `into` from `address`, and returns whether all of it could be read.
    fn fill(&self, address: u64, into: &mut [u8]) -> bool {
        self.read(address, into) == into.len()
    }
}

pub trait KernelNames {
    /// Notices the modules that have been loaded since the last call.
    fn refresh(&mut self) {}

    fn name(&self, address: u64) -> Option<String>;
}

/// The thread in which a mapping was seen.
#[derive(Clone, Copy, Debug)]
pub struct Witness {
    pub tid: Pid,
    /// The parent has the same root directory, as a rule, and outlives a short process.
    pub parent: Option<Pid>,
    /// When the mapping was made, or `None` if it was found in `/proc`.
    pub mapped_at: Option<Nanos>,
}

impl Witness {
    /// The witness of the mappings that `/proc` lists.
    pub fn of(process: &ProcessSnapshot) -> Self {
        Self { tid: process.threads[0], parent: None, mapped_at: None }
    }
}
