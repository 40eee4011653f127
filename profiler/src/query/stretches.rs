//! Sets of times, as ranges that are in order and apart.

use std::ops::Range;

use crate::model::Nanos;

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
