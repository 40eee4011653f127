//! The processes that may be sampled, kept current from `/proc` and then from task events.

use std::cell::OnceCell;
use std::sync::Arc;

use profiler_common::records::SampleHeader;
use rustc_hash::{FxHashMap, FxHashSet};

use super::address_space::{AddressSpace, Change, Mapping};
use super::command_line::CommandLine;
use super::files::Files;
use super::host::{Host, Witness};
use super::marks::Greeting;
use super::remapping::{self, Doubts};
use crate::capture::marks::hello_in;
use crate::capture::snapshot::ProcessSnapshot;
use crate::capture::{CodeMapping, Container};
use crate::model::{Nanos, Pid};

/// The kernel still runs, and can be sampled, for a while after it reports a thread's exit.
const KEPT_AFTER_EXIT: Nanos = Nanos::from_millis(1000);

/// The kubelet leaves a container's name only once it runs.
const NAME_AWAITED_FOR: Nanos = Nanos::from_millis(30_000);

/// `/proc` gives the time of a start in ticks of 10 ms.
const START_TIME_ERROR: Nanos = Nanos::from_millis(20);

/// The most mappings that wait for a process's first sample. With more, they are opened anyway.
const MAX_UNOPENED: usize = 1024;

/// With more processes than this, the mappings of those outside the target are not compared with theirs.
const MOST_TOLD_OF_STRANGERS: usize = 64;

/// Whose forks and execs are worth following.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Everyone,
    /// The processes that were read from `/proc`, and their descendants.
    Adopted,
    /// The descendants of this process.
    LaunchedBy(Pid),
    /// Every process that perf reports on, as it reports on none outside the target.
    Reported,
}

#[derive(Debug)]
pub struct Process {
    pub pid: Pid,
    pub name: String,
    pub space: AddressSpace,
    pub doubts: Doubts,
    host: Arc<dyn Host>,
    /// Mappings whose files are not open yet, which are newer than all that is in `space`. It is
    /// `None` once files are opened as they are mapped.
    unopened: Option<Vec<Arc<Unopened>>>,
    /// A sample from before this time may have seen other mappings.
    pub known_since: Nanos,
    /// A time at which the process was alive. One with its pid that began later is another.
    seen_at: Nanos,
    /// The process is still a copy of the launcher, before its exec of the command.
    pub is_launcher: bool,
    /// The pids of the process, its parent and its grandparent. The last two may be unknown.
    lineage: [Option<Pid>; 3],
    container: OnceCell<Option<Container>>,
    /// When the container was first found to have no name yet.
    nameless_since: Option<Nanos>,
    /// This is `None` if command lines are not wanted.
    command_line: Option<CommandLine>,
    threads: FxHashSet<Pid>,
    exited_at: Option<Nanos>,
}

#[derive(Debug)]
struct Unopened {
    mapping: CodeMapping,
    since: Nanos,
    mapped_at: Option<Nanos>,
}

impl Process {
    fn add(
        &mut self,
        files: &mut Files,
        mapping: &CodeMapping,
        witness: Witness,
        since: Nanos,
    ) -> Change {
        if self.unopened.as_ref().is_some_and(|it| it.len() >= MAX_UNOPENED) {
            self.open_files(files, witness.tid);
        }
        let Some(unopened) = &mut self.unopened else {
            let file = files.behind(mapping, witness);
            let is_generated = file.is_none();
            let range = mapping.start..mapping.end;
            let change = self.space.insert(Mapping::new(range, mapping.file_offset, file, since));
            // What looks like generated code may be a copy of a file's.
            if is_generated && (change.replaced_code || witness.mapped_at.is_none()) {
                self.doubts.suspect();
            }
            return change;
        };
        unopened.push(
            Unopened { mapping: mapping.clone(), since, mapped_at: witness.mapped_at }.into(),
        );
        Change::default()
    }

    fn open_files(&mut self, files: &mut Files, tid: Pid) {
        for it in self.unopened.take().into_iter().flatten() {
            let witness = Witness { tid, parent: self.lineage[1], mapped_at: it.mapped_at };
            self.add(files, &it.mapping, witness, it.since);
        }
    }

