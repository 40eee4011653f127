//! JRockit's rules for counters: enabling again or disabling resets, and a disabled one has no value.

use std::collections::BTreeSet;

use super::pattern::{FunctionPattern, Glob};
use super::plan::{ProbeSpec, Timer};
use super::prober::Prober;
use crate::ctl::{Command, Counter, Error, ErrorKind, Figures, Reading, Reply};
use crate::model::LATE_PROBES;
use crate::order::SortRows;
use crate::resolve::Totals;

struct Enabled {
    counter: Counter,
    request: u64,
    /// The totals at the time when the counter was enabled.
    zero: Totals,
}

pub struct CtlState {
    enabled: Vec<Enabled>,
    /// Counters that were disabled, although a glob or a count of all exceptions covers them.
    disabled: Vec<Counter>,
    timer: Timer,
}

const ALL_EXCEPTIONS: Counter = Counter::Exceptions { of: None, subclasses: false };

fn pattern(text: &str) -> Result<FunctionPattern, Error> {
    text.parse().map_err(|flaw: String| Error::new(ErrorKind::BadCommand, flaw))
}

fn totals(prober: &mut Prober) -> Result<Totals, Error> {
    prober.totals().ok_or_else(|| Error::new(ErrorKind::NotRunning, "the recording has ended"))
}

impl CtlState {
    pub fn new(timer: Timer) -> Self {
        Self { enabled: Vec::new(), disabled: Vec::new(), timer }
    }

    /// Records a spec from the command line as an enabled counter.
    pub fn adopt(&mut self, spec: &ProbeSpec, request: u64) {
        let counter = match spec {
            ProbeSpec::Count(pattern) => Counter::Count(pattern.to_string()),
            ProbeSpec::Time(pattern, _) => Counter::Time(pattern.to_string()),
            ProbeSpec::Exceptions => ALL_EXCEPTIONS,
            ProbeSpec::FrameAt(_)
            | ProbeSpec::Usdt(_)
            | ProbeSpec::Remotery
            | ProbeSpec::Cuda(_)
            | ProbeSpec::Heap(_) => return,
        };
        self.enabled.push(Enabled { counter, request, zero: Totals::default() });
    }

    pub fn obey(&mut self, command: &Command, prober: &mut Prober) -> Result<Reply, Error> {
        let mut reply = Reply::default();
        match command {
            Command::Enable(counter) => {
                let at = match self.enabled.iter().position(|it| it.counter == *counter) {
                    Some(at) => at,
                    None => self.add(counter, prober, &mut reply)?,
                };
                let zero = totals(prober)?;
                reply.readings.push(read(counter, &self.enabled[at], &zero, &zero, prober)?);
                self.enabled[at].zero = zero;
                self.disabled.retain(|it| it != counter);
            }
            Command::Disable(counter) => {
                let own = Vec::from_iter(self.enabled.extract_if(.., |it| it.counter == *counter));
                if own.is_empty() && self.source_of(counter, prober).is_none() {
                    reply.notes.push(format!("`{counter}` was not enabled"));
                }
                own.into_iter().for_each(|it| prober.remove(it.request));
                self.disabled.retain(|it| it != counter);
                self.disabled.extend(self.source_of(counter, prober).map(|_| counter.clone()));
            }
            Command::Get(counter) => {
                let Some(source) = self.source_of(counter, prober) else {
                    let message = format!("`{counter}` is disabled; `enable {counter}` starts it");
                    return Err(Error::new(ErrorKind::Disabled, message));
                };
                let now = totals(prober)?;
                let reading =
                    reply.readings.push_mut(read(counter, source, &source.zero, &now, prober)?);
                reply.notes = doubts(reading, &source.zero, &now);
            }
            Command::Status if self.enabled.is_empty() => {}
            Command::Status => {
                let now = totals(prober)?;
                let readings =
                    self.enabled.iter().map(|it| read(&it.counter, it, &it.zero, &now, prober));
                reply.readings = readings.collect::<Result<_, _>>()?;
                let both = reply.readings.iter().zip(&self.enabled);
                let notes = both.flat_map(|(reading, it)| doubts(reading, &it.zero, &now));
                reply.notes = BTreeSet::from_iter(notes).into_iter().collect();
            }
        }
        Ok(reply)
    }

    fn add(
        &mut self,
        counter: &Counter,
        prober: &mut Prober,
        reply: &mut Reply,
    ) -> Result<usize, Error> {
        let spec = match counter {
            Counter::Count(text) => ProbeSpec::Count(pattern(text)?),
            Counter::Time(text) => ProbeSpec::Time(pattern(text)?, self.timer),
            Counter::Exceptions { .. } => ProbeSpec::Exceptions,
        };
        let request;
        (request, reply.notes) = prober.add(spec, false)?;
        self.enabled.push(Enabled { counter: counter.clone(), request, zero: Totals::default() });
        Ok(self.enabled.len() - 1)
    }

