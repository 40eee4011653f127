//! Twenty clients of one live run of a busy machine, and that run's memory.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use rprof_remotery::Message;
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::Value;

use super::Bench;
use super::measure::status_megabytes;
use super::table::{Goal, Table};
use crate::shell::workspace;

const WINDOW_SECONDS: u64 = 20;
/// Memory is compared between the third window and the last.
const WINDOWS: u64 = 7;
const STREAMS: usize = 10;
const PAGES: usize = 9;

/// Ends with its whole group.
pub struct Started(pub Child);

impl Started {
    pub fn spawn(command: &mut Command) -> Result<Self> {
        Ok(Self(command.process_group(0).spawn()?))
    }
}

impl Drop for Started {
    fn drop(&mut self) {
        let _ = kill_process_group(Pid::from_child(&self.0), Signal::KILL);
        let _ = self.0.wait();
    }
}

/// Also returns the address that it listens on.
pub fn start_live(bench: &Bench, window_seconds: u64) -> Result<(Started, String)> {
    let mut live = Command::new(&bench.rprof);
    live.args(["live", "--listen", "0", "--window", &window_seconds.to_string()]);
    serve(&mut live)
}

/// Starts a command of rprof's that serves, and returns it with its address.
pub fn serve(command: &mut Command) -> Result<(Started, String)> {
    let mut rprof = Started::spawn(command.env("RPROF_TOKEN", "t").stderr(Stdio::piped()))?;
    let said = BufReader::new(rprof.0.stderr.as_mut().context("no pipe")?);
    let mut lines = said.lines().map_while(Result::ok);
    let host = lines.find_map(|line| Some(line.strip_prefix("Open http://")?.replace("/t/", "")));
    Ok((rprof, host.context("rprof did not start")?))
}

pub fn ask(host: &str, question: &str) -> Result<Value> {
    let (mut socket, mut response) = (TcpStream::connect(host)?, String::new());
    let request =
        format!("GET /t/api/{question} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n");
    socket.write_all(request.as_bytes())?;
    socket.read_to_string(&mut response)?;
    ensure!(response.starts_with("HTTP/1.1 200"), "{response}");
    Ok(serde_json::from_str(response.split_once("\r\n\r\n").context("no body")?.1)?)
}

pub fn run(bench: &Bench, table: &mut Table) -> Result<()> {
    let mut load = Command::new("sh");
    load.args(["-c", "while g++ -O2 -c \"$0\" -o shop.o; do :; done"]).current_dir(&bench.scratch);
    let _load = Started::spawn(load.arg(workspace().join("tests/programs/shop.cpp")))?;
    let (rprof, host) = start_live(bench, WINDOW_SECONDS)?;
    let host = &host;

    let _deaf = connect(host)?;
    let end = Instant::now() + Duration::from_secs(WINDOWS * WINDOW_SECONDS);
    let (streams, pages, memory) = thread::scope(|scope| {
        let streams =
            Vec::from_iter((0..STREAMS).map(|_| scope.spawn(|| follow_stream(host, end))));
        let pages = Vec::from_iter((0..PAGES).map(|_| scope.spawn(|| follow_page(host, end))));
        let memory = Vec::from_iter((0..WINDOWS * WINDOW_SECONDS).map(|_| {
            thread::sleep(Duration::from_secs(1));
            status_megabytes(rprof.0.id(), "VmRSS:").unwrap_or(f64::NAN)
        }));
        let joined = |threads: Vec<thread::ScopedJoinHandle<Result<_>>>| -> Result<Vec<Followed>> {
            threads.into_iter().map(|it| it.join().ok().context("a client panicked")?).collect()
        };
        (joined(streams), joined(pages), memory)
    });
    let (streams, pages) = (streams?, pages?);

    let lost = streams.iter().chain(&pages).map(|it| it.losses).sum::<usize>() as f64;
    table.add("Twenty clients: reports of a loss or a gap", "", &[lost], &[], Goal::AtMost(0.0));
    for (kind, clients) in [("streams", streams), ("pages", pages)] {
        let lags: Vec<f64> = clients.into_iter().flat_map(|it| it.lags).collect();
        table.add(
            &format!("The same: how far {kind} are behind"),
            "ms",
            &lags,
            &[],
            Goal::AtMost(500.0),
        );
    }
    let windows: Vec<&[f64]> = memory.chunks(WINDOW_SECONDS as usize).collect();
    let (third, last) = (windows[2], windows[windows.len() - 1]);
    table.add(
        "The same: memory in the last window, beside the third",
        "MB",
        last,
        third,
        Goal::WithinTimesPeer(1.1),
    );
    Ok(())
}

#[derive(Default)]
struct Followed {
    /// Milliseconds.
    lags: Vec<f64>,
    losses: usize,
}

fn connect(host: &str) -> Result<tungstenite::WebSocket<TcpStream>> {
    let connected = tungstenite::client(format!("ws://{host}/t/rmt"), TcpStream::connect(host)?);
    Ok(connected.ok().context("the stream was refused")?.0)
}

fn follow_stream(host: &str, end: Instant) -> Result<Followed> {
    // A stream's time 0 is the start of the slice in which it connects.
    const SLICE_MILLIS: f64 = 125.0;
    let (mut socket, connected, mut followed) =
        (connect(host)?, Instant::now(), Followed::default());
    while Instant::now() < end {
        let bytes = socket.read()?.into_data();
        let (&id, rest) = bytes.split_first_chunk().context("an empty message")?;
        match Message::decode(id, rest.get(4..).unwrap_or_default())? {
            Some(Message::Processors { processors, .. }) => {
                let now = connected.elapsed().as_secs_f64() * 1e3 + SLICE_MILLIS;
                followed
                    .lags
                    .extend(processors.iter().flatten().map(|it| now - it.time / 1e3).next());
            }
            Some(Message::Log(line)) => {
                followed.losses += usize::from(line.ends_with(b"lost") || line.ends_with(b"gap"))
            }
            _ => {}
        }
    }
    Ok(followed)
}

/// Asks what the page asks, at its pace.
fn follow_page(host: &str, end: Instant) -> Result<Followed> {
    let ask = |question| ask(host, question);
    let mut followed = Followed::default();
    while Instant::now() < end {
        let (began, status) = (Instant::now(), ask("status")?);
        let shown = ask("timeline?last=30000&buckets=570")?["to"].as_f64().context("no time")?;
        let totals = ask("tree?last=30000&weight=cpu&by=function")?["basis"]["totals"].to_string();
        let run_start = status["run"].as_str().context("no run")?.parse::<f64>()? / 1e6;
        followed.lags.extend(
            (run_start > 0.0)
                .then_some(UNIX_EPOCH.elapsed()?.as_secs_f64() * 1e3 - run_start - shown),
        );
        followed.losses += usize::from(!totals.contains(" 0 lost"));
        thread::sleep((began.elapsed() / 2).max(Duration::from_millis(60)));
    }
    Ok(followed)
}
