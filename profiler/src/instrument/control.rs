//! How other threads reach the one that places probes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};

use profiler_common::probes::action;

use crate::capture::{Batch, Event, EventKind};
use crate::ctl::{Command, Error, ErrorKind, Executor, Reply};
use crate::model::{LossKind, Pid};

pub enum Job {
    Events(Vec<Event>),
    Command(Command, Sender<Result<Reply, Error>>),
    Launched(Pid, Sender<()>),
    /// Ends the probing. The sender is dropped once that is done.
    Finish(Sender<()>),
}

/// A way to the probes of a run, which can be handed out before the run starts.
#[derive(Clone)]
pub struct Control {
    jobs: Sender<Job>,
    pub(super) is_active: Arc<AtomicBool>,
}

impl Control {
    pub(super) fn channel() -> (Self, Receiver<Job>) {
        let (jobs, received) = mpsc::channel();
        (Self { jobs, is_active: Arc::default() }, received)
    }

    pub fn executor(&self) -> Executor {
        let jobs = self.jobs.clone();
        Arc::new(move |command| {
            let (reply, answer) = mpsc::channel();
            let _ = jobs.send(Job::Command(command, reply));
            let ended = |_| Err(Error::new(ErrorKind::NotRunning, "the recording has ended"));
            answer.recv().unwrap_or_else(ended)
        })
    }

    /// Returns when the child, which is about to exec the command, has its probes.
    pub fn prepare_launched(&self, pid: Pid) {
        let (done, wait) = mpsc::channel();
        let _ = self.jobs.send(Job::Launched(pid, done));
        let _ = wait.recv();
    }

    /// Passes on what the placing of probes depends on, and never waits.
    pub fn observe(&self, batch: &Batch) {
        if !self.is_active.load(Ordering::SeqCst) {
            return;
        }
        let matters = |event: &&Event| match &event.kind {
            EventKind::Hit(hit) => hit.does(action::NEW_CALLER),
            EventKind::Mapped { .. }
            | EventKind::Forked { .. }
            | EventKind::Executed { .. }
            | EventKind::Exited { .. }
            | EventKind::Lost { kind: LossKind::TaskEvents | LossKind::NewCpus, .. } => true,
            _ => false,
        };
        let events = Vec::from_iter(batch.events.iter().filter(matters).cloned());
        if !events.is_empty() {
            let _ = self.jobs.send(Job::Events(events));
        }
    }

    /// Switches every probe off, so that the counts end with the samples.
    pub fn stop(&self) {
        let (done, wait) = mpsc::channel();
        let _ = self.jobs.send(Job::Finish(done));
        let _ = wait.recv();
    }
}
