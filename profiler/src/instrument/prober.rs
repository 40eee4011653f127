//! Takes specs, finds their code, and hands over what the kernel has counted.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use rustc_hash::FxHashSet;
use tracing::warn;

use super::diagnosis::{explain, is_of_graphics, may_bring_more};
use super::inlining::inlined_calls;
use super::loader_paths::Surroundings;
use super::members::{Changes, Code, Members};
use super::placement::Placement;
use super::plan::ProbeSpec;
use super::request::Request;
use super::symbols::Symbols;
use crate::binary::CodeFile;
use crate::capture::probes::{NewHits, ProbeProgram};
use crate::capture::{Event, EventKind, now};
use crate::ctl::{Error, ErrorKind};
use crate::log::SaidOnce;
use crate::model::{Nanos, Pid};
use crate::resolve::{ProbeNews, Totals};

/// How long the resolver may take to catch up with a question.
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Prober {
    members: Members,
    /// This is `None` until the first spec is added.
    placement: Option<Placement>,
    news: Sender<ProbeNews>,
    /// While this is false, nobody need pass on events.
    is_active: Arc<AtomicBool>,
    has_begun: bool,
    /// The process that will launch a command, and the command.
    launch: Option<(Pid, Vec<OsString>)>,
    requests_made: u64,
    counted_until: Nanos,
    /// The probes that have been hit.
    called: FxHashSet<u32>,
    notes: SaidOnce,
}

impl Prober {
    pub fn new(
        members: Members,
        launch: Option<(Pid, Vec<OsString>)>,
        news: Sender<ProbeNews>,
        is_active: Arc<AtomicBool>,
    ) -> Self {
        let (placement, has_begun, requests_made, counted_until) = Default::default();
        Self {
            members,
            placement,
            news,
            is_active,
            has_begun,
            launch,
            requests_made,
            counted_until,
            called: FxHashSet::default(),
            notes: SaidOnce::default(),
        }
    }

    pub fn begin(&mut self) {
        (self.has_begun, self.counted_until) = (true, now());
        if let Some(placement) = &mut self.placement {
            placement.has_begun = true;
            placement.elect();
        }
    }

    pub fn request(&self, number: u64) -> Option<&Request> {
        self.placement.as_ref()?.requests.iter().find(|(it, _)| *it == number).map(|(_, it)| it)
    }

    /// Returns the request's number, and what the user should know. With `may_wait`, a name that is
    /// not found is waited for if the target could still load it.
    pub fn add(&mut self, spec: ProbeSpec, may_wait: bool) -> Result<(u64, Vec<String>), Error> {
        self.activate(&spec)?;
        let mut request = Request::new(spec.clone(), self.expect_library(&spec).map(|it| it.id));
        let Some(placement) = &mut self.placement else { unreachable!("it was just loaded") };
        let outcome = placement.fulfil(&mut request, &self.members);
        let mut notes = std::mem::take(&mut placement.notes);
        let outcome = outcome.and_then(|()| self.check_found(&request, may_wait));
        if outcome.is_err() {
            self.placement
                .iter_mut()
                .for_each(|it| it.uproot(std::mem::take(&mut request.plantings)));
            self.rest_if_idle();
        }
        notes.extend(outcome?);

        self.warn_of_inlining(&request);
        self.requests_made += 1;
        if let Some(placement) = &mut self.placement {
            placement.requests.push((self.requests_made, request));
            placement.elect();
        }
        Ok((self.requests_made, notes))
    }

    /// Has a spec's probes on for a moment before the recording, and returns their hits.
    pub fn try_out(&mut self, spec: ProbeSpec, length: Duration) -> Result<Vec<NewHits>, Error> {
        let (number, _) = self.add(spec, true)?;
        let Some(placement) = &mut self.placement else { unreachable!("it was just loaded") };
        // So far they are of rprof's own calibration.
        placement.program.counts.read();
        for has_begun in [true, false] {
            placement.has_begun = has_begun;
            placement.elect();
            std::thread::sleep(if has_begun { length } else { Duration::ZERO });
        }
        let hits = placement.program.counts.read();
        self.remove(number);
        Ok(hits)
    }

    /// The program of the command that is to be launched, until a spec has been added.
    pub fn launched_program(&self) -> Option<CodeFile> {
        let (launcher, command) = self.launch.as_ref()?;
        Surroundings::of(*launcher)?.files_of_command(command).into_iter().next()
    }

