//! How long `rprof stacks` takes on 1,000 threads, from its start to its exit.

use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};

use super::Bench;
use super::live::Started;
use super::measure::Measured;
use super::table::{Goal, Table};
use crate::shell::{Run, workspace};

pub fn run(bench: &Bench, table: &mut Table) -> Result<()> {
    let (source, program) = (workspace().join("tests/programs/stuck.c"), bench.path("stuck"));
    Command::new("gcc").args(["-O2", "-g", "-pthread", "-o"]).args([&program, &source]).run()?;
    // Beside the idle pool it has threads that spin, nap and are deadlocked.
    let mut stuck = Command::new(program);
    stuck.args(["0", "1000"]).stdin(Stdio::piped()).stdout(Stdio::piped()).process_group(0);
    let mut stuck = Started(stuck.spawn()?);
    BufReader::new(stuck.0.stdout.as_mut().context("no pipe")?).read_line(&mut String::new())?;

    let mut stacks = Command::new(&bench.rprof);
    stacks.args(["stacks", "-p", &stuck.0.id().to_string()]).stdout(Stdio::null());
    let once = |_| Ok(Measured::start(&mut stacks)?.finish()?.wall_seconds);
    let seconds = (0..bench.runs).map(once).collect::<Result<Vec<_>>>()?;
    table.add("`stacks` of 1,000 threads", "s", &seconds, &[], Goal::AtMost(0.5));
    Ok(())
}
