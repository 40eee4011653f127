//! `rprof live` and `rprof view`, and the server of `record --serve`.

use std::net::SocketAddr;
use std::process::ExitCode;

use anyhow::Result;
use tracing::{info, warn};

use super::args::{LiveArgs, ViewArgs};
use super::session::{self, Session};
use super::wake::{Wake, Wakes};
use super::{analyse, memory, sudo};
use crate::capture::Cadence;
use crate::import::{Archive, Follower, Loaded};
use crate::model::{Nanos, Profile, Samples};
use crate::query::diff::match_processes;
use crate::recorder::Settings;
use crate::resolve::naming::name_unnamed;
use crate::serve::{self, Details, History, Port, Server};
use crate::text::bytes;

/// The server has its own copy of the history, so the recorder needs none.
const FORGET_EVERY: Nanos = Nanos::from_millis(60_000);
/// Recordings of this size take seconds to read.
const SLOW_BYTES: u64 = 64 << 20;

pub fn bind(address: Option<SocketAddr>, no_token: bool) -> Result<Port> {
    let port = if no_token { serve::REMOTERY_PORT } else { serve::PORT };
    Ok(Port::bind(address.unwrap_or(([127, 0, 0, 1], port).into()), !no_token)?)
}

pub fn introduce(server: &Server, no_token: bool) {
    let location = server.location();
    info!("Open http://{location}");
    info!("Remotery's viewer takes ?addr={}", location.trim_end_matches('/'));
    if no_token {
        warn!(
            "warning: without a token, any user of this machine, and any web page that passes \
             itself off as Remotery's viewer, can read these stacks"
        );
    } else if !server.address.ip().is_loopback() {
        warn!(
            "warning: {} is open to the network, and neither the token nor the stacks are \
             encrypted; an SSH tunnel to the loopback address is safer",
            server.address
        );
    }
}

pub fn live(args: &LiveArgs) -> Result<ExitCode> {
    let plan = session::plan(&args.target, &args.capture)?;
    if sudo::is_wanted(&args.capture) {
        return sudo::elevate(&args.target, &args.capture);
    }
    let window = Nanos::from(args.history.window);
    let port = bind(args.port.listen, args.port.no_token)?;
    let history =
        History::live(window).showing(&args.frames, args.sources.search(&args.capture.names));
    let server = port.serve(history, Some(plan.probes.control.executor()))?;
    let (watcher, forget_every) = (Some(server.watcher()), Some(window.min(FORGET_EVERY)));
    let announce = || introduce(&server, args.port.no_token);
    let settings = Settings { watcher, forget_every, cadence: Cadence::WATCHED, ..plan };
    let Some(mut session) =
        Session::start(&args.target, &args.capture, settings, |_| {}, announce)?
    else {
        return Ok(ExitCode::FAILURE);
    };

    let ending = session.wakes.next();
    session.observe(ending);
    let (_, rest) = session.stop();
    server.end_run();
    if !matches!(ending, Wake::Signal { .. }) {
        info!("The target has ended. Its last minutes are served until Ctrl-C");
        wait_for_signal(&rest.wakes);
    }
    Ok(rest.status().into())
}

pub fn view(args: &ViewArgs) -> Result<ExitCode> {
    let port = bind(args.port.listen, args.port.no_token)?;
    memory::refuse_what_does_not_fit(&[&args.file]);
    let (mut loaded, details) = match open_large_folder(args)? {
        Some((overview, details)) => (overview, Some(details)),
        None => (analyse::open(&args.file, &args.input, None, Samples::Timed)?, None),
    };
    if loaded.profile.info.target.is_empty() {
        loaded.profile.info.target = args.file.display().to_string();
    }
    let mut baseline = None;
    if let Some(path) = &args.baseline {
        let mut earlier = analyse::open(path, &args.input, None, Samples::Timed)?.profile;
        match_processes(&mut earlier, &loaded.profile);
        baseline = Some((path.display().to_string(), earlier));
    }
    // What is added to a folder lies after any `--from`. Other filters are about what was there.
    let mut filters = args.input.filters.clone();
    filters.range.from = None;
    let follower = (analyse::is_agents_folder(&args.file) && filters.is_empty())
        .then(|| Follower::new(&args.file, &loaded.profile));

    let mut history = History::of_file(loaded.profile, loaded.notices)
        .showing(&args.frames, args.sources.search(&args.input.names));
    (history.baseline, history.details) = (baseline, details);
    crate::system::allocator::reuse_large_blocks();
    let wakes = Wakes::listen()?;
    let server = port.serve(if follower.is_some() { history.growing() } else { history }, None)?;
    follower.into_iter().for_each(|it| server.follow(it));
    introduce(&server, args.port.no_token);
    wait_for_signal(&wakes);
    Ok(ExitCode::SUCCESS)
}

/// `None` unless it is an agent's folder, and too large to be read in full.
fn open_large_folder(args: &ViewArgs) -> Result<Option<(Loaded, Details)>> {
    let (path, mut filters) = (&args.file, args.input.filters.clone());
    let period = filters.take_period();
    // An overview has no spans for such a filter to go by.
    let may_be_large = analyse::is_agents_folder(path) && !filters.need_times();
    let Some(archive) = may_be_large.then(|| Archive::open(path, period)).flatten() else {
        return Ok(None);
    };
    filters.set_period(archive.period);
    let overview = archive.overview(|size| {
        if size > SLOW_BYTES {
            info!("Reading {} of recordings for which the agent wrote no overview", bytes(size));
        }
    })?;
    let names = args.input.names.sources();
    let overview = analyse::narrow(path, overview, &filters, None, &names)?;
    let narrow = move |profile: &mut Profile| {
        name_unnamed(profile, &names);
        // They fail only if none of it is in their range.
        if filters.apply(profile).is_err() {
            profile.chunks.clear();
        }
    };
    Ok(Some((overview, Details::new(archive, Box::new(narrow)))))
}

fn wait_for_signal(wakes: &Wakes) {
    while !matches!(wakes.next(), Wake::Signal { .. }) {}
}
