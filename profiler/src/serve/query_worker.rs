//! The thread that owns the history and answers questions about it, one at a time.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::mpsc::Receiver;

use axum::body::Bytes;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::history::{self, History};
use super::question::{Question, Selection, Times};
use crate::model::{Moment, Nanos, Profile};
use crate::output::page::timeline::{self, TimelineRequest};
use crate::output::page::{self, Outline, TreeKind, TreeShape, table};
use crate::output::{remotery, summary};
use crate::query::{Group, Query, QueryError, Show};

/// Names and blocked time can come this long after the samples that they belong with.
const SETTLING: Nanos = Nanos::from_millis(3000);
const KEPT_ANSWERS: usize = 8;
const KEPT_OUTLINES: usize = 2;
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
    history: History,
    /// By URL, until the history changes. Pages that follow a run all ask the same.
    answers: Vec<(String, Bytes)>,
    outlines: Vec<((Selection, Nanos, TreeShape), Outline)>,
    trace: Option<Arc<Trace>>,
}

pub fn run(history: History, jobs: Receiver<Job>) {
    let mut worker =
        QueryWorker { history, answers: Vec::new(), outlines: Vec::new(), trace: None };
    if worker.history.window.is_none() {
        // The flame graph is built while the page loads.
        let shape = TreeShape { kind: TreeKind::TopDown, by: Group::Function, threads: false };
        let Show { frames, hides_idle, .. } = worker.history.frames.for_people();
        let selection = Selection { frames: Some(frames), hides_idle, ..Selection::default() };
        let _ = worker.outline(&selection, &shape);
    }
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
                self.history.append(*slice);
                self.answers.clear();
            }
            Job::End => {
                self.history.has_ended = true;
                self.answers.clear();
                self.outlines.clear();
            }
            Job::Ask(_, _, reply) if reply.is_closed() => {}
            Job::Ask(url, question, reply) => {
                let kept = self.answers.iter().find(|(asked, _)| *asked == url);
                let answer = kept.map(|(_, answer)| Ok(answer.clone())).unwrap_or_else(|| {
                    let answer = Bytes::from(self.answer(&question)?);
                    if !matches!(*question, Question::Save { .. }) {
                        self.answers.insert(0, (url, answer.clone()));
                        self.answers.truncate(KEPT_ANSWERS);
                    }
                    Ok(answer)
                });
                let _ = reply.send(answer);
            }
            Job::Trace(reply) => {
                let trace = self.trace.get_or_insert_with(|| trace(&self.history.profile).into());
                let _ = reply.send(Arc::clone(trace));
            }
        }
    }

    fn answer(&mut self, question: &Question) -> Result<Vec<u8>, String> {
        let json = |value: Value| value.to_string().into_bytes();
        match question {
            Question::Status => Ok(json(self.status())),
            &Question::Timeline { times, buckets, ref unfolded, all_counters } => {
                let (range, unfolded) = (self.range(times), Some(unfolded.clone()));
                let request = TimelineRequest { range, buckets, unfolded, all_counters };
                Ok(json(timeline::describe(&self.history.profile, &request)))
            }
            Question::Tree { selection, shape, detail } => {
                self.outline(selection, shape).map(|outline| json(outline.describe(detail)))
            }
            Question::Table { selection, request } => self
                .peek(selection, |query| table::describe(query, request))?
                .map(json)
                .map_err(explain),
            Question::Save { selection } => self
                .peek(selection, |it| history::save(it.profile))?
                .map_err(|error| error.to_string()),
        }
    }

    fn status(&self) -> Value {
        let History { profile, first, window, has_ended, .. } = &self.history;
        let mut status = page::status(profile, *first, &self.history.notices());
        status["window"] = json!(window.map(|window| window.seconds() * 1e3));
        page::add_show(&mut status, &self.history.frames.for_people());
        status["isLive"] = json!(!has_ended);
        status
    }

    fn range(&self, times: Times) -> Range<Nanos> {
        let History { profile, first, .. } = &self.history;
        let to = times.to.unwrap_or(profile.elapsed());
        times.last.map(|last| to - last).or(times.from).unwrap_or_default().max(*first)..to
    }

    fn peek<T>(
        &mut self,
        selection: &Selection,
        look: impl FnOnce(&mut Query) -> T,
    ) -> Result<T, String> {
        let (range, mut filters) = (self.range(selection.times), selection.filters()?);
        let usual = self.history.frames.for_programs();
        let frames = selection.frames.unwrap_or(usual.frames);
        // Only the page says which frames it wants.
        let is_for_people = selection.frames.is_some();
        let show = Show { frames, hides_idle: selection.hides_idle, is_for_people, ..usual };
        let History { profile, functions, .. } = &mut self.history;
        let moment = |time: Nanos| Moment::AfterStart(time.into());
        filters.range.from =
            Some(range.start).filter(|&from| from > profile.info.skipped).map(moment);
        filters.range.to = Some(range.end).filter(|&to| to < profile.elapsed()).map(moment);
        let seen = filters.peek(profile, |profile| {
            let mut query = Query::with_functions(profile, std::mem::take(functions));
            query.show(show);
            let seen = look(&mut query);
            *functions = query.functions;
            seen
        });
        seen.map_err(explain)
    }

    fn outline(&mut self, selection: &Selection, shape: &TreeShape) -> Result<&Outline, String> {
        let range = self.range(selection.times);
        let times = Times { from: Some(range.start), to: Some(range.end), last: None };
        let known_until = self.history.profile.elapsed().min(range.end + SETTLING);
        let key = (Selection { times, ..selection.clone() }, known_until, shape.clone());
        let entry = match self.outlines.iter().position(|(kept, _)| *kept == key) {
            Some(at) => self.outlines.remove(at),
            None => {
                self.outlines.truncate(KEPT_OUTLINES - 1);
                (key, self.peek(selection, |query| Outline::new(query, shape))?.map_err(explain)?)
            }
        };
        self.outlines.insert(0, entry);
        Ok(&self.outlines[0].1)
    }
}

/// In the page's words, where the command line's would name its flags.
fn explain(error: QueryError) -> String {
    match error {
        QueryError::NoTimestamps => "This profile has only sums, so it has no time ranges.".into(),
        QueryError::NoWallClock => "This profile does not say when it was made.".into(),
        QueryError::EmptyRange { .. }
        | QueryError::BeforeStart { .. }
        | QueryError::OutsideRecording(_) => "Nothing is kept of this range of time.".into(),
        QueryError::NoOffCpu(_) => "This needs blocked time: record with --off-cpu.".into(),
        QueryError::NoSuchFunction { name, .. } => format!("{name} is not in this selection."),
        QueryError::NoSuchMark(name) => format!("There is no mark called {name}."),
        QueryError::NoGpu => "There is no reading of a GPU's utilisation, and no kernel.".into(),
        QueryError::NoSuchMeasure(measure) => format!("This needs {}.", measure.definition().needs),
        QueryError::NoSuchSpan(_) => "That span is no longer kept.".into(),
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
