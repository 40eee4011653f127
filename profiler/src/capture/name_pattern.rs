//! The glob of `--name`.

use std::str::FromStr;
use std::{fmt, fs};

use profiler_common::name_matcher::{LONGEST_NAME, NameMatcher};

use super::snapshot;
use crate::model::Pid;

#[derive(Clone, Debug)]
pub struct NamePattern {
    text: String,
    pub(super) matcher: Box<NameMatcher>,
}

impl FromStr for NamePattern {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.is_empty() {
            return Err("give a process's name, as in nginx or 'postgres*'");
        }
        let matcher = NameMatcher::of(kept_start(text).unwrap_or(text.as_bytes()))
            .ok_or("the kernel keeps only the first 15 bytes of a name, so match those")?;
        Ok(Self { text: text.into(), matcher: matcher.into() })
    }
}

/// What the kernel would keep of every name that `glob` describes, if that is not all of it.
fn kept_start(glob: &str) -> Option<&[u8]> {
    let (start, rest) = glob.as_bytes().split_at_checked(LONGEST_NAME)?;
    (!start.contains(&b'*') && rest.iter().any(|&byte| byte != b'*')).then_some(start)
}

impl fmt::Display for NamePattern {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.text.fmt(formatter)
    }
}

impl NamePattern {
    /// Whether the name that the process has now matches.
    pub fn matches(&self, pid: Pid) -> bool {
        let name = fs::read(format!("/proc/{pid}/comm")).unwrap_or_default();
        name.strip_suffix(b"\n").is_some_and(|name| self.matcher.matches(name))
    }

    /// Returns a notice if no process matches yet, or if only the start of the name is matched.
    pub fn notice(&self) -> Option<String> {
        if !snapshot::all_pids().into_iter().any(|pid| self.matches(pid)) {
            return Some(format!("no process is named {self} yet; `ps -e` lists the names"));
        }
        let start = String::from_utf8_lossy(kept_start(&self.text)?);
        Some(format!("the kernel keeps 15 bytes of a name, so all that start {start} match"))
    }
}
