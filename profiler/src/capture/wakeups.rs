//! Waiting for the kernel to say that a ring wants reading.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};

use rustix::event::{PollFd, PollFlags, Timespec, epoll, poll};

use crate::model::Nanos;

/// A set of rings to wait for. Only edges count, because an eBPF ring is readable whenever it holds
/// anything, and a perf event stays readable once its thread has exited.
pub struct Wakeups(OwnedFd);

impl Wakeups {
    pub fn new() -> io::Result<Self> {
        Ok(Self(epoll::create(epoll::CreateFlags::CLOEXEC)?))
    }

    pub fn watch(&self, ring: impl AsFd) -> io::Result<()> {
        let edges = epoll::EventFlags::IN | epoll::EventFlags::ET;
        Ok(epoll::add(&self.0, ring, epoll::EventData::new_u64(0), edges)?)
    }

    /// Waits for a wake-up from either set, or for `at_most`, which must be under a second.
    pub fn wait_for_any(all: [&Self; 2], at_most: Nanos) {
        let mut waiting = all.map(|it| PollFd::new(&it.0, PollFlags::IN));
        // An interrupted wait is only a short one.
        let _ = poll(&mut waiting, Some(&Timespec { tv_sec: 0, tv_nsec: at_most.0 as i64 }));
        for edges in waiting.iter().filter(|it| !it.revents().is_empty()) {
            let _ =
                epoll::wait(edges, &mut [MaybeUninit::uninit(); 256], Some(&Timespec::default()));
        }
    }
}