    fn new(pid: Pid, name: String, known_since: Nanos, among: &Processes) -> Self {
        Self {
            pid,
            name,
            space: AddressSpace::default(),
            doubts: Doubts::default(),
            host: Arc::clone(&among.files.host),
            unopened: among.is_lazy.then(Vec::new),
            known_since,
            seen_at: known_since,
            is_launcher: false,
            lineage: [Some(pid), None, None],
            container: OnceCell::new(),
            nameless_since: None,
            command_line: None,
            threads: [pid].into_iter().collect(),
            exited_at: None,
        }
    }

    pub fn command_line(&self) -> Option<&str> {
        self.command_line.as_ref()?.text(&*self.host, self.pid, &self.name)
    }

    /// Looks up the container when first needed. A process that is gone by then gets its parent's.
    pub fn container(&self) -> Option<&Container> {
        let look_up = || {
            self.lineage.into_iter().flatten().find_map(|pid| self.host.container(pid)).flatten()
        };
        self.container.get_or_init(look_up).as_ref()
    }

    /// Asks again for a new container's name, and returns whether more is known now.
    fn learn_container_name(&mut self, time: Nanos) -> bool {
        let known = self.container.get_mut().and_then(Option::as_mut);
        let Some(known) = known.filter(|it| it.lacks_name()) else { return false };
        if time - *self.nameless_since.get_or_insert(time) > NAME_AWAITED_FOR {
            return false;
        }
        let found =
            self.lineage.into_iter().flatten().filter_map(|pid| self.host.container(pid)?);
        let mut better = found.filter(|it| it.label == known.label && it.names > known.names);
        better.next().map(|it| *known = it).is_some()
    }
}

pub struct Processes {
    family: Family,
    /// A process's files are opened only when it is sampled.
    is_lazy: bool,
    wants_command_lines: bool,
    by_pid: FxHashMap<Pid, Process>,
    /// The processes that were found to be gone, with no event that said so.
    vanished: Vec<Pid>,
    /// When events were last lost, until `/proc` has been asked who is left.
    lost_at: Option<Nanos>,
    pub files: Files,
    /// The greetings of processes that mark, which have not been answered yet.
    pub greetings: Vec<Greeting>,
}

impl Processes {
    pub fn new(host: Arc<dyn Host>, family: Family, is_lazy: bool) -> Self {
        Self {
            family,
            is_lazy,
            wants_command_lines: false,
            by_pid: FxHashMap::default(),
            vanished: Vec::new(),
            lost_at: None,
            files: Files::new(host),
            greetings: Vec::new(),
        }
    }

    pub fn with_command_lines(self, wants_command_lines: bool) -> Self {
        Self { wants_command_lines, ..self }
    }

    pub fn adopt(&mut self, snapshot: ProcessSnapshot, known_since: Nanos) {
        let witness = Witness::of(&snapshot);
        let mut process = Process::new(snapshot.pid, snapshot.name, known_since, self);
        for mapping in &snapshot.mappings {
            if !self.is_greeting(snapshot.pid, witness.tid, mapping, None) {
                process.add(&mut self.files, mapping, witness, known_since);
            }
            process.doubts.expect(mapping);
        }
        let read = || CommandLine::known(self.files.host.command_line(snapshot.pid).as_deref());
        process.command_line = self.wants_command_lines.then(read);
        process.seen_at = self.files.host.now();
        process.threads = snapshot.threads.into_iter().collect();
        self.by_pid.insert(snapshot.pid, process);
    }

    fn is_greeting(
        &mut self,
        pid: Pid,
        tid: Pid,
        mapping: &CodeMapping,
        time: Option<Nanos>,
    ) -> bool {
        // In `/proc`, a thread's hello does not say which thread it is from.
        let hello = hello_in(mapping);
        let greeting = |hello| Greeting { pid, tid, hello, mapping: mapping.clone(), time };
        self.greetings.extend(hello.filter(|it| time.is_some() || it.tid == 0).map(greeting));
        hello.is_some()
    }

    pub fn get(&self, pid: Pid) -> Option<&Process> {
        self.by_pid.get(&pid)
    }

    pub fn get_mut(&mut self, pid: Pid) -> Option<&mut Process> {
        self.by_pid.get_mut(&pid)
    }

