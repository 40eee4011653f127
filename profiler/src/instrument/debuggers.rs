//! Finds the processes that a debugger holds, which must have no probes.
//!
//! A debugger saves the instruction under each of its breakpoints, and writes it back later. If it
//! saved a probe's trap, and the probe has gone by then, the process dies of SIGTRAP. The kernel
//! has no tracepoint for attaching, so `/proc` is polled.

use rustc_hash::FxHashSet;

use crate::capture::snapshot;
use crate::model::Pid;
use crate::system::status::Status;

/// Only this many processes are checked in a turn, as each check takes about 15 µs.
const CHECKS_IN_A_TURN: usize = 16;

#[derive(Default)]
pub struct Debuggers {
    pub debugged: FxHashSet<Pid>,
    /// The processes that are still to be checked in this round.
    round: Vec<Pid>,
}

impl Debuggers {
    /// Returns whether a debugger has come or gone.
    pub fn check(&mut self, pid: Pid) -> bool {
        if is_debugged(pid) { self.debugged.insert(pid) } else { self.debugged.remove(&pid) }
    }

    /// Checks the next few of the `probed` processes. Returns those of them that have changed.
    pub fn take_turn(&mut self, probed: impl FnOnce() -> Vec<Pid>) -> FxHashSet<Pid> {
        if self.round.is_empty() {
            self.round = probed();
        }
        let turn = self.round.split_off(self.round.len().saturating_sub(CHECKS_IN_A_TURN));
        turn.into_iter().filter(|&pid| self.check(pid)).collect()
    }
}

/// Any tracer may set breakpoints, but strace is known not to.
fn is_debugged(pid: Pid) -> bool {
    let tracer = Status::of(pid).and_then(|status| status.field("TracerPid")?.parse().ok());
    tracer.is_some_and(|it| it != 0 && snapshot::name(Pid(it)).is_none_or(|name| name != "strace"))
}
