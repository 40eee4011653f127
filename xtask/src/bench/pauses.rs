//! The time that one sample takes from its target.

use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::Bench;
use super::table::{Goal, Table};
use crate::shell::compile_program;

pub fn run(bench: &Bench, table: &mut Table) -> Result<()> {
    // `perf -g` needs frame pointers to have 30 frames to walk. rprof does not use them.
    let program = compile_program("pauses", &["-fno-omit-frame-pointer"], bench.scratch.path())?;
    let median_pause = |profiler: &mut Command| {
        profiler.args(["--", "taskset", "-c", "1"]).arg(&program).arg("3000");
        let output = profiler.current_dir(&bench.scratch).stdin(Stdio::null()).output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let printed = String::from_utf8(output.stdout)?;
        let nanos =
            printed.split_once("median_pause_ns ").context("the program printed no pause")?.1;
        Ok(nanos.trim().parse::<f64>()? / 1000.0)
    };
    let on_other_cpu = || {
        let mut command = Command::new("taskset");
        command.args(["-c", "0"]);
        command
    };

    let (mut own, mut perf) = (Vec::new(), Vec::new());
    for _ in 0..bench.runs {
        own.push(median_pause(on_other_cpu().arg(&bench.rprof).args([
            "record",
            "-o",
            "out.folded",
        ]))?);
        perf.push(median_pause(
            on_other_cpu().args("perf record -o perf.data -N -g -e cpu-clock -F 997".split(' ')),
        )?);
    }
    table.add("Pause for a sample of 30 frames", "µs", &own, &perf, Goal::AtMostTimesPeer(1.1));
    Ok(())
}
