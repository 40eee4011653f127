//! Attaches to the processes that mark, and merges their records with the other events.
//!
//! Rings are read at the start of each batch. Before any event of a process is handled, its records
//! are played up to that event's time, so a sample finds exactly the marks that were open.

pub mod allowance;
pub mod process;
mod rings;

use std::collections::hash_map::Entry;
use std::os::fd::{AsFd, OwnedFd};

use profiler_common::probes::Hit;
use rprof_marks::wire::layout::{Hello, state};
use rustc_hash::FxHashMap;

use self::process::Marked;
use super::probes::Role;
use super::scene::Scene;
use super::spans::Sink;
use super::unwind::UserFrame;
use crate::capture::marks::{Carrier, MarkFile, Notice, Probe};
use crate::capture::{CodeMapping, ProbeHit, ProbedMark, now};
use crate::model::{Chunk, Copier, FrameId, MarkId, Nanos, Pid, Profile, Span, StackId};

/// The most that all processes together may have queued. Past it, records stay in their rings.
const MAX_QUEUED_BYTES: usize = 128 << 20;
/// A process that has fewer spans and tags open than this is not the one that fills the tables.
const MANY_OPEN: usize = 4096;
const MAX_FILES_OF_PROCESS: usize = 8;

/// A process or one of its threads has started to mark.
pub struct Greeting {
    pub pid: Pid,
    pub tid: Pid,
    pub hello: Hello,
    pub mapping: CodeMapping,
    /// When the greeting was made, or `None` if it was found in `/proc`.
    pub time: Option<Nanos>,
}

pub struct Marks {
    by_pid: FxHashMap<Pid, Marked>,
    /// The eBPF program, if marks are to come through uprobes.
    uprobe: Option<OwnedFd>,
    /// Whether a known process is one of those that are recorded.
    is_member: Box<dyn Fn(Pid) -> bool + Send>,
    /// The notice that makes marking processes wait for rprof, or `None` if no marks are wanted.
    notice: Option<Notice>,
}

impl Marks {
    pub fn new(
        carrier: Carrier,
        uprobe: Option<OwnedFd>,
        is_member: Box<dyn Fn(Pid) -> bool + Send>,
    ) -> Self {
        Self {
            by_pid: FxHashMap::default(),
            uprobe,
            is_member,
            notice: (carrier != Carrier::Off).then(Notice::post),
        }
    }

    pub fn greet(&mut self, greeting: Greeting, scene: &mut Scene) {
        let Greeting { pid, tid, hello, mapping, time } = greeting;
        if self.notice.is_none() {
            return;
        } else if hello.tid != 0 {
            let numbers = self.by_pid.get_mut(&pid).and_then(|it| it.threads.numbers.as_mut());
            return numbers.into_iter().for_each(|numbers| _ = numbers.insert(hello.tid, tid));
        }
        let known = Vec::from_iter(self.by_pid.get(&pid).into_iter().flat_map(Marked::inodes));
        if known.contains(&mapping.inode) {
            return;
        }
        let is_wanted = scene.processes.get(pid).is_some_and(|process| !process.is_launcher)
            && (self.is_member)(pid);
        let Some(file) = MarkFile::open(tid, hello, &mapping) else {
            return *scene.sink.lost += u64::from(is_wanted);
        };
        if is_wanted && file.has_known_layout() && known.len() < MAX_FILES_OF_PROCESS {
            self.attach(pid, file, time, scene);
        } else {
            *scene.sink.lost += u64::from(is_wanted);
            file.answer();
        }
    }

    fn attach(&mut self, pid: Pid, file: MarkFile, began: Option<Nanos>, scene: &mut Scene) {
        let (is_new, since) =
            (began.is_some(), began.unwrap_or_else(now).max(scene.sink.profile.info.start));
        let marked = self.by_pid.entry(pid).or_insert_with(|| Marked::new(pid));
        if marked.inodes().next().is_none() {
            marked.prepare_for(&file, since);
        }
        let before_probe = now();
        let probe =
            self.uprobe.as_ref().and_then(|program| Probe::attach(pid, &file, program.as_fd()));
        let Some(probe) = probe else {
            *scene.sink.lost += u64::from(!marked.rings.turn_on(file, is_new));
            return marked.read(MAX_QUEUED_BYTES, scene);
        };
        file.shared().header.switch(0, state::UNANSWERED);
        file.answer();
        // A process that tired of waiting has put its first marks in its rings.
        if !is_new || marked.rings.files().next().is_some() {
            return marked.probes.push((file, probe));
        }
        marked.rings.add(file, true);
        marked.read(MAX_QUEUED_BYTES, scene);
        marked.play_until(before_probe, scene);
        marked.probes.extend(marked.rings.close().zip([probe]));
    }

    pub fn read_rings(&mut self, time: Nanos, scene: &mut Scene) {
        scene.allowance.refill(time, self.by_pid.len());
        self.notice.iter_mut().for_each(Notice::renew);
        let allowance = MAX_QUEUED_BYTES / self.by_pid.len().max(1);
        self.by_pid.values_mut().for_each(|marked| marked.read(allowance, scene));
    }

    pub fn play_until(&mut self, pid: Pid, time: Nanos, scene: &mut Scene) {
        if let Some(marked) = self.by_pid.get_mut(&pid) {
            marked.play_until(time, scene);
        }
    }

