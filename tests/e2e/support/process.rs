use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStderr, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};

/// A process that the test started. Its whole group ends with the test.
pub struct Running {
    child: Child,
    stdout: BufReader<ChildStdout>,
    stderr: BufReader<ChildStderr>,
    stderr_so_far: String,
    stolen_before: f64,
}

pub struct Finished {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    pub stolen_seconds: f64,
}

/// The time for which a hypervisor has kept runnable CPUs waiting.
fn stolen_seconds() -> f64 {
    let stat = std::fs::read_to_string("/proc/stat").unwrap();
    stat.split_whitespace().nth(8).unwrap().parse::<f64>().unwrap() / 100.0
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let spawned = command.process_group(0).spawn();
        let mut child = spawned.unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
        let stdout = BufReader::new(child.stdout.take().unwrap());
        let stderr = BufReader::new(child.stderr.take().unwrap());
        Self {
            child,
            stdout,
            stderr,
            stderr_so_far: String::new(),
            stolen_before: stolen_seconds(),
        }
    }

    /// Starts a test program, which then waits for [`Running::release`].
    pub fn ready(command: &mut Command) -> Self {
        let mut running = Self::start(command);
        assert_eq!(running.read_line(), "ready\n", "{command:?}");
        running
    }

    /// Starts rprof and waits until it samples.
    pub fn recording(command: &mut Command) -> Self {
        let mut running = Self::start(command);
        running.stderr.read_line(&mut running.stderr_so_far).unwrap();
        assert!(running.stderr_so_far.starts_with("Recording"), "{}", running.stderr_so_far);
        running
    }

    pub fn read_line(&mut self) -> String {
        let mut line = String::new();
        self.stdout.read_line(&mut line).unwrap();
        line
    }

    /// What follows `start` in the next line of standard error that has it.
    #[track_caller]
    pub fn await_message(&mut self, start: &str) -> String {
        loop {
            let known = self.stderr_so_far.len();
            let mut pipe = [PollFd::new(self.stderr.get_ref(), PollFlags::IN)];
            let limit = Timespec { tv_sec: 120, tv_nsec: 0 };
            let is_silent =
                self.stderr.buffer().is_empty() && poll(&mut pipe, Some(&limit)) == Ok(0);
            assert!(!is_silent, "timed out waiting for {start} after {}", self.stderr_so_far);
            assert!(
                self.stderr.read_line(&mut self.stderr_so_far).unwrap() > 0,
                "{}",
                self.stderr_so_far
            );
            if let Some(rest) = self.stderr_so_far[known..].strip_prefix(start) {
                return rest.trim_end().into();
            }
        }
    }

    /// The same, for a line that may have come before one that was waited for.
    #[track_caller]
    pub fn find_message(&mut self, start: &str) -> String {
        let earlier = self.stderr_so_far.lines().find_map(|it| it.strip_prefix(start));
        earlier.map(String::from).unwrap_or_else(|| self.await_message(start))
    }

    /// Writes a line, and reads one.
    pub fn ask(&mut self, line: &str) -> String {
        writeln!(self.child.stdin.as_mut().unwrap(), "{line}").unwrap();
        self.read_line()
    }

    pub fn pid(&self) -> String {
        self.child.id().to_string()
    }

    pub fn release(&mut self) {
        self.child.stdin.take();
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn signal_group(&self, signal: Signal) {
        kill_process_group(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn is_alive(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// The CPU time of its main thread, from the scheduler.
    pub fn cpu_seconds(&self) -> f64 {
        let schedstat = std::fs::read_to_string(format!("/proc/{}/schedstat", self.pid())).unwrap();
        schedstat.split(' ').next().unwrap().parse::<f64>().unwrap() / 1e9
    }

    pub fn finish(mut self) -> Finished {
        self.release();
        let (mut stdout, mut stderr) = (Vec::new(), self.stderr_so_far.clone().into_bytes());
        std::thread::scope(|scope| {
            scope.spawn(|| self.stdout.read_to_end(&mut stdout).unwrap());
            scope.spawn(|| self.stderr.read_to_end(&mut stderr).unwrap());
            let deadline = Instant::now() + Duration::from_secs(120);
            while self.child.try_wait().unwrap().is_none() {
                if Instant::now() > deadline {
                    kill_process_group(Pid::from_child(&self.child), Signal::KILL).unwrap();
                }
                std::thread::sleep(Duration::from_millis(10));
            }
        });
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let code = self.child.wait().unwrap().code();
        let stolen_seconds = stolen_seconds() - self.stolen_before;
        Finished { code, stdout: text(&stdout), stderr: text(&stderr), stolen_seconds }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if self.is_alive() {
            self.signal_group(Signal::KILL);
            self.child.wait().unwrap();
        }
    }
}

impl Finished {
    pub fn run(command: &mut Command) -> Self {
        Running::start(command).finish()
    }

    #[track_caller]
    pub fn succeeded(self) -> Self {
        assert_eq!(self.code, Some(0), "{}{}", self.stdout, self.stderr);
        self
    }

    /// The sum of the lines `NAME NANOSECONDS` that a test program printed, in seconds.
    pub fn seconds(&self, name: &str) -> f64 {
        let values =
            self.stdout.lines().filter_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
        let values: Vec<f64> = values.map(|value| value.parse().unwrap()).collect();
        assert!(!values.is_empty(), "no {name} in {}", self.stdout);
        values.iter().sum::<f64>() / 1e9
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(30);
    while !condition() {
        assert!(Instant::now() < deadline, "timed out waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}
