//! What rprof 0.1.0 promised: its files, flags, keys and libraries still work.
//!
//! The `.txt` files and the headers here are taken from that release, and are never brought up to
//! date. A later release may add to them all, so each test checks that nothing is gone or changed.

mod c_libraries;
mod command_line;
mod ctl_api;
mod figures;
mod json_keys;
mod spool;

use crate::support::{Workspace, repository};

/// With a copy of what the release recorded.
fn with_recordings() -> Workspace {
    let work = Workspace::new();
    work.shell(&format!("cp -r '{}'/* .", repository("tests/recordings/0.1.0").display()));
    work
}

/// The parts of a `.txt` file. Each is a line `$ HEADING`, and the lines below it.
fn sections(text: &str) -> Vec<(&str, &str)> {
    let parts = Vec::from_iter(text.split("\n$ ").skip(1).map(|it| it.split_once('\n').unwrap()));
    assert!(!parts.is_empty() && parts.iter().all(|(_, body)| !body.trim().is_empty()));
    parts
}
