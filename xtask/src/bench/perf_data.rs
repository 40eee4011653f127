//! How long a report on perf.data takes, beside `perf script`, for a real build.

use std::process::{Command, Stdio};

use anyhow::Result;

use super::Bench;
use super::measure::Measured;
use super::table::{Goal, Table};
use crate::shell::{Run, cargo, workspace};

pub fn run(bench: &Bench, table: &mut Table) -> Result<()> {
    let command = |script: &str| {
        let mut command = Command::new("sh");
        command.args(["-ec", script]).env("RPROF", &bench.rprof).current_dir(&bench.scratch);
        command.stdout(Stdio::null()).stderr(Stdio::null());
        command
    };
    for (kind, mode) in [("stack copies", "dwarf"), ("call chains", "fp")] {
        let mut record = command(&format!(
            "rm -rf built; perf record -q -N -F 997 --call-graph {mode} -o perf.data -- \
             \"$CARGO\" build -q --offline --locked --manifest-path \"$ROOT/Cargo.toml\" -p profiler-analysis"
        ));
        record.env("CARGO", cargo().get_program()).env("ROOT", workspace());
        record.env("CARGO_TARGET_DIR", bench.path("built")).run()?;
        let scripts = ["exec $RPROF report perf.data", "exec perf script --no-inline -i perf.data"];
        let [mut own, mut peer] = [Vec::new(), Vec::new()];
        for _ in 0..bench.runs {
            for (times, script) in [&mut own, &mut peer].into_iter().zip(scripts) {
                times.push(Measured::start(&mut command(script))?.finish()?.wall_seconds);
            }
        }
        let measure =
            format!("A report on perf.data with {kind}, beside `perf script --no-inline`");
        table.add(&measure, "s", &own, &peer, Goal::WithinTimesPeer(0.333));
    }
    Ok(())
}
