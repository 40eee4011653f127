//! The options that ask for probes, list them and switch them.

use std::path::PathBuf;

use clap::Args;

use super::values::pid;
use crate::instrument::{FunctionPattern, ProbeSpec, Timer, UsdtPattern};
use crate::model::Pid;

#[derive(Debug, Args)]
pub struct WishArgs {
    /// Count the calls of a function: a name or a glob, or LIBRARY:FN. May be repeated
    #[arg(long, value_name = "FN", help_heading = "Probes")]
    count: Vec<FunctionPattern>,

    /// Time each call of a function, as a span. May be repeated
    #[arg(long, value_name = "FN", help_heading = "Probes")]
    time: Vec<FunctionPattern>,

    /// How the end of a timed call is seen
    #[arg(long, value_enum, value_name = "METHOD", default_value_t = Timer::Exits)]
    #[arg(help_heading = "Probes")]
    pub time_via: Timer,

    /// End a frame at each call of a function, such as eglSwapBuffers. May be repeated
    #[arg(long, value_name = "FN", help_heading = "Probes")]
    frame_at: Vec<FunctionPattern>,

    /// Record PROVIDER:NAME as instants, or PROVIDER:BEGIN..END as spans. May be repeated
    #[arg(long, value_name = "PROBE", help_heading = "Probes")]
    usdt: Vec<UsdtPattern>,

    /// Count C++ throws by type, and Rust panics, with their stacks
    #[arg(long, help_heading = "Probes")]
    exceptions: bool,

    /// Record the samples, frames and log of a program that has Remotery built in
    #[arg(long, help_heading = "Probes")]
    remotery: bool,
}

impl WishArgs {
    pub fn first_option(&self) -> Option<&'static str> {
        self.specs().first().map(|spec| match spec {
            ProbeSpec::Count(_) => "--count",
            ProbeSpec::Time(..) => "--time",
            ProbeSpec::FrameAt(_) => "--frame-at",
            ProbeSpec::Usdt(_) => "--usdt",
            ProbeSpec::Exceptions => "--exceptions",
            ProbeSpec::Remotery => "--remotery",
            ProbeSpec::Cuda(_) => "--cuda",
            ProbeSpec::Heap(_) => "--heap",
        })
    }

    pub fn specs(&self) -> Vec<ProbeSpec> {
        let counts = self.count.iter().map(|it| ProbeSpec::Count(it.with_absolute_path()));
        let times =
            self.time.iter().map(|it| ProbeSpec::Time(it.with_absolute_path(), self.time_via));
        let others = [
            self.exceptions.then_some(ProbeSpec::Exceptions),
            self.remotery.then_some(ProbeSpec::Remotery),
        ];
        counts
            .chain(times)
            .chain(self.frame_at.iter().map(|it| ProbeSpec::FrameAt(it.with_absolute_path())))
            .chain(self.usdt.iter().cloned().map(ProbeSpec::Usdt))
            .chain(others.into_iter().flatten())
            .collect()
    }
}

#[derive(Debug, Args)]
pub struct ProbesArgs {
    /// A program or library, or a running process with its libraries
    #[arg(value_name = "BINARY|PID")]
    pub program: PathBuf,

    /// Only the functions and USDT probes that this matches
    #[arg(default_value = "*")]
    pub glob: String,

    /// Print {"rows": [...]}
    #[arg(long, conflicts_with = "csv")]
    pub json: bool,

    /// Print comma-separated values
    #[arg(long)]
    pub csv: bool,
}

#[derive(Debug, Args)]
pub struct CtlArgs {
    #[arg(required = true, hide = true, value_name = "COMMAND")]
    pub words: Vec<String>,

    /// With exceptions TYPE: also the types that derive from it
    #[arg(long)]
    pub subclasses: bool,

    /// Which rprof, by its own pid or its target's, if several are running
    #[arg(short, long, value_parser = pid)]
    pub pid: Option<Pid>,

    /// Print the figures, and those of each function or type, as JSON
    #[arg(long)]
    pub json: bool,
}
