//! Works out the answer to each of the page's questions.

use std::ops::Range;

use serde_json::{Value, json};

use super::history::{self, History, SETTLING};
use super::question::{Baseline, Question, Selection, Times};
use crate::annotate::{LocalFiles, NoFiles};
use crate::model::{Measure, Moment, Nanos, Profile};
use crate::output::page::timeline::{self, TimelineRequest};
use crate::output::page::{
    self, Outline, TreeKind, TreeShape, chart, events, lengths, source, table,
};
use crate::query::filter::Picks;
use crate::query::{Action, Filters, Functions, Group, Query, QueryError, Show, Targets};
use crate::text::printable;

/// A function's callers and callees are shown together, and the flame graph is a step away.
const KEPT_OUTLINES: usize = 3;

const TOO_LONG: &str = "A range this long has only CPU time. Select a shorter one in the timeline.";

/// All that an outline depends on. The time is how far the history was known.
type OutlineKey = (Selection, Nanos, TreeShape, Option<Baseline>);

pub struct Answerer {
    pub history: History,
    outlines: Vec<(OutlineKey, Outline)>,
}

impl Answerer {
    pub fn new(history: History) -> Self {
        let mut answerer = Self { history, outlines: Vec::new() };
        if answerer.history.window.is_none() {
            // The flame graph is built while the page loads.
            let shape = TreeShape { kind: TreeKind::TopDown, by: Group::Function, threads: false };
            let Show { frames, hides_idle, .. } = answerer.history.frames.for_people();
            let selection = Selection { frames: Some(frames), hides_idle, ..Selection::default() };
            let baseline = answerer.history.baseline.as_ref().map(|_| Baseline::File);
            let _ = answerer.outline(&selection, &shape, baseline);
        }
        answerer
    }

    pub fn end_run(&mut self) {
        self.history.has_ended = true;
        self.outlines.clear();
    }

    pub fn answer(&mut self, question: Question) -> Result<Vec<u8>, String> {
        let caveat = match &question {
            Question::Tree { selection, .. }
            | Question::Table { selection, .. }
            | Question::Source { selection, .. }
            | Question::Chart { selection, .. } => self.caveat(selection),
            _ => None,
        };
        let mut json = match question {
            Question::Save { selection } => return self.save(selection),
            Question::Status => self.status(),
            Question::Timeline { times, request } => {
                let request = TimelineRequest { range: self.range(times), ..request };
                timeline::describe(self.history.part(&request.range).0, &request)
            }
            Question::Tree { selection, shape, baseline, detail } => {
                if !is_in_overview(detail.weight) {
                    self.require_details(&selection)?;
                }
                self.outline(&selection, &shape, baseline)?.describe(&detail)
            }
            Question::Table { selection, request } => {
                if !is_in_overview(request.weight) || !request.view.needs_only_samples() {
                    self.require_details(&selection)?;
                }
                let selection = self.without_dropped_events(selection)?;
                self.query(&selection, |it| table::describe(it, &request))?.map_err(explain)?
            }
            Question::Source { selection, request } => {
                let search = self.history.search.clone();
                let describe = |query: &mut Query| match &search {
                    Some(search) => {
                        let files = &mut LocalFiles::new(search, &query.profile.info);
                        source::describe(query, &request, files)
                    }
                    None => source::describe(query, &request, &mut NoFiles),
                };
                self.query(&selection, describe)?.map_err(explain)?
            }
            Question::Chart { selection, request } => {
                self.query(&selection, |it| chart::describe(it, &request))?
            }
            Question::Events { selection, request } => {
                let selection = self.without_dropped_events(selection)?;
                self.query(&selection, |it| events::find(it, &request))?
            }
            Question::Block { selection, tid, at, slack } => {
                self.query(&selection, |it| events::block_at(it, tid, at, slack))?
            }
            Question::Histogram { selection, mark } => {
                let selection = self.without_dropped_events(selection)?;
                self.peek(&selection, |it| lengths::histogram(it, &mark))?
            }
            Question::FrameTimes { selection, name, width } => {
                self.peek(&selection, |it| lengths::frame_times(it, name.as_deref(), width))?
            }
            Question::Hold { page, times } => {
                self.history.hold(&page, times.from.zip(times.to).map(|(from, to)| from..to));
                Value::Null
            }
        };
        if let Some(Value::Array(troubles)) = json.pointer_mut("/basis/troubles") {
            troubles.splice(..0, caveat.map(Value::from));
        }
        Ok(json.to_string().into_bytes())
    }

    fn status(&self) -> Value {
        let History { profile, first, window, has_ended, baseline, .. } = &self.history;
        let mut status = page::status(profile, *first, &self.history.notices());
        status["window"] = json!(window.map(|window| window.seconds() * 1e3));
        page::add_show(&mut status, &self.history.frames.for_people());
        self.history.details.iter().for_each(|it| it.add_abilities(&mut status));
        status["isLive"] = json!(!has_ended);
        status["baseline"] = json!(baseline.as_ref().map(|it| printable(&it.0)));
        status
    }

    fn range(&self, times: Times) -> Range<Nanos> {
        let History { profile, first, .. } = &self.history;
        let to = times.to.unwrap_or(profile.elapsed());
        times.last.map(|last| to - last).or(times.from).unwrap_or_default().max(*first)..to
    }

    /// Shows `look` what the selection's filters keep.
    fn peek<T>(
        &mut self,
        selection: &Selection,
        look: impl FnOnce(&Profile) -> T,
    ) -> Result<T, String> {
        self.peek_with(selection, |profile, _| look(profile))
    }

