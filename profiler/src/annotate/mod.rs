//! The files that a listing needs: sources, and the binaries whose instructions it shows.
//!
//! A recording can name any path. So every file is opened with the rights of the user who asked,
//! and shown only if it is source, or the very binary that was recorded.

mod binaries;
mod sources;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use rustc_hash::FxHashMap;

use self::binaries::Binary;
use crate::binary::symbols::DebugSources;
use crate::model::{FileOffset, Module, Nanos, RunInfo};
use crate::output::listing::{Files, Instruction};
use crate::system::credentials::{Credentials, act_as};

/// Where files are looked for, beside the paths in the recording.
#[derive(Clone, Default)]
pub struct Search {
    pub source_directories: Vec<PathBuf>,
    pub debug: DebugSources,
}

pub struct LocalFiles<'a> {
    search: &'a Search,
    user: Option<Credentials>,
    recorded_at: Option<SystemTime>,
    binaries: FxHashMap<Module, Result<Binary, String>>,
    sources: FxHashMap<String, Option<Arc<[String]>>>,
    notes: Vec<String>,
}

impl<'a> LocalFiles<'a> {
    pub fn new(search: &'a Search, info: &RunInfo) -> Self {
        let start = Some(info.unix_start).filter(|&it| it > Nanos(0));
        let recorded_at = start.map(|it| UNIX_EPOCH + (it - info.skipped).into());
        let (binaries, sources, notes) = Default::default();
        Self { search, user: Credentials::of_sudo_caller(), recorded_at, binaries, sources, notes }
    }

    /// `None` for a script or an import, which has nothing to be checked by.
    fn binary(&mut self, module: &Module) -> Option<&Binary> {
        if module.build_id.is_empty() && module.fingerprint == 0 {
            return None;
        }
        let found = self.binaries.entry(module.clone()).or_insert_with(|| {
            let found = act_as(self.user.as_ref(), || Ok(Binary::find(module, self.search)));
            let found = found.unwrap_or_else(|cause| Err(cause.to_string()));
            self.notes.extend(found.as_ref().err().cloned());
            found
        });
        found.as_ref().ok()
    }

    fn read_source(
        &mut self,
        module: Option<&Module>,
        path: &str,
    ) -> Result<Arc<[String]>, String> {
        let build_id = module.map_or(&[][..], |it| &it.build_id);
        let built = module.and_then(|it| Some((self.binary(it)?.modified?, it.file_name())));
        let (since, what) =
            built.map_or((self.recorded_at, "the recording"), |it| (Some(it.0), it.1));
        let read =
            act_as(self.user.as_ref(), || Ok(sources::find(path, build_id, since, self.search)));
        let source = read.map_err(|cause| cause.to_string())??;
        let found = source.path.display();
        if source.modified.is_some() && source.path != Path::new(path) {
            self.notes.push(format!("the text of {path} is from {found}"));
        }
        if source.modified.zip(since).is_some_and(|(modified, since)| modified > since) {
            self.notes.push(format!("{found} is newer than {what}, so its lines may have moved"));
        }
        Ok(source.lines)
    }
}

impl Files for LocalFiles<'_> {
    fn source(&mut self, module: Option<&Module>, path: &str) -> Option<Arc<[String]>> {
        if !self.sources.contains_key(path) {
            let lines = self.read_source(module, path).map_err(|why| self.notes.push(why)).ok();
            self.sources.insert(path.into(), lines);
        }
        self.sources[path].clone()
    }

    fn instructions(
        &mut self,
        module: &Module,
        name: &str,
        offsets: &[FileOffset],
    ) -> Vec<Instruction> {
        let (user, debug) = (self.user.clone(), &self.search.debug);
        let Some(binary) = self.binary(module) else { return Vec::new() };
        let read = act_as(user.as_ref(), || Ok(binary.instructions(name, offsets, debug)));
        let (instructions, notes) = read.unwrap_or_default();
        self.notes.extend(notes);
        instructions
    }

    fn take_notes(&mut self) -> Vec<String> {
        std::mem::take(&mut self.notes)
    }
}

/// For a server that anyone on the machine may ask.
pub struct NoFiles;

impl Files for NoFiles {
    fn source(&mut self, _: Option<&Module>, _: &str) -> Option<Arc<[String]>> {
        None
    }

    fn instructions(&mut self, _: &Module, _: &str, _: &[FileOffset]) -> Vec<Instruction> {
        Vec::new()
    }

    fn take_notes(&mut self) -> Vec<String> {
        vec!["under --no-token, rprof reads neither source files nor instructions".into()]
    }
}
