//! The rows of marks. Each outermost span is a tree, as in Remotery itself.

use std::collections::BTreeMap;

use rprof_remotery::viewer::{MAX_DEPTH, MAX_RECORDS, NAME_BYTES, row_name};
use rprof_remotery::{self as remotery};
use rustc_hash::FxHashMap;

use super::Window;
use super::outbox::{Outbox, micros};
use crate::model::{Id, Nanos, Profile, Span, SpanKind, TrackId, span_flag};

const MAX_ROWS: usize = 64;
/// More in one window of a row are merged by name, under one root.
const MAX_TREES: usize = 200;
/// How long a span may be open before a live viewer is shown it unfinished.
const PATIENCE: Nanos = Nanos::from_millis(1000);

#[derive(Clone)]
struct Node {
    name: u32,
    /// 1 for an outermost span. A child's is greater than its parent's.
    depth: u32,
    start: Nanos,
    length: Nanos,
    calls: u32,
    recursion: u32,
    flags: u8,
    children: Vec<Node>,
}

#[derive(Clone, Default)]
struct Row {
    /// Spans that have ended inside one that has not.
    waiting: Vec<Node>,
    last_start: Nanos,
    last_partial: Nanos,
}

pub struct MarkRows {
    rows: BTreeMap<Vec<u8>, Row>,
    merged_root: u32,
}

impl MarkRows {
    pub fn new(outbox: &mut Outbox) -> Self {
        let merged_root = outbox.name("merged marks", NAME_BYTES).unwrap_or_default();
        Self { rows: BTreeMap::new(), merged_root }
    }

    pub fn write(
        &mut self,
        profile: &Profile,
        window: &Window,
        open: Option<&[Span]>,
        outbox: &mut Outbox,
    ) {
        let mut by_row = BTreeMap::<(TrackId, Option<&str>), [Vec<&Span>; 2]>::new();
        let ended = window.spans.iter().map(|&span| (0, span));
        for (list, span) in ended.chain(open.into_iter().flatten().map(|span| (1, span))) {
            // Async spans overlap, which a row cannot show. Their polls do not.
            if span.kind != SpanKind::Async {
                let frame = (span.kind == SpanKind::Frame).then(|| profile.mark_name(span.mark));
                by_row.entry((span.track, frame)).or_default()[list].push(span);
            }
        }
        let mut known = FxHashMap::default();
        for ((track, frame), [ended, open]) in by_row {
            let (thread, tid) = (profile.track(track).thread_name, profile.track(track).tid);
            let label = match frame {
                _ if tid.is_stream() => {
                    row_name(&profile.strings[thread], profile.track(track).pid.to_string())
                }
                Some(name) => row_name(name, format!("{tid} frames")),
                None => row_name(&profile.strings[thread], format!("{tid} marks")),
            };
            if self.rows.len() == MAX_ROWS && !self.rows.contains_key(&label) {
                continue;
            }
            if self.rows.len() + 1 == MAX_ROWS && !self.rows.contains_key(&label) {
                outbox.log("rprof: the marks of any further threads are left out");
            }
            let mut node_of = |span: &Span| {
                let (name, depth) = *known.entry(span.mark.index()).or_insert_with(|| {
                    let depth = profile.mark_and_outer(Some(span.mark)).take(256).count() as u32;
                    (outbox.own_name(profile.mark_name(span.mark)).unwrap_or(outbox.other), depth)
                });
                // A kernel's outer marks are those of the thread that launched it.
                let depth = if span.kind.is_on_gpu() { 1 } else { depth };
                let [start, end] = [span.start, span.end()].map(|time| time - outbox.origin());
                let (length, flags, children) = (end - start, span.flags, Vec::new());
                Node { name, depth, start, length, calls: 1, recursion: 0, flags, children }
            };
            let row = self.rows.entry(label.clone()).or_default();
            let mut trees: Vec<Node> =
                ended.iter().filter_map(|it| row.close(node_of(it))).collect();
            if trees.len() > MAX_TREES {
                trees = vec![Node::around(self.merged_root, trees)];
            }

            let now = window.start + window.length;
            let since = open.last().map_or(now, |root| root.start.max(row.last_partial));
            let is_due =
                now - since >= PATIENCE || ended.iter().any(|it| it.has(span_flag::SEND_ON_CLOSE));
            let partial = is_due.then(|| {
                row.last_partial = now;
                let mut copy = row.clone();
                open.iter().filter_map(|span| copy.close(node_of(span))).last()
            });
            let trees = trees.into_iter().map(|tree| (tree, false));
            for (tree, is_partial) in trees.chain(partial.flatten().map(|tree| (tree, true))) {
                if tree.start >= row.last_start {
                    row.last_start = tree.start;
                    outbox.tree(label.clone(), is_partial, tree.records());
                }
            }
        }
    }
}

