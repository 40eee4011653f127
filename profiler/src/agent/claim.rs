//! A directory that is one agent's alone.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use tracing::warn;

pub struct Claim {
    pub path: PathBuf,
    lock: File,
}

impl Claim {
    /// Makes the directory if need be, for its owner alone, and keeps other agents out of it.
    pub fn new(path: &Path) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(path)?;
        tempfile::tempfile_in(path).map_err(|cause| io::Error::from(cause.kind()))?;
        let lock = File::open(path)?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => {
                Err(io::Error::other("another agent, or another option, uses it"))
            }
            // Not every file system has locks.
            _ => Ok(Self { path: path.into(), lock }),
        }
    }

    /// Makes the directory again if it has been removed or moved away, and returns whether it had.
    pub fn renew(&mut self) -> io::Result<bool> {
        let held = self.lock.metadata()?;
        if fs::metadata(&self.path).is_ok_and(|it| (it.dev(), it.ino()) == (held.dev(), held.ino()))
        {
            return Ok(false);
        }
        *self = Self::new(&self.path)?;
        warn!("{} was removed, and has been made again", self.path.display());
        Ok(true)
    }
}
