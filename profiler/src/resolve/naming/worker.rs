//! The naming thread's side: it keeps files' symbols parsed, and looks frames up in them.

use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use rustc_hash::FxHashMap;

use super::Place;
use crate::binary::elf::ResidentFiles;
use crate::binary::symbols::file::FileNames;
use crate::binary::symbols::{DebugSources, Function};
use crate::binary::{CodeFile, FileKey};
use crate::log::SaidOnce;
use crate::model::FileOffset;
use crate::resolve::host::{Host, KernelNames};
use crate::system::descriptors::share_of_descriptors;

/// Files whose symbols stay parsed. The one used longest ago makes room.
const MAX_OPEN_FILES: usize = 48;
/// Each file takes this many descriptors: rprof and blazesym both open it and its debug file.
const DESCRIPTORS_A_FILE: usize = 4;

#[derive(Default)]
pub struct Requests {
    /// A file whose debug file has come since it was opened.
    pub outdated: Option<FileKey>,
    pub places: Vec<Place>,
}

/// The functions that were found, each list with the position of its request.
type Names = Vec<(usize, Vec<Function>)>;

pub(super) struct Answers {
    pub names: Names,
    /// The files that have a build id, and in which something had no name.
    pub stripped: Vec<Arc<CodeFile>>,
}

pub(super) struct Worker {
    sources: DebugSources,
    progress: Arc<AtomicU64>,
    warnings: SaidOnce,
    /// The parsed files, with the most recently used last. `None` marks one that broke its parser.
    files: Vec<(FileKey, Weak<CodeFile>, Option<FileNames>)>,
    resident: ResidentFiles,
    host: Arc<dyn Host>,
    /// The kernel's names are read when the first kernel frame needs them.
    kernel: Option<Box<dyn KernelNames>>,
}

impl Worker {
    pub fn new(host: Arc<dyn Host>, sources: DebugSources, progress: Arc<AtomicU64>) -> Self {
        Self {
            resident: ResidentFiles::default(),
            sources,
            progress,
            warnings: SaidOnce::default(),
            files: Vec::new(),
            host,
            kernel: None,
        }
    }

    pub fn name_all(&mut self, Requests { outdated, places }: Requests) -> Answers {
        self.files.retain(|(key, file, _)| Some(*key) != outdated && file.strong_count() > 0);
        self.kernel.iter_mut().for_each(|it| it.refresh());
        let (mut names, mut stripped) = (Vec::with_capacity(places.len()), Vec::new());
        let mut by_file = FxHashMap::<FileKey, (Arc<CodeFile>, Vec<_>)>::default();
        for (frame, place) in places.into_iter().enumerate() {
            match place {
                Place::Kernel(address) => {
                    self.kernel = self.kernel.take().or_else(|| self.host.kernel_names());
                    let name = self.kernel.as_ref().and_then(|it| it.name(address));
                    names.push((frame, Vec::from_iter(name.map(|it| Function::named(it.into())))));
                }
                Place::File(file, offset) => {
                    by_file.entry(file.key).or_insert((file, Vec::new())).1.push((frame, offset));
                }
            }
        }
        for (file, mut frames) in by_file.into_values() {
            // Neighbours share pages, which may not stay resident for long.
            frames.sort_unstable_by_key(|it| it.1);
            let (found, module) =
                (self.name_in_file(&file, &frames).unwrap_or_default(), file.module());
            let mut functions = found.iter().flat_map(|(_, functions)| functions);
            if !module.build_id.is_empty() && functions.any(|it| module.is_offset_name(&it.name)) {
                stripped.push(file);
            }
            names.extend(found);
        }
        self.resident.trim();
        Answers { names, stripped }
    }

    fn name_in_file(
        &mut self,
        file: &Arc<CodeFile>,
        frames: &[(usize, FileOffset)],
    ) -> Option<Names> {
        let cached = self.files.iter().rposition(|(key, ..)| *key == file.key);
        let cached = cached.map(|index| self.files.remove(index).2);
        // A damaged file must cost only its own names, even if it makes a parser panic.
        let attempt = panic::catch_unwind(AssertUnwindSafe(|| {
            let mut names = cached.unwrap_or_else(|| Some(FileNames::open(file, &self.sources)))?;
            let name = |&(frame, offset)| {
                self.progress.fetch_add(1, Relaxed);
                self.resident.count_lookup();
                (frame, names.functions_at(file, offset))
            };
            let answers = frames.iter().map(name).collect();
            names.warning().into_iter().for_each(|it| self.warnings.warn(it));
            Some((answers, names))
        }));
        let (answers, names) = attempt.ok().flatten().unzip();
        if self.files.len()
            >= (share_of_descriptors() / DESCRIPTORS_A_FILE).clamp(1, MAX_OPEN_FILES)
        {
            self.files.remove(0);
        }
        self.files.push((file.key, Arc::downgrade(file), names));
        // Bytes that were rewritten in place describe another program.
        answers.filter(|_| file.is_unchanged())
    }
}
