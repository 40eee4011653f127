//! Ten seconds of `cargo build`: many short processes, huge libraries and deep stacks.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use inferno::collapse::Collapse;
use inferno::collapse::perf::{Folder, Options};
use rustix::fs::{Advice, fadvise};
use rustix::process::{Pid, Signal, kill_process_group};

use super::Bench;
use super::measure::Measured;
use super::table::{Goal, Table};
use crate::shell::{cargo, workspace};
use crate::{folded, tools};

const SECONDS: u64 = 10;
const LAST_LOOK: Duration = Duration::from_millis(200);
pub const FREQUENCY: u32 = 997;

struct Reading {
    whole_percent: f64,
    seconds_to_output: f64,
    cpu_seconds: f64,
    peak_megabytes: f64,
    millis_to_first_sample: f64,
    recording_megabytes: f64,
}

pub fn run(bench: &Bench, table: &mut Table) -> Result<()> {
    for (cache, is_cold) in [("cold", true), ("warm", false)] {
        let (mut own, mut perf) = (Vec::new(), Vec::new());
        for _ in 0..bench.runs {
            own.push(with_rprof(bench, Build::prepare(bench, is_cold)?, FREQUENCY, "bpf")?);
            perf.push(with_perf(bench, Build::prepare(bench, is_cold)?)?);
        }
        let mut add = |measure: &str, unit, pick: fn(&Reading) -> f64, goal| {
            let [own, perf] = [&own, &perf].map(|runs| runs.iter().map(pick).collect::<Vec<_>>());
            table.add(&format!("Build, {cache}: {measure}"), unit, &own, &perf, goal);
        };
        add("whole stacks", "%", |it| it.whole_percent, Goal::AtLeast(98.0));
        add("end of recording to output", "s", |it| it.seconds_to_output, Goal::AtMost(1.0));
        add("own CPU", "s", |it| it.cpu_seconds, Goal::WithinTimesPeer(0.2));
        add("peak memory", "MB", |it| it.peak_megabytes, Goal::AtMost(120.0));
        add("start to first sample", "ms", |it| it.millis_to_first_sample, Goal::AtMost(200.0));
        add(
            "size of the recording",
            "MB",
            |it| it.recording_megabytes,
            Goal::WithinTimesPeer(0.02),
        );
    }
    Ok(())
}

pub fn run_perf_engine(bench: &Bench, table: &mut Table) -> Result<()> {
    let (mut own, mut perf) = (Vec::new(), Vec::new());
    for _ in 0..bench.runs {
        own.push(with_rprof(bench, Build::prepare(bench, false)?, FREQUENCY, "perf")?);
        perf.push(with_perf(bench, Build::prepare(bench, false)?)?);
    }
    let both =
        |pick: fn(&Reading) -> f64| [&own, &perf].map(|runs| Vec::from_iter(runs.iter().map(pick)));
    let ([own_cpu, perf_cpu], [own_whole, perf_whole]) =
        (both(|it| it.cpu_seconds), both(|it| it.whole_percent));
    table.add("Perf engine: own CPU", "s", &own_cpu, &perf_cpu, Goal::WithinTimesPeer(1.0));
    table.add(
        "Perf engine: whole stacks",
        "%",
        &own_whole,
        &perf_whole,
        Goal::AtLeastTimesPeer(1.0),
    );
    Ok(())
}

/// A build of this workspace from nothing, which waits until a profiler has attached.
pub struct Build(Child);

impl Build {
    pub fn prepare(bench: &Bench, is_cold: bool) -> Result<Self> {
        let _ = fs::remove_dir_all(bench.path("target"));
        if is_cold {
            let _ = fs::remove_dir_all(bench.path("perf-cache"));
            let sysroot = tools::sysroot()?;
            for directory in [sysroot.join("lib"), sysroot.join("bin"), "/usr/lib/debug".into()] {
                evict(&directory);
            }
        }
        let child = Command::new("sh")
            .args(["-c", "read go; exec \"$0\" build --offline --locked --jobs 2"])
            .arg(cargo().get_program())
            .current_dir(workspace())
            .env("CARGO_TARGET_DIR", bench.path("target"))
            .stdin(Stdio::piped())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        Ok(Self(child))
    }

    pub fn release(&mut self) {
        self.0.stdin.take();
    }

    pub fn pid(&self) -> String {
        self.0.id().to_string()
    }

    fn run(&mut self) -> Result<()> {
        self.run_for(Duration::from_secs(SECONDS))
    }

    /// Then it is held still.
    pub fn run_for(&mut self, time: Duration) -> Result<()> {
        self.release();
        sleep(time);
        ensure!(self.0.try_wait()?.is_none(), "the build ended before the recording did");
        Ok(kill_process_group(Pid::from_child(&self.0), Signal::STOP)?)
    }
}

impl Drop for Build {
    fn drop(&mut self) {
        if matches!(self.0.try_wait(), Ok(None)) {
            let _ = kill_process_group(Pid::from_child(&self.0), Signal::KILL);
            let _ = self.0.wait();
        }
    }
}

/// Drops the files below `path` from the page cache.
fn evict(path: &Path) {
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().for_each(|entry| evict(&entry.path())),
        Err(_) => drop(File::open(path).map(|file| fadvise(file, 0, None, Advice::DontNeed))),
    }
}

