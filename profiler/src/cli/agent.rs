//! `rprof agent`.

use std::env;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use tracing::{info, warn};

use super::args::AgentArgs;
use super::session::raise_file_limit;
use super::wake::{Wake, Wakes};
use crate::agent::delivery::{Delivery, Sink, Spool, Tls};
use crate::agent::otlp::Otlp;
use crate::agent::pyroscope::{Labels, Login, Pyroscope};
use crate::agent::{Agent, Folder};
use crate::capture::{Cadence, Engine, Method, Priority, Target, Trigger, machine};
use crate::instrument::{ProbeSettings, Timer};
use crate::model::{Nanos, Samples};
use crate::query::Filters;
use crate::recorder::{Policy, Recorder, Settings};
use crate::system::credentials::Credentials;
use crate::text::{duration, grouped};

/// The recorder then names its frames afresh, which keeps its tables small.
const FORGET_EVERY: Nanos = Nanos::from_millis(120_000);

pub fn run(args: &AgentArgs) -> Result<ExitCode> {
    let sinks = sinks(args)?;
    machine::check_frequency(args.frequency)?;
    let (bpf_only, trigger) = (args.off_cpu.then_some("--off-cpu"), Trigger::Clock(args.frequency));
    let choice = Engine::choose(args.engine, bpf_only, &Target::Everything, trigger)?;
    if !Priority::may_be_real_time() {
        warn!(
            "warning: rprof may not run in real time, so it can lose samples among thousands of runnable threads; it needs CAP_SYS_NICE, and no RestrictRealtime"
        );
    }

    let mut places = Vec::from_iter(args.dir.iter().map(|it| it.display().to_string()));
    places.extend(sinks.iter().map(|(sink, _)| sink.address().to_owned()));
    let owner = Credentials::of_sudo_caller();
    let folder = args.dir.as_deref().map(|path| {
        let opened = Folder::open(path, args.max_size, args.max_age, owner);
        opened.with_context(|| format!("cannot keep recordings in {}", path.display()))
    });
    let folder = folder.transpose()?;
    let deliveries = sinks.into_iter().map(|(sink, path)| {
        let spool = Spool::open(&path, args.sending.spool_size).with_context(|| {
            format!("cannot spool in {}; --spool chooses another place", path.display())
        })?;
        Ok(Delivery::start(sink, spool))
    });
    let filters = Filters { containers: args.containers.clone(), ..Filters::default() };
    let agent = Agent::start(folder, deliveries.collect::<Result<_>>()?, filters);

    raise_file_limit();
    let (wakes, interval) = (Wakes::listen()?, Nanos::from(args.interval));
    let (wake, mut debug_sources) = (wakes.waker(), args.names.sources());
    debug_sources.skips_dwarf = !args.dwarf;
    let settings = Settings {
        target: Target::Everything,
        description: crate::system::host_name(),
        method: Method {
            has_small_buffers: !args.off_cpu,
            off_cpu: args.off_cpu,
            command_lines: args.command_lines,
            ..Method::plain(Engine::Bpf, args.frequency)
        }
        .with(choice),
        policy: Policy::BACKGROUND,
        cadence: Cadence::slow(interval),
        duration: None,
        probes: ProbeSettings::new(Vec::new(), Timer::Exits, Vec::new()),
        gpus: None,
        debug_sources,
        watcher: Some(agent.feeder()),
        forget_every: Some(FORGET_EVERY),
        samples: Samples::Timed,
    };
    let recorder = Recorder::start(settings, |_| {}, move || wake(Wake::RecordingEnded))?;
    info!(
        "Recording the whole machine at {} Hz, every {} to {}",
        args.frequency,
        duration(interval),
        places.join(" and ")
    );
    wakes.next();
    recorder.stop();
    let (taken, outcomes) = agent.finish();
    info!("{} samples{outcomes}", grouped(taken));
    Ok(ExitCode::SUCCESS)
}

/// Each with the folder of its spool.
fn sinks(args: &AgentArgs) -> Result<Vec<(Arc<dyn Sink>, PathBuf)>> {
    let spool = args.sending.spool.clone().unwrap_or_else(usual_spool);
    let pyroscope = args.push.as_deref().map(|url| pyroscope(url, args)).transpose()?;
    let otlp =
        args.otlp.as_ref().map(|url| Otlp::new(url.as_deref(), args.sending.ca_file.clone()));
    let otlp = otlp.transpose()?;
    if pyroscope.iter().any(Pyroscope::exposes_login) || otlp.iter().any(Otlp::exposes_login) {
        warn!("warning: the credentials cross the network unencrypted; use https");
    }
    let mut sinks = Vec::<(Arc<dyn Sink>, _)>::new();
    sinks.extend(pyroscope.map(|it| (Arc::new(it) as _, spool.clone())));
    sinks.extend(otlp.map(|it| (Arc::new(it) as _, spool.join("otlp"))));
    Ok(sinks)
}

fn pyroscope(url: &str, AgentArgs { pushing, sending, .. }: &AgentArgs) -> Result<Pyroscope> {
    let variable = |name| env::var(name).ok().filter(|it| !it.is_empty());
    let given = ["RPROF_PUSH_TOKEN", "RPROF_PUSH_USER", "RPROF_PUSH_PASSWORD"].map(variable);
    let login = match (&pushing.basic_file, &pushing.bearer_file, given) {
        (Some(file), ..) => Login::BasicFile(file.clone()),
        (_, Some(file), _) => Login::BearerFile(file.clone()),
        (.., [None, None, None]) => Login::None,
        (.., [Some(token), None, None]) => Login::Bearer(token),
        (.., [None, Some(user), Some(password)]) => Login::Basic(format!("{user}:{password}")),
        _ => bail!("set either RPROF_PUSH_TOKEN, or both RPROF_PUSH_USER and RPROF_PUSH_PASSWORD"),
    };
    let tls = Tls { authorities: sending.ca_file.clone(), identity: None };
    Ok(Pyroscope::new(url, pushing.tenant.as_deref(), login, Labels::new(&pushing.labels)?, &tls)?)
}

fn usual_spool() -> PathBuf {
    let home = env::home_dir().filter(|_| !rustix::process::geteuid().is_root());
    home.map_or("/var/lib".into(), |home| home.join(".local/state")).join("rprof/spool")
}
