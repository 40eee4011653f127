//! Says who is to blame for some waits, and what that thread was doing.

use std::cmp::Reverse;
use std::hash::Hash;

use rustc_hash::FxHashMap;

use super::{FunctionId, FunctionKind, Query};
use crate::model::{Cause, Nanos, StackId, StackTotal, TrackId, WaitKind};

const PATH_LENGTH: usize = 3;

/// The threads of one name that are to blame for the most time of some waits.
pub struct Blame {
    /// The one of them that is to blame for the most.
    pub track: TrackId,
    pub time: Nanos,
    /// What they most often woke others from, outermost first. Empty if no stack was taken.
    pub stack: Vec<FunctionId>,
    /// The few of those functions that say most, innermost first.
    pub path: Vec<FunctionId>,
}

/// Sums waits by the thread to blame and its stack.
#[derive(Default)]
pub(super) struct Blames {
    sums: FxHashMap<(TrackId, Option<StackId>), Nanos>,
    on_nobody: Nanos,
}

impl Blames {
    pub fn add(&mut self, cause: Cause, time: Nanos) {
        match cause.blamed {
            Some(track) => *self.sums.entry((track, cause.stack)).or_default() += time,
            None => self.on_nobody += time,
        }
    }
}

/// The key whose times add up to the most, and that sum.
fn longest<K: Hash + Ord + Copy>(times: impl Iterator<Item = (K, Nanos)>) -> Option<(K, Nanos)> {
    let mut sums = FxHashMap::<K, Nanos>::default();
    times.for_each(|(key, time)| *sums.entry(key).or_default() += time);
    sums.into_iter().min_by_key(|&(key, time)| (Reverse(time), key))
}

impl Query<'_> {
    /// `None` if most of the time was no thread's doing, as in waits that mostly time out.
    pub(super) fn blame(&mut self, Blames { mut sums, on_nobody }: Blames) -> Option<Blame> {
        if sums.values().fold(Nanos(0), |sum, &it| sum + it) < on_nobody {
            return None;
        }
        let profile = self.profile;
        // Ids change when a profile is copied, and names do not, so equal times go by name.
        let name = |track| &*profile.strings[profile.track(track).thread_name];
        let (most, time) = longest(sums.iter().map(|(&(track, _), &time)| (name(track), time)))?;
        sums.retain(|&(track, _), _| name(track) == most);
        let (track, _) = longest(sums.iter().map(|(&(track, _), &time)| (track, time)))?;
        let stack = longest(sums.iter().filter_map(|(&(_, stack), &time)| Some((stack?, time))));
        let stack = stack.map(|(stack, _)| stack);
        Some(Blame {
            track,
            time,
            stack: self.functions_of(stack),
            path: self.path_to_wait(stack).into_iter().take(PATH_LENGTH).collect(),
        })
    }

    /// The leaf that a tree puts below the stack of a wait. Programs get the plain waker.
    pub(super) fn end_of_wait(&mut self, wait: &StackTotal, with_tid: bool) -> Option<FunctionId> {
        let woken_by = self.waker_name(wait.waker, with_tid).map(|it| format!("woken by {it}"));
        let blamed = wait.cause.blamed.map(|it| self.thread_name(it, with_tid));
        let words = match (wait.cause.kind.filter(|_| self.showing().is_for_people), blamed) {
            (None | Some(WaitKind::Other), _) => woken_by?,
            (Some(kind @ (WaitKind::Lock | WaitKind::Gil)), Some(holder)) => {
                format!("{} wait, held by {holder}", kind.name())
            }
            (Some(kind), None) => format!("{} wait", kind.name()),
            (Some(kind), Some(blamed)) => format!("{} wait for {blamed}", kind.name()),
        };
        Some(self.functions.label(&format!("[{words}]"), FunctionKind::Waker))
    }
}
