//! The commands and their options.

mod agent;
mod capture;
mod gpu;
mod habits;
mod heap;
mod names;
mod probing;
mod reading;
mod terminal;
mod values;

use std::path::PathBuf;

use clap::{Parser, Subcommand};

pub use self::agent::AgentArgs;
pub use self::capture::{CaptureArgs, DEFAULT_OUTPUTS, LiveArgs, RecordArgs, TargetArgs};
pub use self::habits::parse;
pub use self::probing::{CtlArgs, ProbesArgs};
pub use self::reading::{
    AnnotateArgs, DiffArgs, ExportArgs, GraphArgs, InputArgs, ReportArgs, ViewArgs,
};
pub use self::terminal::{StacksArgs, TopArgs};
use crate::counters::amd;

/// A whole-system profiler for Linux. It needs no frame pointers, rebuild or restart.
#[derive(Debug, Parser)]
#[command(name = "rprof", version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Explain decisions: why this engine, and where each file's names come from
    #[arg(short, long, global = true, display_order = 900)]
    pub verbose: bool,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Sample stacks and write a flame graph and a recording
    #[command(after_help = "Examples:\n  \
        sudo rprof record -p 4242 -d 10\n  \
        sudo rprof record -p 4242 -d 10 --off-cpu\n  \
        sudo rprof record -p 4242 -d 10 --time parse_request --count malloc\n  \
        sudo rprof record --name 'postgres*' -d 10\n  \
        sudo rprof record -a -d 30s -o machine.svg\n  \
        rprof record --sudo --cuda --off-cpu -- python train.py\n  \
        rprof record --sudo -- cargo build")]
    Record(RecordArgs),
    /// Show the whole machine, or a part of it, in a browser as it runs
    #[command(after_help = "Examples:\n  \
        sudo rprof live\n  \
        sudo rprof live -p 4242 --off-cpu --window 10m")]
    Live(LiveArgs),
    /// Show the hottest processes and functions in the terminal, as they run
    #[command(after_help = "Examples:\n  \
        sudo rprof top\n  \
        sudo rprof top -p 4242 --off-cpu\n  \
        sudo rprof top --once -d 5")]
    Top(TopArgs),
    /// Print every thread's stack now, and any deadlock, without stopping the target
    #[command(after_help = "Examples:\n  \
        sudo rprof stacks -p 4242\n  \
        sudo rprof stacks -p 4242 --json")]
    Stacks(StacksArgs),
    /// Show a profile in a browser
    View(ViewArgs),
    /// Print a table from a recording, perf.data, perf script text, pprof or another profile
    #[command(after_help = "Examples:\n  \
        rprof report\n  \
        rprof report profile.rprof --view callers --function malloc\n  \
        rprof report profile.rprof --mark request --tag id=42 --no-kernel\n  \
        rprof report profile.rprof --view threads --from 2 --to 5 --json")]
    Report(ReportArgs),
    /// Print a function's source or instructions, with the cost beside each line
    #[command(after_help = "Examples:\n  \
        rprof annotate --function parse_request\n  \
        rprof annotate profile.rprof --function parse_request --asm --source-dir ~/server")]
    Annotate(AnnotateArgs),
    /// Convert a profile, or part of one, to other formats
    #[command(override_usage = "rprof export [FILE] [OPTIONS] --output <FILE>...")]
    Export(ExportArgs),
    /// List what grew and shrank between two profiles
    Diff(DiffArgs),
    /// List the functions and USDT probes that --count, --time and --usdt can take
    #[command(after_help = "Examples:\n  \
        rprof probes ./server 'http::*'\n  \
        sudo rprof probes 4242 'libc:*alloc'")]
    Probes(ProbesArgs),
    /// Switch and read counts, timings and exception counts in a running record or live
    #[command(override_usage = "rprof ctl enable|disable|get count FN\n       \
        rprof ctl enable|disable|get time FN\n       \
        rprof ctl enable|disable|get exceptions [TYPE] [--subclasses]\n       \
        rprof ctl status")]
    #[command(after_help = "Enabling again, or disabling, resets to zero. `get` prints calls, \
        milliseconds or throws.")]
    Ctl(CtlArgs),
    /// Profile the whole machine for good, into Pyroscope or a folder
    #[command(after_help = "Examples:\n  \
        sudo rprof agent --dir recordings --max-size 2G --max-age 7d\n  \
        sudo rprof agent --push https://pyroscope.example.org --basic-file /etc/rprof/login\n\n\
        Credentials can also be in RPROF_PUSH_TOKEN, or in RPROF_PUSH_USER and RPROF_PUSH_PASSWORD.")]
    Agent(AgentArgs),
    /// Say what this machine allows, and how to fix what it does not
    Doctor,
    #[command(name = amd::library::COMMAND, hide = true)]
    ReadRocmSmi,
    /// Write the man pages and shell completions below a directory such as /usr/share
    #[command(hide = true)]
    WriteManuals { directory: PathBuf },
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_definition_is_consistent() {
        <Cli as clap::CommandFactory>::command().debug_assert();
    }
}
