//! `rprof stacks`: one stack for each thread, taken now.

mod mutexes;
mod print;
mod take;

use profiler_common::records::ThreadStatus;

use self::mutexes::MutexWait;
pub use self::print::{write_json, write_text};
pub use self::take::take;
use crate::model::{Pid, Profile, StackId, TrackId};

pub struct Stacks {
    /// It has one sample for each thread, so that a query knows which functions are in use.
    pub profile: Profile,
    /// By pid and tid.
    pub threads: Vec<Thread>,
}

pub struct Thread {
    pub pid: Pid,
    pub tid: Pid,
    track: TrackId,
    state: State,
    stack: Option<StackId>,
    mutex: Option<MutexWait>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum State {
    Running,
    /// It waits for a CPU.
    Runnable,
    /// Blocked in a way that no signal ends, which `ps` shows as `D`.
    Uninterruptible,
    Blocked,
    /// By a signal or a debugger.
    Stopped,
}

impl State {
    fn of(status: &ThreadStatus) -> Self {
        const UNINTERRUPTIBLE: u32 = 2;
        const STOPPED_OR_TRACED: u32 = 4 | 8;
        /// Kernel threads that have nothing to do add this to `UNINTERRUPTIBLE`.
        const NO_LOAD: u32 = 0x400;
        match status.state {
            _ if status.is_on_cpu != 0 => Self::Running,
            0 => Self::Runnable,
            state if state & STOPPED_OR_TRACED != 0 => Self::Stopped,
            state if state & (UNINTERRUPTIBLE | NO_LOAD) == UNINTERRUPTIBLE => {
                Self::Uninterruptible
            }
            _ => Self::Blocked,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Runnable => "runnable",
            Self::Uninterruptible => "uninterruptible",
            Self::Blocked => "blocked",
            Self::Stopped => "stopped",
        }
    }

    fn wants_cpu(self) -> bool {
        matches!(self, Self::Running | Self::Runnable)
    }

    fn is_blocked(self) -> bool {
        matches!(self, Self::Blocked | Self::Uninterruptible)
    }
}
