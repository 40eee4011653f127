//! The commands and their options.

mod agent;
mod capture;
mod gpu;
mod names;
mod probing;
mod values;

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use regex::Regex;

pub use self::agent::AgentArgs;
pub use self::capture::{CaptureArgs, LiveArgs, PortArgs, RecordArgs, TargetArgs};
use self::names::NameArgs;
pub use self::probing::{CtlArgs, ProbesArgs};
use self::values::{frequency, moment, pattern, percent, pid, share, tag};
use crate::counters::amd;
use crate::model::{Moment, Nanos, Period, Pid};
use crate::output::Shape;
use crate::output::report::View;
use crate::query::{Filter, Group, Weight};

/// A whole-system profiler for Linux. It needs no frame pointers, rebuild or restart.
#[derive(Debug, Parser)]
#[command(name = "rprof", version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Sample stacks and write a flame graph and a recording
    #[command(after_help = "Examples:\n  \
        sudo rprof record -p 4242 -d 10\n  \
        sudo rprof record -p 4242 -d 10 --off-cpu\n  \
        sudo rprof record -p 4242 -d 10 --time parse_request --count malloc\n  \
        sudo rprof record --cuda --off-cpu -- python train.py\n  \
        sudo rprof record -a -d 30s -o machine.svg\n  \
        rprof record --sudo -- cargo build")]
    Record(RecordArgs),
    /// Show the whole machine, or a part of it, in a browser as it runs
    #[command(after_help = "Examples:\n  \
        sudo rprof live\n  \
        sudo rprof live -p 4242 --off-cpu --window 10m")]
    Live(LiveArgs),
    /// Show a profile in a browser
    View(ViewArgs),
    /// Print a table from a recording, folded stacks, perf script text, pprof or .rbin
    #[command(after_help = "Examples:\n  \
        rprof report profile.rprof\n  \
        rprof report profile.rprof --view callers --function malloc\n  \
        rprof report profile.rprof --mark request --tag id=42 --no-kernel\n  \
        rprof report profile.rprof --view threads --from 2 --to 5 --json")]
    Report(ReportArgs),
    /// Convert a profile, or part of one, to other formats
    #[command(override_usage = "rprof export <FILE> [OPTIONS] --output <FILE>...")]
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

#[derive(Debug, Args)]
pub struct ViewArgs {
    /// The profile, in any format that rprof reads, or an agent's folder; - is standard input
    pub file: PathBuf,

    #[command(flatten)]
    pub port: PortArgs,

    #[command(flatten)]
    pub input: InputArgs,
}

#[derive(Debug, Args)]
pub struct ReportArgs {
    /// The profile, in any format that rprof reads, or an agent's folder; - is standard input
    pub file: PathBuf,

    #[arg(long, value_enum, default_value_t = View::Flat)]
    pub view: View,

    /// The function that the flat, callers or lines view is about
    #[arg(long, value_name = "NAME")]
    pub function: Option<String>,

    /// Print this many rows; 0 is all [default: a screenful, or all for JSON and CSV]
    #[arg(long, value_name = "ROWS")]
    pub top: Option<usize>,

    /// Print {"rows": [...]}
    #[arg(long, conflicts_with = "csv")]
    pub json: bool,

    /// Print comma-separated values, under a row of JSON's keys
    #[arg(long)]
    pub csv: bool,

    #[command(flatten)]
    pub layout: LayoutArgs,

    #[command(flatten)]
    pub input: InputArgs,
}

#[derive(Debug, Args)]
pub struct ExportArgs {
    /// The profile, in any format that rprof reads, or an agent's folder; - is standard input
    pub file: PathBuf,

    /// Write these files: .svg, .html, .folded, .rprof, .pb.gz, .trace.json or .rbin
    #[arg(short, long = "output", value_name = "FILE", required = true, num_args = 1..)]
    pub outputs: Vec<PathBuf>,

    #[command(flatten)]
    pub graph: GraphArgs,

    #[command(flatten)]
    pub input: InputArgs,
}

#[derive(Debug, Args)]
pub struct DiffArgs {
    pub before: PathBuf,
    pub after: PathBuf,

    /// Write a red and blue flame graph (.svg), or stacks with two counts (.folded)
    #[arg(short, long = "output", value_name = "FILE")]
    pub outputs: Vec<PathBuf>,

    /// Exit with status 3 if the total grew by more than this, and by more than sampling noise
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    pub fail_above: Option<f64>,

    /// Compare time per second [default: unless both are whole runs of a command]
    #[arg(long, conflicts_with = "absolute")]
    pub per_second: bool,

