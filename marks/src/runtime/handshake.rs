//! Waits for recorders as the process starts, and later notices those that have died.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use super::system::{self, Descriptor};
use crate::wire::layout::{
    Header, LEASE_NANOS, MAX_RECORDERS, NOTICE_BOARDS, Stamp, notice_range, state,
};

const LONGEST_WAIT_NANOS: u64 = 250_000_000;
/// Anyone can take such locks, and each costs a system call and a level of recursion.
const MOST_LOCKS: usize = 64;

/// The recorders that have announced themselves.
#[derive(Default)]
pub struct Notices {
    fresh: [u16; MAX_RECORDERS as usize],
    count: usize,
    /// One is stopped or far behind. It may still want the marks, and is not waited for.
    has_stale: bool,
    seen: usize,
}

impl Notices {
    /// Read them before the hello, so that each of these recorders hears it.
    pub fn read() -> Self {
        let mut notices = Self::default();
        for board in NOTICE_BOARDS.into_iter().filter_map(Descriptor::open) {
            notices.collect(board, notice_range(None));
            notices.collect(board, notice_range(Some(system::user_id())));
            board.close();
        }
        notices
    }

    fn collect(&mut self, board: Descriptor, range: Range<i64>) {
        if self.count < self.fresh.len()
            && self.seen < MOST_LOCKS
            && let Some(byte) = board.lock_in(range.clone())
        {
            let stamp = Stamp::from_offset(byte);
            self.seen += 1;
            if !stamp.is_fresh() {
                self.has_stale = true;
            } else if !self.fresh[..self.count].contains(&stamp.recorder) {
                self.fresh[self.count] = stamp.recorder;
                self.count += 1;
            }
            self.collect(board, range.start..byte);
            self.collect(board, byte + 1..range.end);
        }
    }
}

/// Without this, a short program could be gone before a recorder has opened its file.
pub fn await_answers(header: &Header, notices: &Notices) {
    let deadline = system::now() + LONGEST_WAIT_NANOS;
    loop {
        let (answers, now) = (header.answers.load(Acquire), system::now());
        let has_answers = answers as usize >= notices.count;
        if has_answers && !notices.has_stale {
            return;
        }
        if has_answers || now >= deadline {
            header.lease.store(now + LEASE_NANOS, Relaxed);
            return header.switch(state::UNANSWERED, 0);
        }
        system::wait(&header.answers, answers, deadline - now);
    }
}

/// A recorder that was killed has lost its lock. One that is only stopped has not. Without the
/// file, a recorder that lets the lease run out is taken for dead, and says otherwise when it can.
pub fn dismiss_dead_recorders(header: &Header, file: Option<Descriptor>, now: u64) {
    header.lease.store(now + LEASE_NANOS, Relaxed);
    let switches = header.state.load(Relaxed);
    let is_dead = |&slot: &i64| {
        switches & 1 << slot != 0 && file.and_then(|file| file.lock_in(slot..slot + 1)).is_none()
    };
    let dead = (0..MAX_RECORDERS.into()).filter(is_dead);
    let off = dead.fold(switches & state::UNANSWERED, |bits, slot| bits | 1 << slot);
    if off != 0 {
        header.switch(0, off);
    }
}
