//! The columns that say what some waits were for, and who is to blame.

use serde_json::{Value, json};

use super::{Column, Style};
use crate::model::WaitKind;
use crate::query::{Blame, Query};

pub const COLUMNS: [Column; 6] = [
    Column::new("kind", "Kind", Style::Text),
    Column::new("blamed", "Waiting for", Style::Text),
    Column::new("blamed_tid", "", Style::Hidden),
    Column::new("blamed_ns", "", Style::Hidden),
    Column::new("blamed_path", "Which was in", Style::Text),
    Column::new("blamed_stack", "", Style::Hidden),
];

pub fn values(query: &Query, kind: WaitKind, blame: Option<Blame>) -> [Value; COLUMNS.len()] {
    let (blame, with_stack) = (blame.as_ref(), blame.as_ref().filter(|it| !it.stack.is_empty()));
    let path = |it: &Blame| Vec::from_iter(it.path.iter().map(|&id| query.short_label(id)));
    let stack = |it: &Blame| Vec::from_iter(it.stack.iter().map(|&id| query.functions.name(id)));
    [
        json!(kind.name()),
        json!(blame.map(|it| query.thread_name(it.track, false))),
        json!(blame.map(|it| query.profile.track(it.track).tid.0)),
        json!(blame.map(|it| it.time.0)),
        json!(with_stack.map(|it| path(it).join(" ← "))),
        json!(with_stack.map(stack)),
    ]
}
