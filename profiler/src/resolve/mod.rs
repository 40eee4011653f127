//! Turns captured events into a profile: follows address spaces, finishes stacks, names frames.

pub mod address_space;
mod blocks;
mod command_line;
pub mod elf;
pub mod files;
mod ledger;
pub mod marks;
mod probes;
pub mod processes;
mod readings;
pub mod rules;
mod run_queue;
pub mod runtimes;
mod samples;
mod single_stacks;
mod stack;
pub mod symbols;
pub mod tracks;

use std::sync::mpsc::Receiver;
use std::time::UNIX_EPOCH;

use profiler_common::records::flag;
use profiler_common::threads::{TaskName, ThreadState, Wakeup};
use rustc_hash::FxHashMap;

use self::blocks::Blocks;
use self::files::FileKey;
use self::marks::{Scene, Sink};
use self::processes::Processes;
use self::rules::RuleStore;
use self::run_queue::RunQueues;
use self::runtimes::{Jits, Notices, Pythons};
use self::symbols::{DebugSources, Namer};
use self::tracks::Tracks;
use crate::capture::bpf::StackMaps;
use crate::capture::snapshot::ProcessSnapshot;
use crate::capture::{Batch, Event, EventKind, Polled};
use crate::model::{
    Chunk, Copier, Loss, LossKind, ModuleId, Nanos, Pid, Profile, RunInfo, TrackId, Waker,
};

pub use self::ledger::{Ledger, Probe, ProbeNews, Totals};
pub use self::marks::{Marks, RETURN_SITE_BYTES, Role};
pub use self::processes::Family;
pub use self::single_stacks::SingleStack;

pub struct Resolver {
    processes: Processes,
    rules: RuleStore,
    pythons: Pythons,
    jits: Jits,
    notices: Notices,
    namer: Namer,
    tracks: Tracks,
    blocks: Blocks,
    run_queues: RunQueues,
    marks: Marks,
    ledger: Ledger,
    polled: Receiver<Polled>,
    /// Since the last batch.
    marks_lost: u64,
    tasks_begun: u32,
    modules: FxHashMap<FileKey, ModuleId>,
    profile: Profile,
    /// How many chunks, and how many named frames, [`Resolver::news`] has given out.
    reported: (usize, usize),
    chunk: Chunk,
    period: Nanos,
    /// Each chunk is sent away for good, so it waits for its names.
    is_frugal: bool,
    tally: Tally,
}

pub struct Run {
    pub info: RunInfo,
    pub family: Family,
    /// The time that a sample stands for.
    pub period: Nanos,
    pub is_frugal: bool,
    pub command_lines: bool,
    pub debug_sources: DebugSources,
}

/// Running totals, for the progress line.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub samples: u64,
    pub truncated: u64,
    pub lost: u64,
    pub processes: usize,
    pub ended_threads: u64,
    /// Roughly the memory that the profile takes.
    pub bytes: u64,
}

impl Resolver {
    pub fn new(
        maps: StackMaps,
        marks: Marks,
        ledger: Ledger,
        polled: Receiver<Polled>,
        Run { info, family, period, is_frugal, command_lines, debug_sources }: Run,
    ) -> Self {
        Self {
            processes: Processes::new(family, is_frugal).with_command_lines(command_lines),
            rules: RuleStore::new(maps.native),
            pythons: Pythons::new(maps.interpreters),
            jits: Jits::new(is_frugal),
            notices: Notices::default(),
            namer: Namer::start(debug_sources),
            tracks: Tracks::default(),
            blocks: Blocks::default(),
            run_queues: RunQueues::default(),
            marks,
            ledger,
            polled,
            marks_lost: 0,
            tasks_begun: 0,
            modules: FxHashMap::default(),
            profile: Profile::new(info),
            reported: (0, 0),
            chunk: Chunk::default(),
            period,
            is_frugal,
            tally: Tally::default(),
        }
    }

    pub fn add_running_process(&mut self, snapshot: ProcessSnapshot) {
        let pid = snapshot.pid;
        self.processes.adopt(snapshot, Nanos(0));
        let mappings = self.processes.get(pid).into_iter().flat_map(|it| it.space.mappings());
        mappings.for_each(|it| self.pythons.notice_mapping(pid, it, &mut self.notices));
    }

    pub fn begin_at(&mut self, start: Nanos) {
        self.profile.info.start = start;
        self.profile.info.unix_start = UNIX_EPOCH.elapsed().unwrap_or_default().into();
        self.chunk = Chunk { start, end: start, ..Chunk::default() };
    }

    pub fn profile(&self) -> &Profile {
        &self.profile
    }

    pub fn tally(&self) -> Tally {
        let tables = self.profile.table_bytes() as u64;
        Tally { processes: self.processes.count(), bytes: self.tally.bytes + tables, ..self.tally }
    }

    pub fn any_process_alive(&self) -> bool {
        self.processes.any_alive()
    }

