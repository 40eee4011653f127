//! `rprof record`.

use std::io;
use std::process::ExitCode;

use anyhow::Result;

use super::args::RecordArgs;
use super::outputs::{announce, prepare};
use super::progress::Progress;
use super::session::{self, Session};
use super::wake::Wake;
use super::{say, serving, sudo};
use crate::model::Profile;
use crate::output::{self, Format};
use crate::query::Query;
use crate::recorder::Settings;
use crate::saving::Appender;
use crate::serve::{History, Server};

pub fn run(args: &RecordArgs) -> Result<ExitCode> {
    let outputs = prepare(&args.outputs, Format::ALL)?;
    let times_kernels = args.capture.gpu.cuda && !args.target.command.is_empty();
    args.graph.layout.weight.map_or(Ok(()), |it| it.check(args.capture.off_cpu, times_kernels))?;
    let plan = session::plan(&args.target, &args.capture)?;
    if sudo::is_wanted(&args.capture) {
        return sudo::elevate(&args.target, &args.capture);
    }
    let port = args.serve.map(|address| serving::bind(address, args.no_token)).transpose()?;
    let (history, control) =
        (History::live(args.history.window.into()), plan.probes.control.executor());
    let server = port.map(|it| it.serve(history, Some(control))).transpose()?;

    let (recordings, others): (Vec<_>, Vec<_>) =
        outputs.iter().partition(|it| it.format == Format::Recording);
    let appenders: Vec<Appender> =
        recordings.iter().map(|output| Appender::start(output)).collect();
    let feeders: Vec<_> = appenders.iter().map(Appender::feeder).collect();
    let on_chunk = move |profile: &Profile| feeders.iter().for_each(|feed| feed(profile));
    let on_start = || server.iter().for_each(|server| serving::introduce(server, args.no_token));
    let watcher = server.as_ref().map(Server::watcher);
    let settings = Settings { duration: args.duration, watcher, ..plan };
    let Some(mut session) =
        Session::start(&args.target, &args.capture, settings, on_chunk, on_start)?
    else {
        return Ok(ExitCode::FAILURE);
    };

    let memory = rustix::system::sysinfo();
    let memory_limit = memory.totalram * u64::from(memory.mem_unit) / 4;
    let mut progress = Progress::new(args.duration, session.command_pid);
    let ending = loop {
        match session.wakes.next_within(Progress::INTERVAL) {
            Some(wake) => break wake,
            None if session.recorder.tally().bytes > memory_limit => {
                say("Stopping early: the profile has grown to a quarter of this machine's memory");
                break Wake::RecordingEnded;
            }
            None => progress.show(session.recorder.tally()),
        }
    };
    drop(progress);
    session.observe(ending);

    // One failed output does not cost the others.
    let (profile, aftermath) = session.stop();
    server.iter().for_each(Server::end_run);
    let saved: Vec<_> = appenders.into_iter().map(|appender| appender.finish(&profile)).collect();
    let mut query = Query::new(&profile);
    let written: Vec<_> =
        others.iter().map(|it| it.write(&mut query, args.graph.shape())).collect();
    let _ = output::summary::write_closing(&mut query, &mut io::stderr());
    let all_written =
        announce(others.into_iter().zip(written).chain(recordings.into_iter().zip(saved)));
    Ok(aftermath.status().max(u8::from(!all_written)).into())
}
