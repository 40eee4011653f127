//! The rows of sampled stacks.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rprof_remotery::viewer::{MAX_DEPTH, MAX_RECORDS, NAME_BYTES, row_name};
use rprof_remotery::{self as remotery};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Window;
use super::outbox::{Outbox, micros};
use crate::model::{Id, Nanos, Profile, Sample, TrackId};
use crate::query::{FunctionId, Query, Tree, short_name};

/// Nanoseconds by the hashes of names.
type NameTree = Tree<u32, u64>;

pub fn row_of(profile: &Profile, track: TrackId) -> Vec<u8> {
    let track = profile.track(track);
    row_name(&profile.strings[track.thread_name], track.tid)
}

pub struct StackRows {
    /// The threads that are not in the shared rows.
    pub own_rows: FxHashSet<Vec<u8>>,
    /// Holds for one query, and until more names are given out.
    pub hashes: FxHashMap<FunctionId, u32>,
    root: u32,
    /// A tree must not start before the last one of its row has ended.
    row_ends: FxHashMap<Vec<u8>, Nanos>,
}

impl StackRows {
    pub fn new(outbox: &mut Outbox) -> Self {
        let (own_rows, hashes, row_ends) = Default::default();
        let root = outbox.name("on CPU", NAME_BYTES).unwrap_or_default();
        Self { own_rows, hashes, root, row_ends }
    }

    pub fn write(&mut self, query: &mut Query, window: &Window, outbox: &mut Outbox) {
        let profile = query.profile;
        let mut rows = FxHashMap::<TrackId, Option<Vec<u8>>>::default();
        let (mut trees, mut shared_time) = (BTreeMap::<Vec<u8>, NameTree>::new(), Nanos(0));
        for sample in &window.samples {
            let own_row = rows.entry(sample.track).or_insert_with(|| {
                Some(row_of(profile, sample.track)).filter(|row| self.own_rows.contains(row))
            });
            let path = self.path(query, sample, own_row.is_none(), outbox);
            let row = own_row.clone().unwrap_or_else(|| {
                // A row holds no more than a window's worth.
                let number = (shared_time.0 / window.length.0.max(1)).min(trees.len() as u64) + 1;
                shared_time += sample.weight;
                row_name("other", format!("row {number}"))
            });
            trees.entry(row).or_default().add_path(path.into_iter(), sample.weight.0);
        }
        for (row, tree) in trees {
            let end = self.row_ends.entry(row.clone()).or_default();
            *end = (window.start - outbox.origin()).max(*end);
            outbox.tree(row, false, lay_out(&tree, end));
        }
    }

    /// Outermost first. A run of frames without names is one `other`.
    fn path(
        &mut self,
        query: &mut Query,
        sample: &Sample,
        is_shared: bool,
        outbox: &Outbox,
    ) -> Vec<u32> {
        let process = &query.profile.strings[query.profile.track(sample.track).process_name];
        let mut path = vec![self.root];
        path.extend(is_shared.then(|| outbox.known(process)).flatten());
        for function in query.functions_of(sample.stack) {
            let known = || outbox.known(&short_name(query.functions.name(function)));
            path.push(
                *self.hashes.entry(function).or_insert_with(|| known().unwrap_or(outbox.other)),
            );
        }
        path.dedup_by(|a, b| a == b && *a == outbox.other);
        // The middle of a stack that is too deep says least.
        let half = usize::from(MAX_DEPTH) / 2;
        if path.len() > 2 * half + 1 {
            path.splice(half..path.len() - half, [outbox.other]);
        }
        path
    }
}

/// From `clock` on, which it moves to the tree's end. The narrowest nodes become part of their
/// parents until the rest fit.
fn lay_out(tree: &NameTree, clock: &mut Nanos) -> Vec<remotery::Sample> {
    let totals = tree.totals();
    // Of equals, parents come first, so what is kept is still a tree.
    let mut ranked: Vec<_> = tree.nodes().collect();
    ranked.sort_by_key(|node| Reverse(totals[node.index()]));
    ranked.truncate(MAX_RECORDS);
    ranked.sort();
    let tree = tree.map(|node, _| ranked.binary_search(&node).is_ok().then(|| tree.key(node)));

    // Own time goes first, because the viewer takes a tree to end where its last record does.
    let totals = tree.totals();
    let place = |(node, depth): (_, u32)| {
        let (name, start) = (tree.key(node), *clock);
        *clock += Nanos(tree.own(node));
        remotery::Sample {
            name,
            colour: remotery::colour(name),
            depth: depth as u8,
            start: micros(start),
            length: micros(Nanos(totals[node.index()])),
            own_length: micros(Nanos(tree.own(node))),
            // The format has no way to say that calls were not counted.
            calls: 1,
            ..Default::default()
        }
    };
    tree.depth_first(|node| tree.key(node)).into_iter().map(place).collect()
}
