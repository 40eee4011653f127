//! Keeps what happened inside the marks of one name, or inside some of them.

use std::cmp::Reverse;
use std::ops::Range;

use rustc_hash::FxHashSet;

use crate::model::{Block, Id, MarkId, Nanos, Profile, Span, SpanKind, TagValue, span_flag};
use crate::query::QueryError;
use crate::query::stretches::{Stretches, intersection};

/// The calls that are kept.
pub struct Chosen {
    /// By mark: it has the name, or is inside one that does.
    is_within: Vec<bool>,
    keeps_all: bool,
    stretches: Stretches,
    frames: Stretches,
}

impl Chosen {
    /// What is kept of the times at which an estimate may have happened.
    pub fn narrow(&self, estimate: &Block, times: Vec<Range<Nanos>>) -> Vec<Range<Nanos>> {
        match estimate.marks.is_some_and(|mark| self.is_within[mark.index()]) {
            true if self.keeps_all => times,
            true => intersection(&times, self.stretches.on(estimate.track)),
            false => intersection(&times, self.frames.on(estimate.track)),
        }
    }
}

pub fn keep(
    profile: &mut Profile,
    name: &str,
    tags: &[(String, String)],
    slowest: Option<f64>,
) -> Result<Chosen, QueryError> {
    let is_named = profile.fold_marks(false, |_, own| own == name);
    if !is_named.contains(&true) {
        return Err(QueryError::NoSuchMark(name.into()));
    }
    let mut chosen: Vec<&Span> = profile.spans().filter(|it| is_named[it.mark.index()]).collect();
    let polls: Vec<&Span> = chosen.extract_if(.., |span| span.kind == SpanKind::Poll).collect();
    chosen.retain(|span| tags.iter().all(|(key, value)| has_tag(profile, span, key, value)));
    let keeps_all = slowest.is_none() && tags.is_empty();
    if let Some(percent) = slowest {
        chosen.retain(|span| !span.is_repaired() && !span.has(span_flag::REENTRY));
        chosen.sort_by_key(|span| Reverse(span.net()));
        chosen.truncate((chosen.len() as f64 * percent / 100.0).ceil() as usize);
    }
    let tasks: FxHashSet<u32> = chosen.iter().map(|it| it.task).filter(|&it| it != 0).collect();
    let polls = polls.into_iter().filter(|poll| keeps_all || tasks.contains(&poll.task));
    let frames = Stretches::of(chosen.iter().copied().filter(|it| it.kind == SpanKind::Frame));
    let others = chosen.iter().copied().filter(|it| it.kind != SpanKind::Async);
    let stretches = Stretches::of(others.chain(polls));

    // Events are labelled with their marks, but not with their frames or with which call it was.
    let is_within = profile.fold_marks(false, |outer, own| outer || own == name);
    let keeps = |track, time, marks: Option<MarkId>| {
        frames.hold(track, time)
            || marks.is_some_and(|mark| is_within[mark.index()])
                && (keeps_all || stretches.hold(track, time))
    };
    let keeps_span = |it: &Span| match it.kind {
        SpanKind::Frame if !is_named[it.mark.index()] => false,
        _ => tasks.contains(&it.task) || keeps(it.track, it.start, Some(it.mark)),
    };
    profile.open_spans.retain(keeps_span);
    for chunk in &mut profile.chunks {
        chunk.samples.retain(|it| keeps(it.track, it.time, it.marks));
        chunk.blocks.retain(|it| it.is_estimate || keeps(it.track, it.start, it.marks));
        chunk.links.retain(|it| keeps(it.track, it.time, Some(it.mark)));
        chunk.logs.retain(|it| stretches.hold(it.track, it.time));
        chunk.spans.retain(keeps_span);
        chunk.thread_times.clear();
        chunk.probe_hits.clear();
    }
    Ok(Chosen { is_within, keeps_all, stretches, frames })
}

fn has_tag(profile: &Profile, span: &Span, key: &str, value: &str) -> bool {
    profile.tag_list(span.tags).iter().any(|tag| {
        profile.tag_key(tag) == key
            && match tag.value {
                TagValue::Text(text) => *profile.strings[text] == *value,
                TagValue::Integer(number) => value.parse() == Ok(number),
            }
    })
}
