//! What `record` and `live` share: a recorder, and the command that it may have launched.

use std::os::unix::ffi::OsStrExt;

use anyhow::{Result, bail};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tracing::{info, warn};

use super::args::{CaptureArgs, TargetArgs};
use super::launch::Launched;
use super::wake::{Wake, Wakes};
use super::{injection, sudo};
use crate::capture::{
    Cadence, CaptureError, Engine, Method, NamePattern, Target, Trigger, machine, snapshot,
};
use crate::ctl::socket::Socket;
use crate::instrument::{HeapProbes, ProbeSettings, ProbeSpec};
use crate::model::{Pid, Profile, Samples};
use crate::recorder::{Policy, Recorded, Recorder, Settings};
use crate::system::credentials::Credentials;
use crate::{ctl, text};

pub struct Session {
    pub recorder: Recorder,
    pub wakes: Wakes,
    /// Also when the unprivileged half of `--sudo` launched it.
    pub command_pid: Option<Pid>,
    command: Option<Launched>,
    socket: Option<Socket>,
}

/// What is left when recording has stopped.
pub struct Aftermath {
    pub wakes: Wakes,
    command: Option<Launched>,
    unmet: Vec<ctl::Error>,
    had_probes: bool,
}

/// Checks what can be checked without privilege.
pub fn plan(target: &TargetArgs, capture: &CaptureArgs) -> Result<Settings> {
    machine::check_frequency(capture.frequency)?;
    let (mut specs, timer) = (capture.specs.specs(), capture.specs.time_via);
    if capture.gpu.cuda {
        specs.push(ProbeSpec::Cuda(injection::cuda_library(target, capture)?));
    }
    if capture.heap.heap {
        let is_launched = injection::heap_library(target, capture)?.is_some();
        specs.push(ProbeSpec::Heap(HeapProbes {
            is_launched,
            is_forced: capture.heap.heap_force,
            is_trial: false,
        }));
    }
    let probes = ProbeSettings::new(specs, timer, target.command.clone());
    let (target, description) = choose_target(target, capture)?;
    if capture.heap.heap && matches!(target, Target::Everything) {
        bail!(
            "--heap would slow every process on the machine: give a command, -p, --name or --cgroup"
        );
    }
    let CaptureArgs { off_cpu, carrier, .. } = *capture;
    let (duration, watcher, forget_every) = (None, None, None);
    Ok(Settings {
        target,
        description,
        method: Method {
            skipped_walkers: 0,
            engine: Engine::Bpf,
            may_fall_back: false,
            trigger: capture.trigger(),
            off_cpu,
            heap_interval: capture.heap.interval(),
            carrier,
            command_lines: !capture.no_command_lines,
            lists_threads: false,
            has_small_buffers: false,
        },
        policy: Policy::THOROUGH,
        cadence: Cadence::USUAL,
        gpus: capture.gpu.settings(),
        debug_sources: capture.names.sources(),
        duration,
        probes,
        watcher,
        forget_every,
        samples: Samples::Timed,
    })
}

