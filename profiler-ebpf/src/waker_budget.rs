//! Bounds how often one CPU takes the stack of a thread that wakes another.

/// The shortest wait for which the waker's stack is taken, which costs it a few microseconds.
pub const SHORTEST_WAIT_NANOS: u64 = 1_000_000;
const WINDOW_NANOS: u64 = 125_000_000;
/// Each time a window has had this many more stacks, a wait must be twice as long to get one. So
/// one CPU takes few, and a flood of short waits cannot crowd out a long one.
const STACKS_PER_DOUBLING: u64 = 16;

#[repr(C)]
pub struct WakerBudget {
    window_start: u64,
    stacks: u64,
}

impl WakerBudget {
    #[inline(always)]
    pub fn allows(&mut self, waited: u64, time: u64) -> bool {
        if time.wrapping_sub(self.window_start) > WINDOW_NANOS {
            (self.window_start, self.stacks) = (time, 0);
        }
        let doublings = (self.stacks / STACKS_PER_DOUBLING).min(32);
        let is_allowed = waited >= SHORTEST_WAIT_NANOS << doublings;
        self.stacks += u64::from(is_allowed);
        is_allowed
    }
}
