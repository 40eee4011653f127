//! The command line.

mod agent;
mod analyse;
mod args;
mod cuda;
mod doctor;
mod launch;
mod manuals;
mod memory;
mod outputs;
mod probing;
mod progress;
mod record;
mod serving;
mod session;
mod stacks;
mod sudo;
mod top;
mod wake;

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use self::args::Command;
use self::launch::LaunchError;
pub use self::memory::Allocator;
use crate::counters::amd;
use crate::text;

const USAGE_ERROR: u8 = 2;

pub fn main() -> ExitCode {
    let cli = match args::parse(std::env::args_os().collect()) {
        Ok(cli) => cli,
        Err(error) => return usage_error(&error),
    };
    let outcome = match cli.command {
        Command::Record(args) => record::run(args),
        Command::Live(args) => serving::live(&args),
        Command::Top(args) => top::run(args),
        Command::Stacks(args) => stacks::run(&args),
        Command::View(args) => serving::view(&args),
        Command::Report(args) => analyse::report(&args),
        Command::Export(args) => analyse::export(&args),
        Command::Diff(args) => analyse::diff(&args),
        Command::Probes(args) => probing::probes(&args),
        Command::Ctl(args) => probing::ctl(&args),
        Command::Agent(args) => agent::run(&args),
        Command::WriteManuals { directory } => manuals::write(&directory),
        Command::Doctor => doctor::run(),
        Command::ReadRocmSmi => {
            amd::library::serve().map(|()| ExitCode::SUCCESS).map_err(Into::into)
        }
    };
    outcome.unwrap_or_else(|error| {
        complain(format_args!("{error:#}"));
        error.downcast_ref().map_or(ExitCode::FAILURE, LaunchError::exit_code)
    })
}

/// clap explains in its first paragraph, and then repeats the usage.
fn usage_error(error: &clap::Error) -> ExitCode {
    use clap::error::ErrorKind::{
        DisplayHelp, DisplayHelpOnMissingArgumentOrSubcommand, DisplayVersion,
    };
    if matches!(
        error.kind(),
        DisplayHelp | DisplayVersion | DisplayHelpOnMissingArgumentOrSubcommand
    ) {
        error.exit();
    }
    let message = error.to_string();
    let explanation = message.lines().map(str::trim).filter(|line| !line.is_empty());
    let explanation: Vec<&str> = explanation
        .take_while(|line| !line.starts_with("Usage:") && !line.starts_with("For more"))
        .collect();
    complain(explanation.join(" ").trim_start_matches("error: "));
    ExitCode::from(USAGE_ERROR)
}

/// One line on standard error. Unlike `eprintln!`, a closed terminal does not cost the outputs.
fn say(message: impl Display) {
    let _ = writeln!(io::stderr(), "{}", text::printable(&message.to_string()));
}

fn complain(message: impl Display) {
    say(format_args!("rprof: {message}"));
}