    pub fn play_all_until(&mut self, time: Nanos, scene: &mut Scene) {
        self.by_pid.values_mut().for_each(|marked| marked.play_until(time, scene));
    }

    /// Returns the marks that are open on a thread, as far as its records have been played.
    pub fn open_on(&self, pid: Pid, tid: Pid) -> Option<MarkId> {
        self.by_pid.get(&pid)?.threads.spans.threads.get(&tid)?.marks()
    }

    pub fn add_stack(&mut self, pid: Pid, tid: Pid, time: Nanos, stack: Option<StackId>) {
        self.of(pid).stacks.insert(tid, (time, stack));
    }

    fn of(&mut self, pid: Pid) -> &mut Marked {
        self.by_pid.entry(pid).or_insert_with(|| Marked::new(pid))
    }

    pub fn add_hit(&mut self, hit: &ProbeHit, name: &str, role: Role, scene: &mut Scene) {
        self.of(Pid(hit.header.pid)).add_hit(hit, name, role, scene);
    }

    /// `kernel` is the launched kernel's code on the host, if the call names any.
    pub fn add_launch_call(
        &mut self,
        hit: &Hit,
        name: &str,
        kernel: Option<FrameId>,
        scene: &mut Scene,
    ) {
        let marked = self.of(Pid(hit.pid));
        let stack = marked.stack_of(hit);
        if marked.threads.take_in(Pid(hit.tid), scene) {
            marked.threads.add_launch_call(hit, name, (stack, kernel), &mut scene.sink);
        }
    }

    /// Takes a whole stack as evidence of which timed calls are still open.
    pub fn check_calls(
        &mut self,
        task: (Pid, Pid),
        time: Nanos,
        stack: &[UserFrame],
        sink: &mut Sink,
    ) {
        if let Some(marked) = self.by_pid.get_mut(&task.0) {
            marked.threads.spans.check_calls(task.1, time, stack, sink);
        }
    }

    pub fn retire(&mut self, probe: u32, only: Option<Pid>, time: Nanos, chunk: &mut Chunk) {
        let chosen = self.by_pid.iter_mut().filter(|(pid, _)| only.is_none_or(|it| it == **pid));
        chosen.for_each(|(_, it)| it.threads.spans.retire(probe, time, chunk));
    }

    pub fn add_probed(&mut self, time: Nanos, mark: &ProbedMark, scene: &mut Scene) {
        if let Some(marked) = self.by_pid.get_mut(&Pid(mark.header.pid)) {
            marked.add_probed(time, mark, scene);
        }
    }

    pub fn end_thread(&mut self, pid: Pid, tid: Pid, time: Nanos, scene: &mut Scene) {
        if let Some(marked) = self.by_pid.get_mut(&pid) {
            marked.end_thread(tid, time, scene);
        }
    }

    /// Ends the marks of a process that has exited or become another program. Marks that were
    /// attached to after `time` were found in `/proc`, and are those of whatever has the pid next.
    pub fn end_process(&mut self, pid: Pid, time: Nanos, scene: &mut Scene) {
        if let Entry::Occupied(known) = self.by_pid.entry(pid)
            && known.get().rings.since <= time
        {
            let mut marked = known.remove();
            marked.read(2 * MAX_QUEUED_BYTES, scene);
            marked.play_until(Nanos(u64::MAX), scene);
            *scene.sink.lost = scene.sink.lost.saturating_add(marked.rings.unread());
            marked.threads.gpu.cuda.end_process(time, &mut scene.sink);
            marked.threads.spans.finish(time, scene.sink.chunk);
        }
    }

    /// Turns every process's marks off again.
    pub fn finish(&mut self, time: Nanos, scene: &mut Scene) {
        self.notice = None;
        for (_, marked) in self.by_pid.drain() {
            marked.threads.gpu.cuda.end_recording(time, &mut scene.sink);
            marked.threads.spans.finish(time, scene.sink.chunk);
        }
    }

    /// Ends all that is open in the process that has the most open, if that is much.
    pub fn cut_off_most_open(&mut self, time: Nanos, sink: &mut Sink) {
        let all = self.by_pid.values_mut().map(|it| &mut it.threads.spans);
        let most = all.map(|it| (it.open_records(), it)).max_by_key(|it| it.0);
        if let Some((count, spans)) = most.filter(|it| it.0 >= MANY_OPEN) {
            spans.cut_off_all(time, sink.chunk);
            *sink.lost += count as u64;
        }
    }

    pub fn open_spans(&self, time: Nanos) -> Vec<Span> {
        self.by_pid.values().flat_map(|marked| marked.threads.spans.open(time)).collect()
    }

    /// The open spans for a live view, which gets them anew with each chunk.
    pub fn preview_of_open_spans(&self, time: Nanos, profile: &Profile) -> Vec<Span> {
        let preview = |marked: &Marked| marked.threads.spans.preview(time, profile);
        self.by_pid.values().flat_map(preview).collect()
    }

    pub fn renumber(&mut self, copy: &mut Copier) {
        for marked in self.by_pid.values_mut() {
            marked.threads.spans.renumber(copy);
            marked.threads.gpu.renumber(copy);
            marked.stacks.values_mut().for_each(|(_, stack)| *stack = copy.stack(*stack));
        }
    }
}
