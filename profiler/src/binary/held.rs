//! Keeps a file within reach after it has lost its name, with or without a descriptor.

use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use rustix::param::page_size;

use super::elf::{FileMap, map_file};
use crate::system::descriptors::share_of_descriptors;
use crate::system::root::open_regular;

static DESCRIPTORS: AtomicUsize = AtomicUsize::new(0);

#[derive(Debug)]
pub enum Held {
    Open(Arc<File>),
    /// A machine can run more files than `ulimit -n` allows. A mapping needs no descriptor.
    Mapped(FileMap),
}

impl Held {
    pub fn new(file: File) -> Self {
        let has_room = DESCRIPTORS.load(Ordering::Relaxed) < share_of_descriptors();
        if !has_room && let Some(map) = map_file(&file) {
            return Self::Mapped(map);
        }
        DESCRIPTORS.fetch_add(1, Ordering::Relaxed);
        Self::Open(file.into())
    }

    /// Returns the open file. Only root can reopen one that is held by a mapping.
    pub fn file(&self) -> Option<Arc<File>> {
        match self {
            Self::Open(file) => Some(Arc::clone(file)),
            Self::Mapped(map) => {
                let start = map.as_ptr() as usize;
                let end = start + map.len().next_multiple_of(page_size());
                open_regular(format!("/proc/self/map_files/{start:x}-{end:x}").as_ref())
                    .map(Arc::new)
            }
        }
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        if let Self::Open(_) = self {
            DESCRIPTORS.fetch_sub(1, Ordering::Relaxed);
        }
    }
}