    /// Finds the enabled counter to read from: this counter itself, or else one that covers it.
    fn source_of(&self, counter: &Counter, prober: &Prober) -> Option<&Enabled> {
        let covers = |it: &&Enabled| match (&it.counter, counter) {
            (Counter::Count(_), Counter::Count(_)) | (Counter::Time(_), Counter::Time(_)) => {
                let is_one =
                    |text| pattern(text).is_ok_and(|it| !it.is_glob() && it.library.is_none());
                counter.function().is_some_and(is_one)
                    && names(counter, it, prober).is_ok_and(|names| !names.is_empty())
            }
            (own, _) => *own == ALL_EXCEPTIONS && counter.function().is_none(),
        };
        let own = self.enabled.iter().find(|it| it.counter == *counter);
        own.or_else(|| {
            self.enabled.iter().find(covers).filter(|_| !self.disabled.contains(counter))
        })
    }
}

/// Returns the names of the source's functions that `counter` is about.
fn names(counter: &Counter, source: &Enabled, prober: &Prober) -> Result<Vec<String>, Error> {
    let narrower =
        counter.function().filter(|_| *counter != source.counter).map(pattern).transpose()?;
    let all = prober.request(source.request).into_iter().flat_map(|request| &request.names);
    let chosen = all.filter(|name| narrower.as_ref().is_none_or(|it| it.matches(name)));
    Ok(chosen.map(|name| name.to_string()).collect())
}

fn read(
    counter: &Counter,
    source: &Enabled,
    zero: &Totals,
    now: &Totals,
    prober: &Prober,
) -> Result<Reading, Error> {
    let of_function = |name: String| {
        let [zero, now] =
            [zero, now].map(|it| it.functions.get(&*name).copied().unwrap_or_default());
        let mut figures = Figures { calls: now.calls - zero.calls, ..Figures::default() };
        if let Counter::Time(_) = counter {
            figures.timed = now.timed - zero.timed;
            figures.gross = (now.gross - zero.gross).into();
            figures.injected = (now.injected - zero.injected).into();
        }
        (name, figures)
    };
    let mut rows: Vec<(String, Figures)> = match counter {
        Counter::Exceptions { of, subclasses } => thrown(of.as_deref(), *subclasses, zero, now),
        _ => names(counter, source, prober)?.into_iter().map(of_function).collect(),
    };
    rows.sort_rows_by_key(|(_, it)| std::cmp::Reverse((it.net(), it.calls, it.throws)));
    Ok(Reading { counter: counter.clone(), rows })
}

/// Why a reading may be too low.
fn doubts(reading: &Reading, zero: &Totals, now: &Totals) -> Vec<String> {
    const TYPES_SHOWN: usize = 10;
    let mut notes = Vec::new();
    if now.lost_hits > zero.lost_hits {
        notes.push("warning: some hits of probes were lost, so times and throws are low".into());
    }
    if now.late > zero.late {
        notes.push(format!("warning: {LATE_PROBES}"));
    }
    if let Counter::Exceptions { of: Some(name), subclasses } = &reading.counter
        && !now.thrown.is_empty()
        && thrown(Some(name), *subclasses, &Totals::default(), now).is_empty()
    {
        let seen = Vec::from_iter(now.thrown.keys().take(TYPES_SHOWN).map(String::as_str));
        notes.push(format!("no {name} has been thrown; these have: {}", seen.join(", ")));
    }
    notes
}

fn thrown(
    of: Option<&str>,
    subclasses: bool,
    zero: &Totals,
    now: &Totals,
) -> Vec<(String, Figures)> {
    // A type may be named with its scope or without.
    let of = of.map(|of| [Glob::new(of), Glob::new(&format!("*::{of}"))]);
    let is_chosen = |name: &String, bases: &[String]| {
        let names: BTreeSet<_> = bases.iter().filter(|_| subclasses).chain([name]).collect();
        of.as_ref().is_none_or(|of| names.iter().any(|name| of.iter().any(|it| it.matches(name))))
    };
    let chosen = now.thrown.iter().filter(|(name, it)| is_chosen(name, &it.bases));
    let rows = chosen.map(|(name, it)| {
        let (throws, rethrows) =
            zero.thrown.get(name).map_or((0, 0), |it| (it.throws, it.rethrows));
        let (throws, rethrows) = (it.throws - throws, it.rethrows - rethrows);
        (name.clone(), Figures { throws, rethrows, ..Figures::default() })
    });
    rows.filter(|(_, it)| it.throws + it.rethrows > 0).collect()
}
