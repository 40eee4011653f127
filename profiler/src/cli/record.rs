//! `rprof record`.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::process::ExitCode;

use anyhow::Result;
use rustix::process::{Resource, Rlimit, geteuid, getrlimit, setrlimit};

use super::analyse::{announce, prepare};
use super::args::RecordArgs;
use super::launch::Launched;
use super::progress::Progress;
use super::wake::{Wake, Wakes};
use super::{say, sudo};
use crate::capture::{CaptureError, Target, machine, snapshot};
use crate::credentials::Credentials;
use crate::model::{Pid, Profile};
use crate::output::{self, Appender, Format};
use crate::query::Query;
use crate::recorder::{Recorder, Settings};
use crate::text;

pub fn run(args: &RecordArgs) -> Result<ExitCode> {
    let caller = Credentials::of_sudo_caller();
    let outputs = prepare(&args.outputs, Format::ALL)?;
    args.graph.layout.weight.map_or(Ok(()), |weight| weight.check(args.off_cpu))?;
    machine::check_frequency(args.frequency)?;
    let (target, description) = choose_target(args)?;
    if args.sudo && !geteuid().is_root() {
        return sudo::elevate(args);
    }
    machine::check_privilege()?;
    machine::check_kernel()?;

    let file_limit = raise_file_limit();
    let wakes = Wakes::listen()?;
    let wake = wakes.waker();
    let announcement = opening_line(args, &description);
    let RecordArgs { frequency, duration, off_cpu, .. } = *args;
    let settings = Settings {
        target,
        description,
        frequency,
        duration,
        off_cpu,
        watcher: None,
        forget_every: None,
    };
    let (recordings, others): (Vec<_>, Vec<_>) =
        outputs.iter().partition(|it| it.format == Format::Recording);
    let appenders: Vec<Appender> =
        recordings.iter().map(|output| Appender::start(output)).collect();
    let feeders: Vec<_> = appenders.iter().map(Appender::feeder).collect();
    let on_chunk = move |profile: &Profile| feeders.iter().for_each(|feed| feed(profile));
    let recorder = Recorder::start(settings, on_chunk, move || wake(Wake::RecordingEnded))?;

    let mut command = None;
    let command_pid = if args.capture_for.is_some() {
        // The launcher reports its own failure.
        let Some(pid) = sudo::let_launcher_start(&wakes) else { return Ok(ExitCode::FAILURE) };
        Some(pid)
    } else if args.target.command.is_empty() {
        say(announcement);
        None
    } else {
        let launched = Launched::spawn(&args.target.command, caller.as_ref(), file_limit, &wakes)?;
        Some(command.insert(launched).pid)
    };

    let memory = rustix::system::sysinfo();
    let memory_limit = memory.totalram * u64::from(memory.mem_unit) / 4;
    let mut progress = Progress::new(args.duration, command_pid);
    let ending = loop {
        match wakes.next_within(Progress::INTERVAL) {
            Some(wake) => break wake,
            None if recorder.tally().bytes > memory_limit => {
                say("Stopping early: the profile has grown to a quarter of this machine's memory");
                break Wake::RecordingEnded;
            }
            None => progress.show(recorder.tally()),
        }
    };
    drop(progress);
    if let Some(command) = &mut command {
        command.observe(ending);
    }

    // One failed output does not cost the others.
    let profile = recorder.stop();
    let saved: Vec<_> = appenders.into_iter().map(|appender| appender.finish(&profile)).collect();
    let mut query = Query::new(&profile);
    let written: Vec<_> =
        others.iter().map(|it| it.write(&mut query, args.graph.shape())).collect();
    let _ = output::summary::write_closing(&mut query, &mut io::stderr());
    let all_written =
        announce(others.into_iter().zip(written).chain(recordings.into_iter().zip(saved)));

    let status = command.map_or(0, |command| command.wait(&wakes));
    Ok(status.max(u8::from(!all_written)).into())
}

fn choose_target(args: &RecordArgs) -> Result<(Target, String), CaptureError> {
    let target = &args.target;
    Ok(if target.all {
        (Target::Everything, "the whole machine".into())
    } else if let Some(path) = &target.cgroup {
        (Target::cgroup(path)?, format!("cgroup {}", path.display()))
    } else if target.command.is_empty() {
        let describe =
            |&pid: &Pid| format!("{} (pid {pid})", snapshot::name(pid).unwrap_or_default());
        let names: Vec<String> = target.pids.iter().map(describe).collect();
        (Target::processes(&target.pids)?, names.join(", "))
    } else {
        let words: Vec<String> =
            target.command.iter().map(|word| text::from_bytes(word.as_bytes())).collect();
        (Target::LaunchedBy(args.capture_for.unwrap_or(Pid(std::process::id()))), words.join(" "))
    })
}

fn opening_line(args: &RecordArgs, description: &str) -> String {
    let until = match args.duration {
        Some(duration) => format!("for {}", humantime::format_duration(duration)),
        None => "until Ctrl-C".into(),
    };
    format!("Recording {description} at {} Hz {until}", args.frequency)
}

/// Every mapped file stays open. Returns the limit as it was.
fn raise_file_limit() -> Rlimit {
    let limit = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
    limit
}
