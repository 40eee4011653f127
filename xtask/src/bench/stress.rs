//! The stress cases that are too large for tests, and the memory that others take.

use std::fs;
use std::process::{Child, Command};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process};

use super::Bench;
use super::attached::{self, Attached};
use super::table::{Goal, Table};
use crate::folded;
use crate::shell::{Run, compile_program};

const RECORD: &str = "exec \"$RPROF\" record -o profile.rprof -o out.folded";
const LARGE_BYTES: u64 = 500_000_000;
const BINARIES: u32 = 2000;
const USUAL_MEMORY: Goal = Goal::AtMost(200.0);

pub fn run(bench: &Bench, table: &mut Table) -> Result<()> {
    large_program(bench, table)?;
    stopped(bench, table)?;
    many_binaries(bench, table)
}

fn large_program(bench: &Bench, table: &mut Table) -> Result<()> {
    let part = bench.path("part.o");
    fs::rename(compile_program("large", &["-g", "-DPART", "-c"], bench.scratch.path())?, &part)?;
    let part = part.to_str().context("the scratch directory's name is not text")?;
    let link = |copies: u64| {
        let flags = [&["-g", "-fuse-ld=lld"], &*vec![part; copies as usize]].concat();
        anyhow::Ok(compile_program("large", &flags, bench.scratch.path())?.metadata()?.len())
    };
    let copies = LARGE_BYTES.div_ceil(link(2)? - link(1)?);
    let name = format!("{} MB with {copies},000 functions", link(copies)? / 1_000_000);

    let run = attached::record(bench, RECORD, "large 6000", |_| Ok(()))?;
    let is_right = |stack: &str| {
        let Some((_, innermost)) = stack.split_once(";main;outer_") else { return false };
        let number = innermost.split(';').next().unwrap_or_default();
        stack.contains(";_start;") && stack.contains(&format!(";inner_{number}_[i]"))
    };
    let right = 100.0 * folded::share(&fs::read_to_string(bench.path("out.folded"))?, is_right);
    let measure = format!("{name}: whole, and in the right inlined function");
    table.add(&measure, "%", &[right], &[], Goal::AtLeast(98.0));
    add_memory(table, &run, Goal::AtMost(LARGE_BYTES as f64 / 1e6));
    Ok(fs::remove_file(bench.path("large"))?)
}

fn stopped(bench: &Bench, table: &mut Table) -> Result<()> {
    compile_program("chain", &[], bench.scratch.path())?;
    let stop_a_while = |rprof: &Child| {
        for (seconds, signal) in [(2, Signal::STOP), (5, Signal::CONT)] {
            sleep(Duration::from_secs(seconds));
            kill_process(Pid::from_child(rprof), signal)?;
        }
        Ok(())
    };
    for hertz in [997, 10_000] {
        let run =
            attached::record(bench, &format!("{RECORD} -F {hertz}"), "chain 9000", stop_a_while)?;
        let [samples, lost] = ["samples", "lost"].map(|it| run.summary[it].as_f64());
        let (samples, lost) = samples.zip(lost).context("the summary has no counts")?;
        let error = 100.0 * ((samples + lost) / (run.cpu_nanos / 1e9 * f64::from(hertz)) - 1.0);
        let measure =
            format!("Stopped 5 s at {hertz} Hz: error of {samples} samples + {lost} lost");
        table.add(&measure, "%", &[error.abs()], &[], Goal::AtMost(3.0));
        add_memory(table, &run, USUAL_MEMORY);
    }
    Ok(())
}

fn many_binaries(bench: &Bench, table: &mut Table) -> Result<()> {
    compile_program("spawner", &[], bench.scratch.path())?;
    let copy = format!("mkdir many; for n in $(seq {BINARIES}); do cp spawner many/$n; done");
    Command::new("sh").args(["-ec", &copy]).current_dir(&bench.scratch).run()?;
    let rprof = format!("ulimit -n 256; {RECORD} -F 10000");
    let program = format!("spawner 500 {BINARIES} 2000 together many/*");
    let run = attached::record(bench, &rprof, &program, |_| Ok(()))?;
    let stacks = fs::read_to_string(bench.path("out.folded"))?;
    let whole = 100.0 * folded::share(&stacks, |it| !it.contains("[truncated"));
    let measure = format!("{BINARIES} binaries at 10 kHz with 256 descriptors: whole");
    table.add(&measure, "%", &[whole], &[], Goal::AtLeast(98.0));
    add_memory(table, &run, USUAL_MEMORY);
    Ok(fs::remove_dir_all(bench.path("many"))?)
}

fn add_memory(table: &mut Table, run: &Attached, goal: Goal) {
    table.add("The same: peak memory", "MB", &[run.cost.peak_megabytes], &[], goal);
}
