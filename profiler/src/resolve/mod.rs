//! Turns captured events into a profile. The resolver hands each event to the part whose job it is,
//! in the order of their times, and is the one place that ends a process.

pub mod address_space;
mod blocked_thread;
mod blocks;
mod command_line;
mod draft;
pub mod files;
mod gpu;
pub mod heap;
pub mod host;
pub mod marks;
mod moved_text;
pub mod naming;
mod probes;
pub mod processes;
mod readings;
mod recent_stacks;
mod remapping;
pub mod rule_store;
mod run_queue;
pub mod runtimes;
pub mod scene;
mod single_stacks;
pub mod spans;
mod stacks;
#[cfg(test)]
mod tests;
pub mod tracks;
mod unwind;
mod waits;

use std::sync::Arc;
use std::sync::mpsc::Receiver;

use self::draft::Draft;
pub use self::draft::Tally;
use self::heap::Heap;
use self::host::Host;
pub use self::marks::Marks;
use self::marks::allowance::Allowance;
use self::probes::Probes;
pub use self::probes::{Probe, ProbeNews, Role, Totals};
pub use self::processes::Family;
use self::processes::Processes;
use self::scene::Scene;
pub use self::single_stacks::{SingleStack, SingleStacks};
pub use self::spans::RETURN_SITE_BYTES;
use self::stacks::Stacks;
use self::tracks::Tracks;
use self::waits::Waits;
use crate::binary::symbols::DebugSources;
use crate::capture::bpf::StackMaps;
use crate::capture::snapshot::ProcessSnapshot;
use crate::capture::{Batch, Event, EventKind, Polled, ProbeHit, RawSample};
use crate::log::SaidOnce;
use crate::model::{Copier, Loss, LossKind, Nanos, Pid, Profile, RunInfo, Sample};

/// What may be left of the tables when the chunks have been shed, before open spans are cut.
const MOST_KEPT_BYTES: usize = 32 << 20;
/// How long a frame may wait before its name is asked for.
const NAMING_INTERVAL: Nanos = Nanos::from_millis(40);

pub struct Resolver {
    world: World,
    stacks: Stacks,
    waits: Waits,
    marks: Marks,
    heap: Heap,
    probes: Probes,
    polled: Receiver<Polled>,
    period: Nanos,
    chunks_are_final: bool,
    names_sent_at: Nanos,
    warnings: SaidOnce,
}

/// What a [`Scene`] borrows.
struct World {
    processes: Processes,
    tracks: Tracks,
    draft: Draft,
    allowance: Allowance,
}

impl World {
    fn scene(&mut self) -> Scene<'_> {
        let Self { processes, tracks, draft, allowance } = self;
        Scene { sink: draft.sink(), tracks, processes, allowance }
    }
}

pub struct Run {
    pub host: Arc<dyn Host>,
    pub info: RunInfo,
    pub family: Family,
    /// The time that a sample stands for.
    pub period: Nanos,
    /// A process's files are not opened until it is sampled, which a short one may not outlast.
    pub opens_files_lazily: bool,
    /// Each chunk is sent away for good, so it waits for its names.
    pub chunks_are_final: bool,
    pub command_lines: bool,
    pub debug_sources: DebugSources,
}

/// How much of a process is over.
#[derive(Clone, Copy, PartialEq)]
enum End {
    /// The process's own code has stopped. The kernel still runs for it, and can be sampled.
    Exited,
    /// The process goes on as another program.
    Executed,
    /// Nothing more can come from the process, and its pid may be another's.
    Gone,
}

impl Resolver {
    pub fn new(
        maps: StackMaps,
        marks: Marks,
        probe_news: Receiver<ProbeNews>,
        polled: Receiver<Polled>,
        run: Run,
    ) -> Self {
        let processes = Processes::new(Arc::clone(&run.host), run.family, run.opens_files_lazily);
        let processes = processes.with_command_lines(run.command_lines);
        Self {
            heap: Heap::new(run.info.measures.bytes_per_sample),
            world: World {
                processes,
                tracks: Tracks::default(),
                draft: Draft::new(run.info),
                allowance: Allowance::UNLIMITED,
            },
            stacks: Stacks::new(&run.host, maps, run.debug_sources, run.chunks_are_final),
            waits: Waits::default(),
            marks,
            probes: Probes::new(probe_news),
            polled,
            period: run.period,
            chunks_are_final: run.chunks_are_final,
            names_sent_at: Nanos(0),
            warnings: SaidOnce::default(),
        }
    }

