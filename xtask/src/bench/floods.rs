//! The memory of `rprof live` beside a program that floods it with marks, and how soon a new process
//! appears meanwhile.

use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::Bench;
use super::live::{Started, ask, start_live};
use super::measure::status_megabytes;
use super::table::{Goal, Table};
use crate::shell::{build_mark_libraries, compile_marked_program};

/// Twice what the server says that it keeps.
const MOST_MEGABYTES: f64 = 512.0;
const FLOODS: [&str; 6] = ["tags", "names", "logs", "frames", "bare", "open"];

pub fn run(bench: &Bench, table: &mut Table) -> Result<()> {
    build_mark_libraries()?;
    let program = compile_marked_program("mark_flood", bench.scratch.path())?;
    let newcomer = bench.path("newcomer");
    std::fs::copy("/bin/sh", &newcomer)?;
    for (flood, window) in FLOODS.map(|it| (it, 300)).into_iter().chain([("tags", 1)]) {
        let (rprof, host) = start_live(bench, window)?;
        let mut flooding = Command::new(&program);
        flooding.args(["60000", flood]).stdin(Stdio::null()).stdout(Stdio::null());
        let _flooding = Started::spawn(&mut flooding)?;
        // A page is open on the last five seconds.
        for _ in 0..25 {
            sleep(Duration::from_secs(1));
            ask(&host, "timeline?last=5000&buckets=570")?;
        }

        let _busy = Started::spawn(Command::new(&newcomer).args(["-c", "while :; do :; done"]))?;
        let began = Instant::now();
        while !ask(&host, "tree?last=500")?.to_string().contains("newcomer") {
            ensure!(began.elapsed().as_secs() < 20, "the new process never appeared");
            sleep(Duration::from_millis(50));
        }
        let (delay, name) =
            (began.elapsed().as_secs_f64(), format!("Flood of {flood}, {window} s kept"));
        let peak = status_megabytes(rprof.0.id(), "VmHWM:").context("rprof has ended")?;
        table.add(
            &format!("{name}: peak memory"),
            "MB",
            &[peak],
            &[],
            Goal::AtMost(MOST_MEGABYTES),
        );
        table.add("The same: until a new process shows", "s", &[delay], &[], Goal::AtMost(1.0));
    }
    Ok(())
}
