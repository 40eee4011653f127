//! Which track a thread's events go to.

use profiler_common::records::flag;
use profiler_common::threads::TaskName;
use rustc_hash::FxHashMap;

use super::processes::Process;
use crate::capture::Container;
use crate::model::{ContainerNames, Copier, Id, Pid, Profile, Track, TrackId};
use crate::text;

#[derive(Default)]
pub struct Tracks {
    by_process: FxHashMap<Pid, Threads>,
    /// Tasks without a pid here, by the label that stands for their process.
    unnumbered: FxHashMap<&'static str, TrackId>,
    births: u32,
}

#[derive(Default)]
struct Threads {
    by_tid: FxHashMap<Pid, OpenTrack>,
    /// The main thread's [`Track::birth`], if it had a track before an exec.
    main_birth: Option<u32>,
    execs: u32,
}

struct OpenTrack {
    id: TrackId,
    /// The name as the last sample gave it, to notice a change without decoding.
    raw_name: [u8; 16],
    named_by: NamedBy,
}

/// Who named a thread. A name is replaced only from the same source, or one further down this list.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum NamedBy {
    Kernel,
    /// A runtime made up a numbered name, which gives way to one that the kernel is given later.
    Default,
    Runtime,
    /// The program named the thread through its marks.
    Program,
}

pub fn thread_name(task: &TaskName) -> String {
    text::from_bytes(task.name.split(|&byte| byte == 0).next().unwrap_or_default())
}

fn container_names(profile: &mut Profile, container: Option<&Container>) -> ContainerNames {
    container.map(|it| it.names.map(|name| profile.strings.intern_str(name))).unwrap_or_default()
}

impl Tracks {
    pub fn of(
        &mut self,
        profile: &mut Profile,
        task: &TaskName,
        process: Option<&Process>,
    ) -> TrackId {
        let (pid, tid) = (Pid(task.pid), Pid(task.tid));
        let mut new_birth = || {
            self.births = self.births.wrapping_add(1);
            self.births
        };
        if pid == Pid(0) {
            let label = match task.flags {
                // Only perf's files have samples of the idle task.
                0 => "swapper",
                flag::INTERRUPT => "[interrupts]",
                flag::KERNEL_THREAD => "[kernel threads]",
                _ => "[outside this pid namespace]",
            };
            return *self.unnumbered.entry(label).or_insert_with(|| {
                let name = profile.strings.intern_str(label);
                let birth = new_birth();
                profile.add_track(Track {
                    pid,
                    tid,
                    birth,
                    execs: 0,
                    process_name: name,
                    thread_name: name,
                    container: None,
                    container_names: Default::default(),
                    command: None,
                })
            });
        }

        let Threads { by_tid, main_birth, execs } = self.by_process.entry(pid).or_default();
        let open = by_tid.entry(tid).or_insert_with(|| {
            let name = thread_name(task);
            let process_name = match process {
                Some(known) => &known.name,
                None if task.flags == flag::KERNEL_THREAD => &format!("[{name}]"),
                None => &name,
            };
            // The scheduler hooks may still hold the name from before an exec.
            let thread_name = if pid == tid && task.flags == 0 { process_name } else { &name };
            let container = process.and_then(Process::container);
            let track = Track {
                pid,
                tid,
                birth: main_birth.filter(|_| pid == tid).unwrap_or_else(new_birth),
                execs: *execs,
                process_name: profile.strings.intern_str(process_name),
                thread_name: profile.strings.intern_str(thread_name),
                container: container.map(|it| profile.strings.intern_str(&it.label)),
                container_names: container_names(profile, container),
                command: process
                    .and_then(Process::command_line)
                    .map(|it| profile.strings.intern_str(it)),
            };
            OpenTrack {
                id: profile.add_track(track),
                raw_name: task.name,
                named_by: NamedBy::Kernel,
            }
        });
        open.id
    }

    /// A thread goes by the last name that it was seen with.
    pub fn notice_name(&mut self, profile: &mut Profile, task: &TaskName) {
        let threads = self.by_process.get_mut(&Pid(task.pid));
        if let Some(open) = threads.and_then(|threads| threads.by_tid.get_mut(&Pid(task.tid)))
            && open.raw_name != task.name
            && open.named_by <= NamedBy::Default
        {
            open.raw_name = task.name;
            let (name, track) = (thread_name(task), &mut profile.tracks[open.id.index()]);
            // The runtime may be passing its own name on, of which the kernel keeps the start.
            if open.named_by == NamedBy::Kernel
                || !profile.strings[track.thread_name].starts_with(&name)
            {
                (track.thread_name, open.named_by) =
                    (profile.strings.intern_str(&name), NamedBy::Kernel);
            }
        }
    }

    pub fn give_name(
        &mut self,
        profile: &mut Profile,
        pid: Pid,
        tid: Pid,
        name: &str,
        by: NamedBy,
    ) {
        if let Some(open) = self.by_process.get_mut(&pid).and_then(|it| it.by_tid.get_mut(&tid))
            && by >= open.named_by
        {
            open.named_by = by;
            profile.tracks[open.id.index()].thread_name = profile.strings.intern_str(name);
        }
    }

    pub fn rename_process(&self, profile: &mut Profile, pid: Pid, name: &str) {
        for open in self.by_process.get(&pid).into_iter().flat_map(|it| it.by_tid.values()) {
            profile.tracks[open.id.index()].process_name = profile.strings.intern_str(name);
        }
    }

    pub fn set_container_names(&self, profile: &mut Profile, process: &Process) {
        let names = container_names(profile, process.container());
        for open in self.by_process.get(&process.pid).into_iter().flat_map(|it| it.by_tid.values())
        {
            profile.tracks[open.id.index()].container_names = names;
        }
    }

    /// Sets the command line of tracks that began during the exec, before it was in place.
    pub fn set_command_line(&self, profile: &mut Profile, pid: Pid, text: &str) {
        for open in self.by_process.get(&pid).into_iter().flat_map(|it| it.by_tid.values()) {
            profile.tracks[open.id.index()].command = Some(profile.strings.intern_str(text));
        }
    }

    pub fn exec(&mut self, profile: &Profile, pid: Pid) {
        if let Some(threads) = self.by_process.get_mut(&pid) {
            let main = threads.by_tid.get(&pid).map(|open| profile.track(open.id).birth);
            let (main_birth, execs) = (main.or(threads.main_birth), threads.execs.wrapping_add(1));
            *threads = Threads { main_birth, execs, ..Threads::default() };
        }
    }

    /// Renumbers the tracks, and forgets the ended threads that a long-lived process piles up.
    pub fn renumber(&mut self, copy: &mut Copier, is_gone: impl Fn(Pid, Pid) -> bool) {
        for (&pid, threads) in &mut self.by_process {
            threads.by_tid.retain(|&tid, _| !is_gone(pid, tid));
            threads.by_tid.values_mut().for_each(|open| open.id = copy.track(open.id));
        }
        self.unnumbered.values_mut().for_each(|id| *id = copy.track(*id));
    }

    pub fn end_thread(&mut self, pid: Pid, tid: Pid) {
        if let Some(threads) = self.by_process.get_mut(&pid) {
            threads.by_tid.remove(&tid);
        }
    }

    pub fn end_process(&mut self, pid: Pid) {
        self.by_process.remove(&pid);
    }
}
