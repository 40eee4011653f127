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
}

impl Weight {
    /// The one that shows everything in the profile.
    pub fn fullest(profile: &Profile) -> Self {
        if profile.info.has_off_cpu { Self::Wall } else { Self::Cpu }
    }

    pub fn check(self, has_off_cpu: bool) -> Result<(), QueryError> {
        match self {
            Self::Wall if !has_off_cpu => Err(QueryError::NoOffCpu("--weight wall")),
            Self::OffCpu if !has_off_cpu => Err(QueryError::NoOffCpu("--weight off-cpu")),
            _ => Ok(()),
        }
    }

    pub fn of(self, cost: Cost) -> u64 {
        let nanos = match self {
            Self::Cpu => return cost.samples,
            Self::Wall => cost.wall(),
            Self::OffCpu => cost.off_cpu(),
        };
        nanos.0.saturating_add(500) / 1000
    }

    pub fn unit(self) -> &'static str {
        if self == Self::Cpu { "samples" } else { "µs" }
    }
}
