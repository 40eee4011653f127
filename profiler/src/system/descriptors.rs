//! rprof's own open files.

use std::os::fd::AsRawFd;
use std::path::PathBuf;

use rustix::process::{Resource, getrlimit};

/// A path that opens the same file again, whatever has become of its name.
pub fn descriptor_path(descriptor: &impl AsRawFd) -> PathBuf {
    format!("/proc/self/fd/{}", descriptor.as_raw_fd()).into()
}

/// How many descriptors a cache may hold. Two caches get a quarter each, which leaves half free.
pub fn share_of_descriptors() -> usize {
    getrlimit(Resource::Nofile).current.map_or(usize::MAX, |limit| limit as usize / 4)
}
