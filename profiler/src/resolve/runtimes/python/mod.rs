//! Finds CPython in processes, and puts its frames among the native ones.

mod alignment;
mod blocked;
mod code;
mod layout;
mod objects;
#[cfg(test)]
mod tests;
mod thread_names;

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use profiler_common::records::{SampleHeader, rest};
use profiler_common::threads::TaskName;
use profiler_common::unwind::Outcome;
use profiler_common::walkers::python::Interpreter;
use profiler_common::walkers::{self, word};
use rustc_hash::FxHashMap;
use tracing::debug;

use self::blocked::ThreadStates;
use self::layout::PythonFile;
use self::thread_names::ThreadNames;
use super::{Interpreted, Notices, Run, Runtime, Setup};
use crate::binary::{CodeFile, FileKey};
use crate::capture::bpf::ProcessMap;
use crate::capture::{Code, RawSample};
use crate::model::{CodeKind, Frame, FrameId, Module, Nanos, Pid, Profile, Symbol, Truncation};
use crate::resolve::address_space::Mapping;
use crate::resolve::blocked_thread::BlockedThread;
use crate::resolve::host::Host;
use crate::resolve::processes::Process;
use crate::resolve::tracks::{NamedBy, thread_name};
use crate::resolve::unwind::UserStack;

const MAX_REMEMBERED_FILES: usize = 1 << 14;
const MAX_REMEMBERED_FRAMES: usize = 1 << 18;

struct Pythons {
    host: Arc<dyn Host>,
    kernel: ProcessMap<Interpreter>,
    by_pid: FxHashMap<Pid, Found>,
    /// The files that have been examined. `None` for one that holds no interpreter.
    files: FxHashMap<FileKey, Option<Arc<PythonFile>>>,
    /// The processes for which the kernel's table has no room yet.
    waiting: BTreeSet<Pid>,
    threads: FxHashMap<Pid, Threads>,
    /// The frame for each word of a walk, or `None` for one that Python's own tracebacks leave out.
    frames: FxHashMap<u64, Option<FrameId>>,
    notices: Notices,
}

#[derive(Clone)]
struct Found {
    interpreter: Interpreter,
    file: Arc<CodeFile>,
    python: Arc<PythonFile>,
}

#[derive(Default)]
struct Threads {
    /// The kernel has walked the process's Python frames since this time.
    walked_since: Nanos,
    states: ThreadStates,
    names: ThreadNames,
}

pub(super) fn start(setup: &mut Setup) -> Box<dyn Runtime> {
    let (by_pid, files, waiting, threads, frames, notices) = Default::default();
    let kernel = setup.maps.take("WALK_PYTHON");
    Box::new(Pythons {
        host: Arc::clone(&setup.host),
        kernel,
        by_pid,
        files,
        waiting,
        threads,
        frames,
        notices,
    })
}

impl Pythons {
    fn python_in(&mut self, file: &CodeFile) -> Option<Arc<PythonFile>> {
        if self.files.len() >= MAX_REMEMBERED_FILES {
            self.files.clear();
        }
        let read = || PythonFile::of(file.image()?).map(Arc::new);
        self.files.entry(file.key).or_insert_with(read).clone()
    }

    fn examine(&mut self, pid: Pid, mapping: &Mapping) -> Option<()> {
        let file = mapping.file.clone().filter(|_| !self.by_pid.contains_key(&pid))?;
        let python = self.python_in(&file)?;
        let subject = || format!("Python {} (pid {pid})", python.version);
        if self.kernel.is_absent() {
            self.notices.tell(subject, "shows only native frames: its own need the eBPF engine");
            return None;
        }
        if python.layout.is_none() {
            self.notices.tell(subject, "shows only native frames: rprof reads 3.8 to 3.14");
        }
        let interpreter = python.interpreter_in(mapping)?;
        debug!("pid {pid} runs Python {}, from {}", python.version, file.path.display());
        self.add(pid, Found { interpreter, file, python });
        Some(())
    }