    fn peek_with<T>(
        &mut self,
        selection: &Selection,
        look: impl FnOnce(&Profile, &mut Functions) -> T,
    ) -> Result<T, String> {
        let (range, mut filters) = (self.range(selection.times), selection.filters()?);
        let (profile, functions, is_overview) = self.history.part(&range);
        let moment = |time: Nanos| Moment::AfterStart(time.into());
        filters.range.from =
            Some(range.start).filter(|&from| from > profile.info.skipped).map(moment);
        filters.range.to = Some(range.end).filter(|&to| to < profile.elapsed()).map(moment);
        filters.peek(profile, |it| look(it, functions)).map_err(|error| match error {
            QueryError::NoSuchMark(_) | QueryError::NoSuchSpan(_) if is_overview => TOO_LONG.into(),
            error => explain(error),
        })
    }

    fn caveat(&self, selection: &Selection) -> Option<String> {
        self.history.details.as_ref()?.caveat(&self.range(selection.times))
    }

    /// Refuses a range for which there is only an overview.
    fn require_details(&self, selection: &Selection) -> Result<(), String> {
        self.caveat(selection).map_or(Ok(()), |_| Err(TOO_LONG.into()))
    }

    fn show(&self, selection: &Selection) -> Show {
        let usual = self.history.frames.for_programs();
        Show {
            frames: selection.frames.unwrap_or(usual.frames),
            hides_idle: selection.hides_idle,
            // Only the page says which frames it wants.
            is_for_people: selection.frames.is_some(),
            fold_recursion: usual.fold_recursion || selection.folds_recursion,
            transforms: selection.transforms.clone(),
            ..usual
        }
    }

    fn query<T>(
        &mut self,
        selection: &Selection,
        look: impl FnOnce(&mut Query) -> T,
    ) -> Result<T, String> {
        let show = self.show(selection);
        self.peek_with(selection, |profile, functions| {
            let mut query = Query::with_functions(profile, std::mem::take(functions));
            query.show(show);
            let seen = look(&mut query);
            *functions = query.functions;
            seen
        })
    }

    /// A recording keeps every frame, so of the transforms only those that drop stacks matter.
    fn save(&mut self, selection: Selection) -> Result<Vec<u8>, String> {
        self.require_details(&selection)?;
        let selection = self.without_dropped_events(selection)?;
        self.peek(&selection, history::save)?.map_err(|error| error.to_string())
    }

    /// A query drops only costs. This takes out throws, probed calls and kernels too.
    fn without_dropped_events(&mut self, mut selection: Selection) -> Result<Selection, String> {
        let transforms = std::mem::take(&mut selection.transforms);
        if transforms.iter().any(|it| it.action != Action::Hide) {
            let kept = |query: &mut Query| Targets::of(query, &transforms).kept_stacks(query);
            selection.picks.stacks = self.query(&selection, kept)?;
        }
        Ok(Selection { transforms, ..selection })
    }

    fn outline(
        &mut self,
        selection: &Selection,
        shape: &TreeShape,
        baseline: Option<Baseline>,
    ) -> Result<&Outline, String> {
        let range = self.range(selection.times);
        let times = Times { from: Some(range.start), to: Some(range.end), last: None };
        let known_until = self.history.profile.elapsed().min(range.end + SETTLING);
        let key = (Selection { times, ..selection.clone() }, known_until, shape.clone(), baseline);
        let entry = match self.outlines.iter().position(|(kept, _)| *kept == key) {
            Some(at) => self.outlines.remove(at),
            None => {
                // The new one then takes the memory of the one that it replaces.
                self.outlines.retain(|(kept, _)| kept.2 != *shape);
                self.outlines.truncate(KEPT_OUTLINES - 1);
                let outline = match baseline {
                    Some(baseline) => self.compare(selection, shape, baseline)?,
                    None => self
                        .query(selection, |query| Outline::new(query, shape))?
                        .map_err(explain)?,
                };
                (key, outline)
            }
        };
        self.outlines.insert(0, entry);
        Ok(&self.outlines[0].1)
    }

    fn compare(
        &mut self,
        selection: &Selection,
        shape: &TreeShape,
        baseline: Baseline,
    ) -> Result<Outline, String> {
        let copy = |profile: &Profile| profile.excerpt(profile.chunks.clone(), &[]);
        let (earlier, per_second) = match baseline {
            Baseline::Range(times) => {
                (self.peek(&Selection { times, ..selection.clone() }, copy)?, Some(true))
            }
            Baseline::File => {
                let (_, profile) =
                    self.history.baseline.as_mut().ok_or("There is no baseline file.")?;
                // Another run has other threads and spans.
                let picks = Picks { tids: Vec::new(), ..selection.picks.clone() };
                let filters = Filters { picks, span: Default::default(), ..selection.filters()? };
                let is_part = selection.times != Times::default();
                (filters.peek(profile, copy).map_err(explain)?, is_part.then_some(true))
            }
        };
        // A thread that is idle on one side alone would look like a change.
        let show = Show { hides_idle: false, ..self.show(selection) };
        let compared = self.peek(selection, |profile| {
            let mut queries = [&earlier, profile].map(Query::new);
            queries.iter_mut().for_each(|it| it.show(show.clone()));
            Outline::compared(&mut queries, shape, per_second)
        });
        compared?.map_err(|error| error.to_string())
    }
}

fn is_in_overview(weight: Measure) -> bool {
    matches!(weight, Measure::Cpu | Measure::Samples)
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
        QueryError::NoGpu => {
            "There is no reading of a GPU's utilisation, and no kernel or GPU span.".into()
        }
        QueryError::NoSuchMeasure(measure) => format!("This needs {}.", measure.definition().needs),
        QueryError::NoSuchSpan(_) => "That span is no longer kept.".into(),
    }
}
