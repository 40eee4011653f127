//! The command line.

mod agent;
mod analyse;
mod annotate;
mod args;
mod doctor;
mod injection;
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

use std::process::ExitCode;

use tracing::error;

use self::args::Command;
use self::launch::LaunchError;
pub use self::memory::Allocator;
use crate::counters::amd;
use crate::log;
use crate::system::allocator;

const USAGE_ERROR: u8 = 2;

pub fn main() -> ExitCode {
    allocator::map_large_blocks();
    let parsed = args::parse(std::env::args_os().collect());
    log::start(parsed.as_ref().is_ok_and(|it| it.verbose));
    let cli = match parsed {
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
        Command::Annotate(args) => annotate::run(&args),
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
        error!("{error:#}");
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
    error!("{}", explanation.join(" ").trim_start_matches("error: "));
    ExitCode::from(USAGE_ERROR)
}
