//! What a command gives back, and its JSON.

use std::time::Duration;

use serde_json::{Value, json};

use super::{Counter, Error, ErrorKind};
use crate::text::{duration, grouped};

/// Since the counter was enabled. Those that are not of its kind are 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Figures {
    pub calls: u64,
    /// How many of the calls have ended, and were timed from start to end.
    pub timed: u64,
    pub gross: Duration,
    /// The part of the gross time that the probes took, by calibration.
    pub injected: Duration,
    pub throws: u64,
    pub rethrows: u64,
}

impl Figures {
    pub fn net(&self) -> Duration {
        self.gross.saturating_sub(self.injected)
    }

    fn plus(self, other: &Self) -> Self {
        Self {
            calls: self.calls + other.calls,
            timed: self.timed + other.timed,
            gross: self.gross + other.gross,
            injected: self.injected + other.injected,
            throws: self.throws + other.throws,
            rethrows: self.rethrows + other.rethrows,
        }
    }
}

/// The value of one counter.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reading {
    pub counter: Counter,
    /// By the name of each function that it matches, or of each type that was thrown; most first.
    pub rows: Vec<(String, Figures)>,
}

impl Reading {
    /// Where one timed function calls another, that time is in it twice.
    pub fn total(&self) -> Figures {
        self.rows.iter().fold(Figures::default(), |sum, (_, row)| sum.plus(row))
    }

    pub(crate) fn in_words(&self, it: Figures) -> String {
        let counted =
            |count, noun| format!("{} {noun}{}", grouped(count), if count == 1 { "" } else { "s" });
        let [net, gross, injected] = [it.net(), it.gross, it.injected].map(duration);
        match self.counter {
            Counter::Count(_) => counted(it.calls, "call"),
            Counter::Time(_) => {
                let untimed = Some(it.calls.saturating_sub(it.timed)).filter(|&it| it > 0);
                let untimed = untimed.map(|it| format!(", {} not seen to end", grouped(it)));
                let calls = counted(it.calls, "call") + &untimed.unwrap_or_default();
                format!("{net} in {calls} ({gross} gross, {injected} injected)")
            }
            _ if it.rethrows == 0 => counted(it.throws, "throw"),
            _ => format!("{}, {}", counted(it.throws, "throw"), counted(it.rethrows, "rethrow")),
        }
    }

    fn figures_json(&self, name: &str, it: Figures) -> Value {
        let [net, gross, injected] =
            [it.net(), it.gross, it.injected].map(|it| it.as_nanos() as u64);
        match self.counter {
            Counter::Count(_) => json!({"name": name, "calls": it.calls}),
            Counter::Time(_) => json!({
                "name": name, "calls": it.calls, "timed": it.timed, "total_wall_ns": net,
                "net_ns": net, "gross_ns": gross, "injected_ns": injected,
            }),
            _ => json!({"name": name, "throws": it.throws, "rethrows": it.rethrows}),
        }
    }

    /// The total, with its parts under `rows`.
    pub(crate) fn to_json(&self) -> Value {
        let mut json = self.figures_json(&self.counter.to_string(), self.total());
        json["text"] = self.in_words(self.total()).into();
        json["rows"] = self.rows.iter().map(|(name, it)| self.figures_json(name, *it)).collect();
        json
    }

    fn from_json(json: &Value) -> Option<Self> {
        let row = |row: &Value| {
            let [calls, timed, gross, injected, throws, rethrows] =
                ["calls", "timed", "gross_ns", "injected_ns", "throws", "rethrows"]
                    .map(|key| row[key].as_u64().unwrap_or(0));
            let [gross, injected] = [gross, injected].map(Duration::from_nanos);
            Some((
                row["name"].as_str()?.into(),
                Figures { calls, timed, gross, injected, throws, rethrows },
            ))
        };
        let rows = json["rows"].as_array()?.iter().map(row).collect::<Option<_>>()?;
        Some(Self { counter: json["name"].as_str()?.parse().ok()?, rows })
    }
}

#[derive(Clone, Debug, Default)]
pub struct Reply {
    pub readings: Vec<Reading>,
    pub notes: Vec<String>,
}

impl Reply {
    pub fn to_json(outcome: &Result<Self, Error>) -> Value {
        match outcome {
            Ok(Self { readings, notes }) => {
                json!({"rows": Vec::from_iter(readings.iter().map(Reading::to_json)), "notes": notes})
            }
            Err(error) => {
                let kind = ErrorKind::ALL.iter().find(|(kind, _)| *kind == error.kind());
                json!({"error": error.to_string(), "kind": kind.map(|(_, name)| name)})
            }
        }
    }

    pub fn from_json(json: &Value) -> Option<Result<Self, Error>> {
        if let Some(message) = json["error"].as_str() {
            let kind = ErrorKind::ALL.iter().find(|(_, name)| json["kind"] == *name);
            return Some(Err(Error::new(kind.map_or(ErrorKind::NotSupported, |it| it.0), message)));
        }
        let readings =
            json["rows"].as_array()?.iter().map(Reading::from_json).collect::<Option<_>>()?;
        let notes = json["notes"].as_array()?.iter().filter_map(Value::as_str).map(Into::into);
        Some(Ok(Self { readings, notes: notes.collect() }))
    }

    /// For a person.
    pub fn lines(&self) -> Vec<String> {
        const MOST_ROWS: usize = 20;
        let mut lines = self.notes.clone();
        for reading in &self.readings {
            lines.push(format!("{}: {}", reading.counter, reading.in_words(reading.total())));
            let is_plain = matches!(&reading.rows[..], [(name, _)] if reading.counter.function() == Some(name));
            let rows = reading.rows.iter().filter(|_| !is_plain).take(MOST_ROWS);
            lines.extend(rows.map(|(name, it)| format!("  {name}: {}", reading.in_words(*it))));
            let more = reading.rows.len().saturating_sub(MOST_ROWS);
            lines.extend((more > 0).then(|| format!("  and {more} more")));
        }
        lines
    }
}
