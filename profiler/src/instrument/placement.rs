//! Keeps the probes of every spec in every file and process of the target.

use std::sync::Arc;
use std::sync::mpsc::Sender;

use rustc_hash::{FxHashMap, FxHashSet};

use super::debuggers::Debuggers;
use super::members::{Changes, Code, FileId, Member, Members};
use super::plan::{self, Plan, ProbeSpec};
use super::planting::Planting;
use super::request::Request;
use crate::capture::probes::{Link, ProbeProgram, Reach};
use crate::capture::{CaptureError, now, snapshot};
use crate::ctl::{Error, ErrorKind};
use crate::model::{Nanos, Pid, ProbeKind};
use crate::order::SortRows;
use crate::resolve::{Probe, ProbeNews, Role};
use crate::text::grouped;

/// The most functions that one spec may match. The limit is lower without multi-uprobe links, where
/// each breakpoint takes a tenth of a second to remove.
const MAX_FUNCTIONS: usize = 1000;
const MAX_FUNCTIONS_ONE_BY_ONE: usize = 50;

pub struct Placement {
    pub program: ProbeProgram,
    /// The requests, each with the number that it was given.
    pub requests: Vec<(u64, Request)>,
    /// What the resolver has been told of each probe: its definition, and whether it is on.
    probes: Vec<(Probe, bool)>,
    ids: FxHashMap<(Arc<str>, ProbeKind, Role), u32>,
    news: Sender<ProbeNews>,
    /// Nothing is switched on before the recording begins.
    pub has_begun: bool,
    /// Messages that are waiting to be shown to the user.
    pub notes: Vec<String>,
    debuggers: Debuggers,
    /// The debugged processes whose gap has been reported.
    interrupted: FxHashSet<Pid>,
}

impl Placement {
    pub fn new(program: ProbeProgram, news: Sender<ProbeNews>, has_begun: bool) -> Self {
        let (requests, probes, ids, notes, debuggers, interrupted) = Default::default();
        Self { program, requests, probes, ids, news, has_begun, notes, debuggers, interrupted }
    }

    fn tell(&self, news: ProbeNews) {
        let _ = self.news.send(news);
    }

    fn id_of(&mut self, probe: &Probe) -> u32 {
        *self.ids.entry((Arc::clone(&probe.name), probe.kind, probe.role)).or_insert_with(|| {
            let _ = self.news.send(ProbeNews::Defined(probe.clone()));
            self.probes.push((probe.clone(), false));
            self.probes.len() as u32 - 1
        })
    }

    /// Attaches all that a new request matches. The probes are off until [`Placement::elect`].
    pub fn fulfil(&mut self, request: &mut Request, members: &Members) -> Result<(), Error> {
        // Interrupted processes are left to `guard`, which restores probes when a debugger leaves.
        let unchecked = members.by_pid.keys().filter(|pid| !self.interrupted.contains(pid));
        unchecked.for_each(|&pid| _ = self.debuggers.check(pid));
        let refused = self.examine(request, &members.all_code(), members)?;
        if let Some((name, why)) = refused.first().filter(|_| request.names.is_empty()) {
            let is_plain = request.spec.pattern().is_some_and(|it| it.name == *name);
            return Err(request.unsupported(if is_plain {
                why.to_string()
            } else {
                format!("{name}: {why}")
            }));
        }
        self.note_refusals(&refused);
        self.note_namesakes(request);
        let mut pids = members.by_pid.keys().map(|&pid| Some(pid)).chain([None]);
        pids.try_for_each(|pid| self.cover(request, pid, members))
    }

    /// Warns if a name is probed in more than one library, because figures are kept by name.
    fn note_namesakes(&mut self, request: &Request) {
        let library = |it: &Request| it.spec.pattern().map(|it| it.library.clone());
        let others = self
            .requests
            .iter()
            .filter(|(_, it)| library(it).zip(library(request)).is_some_and(|(a, b)| a != b));
        let mut names = others.flat_map(|(_, it)| &it.names);
        self.notes.extend(names.find(|&name| request.names.contains(name)).map(|name| {
            format!(
                "warning: the figures of {name} are sums over every library in which it is probed"
            )
        }));
    }

    fn note_refusals(&mut self, refused: &[(String, &str)]) {
        if let Some((name, why)) = refused.first() {
            let others =
                Some(refused.len() - 1).filter(|&it| it > 0).map(|it| format!(" and {it} more"));
            self.notes
                .push(format!("warning: left out {name}{}: {why}", others.unwrap_or_default()));
        }
    }

