//! Waits for recorders as the process starts, and later notices those that have died.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use super::system::{self, Descriptor};
use crate::wire::layout::{Header, LEASE_NANOS, MAX_RECORDERS, NOTICE_BOARDS, notice_range, state};

const LONGEST_WAIT_NANOS: u64 = 250_000_000;

#[derive(Default)]
struct Notices {
    bytes: [i64; MAX_RECORDERS as usize],
    count: usize,
}

impl Notices {
    fn collect(&mut self, board: Descriptor, range: Range<i64>) {
        if self.count < self.bytes.len()
            && let Some(byte) = board.lock_in(range.clone())
        {
            if !self.bytes[..self.count].contains(&byte) {
                self.bytes[self.count] = byte;
                self.count += 1;
            }
            self.collect(board, range.start..byte);
            self.collect(board, byte + 1..range.end);
        }
    }
}

/// Count them before the hello, so that each one counted hears it.
pub fn count_recorders() -> u32 {
    let mut notices = Notices::default();
    for board in NOTICE_BOARDS.into_iter().filter_map(Descriptor::open) {
        notices.collect(board, notice_range(None));
        notices.collect(board, notice_range(Some(system::user_id())));
        board.close();
    }
    notices.count as u32
}

/// Without this, a short program could be gone before a recorder has opened its file.
pub fn await_answers(header: &Header, recorders: u32) {
    let deadline = system::now() + LONGEST_WAIT_NANOS;
    loop {
        let (answers, now) = (header.answers.load(Acquire), system::now());
        if answers >= recorders {
            return;
        }
        if now >= deadline {
            header.lease.store(now + LEASE_NANOS, Relaxed);
            return header.switch(state::UNANSWERED, 0);
        }
        system::wait(&header.answers, answers, deadline - now);
    }
}

/// A recorder that was killed has lost its lock. One that is only stopped has not.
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
