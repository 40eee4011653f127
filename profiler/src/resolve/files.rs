//! Opens each mapped file when it is first seen, so that its frames can be unwound and named after
//! the process has exited or the file has been deleted.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tracing::debug;

use super::host::{Host, Witness};
use crate::binary::CodeFile;
use crate::capture::CodeMapping;
use crate::model::is_jitdump;
use crate::system::root::Root;

/// Files that no process maps any more stay open, ready for the next run of the same program,
/// until this many have been added.
const SWEEP_INTERVAL: usize = 128;

pub struct Files {
    pub host: Arc<dyn Host>,
    /// The open files, by device and inode. Those cannot be reused while a file is open.
    open: FxHashMap<(u64, u64), (Arc<CodeFile>, u64)>,
    sweeps: u64,
    added_since_sweep: usize,
    vdso: Arc<CodeFile>,
}

impl Files {
    pub fn new(host: Arc<dyn Host>) -> Self {
        let name = Path::new("vdso");
        let copy = || CodeFile::if_elf(name, host.vdso()?, Root::of_rprof()?);
        let vdso = Arc::new(copy().unwrap_or_else(|| CodeFile::unreadable(name)));
        Self { host, open: FxHashMap::default(), sweeps: 0, added_since_sweep: 0, vdso }
    }

    /// The file whose code `mapping` shows, or `None` for generated code.
    pub fn behind(&mut self, mapping: &CodeMapping, witness: Witness) -> Option<Arc<CodeFile>> {
        if mapping.inode == 0 {
            return (mapping.path == Path::new("[vdso]")).then(|| Arc::clone(&self.vdso));
        }
        // Huge pages and shared memory have an inode, and may start with a copy of an ELF header.
        let anonymous = [&b"/anon_hugepage"[..], b"/dev/zero", b"/SYSV"];
        if anonymous.iter().any(|it| mapping.path.as_os_str().as_bytes().starts_with(it)) {
            return None;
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
        let Some((opened, root)) = self.host.mapped_file(mapping, path, witness) else {
            debug!("{} has no names: it is gone, replaced or out of reach", path.display());
            let known = self.host.missing_file(mapping, path).map(CodeFile::known_only_as);
            return Some(Arc::new(known.unwrap_or_else(|| CodeFile::unreadable(path))));
        };
        let keep =
            if path.to_str().is_some_and(is_jitdump) { CodeFile::of } else { CodeFile::if_elf };
        let file = Arc::new(keep(path, opened, root)?);
        self.added_since_sweep += 1;
        if self.added_since_sweep >= SWEEP_INTERVAL {
            self.sweep();
        }
        self.open.insert(key, (Arc::clone(&file), self.sweeps));
        Some(file)
    }

    /// Closes the files that nothing maps, and that have not been used since the last sweep.
    pub fn sweep(&mut self) {
        self.open.retain(|_, (file, used)| *used == self.sweeps || Arc::strong_count(file) > 1);
        self.sweeps += 1;
        self.added_since_sweep = 0;
    }
}
