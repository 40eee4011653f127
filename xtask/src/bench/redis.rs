//! What recording takes from a server that switches for each request.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process};

use super::Bench;
use super::live::Started;
use super::table::{Goal, Table};
use crate::shell::Run;
use crate::tools;

pub struct Redis {
    server: Started,
    port: String,
}

impl Redis {
    pub fn start(bench: &Bench) -> Result<Self> {
        tools::install_debian_packages(&["redis-server"])?;
        let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port().to_string();
        let mut server = Command::new("taskset");
        server.args([
            "-c",
            "1",
            "redis-server",
            "--bind",
            "127.0.0.1",
            "--save",
            "",
            "--port",
            &port,
        ]);
        let mut server = Started::spawn(server.current_dir(&bench.scratch).stdout(Stdio::piped()))?;
        let said = BufReader::new(server.0.stdout.as_mut().context("no pipe")?).lines();
        said.map_while(Result::ok)
            .find(|it| it.contains("Ready"))
            .context("Redis did not start")?;
        Ok(Self { server, port })
    }

    pub fn pid(&self) -> String {
        self.server.0.id().to_string()
    }

    /// The server runs on CPU 1.
    pub fn clients(&self, cpu: &str, options: &str) -> Command {
        let mut clients = Command::new("taskset");
        clients
            .args(["-c", cpu, "redis-benchmark", "--csv", "-p", &self.port])
            .args(options.split(' '));
        clients
    }

    /// In thousands of requests a second. `profiler` is given the pid, and prints a line as it starts.
    fn throughput(&self, bench: &Bench, cpu: &str, profiler: Option<&str>) -> Result<f64> {
        let start = |script: &str| -> Result<Started> {
            let mut shell = Command::new("sh");
            shell.args(["-c", script, &self.pid()]).env("RPROF", &bench.rprof);
            let mut started =
                Started::spawn(shell.current_dir(&bench.scratch).stdout(Stdio::piped()))?;
            BufReader::new(started.0.stdout.as_mut().context("no pipe")?)
                .read_line(&mut String::new())?;
            Ok(started)
        };
        let mut profiler = profiler.map(start).transpose()?;
        let printed = self.clients(cpu, "-c 1 -n 100000 -t get").read()?;
        if let Some(Started(it)) = &mut profiler {
            kill_process(Pid::from_child(it), Signal::INT)?;
            it.wait()?;
        }
        let rate = printed.lines().last().and_then(|it| it.split('"').nth(3)?.parse::<f64>().ok());
        Ok(rate.context("no rate")? / 1e3)
    }
}

pub fn run(bench: &Bench, table: &mut Table) -> Result<()> {
    let redis = Redis::start(bench)?;
    let ways = [
        None,
        Some("exec \"$RPROF\" record -o out.rprof -p $0 2>&1"),
        Some("exec \"$RPROF\" record -o out.rprof --off-cpu -p $0 2>&1"),
        Some(
            "exec perf record -q -N -o perf.data -g -e cpu-clock -F 997 -p $0 -- sh -c 'echo; exec sleep 600'",
        ),
    ];
    // Waking another virtual CPU takes a time that the host decides, and that varies by a fifth.
    for (cpu, place) in [("1", "its own CPU"), ("0", "another CPU")] {
        let mut rates = ways.map(|_| Vec::new());
        for _ in 0..bench.runs {
            for (way, rates) in ways.into_iter().zip(&mut rates) {
                rates.push(redis.throughput(bench, cpu, way)?);
            }
        }
        let [alone, sampled, off_cpu, perf] = &rates;
        let mut add = |measure: &str, own, peer, least| {
            table.add(measure, "k/s", own, peer, Goal::AtLeastTimesPeer(least))
        };
        add(&format!("Redis with a client on {place}: sampled, beside not"), sampled, alone, 0.95);
        add("The same, beside `perf -g`", sampled, perf, 1.0);
        add("The same under `--off-cpu`, beside sampling alone", off_cpu, sampled, 0.97);
    }
    Ok(())
}
