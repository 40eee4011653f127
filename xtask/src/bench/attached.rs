//! One recording of a test program. It is attached to, so that its own cost is not among that of
//! rprof's children.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::Bench;
use super::measure::{Cost, Measured, status_megabytes};
use crate::shell::report_rows;

pub struct Attached {
    pub cost: Cost,
    /// As the program measured it.
    pub cpu_nanos: f64,
    pub summary: Value,
    pub said: String,
}

/// `rprof` is a shell's command that ends in `rprof record` and its options. `meanwhile` gets its
/// process as the program starts to work.
pub fn record(
    bench: &Bench,
    rprof: &str,
    program: &str,
    meanwhile: impl FnOnce(&Child) -> Result<()>,
) -> Result<Attached> {
    let shell = |script: String| {
        let mut shell = Command::new("sh");
        shell.args(["-ec", &script]).env("RPROF", &bench.rprof).current_dir(&bench.scratch);
        shell
    };
    let mut target =
        shell(format!("exec ./{program}")).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let mut printed = BufReader::new(target.stdout.take().context("no pipe")?);
    printed.read_line(&mut String::new())?;

    let mut record = shell(format!("{rprof} -p {}", target.id()));
    let mut recorder = Measured::start(record.stderr(Stdio::piped()))?;
    let mut messages = BufReader::new(recorder.child.stderr.take().context("no pipe")?);
    let mut said = String::new();
    while !said.contains("Recording ") {
        ensure!(messages.read_line(&mut said)? > 0, "rprof did not start: {said}");
    }
    target.stdin.take();
    meanwhile(&recorder.child)?;
    let printed = std::io::read_to_string(printed)?;
    ensure!(target.wait()?.success(), "{program} failed");
    messages.read_to_string(&mut said)?;
    let cost = recorder.finish()?;
    let own = status_megabytes(std::process::id(), "VmHWM:").context("no /proc")?;
    ensure!(cost.peak_megabytes > 1.2 * own, "the benchmark's own {own:.0} MB hide rprof's peak");
    let cpu_nanos = printed.lines().find_map(|it| it.strip_prefix("cpu_ns ")?.parse().ok());
    Ok(Attached {
        cost,
        cpu_nanos: cpu_nanos.with_context(|| format!("{program} printed no CPU time"))?,
        summary: report_rows(&bench.rprof, &bench.path("profile.rprof"), "summary")?.remove(0),
        said,
    })
}