/// Waits for the line with which a profiler says that it samples. Returns when that came.
fn await_line(from: &mut impl BufRead, wanted: &str) -> Result<Instant> {
    from.lines()
        .map_while(Result::ok)
        .find(|line| line.contains(wanted))
        .context("the profiler did not start")?;
    Ok(Instant::now())
}

/// The first tick comes within one period of sampling being on.
fn millis_to_first_sample(profiler: &Measured, sampling: Instant) -> f64 {
    (sampling - profiler.started).as_secs_f64() * 1000.0 + 1000.0 / f64::from(FREQUENCY)
}

/// Leaves `out.folded` and `out.rprof` for other benchmarks.
pub fn record(bench: &Bench, frequency: u32) -> Result<()> {
    with_rprof(bench, Build::prepare(bench, false)?, frequency, "bpf").map(drop)
}

fn with_rprof(bench: &Bench, mut build: Build, frequency: u32, engine: &str) -> Result<Reading> {
    let mut command = Command::new(&bench.rprof);
    command.args([
        "record",
        "--engine",
        engine,
        "-F",
        &frequency.to_string(),
        "-d",
        &SECONDS.to_string(),
        "-p",
        &build.pid(),
    ]);
    command
        .args(["-o", "out.svg", "-o", "out.folded", "-o", "out.rprof"])
        .current_dir(&bench.scratch);
    let mut rprof = Measured::start(command.stderr(Stdio::piped()))?;
    let mut messages = BufReader::new(rprof.child.stderr.take().context("no pipe")?);
    let sampling = await_line(&mut messages, "Recording")?;
    let millis_to_first_sample = millis_to_first_sample(&rprof, sampling);
    // The maps grow, and are gone once the recording ends.
    build.release();
    sleep(Duration::from_secs(SECONDS) - LAST_LOOK);
    let maps = rprof.map_megabytes()?;
    build.run_for(LAST_LOOK)?;
    messages.read_to_end(&mut Vec::new())?;
    let cost = rprof.finish()?;
    Ok(Reading {
        seconds_to_output: sampling.elapsed().as_secs_f64() - SECONDS as f64,
        whole_percent: whole_percent(&fs::read_to_string(bench.path("out.folded"))?),
        cpu_seconds: cost.cpu_seconds,
        // The mapped parts of the maps are counted twice.
        peak_megabytes: cost.peak_megabytes + maps,
        millis_to_first_sample,
        recording_megabytes: fs::metadata(bench.path("out.rprof"))?.len() as f64 / 1e6,
    })
}

fn with_perf(bench: &Bench, mut build: Build) -> Result<Reading> {
    let perf = |arguments: &str| {
        let mut command = Command::new("perf");
        command.args(["--buildid-dir", "perf-cache"]).args(arguments.split(' '));
        command.current_dir(&bench.scratch).stderr(Stdio::null());
        command
    };
    // perf starts its own command once its events are enabled.
    let mut command = perf("record -o perf.data -e cpu-clock -F 997 --call-graph dwarf -p");
    command.args([&build.pid(), "--", "sh", "-c", &format!("echo Recording; sleep {SECONDS}")]);
    let mut record = Measured::start(command.stdout(Stdio::piped()))?;
    let sampling = await_line(
        &mut BufReader::new(record.child.stdout.take().context("no pipe")?),
        "Recording",
    )?;
    let millis_to_first_sample = millis_to_first_sample(&record, sampling);
    build.run()?;
    let record = record.finish()?;

    let text = bench.path("perf.txt");
    let script =
        Measured::start(perf("script -i perf.data --no-inline").stdout(File::create(&text)?))?
            .finish()?;
    let collapsing = Instant::now();
    let mut options = Options::default();
    options.annotate_kernel = true;
    let mut stacks = Vec::new();
    Folder::from(options).collapse(BufReader::new(File::open(&text)?), &mut stacks)?;
    let collapse_seconds = collapsing.elapsed().as_secs_f64();
    Ok(Reading {
        seconds_to_output: sampling.elapsed().as_secs_f64() - SECONDS as f64,
        whole_percent: whole_percent(&String::from_utf8_lossy(&stacks)),
        cpu_seconds: record.cpu_seconds + script.cpu_seconds + collapse_seconds,
        peak_megabytes: record.peak_megabytes.max(script.peak_megabytes),
        millis_to_first_sample,
        recording_megabytes: fs::metadata(bench.path("perf.data"))?.len() as f64 / 1e6,
    })
}

/// One rule for both profilers: the stack reaches the start of a program or a thread, or belongs
/// to a task that had no user stack.
fn whole_percent(stacks: &str) -> f64 {
    const ROOTS: [&str; 6] = [
        "_start",
        "_dl_start_user",
        "__libc_start_call_main",
        "start_thread",
        "clone3",
        "__clone3",
    ];
    100.0
        * folded::share(stacks, |stack| {
            let frames = || stack.split(';').skip(1);
            frames().any(|frame| ROOTS.contains(&frame))
                || frames().all(|frame| frame.ends_with("_[k]"))
        })
}
