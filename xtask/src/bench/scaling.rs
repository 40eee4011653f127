//! Whether rprof's own time and memory grow faster than what it records.

use std::io::{BufRead, BufReader, Read};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::Bench;
use super::measure::{Cost, Measured, status_megabytes};
use super::table::{Goal, Table};
use crate::shell::compile_program;

const FACTOR: u32 = 10;
const MOST_RUNS: u32 = 3;

/// Its name, and its command at a size.
type Case = (&'static str, fn(u32) -> String);

pub fn run(bench: &Bench, table: &mut Table) -> Result<()> {
    for program in ["crowd", "spawner"] {
        compile_program(program, &[], bench.scratch.path())?;
    }
    let cases: [Case; 3] = [
        ("duration", |size| format!("crowd {} 2", 6000 * size)),
        ("threads", |size| format!("crowd {} {}", 1000 * size, 1000 * size)),
        ("processes", |size| format!("spawner 500 {} 1000 plain ./spawner", 2000 * size)),
    ];
    for (name, command) in cases {
        let mut costs = [Vec::new(), Vec::new()];
        for _ in 0..bench.runs.min(MOST_RUNS) {
            for (size, runs) in [FACTOR, 1].into_iter().zip(&mut costs) {
                runs.push(record(bench, &command(size))?);
            }
        }
        let mut add = |measure: &str, unit, pick: fn(&Cost) -> f64| {
            let [large, small] = costs.each_ref().map(|it| Vec::from_iter(it.iter().map(pick)));
            let goal = Goal::WithinTimesPeer(FACTOR.into());
            table.add(&format!("Ten times the {name}: {measure}"), unit, &large, &small, goal);
        };
        add("own CPU", "s", |it| it.cpu_seconds);
        add("peak memory", "MB", |it| it.peak_megabytes);
    }
    Ok(())
}

/// The program is attached to, so that its own cost is not among that of rprof's children.
fn record(bench: &Bench, command: &str) -> Result<Cost> {
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("exec ./{command}")]).current_dir(&bench.scratch);
    let mut program = shell.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let mut printed = BufReader::new(program.stdout.take().context("no pipe")?);
    printed.read_line(&mut String::new())?;

    let mut record = Command::new(&bench.rprof);
    record.args(["record", "--off-cpu", "-p", &program.id().to_string()]);
    let mut rprof = Measured::start(record.current_dir(&bench.scratch).stderr(Stdio::piped()))?;
    let mut messages = BufReader::new(rprof.child.stderr.take().context("no pipe")?);
    let mut said = String::new();
    while !said.contains("Recording ") {
        ensure!(messages.read_line(&mut said)? > 0, "rprof did not start: {said}");
    }
    program.stdin.take();
    let printed = std::io::read_to_string(printed)?;
    ensure!(program.wait()?.success(), "{command} failed");
    messages.read_to_string(&mut said)?;
    ensure!(said.contains(", 0 lost"), "lost samples cost nothing: {said}");
    let number = |word: Option<&str>| word?.replace(',', "").trim().parse::<f64>().ok();
    let nanos = number(printed.lines().find_map(|it| it.strip_prefix("cpu_ns")));
    let samples = number(said.lines().find_map(|it| Some(it.split_once(" samples in ")?.0)));
    let is_whole = samples.zip(nanos).is_some_and(|(samples, nanos)| samples > 0.8 * nanos / 1e6);
    ensure!(is_whole, "it has missed part of {command}: {said}");
    let cost = rprof.finish()?;
    let own = status_megabytes(std::process::id(), "VmHWM:").context("no /proc")?;
    ensure!(cost.peak_megabytes > 1.2 * own, "the benchmark's own {own:.0} MB hide rprof's peak");
    Ok(cost)
}
