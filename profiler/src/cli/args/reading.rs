//! The options of the commands that read a profile.

use std::path::PathBuf;

use clap::Args;

use super::capture::{DEFAULT_RECORDING, PortArgs};
use super::names::{NameArgs, SourceArgs};
use super::values::{frequency, percent};
use crate::model::Measure;
use crate::output::report::{Sort, View};
use crate::output::{Format, Shape};
use crate::query::{Filters, Group, ShowOptions};

#[derive(Debug, Args)]
pub struct ViewArgs {
    /// The profile, in any format that rprof reads, or an agent's folder; - is standard input
    #[arg(default_value = DEFAULT_RECORDING)]
    pub file: PathBuf,

    /// Compare it with this earlier profile, as a red and blue flame graph
    #[arg(long, value_name = "FILE")]
    pub baseline: Option<PathBuf>,

    #[command(flatten)]
    pub port: PortArgs,

    #[command(flatten)]
    pub sources: SourceArgs,

    #[command(flatten)]
    pub frames: ShowOptions,

    #[command(flatten)]
    pub input: InputArgs,
}

#[derive(Debug, Args)]
pub struct ReportArgs {
    /// The profile, in any format that rprof reads, or an agent's folder; - is standard input
    #[arg(default_value = DEFAULT_RECORDING)]
    pub file: PathBuf,

    #[arg(long, value_enum, default_value_t = View::Flat)]
    pub view: View,

    /// The function that the flat, callers, callees or lines view is about, as in malloc or "load (db.py)"
    #[arg(long, value_name = "NAME")]
    pub function: Option<String>,

    /// The order of the flat and lines views [default: self, and total for lines]
    #[arg(long, value_enum, value_name = "COST")]
    pub sort: Option<Sort>,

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
pub struct AnnotateArgs {
    /// The profile, in any format that rprof reads, or an agent's folder; - is standard input
    #[arg(default_value = DEFAULT_RECORDING)]
    pub file: PathBuf,

    /// The function, as in malloc or "load (db.py)"
    #[arg(long, value_name = "NAME")]
    pub function: String,

    /// Print its instructions, each under its line
    #[arg(long)]
    pub asm: bool,

    /// Print all of a long function, and not only what is near a sample
    #[arg(long)]
    pub all: bool,

    /// What the percentages stand for [default: cpu, or wall for a function that mostly waits]
    #[arg(long, value_enum)]
    pub weight: Option<Measure>,

    /// Print {"rows": [...]}
    #[arg(long)]
    pub json: bool,

    #[command(flatten)]
    pub sources: SourceArgs,

    #[command(flatten)]
    pub frames: ShowOptions,

    #[command(flatten)]
    pub input: InputArgs,
}

#[derive(Debug, Args)]
pub struct ExportArgs {
    /// The profile, in any format that rprof reads, or an agent's folder; - is standard input
    #[arg(default_value = DEFAULT_RECORDING)]
    pub file: PathBuf,

    /// Write these files: .svg, .html, .folded, .rprof, .pb.gz, .trace.json or .rbin; - is standard
    /// output
    #[arg(short, long = "output", value_name = "FILE", required = true, num_args = 1..)]
    pub outputs: Vec<PathBuf>,

    /// Leave out the command lines of processes, and the title, which can be one
    #[arg(long)]
    pub no_command_lines: bool,

    #[command(flatten)]
    pub graph: GraphArgs,

    #[command(flatten)]
    pub input: InputArgs,
}

#[derive(Debug, Args)]
pub struct DiffArgs {
    /// The earlier profile; or alone, folded stacks with two counts on each line
    pub before: PathBuf,

    /// The later profile
    pub after: Option<PathBuf>,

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

    /// List this many functions each way; 0 is all, even those that changed by no more than noise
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
    pub weight: Option<Measure>,

    /// Merge functions into groups
    #[arg(long, value_enum, value_name = "GROUP", default_value_t = Group::Function)]
    pub by: Group,

    /// Add a frame for each thread, after the process
    #[arg(long)]
    pub threads: bool,

    #[command(flatten)]
    pub frames: ShowOptions,
}

#[derive(Debug, Args)]
pub struct GraphArgs {
    #[command(flatten)]
    pub layout: LayoutArgs,

    /// Merge stacks from their innermost frames
    #[arg(long, alias = "reversed", help_heading = "Layout")]
    pub reverse: bool,

    /// The format of an output whose ending names none [default: folded, for standard output]
    #[arg(long, value_enum, help_heading = "Layout")]
    pub format: Option<Format>,
}

impl GraphArgs {
    pub fn shape(&self) -> Shape {
        let LayoutArgs { weight, by, threads, .. } = self.layout;
        Shape { threads, reverse: self.reverse, by, weight }
    }
}

#[derive(Debug, Args)]
pub struct InputArgs {
    #[command(flatten)]
    pub filters: Filters,

    /// Which event of perf's, sample type of pprof, or count of two in folded stacks to read
    #[arg(long, value_name = "NAME", help_heading = "Imports")]
    pub event: Option<String>,

    /// The rate at which a file with only counts was sampled, to show them as CPU time
    #[arg(short = 'F', long, value_name = "HZ", value_parser = frequency, help_heading = "Imports")]
    pub frequency: Option<u32>,

    #[command(flatten)]
    pub names: NameArgs,
}
