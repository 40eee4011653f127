//! `rprof stacks`.

use std::process::ExitCode;

use anyhow::{Result, bail, ensure};

use super::args::{CaptureArgs, StacksArgs};
use super::outputs::print;
use super::{session, sudo};
use crate::capture::Engine;
use crate::query::{Frames, Query};
use crate::terminal::stacks::{self, Stacks};
use crate::text::printable;

pub fn run(args: &StacksArgs) -> Result<ExitCode> {
    if !args.target.command.is_empty() {
        bail!("rprof stacks looks at what is running already: start the command, and give -p PID");
    }
    let mut capture = CaptureArgs::usual()?;
    capture.sudo = args.sudo;
    let plan = session::plan(&args.target, &capture)?;
    if sudo::is_wanted(&capture) {
        return sudo::elevate(&args.target, &capture);
    }
    Engine::choose(None, Some("rprof stacks"), &plan.target, plan.method.trigger)?;
    session::raise_file_limit();
    let Stacks { profile, threads } = stacks::take(&plan.target, args.names.sources())?;
    ensure!(!threads.is_empty(), "found no thread of {}", plan.description);

    let mut query = Query::new(&profile);
    query.show(if args.json { args.show.for_programs() } else { args.show.for_people() });
    print(|out| {
        if args.json {
            return stacks::write_json(&mut query, &threads, out);
        }
        stacks::write_text(&mut query, &threads, args.show.show == Some(Frames::All), out)?;
        query.hidden_note().iter().try_for_each(|note| writeln!(out, "\n{}", printable(note)))
    })?;
    Ok(ExitCode::SUCCESS)
}
