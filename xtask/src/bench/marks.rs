//! What a begin and an end cost a program, and whether a million spans a second all arrive.

use std::process::Command;

use anyhow::{Context, Result};

use super::Bench;
use super::table::{Goal, Table};
use crate::shell::{Run, build_mark_libraries, compile_marked_program, target_dir};

const FLOOD_SPANS: f64 = 1e7;

pub fn run(bench: &Bench, table: &mut Table) -> Result<()> {
    build_mark_libraries()?;
    compile_marked_program("mark_cost", bench.scratch.path())?;
    std::fs::copy(target_dir().join("release/examples/cost"), bench.path("cost"))?;
    let [ring, uprobe] =
        ["ring", "uprobe"].map(|it| format!("\"$RPROF\" record --marks-via {it} -o out.rprof --"));
    // Each batch lasts about 2 ms.
    let cases = [
        ("", "cost 2000000"),
        ("", "mark_cost marks 2000000"),
        (&ring, "cost 20000"),
        (&ring, "mark_cost marks 20000"),
        ("", "mark_cost clock 20000"),
        (&uprobe, "mark_cost marks 500"),
        ("", "mark_cost uprobe 500"),
    ];
    let mut readings = cases.map(|_| Vec::new());
    let mut missing = Vec::new();
    for _ in 0..bench.runs {
        for ((profiler, program), nanos) in cases.iter().zip(&mut readings) {
            // The program prints picoseconds, so these are nanoseconds.
            nanos.push(bench.microseconds(profiler, program, "pair_ps")?);
        }
        missing.push(FLOOD_SPANS - spans_from_flood(bench)?);
    }
    let [rust_off, c_off, rust, c, clock, probed, empty_uprobes] = readings;
    for (language, off, on) in [("Rust", rust_off, rust), ("C", c_off, c)] {
        table.add(&format!("A span in {language}, off"), "ns", &off, &[], Goal::AtMost(1.0));
        let goal = Goal::AtMostOrWithinTimesPeer(30.0, 1.3);
        table.add("The same through the ring, beside two clock reads", "ns", &on, &clock, goal);
    }
    let goal = Goal::WithinTimesPeer(1.2);
    table.add(
        "The same through the uprobe, beside two empty ones",
        "ns",
        &probed,
        &empty_uprobes,
        goal,
    );
    let most_missing = missing.into_iter().fold(0.0, f64::max);
    table.add(
        "A million spans a second for 10 s: most lost in a run",
        "",
        &[most_missing],
        &[],
        Goal::AtMost(0.0),
    );
    Ok(())
}

fn spans_from_flood(bench: &Bench) -> Result<f64> {
    let script = format!(
        "\"$0\" record -o out.rprof -- ./mark_cost flood {FLOOD_SPANS} 2>/dev/null; \
         \"$0\" report out.rprof --view marks --json"
    );
    let mut shell = Command::new("sh");
    let report =
        shell.args(["-ec", &script]).arg(&bench.rprof).current_dir(&bench.scratch).read()?;
    let row = &serde_json::from_str::<serde_json::Value>(&report)?["rows"][0];
    let [calls, repaired] = ["calls", "repaired"].map(|key| row[key].as_f64().context("no marks"));
    Ok(calls? - repaired?)
}
