//! `--sudo`: a second rprof records as root, while this one launches the command untouched.
//!
//! sudo passes on only the standard streams, so the two talk over those:
//!
//! ```text
//! recorder → launcher   an empty line, once sampling has begun
//! launcher → recorder   the pid of its child, which waits
//! recorder → launcher   an empty line, once that has its probes
//! launcher → recorder   an empty line if the command runs; end of file when recording should stop
//! recorder → launcher   the output for standard output, if there is one
//! ```

use std::io::{self, BufRead, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode, Stdio};
use std::{env, thread};

use anyhow::{Context, Result, bail};
use rustix::process::{Resource, geteuid, getrlimit};

use super::args::{CaptureArgs, TargetArgs};
use super::injection;
use super::launch::{Launched, shell_status};
use super::wake::{Wake, Wakes};
use crate::model::Pid;

pub fn is_wanted(capture: &CaptureArgs) -> bool {
    capture.sudo && !geteuid().is_root()
}

pub fn elevate(target: &TargetArgs, capture: &CaptureArgs) -> Result<ExitCode> {
    let mut sudo = Command::new("sudo");
    let names = env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let kept = names.filter(|name| name == "RPROF_TOKEN" || name.starts_with("DEBUGINFOD_"));
    sudo.args(kept.map(|name| format!("--preserve-env={name}")));
    sudo.arg("--").arg(env::current_exe().context("cannot find rprof's own binary")?);
    sudo.args(env::args_os().nth(1));
    let options = env::args_os().skip(2);
    if target.command.is_empty() {
        return Err(sudo.args(options).exec()).context("cannot run sudo");
    }

    let variables = injection::variables(target, capture)?;
    sudo.arg(format!("--capture-for={}", std::process::id())).args(options);
    let mut recorder =
        sudo.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().context("cannot run sudo")?;
    let (Some(mut to_recorder), Some(mut from_recorder)) =
        (recorder.stdin.take(), recorder.stdout.take())
    else {
        bail!("cannot talk to sudo");
    };
    if from_recorder.read_exact(&mut [0]).is_err() {
        // sudo or the recorder has said why.
        return Ok(shell_status(recorder.wait()?).max(1).into());
    }

    let wakes = Wakes::listen()?;
    let prepare = |pid| {
        let _ = writeln!(to_recorder, "{pid}").and_then(|()| from_recorder.read_exact(&mut [0]));
    };
    let launched =
        Launched::spawn(target, &variables, None, getrlimit(Resource::Nofile), &wakes, prepare);
    let mut command = match launched {
        Ok(command) => command,
        Err(error) => {
            drop(to_recorder);
            recorder.wait()?;
            return Err(error.into());
        }
    };
    let _ = writeln!(to_recorder);
    let wake = wakes.waker();
    let recorder = thread::spawn(move || {
        let _ = io::copy(&mut from_recorder, &mut io::stdout()).and_then(|_| io::stdout().flush());
        drop(from_recorder);
        let status = recorder.wait();
        wake(Wake::RecordingEnded);
        status
    });

    command.observe(wakes.next());
    drop(to_recorder);
    let recorded = recorder.join().is_ok_and(|status| status.is_ok_and(|status| status.success()));
    Ok(command.wait(&wakes).max(u8::from(!recorded)).into())
}

/// The recorder's side. Returns the command's pid, or `None` if it could not be launched.
pub fn let_launcher_start(wakes: &Wakes, prepare: impl FnOnce(Pid)) -> Option<Pid> {
    let exchange =
        || writeln!(io::stdout()).ok().and_then(|()| io::stdin().lock().lines().next()?.ok());
    let pid = Pid(exchange()?.parse().ok()?);
    prepare(pid);
    exchange()?;
    let wake = wakes.waker();
    thread::spawn(move || {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        wake(Wake::RecordingEnded);
    });
    Some(pid)
}
