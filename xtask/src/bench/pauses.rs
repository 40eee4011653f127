//! The time that one sample takes from its target.

use anyhow::Result;

use super::Bench;
use super::table::{Goal, Table};
use crate::shell::compile_program;

pub fn run(bench: &Bench, table: &mut Table) -> Result<()> {
    // `perf -g` needs frame pointers to have 30 frames to walk. rprof does not use them.
    compile_program("pauses", &["-fno-omit-frame-pointer"], bench.scratch.path())?;
    let pause_under = |profiler| bench.microseconds(profiler, "pauses 3000", "median_pause_ns");
    let (mut own, mut perf) = (Vec::new(), Vec::new());
    for _ in 0..bench.runs {
        own.push(pause_under("\"$RPROF\" record -o out.folded --")?);
        perf.push(pause_under("perf record -o perf.data -N -g -e cpu-clock -F 997 --")?);
    }
    table.add("Pause for a sample of 30 frames", "µs", &own, &perf, Goal::WithinTimesPeer(1.1));
    Ok(())
}