    pub fn living_processes(&self) -> Vec<Pid> {
        self.processes.living()
    }

    fn with_marks(&mut self, action: impl FnOnce(&mut Marks, &mut Scene)) {
        let Self { profile, chunk, marks_lost: lost, tasks_begun, tracks, processes, .. } = self;
        let sink = Sink { profile, chunk, lost, tasks_begun };
        action(&mut self.marks, &mut Scene { sink, tracks, processes });
    }

    /// Attaches to the processes that have been found to mark.
    pub fn answer_greetings(&mut self) {
        for greeting in std::mem::take(&mut self.processes.greetings) {
            self.with_marks(|marks, scene| marks.greet(greeting, scene));
        }
    }

    pub fn handle(&mut self, batch: &Batch) {
        let known_spans = self.chunk.spans.len();
        self.read_probe_news(batch.time);
        self.with_marks(Marks::read_rings);
        self.jits.look_for_dumps(&mut self.profile);
        for event in &batch.events {
            if let Some(pid) = event.process() {
                self.with_marks(|marks, scene| {
                    marks.play_until(pid, event.time.min(batch.time), scene)
                });
            }
            self.handle_event(event);
            self.answer_greetings();
        }
        self.with_marks(|marks, scene| marks.play_all_until(batch.complete_until, scene));
        self.retire_probes(batch.complete_until);
        self.read_counters(batch.time);
        if batch.is_last {
            self.with_marks(|marks, scene| marks.finish(batch.time, scene));
            self.jits.end_all(&mut self.profile, &mut self.notices);
        }
        if !self.ledger.probes.is_empty() {
            self.ledger.totals.add_spans(&self.profile, &self.chunk.spans[known_spans..]);
        }
        let open = || self.marks.open_spans(batch.complete_until);
        self.ledger.answer(batch.complete_until, &self.profile, open);
        if let count @ 1.. = std::mem::take(&mut self.marks_lost) {
            self.add_loss(Loss { time: batch.complete_until, kind: LossKind::Marks, count });
        }
        // Names are cheaper in bulk, and nobody reads the agent's before its chunk ends.
        if !self.is_frugal || batch.ends_chunk || self.namer.has_many_unsent() {
            self.namer.exchange(&mut self.profile);
        }
        self.chunk.end = batch.time;
        if batch.ends_chunk {
            if self.is_frugal {
                self.namer.await_answers(&mut self.profile);
            }
            self.seal_chunk();
            self.profile.open_spans = self.marks.open_spans(batch.complete_until);
            self.blocks.forget_silent(batch.time);
            self.run_queues.forget_silent(batch.time);
            for pid in self.processes.forget_dead(batch.time) {
                self.rules.withdraw(pid);
                self.end_runtimes(pid);
                self.tracks.end_process(pid);
            }
            // An open file keeps its file system from being unmounted.
            if self.is_frugal {
                self.processes.files.sweep();
                self.namer.close_unused();
            }
        }
    }

    /// The chunks and names that have come since the last call.
    pub fn news(&mut self) -> Profile {
        news(&self.profile, &mut self.reported)
    }

    /// Forgets the chunks so far, and all that only they refer to.
    pub fn shed(&mut self) {
        let mut kept = Profile::new(self.profile.info.clone());
        let mut copy = Copier::new(&self.profile, &mut kept);
        copy.chunk(&mut self.chunk);
        self.tracks.renumber(&mut copy, |pid, tid| {
            !tid.is_stream() && self.processes.has_exited(pid, tid)
        });
        self.blocks.renumber(&mut copy);
        self.run_queues.renumber(&mut copy);
        self.marks.renumber(&mut copy);
        self.namer.renumber(&mut copy);
        self.modules.clear();
        self.pythons.forget_frames();
        (self.profile, self.reported, self.tally.bytes) = (kept, (0, 0), 0);
    }

    /// `on_news` is given what [`Resolver::news`] has not given yet.
    pub fn finish(mut self, on_news: Option<impl FnOnce(Profile)>) -> Profile {
        self.namer.finish(&mut self.profile);
        if let Some(on_news) = on_news {
            on_news(news(&self.profile, &mut self.reported));
        }
        self.profile
    }

    fn seal_chunk(&mut self) {
        let next = Chunk { start: self.chunk.end, end: self.chunk.end, ..Chunk::default() };
        let mut sealed = std::mem::replace(&mut self.chunk, next);
        sealed.samples.shrink_to_fit();
        sealed.blocks.shrink_to_fit();
        sealed.latencies.shrink_to_fit();
        sealed.spans.shrink_to_fit();
        sealed.thread_times.shrink_to_fit();
        self.tally.bytes += sealed.bytes() as u64;
        self.profile.chunks.push(sealed);
    }

