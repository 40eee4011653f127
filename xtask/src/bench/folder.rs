//! Opening a week of the agent's folder, filled to its default size with the stacks of a real build.

use std::fs;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Result, ensure};

use super::live::{ask, serve};
use super::measure::Measured;
use super::table::{Goal, Table};
use super::{Bench, build};
use crate::shell::Run;

/// For more distinct stacks than the week's overview has samples.
const DENSE_FREQUENCY: u32 = 9973;
const DAY_MILLIS: u64 = 24 * 3600 * 1000;

pub fn run(bench: &Bench, table: &mut Table) -> Result<()> {
    let mut write_week = Bench::unit_test("agent::tests::a_folder_never_outgrows")?;
    build::record(bench, DENSE_FREQUENCY)?;
    write_week.env("RPROF_BENCH_WEEK", bench.path("out.rprof")).read()?;
    let files = Vec::from_iter(fs::read_dir(bench.path("week"))?.flatten());
    let bytes: u64 = files.iter().filter_map(|it| Some(it.metadata().ok()?.len())).sum();
    ensure!(bytes > 900 << 20, "the folder has only {bytes} bytes");
    println!("The folder has {} files and {} MB", files.len() - 1, bytes / 1_000_000);

    let rprof = |arguments: &str| {
        let mut command = Command::new(&bench.rprof);
        command.args(arguments.split(' ')).current_dir(&bench.scratch).stdout(Stdio::null());
        command
    };
    let (mut ranges, mut overviews, mut zooms) = (Vec::new(), Vec::new(), Vec::new());
    for day in 0..u64::from(bench.runs) {
        // It crosses from one file into the next.
        let (from, to) = (day % 5 * DAY_MILLIS + 150_000, day % 5 * DAY_MILLIS + 450_000);
        let report = &mut rprof(&format!("report week --from {from}ms --to {to}ms"));
        ranges.push(Measured::start(report)?.finish()?.wall_seconds);

        let began = Instant::now();
        let (_server, host) = serve(&mut rprof("view week --listen 0"))?;
        let screen = |times: &str| {
            let questions = ["status?", "timeline?buckets=570&", "tree?show=auto&hideIdle=1&"];
            questions.iter().try_for_each(|it| ask(&host, &format!("{it}{times}")).map(drop))
        };
        screen("")?;
        overviews.push(began.elapsed().as_secs_f64());
        let began = Instant::now();
        screen(&format!("from={from}&to={to}"))?;
        zooms.push(began.elapsed().as_secs_f64());
    }
    table.add("A week's folder: a report on five minutes", "s", &ranges, &[], Goal::AtMost(1.0));
    table.add("The same: the viewer's overview", "s", &overviews, &[], Goal::AtMost(3.0));
    table.add("The same: five minutes in the viewer", "s", &zooms, &[], Goal::AtMost(1.0));

    let whole = Measured::start(&mut rprof("report week"))?.finish()?;
    let oldest = files.iter().map(|it| it.path()).filter(|it| it.is_file());
    let mut oldest = Vec::from_iter(oldest);
    oldest.sort();
    oldest[files.len() / 10..].iter().try_for_each(fs::remove_file)?;
    let tenth = Measured::start(&mut rprof("report week"))?.finish()?;
    let goal = Goal::WithinTimesPeer(10.0);
    table.add(
        "A report on all of it, beside a tenth: time",
        "s",
        &[whole.wall_seconds],
        &[tenth.wall_seconds],
        goal,
    );
    table.add(
        "The same: peak memory",
        "MB",
        &[whole.peak_megabytes],
        &[tenth.peak_megabytes],
        goal,
    );
    Ok(())
}
