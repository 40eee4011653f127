//! Whether `record` grows, over an hour of a program that allocates, frees and naps.

use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::Bench;
use super::measure::{Measured, status_megabytes};
use super::table::{Goal, Table};
use crate::shell::{build_mark_libraries, compile_program};

const SECONDS: usize = 3600;

pub fn run(bench: &Bench, table: &mut Table) -> Result<()> {
    build_mark_libraries()?;
    compile_program("heap", &["-fno-builtin"], bench.scratch.path())?;
    let mut record = Command::new(&bench.rprof);
    record.args([
        "record",
        "--heap",
        "--off-cpu",
        "--",
        "./heap",
        "serve",
        &(SECONDS + 10).to_string(),
    ]);
    let rprof = Measured::start(record.current_dir(&bench.scratch).stdin(Stdio::null()))?;
    let resident = |_| {
        sleep(Duration::from_secs(1));
        status_megabytes(rprof.child.id(), "VmRSS:").context("rprof has ended")
    };
    let readings = (0..SECONDS).map(resident).collect::<Result<Vec<_>>>()?;
    rprof.finish()?;
    ensure!(bench.path("profile.rprof").exists(), "nothing was recorded");
    let highest = |it: &[f64]| [it.iter().copied().fold(0.0, f64::max)];
    let [first, _, last] =
        [0, 1, 2].map(|it| highest(&readings[it * SECONDS / 3..][..SECONDS / 3]));
    let measure = "An hour of churn: peak memory in the last 20 minutes, beside the first";
    table.add(measure, "MB", &last, &first, Goal::WithinTimesPeer(1.1));
    Ok(())
}