    fn handle_event(&mut self, &Event { time, ref kind }: &Event) {
        match *kind {
            EventKind::Sample(ref sample) => self.add_sample(time, sample),
            EventKind::Mark(ref mark) => {
                self.with_marks(|marks, scene| marks.add_probed(time, mark, scene))
            }
            EventKind::Hit(ref hit) => self.add_hit(hit),
            EventKind::Woken(ref wakeup) => self.add_wakeup(wakeup),
            EventKind::Dequeued(ref wait) => self.run_queues.end(wait),
            EventKind::Accounted { ref state, is_last } => self.add_totals(time, state, is_last),
            EventKind::Mapped { pid, tid, ref mapping } => {
                if self.processes.map(pid, tid, mapping, time).kernel_is_outdated {
                    self.rules.withdraw(pid);
                }
                if let Some(it) =
                    self.processes.get(pid).and_then(|it| it.space.find(mapping.start))
                {
                    self.pythons.notice_mapping(pid, it, &mut self.notices);
                }
            }
            EventKind::Forked { parent, pid, tid } if parent == pid => {
                self.processes.start_thread(pid, tid);
                self.tracks.end_thread(pid, tid);
            }
            EventKind::Forked { parent, pid, .. } => {
                self.processes.fork(parent, pid, time);
                self.end_runtimes(pid);
                self.pythons.fork(parent, pid, &mut self.notices);
                self.tracks.end_process(pid);
            }
            EventKind::Executed { pid, ref name } => {
                self.with_marks(|marks, scene| marks.end_process(pid, time, scene));
                self.processes.exec(pid, name, time);
                self.end_runtimes(pid);
                self.tracks.exec(&self.profile, pid);
            }
            EventKind::CommandLine { pid, ref text } => {
                if self.processes.set_command_line(pid, text) {
                    self.tracks.set_command_line(&mut self.profile, pid, text);
                }
            }
            EventKind::Renamed { pid, tid, ref name } => {
                if pid == tid && self.processes.rename(pid, name) {
                    self.tracks.rename_process(&mut self.profile, pid, name);
                }
            }
            EventKind::Exited { pid, tid } => {
                self.with_marks(|marks, scene| match scene.processes.is_last_thread(pid, tid) {
                    true => marks.end_process(pid, time, scene),
                    false => marks.end_thread(pid, tid, time, scene),
                });
                self.processes.exit_thread(pid, tid, time);
                self.tally.ended_threads += 1;
            }
            EventKind::Lost { kind, count } => self.add_loss(Loss { time, kind, count }),
        }
    }

    fn end_runtimes(&mut self, pid: Pid) {
        self.pythons.end(pid);
        self.jits.end(pid, &mut self.profile, &mut self.notices);
    }

    fn add_loss(&mut self, loss: Loss) {
        self.chunk.losses.push(loss);
        match loss.kind {
            LossKind::Samples => self.tally.lost += loss.count,
            LossKind::Probes => self.ledger.totals.lost_hits += loss.count,
            LossKind::LateProbes => self.ledger.totals.late += loss.count,
            LossKind::TaskEvents | LossKind::NewCpus => {
                self.pythons.end_all();
                self.processes.read_again();
                self.rules.clear();
            }
            _ => {}
        }
    }

    /// `None` for the launcher's child, until it has become the command.
    fn track_of(&mut self, task: &TaskName) -> Option<TrackId> {
        let process = self.processes.get(Pid(task.pid)).filter(|_| task.flags == 0);
        if process.is_some_and(|process| process.is_launcher) {
            return None;
        }
        Some(self.tracks.of(&mut self.profile, task, process))
    }

    fn add_wakeup(&mut self, wakeup: &Wakeup) {
        let waker = match (wakeup.waker.flags, wakeup.waker.tid) {
            (flag::INTERRUPT, _) => Waker::Interrupt,
            (0, 0) => Waker::Unknown,
            _ => self.track_of(&wakeup.waker).map_or(Waker::Unknown, Waker::Thread),
        };
        if let Some((site, place)) = self.blocks.open_in(wakeup.thread_id) {
            self.run_queues.begin(wakeup.thread_id, Nanos(wakeup.time), site, place);
        }
        self.blocks.end(wakeup, waker);
    }

    fn add_totals(&mut self, time: Nanos, state: &ThreadState, is_last: bool) {
        if let Some(track) = self.track_of(&state.task) {
            let no_stack = || self.profile.stack_not_copied();
            let written = self.chunk.thread_times.len();
            self.blocks.account(time, state, track, &mut self.chunk, no_stack);
            if let Some(&times) = self.chunk.thread_times.get(written) {
                self.run_queues.account(times, state, &mut self.profile, &mut self.chunk);
            }
        }
        if is_last {
            self.blocks.forget(state);
            self.run_queues.forget(state);
        }
    }
}

fn news(profile: &Profile, reported: &mut (usize, usize)) -> Profile {
    let named = profile.named_frames();
    let (chunks, names) = std::mem::replace(reported, (profile.chunks.len(), named.len()));
    profile.excerpt(profile.chunks[chunks..].to_vec(), &named[names..])
}
