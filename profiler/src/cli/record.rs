//! `rprof record`.

use std::io;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use tracing::info;

use super::args::{DEFAULT_OUTPUTS, GraphArgs, RecordArgs};
use super::outputs::{announce, prepare, width_of, wrapped};
use super::progress::Progress;
use super::session::{self, Session};
use super::wake::Wake;
use super::{serving, sudo};
use crate::capture::Cadence;
use crate::model::{Measure, Measures, Owner, ProbeKind, Profile, Samples};
use crate::output::{self, Format};
use crate::query::{Query, check_weight};
use crate::recorder::Settings;
use crate::saving::{Appender, Output, status_of_giving_up};
use crate::serve::{History, Server};

pub fn run(mut args: RecordArgs) -> Result<ExitCode> {
    let outputs = prepare(&args.outputs, Format::ALL, args.graph.format)?;
    args.target.is_stdout_taken = outputs.iter().any(Output::is_standard_output);
    let mut measures =
        Measures::recorded(args.capture.trigger().event_name(), args.capture.off_cpu)
            .with_heap(args.capture.heap.interval().into());
    if args.capture.gpu.cuda && args.target.is_command() {
        measures.add(Measure::Gpu);
    }
    check_weight(&measures, args.graph.layout.weight)?;
    let plan = session::plan(&args.target, &args.capture)?;
    if sudo::is_wanted(&args.capture) {
        return sudo::elevate(&args.target, &args.capture);
    }
    let port = args.serve.map(|address| serving::bind(address, args.no_token)).transpose()?;
    let (history, control) = (
        History::live(args.history.window.into())
            .showing(&args.graph.layout.frames, args.sources.search(&args.capture.names)),
        plan.probes.control.executor(),
    );
    let server = port.map(|it| it.serve(history, Some(control))).transpose()?;

    let outputs = outputs
        .iter()
        .map(|it| (it, (it.format == Format::Recording).then(|| Appender::start(it))));
    let outputs = Vec::from_iter(outputs);
    let feeders =
        Vec::from_iter(outputs.iter().filter_map(|(_, it)| it.as_ref()).map(Appender::feeder));
    let on_chunk = move |profile: &Profile| feeders.iter().for_each(|feed| feed(profile));
    let on_start = || server.iter().for_each(|server| serving::introduce(server, args.no_token));
    let watcher = server.as_ref().map(Server::watcher);
    let cadence = if watcher.is_some() { Cadence::WATCHED } else { Cadence::USUAL };
    // A recording has been given each sample's time as it grew.
    let needs_times =
        outputs.iter().any(|(it, appender)| it.format.has_times() && appender.is_none());
    let samples = Samples::with_times(needs_times);
    let settings = Settings { duration: args.duration, watcher, cadence, samples, ..plan };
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
                info!(
                    "Stopping early: the profile has grown to a quarter of this machine's memory"
                );
                break Wake::RecordingEnded;
            }
            None => progress.show(session.recorder.tally()),
        }
    };
    drop(progress);
    session.observe(ending);

    let (profile, aftermath) = session.stop();
    server.iter().for_each(Server::end_run);
    let all_written = save(&profile, outputs, &args.graph);
    let status = aftermath.status().max(u8::from(!all_written));
    Ok(status_of_giving_up().unwrap_or(status).into())
}

/// Prints the closing summary too. One failed output does not cost the others.
fn save(
    profile: &Profile,
    mut outputs: Vec<(&Output, Option<Appender>)>,
    graph: &GraphArgs,
) -> bool {
    let (shape, frames) = (graph.shape(), &graph.layout.frames);
    let is_spared = |(output, _): &mut (&Output, _)| {
        output.replaces_earlier() && !is_worth_saving(profile, output)
    };
    let mut spared = Vec::new();
    for (output, appender) in outputs.extract_if(.., is_spared) {
        appender.into_iter().for_each(|it| it.discard(profile));
        spared.push(output.path.display());
    }
    let streams = Vec::from_iter(outputs.extract_if(.., |(output, _)| output.is_stream()));
    // Recordings are put in place first, since all else can be made from them.
    let finish = |(output, appender): &mut (_, Option<Appender>)| {
        Some((*output, appender.take()?.finish(profile)))
    };
    let recordings = Vec::from_iter(outputs.iter_mut().filter_map(finish));
    let mut query = Query::new(profile);
    let others = outputs.into_iter().filter(|(output, _)| output.format != Format::Recording);
    let results = Vec::from_iter(
        others.map(|(it, _)| (it, it.write(&mut query, shape, frames))).chain(recordings),
    );
    query.show(frames.for_people());
    let width = width_of(io::stderr());
    let _ = wrapped(width, &mut io::stderr(), |out| output::closing::write(&mut query, width, out));
    for path in spared {
        info!("Kept the earlier {path}, because this recording is empty");
    }
    let are_files_written = announce(results.into_iter());
    let streams = streams.into_iter().map(|(output, appender)| match appender {
        Some(appender) => (output, appender.finish(profile)),
        None => (output, output.write(&mut query, shape, frames)),
    });
    announce(streams) && are_files_written
}

/// A GPU's counters are read whether or not they are wanted, so alone they are a result only to
/// someone who has named a file for them.
fn is_worth_saving(profile: &Profile, output: &Output) -> bool {
    let is_named = !DEFAULT_OUTPUTS.iter().any(|it| output.path == Path::new(it));
    let is_wanted = |owner| owner == Owner::Program || owner == Owner::Device && is_named;
    profile.has_activity()
        || profile.probe_hits().any(|it| it.kind != ProbeKind::Support)
        || profile.chunks.iter().any(|chunk| !chunk.logs.is_empty())
        || profile.readings().any(|it| is_wanted(profile.series[it.series].owner))
}
