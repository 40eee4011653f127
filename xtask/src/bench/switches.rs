//! What `--off-cpu` costs a program that does nothing but switch.

use anyhow::Result;

use super::Bench;
use super::table::{Goal, Table};
use crate::shell::compile_program;

pub fn run(bench: &Bench, table: &mut Table) -> Result<()> {
    compile_program("ping_pong", &["-fno-omit-frame-pointer"], bench.scratch.path())?;
    // A round is two switches.
    let switch_under = |profiler| {
        Ok::<_, anyhow::Error>(
            bench.microseconds(profiler, "ping_pong 2000 nonstop", "round_ns")? / 2.0,
        )
    };
    let (mut own, mut alone, mut perf) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..bench.runs {
        own.push(switch_under("\"$RPROF\" record --off-cpu -o out.rprof --")?);
        alone.push(switch_under("")?);
        perf.push(switch_under("perf record -o perf.data -N -g -e context-switches -c 1 --")?);
    }
    table.add(
        "Switch under `--off-cpu`, beside no profiler",
        "µs",
        &own,
        &alone,
        Goal::WithinTimesPeer(1.25),
    );
    table.add(
        "Switch under `--off-cpu`, beside perf",
        "µs",
        &own,
        &perf,
        Goal::WithinTimesPeer(1.0),
    );
    Ok(())
}
