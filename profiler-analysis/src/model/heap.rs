//! Changes to the heap, and the amounts that follow from them.
//!
//! A change stands for many blocks: each sampled one is weighted, and those of one stack and moment
//! are summed. A free names the stack and the time of its allocation, so a filter keeps both or neither.

use rustc_hash::FxHashMap;

use super::{Amounts, Context, MarkId, Nanos, Profile, StackId, TrackId};

/// Weights have fractions, so blocks are counted in this many parts.
pub const PARTS_OF_A_BLOCK: u64 = 1024;

/// The names of the series that a heap profile is read beside.
pub mod memory_series {
    pub const RESIDENT: &str = "resident memory";
    pub const LIVE: &str = "live heap";
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum HeapStep {
    Allocated,
    Freed,
    /// Freed after the end of the range that the profile was cut to.
    FreedLater,
    /// Held until its process ended. It stays live, but is no part of a later peak.
    Abandoned,
}

impl HeapStep {
    /// In the order that recordings number them.
    pub const ALL: [Self; 4] = [Self::Allocated, Self::Freed, Self::FreedLater, Self::Abandoned];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HeapChange {
    pub time: Nanos,
    /// The time, thread, marks and stack of the allocation.
    pub born: Nanos,
    pub track: TrackId,
    pub marks: Option<MarkId>,
    pub stack: Option<StackId>,
    pub step: HeapStep,
    /// The memory is from `mmap` or `brk`, and is never added to that from `malloc`.
    pub is_mapping: bool,
    pub bytes: u64,
    /// In [`PARTS_OF_A_BLOCK`].
    pub blocks: u64,
}

impl HeapChange {
    pub fn context(&self) -> Context {
        (self.track, self.marks, self.stack)
    }

    /// What it adds to the memory that living processes hold from `malloc`.
    pub fn growth(&self) -> i128 {
        match self.step {
            _ if self.is_mapping => 0,
            HeapStep::Allocated => self.bytes.into(),
            HeapStep::Freed | HeapStep::Abandoned => -i128::from(self.bytes),
            HeapStep::FreedLater => 0,
        }
    }
}

/// The first time at which changes, in the order of their times, have added up to the most.
pub fn time_of_peak(changes: impl Iterator<Item = (Nanos, i128)>) -> Nanos {
    let (mut changes, mut held, mut peak) = (changes.peekable(), 0, (i128::MIN, Nanos(0)));
    while let Some((time, growth)) = changes.next() {
        held += growth;
        if held > peak.0 && changes.peek().is_none_or(|next| next.0 != time) {
            peak = (held, time);
        }
    }
    peak.1
}

/// Which changes an amount is the sum of.
#[derive(Clone, Copy)]
pub struct HeapSum {
    pub of_mappings: bool,
    pub counts_blocks: bool,
    /// The steps that are taken off what was allocated.
    pub less: &'static [HeapStep],
    pub until: Nanos,
}

impl HeapSum {
    pub const ALLOCATED: Self =
        Self { of_mappings: false, counts_blocks: false, less: &[], until: Nanos(u64::MAX) };
    pub const LIVE: Self = Self { less: &[HeapStep::Freed], ..Self::ALLOCATED };

    /// What living processes held at that time.
    pub fn held_at(until: Nanos) -> Self {
        Self { less: &[HeapStep::Freed, HeapStep::Abandoned], until, ..Self::ALLOCATED }
    }

    pub fn amounts(self, profile: &Profile) -> Amounts<'static> {
        let mut sums = FxHashMap::<Context, i128>::default();
        let changes = profile.heap_changes().filter(|it| it.is_mapping == self.of_mappings);
        for it in changes.filter(|it| it.time <= self.until) {
            let sign = i128::from(it.step == HeapStep::Allocated)
                - i128::from(self.less.contains(&it.step));
            let amount = if self.counts_blocks { it.blocks } else { it.bytes };
            *sums.entry(it.context()).or_default() += sign * i128::from(amount);
        }
        let parts = i128::from(if self.counts_blocks { PARTS_OF_A_BLOCK } else { 1 });
        let whole = move |sum: i128| ((sum + parts / 2) / parts).clamp(0, u64::MAX.into()) as u64;
        Box::new(
            sums.into_iter().map(move |(context, sum)| (context, whole(sum))).filter(|it| it.1 > 0),
        )
    }
}

impl Profile {
    /// In the order of their times.
    pub fn heap_changes(&self) -> impl Iterator<Item = &HeapChange> {
        self.chunks.iter().flat_map(|chunk| &chunk.heap)
    }

    pub fn time_of_heap_peak(&self) -> Nanos {
        time_of_peak(
            self.heap_changes().filter(|it| it.growth() != 0).map(|it| (it.time, it.growth())),
        )
    }
}
