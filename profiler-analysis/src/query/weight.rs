use super::QueryError;
use crate::model::{Cost, Profile};

/// What a graph's widths, or a table's order, stand for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Weight {
    /// Samples on a CPU
    Cpu,
    /// Microseconds on a CPU or blocked
    Wall,
    /// Microseconds blocked
    OffCpu,
    /// Microseconds of kernels and copies, under the code that launched them
    Gpu,
}

impl Weight {
    /// The one that shows everything in the profile.
    pub fn fullest(profile: &Profile) -> Self {
        if profile.info.has_off_cpu { Self::Wall } else { Self::Cpu }
    }

    pub fn check_in(self, profile: &Profile) -> Result<(), QueryError> {
        self.check(profile.info.has_off_cpu, self == Self::Gpu && profile.has_gpu_time())
    }

    pub fn check(self, has_off_cpu: bool, has_gpu_time: bool) -> Result<(), QueryError> {
        match self {
            Self::Gpu if !has_gpu_time => Err(QueryError::NoGpuTime),
            Self::Wall if !has_off_cpu => Err(QueryError::NoOffCpu("--weight wall")),
            Self::OffCpu if !has_off_cpu => Err(QueryError::NoOffCpu("--weight off-cpu")),
            _ => Ok(()),
        }
    }

    /// In nanoseconds. Without `has_cpu_time`, what ran on a CPU is in samples.
    pub fn amount(self, cost: Cost, has_cpu_time: bool) -> u64 {
        match self {
            Self::Cpu if !has_cpu_time => cost.samples,
            Self::Cpu => cost.cpu.0,
            Self::Wall => cost.wall().0,
            Self::OffCpu => cost.off_cpu().0,
            Self::Gpu => cost.gpu.0,
        }
    }

    /// In [`Weight::unit`].
    pub fn of(self, cost: Cost) -> u64 {
        let amount = self.amount(cost, false);
        if self == Self::Cpu { amount } else { amount.saturating_add(500) / 1000 }
    }

    pub fn unit(self) -> &'static str {
        if self == Self::Cpu { "samples" } else { "µs" }
    }
}