impl Row {
    /// Returns the tree that this span completes.
    fn close(&mut self, mut node: Node) -> Option<Node> {
        if node.depth >= MAX_DEPTH.into() {
            return None;
        }
        let is_inside = |it: &Node| {
            let is_reentry = it.depth == node.depth && it.has(span_flag::REENTRY);
            it.start >= node.start && (it.depth > node.depth || is_reentry)
        };
        let first = self.waiting.iter().rposition(|it| !is_inside(it)).map_or(0, |at| at + 1);
        for inner in self.waiting.drain(first..) {
            if inner.depth == node.depth {
                node.calls = node.calls.saturating_add(inner.calls);
                node.recursion = node.recursion.max(inner.recursion + 1);
                node.children.extend(inner.children);
            } else {
                node.children.push(inner);
            }
        }
        let is_crowded = node.children.len() > MAX_RECORDS;
        node.children = merged(node.children, is_crowded);
        if node.depth == 1 && !node.has(span_flag::REENTRY) {
            self.waiting.clear();
            return Some(node);
        }
        // A span that stays open for minutes gathers more than a tree can hold.
        let siblings = self.waiting.iter().rev().take(4 * MAX_RECORDS);
        let is_sibling = |it: &&Node| it.depth == node.depth && !it.has(span_flag::REENTRY);
        if self.waiting.len().is_multiple_of(MAX_RECORDS)
            && let crowd @ MAX_RECORDS.. = siblings.take_while(is_sibling).count()
        {
            let crowd = self.waiting.split_off(self.waiting.len() - crowd);
            self.waiting.extend(merged(crowd, true));
        }
        if self.waiting.len() < 1 << 16 {
            self.waiting.push(node);
        }
        None
    }
}

/// Joins siblings of one name: all of them, or those that ask for it.
fn merged(siblings: Vec<Node>, is_forced: bool) -> Vec<Node> {
    if !is_forced && !siblings.iter().any(|it| it.has(span_flag::AGGREGATE)) {
        return siblings;
    }
    let (mut kept, mut first_named) = (Vec::<Node>::new(), FxHashMap::default());
    for node in siblings {
        let at = *first_named.entry(node.name).or_insert(kept.len());
        match kept.get_mut(at).filter(|_| is_forced || node.has(span_flag::AGGREGATE)) {
            Some(first) => {
                (first.length, first.calls) =
                    (first.length + node.length, first.calls.saturating_add(node.calls));
                first.recursion = first.recursion.max(node.recursion);
                first.children.extend(node.children);
            }
            None => kept.push(node),
        }
    }
    for node in &mut kept {
        node.children = merged(std::mem::take(&mut node.children), is_forced);
    }
    kept
}

impl Node {
    fn has(&self, flag: u8) -> bool {
        self.flags & flag != 0
    }

    fn around(name: u32, trees: Vec<Self>) -> Self {
        let start = trees.first().map_or(Nanos(0), |first| first.start);
        let length = trees.last().map_or(start, |last| last.start + last.length) - start;
        let children = merged(trees, true);
        Self { name, depth: 0, start, length, calls: 1, recursion: 0, flags: 0, children }
    }

    /// Too many are merged by name, and then the shortest become part of their parents.
    fn records(mut self) -> Vec<remotery::Sample> {
        let mut records = Vec::new();
        self.flatten(0, Nanos(0), &mut records);
        if records.len() > MAX_RECORDS {
            self.children = merged(self.children, true);
        }
        let mut shortest = Nanos(0);
        while records.len() > MAX_RECORDS {
            records.clear();
            self.flatten(0, shortest, &mut records);
            shortest = shortest + shortest + Nanos(1);
        }
        records
    }

    fn flatten(&self, depth: u8, shortest: Nanos, records: &mut Vec<remotery::Sample>) {
        let is_kept = |child: &&Self| child.length >= shortest && shortest < Nanos(u64::MAX);
        let children = || self.children.iter().filter(is_kept);
        records.push(remotery::Sample {
            name: self.name,
            colour: remotery::colour(self.name),
            depth,
            start: micros(self.start),
            length: micros(self.length),
            own_length: micros(children().fold(self.length, |rest, child| rest - child.length)),
            gpu_issue_time: 0.0,
            calls: self.calls,
            recursion: self.recursion,
        });
        children().for_each(|child| child.flatten(depth + 1, shortest, records));
    }
}
