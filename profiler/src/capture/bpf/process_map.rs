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

/// An eBPF map by pid, or by some other key. Without eBPF, or when the map is full, a process goes without its entry.
pub struct ProcessMap<T, Key = u32>(Entries<T, Key>);

enum Entries<T, Key> {
    Absent,
    InKernel(HashMap<MapData, Key, Plain<T>>),
    /// Stands in for the kernel's map while a saved capture is replayed.
    #[cfg(test)]
    Replayed,
}

impl<T: Copy + FromBytes + IntoBytes + 'static> ProcessMap<T> {
    pub(super) fn of(ebpf: &mut Ebpf, name: &str) -> Result<Self, CaptureError> {
        super::map(ebpf, name).map(|map| Self(Entries::InKernel(map)))
    }

    pub(super) fn absent() -> Self {
        Self(Entries::Absent)
    }

    #[cfg(test)]
    pub(super) fn replayed() -> Self {
        Self(Entries::Replayed)
    }

    pub fn is_absent(&self) -> bool {
        matches!(self.0, Entries::Absent)
    }

    /// Returns whether the kernel has the entry now.
    #[must_use]
    pub fn insert(&mut self, pid: Pid, entry: T) -> bool {
        self.insert_key(pid.0, entry)
    }

    pub fn remove(&mut self, pid: Pid) {
        if let Entries::InKernel(map) = &mut self.0 {
            _ = map.remove(&pid.0);
        }
    }
}

impl<T: Copy + FromBytes + IntoBytes + 'static, Key: Pod> ProcessMap<T, Key> {
    pub fn insert_key(&mut self, key: Key, entry: T) -> bool {
        match &mut self.0 {
            Entries::Absent => false,
            Entries::InKernel(map) => map.insert(key, Plain(entry), 0).is_ok(),
            #[cfg(test)]
            Entries::Replayed => true,
        }
    }
}

/// The maps in which runtimes tell their walkers of each process. Their names begin with `WALK_`.
#[derive(Default)]
pub struct WalkerMaps {
    by_name: Vec<(String, Map)>,
    #[cfg(test)]
    pub(super) is_replayed: bool,
}

impl WalkerMaps {
    pub(super) fn of(ebpf: &mut Ebpf) -> Self {
        let names = ebpf.maps().map(|(name, _)| name).filter(|name| name.starts_with("WALK_"));
        let (names, mut maps) = (Vec::from_iter(names.map(String::from)), Self::default());
        maps.by_name.extend(
            names.into_iter().filter_map(|name| Some((name.clone(), ebpf.take_map(&name)?))),
        );
        maps
    }

    /// Takes the map with this name. Under the perf engine the result is an absent map.
    pub fn take<T: Copy + FromBytes + IntoBytes + 'static, Key: Pod>(
        &mut self,
        name: &str,
    ) -> ProcessMap<T, Key> {
        #[cfg(test)]
        if self.is_replayed {
            return ProcessMap(Entries::Replayed);
        }
        let found = self.by_name.extract_if(.., |it| it.0 == name).next();
        ProcessMap(
            found
                .and_then(|(_, map)| map.try_into().ok())
                .map_or(Entries::Absent, Entries::InKernel),
        )
    }
}
