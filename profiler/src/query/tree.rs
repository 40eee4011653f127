//! Calling-context trees.
//!
//! A node is its parent and its function, and parents come first. So every pass is a loop over
//! the nodes, and no depth can overflow the call stack.

use rustc_hash::FxHashMap;

use super::{FunctionId, FunctionKind, Functions};
use crate::model::{Id, Profile, StackId, Table, TrackId, id_type};

id_type!(NodeId);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    pub parent: Option<NodeId>,
    pub function: FunctionId,
}

#[derive(Default)]
pub struct CallTree {
    pub nodes: Table<NodeId, Node>,
    /// By node: the samples that ended there.
    own: Vec<u64>,
}

impl CallTree {
    /// The tree of each thread, under a node for the thread and one for its process's name.
    pub fn per_thread(profile: &Profile, functions: &mut Functions) -> Self {
        let mut counts = FxHashMap::<(TrackId, Option<StackId>), u64>::default();
        for sample in profile.samples() {
            *counts.entry((sample.track, sample.stack)).or_default() += 1;
        }
        let mut counts = Vec::from_iter(counts);
        counts.sort_unstable();

        let mut tree = Self::default();
        // Where each stack ends in the tree of the track that last used it.
        let mut placed: Vec<Option<(TrackId, NodeId)>> = vec![None; profile.stacks.len()];
        let mut unplaced = Vec::new();
        for of_track in counts.chunk_by(|a, b| a.0.0 == b.0.0) {
            let track = of_track[0].0.0;
            let root = tree.thread_root(profile, track, functions);
            for &((_, mut stack), count) in of_track {
                let mut node = loop {
                    let Some(id) = stack else { break root };
                    match placed[id.index()] {
                        Some((by, node)) if by == track => break node,
                        _ => unplaced.push(id),
                    }
                    stack = profile.stacks[id].caller;
                };
                while let Some(id) = unplaced.pop() {
                    for &function in functions.at_frame(profile, profile.stacks[id].frame) {
                        node = tree.child(Some(node), function);
                    }
                    placed[id.index()] = Some((track, node));
                }
                tree.own[node.index()] += count;
            }
        }
        tree
    }

    fn thread_root(&mut self, profile: &Profile, id: TrackId, functions: &mut Functions) -> NodeId {
        let track = profile.track(id);
        let thread = format!("{} ({})", profile.strings[track.thread_name], track.tid);
        let process = &profile.strings[track.process_name];
        let process = self.child(None, functions.add(process, FunctionKind::Process, None));
        self.child(Some(process), functions.add(&thread, FunctionKind::Thread, None))
    }

    fn child(&mut self, parent: Option<NodeId>, function: FunctionId) -> NodeId {
        let node = self.nodes.intern(Node { parent, function });
        self.own.resize(self.nodes.len(), 0);
        node
    }

    /// Replaces each function. A node that gets `None` gives its samples and children to its
    /// parent, and siblings that become equal are merged.
    pub fn map(&self, mut replace: impl FnMut(FunctionId) -> Option<FunctionId>) -> Self {
        let mut mapped = Self::default();
        let mut moved_to: Vec<Option<NodeId>> = Vec::with_capacity(self.nodes.len());
        for (id, node) in self.nodes.iter() {
            let parent = node.parent.and_then(|parent| moved_to[parent.index()]);
            let new = replace(node.function).map(|it| mapped.child(parent, it)).or(parent);
            if let Some(new) = new {
                mapped.own[new.index()] += self.own(id);
            }
            moved_to.push(new);
        }
        mapped
    }

    pub fn own(&self, node: NodeId) -> u64 {
        self.own[node.index()]
    }

    /// By node: its own samples and its descendants'.
    pub fn totals(&self) -> Vec<u64> {
        let mut totals = self.own.clone();
        for index in (0..totals.len()).rev() {
            if let Some(parent) = self.nodes[NodeId::from_index(index)].parent {
                totals[parent.index()] += totals[index];
            }
        }
        totals
    }

    /// Every node with its depth, parents first, and siblings in the order of `key`.
    pub fn depth_first<K: Ord>(
        &self,
        key: impl Fn(NodeId) -> K,
    ) -> impl Iterator<Item = (NodeId, usize)> {
        let parent = |node: NodeId| self.nodes[node].parent;
        let mut sorted: Vec<NodeId> = self.nodes.iter().map(|(id, _)| id).collect();
        sorted
            .sort_unstable_by(|&a, &b| parent(a).cmp(&parent(b)).then_with(|| key(a).cmp(&key(b))));
        let mut first_child = vec![u32::MAX; sorted.len()];
        for (position, &node) in sorted.iter().enumerate().rev() {
            if let Some(parent) = parent(node) {
                first_child[parent.index()] = position as u32;
            }
        }

        // For each level, the parent and the position of its next child.
        let mut open: Vec<(Option<NodeId>, usize)> = vec![(None, 0)];
        std::iter::from_fn(move || {
            loop {
                let depth = open.len().checked_sub(1)?;
                let (of, next) = &mut open[depth];
                let Some(&node) = sorted.get(*next).filter(|&&node| parent(node) == *of) else {
                    open.pop();
                    continue;
                };
                *next += 1;
                open.push((Some(node), first_child[node.index()] as usize));
                return Some((node, depth));
            }
        })
    }
}
