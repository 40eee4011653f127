//! What a probe costs its target, how fast many come and go, and how true a timing is.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result};

use super::Bench;
use super::table::{Goal, Table};
use crate::shell::{Run, compile_program, report_rows};

pub fn run(bench: &Bench, table: &mut Table) -> Result<()> {
    compile_program("probe_cost", &[], bench.scratch.path())?;
    // At 1 Hz the samples take nothing, as the peers take none.
    let rprof = |options: &str| format!("\"$RPROF\" record -F 1 -o out.rprof {options} --");
    let bpftrace = |function: &str, program: &str| {
        format!(
            "bpftrace -e 'uprobe:./probe_cost:{function} {{ @ = count(); }}' -c \"$(which taskset) -c 1 ./{program}\" #"
        )
    };
    let (pushing, cet) = ("probe_cost pushing 2000", "probe_cost cet 2000");
    let cases = [
        (rprof("--count pushing"), pushing),
        (String::new(), "probe_cost empty 2000"),
        (bpftrace("pushing", pushing), pushing),
        (rprof("--count marked_for_cet"), cet),
        (bpftrace("marked_for_cet", cet), cet),
        (String::new(), "probe_cost slow 5"),
    ];
    let mut readings = cases.each_ref().map(|_| Vec::new());
    let (mut errors, mut switches) = (Vec::new(), [const { Vec::new() }; 4]);
    for _ in 0..bench.runs {
        for ((profiler, program), nanos) in cases.iter().zip(&mut readings) {
            // The program prints picoseconds, so these are nanoseconds.
            nanos.push(bench.microseconds(profiler, program, "call_ps")?);
        }
        bench.microseconds(&rprof("--time millisecond"), "probe_cost slow 5", "call_ps")?;
        let unprobed = readings[5].last().context("no reading")?;
        errors.push(100.0 * (mean_net_nanos(bench)? / unprobed - 1.0).abs());
        switches
            .iter_mut()
            .zip(attach_and_detach(bench)?)
            .for_each(|(all, seconds)| all.push(seconds));
    }

    let [count, empty, peer, moved, peer_stepped, _] = readings;
    table.add("A count, beside an empty uprobe", "ns", &count, &empty, Goal::WithinTimesPeer(1.1));
    table.add("The same, beside bpftrace", "ns", &count, &peer, Goal::WithinTimesPeer(1.1));
    let measure = "A count of a function that opens with endbr64, beside bpftrace";
    table.add(measure, "ns", &moved, &peer_stepped, Goal::WithinTimesPeer(1.1));
    let measures = ["count: attach", "count: detach", "time: attach", "time: detach"];
    for (measure, seconds) in measures.iter().zip(switches) {
        table.add(&format!("500 functions, {measure}"), "s", &seconds, &[], Goal::AtMost(2.0));
    }
    table.add("Error in the time of a 1 ms function", "%", &errors, &[], Goal::AtMost(3.0));
    Ok(())
}

fn mean_net_nanos(bench: &Bench) -> Result<f64> {
    let rows = report_rows(&bench.rprof, &bench.path("out.rprof"), "probes")?;
    let row = rows.first().context("nothing was timed")?;
    let [net, calls] =
        ["net_ns", "calls"].map(|key| row[key].as_f64().context("nothing was timed"));
    Ok(net? / calls?)
}

/// The seconds that `rprof ctl` takes to enable and disable counts, and then timings. The first
/// includes loading and calibrating the probes' program.
fn attach_and_detach(bench: &Bench) -> Result<Vec<f64>> {
    let mut idle = Command::new(bench.path("probe_cost"));
    let mut target =
        idle.args(["idle", "1"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let mut output = BufReader::new(target.stdout.take().context("no output")?);
    output.read_line(&mut String::new())?;
    let pid = target.id().to_string();
    let mut record = Command::new(&bench.rprof);
    record.args(["record", "-o", "idle.rprof", "-p", &pid]).current_dir(&bench.scratch);
    let mut rprof = record.stderr(Stdio::piped()).spawn()?;
    let mut messages = BufReader::new(rprof.stderr.take().context("no messages")?);
    messages.read_line(&mut String::new())?;

    let commands = ["enable count", "disable count", "enable time", "disable time"];
    let seconds = commands.iter().map(|command| {
        let (mut ctl, start) = (Command::new(&bench.rprof), Instant::now());
        ctl.args(["ctl", "--json", "-p", &pid]).args(command.split(' ')).arg("many_*").read()?;
        Ok(start.elapsed().as_secs_f64())
    });
    let seconds = seconds.collect();
    target.wait()?;
    rprof.wait()?;
    seconds
}
