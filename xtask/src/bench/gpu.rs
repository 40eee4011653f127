//! What polling GPUs costs, and whether a flood of kernels all arrive with their stacks.

use std::fs;
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::Value;

use super::Bench;
use super::table::{Goal, Table};
use crate::shell::{Run, build_mark_libraries, compile_program, report_rows, workspace};
use crate::tools;

const POLLED: Duration = Duration::from_secs(5);
const FLOOD_MILLIS: u32 = 10_000;

pub fn run(bench: &Bench, table: &mut Table) -> Result<()> {
    build_doubles(bench)?;
    let (mut polling, mut lost, mut stackless) = (Vec::new(), 0.0, Vec::new());
    for _ in 0..bench.runs {
        polling.push(percent_of_core(bench, &[])? - percent_of_core(bench, &["--no-gpu"])?);
        let [all, whole] = kernels_from_flood(bench)?;
        lost = f64::max(lost, f64::from(100 * FLOOD_MILLIS) - all);
        stackless.push(all - whole);
    }
    table.add("Polling eight GPUs at 10 Hz, of a core", "%", &polling, &[], Goal::AtMost(0.5));
    let measure = "100,000 kernels a second for 10 s: most lost in a run";
    table.add(measure, "", &[lost], &[], Goal::AtMost(0.0));
    table.add("The same: those without a whole stack", "", &stackless, &[], Goal::AtMost(0.0));
    Ok(())
}

fn build_doubles(bench: &Bench) -> Result<()> {
    build_mark_libraries()?;
    let headers = format!("-isystem{}", tools::cuda_headers()?.display());
    let (doubles, driver) = (workspace().join("tests/doubles"), bench.path("libcuda.so.1"));
    let libraries = [
        ("cuda_driver.c", "libcuda.so.1"),
        ("cupti.c", "libcupti.so.13"),
        ("nvml.c", "libnvidia-ml.so.1"),
    ];
    for (source, library) in libraries {
        let mut gcc = Command::new("gcc");
        gcc.args(["-O2", "-shared", "-fPIC", &headers, "-o"]).arg(bench.path(library));
        gcc.arg(doubles.join(source)).args(Some(&driver).filter(|_| source == "cupti.c")).run()?;
    }
    let [runtime, driver] =
        [doubles.join("cuda_runtime.c"), driver].map(|it| it.display().to_string());
    compile_program("cuda_flood", &[&headers, &runtime, &driver], bench.scratch.path()).map(drop)
}

fn record(bench: &Bench) -> Command {
    let mut record = Command::new(&bench.rprof);
    record.args(["record", "-o", "out.rprof"]).current_dir(&bench.scratch);
    record.env("LD_LIBRARY_PATH", ".").env("DOUBLE_GPUS", "8");
    record.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    record
}

/// Of all rprof's threads, after its start, while it records a command that sleeps.
fn percent_of_core(bench: &Bench, options: &[&str]) -> Result<f64> {
    let seconds = (POLLED.as_secs() + 2).to_string();
    let mut rprof = record(bench).args(options).args(["--", "sleep", &seconds]).spawn()?;
    let nanos = || -> Result<f64> {
        let of_thread = |thread: fs::DirEntry| {
            let numbers = fs::read_to_string(thread.path().join("schedstat")).ok()?;
            numbers.split(' ').next()?.parse::<f64>().ok()
        };
        Ok(fs::read_dir(format!("/proc/{}/task", rprof.id()))?
            .flatten()
            .filter_map(of_thread)
            .sum())
    };
    sleep(Duration::from_secs(1));
    let before = nanos()?;
    sleep(POLLED);
    let percent = 100.0 * (nanos()? - before) / POLLED.as_nanos() as f64;
    rprof.wait()?;
    Ok(percent)
}

/// All that arrived, and those whose stacks reach the program's start.
fn kernels_from_flood(bench: &Bench) -> Result<[f64; 2]> {
    record(bench).args(["--cuda", "--", "./cuda_flood", &FLOOD_MILLIS.to_string()]).run()?;
    let rows = report_rows(&bench.rprof, &bench.path("out.rprof"), "kernels")?;
    let stacks = || rows.iter().filter_map(|row| row["stacks"].as_array()).flatten();
    let launches = |stack: &Value| stack["launches"].as_f64();
    let all = stacks().map(launches).sum::<Option<f64>>().context("no launches")?;
    Ok([all, stacks().filter(|it| it["stack"][0] == "_start").filter_map(launches).sum()])
}
