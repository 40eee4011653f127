//! What a measure's whole numbers stand for.

use serde_json::{Value, json};

use crate::model::Nanos;
use crate::text;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Count,
    Nanoseconds,
    Bytes,
    /// Of a count that has fractions.
    Millionths,
}

impl Unit {
    pub const ALL: [Self; 4] = [Self::Count, Self::Nanoseconds, Self::Bytes, Self::Millionths];

    /// As pprof and recordings spell it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Count => "count",
            Self::Nanoseconds => "nanoseconds",
            Self::Bytes => "bytes",
            Self::Millionths => "millionths",
        }
    }

    /// The unit that another program means by `name`, and how many of it are in one of those.
    pub fn parse(name: &str) -> Option<(Self, u64)> {
        Some(match name.to_ascii_lowercase().as_str() {
            "count" | "samples" | "objects" | "" => (Self::Count, 1),
            "nanoseconds" | "nanosecond" | "ns" => (Self::Nanoseconds, 1),
            "microseconds" | "microsecond" | "us" => (Self::Nanoseconds, 1_000),
            "milliseconds" | "millisecond" | "ms" => (Self::Nanoseconds, 1_000_000),
            "seconds" | "second" | "s" => (Self::Nanoseconds, 1_000_000_000),
            "bytes" | "byte" | "b" => (Self::Bytes, 1),
            "kilobytes" | "kilobyte" | "kb" => (Self::Bytes, 1 << 10),
            "megabytes" | "megabyte" | "mb" => (Self::Bytes, 1 << 20),
            "millionths" => (Self::Millionths, 1),
            _ => return None,
        })
    }

    /// For people, as in `1,250`, `340 ms` or `54.3 MB`.
    pub fn text(self, amount: u64) -> String {
        match self {
            Self::Count => text::grouped(amount),
            Self::Nanoseconds => text::duration(Nanos(amount)),
            Self::Bytes => text::bytes(amount),
            Self::Millionths => text::grouped(amount / 1_000_000) + &Self::fraction(amount),
        }
    }

    /// What follows the whole part of so many millionths: `.25`, or nothing.
    pub fn fraction(millionths: u64) -> String {
        format!(".{:06}", millionths % 1_000_000).trim_end_matches('0').trim_end_matches('.').into()
    }

    /// For programs.
    pub fn json(self, amount: u64) -> Value {
        if self == Self::Millionths { json!(amount as f64 / 1e6) } else { json!(amount) }
    }
}
