//! What Ruby, PHP and Perl have in common: finding the interpreter in a process, telling the kernel
//! of it, and making frames of a side walk. Each language is a [`Language`].

mod blocked;
mod language;
mod splice;
#[cfg(test)]
mod tests;
pub mod thread_local;
mod unread;

use std::sync::Arc;

use profiler_common::arch::IS_ARM;
use profiler_common::records::{SampleHeader, rest};
use profiler_common::unwind::{Outcome, Rule};
use profiler_common::walkers::word;
use rustc_hash::FxHashMap;
use tracing::debug;

pub use self::language::{Function, Language, frame_of};
use self::language::{Interpreter, engine_frame, named_frame};
pub use self::splice::{Native, Placed};
use super::exports::Exports;
use super::{Interpreted, Notices, Runtime, Setup};
use crate::binary::{CodeFile, FileKey};
use crate::capture::RawSample;
use crate::capture::bpf::ProcessMap;
use crate::model::{
    BUILT_IN_MODULE, FileOffset, FrameId, JIT_CODE, NATIVE_GAP, Nanos, Pid, Profile, Truncation,
};
use crate::resolve::address_space::Mapping;
use crate::resolve::blocked_thread::BlockedThread;
use crate::resolve::host::Host;
use crate::resolve::processes::Process;
use crate::resolve::unwind::UserStack;

const MAX_REMEMBERED_FILES: usize = 1 << 14;
const MAX_REMEMBERED_FRAMES: usize = 1 << 18;

/// A file that has the interpreter.
struct Build<L> {
    version: String,
    language: Result<L, &'static str>,
}

struct Found<L> {
    build: Arc<Build<L>>,
    file: Arc<CodeFile>,
    /// How far the file's addresses are moved in the process.
    shift: u64,
    /// The kernel has walked the process's frames since this time. `None` if it has no room for it.
    walked_since: Option<Nanos>,
}

struct Scripts<L: Language> {
    host: Arc<dyn Host>,
    kernel: ProcessMap<Interpreter<L>>,
    by_pid: FxHashMap<Pid, Found<L>>,
    /// The files that have been examined. `None` for one that has no interpreter.
    files: FxHashMap<FileKey, Option<Arc<Build<L>>>>,
    libraries: L::Libraries,
    /// The frame for each word of a walk.
    frames: FxHashMap<u64, FrameId>,
    notices: Notices,
}

pub(super) fn start<L: Language>(setup: &mut Setup) -> Box<dyn Runtime> {
    let (by_pid, files, libraries, frames, notices) = Default::default();
    let kernel = setup.maps.take(&format!("WALK_{}", L::NAME.to_uppercase()));
    let host = Arc::clone(&setup.host);
    Box::new(Scripts::<L> { host, kernel, by_pid, files, libraries, frames, notices })
}

impl<L: Language> Scripts<L> {
    fn build_in(&mut self, file: &CodeFile) -> Option<&Arc<Build<L>>> {
        if self.files.len() >= MAX_REMEMBERED_FILES {
            self.files.clear();
        }
        let read = || {
            let file = Some(Exports(file.image()?)).filter(|it| it.may_have(L::EXPORT))?;
            file.address(L::EXPORT)?;
            let language = if IS_ARM { Err("its own need x86-64") } else { L::read(file) };
            let version = L::version(file).unwrap_or_else(|| "of an unknown version".into());
            Some(Arc::new(Build { version, language }))
        };
        self.files.entry(file.key).or_insert_with(read).as_ref()
    }

    fn examine(&mut self, pid: Pid, mapping: &Mapping) -> Option<()> {
        let file = mapping.file.clone().filter(|_| !self.by_pid.contains_key(&pid))?;
        let build = Arc::clone(self.build_in(&file)?);
        let subject =
            || format!("{} {} (pid {pid}) shows only native frames:", L::NAME, build.version);
        let language = match &build.language {
            Ok(_) if self.kernel.is_absent() => Err("its own need the eBPF engine"),
            language => language.as_ref().map_err(|why| *why),
        };
        language.map_err(|why| self.notices.tell(subject, why)).ok()?;
        let shift = file.image()?.code_segments().find_map(|segment| {
            let offset = segment.offsets.start.max(mapping.file_offset);
            let address = segment.address.checked_add(offset - segment.offsets.start)?;
            let mapped = mapping.address_at(FileOffset(offset))?;
            segment.offsets.contains(&offset).then_some(mapped.wrapping_sub(address))
        })?;
        debug!("pid {pid} runs {} {}, from {}", L::NAME, build.version, file.path.display());
        self.add(pid, Found { build, file, shift, walked_since: None }, None);
        Some(())
    }

    /// The kernel walks a new child as its parent, so that has been walked for as long.
    fn add(&mut self, pid: Pid, found: Found<L>, inherited: Option<Nanos>) {
        let is_in_kernel = found
            .build
            .language
            .as_ref()
            .is_ok_and(|it| self.kernel.insert(pid, it.interpreter(found.shift)));
        if !is_in_kernel {
            let text = "shows only native frames: rprof reads 4,096 such processes at a time";
            self.notices.tell(|| format!("{} (pid {pid})", L::NAME), text);
        }
        let walked_since = is_in_kernel.then(|| inherited.unwrap_or_else(|| self.host.now()));
        self.by_pid.insert(pid, Found { walked_since, ..found });
    }

    fn language_of(&self, pid: Pid) -> Option<&L> {
        self.by_pid.get(&pid)?.build.language.as_ref().ok()
    }
}

