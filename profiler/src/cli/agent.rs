//! `rprof agent`.

use std::env;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use tracing::{info, warn};

use super::args::AgentArgs;
use super::session::raise_file_limit;
use super::wake::{Wake, Wakes};
use crate::agent::pyroscope::{Client, Labels, Login, Pusher, Spool};
use crate::agent::{Agent, Folder};
use crate::capture::{Cadence, Engine, Method, Target, Trigger, machine};
use crate::instrument::{ProbeSettings, Timer};
use crate::model::Nanos;
use crate::recorder::{Policy, Recorder, Settings};
use crate::system::credentials::Credentials;
use crate::text::{duration, grouped};

/// The recorder then names its frames afresh, which keeps its tables small.
const FORGET_EVERY: Nanos = Nanos::from_millis(120_000);

pub fn run(args: &AgentArgs) -> Result<ExitCode> {
    let client = args.push.as_deref().map(|url| client(url, args)).transpose()?;
    let labels = Labels::new(&args.pushing.labels)?;
    machine::check_frequency(args.frequency)?;
    let (engine, notice) =
        Engine::choose(args.engine, None, &Target::Everything, Trigger::Clock(args.frequency))?;
    notice.iter().for_each(|it| warn!("{it}"));

    let mut places = Vec::from_iter(args.dir.iter().map(|it| it.display().to_string()));
    places.extend(client.as_ref().map(|it| it.address().to_owned()));
    let owner = Credentials::of_sudo_caller();
    let folder = args.dir.as_deref().map(|path| {
        let opened = Folder::open(path, args.max_size, args.max_age, owner);
        opened.with_context(|| format!("cannot keep recordings in {}", path.display()))
    });
    let folder = folder.transpose()?;
    let pusher = client.map(|client| {
        let path = args.pushing.spool.clone().unwrap_or_else(usual_spool);
        let spool = Spool::open(&path, args.pushing.spool_size);
        let spool = spool.with_context(|| {
            format!("cannot spool in {}; --spool chooses another place", path.display())
        })?;
        anyhow::Ok(Pusher::start(client, spool, labels))
    });
    let agent = Agent::start(folder, pusher.transpose()?);

    raise_file_limit();
    let (wakes, interval) = (Wakes::listen()?, Nanos::from(args.interval));
    let (wake, mut debug_sources) = (wakes.waker(), args.names.sources());
    debug_sources.skips_dwarf = !args.dwarf;
    let settings = Settings {
        target: Target::Everything,
        description: rustix::system::uname().nodename().to_string_lossy().into(),
        method: Method {
            has_small_buffers: true,
            command_lines: args.command_lines,
            ..Method::plain(engine, args.frequency)
        },
        policy: Policy::BACKGROUND,
        cadence: Cadence::slow(interval),
        duration: None,
        probes: ProbeSettings::new(Vec::new(), Timer::Exits, Vec::new()),
        gpus: None,
        debug_sources,
        watcher: Some(agent.feeder()),
        forget_every: Some(FORGET_EVERY),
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

fn client(url: &str, AgentArgs { pushing, .. }: &AgentArgs) -> Result<Client> {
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
    let client = Client::new(url, pushing.tenant.clone(), login, pushing.ca_file.as_deref())?;
    if client.exposes_login() {
        warn!("warning: the credentials cross the network unencrypted; use https");
    }
    Ok(client)
}

fn usual_spool() -> PathBuf {
    let home = env::home_dir().filter(|_| !rustix::process::geteuid().is_root());
    home.map_or("/var/lib".into(), |home| home.join(".local/state")).join("rprof/spool")
}