    /// For a run that never ends, whose memory must be bounded whatever its targets do.
    pub fn limit_marks(&mut self) {
        self.world.allowance = Allowance::LIMITED;
    }

    pub fn add_running_process(&mut self, snapshot: ProcessSnapshot) {
        let pid = snapshot.pid;
        self.world.processes.adopt(snapshot, Nanos(0));
        let mappings = self.world.processes.get(pid).into_iter().flat_map(|it| it.space.mappings());
        mappings.for_each(|it| self.stacks.runtimes.notice_mapping(pid, it));
    }

    pub fn begin_at(&mut self, start: Nanos) {
        self.world.draft.begin_at(start, self.world.processes.files.host.wall_clock());
    }

    pub fn profile(&self) -> &Profile {
        &self.world.draft.profile
    }

    pub fn processes(&self) -> &Processes {
        &self.world.processes
    }

    pub fn tally(&self) -> Tally {
        let (tally, tables) = (self.world.draft.tally, self.profile().table_bytes() as u64);
        Tally { processes: self.processes().count(), bytes: tally.bytes + tables, ..tally }
    }

    /// Attaches to the processes that have been found to mark.
    pub fn answer_greetings(&mut self) {
        for greeting in std::mem::take(&mut self.world.processes.greetings) {
            self.marks.greet(greeting, &mut self.world.scene());
        }
    }

    /// Whoever waits for the probes' totals is told that there will be no answer.
    pub fn refuse_questions(&mut self) {
        self.read_probe_news(self.world.draft.chunk.end);
        self.probes.refuse_questions();
    }

    fn read_probe_news(&mut self, time: Nanos) {
        let cpu = Nanos(self.world.draft.tally.samples.saturating_mul(self.period.0));
        self.probes.read_news(time, cpu, &mut self.world.scene());
    }

    pub fn handle(&mut self, batch: &Batch) {
        let known_spans = self.world.draft.chunk.spans.len();
        self.read_probe_news(batch.time);
        self.marks.read_rings(batch.time, &mut self.world.scene());
        self.stacks.runtimes.begin_batch(&mut self.world.draft.profile);
        for event in &batch.events {
            if let Some(pid) = event.process() {
                self.marks.play_until(pid, event.time.min(batch.time), &mut self.world.scene());
            }
            self.handle_event(event);
            self.answer_greetings();
        }
        self.stacks.spare.clear();
        self.marks.play_all_until(batch.complete_until, &mut self.world.scene());
        self.probes.retire(batch.complete_until, &mut self.marks, &mut self.world.draft.chunk);
        for round in self.polled.try_iter() {
            readings::add(round, batch.time, &mut self.world.scene());
        }
        if batch.is_last {
            self.marks.finish(batch.time, &mut self.world.scene());
            self.stacks.runtimes.finish(&mut self.world.draft.profile);
        } else if batch.ends_chunk {
            self.end_dead_processes(batch.time);
        }

        let draft = &mut self.world.draft;
        self.probes.add_spans(&draft.profile, &draft.chunk.spans[known_spans..]);
        self.probes.answer(batch.complete_until, &draft.profile, &self.marks);
        draft.write_lost_marks(batch.complete_until);
        // Names are cheaper in bulk, and nobody reads those of a final chunk before it ends.
        let is_due = match self.chunks_are_final {
            true => self.stacks.namer.has_many_unsent(),
            false => batch.time - self.names_sent_at >= NAMING_INTERVAL,
        };
        if is_due || batch.ends_chunk {
            self.names_sent_at = batch.time;
            self.stacks.namer.exchange(&mut draft.profile);
        }
        draft.chunk.end = batch.time;
        self.heap.add_reading(batch.time, &mut draft.profile, &mut draft.chunk);
        if batch.ends_chunk {
            self.end_chunk(batch);
        }
    }

    /// Takes an event from another profiler's file, in which each sample has a weight of its own.
    pub fn import(&mut self, event: &Event, weight: u64) {
        self.period = Nanos(weight);
        self.handle_event(event);
    }

    fn end_chunk(&mut self, batch: &Batch) {
        let draft = &mut self.world.draft;
        for process in self.world.processes.learn_container_names(batch.time) {
            self.world.tracks.set_container_names(&mut draft.profile, process);
        }
        if self.chunks_are_final {
            self.stacks.namer.await_answers(&mut draft.profile);
            // An open file keeps its file system from being unmounted.
            self.world.processes.files.sweep();
            self.stacks.namer.close_unused();
        }
        if !self.probes.is_empty() {
            for pid in self.world.processes.with_copied_code() {
                self.warnings.warn(format!(
                    "warning: pid {pid} runs a copy of its code, in which probes do not fire: its counts and times are too low"
                ));
            }
        }
        draft.chunk.heap = self.heap.take_changes();
        draft.seal_chunk();
        draft.profile.open_spans =
            self.marks.preview_of_open_spans(batch.complete_until, &draft.profile);
        self.waits.forget_silent(batch.time);
    }

