//! Reads the stack of a thread that is blocked, without stopping it.

use profiler_common::records::{PAGE_BYTES, SampleHeader};
use profiler_common::unwind::StackMemory;
use profiler_common::walkers;

use super::host::{Host, TargetMemory};
use crate::capture::CHECKED_BY_CALLER;
use crate::model::Pid;

pub struct BlockedThread {
    memory: Box<dyn TargetMemory>,
    page_address: Option<u64>,
    page: [u8; PAGE_BYTES],
}

impl BlockedThread {
    /// Returns what `read` finds in the sampled thread. It is `None` if the thread has run since
    /// the sample, so that `read` may have found anything.
    pub fn visit<T>(
        host: &dyn Host,
        sample: &SampleHeader,
        read: impl FnOnce(&mut Self) -> T,
    ) -> Option<T> {
        let (tid, switches) = (Pid(sample.task.tid), sample.block.voluntary_switches);
        let found = read(&mut Self {
            memory: host.memory(tid)?,
            page_address: None,
            page: [0; PAGE_BYTES],
        });
        (switches == CHECKED_BY_CALLER || host.is_still_blocked(tid, switches)).then_some(found)
    }

    /// Returns as many of the bytes as can be read.
    pub fn bytes_at(&self, address: u64, count: usize) -> Box<[u8]> {
        let mut bytes = vec![0; count];
        let read = self.memory.read(address, &mut bytes);
        bytes[..read].into()
    }
}

impl StackMemory for BlockedThread {
    fn read(&mut self, address: u64) -> Option<u64> {
        let start = address & !(PAGE_BYTES as u64 - 1);
        if self.page_address != Some(start) {
            self.page_address = self.memory.fill(start, &mut self.page).then_some(start);
        }
        let offset = (address - self.page_address?) as usize;
        Some(u64::from_ne_bytes(*self.page[offset..].first_chunk()?))
    }
}

impl walkers::Memory for BlockedThread {
    fn read(&mut self, address: u64, into: &mut [u64]) -> bool {
        self.memory.fill(address, zerocopy::IntoBytes::as_mut_bytes(into))
    }
}