    /// Plans for the files that the request has not seen. Returns what it cannot probe.
    fn examine(
        &mut self,
        request: &mut Request,
        files: &[Code],
        members: &Members,
    ) -> Result<Vec<(String, &'static str)>, Error> {
        let limit =
            if self.program.has_multi_links { MAX_FUNCTIONS } else { MAX_FUNCTIONS_ONE_BY_ONE };
        let (mut plans, mut matches) = (Vec::new(), request.matches);
        for code in files {
            if request.examined.insert(code.id) {
                let plan = request.plan_for(code, limit.saturating_sub(matches));
                matches += plan.matches;
                plans.push((code, plan));
            }
        }
        if matches > limit && request.spec.pattern().is_some() {
            let cause = format!(
                "it matches {} functions, and the limit is {}; narrow it",
                grouped(matches as u64),
                grouped(limit as u64)
            );
            return Err(request.refusal(ErrorKind::TooMany, cause));
        }
        request.matches = matches;
        let mut refused = Vec::new();
        for (code, mut plan) in plans {
            refused.append(&mut plan.refused);
            self.notes.append(&mut plan.notes);
            let is_wide = plan.matches > 0
                && !self.is_debugged(code, members)
                && (members.is_whole_machine() || members.has_to_itself(code));
            let planting = self.plant(code, plan, is_wide).map_err(|it| request.unsupported(it))?;
            let own = planting.plants.iter().filter(|plant| plant.probe.kind != ProbeKind::Support);
            request.names.extend(own.map(|plant| Arc::clone(&plant.probe.name)));
            request.plantings.extend(Some(planting).filter(|it| !it.plants.is_empty()));
        }
        Ok(refused)
    }

    fn plant(&mut self, code: &Code, plan: Plan, is_wide: bool) -> Result<Planting, CaptureError> {
        let mut planting = Planting::new(code.clone(), is_wide);
        for planned in plan.planned {
            planting.add(self.id_of(&planned.probe), planned, &mut self.program)?;
        }
        Ok(planting)
    }