    /// The chunks and names that have come since the last call.
    pub fn news(&mut self) -> Profile {
        self.world.draft.news()
    }

    /// `sum` may shrink the events of the sealed chunks, and then returns the memory that they take.
    pub fn condense(&mut self, sum: impl FnOnce(&mut Profile) -> Option<usize>) {
        let Draft { profile, tally, .. } = &mut self.world.draft;
        tally.bytes = sum(profile).map_or(tally.bytes, |it| it as u64);
    }

    /// Forgets the chunks so far, and all that only they refer to.
    pub fn shed(&mut self) {
        let World { processes, tracks, draft, .. } = &mut self.world;
        let mut kept = Profile::new(draft.profile.info.clone());
        let mut copy = Copier::new(&draft.profile, &mut kept);
        copy.chunk(&mut draft.chunk);
        tracks.renumber(&mut copy, |pid, tid| !tid.is_stream() && processes.has_exited(pid, tid));
        self.waits.renumber(&mut copy);
        self.marks.renumber(&mut copy);
        self.heap.renumber(&mut copy);
        self.stacks.renumber(&mut copy);
        draft.start_again(kept);
        if draft.profile.table_bytes() > MOST_KEPT_BYTES {
            self.marks.cut_off_most_open(draft.chunk.end, &mut draft.sink());
        }
    }

    /// `on_news` is given what [`Resolver::news`] has not given yet.
    pub fn finish(self, on_news: Option<impl FnOnce(Profile)>) -> Profile {
        let mut draft = self.world.draft;
        self.stacks.namer.finish(&mut draft.profile);
        if let Some(on_news) = on_news {
            on_news(draft.news());
        }
        draft.profile
    }

    fn handle_event(&mut self, &Event { time, ref kind }: &Event) {
        let World { processes, tracks, draft, .. } = &mut self.world;
        match *kind {
            EventKind::Sample(ref sample) => self.add_sample(time, sample),
            EventKind::Mark(ref mark) => self.marks.add_probed(time, mark, &mut self.world.scene()),
            EventKind::Hit(ref hit) => self.add_hit(hit),
            EventKind::Heap(ref record) => self.heap.add_record(record, &mut self.world.scene()),
            EventKind::Woken(ref wakeup) => self.waits.add_wakeup(wakeup, &mut self.world.scene()),
            EventKind::Dequeued(ref wait) => self.waits.leave_run_queue(wait),
            EventKind::Accounted { ref state, is_last } => {
                self.waits.add_totals(time, state, is_last, &mut self.world.scene());
            }
            EventKind::Mapped { pid, tid, ref mapping } => {
                if processes.map(pid, tid, mapping, time).kernel_is_outdated {
                    self.stacks.rules.withdraw(pid);
                }
                if let Some(it) = processes.get(pid).and_then(|it| it.space.find(mapping.start)) {
                    self.stacks.runtimes.notice_mapping(pid, it);
                }
            }
            EventKind::Forked { parent, pid, tid } if parent == pid => {
                processes.start_thread(pid, tid);
                tracks.end_thread(pid, tid);
            }
            EventKind::Forked { parent, pid, .. } => {
                self.end_process(pid, time, End::Gone);
                self.world.processes.fork(parent, pid, time);
                self.stacks.runtimes.fork(parent, pid);
            }
            EventKind::Executed { pid, ref name } => {
                self.end_process(pid, time, End::Executed);
                self.world.processes.exec(pid, name, time);
            }
            EventKind::CommandLine { pid, ref text } => {
                if processes.set_command_line(pid, text) {
                    tracks.set_command_line(&mut draft.profile, pid, text);
                }
            }
            EventKind::Renamed { pid, tid, ref name } => {
                if pid == tid && processes.rename(pid, name) {
                    tracks.rename_process(&mut draft.profile, pid, name);
                }
            }
            EventKind::Exited { pid, tid } => {
                draft.tally.ended_threads += 1;
                match processes.is_last_thread(pid, tid) {
                    true => self.end_process(pid, time, End::Exited),
                    false => self.marks.end_thread(pid, tid, time, &mut self.world.scene()),
                }
                self.world.processes.exit_thread(pid, tid, time);
            }
            EventKind::Lost { kind, count } => self.add_loss(Loss { time, kind, count }),
        }
    }