    /// A sampled process is unknown only if its fork was missed or /proc hid it at the start.
    pub fn adopt_if_unknown(&mut self, pid: Pid) {
        if !self.by_pid.contains_key(&pid)
            && let Some(snapshot) = self.files.host.process(pid)
        {
            self.adopt(snapshot, self.files.host.now());
        }
    }

    pub fn open_files(&mut self, pid: Pid, tid: Pid) {
        if let Some(process) = self.by_pid.get_mut(&pid).filter(|_| self.is_lazy) {
            process.open_files(&mut self.files, tid);
        }
    }

    /// Reads every process again, because after lost events nothing known can be trusted. Returns
    /// the pids of those that have ended meanwhile, of which some may be in use again.
    pub fn read_again(&mut self) -> Vec<Pid> {
        let mut ended = Vec::new();
        for (pid, old) in std::mem::take(&mut self.by_pid) {
            self.adopt_if_unknown(pid);
            let asked_at = self.files.host.now();
            let is_younger = |age| asked_at - Nanos::from(age) > old.seen_at + START_TIME_ERROR;
            if self.get(pid).is_none() {
                self.vanished.push(pid);
                ended.push(pid);
            } else if self.files.host.age(pid).is_some_and(is_younger) {
                ended.push(pid);
            }
        }
        self.lost_at = Some(self.files.host.now());
        ended
    }

    pub fn fork(&mut self, parent: Pid, pid: Pid, time: Nanos) {
        // What /proc gave after this fork is newer than the parent's copy.
        if self.by_pid.get(&pid).is_some_and(|known| known.known_since > time) {
            return;
        }
        let mut child = Process::new(pid, String::new(), time, self);
        child.lineage = [Some(pid), Some(parent), self.get(parent).and_then(|it| it.lineage[1])];
        match self.by_pid.get(&parent) {
            _ if self.family == Family::LaunchedBy(parent) => child.is_launcher = true,
            Some(parent) => {
                child.name.clone_from(&parent.name);
                child.command_line = parent.command_line.as_ref().map(CommandLine::for_child);
                child.space = parent.space.forked(time);
                child.doubts = parent.doubts.clone();
                child.unopened = parent.unopened.clone().or(child.unopened);
                child.known_since = time.max(parent.known_since);
            }
            None => {
                self.by_pid.remove(&pid);
                return;
            }
        }
        self.by_pid.insert(pid, child);
    }

    pub fn exec(&mut self, pid: Pid, name: &str, time: Nanos) {
        let old = self.by_pid.get(&pid);
        if old.is_some() || matches!(self.family, Family::Everyone | Family::Reported) {
            let mut new = Process::new(pid, name.into(), time, self);
            new.command_line = self.wants_command_lines.then(CommandLine::after_exec);
            new.lineage = old.map_or(new.lineage, |old| old.lineage);
            self.by_pid.insert(pid, new);
        }
    }

    pub fn map(&mut self, pid: Pid, tid: Pid, mapping: &CodeMapping, time: Nanos) -> Change {
        let is_greeting = self.is_greeting(pid, tid, mapping, Some(time));
        let Some(process) = self.by_pid.get_mut(&pid) else {
            if self.by_pid.len() <= MOST_TOLD_OF_STRANGERS {
                self.suspect_sharing(pid, mapping);
            }
            return Change::default();
        };
        process.doubts.expect(mapping);
        if is_greeting {
            return Change::default();
        }
        let witness = Witness { tid, parent: process.lineage[1], mapped_at: Some(time) };
        let change = process.add(&mut self.files, mapping, witness, time);
        if change.replaced_code {
            self.suspect_sharing(pid, mapping);
        }
        change
    }

    /// A mapping is reported for one process, although others may share its address space.
    fn suspect_sharing(&mut self, mapper: Pid, mapping: &CodeMapping) {
        let range = mapping.start..mapping.end;
        for other in self.by_pid.values_mut().filter(|it| it.pid != mapper) {
            if other.space.overlapping(&range).iter().any(|it| it.file.is_some()) {
                other.doubts.suspect_sharing(&range);
            }
        }
    }

