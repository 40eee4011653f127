//! The options of the commands that read a profile.

use std::path::PathBuf;

use clap::Args;
use regex::Regex;

use super::capture::PortArgs;
use super::names::NameArgs;
use super::values::{frequency, moment, pattern, percent, pid, share, tag};
use crate::model::{Moment, Nanos, Period, Pid};
use crate::output::Shape;
use crate::output::report::View;
use crate::query::{Filter, Group, Weight};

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
