//! What `rprof top` takes beyond the capture that `record` does too, on a machine that is compiling.

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use anyhow::Result;

use super::Bench;
use super::live::Started;
use super::measure::Measured;
use super::table::{Goal, Table, median};
use crate::shell::workspace;

/// Four times its window, so that most refreshes are of a full one.
const SECONDS: u32 = 20;
const MOST_EXTRA_PERCENT: f64 = 2.0;

pub fn run(bench: &Bench, table: &mut Table) -> Result<()> {
    let mut load = Command::new("sh");
    load.args(["-c", "while g++ -O2 -c \"$0\" -o shop.o; do :; done"]).current_dir(&bench.scratch);
    let _load =
        Started(load.arg(workspace().join("tests/programs/shop.cpp")).process_group(0).spawn()?);
    let (mut top, mut record) = (Vec::new(), Vec::new());
    for _ in 0..bench.runs {
        top.push(percent_of_core(bench, "top")?);
        record.push(percent_of_core(bench, "record -a -o top.rprof")?);
    }
    let most = ((median(&record) + MOST_EXTRA_PERCENT) * 100.0).floor() / 100.0;
    table.add("`top`: share of a core, beside `record`", "%", &top, &record, Goal::AtMost(most));
    Ok(())
}

/// Of rprof in a terminal of 120 by 40, with the program that provides that.
fn percent_of_core(bench: &Bench, arguments: &str) -> Result<f64> {
    let line = format!("stty cols 120 rows 40; exec \"$RPROF\" {arguments} -d {SECONDS}");
    let mut script = Command::new("script");
    script.args(["--quiet", "--return", "--command", &line, "/dev/null"]);
    script.env("RPROF", &bench.rprof).env("TERM", "xterm").env("SHELL", "/bin/sh");
    script.current_dir(&bench.scratch).stdin(Stdio::piped()).stdout(Stdio::null());
    Ok(100.0 * Measured::start(&mut script)?.finish()?.cpu_seconds / f64::from(SECONDS))
}
