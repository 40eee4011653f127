//! Finds and reads the perf map of one process, in that process's own `/tmp`.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rustix::fs::{SeekFrom, seek};
use tracing::warn;

use super::PerfMap;
use crate::model::{Module, Nanos, Pid};
use crate::resolve::host::Host;
use crate::system::credentials::act_as;
use crate::system::root::Root;

const REOPEN_INTERVAL: Nanos = Nanos::from_millis(500);
/// The most bytes that are read at a time.
const MOST_READ: u64 = 64 << 20;

pub struct MapFile {
    pub host: Arc<dyn Host>,
    pub module: Module,
    /// The entries that have been read.
    pub map: PerfMap,
    /// The process's `/tmp`.
    root: Option<Root>,
    /// When the process started. An older map is that of an earlier process with the same pid.
    started: SystemTime,
    file: Option<File>,
    opened_at: Option<Nanos>,
}

impl MapFile {
    pub fn of(host: &Arc<dyn Host>, pid: Pid) -> Self {
        let number = host.innermost_id(pid).unwrap_or(pid.0);
        let age = host.age(pid).unwrap_or_default() + Duration::from_millis(50);
        Self {
            host: Arc::clone(host),
            module: Module {
                fingerprint: host.now().0,
                ..Module::named(&format!("/tmp/perf-{number}.map"))
            },
            map: PerfMap::default(),
            root: host.temporary_directory(pid),
            started: host.wall_clock().checked_sub(age).unwrap_or(SystemTime::UNIX_EPOCH),
            file: None,
            opened_at: None,
        }
    }

    /// Returns false if the process had gone before its `/tmp` could be opened.
    pub fn is_in_reach(&self) -> bool {
        self.root.is_some()
    }

    /// Has the next [`Self::open`] look for the file, however lately it last did.
    pub fn look_again(&mut self) {
        self.opened_at = None;
    }

    pub fn open(&mut self) -> Option<&mut File> {
        self.file.take_if(|file| file.metadata().is_ok_and(|it| it.nlink() == 0));
        if self.file.is_none()
            && self.opened_at.is_none_or(|last| self.host.now() - last > REOPEN_INTERVAL)
        {
            self.opened_at = Some(self.host.now());
            let (root, path) = (self.root.as_ref()?, PathBuf::from(self.module.file_name()));
            // Anyone can put a file in /tmp.
            let is_its_own = |file: &File| {
                file.metadata().is_ok_and(|it| {
                    (it.uid() == 0
                        || root.owner.as_ref().is_some_and(|owner| owner.uid == it.uid()))
                        && it.modified().is_ok_and(|time| time >= self.started)
                })
            };
            self.file =
                act_as(root.owner.as_ref(), || Ok(root.open(&path))).ok()?.filter(is_its_own);
        }
        self.file.as_mut()
    }

    pub fn read_additions(&mut self) -> Option<()> {
        let file = self.open()?;
        let is_rewritten = file.metadata().ok()?.len() < file.stream_position().ok()?;
        if is_rewritten {
            file.rewind().ok()?;
        }
        let is_new = file.stream_position().ok()? == 0;
        let bytes = read_next_data(file).unwrap_or_default();
        if is_new {
            self.map = PerfMap::default();
        }
        let was_full = self.map.is_full();
        self.map.extend(&bytes);
        if self.map.is_full() && !was_full {
            warn!("{} has over 128 MB of names, so newer code goes unnamed", self.module.path);
        }
        Some(())
    }
}

/// Reads on, skipping holes. A hole costs its maker nothing, and could take hours to read.
fn read_next_data(file: &mut File) -> io::Result<Vec<u8>> {
    let position = file.stream_position()?;
    let start = seek(&*file, SeekFrom::Data(position))?;
    let end = seek(&*file, SeekFrom::Hole(start))?;
    seek(&*file, SeekFrom::Start(start))?;
    let mut bytes = Vec::new();
    file.take(MOST_READ.min(end.saturating_sub(start))).read_to_end(&mut bytes).map(|_| bytes)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::FileExt;

    use super::*;

    #[test]
    fn the_holes_of_a_sparse_map_are_not_read() {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all_at(b"10 8 first\n", 0).unwrap();
        file.write_all_at(b"\n20 8 second\n", 1 << 38).unwrap();
        file.set_len(1 << 39).unwrap();
        let mut map = PerfMap::default();
        (0..2).for_each(|_| map.extend(&read_next_data(&mut file).unwrap()));
        assert_eq!([0x10, 0x20].map(|it| map.name_at(it)), [Some("first"), Some("second")]);
        assert!(read_next_data(&mut file).is_err());
    }
}
