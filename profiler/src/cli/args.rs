use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand};

use crate::model::Pid;

/// A whole-system profiler for Linux. It needs no frame pointers, rebuild or restart.
#[derive(Debug, Parser)]
#[command(name = "rprof", version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Sample stacks and write a flame graph
    #[command(after_help = "Examples:\n  \
        sudo rprof record -p 4242 -d 10\n  \
        sudo rprof record -a -d 30s -o machine.svg\n  \
        rprof record --sudo -- cargo build")]
    Record(RecordArgs),
    /// Say what this machine allows, and how to fix what it does not
    Doctor,
}

#[derive(Debug, Args)]
pub struct RecordArgs {
    #[command(flatten, next_help_heading = "Target (choose one)")]
    pub target: TargetArgs,

    /// Samples a second on each CPU
    #[arg(short = 'F', long, value_name = "HZ", default_value_t = 997, value_parser = frequency)]
    #[arg(help_heading = "Options", allow_negative_numbers = true)]
    pub frequency: u32,

    /// Stop after this long, as in 10, 10s or 2m [default: until Ctrl-C or the target exits]
    #[arg(short, long, value_name = "TIME", value_parser = duration)]
    #[arg(help_heading = "Options", allow_negative_numbers = true)]
    pub duration: Option<Duration>,

    /// Write this file; the ending picks the format: .svg or .folded. May be repeated
    #[arg(short, long = "output", value_name = "FILE", default_value = "flamegraph.svg")]
    #[arg(help_heading = "Options")]
    pub outputs: Vec<PathBuf>,

    /// Add a frame for each thread, after the process
    #[arg(long, help_heading = "Options")]
    pub threads: bool,

    /// Run only the capture under sudo, so that COMMAND keeps your whole environment
    #[arg(long, help_heading = "Options")]
    pub sudo: bool,

    /// The elevated half of --sudo: records what this process launches
    #[arg(long, hide = true, value_parser = pid)]
    pub capture_for: Option<Pid>,
}

#[derive(Debug, Args)]
#[group(required = true, multiple = false)]
pub struct TargetArgs {
    /// These processes, with their threads and descendants
    #[arg(short, long = "pid", value_name = "PID[,PID]", value_delimiter = ',', value_parser = pid)]
    pub pids: Vec<Pid>,

    /// The whole machine
    #[arg(short, long)]
    pub all: bool,

    /// A cgroup (v2) and those below it
    #[arg(long, value_name = "PATH")]
    pub cgroup: Option<PathBuf>,

    /// Run this command, and record it from its first instruction
    #[arg(last = true, value_name = "COMMAND")]
    pub command: Vec<OsString>,
}

fn pid(text: &str) -> Result<Pid, &'static str> {
    text.trim().parse().ok().filter(|&pid| pid > 0).map(Pid).ok_or("a pid is a number above 0")
}

fn frequency(text: &str) -> Result<u32, &'static str> {
    text.parse().ok().filter(|&hz| hz > 0).ok_or("the rate is a whole number of Hz, at least 1")
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let bare_seconds = || Duration::try_from_secs_f64(text.parse().ok()?).ok();
    let parsed = bare_seconds().or_else(|| humantime::parse_duration(text).ok());
    parsed.filter(|time| !time.is_zero()).ok_or("give a time above zero, as in 10, 10s or 2m")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_take_bare_seconds_or_units() {
        let millis =
            ["10", "10s", "2m", "0.5", "250ms"].map(|it| duration(it).unwrap().as_millis());
        assert_eq!(millis, [10_000, 10_000, 120_000, 500, 250]);
        assert!(["0", "0s", "-1", "nan", "inf", "soon", ""].iter().all(|it| duration(it).is_err()));
    }
}
