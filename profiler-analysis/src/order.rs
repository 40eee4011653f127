//! A stable sort for the rows of tables, and other short lists.
//!
//! Each call of `sort_by_key` compiles some 12 KB of code for itself, and together they slowed the
//! build. These share one sort. Lists of events or nodes are long, and keep to `sort_by_key`.

use std::cmp::Ordering;

pub trait SortRows<T> {
    fn sort_rows_by_key<K: Ord>(&mut self, key: impl FnMut(&T) -> K);
}

impl<T> SortRows<T> for [T] {
    fn sort_rows_by_key<K: Ord>(&mut self, key: impl FnMut(&T) -> K) {
        let keys = Vec::from_iter(self.iter().map(key));
        for (from, to) in swaps(keys.len(), &|a, b| keys[a].cmp(&keys[b])) {
            self.swap(from, to);
        }
    }
}

/// The swaps that put the positions up to `length` in order.
#[inline(never)]
fn swaps(length: usize, compare: &dyn Fn(usize, usize) -> Ordering) -> Vec<(usize, usize)> {
    let mut order = Vec::from_iter(0..length);
    order.sort_by(|&a, &b| compare(a, b));
    let mut swaps = Vec::new();
    for start in 0..length {
        // Each cycle of the permutation is walked once, and left as positions that are in place.
        let mut at = start;
        while order[at] != start {
            let next = std::mem::replace(&mut order[at], at);
            swaps.push((at, next));
            at = next;
        }
        order[at] = at;
    }
    swaps
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::SortRows;

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn it_sorts_as_the_standard_library_does(mut rows in any::<Vec<u16>>()) {
            let mut expected = rows.clone();
            expected.sort_by_key(|it| it % 16);
            rows.sort_rows_by_key(|it| it % 16);
            prop_assert_eq!(rows, expected);
        }
    }
}
