//! Speed and memory, as ratios to a peer in the same run. `docs/performance.md` has the method.

mod agent;
mod annotate;
mod attached;
mod build;
mod cpus;
mod files;
mod floods;
mod folder;
mod gpu;
mod graphics;
mod heap;
mod hour;
mod live;
mod marks;
mod measure;
mod pauses;
mod perf_data;
mod probes;
mod python;
mod redis;
mod runtimes;
mod scaling;
mod scripts;
mod stacks;
mod stress;
mod switches;
mod table;
mod top;
mod viewer;

use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use serde_json::Value;

use self::table::Table;
use crate::shell::{Run, build_rprof, cargo, is_root};
use crate::tools;

#[derive(Args)]
pub struct Options {
    /// Which benchmarks to run [default: all but soak and hour]
    only: Vec<Benchmark>,
    /// How many interleaved runs each median is taken over
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// Measure this build of rprof, to compare it with the workspace's. Simulations ignore it
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Benchmark {
    /// The time that one sample takes from its target
    Pauses,
    /// Ten seconds of `cargo build`, warm and cold
    Build,
    /// The cost of --off-cpu to a program that does nothing but switch
    Switches,
    /// What recording takes from the throughput of Redis, with one client
    Redis,
    /// A build and a server, replayed as 64 and 256 CPUs would give them
    Cpus,
    /// Opening a week of the agent's folder
    Folder,
    /// Drawing folded stacks, and opening long recordings
    Files,
    /// A report on perf.data, beside `perf script`
    PerfData,
    /// How soon the page shows a sample, a large profile, a zoom and a transform
    Viewer,
    /// How long `annotate` takes on rustc, beside perf's
    Annotate,
    /// Twenty clients of a live run, and its memory
    Live,
    /// The memory of a live run beside floods of marks
    Floods,
    /// The CPU that `top` takes, beside `record`
    Top,
    /// How long `stacks` takes on 1,000 threads
    Stacks,
    /// The cost of a span, and a flood of them
    Marks,
    /// The cost of a count, attaching and detaching, and the error of a timing
    Probes,
    /// Polling eight GPUs, and a flood of kernels, on the doubles
    Gpu,
    /// A span of OpenGL or Vulkan, against the bare queries
    Graphics,
    /// What --heap costs, beside heaptrack
    Heap,
    /// What the frames of a JVM and of Node add to a sample, and to the agent
    Runtimes,
    /// What the frames of Ruby, PHP and Perl cost
    Scripts,
    /// What Python's frames cost, beside py-spy
    Python,
    /// The same build under --engine perf
    PerfEngine,
    /// The agent's CPU and memory on a busy machine
    Agent,
    /// rprof's CPU and memory at ten times the duration, the threads and the processes
    Scaling,
    /// A program of 500 MB, rprof stopped and resumed, and 2,000 binaries
    Stress,
    /// The agent over 30 minutes and 100,000 processes
    Soak,
    /// The memory of `record --heap --off-cpu` over an hour
    Hour,
}

struct Bench {
    rprof: PathBuf,
    scratch: tempfile::TempDir,
    runs: u32,
}

impl Bench {
    fn path(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    /// Runs a test program on the second CPU, under a profiler on the first.
    fn printed_by(&self, profiler: &str, program: &str) -> Result<String> {
        let script = format!("taskset -c 0 {profiler} taskset -c 1 ./{program}");
        let mut command = Command::new("sh");
        command.args(["-c", &script]).env("RPROF", &self.rprof).current_dir(&self.scratch);
        let output = command.stdin(Stdio::null()).output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?)
    }

