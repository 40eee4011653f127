use std::process::Command;

use rustix::process::Signal;

use super::{Running, Workspace};

pub struct Agent {
    pub rprof: Running,
}

pub struct Stopped {
    pub stderr: String,
}

impl Workspace {
    /// Quicker than usual, so that a short test has enough samples and intervals.
    pub fn agent(&self, options: &str) -> Command {
        let mut agent = self.rprof(&["agent", "-F", "499", "--interval", "400ms"]);
        agent.args(options.split_whitespace());
        agent
    }
}

impl Agent {
    pub fn start(command: &mut Command) -> Self {
        let mut rprof = Running::start(command);
        rprof.await_message("Recording");
        Self { rprof }
    }

    pub fn stop(self) -> Stopped {
        self.rprof.signal(Signal::TERM);
        Stopped { stderr: self.rprof.finish().succeeded().stderr }
    }
}

impl Stopped {
    /// The number before that word in the closing line.
    #[track_caller]
    pub fn count(&self, word: &str) -> u64 {
        let before = self.stderr.lines().last().unwrap().split_once(&format!(" {word}"));
        let number = before.and_then(|it| it.0.rsplit(' ').next()?.replace(',', "").parse().ok());
        number.unwrap_or_else(|| panic!("no {word} in {}", self.stderr))
    }
}
