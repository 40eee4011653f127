//! The value of an eBPF array, mapped into rprof so that writing it takes no system call.

#![expect(unsafe_code, reason = "views a mapping as the struct that the kernel program declares")]

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::os::fd::{AsFd, AsRawFd};

use aya::maps::MapData;
use memmap2::{MmapOptions, MmapRaw};
use zerocopy::FromBytes;

use crate::capture::CaptureError;
use crate::capture::error::failed_to;

pub struct Mapped<T> {
    memory: MmapRaw,
    value: PhantomData<T>,
}

impl<T: FromBytes> Mapped<T> {
    pub(in crate::capture) fn of(array: &MapData) -> Result<Self, CaptureError> {
        let memory = MmapOptions::new()
            .len(size_of::<T>())
            .map_raw(array.fd().as_fd().as_raw_fd())
            .map_err(failed_to("map an eBPF array"))?;
        Ok(Self { memory, value: PhantomData })
    }

    /// Maps a zeroed value that no kernel program sees.
    pub(super) fn private() -> Result<Self, CaptureError> {
        let memory = MmapOptions::new().len(size_of::<T>()).map_anon();
        Ok(Self { memory: memory.map_err(failed_to("map memory"))?.into(), value: PhantomData })
    }

    /// Reads a byte with a volatile load, for a part that the kernel programs write.
    pub fn byte(&self, offset: usize) -> Option<u8> {
        // SAFETY: the offset is inside the mapping.
        (offset < self.memory.len())
            .then(|| unsafe { self.memory.as_ptr().add(offset).read_volatile() })
    }
}

impl<T: FromBytes> Deref for Mapped<T> {
    type Target = T;
    fn deref(&self) -> &T {
        // SAFETY: the mapping is page-aligned, and any bytes are valid for `T`. User space never
        // reads a part that the kernel programs write.
        unsafe { &*self.memory.as_ptr().cast() }
    }
}

impl<T: FromBytes> DerefMut for Mapped<T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: as above, and any other mapping of it is read only by `byte`.
        unsafe { &mut *self.memory.as_mut_ptr().cast() }
    }
}