    /// Runs one of rprof's unit tests, optimised. Some of those are simulations that take a size.
    fn unit_test(name: &str) -> Result<Command> {
        let mut build = cargo();
        build.args(["test", "--release", "--locked", "--package", "rprof", "--lib", "--no-run"]);
        let built = build.args(["--message-format", "json"]).read()?;
        let program = |line| {
            Some(serde_json::from_str::<Value>(line).ok()?["executable"].as_str()?.to_owned())
        };
        let mut test = Command::new(built.lines().find_map(program).context("no test was built")?);
        test.args(["--include-ignored", "--nocapture", name]);
        Ok(test)
    }

    /// The nanoseconds that such a program prints after `figure`, as microseconds.
    fn microseconds(&self, profiler: &str, program: &str, figure: &str) -> Result<f64> {
        let printed = self.printed_by(profiler, program)?;
        let nanos = printed.lines().find_map(|line| line.strip_prefix(figure));
        Ok(nanos.with_context(|| format!("no {figure}"))?.trim().parse::<f64>()? / 1000.0)
    }
}

pub fn run(options: &Options) -> Result<()> {
    ensure!(is_root(), "the benchmark needs root: sudo -E \"$(which cargo)\" xtask bench");
    tools::install_debian_packages(&[
        "bpftrace",
        "bsdutils",
        "chromium",
        "gcc",
        "libc6-dbg",
        "libc6-dev",
        "linux-perf",
        "lld",
    ])?;
    let rprof = match &options.binary {
        Some(path) => path.canonicalize().with_context(|| format!("no {}", path.display()))?,
        None => build_rprof()?,
    };
    let bench = Bench { rprof, scratch: tempfile::tempdir()?, runs: options.runs };
    let mut table = Table::default();
    for benchmark in Benchmark::value_variants() {
        let is_usual =
            options.only.is_empty() && !matches!(benchmark, Benchmark::Soak | Benchmark::Hour);
        if is_usual || options.only.contains(benchmark) {
            match benchmark {
                Benchmark::Pauses => pauses::run(&bench, &mut table)?,
                Benchmark::Build => build::run(&bench, &mut table)?,
                Benchmark::Switches => switches::run(&bench, &mut table)?,
                Benchmark::Redis => redis::run(&bench, &mut table)?,
                Benchmark::Cpus => cpus::run(&bench, &mut table)?,
                Benchmark::Folder => folder::run(&bench, &mut table)?,
                Benchmark::Hour => hour::run(&bench, &mut table)?,
                Benchmark::Files => files::run(&bench, &mut table)?,
                Benchmark::PerfData => perf_data::run(&bench, &mut table)?,
                Benchmark::Viewer => viewer::run(&bench, &mut table)?,
                Benchmark::Annotate => annotate::run(&bench, &mut table)?,
                Benchmark::Marks => marks::run(&bench, &mut table)?,
                Benchmark::Probes => probes::run(&bench, &mut table)?,
                Benchmark::Graphics => graphics::run(&bench, &mut table)?,
                Benchmark::Scripts => scripts::run(&bench, &mut table)?,
                Benchmark::Runtimes => runtimes::run(&bench, &mut table)?,
                Benchmark::Heap => heap::run(&bench, &mut table)?,
                Benchmark::Gpu => gpu::run(&bench, &mut table)?,
                Benchmark::Python => python::run(&bench, &mut table)?,
                Benchmark::PerfEngine => build::run_perf_engine(&bench, &mut table)?,
                Benchmark::Agent => agent::run(&bench, &mut table)?,
                Benchmark::Scaling => scaling::run(&bench, &mut table)?,
                Benchmark::Stress => stress::run(&bench, &mut table)?,
                Benchmark::Soak => agent::soak(&bench, &mut table)?,
                Benchmark::Live => live::run(&bench, &mut table)?,
                Benchmark::Floods => floods::run(&bench, &mut table)?,
                Benchmark::Top => top::run(&bench, &mut table)?,
                Benchmark::Stacks => stacks::run(&bench, &mut table)?,
            }
        }
    }
    print!("{table}");
    ensure!(table.misses() == 0, "{} targets missed", table.misses());
    Ok(())
}
