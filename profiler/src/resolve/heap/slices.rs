//! Sums a busy chunk's steps by stack, in a few slices of its time, so that churn takes little room.
//!
//! One slice ends at the chunk's peak, which therefore stays exact.

use rustc_hash::FxHashMap;

use super::Step;
use crate::model::{HeapChange, Nanos, time_of_peak};

/// A chunk may have this many changes, or half as many again as the fewest that it could.
const ENOUGH: usize = 128;
const SLICE_COUNTS: [u64; 3] = [64, 16, 4];

/// With no ends, it leaves times as they are.
#[derive(Default)]
pub struct Slices {
    start: Nanos,
    ends: Vec<Nanos>,
}

impl Slices {
    /// A time in the chunk becomes the end of its slice.
    pub fn round(&self, time: Nanos) -> Nanos {
        let end = self.ends.get(self.ends.partition_point(|&end| end < time));
        end.copied().filter(|_| time >= self.start).unwrap_or(time)
    }

    fn sum(&self, changes: impl Iterator<Item = HeapChange>) -> Vec<HeapChange> {
        let key = |it: &HeapChange| (it.time, it.step, it.context(), it.born, it.is_mapping);
        let mut sums = FxHashMap::<_, HeapChange>::default();
        for change in changes {
            let empty = HeapChange {
                time: self.round(change.time),
                born: self.round(change.born),
                bytes: 0,
                blocks: 0,
                ..change
            };
            let sum = sums.entry(key(&empty)).or_insert(empty);
            (sum.bytes, sum.blocks) =
                (sum.bytes.saturating_add(change.bytes), sum.blocks.saturating_add(change.blocks));
        }
        let mut sums = Vec::from_iter(sums.into_values());
        sums.sort_unstable_by_key(key);
        sums
    }
}

pub fn sum(steps: &[Step]) -> (Slices, Vec<HeapChange>) {
    let changes = || steps.iter().map(|it| it.change);
    if steps.len() <= ENOUGH {
        return (Slices::default(), changes().collect());
    }
    let (start, end) = (steps[0].change.time, steps[steps.len() - 1].change.time);
    let peak = time_of_peak(changes().map(|it| (it.time, it.growth())));
    let sliced = |count: u64, changes: &mut dyn Iterator<Item = HeapChange>| {
        let mut ends = Vec::from_iter(
            (1..=count).map(|at| start + (end - start).part(Nanos(at), Nanos(count))).chain([peak]),
        );
        ends.sort_unstable();
        let slices = Slices { start, ends };
        let sums = slices.sum(changes);
        (slices, sums)
    };
    // Each end of a coarser slicing is one of the finest too, so it can start from those sums.
    let finest = sliced(SLICE_COUNTS[0], &mut changes()).1;
    let coarser = |count| sliced(count, &mut finest.iter().copied());
    let coarsest = coarser(1);
    let most = ENOUGH.max(coarsest.1.len() * 3 / 2);
    SLICE_COUNTS.into_iter().map(coarser).find(|it| it.1.len() <= most).unwrap_or(coarsest)
}
