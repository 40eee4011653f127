//! Reads the stack of a thread that is blocked, without stopping it.

use std::fs::File;
use std::os::unix::fs::FileExt;

use profiler_common::records::PAGE_BYTES;
use profiler_common::unwind::StackMemory;
use profiler_common::walkers;

use crate::model::Pid;
use crate::system::status::Status;

/// In place of a count of switches: the caller has its own way to tell whether the thread has run.
pub(super) const CHECKED_BY_CALLER: u64 = u64::MAX;

pub struct BlockedThread {
    tid: Pid,
    memory: File,
    page_address: Option<u64>,
    page: [u8; PAGE_BYTES],
}

impl BlockedThread {
    pub fn open(tid: Pid) -> Option<Self> {
        let memory = File::open(format!("/proc/{tid}/mem")).ok()?;
        Some(Self { tid, memory, page_address: None, page: [0; PAGE_BYTES] })
    }

    /// As many of them as can be read.
    pub fn bytes_at(&self, address: u64, count: usize) -> Box<[u8]> {
        let mut bytes = vec![0; count];
        let read = self.memory.read_at(&mut bytes, address).unwrap_or(0);
        bytes[..read].into()
    }

    /// What was read is valid only if the thread is still in the same block afterwards.
    pub fn has_not_run_since(&self, voluntary_switches: u64) -> bool {
        voluntary_switches == CHECKED_BY_CALLER
            || Status::of(self.tid).is_some_and(|status| {
                status.field("State").is_some_and(|state| !state.starts_with('R'))
                    && status.field("voluntary_ctxt_switches")
                        == Some(&voluntary_switches.to_string())
            })
    }
}

impl StackMemory for BlockedThread {
    fn read(&mut self, address: u64) -> Option<u64> {
        let start = address & !(PAGE_BYTES as u64 - 1);
        if self.page_address != Some(start) {
            self.page_address =
                self.memory.read_exact_at(&mut self.page, start).ok().map(|()| start);
        }
        let offset = (address - self.page_address?) as usize;
        Some(u64::from_ne_bytes(*self.page[offset..].first_chunk()?))
    }
}

impl walkers::Memory for BlockedThread {
    fn read(&mut self, address: u64, into: &mut [u64]) -> bool {
        self.memory.read_exact_at(zerocopy::IntoBytes::as_mut_bytes(into), address).is_ok()
    }
}
