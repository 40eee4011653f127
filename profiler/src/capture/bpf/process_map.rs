//! What the kernel programs are told about each process.

#![expect(unsafe_code, reason = "aya's mark of plain data is an unsafe trait")]

use aya::maps::{HashMap, Map, MapData};
use aya::{Ebpf, Pod};
use zerocopy::{FromBytes, IntoBytes};

use crate::capture::CaptureError;
use crate::model::Pid;

#[derive(Clone, Copy)]
#[repr(transparent)]
struct Plain<T>(T);

// SAFETY: zerocopy has checked that `T` has no padding, and that any bytes are valid for it.
unsafe impl<T: Copy + FromBytes + IntoBytes + 'static> Pod for Plain<T> {}

/// Without eBPF, or when the map is full, a process goes without its entry.
pub struct ProcessMap<T>(Option<HashMap<MapData, u32, Plain<T>>>);

impl<T: Copy + FromBytes + IntoBytes + 'static> ProcessMap<T> {
    pub(super) fn of(ebpf: &mut Ebpf, name: &str) -> Result<Self, CaptureError> {
        super::map(ebpf, name).map(|map| Self(Some(map)))
    }

    pub(super) fn absent() -> Self {
        Self(None)
    }

    pub fn is_absent(&self) -> bool {
        self.0.is_none()
    }

    /// Returns whether the kernel has the entry now.
    #[must_use]
    pub fn insert(&mut self, pid: Pid, entry: T) -> bool {
        self.0.as_mut().is_some_and(|map| map.insert(pid.0, Plain(entry), 0).is_ok())
    }

    pub fn remove(&mut self, pid: Pid) {
        self.0.iter_mut().for_each(|map| _ = map.remove(&pid.0));
    }
}

/// The maps in which runtimes tell their walkers of each process. Their names begin with `WALK_`.
#[derive(Default)]
pub struct WalkerMaps(Vec<(String, Map)>);

impl WalkerMaps {
    pub(super) fn of(ebpf: &mut Ebpf) -> Self {
        let names = ebpf.maps().map(|(name, _)| name).filter(|name| name.starts_with("WALK_"));
        let names = Vec::from_iter(names.map(String::from));
        Self(
            names
                .into_iter()
                .filter_map(|name| Some((name.clone(), ebpf.take_map(&name)?)))
                .collect(),
        )
    }

    /// It is absent under the perf engine.
    pub fn take<T: Copy + FromBytes + IntoBytes + 'static>(&mut self, name: &str) -> ProcessMap<T> {
        let found = self.0.extract_if(.., |it| it.0 == name).next();
        ProcessMap(found.and_then(|(_, map)| map.try_into().ok()))
    }
}