    /// Opens the links that a process lacks or, without a pid, those that serve every process.
    fn cover(
        &self,
        request: &mut Request,
        pid: Option<Pid>,
        members: &Members,
    ) -> Result<(), Error> {
        let mapped = pid.and_then(|pid| members.by_pid.get(&pid)).map_or(&[][..], |it| &it.mapped);
        let has =
            |it: &Planting| members.expected.iter().chain(mapped).any(|own| own.id == it.code.id);
        let is_concerned = request.plantings.iter().any(|it| has(it) && it.is_wanted_itself());
        for at in 0..request.plantings.len() {
            let planting = &mut request.plantings[at];
            let reach = match pid {
                _ if planting.is_wide => Some(Reach::Everyone),
                Some(pid) if self.debuggers.debugged.contains(&pid) => continue,
                Some(pid) if is_concerned && has(planting) => members.reach(pid),
                _ => continue,
            };
            let pid = pid.unwrap_or_default();
            match reach.map(|reach| planting.cover(reach, &self.program)) {
                Some(Err(error)) if error.raw_os_error() != Some(libc::ESRCH) => {
                    let file = planting.code.file.path.display().to_string();
                    return Err(request
                        .unsupported(format!("the kernel refused a uprobe in {file}: {error}")));
                }
                None if planting.is_wanted_itself()
                    && snapshot::live_threads(pid).iter().any(|&it| it != pid) =>
                {
                    return Err(
                        request.unsupported(format!("the main thread of pid {pid} has exited"))
                    );
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Where several specs have probes in one function, only one's are on, so a call counts once.
    /// A timer counts too, so it goes first; and then the newest, which may be replacing another.
    pub fn elect(&mut self) {
        let mut plants = Vec::new();
        for planting in self.requests.iter_mut().flat_map(|(_, request)| &mut request.plantings) {
            let file = planting.code.id;
            plants.extend(planting.plants.iter_mut().map(|plant| (file, plant)));
        }
        plants.reverse();
        plants.sort_rows_by_key(|(_, plant)| plant.probe.kind != ProbeKind::Time);
        let (mut taken, mut on) = (FxHashSet::default(), FxHashSet::default());
        let mut changes = Vec::new();
        for (file, plant) in plants {
            let rival = (file, plant.address, plant.probe.role, Arc::clone(&plant.probe.name));
            let is_on = self.has_begun && (plant.address.is_none() || taken.insert(rival));
            on.extend(is_on.then_some(plant.id));
            if std::mem::replace(&mut plant.is_on, is_on) != is_on {
                changes.push(((file.inode, plant.address, is_on), &plant.sites));
            }
        }
        // Each function changes hands in an instant. Its exits come on before its entry.
        changes.sort_rows_by_key(|(order, _)| *order);
        for ((.., is_on), sites) in changes {
            sites.iter().rev().for_each(|&site| self.program.switch(site, is_on));
        }
        for (id, (_, was_on)) in (0..).zip(&mut self.probes) {
            if std::mem::replace(was_on, on.contains(&id)) != *was_on {
                let _ = self.news.send(if *was_on {
                    ProbeNews::On(id)
                } else {
                    ProbeNews::Off(id, now())
                });
            }
        }
    }

    /// Removes a request, and returns once its breakpoints are out.
    pub fn withdraw(&mut self, number: u64) {
        let gone = Vec::from_iter(self.requests.extract_if(.., |(it, _)| *it == number));
        self.uproot(gone.into_iter().flat_map(|(_, request)| request.plantings).collect());
    }

    pub fn uproot(&mut self, mut plantings: Vec<Planting>) {
        let plants = plantings.iter().flat_map(|it| &it.plants);
        let sites = Vec::from_iter(plants.flat_map(|plant| plant.sites.iter().copied()));
        sites.iter().for_each(|&site| self.program.switch(site, false));
        self.elect();
        Link::close_all(plantings.iter_mut().flat_map(Planting::take_links).collect());
        self.program.free_sites.extend(sites);
    }

    /// Follows the target's new processes and files.
    pub fn follow(&mut self, changes: &Changes, members: &mut Members) {
        // This comes first, or a new probe would share the kernel's copy of an old instruction.
        let changed = self.uproot_overwritten(members);
        if !changed.is_empty() {
            self.apply(&Changes { changed, ..Changes::default() }, members);
        }
        self.apply(changes, members);
    }

    /// The kernel keeps a probe at its offset in the file, whatever is written there. Returns the
    /// processes that had the old code.
    fn uproot_overwritten(&mut self, members: &mut Members) -> FxHashSet<Pid> {
        let plantings = self.requests.iter_mut().map(|(_, request)| &mut request.plantings);
        let stale = Vec::from_iter(
            plantings.flat_map(|it| it.extract_if(.., |it| it.code.is_overwritten())),
        );
        let files =
            FxHashMap::from_iter(stale.iter().map(|it| (it.code.id, it.code.file.path.clone())));
        if !stale.is_empty() {
            self.uproot(stale);
        }
        for path in files.values() {
            self.tell(ProbeNews::Late);
            self.notes.push(format!(
                "warning: {} was overwritten, so its probes were taken out; calls made just then may be miscounted",
                path.display()
            ));
        }
        files.into_keys().flat_map(|file| members.forget(file)).collect()
    }

    fn apply(&mut self, changes: &Changes, members: &mut Members) {
        let (mut requests, mut is_late, mut replaced) =
            (std::mem::take(&mut self.requests), FxHashSet::default(), Vec::new());
        let sites_before = self.program.sites_added;
        changes.gone.iter().for_each(|pid| _ = self.debuggers.debugged.remove(pid));
        changes.changed.iter().for_each(|&pid| _ = self.debuggers.check(pid));
        for (_, request) in &mut requests {
            for planting in &mut request.plantings {
                changes.gone.iter().for_each(|&pid| _ = planting.release(pid));
                // A perf event ends with the thread that it was opened for.
                let ended = changes.beheaded.iter().filter(|_| !self.program.has_multi_links);
                is_late.extend(ended.filter(|&&pid| !planting.release(pid).is_empty()));
            }
            let is_shared = |it: &mut Planting| {
                it.is_wide
                    && (changes.mapped_outside.contains(&it.code.id.inode)
                        || self.is_debugged(&it.code, members))
            };
            for shared in Vec::from_iter(request.plantings.extract_if(.., is_shared)) {
                let narrow =
                    self.plant(&shared.code, request.plan_for(&shared.code, usize::MAX), false);
                request.plantings.extend(narrow);
                members.by_pid.keys().for_each(|&pid| self.cover_or_note(request, pid, members));
                replaced.push(shared);
            }
            for (&pid, member) in
                changes.changed.iter().filter_map(|it| members.by_pid.get_key_value(it))
            {
                match self.examine(request, &member.mapped, members) {
                    Ok(refused) => self.note_refusals(&refused),
                    Err(error) => self.notes.push(format!("warning: in a new file, {error}")),
                }
                self.cover_or_note(request, pid, members);
                // Frames that start late are whole all the same.
                let can_miss = !matches!(request.spec, ProbeSpec::FrameAt(_));
                let missed = |&(id, since): &(FileId, Nanos)| {
                    let mut own = request.plantings.iter().filter(|it| it.code.id == id);
                    own.any(|it| it.is_wanted_itself() && !it.covered(pid, since))
                };
                is_late.extend((can_miss && member.new.iter().any(missed)).then_some(pid));
            }
        }
        self.requests = requests;
        if self.program.sites_added > sites_before {
            self.uproot(replaced);
        }
        changes
            .changed
            .iter()
            .for_each(|pid| _ = members.by_pid.get_mut(pid).map(|it| it.new.clear()));
        is_late.retain(|pid| !self.debuggers.debugged.contains(pid));
        is_late.iter().for_each(|_| self.tell(ProbeNews::Late));
        self.leave_debugged(members);
    }

    /// Looks for what makes a probe unsafe, and of which no event tells.
    pub fn guard(&mut self, members: &mut Members) {
        let requests = &self.requests;
        let changed = self.debuggers.take_turn(|| {
            let probed = members.by_pid.iter().filter(|(_, it)| has_probes(requests, it));
            probed.map(|(&pid, _)| pid).collect()
        });
        self.follow(&Changes { changed, ..Changes::default() }, members);
    }

    fn is_debugged(&self, code: &Code, members: &Members) -> bool {
        let mut debugged = self.debuggers.debugged.iter().filter_map(|it| members.by_pid.get(it));
        debugged.any(|member| member.maps(code.id))
    }

    /// Takes the probes out of each process that a debugger holds, and reports the gap once.
    fn leave_debugged(&mut self, members: &Members) {
        self.interrupted.retain(|pid| self.debuggers.debugged.contains(pid));
        for &pid in &self.debuggers.debugged {
            let plantings = self.requests.iter_mut().flat_map(|(_, it)| &mut it.plantings);
            Link::close_all(plantings.flat_map(|it| it.release(pid)).collect());
            if members.by_pid.get(&pid).is_some_and(|it| has_probes(&self.requests, it))
                && self.interrupted.insert(pid)
            {
                self.tell(ProbeNews::Interrupted(pid, now()));
                self.notes.push(format!(
                    "warning: a debugger is attached to pid {pid}, which has no probes until it leaves"
                ));
            }
        }
    }

    fn cover_or_note(&mut self, request: &mut Request, pid: Pid, members: &Members) {
        let failure = self.cover(request, Some(pid), members).err();
        self.notes.extend(failure.map(|error| format!("warning: {error}")));
    }

    /// Probes a place that a timed function has been seen to return to.
    pub fn add_caller(
        &mut self,
        (id, action): (u32, u32),
        (pid, address): (Pid, u64),
        members: &Members,
    ) {
        let (Some((code, address)), Some((probe, _))) =
            (members.locate(pid, address), self.probes.get(id as usize))
        else {
            return;
        };
        let (probe, mut requests) = (probe.clone(), std::mem::take(&mut self.requests));
        for (_, request) in &mut requests {
            if !matches!(request.spec, ProbeSpec::Time(..)) || !request.names.contains(&probe.name)
            {
                continue;
            }
            let planting = request.planting_in(&code);
            if planting.callers.insert((id, address))
                && let Some(point) =
                    code.file.image().and_then(|it| plan::return_point(it, address, action))
            {
                let _ = planting.add_points((id, probe.clone()), None, &[point], &mut self.program);
            }
            self.cover_or_note(request, pid, members);
        }
        self.requests = requests;
        self.elect();
    }

    /// Ends frames also at the functions that Vulkan's loader hands out in place of its own.
    pub fn follow_vulkan(&mut self, members: &Members) {
        let mut requests = std::mem::take(&mut self.requests);
        let sites_before = self.program.sites_added;
        for (_, request) in &mut requests {
            let ProbeSpec::FrameAt(pattern) = request.spec.clone() else { continue };
            for (pid, code, address) in request.vulkan.look(&request.plantings, members) {
                let planting = request.planting_in(&code);
                if !planting.plants.iter().any(|it| it.address == Some(address))
                    && let Some(planned) =
                        code.file.image().and_then(|it| plan::frames::at(&pattern, it, address))
                {
                    let _ = planting.add(self.id_of(&planned.probe), planned, &mut self.program);
                }
                self.cover_or_note(request, pid, members);
            }
        }
        self.requests = requests;
        if self.program.sites_added > sites_before {
            self.elect();
        }
    }
}

fn has_probes(requests: &[(u64, Request)], member: &Member) -> bool {
    let mut plantings = requests.iter().flat_map(|(_, request)| &request.plantings);
    plantings.any(|it| member.maps(it.code.id) && (it.is_wide || it.is_wanted_itself()))
}
