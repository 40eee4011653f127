//! Single waits and throws: the places in the timeline that a table's row stands for, and the
//! block under a click.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use super::since_origin;
use crate::model::{Block, BlockKind, Nanos, StackId, TrackId, span_flag};
use crate::query::Query;
use crate::text::printable;

const MAX_EVENTS: usize = 100;

/// What a row of Waits, Wait paths or Throws has. What it lacks matches anything.
#[derive(Default)]
pub struct EventRequest {
    /// The type that was thrown. Without it, waits are wanted.
    pub thrown: Option<String>,
    pub tid: Option<u32>,
    pub process: Option<String>,
    pub kind: Option<String>,
    /// Names or labels of functions that are in the stack in this order, outermost first.
    pub functions: Vec<String>,
}

/// The longest waits, or the first throws.
pub fn find(query: &mut Query, request: &EventRequest) -> Value {
    let profile = query.profile;
    let mut events: Vec<(Nanos, Nanos, TrackId, Option<StackId>)> = match &request.thrown {
        Some(name) => {
            let throws = profile.spans().filter(|it| it.has(span_flag::THROW));
            let throws = throws.filter(|it| printable(profile.thrown(it.tags).name) == *name);
            throws.map(|it| (it.start, Nanos(0), it.track, it.stack)).collect()
        }
        None => {
            let is_of_kind = |it: &Block| {
                let kind = it.cause.kind.map(|it| it.name());
                it.kind == BlockKind::Wait
                    && request.kind.as_deref().is_none_or(|it| Some(it) == kind)
            };
            let waits = query.blocked_stretches().into_iter().filter(is_of_kind);
            waits.map(|it| (it.start, it.length, it.track, it.stack)).collect()
        }
    };
    let mut known = FxHashMap::default();
    events.retain(|&(.., track, stack)| {
        let track = profile.track(track);
        request.tid.is_none_or(|it| it == track.tid.0)
            && request
                .process
                .as_ref()
                .is_none_or(|it| *it == printable(&profile.strings[track.process_name]))
            && *known.entry(stack).or_insert_with(|| has_in_order(query, stack, &request.functions))
    });
    events.sort_by_key(|&(start, length, ..)| (Reverse(length), start));
    let place = |&(start, length, track, _): &(_, _, _, _)| {
        let [from, to] = [start, start + length].map(|it| since_origin(profile, it));
        json!({"from": from, "to": to, "tid": profile.track(track).tid.0})
    };
    json!({"count": events.len(), "places": Vec::from_iter(events.iter().take(MAX_EVENTS).map(place))})
}

fn has_in_order(query: &mut Query, stack: Option<StackId>, wanted: &[String]) -> bool {
    let mut functions = query.all_functions_of(stack).into_iter();
    wanted.iter().all(|name| {
        functions.any(|id| {
            printable(query.functions.name(id)) == *name || printable(&query.label(id)) == *name
        })
    })
}

/// The block of the thread `tid` that is nearest to `at`, if it is within `slack`.
pub fn block_at(query: &mut Query, tid: u32, at: Nanos, slack: Nanos) -> Value {
    let (profile, at) = (query.profile, query.profile.info.origin() + at);
    let distance = |it: &Block| (it.start - at).max(at - it.times().end);
    let blocks = query.blocked_stretches().into_iter();
    let near = blocks.filter(|it| profile.track(it.track).tid.0 == tid && distance(it) <= slack);
    let Some(block) = near.min_by_key(distance) else { return Value::Null };
    let kind = match block.kind {
        BlockKind::Sleep => "Asleep".into(),
        BlockKind::Runnable => "Waiting for a CPU".into(),
        BlockKind::Wait => {
            block.cause.kind.map_or("Waiting".into(), |it| format!("Waiting: {}", it.name()))
        }
    };
    let is_for_storage = block.cause.kind.is_some_and(|it| it.is_for_storage());
    let waker = query.waker_name(block.waker, true).filter(|_| !is_for_storage);
    let blamed = block.cause.blamed.map(|it| query.thread_name(it, true));
    json!({
        "from": since_origin(profile, block.start),
        "to": since_origin(profile, block.times().end),
        "kind": kind,
        "isWait": block.kind == BlockKind::Wait,
        "waker": waker.as_deref().map(printable),
        "blamed": blamed.as_deref().map(printable),
        "stack": frames(query, block.stack),
        "blamedStack": frames(query, block.cause.stack),
    })
}

/// Innermost first, each as its unique label, its line and its kind.
fn frames(query: &mut Query, stack: Option<StackId>) -> Vec<Value> {
    let innermost = query.innermost_call(stack);
    let calls = Vec::from_iter(query.call_and_callers(innermost));
    let describe = |call| {
        let line = query.line_of(call);
        json!([
            printable(&query.unique_label(line.function)),
            line.place(query.profile).as_deref().map(printable),
            super::outline::kind_name(query.functions.get(line.function).kind),
        ])
    };
    calls.into_iter().map(describe).collect()
}
