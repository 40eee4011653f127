//! Sets of times, as ranges that are in order and apart.

use std::hash::Hash;
use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::model::{Nanos, Span, TrackId};

/// A set for each key.
pub struct Stretches<Key = TrackId>(FxHashMap<Key, Vec<Range<Nanos>>>);

impl<Key: Eq + Hash> FromIterator<(Key, Range<Nanos>)> for Stretches<Key> {
    fn from_iter<All: IntoIterator<Item = (Key, Range<Nanos>)>>(all: All) -> Self {
        let mut by_key = FxHashMap::<Key, Vec<Range<Nanos>>>::default();
        all.into_iter().for_each(|(key, times)| by_key.entry(key).or_default().push(times));
        Self(by_key.into_iter().map(|(key, times)| (key, union(times))).collect())
    }
}

impl<Key: Eq + Hash> Stretches<Key> {
    pub fn on(&self, key: Key) -> &[Range<Nanos>] {
        self.0.get(&key).map_or(&[], |it| it)
    }
}

impl Stretches {
    pub fn of<'a>(spans: impl IntoIterator<Item = &'a Span>) -> Self {
        let times = |span: &Span| (span.track, span.start..span.start + span.length.max(Nanos(1)));
        spans.into_iter().map(times).collect()
    }

    pub fn hold(&self, track: TrackId, time: Nanos) -> bool {
        within(self.on(track), time..time + Nanos(1)).next().is_some()
    }

    pub fn iter(&self) -> impl Iterator<Item = (TrackId, Range<Nanos>)> {
        self.0.iter().flat_map(|(&track, set)| set.iter().map(move |it| (track, it.clone())))
    }
}

pub fn total(set: &[Range<Nanos>]) -> Nanos {
    set.iter().fold(Nanos(0), |sum, it| sum + (it.end - it.start))
}

pub fn union(times: impl IntoIterator<Item = Range<Nanos>>) -> Vec<Range<Nanos>> {
    let mut times = Vec::from_iter(times);
    times.sort_by_key(|it| it.start);
    times.dedup_by(|next, kept| {
        let overlaps = next.start <= kept.end;
        kept.end = if overlaps { kept.end.max(next.end) } else { kept.end };
        overlaps
    });
    times
}

/// The parts of `set` that are in `times`.
pub fn within(set: &[Range<Nanos>], times: Range<Nanos>) -> impl Iterator<Item = Range<Nanos>> {
    let Range { start, end } = times;
    let later = set[set.partition_point(|it| it.end <= start)..].iter();
    later.take_while(move |it| it.start < end).map(move |it| it.start.max(start)..it.end.min(end))
}

pub fn intersection(few: &[Range<Nanos>], many: &[Range<Nanos>]) -> Vec<Range<Nanos>> {
    few.iter().flat_map(|it| within(many, it.clone())).collect()
}

/// What is in `set` and not in `taken`.
pub fn without(set: &[Range<Nanos>], taken: &[Range<Nanos>]) -> Vec<Range<Nanos>> {
    let mut rest = Vec::new();
    for range in set {
        let mut start = range.start;
        for it in within(taken, range.clone()) {
            rest.push(start..it.start);
            start = it.end;
        }
        rest.push(start..range.end);
    }
    rest.retain(|it| !it.is_empty());
    rest
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded())]
        #[test]
        fn what_is_left_is_in_one_list_and_not_the_other(
            lists in [prop::collection::vec((0..40_u64, 0..9_u64), 0..6), prop::collection::vec((0..40_u64, 0..9_u64), 0..6)]
        ) {
            let [known, busy] = lists.each_ref().map(|it| union(it.iter().map(|&(at, n)| Nanos(at)..Nanos(at + n))));
            let rest = without(&known, &busy);
            for time in 0..50 {
                let [is_known, is_busy] = lists.each_ref().map(|it| it.iter().any(|&(at, n)| (at..at + n).contains(&time)));
                prop_assert_eq!(rest.iter().filter(|it| it.contains(&Nanos(time))).count(), usize::from(is_known && !is_busy));
            }
        }
    }
}
