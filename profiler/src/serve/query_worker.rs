//! The thread that owns the history and answers questions about it, one at a time.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::Receiver;

use axum::body::Bytes;
use tokio::sync::oneshot;

use super::answers::Answerer;
use super::history::History;
use super::question::Question;
use crate::model::Profile;
use crate::output::{remotery, summary};
use crate::query::Query;

const KEPT_ANSWERS: usize = 8;
/// The stock viewer takes in a whole file at once.
const TRACE_WINDOWS: u64 = 600;

pub enum Job {
    Append(Box<Profile>),
    End,
    /// With the URL that it came from.
    Ask(String, Box<Question>, oneshot::Sender<Result<Bytes, String>>),
    Trace(oneshot::Sender<Arc<Trace>>),
}

/// A file as Remotery's messages.
pub struct Trace {
    pub messages: Vec<Bytes>,
    pub status: String,
}

struct QueryWorker {
    answerer: Answerer,
    /// By URL, until the history changes. Pages that follow a run all ask the same.
    answers: Vec<(String, Bytes)>,
    trace: Option<Arc<Trace>>,
}

pub fn run(history: History, jobs: Receiver<Job>) {
    let mut worker =
        QueryWorker { answerer: Answerer::new(history), answers: Vec::new(), trace: None };
    let mut waiting = VecDeque::new();
    while let Some(job) = waiting.pop_front().or_else(|| jobs.recv().ok()) {
        // New samples go first, so that no number of questions makes them pile up.
        for later in jobs.try_iter() {
            match (&job, later) {
                (Job::Ask(..), Job::Append(slice)) if waiting.iter().all(is_question) => {
                    worker.carry_out(Job::Append(slice));
                }
                (_, later) => waiting.push_back(later),
            }
        }
        worker.carry_out(job);
    }
}

fn is_question(job: &Job) -> bool {
    matches!(job, Job::Ask(..))
}

impl QueryWorker {
    fn carry_out(&mut self, job: Job) {
        match job {
            Job::Append(slice) => {
                self.answerer.history.append(*slice);
                self.answers.clear();
            }
            Job::End => {
                self.answerer.end_run();
                self.answers.clear();
            }
            Job::Ask(_, _, reply) if reply.is_closed() => {}
            Job::Ask(url, question, reply) => {
                let kept = self.answers.iter().find(|(asked, _)| *asked == url);
                let answer = kept.map(|(_, answer)| Ok(answer.clone())).unwrap_or_else(|| {
                    // A source file can change, and a hold does something each time.
                    let is_kept = !matches!(
                        *question,
                        Question::Save { .. } | Question::Source { .. } | Question::Hold { .. }
                    );
                    let answer = Bytes::from(self.answerer.answer(*question)?);
                    if is_kept {
                        self.answers.insert(0, (url, answer.clone()));
                        self.answers.truncate(KEPT_ANSWERS);
                    }
                    Ok(answer)
                });
                let _ = reply.send(answer);
            }
            Job::Trace(reply) => {
                let trace =
                    self.trace.get_or_insert_with(|| trace(&self.answerer.history.profile).into());
                let _ = reply.send(Arc::clone(trace));
            }
        }
    }
}

fn trace(profile: &Profile) -> Trace {
    let (mut query, mut messages) = (Query::new(profile), Vec::new());
    let mut send = |message: rprof_remotery::Message| {
        messages.push(message.encode().into());
        Ok(())
    };
    if let Err(error) = remotery::trace(&mut query, TRACE_WINDOWS, &mut send) {
        let _ = send(rprof_remotery::viewer::log_line(&format!("rprof: {error}")));
    }
    Trace { messages, status: summary::heading(&query).totals }
}
