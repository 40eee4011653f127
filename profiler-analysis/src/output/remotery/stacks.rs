//! The rows of sampled stacks.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use rprof_remotery::viewer::{MAX_DEPTH, MAX_RECORDS, NAME_BYTES, row_name};
use rprof_remotery::{self as remotery};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Window;
use super::digest::{Digest, NameIndex};
use super::outbox::{Outbox, micros};
use crate::model::{Id, Nanos};
use crate::query::Tree;

/// Nanoseconds by the hashes of names.
type NameTree = Tree<u32, u64>;

pub struct StackRows {
    /// The threads that are not in the shared rows.
    pub own_rows: FxHashSet<Arc<[u8]>>,
    /// By [`NameIndex`]. It holds for one digest, and until more names are given out.
    pub hashes: Vec<Option<u32>>,
    root: u32,
    /// A tree must not start before the last one of its row has ended.
    row_ends: FxHashMap<Arc<[u8]>, Nanos>,
}

impl StackRows {
    pub fn new(outbox: &mut Outbox) -> Self {
        let (own_rows, hashes, row_ends) = Default::default();
        let root = outbox.name("on CPU", NAME_BYTES).unwrap_or_default();
        Self { own_rows, hashes, root, row_ends }
    }

    pub fn write(&mut self, digest: &Digest, window: &Window, outbox: &mut Outbox) {
        self.hashes.resize(digest.names.len(), None);
        let (mut trees, mut shared_time) = (BTreeMap::<Arc<[u8]>, NameTree>::new(), Nanos(0));
        for sample in &window.samples {
            let thread = &digest.threads[sample.track.index()];
            let has_row = self.own_rows.contains(&thread.row);
            let row = if has_row {
                Arc::clone(&thread.row)
            } else {
                // A row holds no more than a window's worth.
                let number = (shared_time.0 / window.length.0.max(1)).min(trees.len() as u64) + 1;
                shared_time += Nanos(sample.weight);
                row_name("other", format!("row {number}")).into()
            };
            let names = digest.path(sample.stack).chain((!has_row).then_some(thread.process));
            trees
                .entry(row)
                .or_default()
                .add_path(self.path(names, digest, outbox).into_iter(), sample.weight);
        }
        for (row, tree) in trees {
            let end = self.row_ends.entry(Arc::clone(&row)).or_default();
            *end = (window.start - outbox.origin()).max(*end);
            outbox.tree(row.to_vec(), false, lay_out(&tree, end));
        }
    }

    /// Outermost first. A run of frames without names is one `other`.
    fn path(
        &mut self,
        innermost_first: impl Iterator<Item = NameIndex>,
        digest: &Digest,
        outbox: &Outbox,
    ) -> Vec<u32> {
        let known =
            |name: NameIndex| outbox.known(&digest.names[name].text).unwrap_or(outbox.other);
        let hashes =
            innermost_first.map(|name| *self.hashes[name].get_or_insert_with(|| known(name)));
        let mut path: Vec<u32> = hashes.chain([self.root]).collect();
        path.reverse();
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
