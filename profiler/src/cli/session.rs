//! What `record` and `live` share: a recorder, and the command that it may have launched.

use std::os::unix::ffi::OsStrExt;

use anyhow::Result;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::args::{CaptureArgs, TargetArgs};
use super::launch::Launched;
use super::wake::{Wake, Wakes};
use super::{say, sudo};
use crate::capture::{CaptureError, Target, machine, snapshot};
use crate::credentials::Credentials;
use crate::model::{Pid, Profile};
use crate::recorder::{Recorder, Settings};
use crate::text;

pub struct Session {
    pub recorder: Recorder,
    pub wakes: Wakes,
    /// Also when the unprivileged half of `--sudo` launched it.
    pub command_pid: Option<Pid>,
    command: Option<Launched>,
}

/// What is left when recording has stopped.
pub struct Aftermath {
    pub wakes: Wakes,
    command: Option<Launched>,
}

/// Checks what can be checked without privilege.
pub fn plan(target: &TargetArgs, capture: &CaptureArgs) -> Result<Settings, CaptureError> {
    machine::check_frequency(capture.frequency)?;
    let (target, description) = choose_target(target, capture)?;
    let CaptureArgs { frequency, off_cpu, carrier, .. } = *capture;
    let (duration, watcher, forget_every) = (None, None, None);
    Ok(Settings {
        target,
        description,
        frequency,
        duration,
        off_cpu,
        carrier,
        watcher,
        forget_every,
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
        machine::check_privilege()?;
        machine::check_kernel()?;
        let file_limit = raise_file_limit();
        let wakes = Wakes::listen()?;
        let (wake, announcement) = (wakes.waker(), opening_line(&settings));
        let recorder = Recorder::start(settings, on_chunk, move || wake(Wake::RecordingEnded))?;
        if target.command.is_empty() {
            say(announcement);
        }
        on_start();

        let mut session = Self { recorder, wakes, command_pid: None, command: None };
        if capture.capture_for.is_some() {
            session.command_pid = sudo::let_launcher_start(&session.wakes);
            return Ok(session.command_pid.map(|_| session));
        } else if !target.command.is_empty() {
            let caller = Credentials::of_sudo_caller();
            let launched =
                Launched::spawn(&target.command, caller.as_ref(), file_limit, &session.wakes)?;
            session.command_pid = Some(session.command.insert(launched).pid);
        }
        Ok(Some(session))
    }

    pub fn observe(&mut self, ending: Wake) {
        self.command.iter_mut().for_each(|command| command.observe(ending));
    }

    pub fn stop(self) -> (Profile, Aftermath) {
        (self.recorder.stop(), Aftermath { wakes: self.wakes, command: self.command })
    }
}

impl Aftermath {
    /// Waits for the command, if there is one.
    pub fn status(self) -> u8 {
        self.command.map_or(0, |command| command.wait(&self.wakes))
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
    } else if !target.command.is_empty() {
        let words: Vec<String> =
            target.command.iter().map(|word| text::from_bytes(word.as_bytes())).collect();
        let launcher = capture.capture_for.unwrap_or(Pid(std::process::id()));
        (Target::LaunchedBy(launcher), words.join(" "))
    } else {
        (Target::Everything, "the whole machine".into())
    })
}

fn opening_line(settings: &Settings) -> String {
    let until = match settings.duration {
        Some(duration) => format!("for {}", humantime::format_duration(duration)),
        None => "until Ctrl-C".into(),
    };
    format!("Recording {} at {} Hz {until}", settings.description, settings.frequency)
}

/// Every mapped file stays open. Returns the limit as it was.
fn raise_file_limit() -> Rlimit {
    let limit = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
    limit
}
