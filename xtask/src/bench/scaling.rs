//! Whether rprof's own time and memory grow faster than what it records.

use anyhow::{Result, ensure};

use super::Bench;
use super::attached::{self, Attached};
use super::measure::Cost;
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

fn record(bench: &Bench, command: &str) -> Result<Cost> {
    let Attached { cost, cpu_nanos, summary, said } =
        attached::record(bench, "exec \"$RPROF\" record --off-cpu", command, |_| Ok(()))?;
    ensure!(summary["lost"] == 0, "lost samples cost nothing: {said}");
    let is_whole = summary["cpu_ns"].as_f64().is_some_and(|seen| seen > 0.8 * cpu_nanos);
    ensure!(is_whole, "it has missed part of {command}: {said}");
    Ok(cost)
}
