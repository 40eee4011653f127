//! The value of an eBPF array, mapped into rprof so that writing it takes no system call.

#![expect(unsafe_code, reason = "views a mapping as the struct that the kernel program declares")]

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::os::fd::{AsFd, AsRawFd};

use aya::maps::{Map, MapData};
use memmap2::{MmapOptions, MmapRaw};
use zerocopy::FromBytes;

use crate::capture::CaptureError;
use crate::capture::error::failed_to;

pub struct Mapped<T> {
    memory: MmapRaw,
    /// Keeps the map among rprof's descriptors, where `/proc` accounts for its memory.
    _map: MapData,
    value: PhantomData<T>,
}

impl<T: FromBytes> Mapped<T> {
    pub(super) fn value_of(map: Map) -> Result<Self, CaptureError> {
        let Map::Array(array) = map else { return Err(super::missing("mappable array")) };
        let memory = MmapOptions::new()
            .len(size_of::<T>())
            .map_raw(array.fd().as_fd().as_raw_fd())
            .map_err(failed_to("map an eBPF array"))?;
        Ok(Self { memory, _map: array, value: PhantomData })
    }
}

impl<T: FromBytes> Deref for Mapped<T> {
    type Target = T;
    fn deref(&self) -> &T {
        // SAFETY: the mapping is page-aligned and as large as `T`, for which any bytes are valid.
        // User space never reads a part that the kernel programs write.
        unsafe { &*self.memory.as_ptr().cast() }
    }
}

impl<T: FromBytes> DerefMut for Mapped<T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: as above, and this is the only mapping of it in the process.
        unsafe { &mut *self.memory.as_mut_ptr().cast() }
    }
}