    /// Every part that keeps something for a pid hears of its end from here, however that was found.
    fn end_process(&mut self, pid: Pid, time: Nanos, end: End) {
        self.marks.end_process(pid, time, &mut self.world.scene());
        self.heap.end_process(pid, time);
        let World { tracks, draft, .. } = &mut self.world;
        match end {
            End::Exited => return,
            End::Executed => tracks.exec(&draft.profile, pid),
            End::Gone => {
                self.stacks.rules.withdraw(pid);
                tracks.end_process(pid);
            }
        }
        self.stacks.runtimes.end_process(pid, &mut draft.profile);
    }

    fn end_dead_processes(&mut self, time: Nanos) {
        for pid in self.world.processes.notice_missed_exits(time) {
            self.end_process(pid, time, End::Exited);
        }
        for pid in self.world.processes.forget_dead(time) {
            self.end_process(pid, time, End::Gone);
        }
    }

    fn add_loss(&mut self, loss: Loss) {
        self.world.draft.chunk.losses.push(loss);
        match loss.kind {
            LossKind::Samples => self.world.draft.tally.lost += loss.count,
            LossKind::Probes => self.probes.add_lost_hits(loss.count),
            LossKind::TaskEvents | LossKind::NewCpus => {
                self.stacks.runtimes.forget_mappings();
                self.stacks.rules.clear();
                for pid in self.world.processes.read_again() {
                    let is_reused = self.processes().get(pid).is_some();
                    self.end_process(
                        pid,
                        loss.time,
                        if is_reused { End::Gone } else { End::Exited },
                    );
                }
            }
            _ => {}
        }
    }

    fn add_sample(&mut self, time: Nanos, sample: &RawSample) {
        let task = &sample.header.task;
        let (pid, tid) = (Pid(task.pid), Pid(task.tid));
        if task.flags == 0 {
            self.world.processes.adopt_if_unknown(pid);
            self.world.processes.open_files(pid, tid);
        }
        let Some(track) = self.world.scene().track_of(task) else { return };
        let World { processes, tracks, draft, .. } = &mut self.world;
        tracks.notice_name(&mut draft.profile, task);

        let mut user = self.stacks.unwind(sample, processes);
        if sample.is_of_heap() {
            self.heap.allocator_frames.trim(&mut user);
        }
        let process = processes.get(pid);
        if let Some((name, by)) =
            process.and_then(|it| self.stacks.runtimes.thread_name(it, task, time))
        {
            tracks.give_name(&mut draft.profile, pid, tid, &name, by);
        }
        if user.cut.is_none() && !user.frames.is_empty() && !self.probes.is_empty() {
            self.marks.check_calls((pid, tid), time, &user.frames, &mut draft.sink());
        }
        let (stack, cut) = self.stacks.intern(sample, &user, process, &mut draft.profile);
        let marks = self.marks.open_on(pid, tid);
        if sample.is_of_mark() {
            self.marks.add_stack(pid, tid, time, stack);
        } else if sample.is_of_heap() {
            self.heap.add_stack(tid, time, (track, marks, stack));
        } else if sample.is_of_waker() || sample.is_block() {
            self.waits.add_stack(time, sample, (track, marks, stack));
        } else {
            let (weight, cpu) = (self.period.0, sample.header.cpu as u16);
            draft.chunk.samples.push(Sample { time, weight, track, stack, marks, cpu });
            draft.tally.samples += 1;
            draft.tally.truncated += u64::from(cut.is_some());
        }
        self.stacks.spare = user.frames;
    }

    fn add_hit(&mut self, hit: &ProbeHit) {
        let Some(probe) = self.probes.get(hit.header.probe) else { return };
        let (pid, World { processes, draft, .. }) = (Pid(hit.header.pid), &mut self.world);
        processes.adopt_if_unknown(pid);
        let Role::LaunchCall { kernel_argument } = probe.role else {
            return self.marks.add_hit(hit, &probe.name, probe.role, &mut self.world.scene());
        };
        let kernel = kernel_argument.zip(processes.get(pid)).and_then(|(at, process)| {
            self.stacks.frame_at(process, hit.argument(at.into()), &mut draft.profile)
        });
        let name = probe.name.trim_matches(['[', ']']);
        self.marks.add_launch_call(&hit.header, name, kernel, &mut self.world.scene());
    }
}
