//! The commands, which are the same words on the command line, in a console and on the socket.

use std::fmt;
use std::str::FromStr;

use super::{Error, ErrorKind};

const SUBCLASSES: &str = "--subclasses";

/// Something that can be enabled. Two are the same counter only if they are spelt the same.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Counter {
    /// The calls of the functions that a name, a glob or `LIBRARY:FN` matches.
    Count(String),
    /// The wall time of their outermost calls.
    Time(String),
    /// The throws of one type, as C++ spells it, or of all. Panics are of the type `Rust panic`.
    Exceptions { of: Option<String>, subclasses: bool },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Command {
    Enable(Counter),
    Disable(Counter),
    Get(Counter),
    Status,
}

impl Counter {
    pub(crate) fn function(&self) -> Option<&str> {
        if let Self::Count(function) | Self::Time(function) = self { Some(function) } else { None }
    }
}

impl Command {
    pub const VERBS: [&str; 3] = ["enable", "disable", "get"];
}

fn first_word(text: &str) -> (&str, &str) {
    let (word, rest) = text.trim().split_once(char::is_whitespace).unwrap_or((text.trim(), ""));
    (word, rest.trim())
}

impl FromStr for Counter {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match first_word(text) {
            ("count", function) if !function.is_empty() => Ok(Self::Count(function.into())),
            ("time", function) if !function.is_empty() => Ok(Self::Time(function.into())),
            ("exceptions", rest) => {
                let of = Some(rest.replace(SUBCLASSES, "").trim().to_owned())
                    .filter(|it| !it.is_empty());
                Ok(Self::Exceptions { subclasses: of.is_some() && rest.contains(SUBCLASSES), of })
            }
            _ => Err(Error::new(
                ErrorKind::BadCommand,
                "expected count FN, time FN or exceptions [TYPE] [--subclasses]",
            )),
        }
    }
}

impl fmt::Display for Counter {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Count(function) => write!(out, "count {function}"),
            Self::Time(function) => write!(out, "time {function}"),
            Self::Exceptions { of: None, .. } => write!(out, "exceptions"),
            Self::Exceptions { of: Some(name), subclasses: false } => {
                write!(out, "exceptions {name}")
            }
            Self::Exceptions { of: Some(name), .. } => {
                write!(out, "exceptions {name} {SUBCLASSES}")
            }
        }
    }
}

impl FromStr for Command {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match first_word(text) {
            ("enable", counter) => counter.parse().map(Self::Enable),
            ("disable", counter) => counter.parse().map(Self::Disable),
            ("get", counter) => counter.parse().map(Self::Get),
            ("status", "") => Ok(Self::Status),
            _ => Err(Error::new(ErrorKind::BadCommand, "expected enable, disable, get or status")),
        }
    }
}

impl fmt::Display for Command {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Enable(counter) => write!(out, "enable {counter}"),
            Self::Disable(counter) => write!(out, "disable {counter}"),
            Self::Get(counter) => write!(out, "get {counter}"),
            Self::Status => write!(out, "status"),
        }
    }
}
