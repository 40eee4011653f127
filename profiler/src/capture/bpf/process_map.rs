//! What the kernel programs are told about each process.

#![expect(unsafe_code, reason = "aya's mark of plain data is an unsafe trait")]

use aya::maps::{HashMap, MapData};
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
