//! Whether the drain and the resolver keep up with 64 and 256 CPUs, by a replay of real events.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};

use super::Bench;
use super::build::Build;
use super::live::Started;
use super::redis::Redis;
use super::table::{Goal, Table};

/// The queue to the resolver, and the part of the sample ring in which nothing is cut or lost.
fn room_megabytes(cpus: u32) -> f64 {
    32.0 + 0.75 * f64::from(cpus)
}

pub fn run(bench: &Bench, table: &mut Table) -> Result<()> {
    // It is built first, so that nothing has to wait for that.
    Bench::unit_test("")?;
    let mut build = Build::prepare(bench, false)?;
    build.release();
    replay(table, "A build", &build.pid(), build)?;
    let redis = Redis::start(bench)?;
    let clients = Started::spawn(
        redis.clients("0", "-l -t set,get,lpush,lrange_100,zadd").stdout(Stdio::null()),
    )?;
    replay(table, "Redis", &redis.pid(), (clients, redis))
}

/// `work` is ended once it has been captured.
fn replay<T>(table: &mut Table, name: &str, pid: &str, work: T) -> Result<()> {
    let mut test = Bench::unit_test("large_machine::")?;
    let mut test = test.env("RPROF_BENCH_PID", pid).stdout(Stdio::piped()).spawn()?;
    let mut lines =
        BufReader::new(test.stdout.take().context("no pipe")?).lines().map_while(Result::ok);
    lines.find(|it| it == "captured");
    drop(work);
    let lines = Vec::from_iter(lines);
    ensure!(test.wait()?.success(), "the replay failed");
    for cpus in [64, 256] {
        for (key, what, unit, most) in [
            ("draining", "the drain's load", "CPUs", 1.0),
            ("resolving", "the resolver's load", "CPUs", 1.0),
            ("backlog", "the most that waits", "MB", room_megabytes(cpus)),
        ] {
            let start = format!("{cpus} {key} ");
            let figure = lines.iter().find_map(|it| it.strip_prefix(&start)?.parse().ok());
            let (figure, goal) = (figure.context("a figure is missing")?, Goal::AtMost(most));
            table.add(&format!("{name} on {cpus} CPUs: {what}"), unit, &[figure], &[], goal);
        }
    }
    Ok(())
}
