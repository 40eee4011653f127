//! What the agent costs a busy machine, and whether it grows.

use std::fs;
use std::io::{self, BufRead, BufReader};
use std::os::fd::{FromRawFd, OwnedFd};
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};

use super::Bench;
use super::build::Build;
use super::measure::{Measured, status_megabytes};
use super::table::{Goal, Table};
use crate::shell::{Run, compile_program, workspace};
use crate::tools;

/// Two of its intervals.
const WINDOW: Duration = Duration::from_secs(20);
const SOAK_MINUTES: usize = 30;
const PROCESSES_A_SECOND: usize = 56;

/// With its defaults, pushing to the tests' receiver and writing a folder.
pub struct Agent {
    rprof: Measured,
    /// It ends with its standard input.
    _receiver: Child,
}

impl Agent {
    pub fn start(bench: &Bench) -> Result<Self> {
        let mut node = Command::new("node");
        node.arg(workspace().join("tests/doubles/pyroscope.js")).env("PATH", tools::node()?);
        node.current_dir(&bench.scratch).stdin(Stdio::piped()).stdout(Stdio::piped());
        let (mut receiver, mut port) = (node.spawn()?, String::new());
        BufReader::new(receiver.stdout.as_mut().context("no pipe")?).read_line(&mut port)?;
        let mut agent = Command::new(&bench.rprof);
        agent.args(["agent", "--dir", "kept", "--spool", "spool", "--push"]);
        agent.arg(format!("http://127.0.0.1:{}", port.trim())).current_dir(&bench.scratch);
        Ok(Self { rprof: Measured::start(&mut agent)?, _receiver: receiver })
    }

    /// Of its threads, past and present, and of its programs in the kernel.
    fn cpu_seconds(&self) -> Result<f64> {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.rprof.child.id()))?;
        let ticks = stat.split(' ').skip(13).take(2).flat_map(str::parse::<f64>).sum::<f64>();
        Ok(ticks / 100.0 + self.rprof.sum_of_bpf_objects("run_time_ns:")? / 1e9)
    }

    fn percent_of_busy_time(&self, load: impl FnOnce() -> Result<()>) -> Result<f64> {
        let (own, all) = (self.cpu_seconds()?, busy_seconds()?);
        load()?;
        Ok(100.0 * (self.cpu_seconds()? - own) / (busy_seconds()? - all))
    }

    pub fn megabytes(&self, field: &str) -> Result<f64> {
        let resident =
            status_megabytes(self.rprof.child.id(), field).context("the agent is gone")?;
        Ok(resident + self.rprof.map_megabytes()?)
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        let _ = kill_process(Pid::from_child(&self.rprof.child), Signal::TERM);
        let _ = self.rprof.child.wait();
    }
}

fn busy_seconds() -> Result<f64> {
    let stat = fs::read_to_string("/proc/stat")?;
    let ticks = Vec::from_iter(stat.split_whitespace().skip(1).take(7).flat_map(str::parse::<f64>));
    // All but idle time and waits for I/O.
    Ok([0, 1, 2, 5, 6].map(|column| ticks[column]).iter().sum::<f64>() / 100.0)
}

/// The kernel times eBPF programs while this is open.
#[expect(unsafe_code, reason = "the call has no wrapper here")]
fn time_bpf_programs() -> Result<OwnedFd> {
    const BPF_ENABLE_STATS: i32 = 32;
    let run_time = 0_u32;
    // SAFETY: the attribute is that one integer, and a descriptor that comes back is new.
    unsafe {
        let descriptor = libc::syscall(libc::SYS_bpf, BPF_ENABLE_STATS, &raw const run_time, 4);
        ensure!(descriptor >= 0, "cannot time eBPF programs: {}", io::Error::last_os_error());
        Ok(OwnedFd::from_raw_fd(descriptor as i32))
    }
}

pub fn run(bench: &Bench, table: &mut Table) -> Result<()> {
    let (_timing, program) =
        (time_bpf_programs()?, compile_program("recursion", &[], bench.scratch.path())?);
    let script = format!("for _ in $(seq $(nproc)); do $0 {} 30 & done; wait", WINDOW.as_millis());
    let steady = || Command::new("sh").args(["-c", &script]).arg(&program).read().map(drop);
    let build = || Build::prepare(bench, false)?.run_for(WINDOW);
    for (name, load) in [("steady programs", &steady as &dyn Fn() -> _), ("a build", &build)] {
        let agent = Agent::start(bench)?;
        let shares = (0..bench.runs).map(|_| agent.percent_of_busy_time(load));
        let shares = shares.collect::<Result<Vec<_>>>()?;
        let measure = |what| format!("Agent, beside {name}: {what}");
        table.add(&measure("of each busy CPU"), "%", &shares, &[], Goal::AtMost(0.2));
        table.add(
            &measure("peak memory"),
            "MB",
            &[agent.megabytes("VmHWM:")?],
            &[],
            Goal::AtMost(70.0),
        );
    }
    Ok(())
}

/// Each process runs a file of its own, which is then deleted.
pub fn soak(bench: &Bench, table: &mut Table) -> Result<()> {
    let program = compile_program("chain", &[], bench.scratch.path())?;
    let (agent, start) = (Agent::start(bench)?, Instant::now());
    let (mut memory, mut descriptors) = (Vec::new(), Vec::new());
    for second in 0..60 * SOAK_MINUTES {
        for number in 0..PROCESSES_A_SECOND {
            let copy = bench.path(&format!("job{}", second * PROCESSES_A_SECOND + number));
            fs::copy(&program, &copy)?;
            Command::new(&copy).arg("2").read()?;
            fs::remove_file(copy)?;
        }
        sleep(Duration::from_secs(second as u64 + 1).saturating_sub(start.elapsed()));
        memory.push(agent.megabytes("VmRSS:")?);
        descriptors
            .push(fs::read_dir(format!("/proc/{}/fd", agent.rprof.child.id()))?.count() as f64);
    }
    for (what, unit, readings) in [("memory", "MB", memory), ("descriptors", "", descriptors)] {
        let fifths = Vec::from_iter(readings.chunks(readings.len() / 5));
        let measure = format!("Agent: {what} in minutes 24 to 30, beside 6 to 12");
        table.add(&measure, unit, fifths[4], fifths[1], Goal::WithinTimesPeer(1.1));
    }
    Ok(())
}
