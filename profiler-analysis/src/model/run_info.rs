//! What is known of a profile as a whole.

use super::{Measures, Nanos, Span};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RunInfo {
    /// What was profiled, for people.
    pub target: String,
    /// What made the samples: `bpf`, `perf`, or the format that they were imported from.
    pub engine: String,
    /// Ask [`super::Profile::measures`], which also has those that come from events.
    pub measures: Measures,
    /// 0 if unknown.
    pub frequency: u32,
    /// Where the profile begins, which under a range of time is later than the run did.
    pub start: Nanos,
    /// How much later.
    pub skipped: Nanos,
    /// Where a range of time has cut off the run.
    pub range_end: Option<Nanos>,
    /// The wall clock at `start`, from the Unix epoch; 0 if unknown.
    pub unix_start: Nanos,
    /// Ask [`super::Profile::is_fixed_length`], which also knows whether the limit was reached.
    pub is_fixed_length: bool,
    pub time_limit: Option<Nanos>,
    /// Present if all is left out but the times at which the GPU was idle.
    pub gpu_idle: Option<GpuIdle>,
    /// A filter has kept only some of a process's threads or stacks.
    pub has_parts_of_processes: bool,
    /// The samples of its time that filters have left out. Lost ones are a share of these too.
    pub samples_left_out: u64,
    /// The end of the file that it came from is missing.
    pub is_cut_short: bool,
    /// What could not be read of that file, in sentences. They stay with every export.
    pub flaws: Vec<String>,
}

impl RunInfo {
    /// When the run began. Every time that people see counts from this, whatever the range.
    pub fn origin(&self) -> Nanos {
        self.start - self.skipped
    }

    /// A span that crosses an edge of a range is kept whole, but only this much of it counts.
    pub fn part_in_range(&self, span: &Span) -> Nanos {
        let start = if self.skipped > Nanos(0) { span.start.max(self.start) } else { span.start };
        self.range_end.map_or(span.end(), |end| span.end().min(end)) - start
    }

    /// How far the wall clock is ahead of the profile's.
    pub fn wall_clock_lead(&self) -> i64 {
        self.unix_start.0.wrapping_sub(self.start.0) as i64
    }
}

/// How the times at which the GPU was idle are known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GpuIdle {
    BetweenKernels,
    /// From utilisation, which a driver averages over as much as a second.
    Coarse,
    /// Between the spans that the program put around its work, and any kernels.
    BetweenSpans,
}

impl GpuIdle {
    /// In the order that recordings number them.
    pub const ALL: [Self; 3] = [Self::BetweenKernels, Self::Coarse, Self::BetweenSpans];

    pub fn name(self) -> &'static str {
        match self {
            Self::BetweenKernels => "between kernels",
            Self::Coarse => "coarse",
            Self::BetweenSpans => "between spans",
        }
    }
}