    fn activate(&mut self, spec: &ProbeSpec) -> Result<(), Error> {
        if self.placement.is_none() {
            let program = ProbeProgram::load(self.members.shared_maps()).map_err(|cause| {
                Error::new(
                    ErrorKind::NotSupported,
                    format!("cannot {spec}: not supported here: {cause}"),
                )
            })?;
            self.placement = Some(Placement::new(program, self.news.clone(), self.has_begun));
        }
        // Events first and /proc second: a change in between is seen twice rather than never.
        if !self.is_active.swap(true, Ordering::SeqCst) {
            self.counted_until = now();
            self.members.adopt(false, None);
        }
        if let Some((launcher, command)) = self.launch.take() {
            let files = Surroundings::of(launcher).map(|it| it.files_of_command(&command));
            self.members
                .expected
                .extend(files.into_iter().flatten().filter_map(|it| Code::of(it.into())));
        }
        Ok(())
    }

    fn rest_if_idle(&mut self) {
        if self.placement.as_ref().is_none_or(|it| it.requests.is_empty()) {
            self.is_active.store(false, Ordering::SeqCst);
            self.members.by_pid.clear();
            self.members.expected.clear();
        }
    }

    /// Finds a `LIBRARY` that is given by its path, or that has not been loaded yet.
    fn expect_library(&mut self, spec: &ProbeSpec) -> Option<Code> {
        let known = self.members.all_code();
        let library = match spec {
            ProbeSpec::Cuda(library) => library.as_deref()?,
            _ => Path::new(spec.pattern()?.library.as_ref()?),
        };
        if known.iter().any(|code| spec.pattern().is_some_and(|it| it.is_for(&code.file.path))) {
            return None;
        }
        let own = Surroundings::of(Pid(std::process::id()));
        let target = self.members.by_pid.keys().min().and_then(|&pid| Surroundings::of(pid));
        let program = known.first().map(|code| &*code.file);
        let find = |around: &Surroundings| {
            let names = [
                library.into(),
                format!("{}.so", library.display()).into(),
                PathBuf::from(format!("lib{}.so", library.display())),
            ];
            names.iter().find_map(|name| around.library(name, program))
        };
        let mut places =
            if library.iter().count() > 1 { [own, target] } else { [target, own] }.into_iter();
        let code = Code::of(places.find_map(|it| find(&it?))?.into())?;
        Some(self.members.expected.push_mut(code).clone())
    }

    fn searched(&self, request: &Request) -> Vec<Arc<CodeFile>> {
        let named = self.members.all_code().into_iter().filter(|code| request.names_file(code));
        named.map(|code| code.file).collect()
    }

    fn check_found(&self, request: &Request, may_wait: bool) -> Result<Option<String>, Error> {
        if request.matches > 0 {
            return Ok(None);
        }
        let files = self.searched(request);
        let error = explain(&request.spec, &request.spec, &files);
        if let ProbeSpec::Heap(_) = request.spec {
            return Ok(Some(format!("warning: {error}. Only its mappings are recorded")));
        }
        let waits = match request.spec.pattern() {
            _ if error.kind() == ErrorKind::Inlined => false,
            Some(pattern) if pattern.library.is_some() => files.is_empty(),
            Some(_) if !may_wait => false,
            _ => files.is_empty() || self.members.is_open() || may_bring_more(&files),
        };
        match waits {
            // Nearly every game loads its graphics library after its start.
            true if matches!(&request.spec, ProbeSpec::FrameAt(it) if is_of_graphics(&it.name))
                && self.members.by_pid.is_empty() =>
            {
                Ok(None)
            }
            true => Ok(Some(format!(
                "warning: for now, {error}. Waiting for code that is loaded later"
            ))),
            false => Err(error),
        }
    }

    /// Warns if the function is inlined too. A thread does it, as it reads all of a file's DWARF.
    fn warn_of_inlining(&self, request: &Request) {
        let Some(pattern) = request.spec.pattern().filter(|it| !it.is_glob()).cloned() else {
            return;
        };
        let wanted = request.plantings.iter().filter(|it| it.is_wanted_itself());
        let files = Vec::from_iter(wanted.map(|it| Arc::clone(&it.code.file)));
        let _ = std::thread::Builder::new().spawn(move || {
            let counts = files.iter().filter_map(|file| inlined_calls(&Symbols::of(file)?, &pattern));
            match counts.sum() {
                0_usize => {}
                1 => warn!("warning: `{pattern}` is also inlined in one place, where it passes no probe"),
                count => warn!("warning: `{pattern}` is also inlined in {count} places, where it passes no probe"),
            }
        });
    }

