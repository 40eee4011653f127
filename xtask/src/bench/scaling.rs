//! Whether rprof's own time and memory grow faster than what it records.

use std::io::{BufRead, BufReader, Read};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::Bench;
use super::measure::{Cost, Measured};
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
    messages.read_line(&mut said)?;
    program.stdin.take();
    printed.read_to_end(&mut Vec::new())?;
    ensure!(program.wait()?.success(), "{command} failed");
    messages.read_to_string(&mut said)?;
    ensure!(said.contains(", 0 lost"), "lost samples cost nothing: {said}");
    rprof.finish()
}