impl Session {
    /// `on_start` is called once sampling has begun, and before a command can print anything.
    /// Returns `None` if the other half of `--sudo` could not launch it, and has said why.
    pub fn start(
        target: &TargetArgs,
        capture: &CaptureArgs,
        settings: Settings,
        on_chunk: impl FnMut(&Profile) + Send + 'static,
        on_start: impl FnOnce(),
    ) -> Result<Option<Self>> {
        let choice = Engine::choose(
            capture.engine,
            capture.needing_bpf(),
            &settings.target,
            settings.method.trigger,
        )?;
        let settings = Settings { method: settings.method.with(choice), ..settings };
        let file_limit = raise_file_limit();
        let wakes = Wakes::listen()?;
        let (wake, announcement) = (wakes.waker(), opening_line(&settings, target));
        let (control, description) =
            (settings.probes.control.executor(), settings.description.clone());
        let recorder = Recorder::start(settings, on_chunk, move || wake(Wake::RecordingEnded))?;
        let socket = Socket::listen(description, control);
        if !target.is_command() {
            socket.iter().for_each(|it| _ = it.targets.set(target.pids.clone()));
            info!("{announcement}");
            target.name.iter().filter_map(NamePattern::notice).for_each(|it| warn!("{it}"));
        }
        if let (Err(cause), Engine::Bpf) = (&socket, choice.engine) {
            warn!("warning: `rprof ctl` cannot reach this run: {cause}");
        }
        on_start();

        let (mut command, mut command_pid) = (None, None);
        let prepare = |pid| {
            if target.is_command() {
                socket.iter().for_each(|it| _ = it.targets.set(vec![pid]));
                recorder.prepare_launched(pid);
            }
        };
        if capture.capture_for.is_some() {
            let Some(pid) = sudo::let_launcher_start(&wakes, prepare) else { return Ok(None) };
            command_pid = Some(pid);
        } else if !target.command.is_empty() {
            let caller = Credentials::of_sudo_caller();
            let variables = injection::variables(target, capture)?;
            let launched =
                Launched::spawn(target, &variables, caller.as_ref(), file_limit, &wakes, prepare)?;
            command_pid = Some(command.insert(launched).pid);
        }
        Ok(Some(Self { recorder, wakes, command_pid, command, socket: socket.ok() }))
    }

    pub fn observe(&mut self, ending: Wake) {
        self.command.iter_mut().for_each(|command| command.observe(ending));
    }

    pub fn stop(self) -> (Profile, Aftermath) {
        drop(self.socket);
        let Recorded { profile, unmet } = self.recorder.stop();
        let had_probes = profile.probe_hits().next().is_some();
        (profile, Aftermath { wakes: self.wakes, command: self.command, unmet, had_probes })
    }
}

impl Aftermath {
    /// Waits for the command, if there is one. A probe that was never found is a failure.
    pub fn status(self) -> u8 {
        self.unmet.iter().for_each(|it| warn!("{it}"));
        let status = self.command.map_or(0, |command| command.wait(&self.wakes));
        if status == 128 + libc::SIGTRAP as u8 && self.had_probes {
            warn!(
                "the command died of SIGTRAP, as one does that copies its own code with probes in it"
            );
        }
        status.max(u8::from(!self.unmet.is_empty()))
    }
}

fn choose_target(
    target: &TargetArgs,
    capture: &CaptureArgs,
) -> Result<(Target, String), CaptureError> {
    Ok(if let Some(path) = &target.cgroup {
        (Target::cgroup(path)?, format!("cgroup {}", path.display()))
    } else if !target.pids.is_empty() {
        let describe =
            |&pid: &Pid| format!("{} (pid {pid})", snapshot::name(pid).unwrap_or_default());
        let names: Vec<String> = target.pids.iter().map(describe).collect();
        (Target::processes(&target.pids)?, names.join(", "))
    } else if let Some(pattern) = &target.name {
        (Target::Named(pattern.clone()), format!("processes named {pattern}"))
    } else if target.is_command() {
        let shown = if capture.no_command_lines { &target.command[..1] } else { &target.command };
        let words: Vec<String> =
            shown.iter().map(|word| text::from_bytes(word.as_bytes())).collect();
        let launcher = capture.capture_for.unwrap_or(Pid(std::process::id()));
        (Target::LaunchedBy(launcher), words.join(" "))
    } else {
        (Target::Everything, "the whole machine".into())
    })
}

fn opening_line(settings: &Settings, target: &TargetArgs) -> String {
    let until = match (settings.duration, target.command.first()) {
        (Some(duration), _) => format!("for {}", humantime::format_duration(duration)),
        (None, Some(program)) => format!("until {} exits", program.display()),
        (None, None) => "until Ctrl-C".into(),
    };
    let rate = match settings.method.trigger {
        Trigger::Clock(frequency) => format!("{frequency} Hz"),
        event => event.event_name(),
    };
    format!("Recording {} at {rate} {until}", settings.description)
}

/// Each CPU, and each process that marks, takes descriptors. Returns the limit as it was.
pub fn raise_file_limit() -> Rlimit {
    let limit = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
    limit
}
