//! The line that a terminal shows while recording.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use procfs::process::Process;

use crate::model::Pid;
use crate::resolve::Tally;
use crate::text::{grouped, percent};

pub struct Progress {
    started: Instant,
    duration: Option<Duration>,
    /// A launched command, which shares the terminal.
    command: Option<Pid>,
    is_wanted: bool,
    is_drawn: bool,
}

impl Progress {
    pub const INTERVAL: Duration = Duration::from_millis(250);

    pub fn new(duration: Option<Duration>, command: Option<Pid>) -> Self {
        let is_dumb = std::env::var_os("TERM").is_some_and(|term| term == "dumb");
        let is_wanted = io::stderr().is_terminal() && !is_dumb;
        Self { started: Instant::now(), duration, command, is_wanted, is_drawn: false }
    }

    pub fn show(&mut self, tally: Tally) {
        // Redrawing would erase the command's prompts and progress lines, or its children's.
        if self.is_wanted && self.command.is_some_and(|pid| tally.processes > 1 || has_written(pid))
        {
            (self.is_wanted, self.is_drawn) = (false, false);
        }
        if !self.is_wanted {
            return;
        }
        let limit = self.duration.map(|limit| format!(" of {:.1}", limit.as_secs_f64()));
        let mut line = format!(
            "{:.1}{} s, {} samples",
            self.started.elapsed().as_secs_f64(),
            limit.unwrap_or_default(),
            grouped(tally.samples),
        );
        if tally.samples > 0 {
            let whole = percent(tally.samples - tally.truncated, tally.samples);
            line += &format!(", {whole} whole, {} lost", grouped(tally.lost));
        }
        let _ = write!(io::stderr(), "\r{line}\x1b[K\r");
        self.is_drawn = true;
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.is_drawn {
            let _ = write!(io::stderr(), "\r\x1b[K");
        }
    }
}

fn has_written(pid: Pid) -> bool {
    Process::new(pid.0 as i32).and_then(|process| process.io()).is_ok_and(|io| io.wchar > 0)
}
