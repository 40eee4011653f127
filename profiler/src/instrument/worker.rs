//! The thread that places probes: what it starts with, and its loop.

use std::ffi::OsString;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};

use tracing::warn;

use super::control::{Control, Job};
use super::ctl_state::CtlState;
use super::heap_trial;
use super::members::{Members, Scope};
use super::plan::{ProbeSpec, Timer};
use super::prober::Prober;
use crate::capture::bpf::SharedMaps;
use crate::capture::{self, Target, now};
use crate::ctl::{Command, Error, ErrorKind, Reply};
use crate::model::Nanos;
use crate::resolve::ProbeNews;

/// How often the kernel's counts go into the recording.
const COUNT_INTERVAL: Nanos = Nanos::from_millis(100);
/// This is well under the time that a debugger takes from attaching to its first breakpoint.
const GUARD_INTERVAL: Nanos = Nanos::from_millis(10);

pub struct ProbeSettings {
    pub specs: Vec<ProbeSpec>,
    pub timer: Timer,
    /// The command to launch, or empty if there is none.
    pub command: Vec<OsString>,
    /// The handle by which other threads reach the one that places probes.
    pub control: Control,
    jobs: Receiver<Job>,
}

impl ProbeSettings {
    pub fn new(specs: Vec<ProbeSpec>, timer: Timer, command: Vec<OsString>) -> Self {
        let (control, jobs) = Control::channel();
        Self { specs, timer, command, control, jobs }
    }
}

pub enum Prepared {
    /// Probes can be used. The first specs are attached, but not yet switched on.
    Able(Box<Worker>),
    WithoutBpf(Receiver<Job>),
}

pub struct Worker {
    prober: Prober,
    ctl_state: CtlState,
    first_requests: Vec<u64>,
    jobs: Receiver<Job>,
}

pub fn prepare(
    settings: ProbeSettings,
    target: &Target,
    shared: Option<Arc<SharedMaps>>,
    news: Sender<ProbeNews>,
) -> Result<Prepared, Error> {
    let ProbeSettings { mut specs, timer, command, control, jobs } = settings;
    let Some(shared) = shared else { return Ok(Prepared::WithoutBpf(jobs)) };
    let (scope, launcher) = match target {
        Target::Everything => (Scope::Everything, None),
        Target::Cgroup(cgroup) => (Scope::Cgroup(cgroup.try_clone()?), None),
        Target::Processes(_) => (Scope::Followed, None),
        Target::Named(_) => (Scope::Named, None),
        &Target::LaunchedBy(launcher) => (Scope::Followed, Some(launcher)),
    };
    let (members, launch) =
        (Members::new(scope, shared, launcher), launcher.map(|it| (it, command)));
    let mut prober = Prober::new(members, launch, news, control.is_active);
    let (mut ctl_state, mut first_requests) = (CtlState::new(timer), Vec::new());
    if let Some(&ProbeSpec::Heap(probes)) = specs.iter().find(|it| matches!(it, ProbeSpec::Heap(_)))
        && !heap_trial::is_to_be_probed(probes, &mut prober)?
    {
        specs.retain(|it| !matches!(it, ProbeSpec::Heap(_)));
    }
    for spec in specs {
        let (request, notes) = prober.add(spec.clone(), true)?;
        notes.iter().for_each(|note| warn!("{note}"));
        ctl_state.adopt(&spec, request);
        first_requests.push(request);
    }
    Ok(Prepared::Able(Worker { prober, ctl_state, first_requests, jobs }.into()))
}

impl Prepared {
    /// Runs until `deadline` or [`Control::stop`]. Its result is the specs that never matched.
    pub fn start(self, deadline: Option<Nanos>) -> JoinHandle<Vec<Error>> {
        let deadline = deadline.unwrap_or(Nanos(u64::MAX));
        match self {
            Self::Able(mut worker) => {
                worker.prober.begin();
                thread::spawn(move || worker.run(deadline))
            }
            Self::WithoutBpf(jobs) => thread::spawn(move || refuse_all(&jobs, deadline)),
        }
    }
}

fn refuse_all(jobs: &Receiver<Job>, deadline: Nanos) -> Vec<Error> {
    const WHY: &str = "counters need eBPF, and this run has the perf engine";
    loop {
        match jobs.recv_timeout((deadline - now()).into()) {
            Ok(Job::Command(Command::Status, reply)) => _ = reply.send(Ok(Reply::default())),
            Ok(Job::Command(_, reply)) => {
                _ = reply.send(Err(Error::new(ErrorKind::NotSupported, WHY)))
            }
            Ok(Job::Events(_) | Job::Launched(..)) => {}
            Ok(Job::Finish(_)) | Err(_) => return Vec::new(),
        }
    }
}

impl Worker {
    fn run(mut self, deadline: Nanos) -> Vec<Error> {
        capture::Priority::lower_niceness();
        let (mut next_count, mut next_guard) = (now() + COUNT_INTERVAL, now());
        while now() < deadline {
            let next =
                if self.prober.is_active() { next_guard.min(next_count) } else { next_count };
            match self.jobs.recv_timeout((next.min(deadline) - now()).into()) {
                Ok(Job::Events(events)) => self.prober.observe(&events),
                Ok(Job::Command(command, reply)) => {
                    let _ = reply.send(self.ctl_state.obey(&command, &mut self.prober));
                }
                Ok(Job::Launched(pid, _done)) => self.prober.take_in_launched(pid),
                Ok(Job::Finish(_done)) => return self.prober.finish(&self.first_requests),
                Err(RecvTimeoutError::Disconnected) => break,
                Err(RecvTimeoutError::Timeout) => {}
            }
            if now() >= next_guard {
                self.prober.guard();
                next_guard = now() + GUARD_INTERVAL;
            }
            if now() >= next_count {
                self.prober.tend();
                next_count = now() + COUNT_INTERVAL;
            }
        }
        self.prober.finish(&self.first_requests)
    }
}
