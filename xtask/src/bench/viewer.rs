//! How soon the page shows a sample, a profile of a million nodes, and a zoom or a transform in it.

use std::fmt::Write;
use std::fs;
use std::process::Command;

use anyhow::Result;

use super::Bench;
use super::table::{Goal, Table};
use crate::shell::{Run, compile_program, workspace};
use crate::tools;

pub fn run(bench: &Bench, table: &mut Table) -> Result<()> {
    fs::write(bench.path("large.folded"), million_nodes()?)?;
    let mut export = Command::new(&bench.rprof);
    export
        .args(["export", "large.folded", "-o", "large.rprof"])
        .current_dir(&bench.scratch)
        .run()?;
    let spinner = compile_program("chain", &[], bench.scratch.path())?;
    let mut node = Command::new("node");
    node.arg(workspace().join("xtask/browser/timings.js"))
        .args([&bench.runs.to_string(), "large.rprof"]);
    node.arg(spinner).env("RPROF", &bench.rprof).env("PATH", tools::node()?);
    let printed = node.current_dir(&bench.scratch).read()?;
    let readings = |name: &str| -> Vec<f64> {
        printed.lines().filter_map(|line| line.strip_prefix(name)?.trim().parse().ok()).collect()
    };
    let slowest = readings("latency").into_iter().fold(f64::NAN, f64::max);
    table.add("Sample to screen", "ms", &readings("latency"), &[], Goal::AtMost(500.0));
    table.add("The same: the slowest", "ms", &[slowest], &[], Goal::AtMost(500.0));
    table.add("A million nodes: first paint", "ms", &readings("paint"), &[], Goal::AtMost(1000.0));
    table.add("The same: zoom", "ms", &readings("zoom"), &[], Goal::AtMost(100.0));
    for transform in ["Focus", "Hide", "Drop", "Fold"] {
        let name = format!("The same: {}", transform.to_lowercase());
        table.add(&name, "ms", &readings(transform), &[], Goal::AtMost(200.0));
    }
    Ok(())
}

/// 65,536 stacks that part four ways at each of 8 levels, and then run on alone for 14 more.
fn million_nodes() -> Result<String> {
    let mut folded = String::new();
    for stack in 0..1_u32 << 16 {
        folded += "app";
        for level in 0..22_u32 {
            let path = stack >> 14_u32.saturating_sub(2 * level);
            write!(folded, ";module_{level}::function_{}", path % 1000)?;
        }
        writeln!(folded, " {}", 1 + stack.wrapping_mul(2_654_435_761) % 20)?;
    }
    Ok(folded)
}
