//! Opens each mapped file when it is first seen, so that its frames can be unwound and named after
//! the process has exited or the file has been deleted.

mod vdso;

use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rustc_hash::FxHashMap;
use tracing::debug;

use crate::binary::CodeFile;
use crate::capture::snapshot::ProcessSnapshot;
use crate::capture::{CodeMapping, now};
use crate::model::{Nanos, Pid};
use crate::system::root::{Root, open_regular};

/// Files that no process maps any more stay open, ready for the next run of the same program,
/// until this many have been added.
const SWEEP_INTERVAL: usize = 128;

/// The thread in which a mapping was seen.
#[derive(Clone, Copy, Debug)]
pub struct Witness {
    pub tid: Pid,
    /// Has the same root directory, as a rule, and outlives a short process.
    pub parent: Option<Pid>,
    /// `None` if the mapping is older than the recording.
    pub mapped_at: Option<Nanos>,
}

impl Witness {
    /// For the mappings that `/proc` lists.
    pub fn of(process: &ProcessSnapshot) -> Self {
        Self { tid: process.threads[0], parent: None, mapped_at: None }
    }
}

pub struct Files {
    /// By device and inode, which cannot be reused while the file is open.
    open: FxHashMap<(u64, u64), (Arc<CodeFile>, u64)>,
    sweeps: u64,
    added_since_sweep: usize,
    vdso: Arc<CodeFile>,
}

impl Files {
    pub fn new() -> Self {
        let vdso = Arc::new(vdso::own_copy());
        Self { open: FxHashMap::default(), sweeps: 0, added_since_sweep: 0, vdso }
    }

    /// The file whose code `mapping` shows, or `None` for generated code.
    pub fn behind(&mut self, mapping: &CodeMapping, witness: Witness) -> Option<Arc<CodeFile>> {
        if mapping.inode == 0 {
            return (mapping.path == Path::new("[vdso]")).then(|| Arc::clone(&self.vdso));
        }
        let key = (mapping.device, mapping.inode);
        if let Some((file, last_used)) = self.open.get_mut(&key)
            && file.is_unchanged()
        {
            *last_used = self.sweeps;
            return Some(Arc::clone(file));
        }

        let bytes = mapping.path.as_os_str().as_bytes();
        let path = bytes.strip_suffix(b" (deleted)").unwrap_or(bytes);
        let path = Path::new(std::ffi::OsStr::from_bytes(path));
        let Some((opened, root)) = open(mapping, path, witness) else {
            debug!("{} has no names: it is gone, replaced or out of reach", path.display());
            return Some(Arc::new(CodeFile::unreadable(path)));
        };
        let file = Arc::new(CodeFile::if_elf(path, opened, root)?);
        self.added_since_sweep += 1;
        if self.added_since_sweep >= SWEEP_INTERVAL {
            self.sweep();
        }
        self.open.insert(key, (Arc::clone(&file), self.sweeps));
        Some(file)
    }

    /// Closes those that nothing maps, and that have not been used since the last sweep.
    pub fn sweep(&mut self) {
        self.open.retain(|_, (file, used)| *used == self.sweeps || Arc::strong_count(file) > 1);
        self.sweeps += 1;
        self.added_since_sweep = 0;
    }
}

fn open(mapping: &CodeMapping, path: &Path, witness: Witness) -> Option<(File, Root)> {
    let mut roots = [Some(witness.tid), witness.parent]
        .into_iter()
        .flatten()
        .filter_map(Root::of)
        .chain(std::iter::once_with(Root::of_rprof).flatten());
    let has_inode = |file: &File| file.metadata().is_ok_and(|meta| meta.ino() == mapping.inode);

    // While the mapping exists this link leads to its file, deleted or not. On overlayfs the inode
    // can differ from the reported one, so the name may vouch for it instead.
    let link = format!("/proc/{}/map_files/{:x}-{:x}", witness.tid, mapping.start, mapping.end);
    if let Some(file) = open_regular(link.as_ref())
        && (has_inode(&file) || fs::read_link(&link).is_ok_and(|target| target == mapping.path))
        && !rewritten_since(&file, witness.mapped_at)
    {
        return Some((file, roots.next()?));
    }
    roots.find_map(|root| {
        let file = root.open(path)?;
        (has_inode(&file) && !rewritten_since(&file, witness.mapped_at)).then_some((file, root))
    })
}

/// A deleted file's inode number is soon reused, often for its own replacement.
fn rewritten_since(file: &File, mapped_at: Option<Nanos>) -> bool {
    let (Some(mapped_at), Ok(meta)) = (mapped_at, file.metadata()) else { return false };
    let Ok(wall_clock) = SystemTime::UNIX_EPOCH.elapsed() else { return false };
    let mapped = wall_clock.saturating_sub(Duration::from_nanos((now() - mapped_at).0));
    let after_mapping = |seconds: i64, nanos: i64| {
        (seconds, nanos) > (mapped.as_secs() as i64, mapped.subsec_nanos().into())
    };
    // Either time alone misleads: a link or chmod moves one, and `touch` can set the other.
    after_mapping(meta.mtime(), meta.mtime_nsec()) && after_mapping(meta.ctime(), meta.ctime_nsec())
}