impl<L: Language> Runtime for Scripts<L> {
    fn notice_mapping(&mut self, pid: Pid, mapping: &Mapping) {
        let Some(file) = &mapping.file else { return };
        let name = file.path.file_name().unwrap_or_default().as_encoded_bytes();
        // One that cannot be read gets its notice only if it is sampled.
        if L::FILE_NAMES.iter().any(|it| name.starts_with(it.as_bytes()))
            && !self.kernel.is_absent()
            && self.build_in(file).is_some_and(|it| it.language.is_ok())
        {
            self.examine(pid, mapping);
        }
    }

    /// A program of any name may have the interpreter built in.
    fn notice_stack(&mut self, process: &Process, _: &SampleHeader, stack: &mut UserStack) {
        if let Some(found) = self.by_pid.get(&process.pid) {
            return splice::cut_at_wrong_step(stack, &found.file);
        }
        for frame in stack.first_in_each_file() {
            if frame.file.as_ref().is_some_and(|it| self.build_in(it).is_some()) {
                process.space.find(frame.address).and_then(|it| self.examine(process.pid, it));
            }
        }
    }

    fn has_side_walk(&self, pid: Pid) -> bool {
        self.by_pid.contains_key(&pid)
    }

    fn rule_for_all_generated(&self, pid: Pid) -> Option<Rule> {
        self.language_of(pid)?.jit_rule()
    }

    fn rule_for_rest_of_stub(&self, pid: Pid) -> Option<Rule> {
        L::REST_OF_STUB.filter(|_| self.by_pid.contains_key(&pid))
    }

    fn generated_frame(
        &mut self,
        process: &Process,
        _: u64,
        profile: &mut Profile,
    ) -> Option<FrameId> {
        self.rule_for_all_generated(process.pid)?;
        Some(engine_frame(JIT_CODE, &self.by_pid.get(&process.pid)?.file, profile))
    }

    fn interpreted_frames(
        &mut self,
        sample: &RawSample,
        stack: &UserStack,
        profile: &mut Profile,
    ) -> Option<Interpreted> {
        let header = &sample.header;
        let is_others = header.side_walker != 0 && u32::from(header.side_walker) != L::WALKER;
        let found = self.by_pid.get(&Pid(header.task.pid)).filter(|_| !is_others)?;
        let language = found.build.language.as_ref().ok()?;
        let native = Native { stack, interpreter: &found.file };
        let cut_by = |why| Some(Interpreted { cut: Some(why), ..Interpreted::default() });
        let walk = if header.rest == rest::IN_THREAD {
            let walk = |thread: &mut _| {
                blocked::walk::<L::Frames>(thread, language.interpreter(found.shift), header)
            };
            let Some(walk) = BlockedThread::visit(&*self.host, header, walk) else {
                return cut_by(Truncation::StackNotCopied);
            };
            &{ walk }
        } else if found.walked_since.is_some_and(|it| it <= Nanos(header.time)) {
            &sample.side_walk
        } else {
            // The kernel may have walked as for the program that the process ran before.
            &Default::default()
        };
        let loops = Vec::from_iter(
            (0..stack.frames.len()).rev().filter(|&it| language.is_loop(&native, it)),
        );
        if walk.words.is_empty() && !loops.is_empty() {
            return cut_by(Truncation::ScriptNotRead);
        }
        let cut = match walk.outcome {
            it if it == Outcome::Whole as u32 => None,
            it if it == Outcome::TooDeep as u32 => Some(Truncation::TooDeep),
            _ => Some(Truncation::UnreadableStack),
        };

        if self.frames.len() > MAX_REMEMBERED_FRAMES {
            self.frames.clear();
        }
        let words = if walk.words.iter().any(unread::is_unread) {
            let (memory, file) =
                (self.host.memory(Pid(header.task.tid)), found.file.image().map(Exports));
            &unread::Sources { memory, file, shift: found.shift }.complete(&walk.words)
        } else {
            &walk.words
        };
        let (mut runs, state) = splice::runs(words, |word, code| match code {
            Some(code) if word <= word::NO_POSITION => named_frame::<L>(code, word, profile),
            Some(code) => {
                *self.frames.entry(word).or_insert_with(|| named_frame::<L>(code, word, profile))
            }
            None => frame_of::<L>(&format!("[{} code]", L::NAME), BUILT_IN_MODULE, None, profile),
        });
        let is_whole = cut.is_none() && stack.cut.is_none();
        if is_whole && !runs.is_empty() && language.has_idle_top(&native) {
            runs.remove(0);
        }
        let mut placed = splice::place(runs, &loops, is_whole);
        language.refine(&native, state, &mut placed, &mut self.libraries, profile);
        let bridges_cut = cut.is_none() && !placed.is_empty() && native.is_cut_in_generated_code();
        if bridges_cut {
            Placed::after(None, engine_frame(NATIVE_GAP, &found.file, profile)).insert(&mut placed);
        }
        Some(Interpreted { runs: splice::grouped(placed), cut, bridges_cut })
    }

    fn was_unknown_at(&self, pid: Pid, time: Nanos) -> bool {
        self.by_pid.get(&pid).and_then(|it| it.walked_since).is_some_and(|it| time < it)
    }

    fn fork(&mut self, parent: Pid, child: Pid) {
        if let Some(found) = self.by_pid.get(&parent) {
            let (build, file) = (Arc::clone(&found.build), Arc::clone(&found.file));
            self.add(child, Found { build, file, ..*found }, found.walked_since);
        }
    }

    fn end_process(&mut self, pid: Pid, _: &mut Profile) {
        if self.by_pid.remove(&pid).is_some() {
            self.kernel.remove(pid);
        }
    }

    fn forget_mappings(&mut self) {
        self.by_pid.drain().for_each(|(pid, _)| self.kernel.remove(pid));
    }

    fn forget_frames(&mut self) {
        self.frames.clear();
    }
}
