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

use std::process::ExitCode;

use anyhow::anyhow;
use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Build rprof and record with it, asking for sudo; the arguments are those of `rprof record`
    Run,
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
        Task::Run => Err(anyhow!("that task is in xtask/launcher: use `cargo xtask run`")),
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