    /// Reads the sampled process's mappings again, if they may have changed without an event.
    pub fn check_mappings(&mut self, sample: &SampleHeader) -> Change {
        let (pid, time) = (Pid(sample.task.pid), Nanos(sample.time));
        let process = self.by_pid.get_mut(&pid);
        match process.filter(|it| sample.user_frames > 0 && it.known_since <= time) {
            Some(it) => remapping::check(sample, &mut it.doubts, &mut it.space, &mut self.files),
            None => Change::default(),
        }
    }

    /// Renames a process, and returns whether it is known.
    pub fn rename(&mut self, pid: Pid, name: &str) -> bool {
        self.by_pid.get_mut(&pid).map(|process| name.clone_into(&mut process.name)).is_some()
    }

    /// Sets a process's command line, and returns whether the process is known.
    pub fn set_command_line(&mut self, pid: Pid, text: &str) -> bool {
        let known = self.by_pid.get_mut(&pid);
        known.map(|it| it.command_line = Some(CommandLine::known(Some(text)))).is_some()
    }

    pub fn start_thread(&mut self, pid: Pid, tid: Pid) {
        if let Some(process) = self.by_pid.get_mut(&pid) {
            process.threads.insert(tid);
            process.exited_at = None;
        }
    }

    pub fn exit_thread(&mut self, pid: Pid, tid: Pid, time: Nanos) {
        if let Some(process) = self.by_pid.get_mut(&pid) {
            process.threads.remove(&tid);
            process.exited_at = process.threads.is_empty().then_some(time);
        }
    }

    pub fn is_last_thread(&self, pid: Pid, tid: Pid) -> bool {
        self.by_pid.get(&pid).is_none_or(|process| process.threads.iter().all(|&it| it == tid))
    }

    pub fn has_exited(&self, pid: Pid, tid: Pid) -> bool {
        self.by_pid.get(&pid).is_some_and(|process| pid != tid && !process.threads.contains(&tid))
    }

    pub fn with_copied_code(&self) -> impl Iterator<Item = Pid> {
        self.by_pid.values().filter(|it| it.space.has_copied_code()).map(|it| it.pid)
    }

    /// Returns the processes whose containers have got their names since the last call.
    pub fn learn_container_names(&mut self, time: Nanos) -> impl Iterator<Item = &Process> {
        self.by_pid.values_mut().filter_map(move |it| it.learn_container_name(time).then_some(&*it))
    }

    pub fn count(&self) -> usize {
        self.by_pid.len()
    }

    pub fn any_alive(&self) -> bool {
        self.by_pid.values().any(|process| process.exited_at.is_none())
    }

    pub fn living(&self) -> Vec<Pid> {
        let living = self.by_pid.iter().filter(|(_, it)| it.exited_at.is_none() && !it.is_launcher);
        living.map(|(&pid, _)| pid).collect()
    }

    /// The last events before an overflow can begin a thread whose exit is among those lost.
    /// Returns the processes that turn out to have exited.
    pub fn notice_missed_exits(&mut self, time: Nanos) -> Vec<Pid> {
        let mut exited = Vec::new();
        if self.lost_at.take_if(|lost_at| time > *lost_at).is_none() {
            return exited;
        }
        for (&pid, process) in self.by_pid.iter_mut().filter(|(_, it)| it.exited_at.is_none()) {
            let live = FxHashSet::from_iter(self.files.host.live_threads(pid));
            process.threads.retain(|tid| live.contains(tid));
            process.exited_at = live.is_empty().then_some(time);
            exited.extend(live.is_empty().then_some(pid));
        }
        exited
    }

    pub fn forget_dead(&mut self, time: Nanos) -> Vec<Pid> {
        // `/proc` is asked too, because freeing a large address space can take far longer.
        let is_gone = |pid: &Pid, process: &mut Process| {
            process.exited_at.is_some_and(|exit| time - exit > KEPT_AFTER_EXIT)
                && (process.unopened.is_some() || self.files.host.live_threads(*pid).is_empty())
        };
        let mut dead = std::mem::take(&mut self.vanished);
        dead.retain(|pid| !self.by_pid.contains_key(pid));
        dead.extend(self.by_pid.extract_if(is_gone).map(|(pid, _)| pid));
        dead
    }
}
