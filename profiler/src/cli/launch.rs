//! Runs the command to be profiled, as it would have run without rprof.

use std::ffi::OsString;
use std::io::{Read, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode, ExitStatus};
use std::time::Duration;
use std::{io, thread};

use rustix::process::{
    PidfdFlags, Resource, Rlimit, Signal, pidfd_open, pidfd_send_signal, setrlimit,
};
use tracing::info;

use super::args::TargetArgs;
use super::wake::{Wake, Wakes};
use crate::model::Pid;
use crate::system::credentials::Credentials;

#[derive(Debug, thiserror::Error)]
#[error("cannot run {}: {cause}{}", program.display(), self.advice())]
pub struct LaunchError {
    program: OsString,
    cause: io::Error,
    is_under_sudo: bool,
}

impl LaunchError {
    fn advice(&self) -> &'static str {
        let was_searched_for = !self.program.as_encoded_bytes().contains(&b'/');
        if self.is_under_sudo && was_searched_for && self.cause.kind() == io::ErrorKind::NotFound {
            "; sudo replaces your PATH, so leave it out and add --sudo before the `--`"
        } else {
            ""
        }
    }

    /// As a shell's.
    pub fn exit_code(&self) -> ExitCode {
        ExitCode::from(if self.cause.kind() == io::ErrorKind::NotFound { 127 } else { 126 })
    }
}

pub struct Launched {
    pub pid: Pid,
    /// Signals sent through this cannot reach a later process with the same pid.
    handle: Option<OwnedFd>,
    status: Option<ExitStatus>,
    signals_seen: u32,
}

impl Launched {
    /// `file_limit` is the limit on descriptors from before rprof raised its own. The child waits
    /// for `prepare` just before its exec.
    #[expect(unsafe_code, reason = "std cannot set supplementary groups or limits for a child")]
    pub fn spawn(
        target: &TargetArgs,
        variables: &[(&str, OsString)],
        user: Option<&Credentials>,
        file_limit: Rlimit,
        wakes: &Wakes,
        prepare: impl FnOnce(Pid) + Send,
    ) -> Result<Self, LaunchError> {
        let words = &target.command;
        let failed =
            |cause| LaunchError { program: words[0].clone(), cause, is_under_sudo: user.is_some() };
        let (mut parents_end, mut childs_end) = UnixStream::pair().map_err(failed)?;
        let parents_descriptor = parents_end.as_raw_fd();
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).envs(variables.iter().cloned());
        if target.is_stdin_taken {
            command.stdin(std::process::Stdio::null());
        }
        if target.is_stdout_taken {
            command.stdout(io::stderr());
        }
        if let Some(account) = user.and_then(Credentials::account) {
            command.env("HOME", account.dir).env("SHELL", account.shell);
            command.env("USER", &account.name).env("LOGNAME", &account.name);
        }
        let switch_user = user.map(Credentials::switcher);
        let ignored = wakes.were_ignored.clone();
        // SAFETY: the closure makes only system calls, and does not allocate.
        unsafe {
            command.pre_exec(move || {
                for &signal in &ignored {
                    libc::signal(signal, libc::SIG_IGN);
                }
                setrlimit(Resource::Nofile, file_limit)?;
                switch_user.as_ref().map_or(Ok(()), |switch| switch())?;
                // The read returns when rprof closes its end, or dies.
                libc::close(parents_descriptor);
                childs_end.write_all(&std::process::id().to_ne_bytes())?;
                childs_end.read(&mut [0]).map(drop)
            })
        };
        let spawned = thread::scope(|scope| {
            scope.spawn(move || {
                let mut pid = [0; 4];
                if parents_end.read_exact(&mut pid).is_ok() {
                    prepare(Pid(u32::from_ne_bytes(pid)));
                }
            });
            let mut command = command;
            command.spawn()
        });
        let mut child = spawned.map_err(failed)?;

        let pid = Pid(child.id());
        let handle = pidfd_open(rustix::process::Pid::from_child(&child), PidfdFlags::empty()).ok();
        let wake = wakes.waker();
        thread::spawn(move || wake(Wake::CommandExited(child.wait().unwrap_or_default())));
        Ok(Self { pid, handle, status: None, signals_seen: 0 })
    }

    /// Passes on a signal that was sent to rprof alone.
    pub fn observe(&mut self, wake: Wake) {
        match wake {
            Wake::CommandExited(status) => self.status = Some(status),
            Wake::Signal { number, from_terminal } => {
                self.signals_seen += 1;
                let signal = Signal::from_named_raw(number).filter(|_| !from_terminal);
                if let (Some(handle), Some(signal)) = (&self.handle, signal) {
                    let _ = pidfd_send_signal(handle, signal);
                }
            }
            Wake::RecordingEnded => {}
        }
    }

    /// Returns the command's status as a shell gives it. A second signal stops the wait.
    pub fn wait(mut self, wakes: &Wakes) -> u8 {
        let mut has_explained = false;
        loop {
            if let Some(status) = self.status {
                return shell_status(status);
            }
            let wake = match wakes.next_within(Duration::from_millis(300)) {
                Some(wake) => wake,
                None if has_explained => wakes.next(),
                None => {
                    info!("Waiting for the command (pid {}) to exit", self.pid);
                    has_explained = true;
                    continue;
                }
            };
            self.observe(wake);
            if let (Wake::Signal { number, .. }, 2..) = (wake, self.signals_seen) {
                return 128 + number as u8;
            }
        }
    }
}

pub fn shell_status(status: ExitStatus) -> u8 {
    status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8
}
