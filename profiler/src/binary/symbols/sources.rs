//! Debug files that the user has pointed to: in directories, and on debuginfod servers.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use object::Object;
use rustc_hash::FxHashMap;
use tracing::warn;

use super::debuginfod::{Artifact, Debuginfod};
use crate::binary::elf::{map_file, parse_elf};
use crate::system::root::open_regular;
use crate::text;

const MOST_SCANNED: usize = 100_000;

#[derive(Clone, Default)]
pub struct DebugSources {
    /// Inlined functions and lines are left out, which spares most of the time and memory.
    pub skips_dwarf: bool,
    pub directories: Vec<PathBuf>,
    /// Every ELF file below those directories, by build id.
    index: Arc<OnceLock<FxHashMap<Vec<u8>, PathBuf>>>,
    pub servers: Option<Arc<Debuginfod>>,
}

impl DebugSources {
    /// The servers are those in `DEBUGINFOD_URLS`.
    pub fn new(directories: Vec<PathBuf>) -> Self {
        Self {
            directories,
            skips_dwarf: false,
            index: Arc::default(),
            servers: Debuginfod::from_environment().map(Arc::new),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.directories.is_empty() && self.servers.is_none()
    }

    /// Looks for a debug file in the directories and in debuginfod's cache. It asks no server.
    pub fn at_hand(&self, build_id: &[u8]) -> Option<File> {
        let (relative, is_it) =
            (build_id_path(build_id)?, |file: &File| has_build_id(file, build_id));
        let usual = || {
            self.directories.iter().filter_map(|it| open_regular(&it.join(&relative))).find(is_it)
        };
        let anywhere =
            || open_regular(self.index.get_or_init(|| scan(&self.directories)).get(build_id)?);
        usual()
            .or_else(|| anywhere().filter(is_it))
            .or_else(|| self.servers.as_ref()?.cached(build_id, Artifact::DebugInfo))
    }
}

/// What `perf record` has kept of a file: `elf`, `vdso` or `kallsyms`.
pub fn in_perfs_cache(build_id: &[u8], name: &str) -> Option<File> {
    let cache = std::env::var_os("PERF_BUILDID_DIR").map(PathBuf::from);
    let (cache, (first, rest)) =
        (cache.or_else(|| Some(std::env::home_dir()?.join(".debug")))?, build_id.split_first()?);
    open_regular(&cache.join(format!(".build-id/{first:02x}/{}/{name}", text::hex(rest))))
}

pub fn build_id_path(build_id: &[u8]) -> Option<PathBuf> {
    let (first, rest) = build_id.split_first()?;
    Some(format!(".build-id/{first:02x}/{}.debug", text::hex(rest)).into())
}

pub fn has_build_id(file: &File, build_id: &[u8]) -> bool {
    map_file(file).is_some_and(|bytes| {
        parse_elf(&bytes).is_some_and(|it| it.build_id() == Ok(Some(build_id)))
    })
}

/// Indexes files by build id. Of a program and its debug file, the one that says more is kept.
fn scan(directories: &[PathBuf]) -> FxHashMap<Vec<u8>, PathBuf> {
    let identify = |path: &Path| {
        let bytes = map_file(&open_regular(path)?)?;
        let elf = parse_elf(&bytes)?;
        let worth = [".debug_info", ".symtab"].map(|name| elf.section_by_name(name).is_some());
        Some((worth, elf.build_id().ok()??.to_vec())).filter(|_| worth.contains(&true))
    };
    let (mut unread, mut found, mut allowance) = (directories.to_vec(), Vec::new(), MOST_SCANNED);
    while let Some(directory) = unread.pop() {
        for entry in fs::read_dir(directory).into_iter().flatten().flatten().take(allowance) {
            allowance -= 1;
            match entry.file_type().is_ok_and(|it| it.is_dir()) {
                true => unread.push(entry.path()),
                false => found.extend(identify(&entry.path()).map(|it| (it, entry.path()))),
            }
        }
    }
    if allowance == 0 {
        warn!("--debug-dir has over 100,000 files, and the rest are found only under .build-id");
    }
    found.sort();
    found.into_iter().map(|((_, build_id), path)| (build_id, path)).collect()
}
