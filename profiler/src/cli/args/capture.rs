//! The options of the commands that sample.

use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;

use super::gpu::GpuArgs;
use super::heap::HeapArgs;
use super::names::{NameArgs, SourceArgs};
use super::probing::WishArgs;
use super::reading::GraphArgs;
use super::values::{address, duration, frequency, pid};
use crate::capture::marks::Carrier;
use crate::capture::{Engine, NamePattern, SampledEvent, Trigger};
use crate::model::Pid;

pub const DEFAULT_RECORDING: &str = "profile.rprof";
pub const DEFAULT_OUTPUTS: [&str; 2] = ["flamegraph.svg", DEFAULT_RECORDING];

#[derive(Debug, Args)]
pub struct RecordArgs {
    #[command(flatten, next_help_heading = "Target (choose one)")]
    pub target: TargetArgs,

    #[command(flatten, next_help_heading = "Options")]
    pub capture: CaptureArgs,

    /// Stop after this long, as in 10, 10s or 2m [default: until Ctrl-C or the target exits]
    #[arg(short, long, value_name = "TIME", value_parser = duration, allow_negative_numbers = true)]
    pub duration: Option<Duration>,

    /// Write this file: .svg, .html, .folded, .rprof, .pb.gz, .trace.json or .rbin; - is standard
    /// output. May be repeated
    #[arg(short, long = "output", value_name = "FILE")]
    #[arg(default_values = DEFAULT_OUTPUTS)]
    pub outputs: Vec<PathBuf>,

    /// Also show the recording in a browser as it grows [default: 127.0.0.1:17816]
    #[arg(long, value_name = "ADDR", value_parser = address, help_heading = "Serving")]
    pub serve: Option<Option<SocketAddr>>,

    /// Serve on 127.0.0.1:17815 with no token, where Remotery's viewer looks
    #[arg(long, requires = "serve", help_heading = "Serving")]
    pub no_token: bool,

    #[command(flatten, next_help_heading = "Serving")]
    pub history: HistoryArgs,

    #[command(flatten)]
    pub sources: SourceArgs,

    #[command(flatten)]
    pub graph: GraphArgs,
}

#[derive(Debug, Args)]
#[command(mut_group("TargetArgs", |group| group.required(false)))]
pub struct LiveArgs {
    #[command(flatten, next_help_heading = "Target [default: the whole machine]")]
    pub target: TargetArgs,

    #[command(flatten, next_help_heading = "Options")]
    pub capture: CaptureArgs,

    #[command(flatten, next_help_heading = "Serving")]
    pub port: PortArgs,

    #[command(flatten)]
    pub history: HistoryArgs,

    #[command(flatten)]
    pub sources: SourceArgs,

    #[command(flatten)]
    pub frames: crate::query::ShowOptions,
}

#[derive(Debug, Args)]
pub struct PortArgs {
    /// An IP address, a port or both [default: 127.0.0.1:17816]
    #[arg(long, value_name = "ADDR", value_parser = address)]
    pub listen: Option<SocketAddr>,

    /// Serve on 127.0.0.1:17815 with no token, where Remotery's viewer looks
    #[arg(long)]
    pub no_token: bool,
}

#[derive(Debug, Args)]
pub struct HistoryArgs {
    /// How much history the browser can go back to
    #[arg(long, value_name = "TIME", value_parser = duration, default_value = "5m")]
    pub window: Duration,
}

#[derive(Debug, Args)]
pub struct CaptureArgs {
    /// Samples a second on each CPU
    #[arg(short = 'F', long, value_name = "HZ", default_value_t = 997, value_parser = frequency)]
    #[arg(allow_negative_numbers = true)]
    pub frequency: u32,

    /// Sample on this event in place of time
    #[arg(long, value_enum, value_name = "NAME", conflicts_with_all = ["off_cpu", "frequency"])]
    event: Option<SampledEvent>,

    /// Take a sample at one in this many of the events [default: by the event]
    #[arg(long, value_name = "COUNT", requires = "event")]
    #[arg(value_parser = clap::value_parser!(u64).range(1..1 << 62))]
    event_period: Option<u64>,

