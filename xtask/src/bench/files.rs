//! Drawing folded stacks, and opening long recordings. Both start from a real `cargo build`.

use std::fs::{self, File};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};

use super::measure::{Cost, Measured};
use super::table::{Goal, Table};
use super::{Bench, build};
use crate::shell::Run;
use crate::tools;

/// Ten times the usual rate, for as many distinct stacks as 100 seconds would have.
const DENSE_FREQUENCY: u32 = 9973;

pub fn run(bench: &Bench, table: &mut Table) -> Result<()> {
    let inferno = tools::inferno_flamegraph()?;
    build::record(bench, build::FREQUENCY)?;
    let (mut own, mut peer) = (Vec::new(), Vec::new());
    for _ in 0..bench.runs {
        own.push(measure(bench, rprof(bench, "export out.folded -o own.svg"))?.wall_seconds * 1e3);
        let mut command = Command::new(&inferno);
        command.arg("out.folded").stdout(File::create(bench.path("peer.svg"))?);
        peer.push(measure(bench, command)?.wall_seconds * 1e3);
    }
    table.add("Folded stacks to SVG", "ms", &own, &peer, Goal::WithinTimesPeer(1.1));

    build::record(bench, DENSE_FREQUENCY)?;
    repeat_to(bench, "short.rprof", 1_000_000)?;
    repeat_to(bench, "long.rprof", 10_000_000)?;
    let [mut hiding, mut all] = [Vec::new(), Vec::new()];
    for _ in 0..bench.runs {
        for (times, show) in [(&mut hiding, "auto"), (&mut all, "all")] {
            let report = rprof(bench, &format!("report out.rprof --show {show}"));
            times.push(measure(bench, report)?.wall_seconds * 1e3);
        }
    }
    let goal = Goal::WithinTimesPeer(1.2);
    table.add("A report with --show auto, beside --show all", "ms", &hiding, &all, goal);

    let (mut short, mut long) = (Vec::new(), Vec::new());
    for _ in 0..bench.runs {
        short.push(measure(bench, rprof(bench, "report short.rprof"))?);
        long.push(measure(bench, rprof(bench, "report long.rprof"))?);
    }
    let [short_seconds, seconds] =
        [&short, &long].map(|runs| runs.iter().map(|it| it.wall_seconds).collect::<Vec<_>>());
    let [short_memory, memory] =
        [&short, &long].map(|runs| runs.iter().map(|it| it.peak_megabytes).collect::<Vec<_>>());
    table.add("Ten million samples to a flat report", "s", &seconds, &[], Goal::AtMost(2.0));
    table.add("The same: peak memory", "MB", &memory, &[], Goal::AtMost(500.0));
    table.add(
        "The same: time, beside one million",
        "s",
        &seconds,
        &short_seconds,
        Goal::WithinTimesPeer(10.0),
    );
    table.add(
        "The same: memory, beside one million",
        "MB",
        &memory,
        &short_memory,
        Goal::WithinTimesPeer(10.0),
    );

    repeat_to(bench, "long.rprof", 100_000_000)?;
    let Cost { wall_seconds, peak_megabytes, .. } =
        measure(bench, rprof(bench, "report long.rprof"))?;
    let goal = Goal::WithinTimesPeer(10.0);
    table.add(
        "100 million samples: time, beside ten million",
        "s",
        &[wall_seconds],
        &seconds,
        goal,
    );
    table.add("The same: peak memory", "MB", &[peak_megabytes], &[], Goal::AtMost(500.0));
    Ok(())
}

fn rprof(bench: &Bench, arguments: &str) -> Command {
    let mut command = Command::new(&bench.rprof);
    command.args(arguments.split(' ')).current_dir(&bench.scratch).stdout(Stdio::null());
    command
}

fn measure(bench: &Bench, mut command: Command) -> Result<Cost> {
    Measured::start(command.current_dir(&bench.scratch).stderr(Stdio::null()))?.finish()
}

/// Copies `out.rprof` with its chunks repeated until it holds at least `samples`.
fn repeat_to(bench: &Bench, name: &str, samples: u64) -> Result<()> {
    const HEADER_BYTES: usize = 12;
    const CHUNK: u32 = 3;
    const END: u32 = 4;
    let summary =
        rprof(bench, "report out.rprof --view summary --csv").stdout(Stdio::piped()).read()?;
    let recorded: u64 = summary
        .lines()
        .nth(1)
        .and_then(|row| row.split(',').nth(1)?.parse().ok())
        .context("no summary")?;

    let original = fs::read(bench.path("out.rprof"))?;
    let (header, mut rest) = original.split_at(HEADER_BYTES);
    let (mut copy, mut chunks) = (header.to_vec(), Vec::<u8>::new());
    while let [kind, length, _checksum, ..] = rest.as_chunks::<4>().0 {
        let record =
            rest.split_off(..12 + u32::from_le_bytes(*length) as usize).context("a cut record")?;
        match u32::from_le_bytes(*kind) {
            CHUNK => chunks.extend(record),
            END => copy.extend(chunks.repeat(samples.div_ceil(recorded) as usize - 1)),
            _ => {}
        }
        copy.extend(record);
    }
    Ok(fs::write(bench.path(name), copy)?)
}
