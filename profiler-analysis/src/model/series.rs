//! Numbers that change over time.

use std::collections::BTreeMap;

use super::{Nanos, Pid, Profile, StringId, id_type};

id_type!(SeriesId);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Series {
    /// Whose it is, such as a process's name.
    pub group: StringId,
    pub owner: Owner,
    /// 0 if it belongs to no one process.
    pub pid: Pid,
    /// After the names of the groups of properties that it is in, each followed by `/`.
    pub name: StringId,
    pub unit: Option<StringId>,
    pub kind: SeriesKind,
}

impl Series {
    /// One that a program sets itself.
    pub fn property(group: StringId, pid: Pid, name: StringId) -> Self {
        Self { group, owner: Owner::Program, pid, name, unit: None, kind: SeriesKind::Gauge }
    }

    pub fn is_property(&self) -> bool {
        (self.owner, self.kind) == (Owner::Program, SeriesKind::Gauge)
    }
}

/// The names of the series of a GPU that queries join with stacks and marks.
pub mod gpu_series {
    pub const UTILISATION: &str = "utilisation";
    pub const POWER: &str = "power";
    pub const ENERGY: &str = "energy";
}

/// The counters of the processes that are recorded, taken together.
pub mod target_series {
    pub const GROUP: &str = "target";
    pub const CPU_TIME: &str = "CPU time";
    pub const SWITCHES: &str = "context switches";
}

/// The seconds for which a virtual machine's host ran something else on CPUs that had work to do.
pub const STOLEN_TIME: &str = "stolen from the machine";
/// Less stolen time than this share of the busy time is not worth a mention.
pub const NOTABLY_STOLEN: f64 = 0.05;
/// The percentage of the time for which a CPU was busy.
pub const CPU_USE: &str = "use";

/// The names of the series of a cgroup that has used up its CPU quota.
pub mod cgroup_series {
    pub const LIMIT: &str = "CPU limit";
    pub const THROTTLES: &str = "throttled periods";
    pub const THROTTLED_TIME: &str = "throttled time";
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Owner {
    /// Its value holds from each reading until the next. rprof polls the others, whose readings
    /// each say what has been since the one before.
    Program,
    Device,
    /// One process, or the whole target.
    Process,
    Cpu,
}

impl Owner {
    /// In the order that recordings number them.
    pub const ALL: [Self; 4] = [Self::Program, Self::Device, Self::Process, Self::Cpu];

    pub fn name(self) -> &'static str {
        match self {
            Self::Program | Self::Process => "process",
            Self::Device => "device",
            Self::Cpu => "cpu",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SeriesKind {
    /// A level, which is never summed.
    Gauge,
    /// A running total, from 0 at its first reading. It never falls.
    Cumulative,
    /// What has been added since the reading before.
    Increment,
}

impl SeriesKind {
    /// In the order that recordings number them.
    pub const ALL: [Self; 3] = [Self::Gauge, Self::Cumulative, Self::Increment];

    pub fn name(self) -> &'static str {
        match self {
            Self::Gauge => "gauge",
            Self::Cumulative => "cumulative",
            Self::Increment => "increment",
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Reading {
    pub time: Nanos,
    pub series: SeriesId,
    /// NaN is a gap: nothing is known from the reading before until the one after.
    pub value: f64,
}

impl Reading {
    /// What a graph shows from `earlier` until this: a level, or an amount a second.
    pub fn level_since(&self, earlier: &Self, series: &Series) -> Option<f64> {
        let seconds = (self.time - earlier.time).seconds();
        let level = match series.kind {
            _ if series.owner == Owner::Program => earlier.value,
            _ if earlier.value.is_nan() => f64::NAN,
            SeriesKind::Gauge => self.value,
            SeriesKind::Cumulative => (self.value - earlier.value) / seconds,
            SeriesKind::Increment => self.value / seconds,
        };
        level.is_finite().then_some(level)
    }
}

impl Profile {
    /// In order of time for each series.
    pub fn readings(&self) -> impl Iterator<Item = &Reading> {
        self.chunks.iter().flat_map(|chunk| &chunk.readings)
    }

    /// The last reading of each property among `readings`, moved to `time`. A property holds until
    /// it is set again, so whoever drops readings keeps these.
    pub fn properties_held<'a>(
        &self,
        readings: impl Iterator<Item = &'a Reading>,
        time: Nanos,
    ) -> Vec<Reading> {
        let set = readings.filter(|it| self.series[it.series].is_property());
        let last = BTreeMap::from_iter(set.map(|it| (it.series, Reading { time, ..*it })));
        last.into_values().collect()
    }

    /// Of what [`Reading::level_since`] gives. Empty for a plain number.
    pub fn unit_of_level(&self, series: &Series) -> String {
        match (series.kind, series.unit.map_or("", |unit| &self.strings[unit])) {
            (SeriesKind::Gauge, unit) => unit.into(),
            (_, "J") => "W".into(),
            (_, "s") => "CPUs".into(),
            (_, unit) => format!("{unit}/s"),
        }
    }
}

/// By bits, so that a reading of NaN equals itself.
impl PartialEq for Reading {
    fn eq(&self, other: &Self) -> bool {
        (self.time, self.series, self.value.to_bits())
            == (other.time, other.series, other.value.to_bits())
    }
}
