//! When to read a thread's name again: soon after its start, when it may still be given one, and then
//! at growing intervals.

use rustc_hash::FxHashMap;

use crate::model::{Nanos, Pid};

const SHORTEST_GAP: Nanos = Nanos::from_millis(50);
const LONGEST_GAP: Nanos = Nanos::from_millis(5000);

#[derive(Default)]
pub struct Looks {
    /// For each thread, when it was first seen and when it is next due.
    times: FxHashMap<Pid, (Nanos, Nanos)>,
    swept_at: Nanos,
}

impl Looks {
    /// If it is, the look is taken to have been made.
    pub fn is_due(&mut self, tid: Pid, time: Nanos) -> bool {
        if time - self.swept_at > LONGEST_GAP {
            self.times.retain(|_, (_, next)| *next + LONGEST_GAP > time);
            self.swept_at = time;
        }
        let (first, next) = self.times.entry(tid).or_insert((time, time));
        let is_due = time >= *next;
        if is_due {
            *next = time + (time - *first).clamp(SHORTEST_GAP, LONGEST_GAP);
        }
        is_due
    }
}