    fn add(&mut self, pid: Pid, found: Found) {
        if !self.kernel.insert(pid, found.interpreter) {
            self.waiting.insert(pid);
            let text =
                "shows only native frames for now: rprof reads 4,096 Python processes at a time";
            self.notices.tell(|| format!("Python (pid {pid})"), text);
        }
        self.by_pid.insert(pid, found);
        self.threads.insert(pid, Threads { walked_since: self.host.now(), ..Threads::default() });
    }

    /// Returns a sample's runs, outermost first, and why they stop short of the root if they do.
    fn runs(
        &mut self,
        sample: &RawSample,
        native: &UserStack,
        profile: &mut Profile,
    ) -> (Vec<Run>, Option<Truncation>) {
        let header = &sample.header;
        let Some(Found { interpreter, file, python }) = self.by_pid.get(&Pid(header.task.pid))
        else {
            return (Vec::new(), None);
        };
        // A thread that is outside the interpreter lacks nothing.
        let unread = || {
            let mut files = native.frames.iter().filter_map(|frame| frame.file.as_ref());
            (Vec::new(), files.any(|it| Arc::ptr_eq(it, file)).then_some(Truncation::PythonNotRead))
        };
        let stack = if header.rest == rest::IN_THREAD {
            let states = &mut self.threads.entry(Pid(header.task.pid)).or_default().states;
            let read = BlockedThread::visit(&*self.host, header, |thread| {
                blocked::walk(thread, interpreter, header, states, self.host.now())
            });
            let Some(read) = read else { return (Vec::new(), Some(Truncation::StackNotCopied)) };
            &{ read }
        } else if self.waiting.contains(&Pid(header.task.pid)) {
            return unread();
        } else {
            &sample.side_walk
        };
        let cut = match stack.outcome {
            it if it == Outcome::Whole as u32 => None,
            it if it == Outcome::TooDeep as u32 => Some(Truncation::TooDeep),
            it if it == Outcome::NoUnwindInfo as u32 => return unread(),
            _ => Some(Truncation::UnreadableStack),
        };
        if self.frames.len() > MAX_REMEMBERED_FRAMES {
            self.frames.clear();
        }

        let (mut runs, mut evaluation_loop) = (Vec::<Run>::new(), None);
        for (words, native_frame) in
            alignment::align(&stack.words, native, file, python, cut.is_none())
        {
            if runs.last().is_none_or(|last| last.native_frame != native_frame) {
                // The loop's cold part, and what is inlined in it, would each split the tree.
                let first = native_frame
                    .map(|_| *evaluation_loop.get_or_insert_with(|| loop_frame(file, profile)));
                runs.push(Run { native_frame, replaces_it: true, frames: Vec::from_iter(first) });
            }
            let frames = words.iter().rev().filter_map(|(word, code)| match code {
                Some(code) => {
                    let name = || python_frame(code, interpreter, *word, profile);
                    *self.frames.entry(*word).or_insert_with(name)
                }
                None => Some(profile.generated_frame(UNKNOWN)),
            });
            if let Some(run) = runs.last_mut() {
                run.frames.extend(frames);
            }
        }
        (runs, cut)
    }
}

impl Runtime for Pythons {
    fn notice_mapping(&mut self, pid: Pid, mapping: &Mapping) {
        let Some(file) = &mapping.file else { return };
        let name = file.path.file_name().unwrap_or_default().as_bytes();
        // One that cannot be read gets its notice only if it is sampled.
        if [&b"python"[..], b"libpython"].iter().any(|start| name.starts_with(start))
            && !self.kernel.is_absent()
            && self.python_in(file).is_some_and(|it| it.layout.is_some())
        {
            self.examine(pid, mapping);
        }
    }

    /// A program of any name may have Python built in.
    fn notice_stack(&mut self, process: &Process, _: &SampleHeader, stack: &mut UserStack) {
        if self.by_pid.contains_key(&process.pid) {
            return;
        }
        let in_python = stack
            .first_in_each_file()
            .find(|frame| frame.file.as_ref().is_some_and(|it| self.python_in(it).is_some()));
        if let Some(mapping) = in_python.and_then(|it| process.space.find(it.address)) {
            self.examine(process.pid, mapping);
        }
    }