    /// Also follow context switches, and charge blocked time to the stack that blocked
    #[arg(long)]
    pub off_cpu: bool,

    /// How stacks are taken [default: bpf where it is allowed and safe, else perf]
    #[arg(long, value_enum)]
    pub engine: Option<Engine>,

    /// How the marks of programs that use rprof-marks reach rprof
    #[arg(long = "marks-via", value_enum, value_name = "CARRIER", default_value_t = Carrier::Ring)]
    pub carrier: Carrier,

    /// Leave out the command lines of processes, which can hold secrets
    #[arg(long)]
    pub no_command_lines: bool,

    /// Run only the capture under sudo, so that COMMAND keeps your whole environment
    #[arg(long)]
    pub sudo: bool,

    #[command(flatten)]
    pub specs: WishArgs,

    #[command(flatten)]
    pub heap: HeapArgs,

    #[command(flatten)]
    pub gpu: GpuArgs,

    #[command(flatten)]
    pub names: NameArgs,

    /// The elevated half of --sudo: records what this process launches
    #[arg(long, hide = true, value_parser = pid)]
    pub capture_for: Option<Pid>,

    /// perf's way to ask for stacks, which rprof always takes
    #[arg(short = 'g', hide = true)]
    perf_stacks: bool,

    /// perf's way to choose an unwinder, of which rprof needs only its own
    #[arg(long, hide = true, value_name = "MODE")]
    call_graph: Option<String>,
}

impl CaptureArgs {
    /// As if no option were given.
    pub fn usual() -> Result<Self, clap::Error> {
        let command = Self::augment_args(clap::Command::new("rprof"));
        clap::FromArgMatches::from_arg_matches(&command.try_get_matches_from(["rprof"])?)
    }

    /// The first option given that the perf engine cannot serve.
    pub fn needing_bpf(&self) -> Option<&'static str> {
        let options = [
            (self.off_cpu, "--off-cpu"),
            (self.heap.heap, "--heap"),
            (self.gpu.cuda, "--cuda"),
            (self.carrier == Carrier::Uprobe, "--marks-via uprobe"),
        ];
        let given = options.into_iter().find(|it| it.0).map(|it| it.1);
        given.or_else(|| self.specs.first_option())
    }

    pub fn trigger(&self) -> Trigger {
        self.event.map_or(Trigger::Clock(self.frequency), |event| {
            Trigger::Event(event, self.event_period.unwrap_or(event.usual_period()))
        })
    }
}

#[derive(Debug, Args)]
#[group(required = true, multiple = true)]
pub struct TargetArgs {
    /// These processes, with their threads and descendants. Takes what pidof and pgrep print
    #[arg(short, long = "pid", value_name = "PID[,PID]", value_delimiter = ',', value_parser = pid)]
    #[arg(conflicts_with_all = ["name", "all", "cgroup"])]
    pub pids: Vec<Pid>,

    /// The processes of this name, present and future. * is any text and ? any character
    #[arg(long, value_name = "GLOB", conflicts_with_all = ["all", "cgroup"])]
    pub name: Option<NamePattern>,

    /// The whole machine
    #[arg(short, long, conflicts_with = "cgroup")]
    pub all: bool,

    /// A cgroup and those below it
    #[arg(long, value_name = "PATH")]
    pub cgroup: Option<PathBuf>,

    /// Run this command, and record it from its first instruction. With another target, record
    /// that for as long as the command runs
    #[arg(last = true, value_name = "COMMAND")]
    pub command: Vec<OsString>,

    /// A profile goes to standard output, so the command writes to standard error instead.
    #[arg(skip)]
    pub is_stdout_taken: bool,

    /// `top` reads the keys, so the command gets no input from the terminal.
    #[arg(skip)]
    pub is_stdin_taken: bool,
}

impl TargetArgs {
    /// Whether the command is what is recorded. Beside another target it only sets the length.
    pub fn is_command(&self) -> bool {
        let has_other =
            !self.pids.is_empty() || self.name.is_some() || self.all || self.cgroup.is_some();
        !self.command.is_empty() && !has_other
    }
}
