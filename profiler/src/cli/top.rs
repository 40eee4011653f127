//! `rprof top`.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use super::args::TopArgs;
use super::outputs::{prepare, print, width_of};
use super::session::{self, Session};
use super::sudo;
use super::wake::Wake;
use crate::capture::Cadence;
use crate::model::Nanos;
use crate::output::Format;
use crate::query::Query;
use crate::recorder::Settings;
use crate::terminal::top::{self, Progress, Screen, Top};

const ONCE_DURATION: Duration = Duration::from_secs(2);
/// The screen has its own copy of the last seconds, so the recorder needs none.
const FORGET_EVERY: Nanos = Nanos::from_millis(60_000);

pub fn run(mut args: TopArgs) -> Result<ExitCode> {
    let plan = session::plan(&args.target, &args.capture)?;
    let is_dumb = std::env::var_os("TERM").is_some_and(|term| term == "dumb");
    let is_once = args.once || is_dumb || !io::stdout().is_terminal();
    if sudo::is_wanted(&args.capture) {
        if !is_once && !args.target.command.is_empty() {
            bail!(
                "--sudo cannot share the terminal with a command: start it, and give -p PID; or add --once"
            );
        }
        return sudo::elevate(&args.target, &args.capture);
    }
    args.target.is_stdin_taken = !is_once && io::stdin().is_terminal();
    if is_once { once(&args, plan) } else { interactive(&args, plan) }
}

fn once(args: &TopArgs, plan: Settings) -> Result<ExitCode> {
    let usual = args.target.command.is_empty().then_some(ONCE_DURATION);
    let settings = Settings { duration: args.duration.or(usual), ..plan };
    let Some(mut session) = Session::start(&args.target, &args.capture, settings, |_| {}, || {})?
    else {
        return Ok(ExitCode::FAILURE);
    };
    session.observe(session.wakes.next());
    let (profile, aftermath) = session.stop();
    let mut query = Query::new(&profile);
    query.show(args.show.for_people());
    let width = width_of(io::stdout()).and_then(|it| it.try_into().ok()).unwrap_or(u16::MAX);
    let printed = print(|out| top::write_once(&mut query, width, out));
    let status = aftermath.status();
    printed.map(|()| status.into())
}

fn interactive(args: &TopArgs, plan: Settings) -> Result<ExitCode> {
    let mut screen = Screen::reserve().context("cannot hold back the terminal's output")?;
    let (sender, slices) = mpsc::channel();
    let watcher = Box::new(move |slice| _ = sender.send(slice));
    let settings = Settings {
        watcher: Some(watcher),
        forget_every: Some(FORGET_EVERY),
        cadence: Cadence::EACH_SECOND,
        ..plan
    };
    let Some(session) = Session::start(&args.target, &args.capture, settings, |_| {}, || {})?
    else {
        return Ok(ExitCode::FAILURE);
    };
    let deadline = args.duration.map(|it| Instant::now() + it);
    let mut run = Run { session: Some(session), aftermath: None, deadline, signal: None };
    let top = Top::new(slices, args.window, args.show.for_people());
    let shown = screen.open().and_then(|()| top.run(&mut screen, &mut run));
    screen.close();
    let status = run.finish();
    shown.map(|()| status.into()).context("cannot use the terminal")
}

/// It has a session until the target ends, and its aftermath from then on.
struct Run {
    session: Option<Session>,
    aftermath: Option<session::Aftermath>,
    deadline: Option<Instant>,
    signal: Option<Wake>,
}

impl Run {
    fn stop(&mut self, ending: Wake) {
        if let Some(mut session) = self.session.take() {
            session.observe(ending);
            self.aftermath = Some(session.stop().1);
        }
    }

    /// The keys did not reach a launched command, so leaving is passed on to it as Ctrl-C.
    fn finish(mut self) -> u8 {
        let interrupt = Wake::Signal { number: libc::SIGINT, from_terminal: false };
        self.stop(self.signal.unwrap_or(interrupt));
        self.aftermath.map_or(0, session::Aftermath::status)
    }
}

impl top::Run for Run {
    fn progress(&mut self) -> Progress {
        let wakes = self
            .session
            .as_ref()
            .map(|it| &it.wakes)
            .or(self.aftermath.as_ref().map(|it| &it.wakes));
        match wakes.and_then(|it| it.next_within(Duration::ZERO)) {
            Some(signal @ Wake::Signal { .. }) => {
                self.signal = Some(signal);
                return Progress::Over;
            }
            // Stopping brings the last slice.
            Some(ending) => self.stop(ending),
            None => {}
        }
        match (&self.session, self.deadline) {
            (_, Some(deadline)) if Instant::now() >= deadline => Progress::Over,
            (Some(_), _) => Progress::Recording,
            (None, _) => Progress::Ended,
        }
    }

    fn save(&mut self, recording: &[u8]) -> String {
        let path =
            PathBuf::from(chrono::Local::now().format("top-%Y%m%d-%H%M%S.rprof").to_string());
        let written =
            prepare(std::slice::from_ref(&path), &[Format::Recording], None).and_then(|outputs| {
                outputs.iter().try_for_each(|it| it.replace_with(|out| out.write_all(recording)))
            });
        written.map_or_else(|error| error.to_string(), |()| format!("Wrote {}", path.display()))
    }
}
