use std::iter::Sum;
use std::ops::{Add, AddAssign, Index, IndexMut, Sub};

use super::{Block, BlockKind, Measure, Nanos};

/// What a stack or a function took: an amount of each measure, in that measure's unit.
///
/// Indexing gives a measure's amount without its parts, and [`Cost::get`] with them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost([u64; Measure::ALL.len()]);

impl Cost {
    pub fn of(amounts: impl IntoIterator<Item = (Measure, u64)>) -> Self {
        let mut cost = Self::default();
        for (measure, amount) in amounts {
            cost[measure] = cost[measure].saturating_add(amount);
        }
        cost
    }

    pub fn get(&self, measure: Measure) -> u64 {
        let parts = measure.definition().parts.iter();
        parts.fold(self[measure], |sum, &part| sum.saturating_add(self[part]))
    }

    pub fn samples(&self) -> u64 {
        self[Measure::Samples]
    }

    /// Of a measure whose unit is nanoseconds.
    pub fn time(&self, measure: Measure) -> Nanos {
        Nanos(self.get(measure))
    }

    pub fn is_zero(&self) -> bool {
        *self == Self::default()
    }
}

impl Index<Measure> for Cost {
    type Output = u64;
    fn index(&self, measure: Measure) -> &u64 {
        &self.0[measure as usize]
    }
}

impl IndexMut<Measure> for Cost {
    fn index_mut(&mut self, measure: Measure) -> &mut u64 {
        &mut self.0[measure as usize]
    }
}

impl From<&Block> for Cost {
    fn from(block: &Block) -> Self {
        let measure = match block.kind {
            BlockKind::Sleep => Measure::Sleep,
            BlockKind::Wait => Measure::Wait,
            BlockKind::Runnable => Measure::Runnable,
        };
        Self::of([(measure, block.length.0)])
    }
}

impl AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        self.0.iter_mut().zip(other.0).for_each(|(own, more)| *own = own.saturating_add(more));
    }
}

impl Add for Cost {
    type Output = Self;
    fn add(mut self, other: Self) -> Self {
        self += other;
        self
    }
}

impl Sub for Cost {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self(std::array::from_fn(|at| self.0[at].saturating_sub(other.0[at])))
    }
}

impl Sum for Cost {
    fn sum<I: Iterator<Item = Self>>(costs: I) -> Self {
        costs.fold(Self::default(), Add::add)
    }
}
