//! How long threads stood in the run queue each time, as histograms.

use std::collections::BTreeMap;

use super::{Nanos, TrackId};

/// Lengths share a bucket if this many of their leading bits agree, so they differ by under 1/16.
const SIGNIFICANT_BITS: u32 = 5;

/// A thread's waits for a CPU of about one length, in the period of one [`super::ThreadTimes`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Latency {
    /// When the longest of them ended.
    pub time: Nanos,
    pub track: TrackId,
    /// Of the longest of them.
    pub length: Nanos,
    /// Where waits were sampled it is an estimate, and 0 for one that was kept only as the longest.
    pub count: u64,
}

impl Latency {
    /// Merges those of one thread that are of about the same length.
    pub fn histogram(waits: impl Iterator<Item = Self>) -> Vec<Self> {
        let mut buckets = BTreeMap::<u64, Self>::new();
        for wait in waits {
            let length = wait.length.0;
            let dropped = (u64::BITS - length.leading_zeros()).saturating_sub(SIGNIFICANT_BITS);
            let empty = Self { count: 0, ..wait };
            let bucket = buckets.entry(length >> dropped << dropped).or_insert(empty);
            let longest = if wait.length > bucket.length { wait } else { *bucket };
            *bucket = Self { count: bucket.count + wait.count, ..longest };
        }
        let mut buckets = Vec::from_iter(buckets.into_values());
        buckets.sort_by_key(|it| it.time);
        buckets
    }
}
