//! Thins a profile to a few samples, so that days of it can be drawn at once.

use super::{Chunk, Measures, Nanos, Profile, Sample, mix};

/// An overview has one sample for each stretch of this length.
pub const OVERVIEW_PERIOD: Nanos = Nanos::from_millis(10_000);

impl Profile {
    /// Only its CPU time, which stays exact for each chunk. A sample is kept with a chance that
    /// follows its weight, so the shares of stacks are right on average.
    pub fn overview(&self) -> Self {
        let mut overview = self.excerpt(self.chunks.iter().map(thinned).collect(), &[]);
        overview.info.measures = Measures::recorded(self.info.measures.event.clone(), false);
        overview.open_spans.clear();
        overview
    }
}

fn thinned(chunk: &Chunk) -> Chunk {
    let all = Nanos(chunk.samples.iter().fold(0, |sum, it| it.weight.saturating_add(sum)));
    let wanted = (chunk.end - chunk.start + Nanos(OVERVIEW_PERIOD.0 / 2)).0 / OVERVIEW_PERIOD.0;
    let count = wanted.max(1).min(chunk.samples.len() as u64);
    let (mut rest, mut passed, mut samples) = (&chunk.samples[..], Nanos(0), Vec::new());
    for number in 0..count {
        // Each equal part of the weight gives one sample, from anywhere in it.
        let [start, end] = [number, number + 1].map(|it| all.part(Nanos(it), Nanos(count)));
        let chosen = start + (end - start).part(Nanos(mix(chunk.start.0, number)), Nanos(u64::MAX));
        while let [first, _, ..] = rest
            && passed + Nanos(first.weight) <= chosen
        {
            (rest, passed) = (&rest[1..], passed + Nanos(first.weight));
        }
        samples.push(Sample { weight: (end - start).0, ..rest[0] });
    }
    let losses = chunk.losses.clone();
    Chunk { start: chunk.start, end: chunk.end, samples, losses, ..Chunk::default() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Id, TrackId};

    #[test]
    fn a_chunk_keeps_its_cpu_time_and_a_thread_its_share_over_many() {
        let mut by_track = [0, 0];
        for number in 0..4000 {
            let start = Nanos::from_millis(30_000 * number);
            // The first thread runs only at the start of each chunk, and has a tenth of the time.
            let sample = |at: u64| Sample {
                time: start + Nanos(at),
                weight: 101,
                track: TrackId::from_index(usize::from(at >= 10)),
                stack: None,
                marks: None,
                cpu: 0,
            };
            let (end, samples) =
                (start + Nanos::from_millis(30_000), (0..100).map(sample).collect());
            let kept = thinned(&Chunk { start, end, samples, ..Chunk::default() }).samples;
            assert_eq!((kept.len(), kept.iter().map(|it| it.weight).sum()), (3, 10_100_u64));
            kept.iter().for_each(|it| by_track[it.track.index()] += it.weight);
        }
        let share = by_track[0] as f64 / (by_track[0] + by_track[1]) as f64;
        assert!((share - 0.1).abs() < 0.008, "{share}");
    }
}
