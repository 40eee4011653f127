//! Sums the samples of a long profile, so that its memory follows its distinct stacks.

use rustc_hash::FxHashMap;

use super::{Chunk, Context, Profile, StackTotal};

/// Whether each sample is needed with its time, as by a timeline or a range.
#[derive(Clone, Copy, Debug)]
pub enum Samples {
    Timed,
    /// Whenever there are more than this many, they are summed by thread, marks and stack.
    SummedAbove(usize),
    /// As [`Self::SUMMED`], and whenever the scheduler's events have grown by this many, the function
    /// sums those.
    SummedWithWaits(usize, fn(&mut Profile)),
}

impl Samples {
    /// So many samples take 8 MB.
    const MANY: usize = 1 << 18;
    pub const SUMMED: Self = Self::SummedAbove(Self::MANY);

    pub fn are_timed(self) -> bool {
        matches!(self, Self::Timed)
    }

    pub fn with_times(are_needed: bool) -> Self {
        if are_needed { Self::Timed } else { Self::SUMMED }
    }
}

pub struct SampleSums {
    wanted: Samples,
    /// The number of the samples, and their weight.
    sums: FxHashMap<Context, (u64, u64)>,
    /// How many chunks have been summed, and how many counted.
    summed: usize,
    counted: usize,
    /// The samples in those that have only been counted.
    waiting: usize,
    /// The scheduler's events in the counted chunks, and how many the last summing left.
    waits: usize,
    least_waits: usize,
}

impl SampleSums {
    pub fn new(wanted: Samples) -> Self {
        let (sums, summed, counted, waiting, waits, least_waits) = Default::default();
        Self { wanted, sums, summed, counted, waiting, waits, least_waits }
    }

    /// Call it as chunks are added. Returns how many samples it has taken out of them.
    pub fn catch_up(&mut self, profile: &mut Profile) -> usize {
        let most = match self.wanted {
            Samples::Timed => return 0,
            Samples::SummedAbove(most) => most,
            Samples::SummedWithWaits(most, sum) => {
                self.waits += count_waits(&profile.chunks[self.counted..]);
                if self.waits > 2 * self.least_waits + most {
                    sum(profile);
                    self.waits = count_waits(&profile.chunks);
                    self.least_waits = self.waits;
                }
                Samples::MANY
            }
        };
        self.waiting +=
            profile.chunks[self.counted..].iter().map(|it| it.samples.len()).sum::<usize>();
        self.counted = profile.chunks.len();
        if self.waiting <= most {
            return 0;
        }
        let chunks = &mut profile.chunks[std::mem::replace(&mut self.summed, self.counted)..];
        for sample in chunks.iter_mut().flat_map(|it| std::mem::take(&mut it.samples)) {
            let (count, weight) =
                self.sums.entry((sample.track, sample.marks, sample.stack)).or_default();
            (*count, *weight) = (*count + 1, weight.saturating_add(sample.weight));
        }
        std::mem::take(&mut self.waiting)
    }

    pub fn bytes(&self) -> usize {
        self.sums.len() * size_of::<StackTotal>()
    }

    /// Gives the sums to the profile, as totals of its first chunk.
    pub fn finish(self, profile: &mut Profile) {
        let measures = &profile.info.measures;
        let total = |(context, sum)| StackTotal::unwoken(context, measures.cost_of_samples(sum));
        let totals = self.sums.into_iter().map(total);
        if let Some(first) = profile.chunks.first_mut() {
            first.totals.extend(totals);
        }
    }
}

fn count_waits(chunks: &[Chunk]) -> usize {
    chunks.iter().map(|it| it.blocks.len() + it.thread_times.len() + it.latencies.len()).sum()
}
