//! `cargo xtask TASK`: everything that is done to rprof, as opposed to with it.

mod bench;
mod debian;
mod dist;
mod ebpf;
mod folded;
mod fuzz;
mod gpu_check;
mod portable;
mod shell;
mod test;
mod tools;
mod vm;

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Build rprof and record with it, asking for sudo; the arguments are those of `rprof record`
    #[command(disable_help_flag = true)]
    Run {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
    /// Install what the tests need, then run the linters and the tests
    Test(test::Options),
    /// Rebuild the committed eBPF objects
    BuildEbpf,
    /// Make a tarball and a Debian package, in target/dist
    Dist,
    /// Record under Debian's kernels in QEMU
    Vm {
        /// Build for aarch64, and emulate that
        #[arg(long)]
        arm64: bool,
        /// Run the tarball and its service in Debian 11, on Linux 5.10 and 6.1
        #[arg(long, conflicts_with = "arm64")]
        debian_11: bool,
    },
    /// Compare rprof with nvidia-smi and CUDA events on a real GPU; needs root
    GpuCheck,
    /// Measure rprof beside perf; needs root
    Bench(bench::Options),
    /// Fuzz the parsers
    Fuzz(fuzz::Options),
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::Run { .. } => record(),
        Task::Test(options) => test::run(&options),
        Task::BuildEbpf => ebpf::update_committed_objects(),
        Task::Dist => dist::build_and_pack(),
        Task::Vm { debian_11: true, .. } => vm::old_server::run(),
        Task::Vm { arm64, .. } => vm::build_and_run(arm64),
        Task::GpuCheck => gpu_check::run(),
        Task::Bench(options) => bench::run(&options),
        Task::Fuzz(options) => fuzz::run(&options),
    };
    outcome.map_or_else(
        |error| {
            eprintln!("xtask: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn record() -> Result<()> {
    // As typed, because clap drops a leading `--`.
    let mut arguments: Vec<OsString> = std::env::args_os().skip(2).collect();
    if arguments.is_empty() {
        arguments = ["-a", "-d", "5"].map(Into::into).into();
    }
    Err(Command::new(shell::build_rprof()?)
        .args(["record", "--sudo"])
        .args(arguments)
        .exec()
        .into())
}
