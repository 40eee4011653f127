use std::fmt;
use std::ops::{Add, AddAssign, Sub};
use std::time::Duration;

/// A `CLOCK_MONOTONIC` time or a length of time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Nanos(pub u64);

impl Nanos {
    pub const fn from_millis(millis: u64) -> Self {
        Self(millis * 1_000_000)
    }

    pub fn seconds(self) -> f64 {
        self.0 as f64 / 1e9
    }

    /// As much of it as `some` is of `all`, rounded down.
    pub fn part(self, some: Self, all: Self) -> Self {
        Self((u128::from(self.0) * u128::from(some.0) / u128::from(all.0.max(1))) as u64)
    }
}

impl From<Duration> for Nanos {
    fn from(duration: Duration) -> Self {
        Self(duration.as_nanos().try_into().unwrap_or(u64::MAX))
    }
}

impl From<Nanos> for Duration {
    fn from(Nanos(nanos): Nanos) -> Self {
        Self::from_nanos(nanos)
    }
}

impl Add for Nanos {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl AddAssign for Nanos {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sub for Nanos {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

/// A process or thread id, as rprof's own pid namespace numbers it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Pid(pub u32);

impl Pid {
    /// A GPU's streams have tracks as threads do, with ids from here on, which Linux never reaches.
    pub const FIRST_STREAM: Self = Self(1 << 30);

    pub fn is_stream(self) -> bool {
        self >= Self::FIRST_STREAM
    }
}

impl fmt::Display for Pid {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// A position in a file, which unlike an address means the same in every process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FileOffset(pub u64);
