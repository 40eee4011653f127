//! The other end of the socket.

use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::process::geteuid;
use serde_json::Value;

use super::socket::{directories, peer_is_trusted, sockets_in};
use super::{Command, Counter, Error, ErrorKind, Reading, Reply};
use crate::order::SortRows;

/// An rprof that has been stopped accepts connections, and says nothing.
const GREETING_PATIENCE: Duration = Duration::from_secs(3);

/// A running rprof. Only root and the user who started it can use one.
#[derive(Clone, Debug)]
pub struct Client {
    path: PathBuf,
    pid: u32,
    target: String,
    targets: Vec<u32>,
}

fn read_json(stream: &mut BufReader<UnixStream>) -> io::Result<Value> {
    let mut line = String::new();
    stream.read_line(&mut line)?;
    serde_json::from_str(&line).map_err(|_| io::Error::other("it hung up"))
}

fn connect(path: &Path) -> io::Result<(BufReader<UnixStream>, Value)> {
    let stream = UnixStream::connect(path)?;
    if !peer_is_trusted(&stream, geteuid().as_raw()) {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    stream.set_read_timeout(Some(GREETING_PATIENCE))?;
    let mut stream = BufReader::new(stream);
    let hello = read_json(&mut stream)?;
    stream.get_ref().set_read_timeout(None).map(|()| (stream, hello))
}

impl Client {
    /// The only rprof that this user may control.
    pub fn find() -> Result<Self, Error> {
        Self::find_among("", |_| true)
    }

    /// The rprof that has this pid, or that was given it as a target or launched it.
    pub fn for_pid(pid: u32) -> Result<Self, Error> {
        Self::find_among(&format!(" as or for pid {pid}"), |it| {
            it.pid == pid || it.targets.contains(&pid)
        })
    }

    fn find_among(which: &str, is_wanted: impl Fn(&Self) -> bool) -> Result<Self, Error> {
        let (mut found, mut is_denied) = (Vec::new(), false);
        for path in directories().flat_map(|directory| sockets_in(&directory)) {
            match connect(&path) {
                Ok((_, hello)) => {
                    let number = |it: &Value| it.as_u64().unwrap_or(0) as u32;
                    let targets =
                        hello["targets"].as_array().into_iter().flatten().map(number).collect();
                    let target = hello["target"].as_str().unwrap_or_default().into();
                    found.push(Self { path, pid: number(&hello["pid"]), target, targets });
                }
                Err(error) => is_denied |= error.kind() == io::ErrorKind::PermissionDenied,
            }
        }
        found.retain(is_wanted);
        found.sort_rows_by_key(|it| it.pid);
        if found.len() > 1 {
            let all = Vec::from_iter(found.iter().map(|it| format!("{} ({})", it.pid, it.target)));
            let message =
                format!("several rprofs are running; choose one with -p: {}", all.join(", "));
            return Err(Error::new(ErrorKind::Ambiguous, message));
        }
        let hint = if is_denied { " that this user may control; try sudo" } else { "" };
        let message = format!("no `rprof record` or `rprof live` is running{which}{hint}");
        found.pop().ok_or(Error::new(ErrorKind::NotRunning, message))
    }

    /// rprof's own.
    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// What it records, in words.
    pub fn target(&self) -> &str {
        &self.target
    }

    pub(crate) fn execute(&self, command: &Command) -> Result<Reply, Error> {
        let (mut stream, _) = connect(&self.path)?;
        let line = command.to_string().replace('\n', " ") + "\n";
        stream.get_mut().write_all(line.as_bytes())?;
        Reply::from_json(&read_json(&mut stream)?)
            .ok_or(io::Error::other("its answer makes no sense"))?
    }

    /// Starts the counter from zero. Returns warnings, such as that its library is not loaded yet.
    pub fn enable(&self, counter: &Counter) -> Result<Vec<String>, Error> {
        self.execute(&Command::Enable(counter.clone())).map(|reply| reply.notes)
    }

    /// Takes its probes out of the target. It is no error if it was not enabled.
    pub fn disable(&self, counter: &Counter) -> Result<(), Error> {
        self.execute(&Command::Disable(counter.clone())).map(drop)
    }

    /// Everything from its enabling until this call.
    pub fn get(&self, counter: &Counter) -> Result<Reading, Error> {
        let reading = self.execute(&Command::Get(counter.clone()))?.readings.pop();
        Ok(reading.ok_or(io::Error::other("its answer has no reading"))?)
    }

    pub fn is_enabled(&self, counter: &Counter) -> Result<bool, Error> {
        match self.get(counter) {
            Err(error) if error.kind() == ErrorKind::Disabled => Ok(false),
            other => other.map(|_| true),
        }
    }

    /// Every counter that is enabled.
    pub fn status(&self) -> Result<Vec<Reading>, Error> {
        self.execute(&Command::Status).map(|reply| reply.readings)
    }
}
