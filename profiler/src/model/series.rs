//! Numbers that change over time.

use super::{Nanos, Pid, StringId, id_type};

id_type!(SeriesId);

/// A level, such as a program's property. Each reading holds until the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Series {
    /// Whose it is, such as a process's name.
    pub group: StringId,
    /// 0 if it belongs to no process.
    pub pid: Pid,
    /// After the names of the property groups that it is in, each followed by `/`.
    pub name: StringId,
}

#[derive(Clone, Copy, Debug)]
pub struct Reading {
    pub time: Nanos,
    pub series: SeriesId,
    pub value: f64,
}

/// By bits, so that a reading of NaN equals itself.
impl PartialEq for Reading {
    fn eq(&self, other: &Self) -> bool {
        (self.time, self.series, self.value.to_bits())
            == (other.time, other.series, other.value.to_bits())
    }
}