    /// Compare total time
    #[arg(long)]
    pub absolute: bool,

    /// List this many functions each way; 0 is all
    #[arg(long, value_name = "ROWS")]
    pub top: Option<usize>,

    /// Print the totals and every function as JSON
    #[arg(long)]
    pub json: bool,

    #[command(flatten)]
    pub graph: GraphArgs,

    #[command(flatten)]
    pub input: InputArgs,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Layout")]
pub struct LayoutArgs {
    /// What widths and order stand for [default: cpu; wall in a flame graph or tree of --off-cpu]
    #[arg(long, value_enum)]
    pub weight: Option<Weight>,

    /// Merge functions into groups
    #[arg(long, value_enum, value_name = "GROUP", default_value_t = Group::Function)]
    pub by: Group,

    /// Add a frame for each thread, after the process
    #[arg(long)]
    pub threads: bool,
}

#[derive(Debug, Args)]
pub struct GraphArgs {
    #[command(flatten)]
    pub layout: LayoutArgs,

    /// Merge stacks from their innermost frames
    #[arg(long, alias = "reversed", help_heading = "Layout")]
    pub reverse: bool,
}

impl GraphArgs {
    pub fn shape(&self) -> Shape {
        let LayoutArgs { weight, by, threads } = self.layout;
        Shape { threads, reverse: self.reverse, by, weight }
    }
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Filters")]
pub struct InputArgs {
    /// Keep these processes
    #[arg(long = "pid", value_name = "PID[,PID]", value_delimiter = ',', value_parser = pid)]
    pids: Vec<Pid>,

    /// Keep the processes of this name. May be repeated
    #[arg(long = "process", value_name = "NAME")]
    processes: Vec<String>,

    /// Keep the processes of this container id or systemd unit. May be repeated
    #[arg(long = "container", value_name = "NAME")]
    containers: Vec<String>,

    /// Keep the threads of this name or tid. May be repeated
    #[arg(long = "thread", value_name = "NAME")]
    thread_names: Vec<String>,

    /// Keep what is from this time on: after the start, as in 2 or 300ms, or by the clock, as in 14:02
    #[arg(long, value_name = "TIME", value_parser = moment)]
    from: Option<Moment>,

    /// Keep what is earlier than this
    #[arg(long, value_name = "TIME", value_parser = moment)]
    to: Option<Moment>,

    /// Keep the stacks in which some function matches
    #[arg(long, value_name = "REGEX", value_parser = pattern)]
    focus: Option<Regex>,

    /// Keep what happened inside the marks or frames of this name
    #[arg(long, value_name = "NAME")]
    mark: Option<String>,

    /// Keep only those of the marks that have this tag. May be repeated
    #[arg(long = "tag", value_name = "KEY=VALUE", requires = "mark", value_parser = tag)]
    tags: Vec<(String, String)>,

    /// Keep only this share of those marks, the slowest
    #[arg(long, value_name = "PERCENT", requires = "mark", value_parser = share)]
    slowest: Option<f64>,

    /// Keep the time, on and off the CPU, during which the GPU was idle
    #[arg(long)]
    gpu_idle: bool,

    /// Charge time in the kernel to the user code that entered it
    #[arg(long)]
    no_kernel: bool,

    /// Which event of perf script text, or sample type of pprof, to read
    #[arg(long, value_name = "NAME", help_heading = "Imports")]
    pub event: Option<String>,

    /// The rate at which a file with only counts was sampled, to show them as CPU time
    #[arg(short = 'F', long, value_name = "HZ", value_parser = frequency, help_heading = "Imports")]
    pub frequency: Option<u32>,

    #[command(flatten)]
    pub names: NameArgs,
}

impl InputArgs {
    pub fn period(&self) -> Period {
        Period { from: self.from, to: self.to }
    }

    pub fn has_tags(&self) -> bool {
        !self.tags.is_empty()
    }

    pub fn is_filtered(&self) -> bool {
        self.from.or(self.to).is_some() || !self.filter([None; 2]).is_empty()
    }

    pub fn filter(&self, [from, to]: [Option<Nanos>; 2]) -> Filter {
        Filter {
            pids: self.pids.clone(),
            processes: self.processes.clone(),
            containers: self.containers.clone(),
            threads: self.thread_names.clone(),
            from,
            to,
            focus: self.focus.clone(),
            mark: self.mark.clone(),
            slowest: self.slowest,
            tags: self.tags.clone(),
            no_kernel: self.no_kernel,
            tracks: None,
            gpu_idle: self.gpu_idle,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_definition_is_consistent() {
        <Cli as clap::CommandFactory>::command().debug_assert();
    }
}