    fn interpreted_frames(
        &mut self,
        sample: &RawSample,
        native: &UserStack,
        profile: &mut Profile,
    ) -> Option<Interpreted> {
        let is_others = u32::from(sample.header.side_walker) & !walkers::PYTHON != 0;
        let is_python = self.has_side_walk(Pid(sample.header.task.pid)) && !is_others;
        is_python.then(|| self.runs(sample, native, profile)).map(|(runs, cut)| Interpreted {
            runs,
            cut,
            bridges_cut: false,
        })
    }

    fn has_side_walk(&self, pid: Pid) -> bool {
        self.by_pid.contains_key(&pid)
    }

    fn was_unknown_at(&self, pid: Pid, time: Nanos) -> bool {
        self.threads.get(&pid).is_some_and(|it| time < it.walked_since)
    }

    fn fork(&mut self, parent: Pid, pid: Pid) {
        if let Some(inherited) = self.by_pid.get(&parent) {
            self.add(pid, inherited.clone());
        }
    }

    fn end_process(&mut self, pid: Pid, _: &mut Profile) {
        if self.by_pid.remove(&pid).is_some() {
            self.kernel.remove(pid);
            self.threads.remove(&pid);
            if !self.waiting.remove(&pid)
                && let Some(&next) = self.waiting.last()
                && self.by_pid.get(&next).is_some_and(|it| self.kernel.insert(next, it.interpreter))
            {
                self.waiting.remove(&next);
                self.threads.entry(next).or_default().walked_since = self.host.now();
            }
        }
    }

    fn forget_mappings(&mut self) {
        self.by_pid.drain().for_each(|(pid, _)| self.kernel.remove(pid));
        self.waiting.clear();
        self.threads.clear();
    }

    /// A main thread keeps its process's name, which says more than `MainThread`.
    fn thread_name(
        &mut self,
        process: &Process,
        task: &TaskName,
        time: Nanos,
    ) -> Option<(String, NamedBy)> {
        let (pid, tid) = (Pid(task.pid), Pid(task.tid));
        let Found { interpreter, python, .. } = self.by_pid.get(&pid).filter(|_| pid != tid)?;
        let layout = python.objects?;
        let name = self.threads.entry(pid).or_default().names.look(
            &*self.host,
            tid,
            time,
            interpreter,
            layout,
        )?;
        // A name that a library has given the kernel is better than one that Python made up.
        let kernels = thread_name(task);
        let has_better = kernels != process.name && !name.starts_with(&kernels);
        match thread_names::is_default(&name) {
            true => (!has_better).then_some((name, NamedBy::Default)),
            false => (!name.is_empty()).then_some((name, NamedBy::Runtime)),
        }
    }

    fn forget_frames(&mut self) {
        self.frames.clear();
    }
}

const UNKNOWN: &str = "[Python code]";

fn loop_frame(file: &CodeFile, profile: &mut Profile) -> FrameId {
    let symbol = Symbol::without_line(profile.strings.intern_str(layout::EVALUATION_LOOP));
    let module = Some(profile.modules.intern(file.module()));
    profile.frames.intern(Frame::Named { symbol, kind: CodeKind::Native, module })
}

fn python_frame(
    code: &Code,
    interpreter: &Interpreter,
    word: u64,
    profile: &mut Profile,
) -> Option<FrameId> {
    let Some(place) = code::source_line(code, &interpreter.layout, word & word::NO_POSITION) else {
        return Some(profile.generated_frame(UNKNOWN));
    };
    let module = Module::script(&place.file, "python");
    let name = match &*place.name {
        // This is the shim that checks what a constructor returns.
        _ if place.file == "__init__" => return None,
        "<module>" => format!("<module {}>", module.file_name()),
        _ => place.name,
    };
    let [name, file] = [name, place.file].map(|text| profile.strings.intern_str(&text));
    let symbol = Symbol { name, file: Some(file), line: place.line, aliases: None };
    let module = Some(profile.modules.intern(module));
    Some(profile.frames.intern(Frame::Named { symbol, kind: CodeKind::Jit, module }))
}