    /// Removes a request, and returns once its breakpoints are out.
    pub fn remove(&mut self, number: u64) {
        self.placement.iter_mut().for_each(|placement| placement.withdraw(number));
        self.read_counts();
        self.rest_if_idle();
    }

    /// Gives probes to rprof's child, which is waiting to become the command.
    pub fn take_in_launched(&mut self, pid: Pid) {
        self.launch = None;
        if self.is_active() {
            self.members.add_launched(pid);
            self.follow(&Changes { changed: [pid].into_iter().collect(), ..Changes::default() });
        }
    }

    pub fn observe(&mut self, events: &[Event]) {
        let Some(placement) = self.placement.as_mut().filter(|it| !it.requests.is_empty()) else {
            return;
        };
        let changes = self.members.observe(events);
        placement.follow(&changes, &mut self.members);
        for event in events {
            match &event.kind {
                &EventKind::Exited { pid, tid } => {
                    _ = placement.program.counts.ended_threads.insert((pid, tid))
                }
                EventKind::Hit(hit) => {
                    let (hit, members) = (hit.header, &self.members);
                    placement.add_caller(
                        (hit.probe, hit.action),
                        (Pid(hit.pid), hit.return_address),
                        members,
                    );
                }
                _ => {}
            }
        }
        self.say_notes();
    }

    fn follow(&mut self, changes: &Changes) {
        self.placement.iter_mut().for_each(|it| it.follow(changes, &mut self.members));
        self.say_notes();
    }

    fn say_notes(&mut self) {
        for note in self.placement.iter_mut().flat_map(|it| std::mem::take(&mut it.notes)) {
            self.notes.warn(note);
        }
    }

    pub fn is_active(&self) -> bool {
        self.is_active.load(Ordering::SeqCst)
    }

    /// Looks for debuggers and overwritten files. Call it every few milliseconds while active.
    pub fn guard(&mut self) {
        self.placement.iter_mut().for_each(|it| it.guard(&mut self.members));
        self.say_notes();
    }

    /// Reads the counts, and notices processes that came or went. Call it a few times a second.
    pub fn tend(&mut self) {
        if self.is_active() {
            self.read_counts();
            let changes = self.members.sweep(self.counted_until);
            self.placement.iter_mut().for_each(|it| it.follow_vulkan(&self.members));
            self.follow(&changes);
        }
    }

    fn read_counts(&mut self) {
        if let Some(placement) = &mut self.placement {
            let (hits, end) = (placement.program.counts.read(), now());
            self.called.extend(hits.iter().map(|it| it.probe));
            let start = std::mem::replace(&mut self.counted_until, end);
            let _ = self.news.send(ProbeNews::Counted { start, end, hits });
        }
    }

    /// Returns the totals up to now, or `None` once the recording has ended.
    pub fn totals(&mut self) -> Option<Totals> {
        self.read_counts();
        let (reply, answer) = mpsc::channel();
        self.news.send(ProbeNews::Question(now(), reply)).ok()?;
        answer.recv_timeout(PATIENCE).ok()
    }

    /// Switches everything off. Returns an error for each of `numbers` that never matched anything.
    pub fn finish(mut self, numbers: &[u64]) -> Vec<Error> {
        if let Some(placement) = &mut self.placement {
            placement.has_begun = false;
            placement.elect();
        }
        self.read_counts();
        let requests = || numbers.iter().filter_map(|&it| self.request(it));
        for request in requests().filter(|it| it.matches > 0) {
            let mut plants = request.plantings.iter().flat_map(|it| &it.plants);
            if let ProbeSpec::FrameAt(pattern) = &request.spec
                && !plants.any(|it| self.called.contains(&it.id))
            {
                warn!("warning: `{pattern}` was never called, so there are no frames");
            }
        }
        let unmet =
            requests().filter(|it| it.matches == 0 && !matches!(it.spec, ProbeSpec::Heap(_)));
        unmet
            .map(|request| explain(&request.spec, &request.spec, &self.searched(request)))
            .collect()
    }
}
