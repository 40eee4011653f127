use std::iter::Sum;
use std::ops::{Add, AddAssign, Sub};

use super::{Block, BlockKind, Nanos, Sample};

/// What a stack or a function took.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    pub samples: u64,
    pub cpu: Nanos,
    pub sleep: Nanos,
    pub wait: Nanos,
    /// What a GPU spent on the work that it launched. It is no part of any other time.
    pub gpu: Nanos,
}

impl Cost {
    pub fn off_cpu(self) -> Nanos {
        self.sleep + self.wait
    }

    /// Time in the run queue has no stack, so it is not part of this.
    pub fn wall(self) -> Nanos {
        self.cpu + self.off_cpu()
    }

    pub fn is_zero(self) -> bool {
        self == Self::default()
    }
}

impl From<&Sample> for Cost {
    fn from(sample: &Sample) -> Self {
        Self { samples: 1, cpu: sample.weight, ..Self::default() }
    }
}

impl From<&Block> for Cost {
    fn from(block: &Block) -> Self {
        match block.kind {
            BlockKind::Sleep => Self { sleep: block.length, ..Self::default() },
            BlockKind::Wait => Self { wait: block.length, ..Self::default() },
        }
    }
}

impl Add for Cost {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self {
            samples: self.samples.saturating_add(other.samples),
            cpu: self.cpu + other.cpu,
            sleep: self.sleep + other.sleep,
            wait: self.wait + other.wait,
            gpu: self.gpu + other.gpu,
        }
    }
}

impl Sub for Cost {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self {
            samples: self.samples.saturating_sub(other.samples),
            cpu: self.cpu - other.cpu,
            sleep: self.sleep - other.sleep,
            wait: self.wait - other.wait,
            gpu: self.gpu - other.gpu,
        }
    }
}

impl AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sum for Cost {
    fn sum<I: Iterator<Item = Self>>(costs: I) -> Self {
        costs.fold(Self::default(), Add::add)
    }
}
