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
use crate::import::Follower;
use crate::model::{Nanos, Samples};
use crate::query::diff::match_processes;
use crate::recorder::Settings;
use crate::serve::{self, History, Port, Server};

/// The server has its own copy of the history, so the recorder needs none.
const FORGET_EVERY: Nanos = Nanos::from_millis(60_000);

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
    let mut loaded = analyse::open(&args.file, &args.input, None, Samples::Timed)?;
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
    let follower =
        (args.file.is_dir() && !crate::perf_data::is_directory(&args.file) && filters.is_empty())
            .then(|| Follower::new(&args.file, &loaded.profile));

    let mut history = History::of_file(loaded.profile, loaded.notices)
        .showing(&args.frames, args.sources.search(&args.input.names));
    history.baseline = baseline;
    crate::system::allocator::reuse_large_blocks();
    let wakes = Wakes::listen()?;
    let server = port.serve(if follower.is_some() { history.growing() } else { history }, None)?;
    follower.into_iter().for_each(|it| server.follow(it));
    introduce(&server, args.port.no_token);
    wait_for_signal(&wakes);
    Ok(ExitCode::SUCCESS)
}

fn wait_for_signal(wakes: &Wakes) {
    while !matches!(wakes.next(), Wake::Signal { .. }) {}
}
