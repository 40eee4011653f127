//! A tree of keys, with a value at the nodes where paths end.
//!
//! A node is its parent and its key, and parents come first. So every pass is a loop over the
//! nodes, and no depth can overflow the call stack. With four-byte keys a node takes 16 bytes; only
//! those that have a value of their own, or an elder sibling, take more.

use std::hash::Hash;
use std::ops::AddAssign;

use rustc_hash::FxHashMap;

use crate::model::{Id, id_type};

id_type!(NodeId);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Node<K> {
    parent: Option<NodeId>,
    key: K,
}

pub struct Tree<K, V> {
    nodes: Vec<Node<K>>,
    /// By node. Most nodes have one child at most, which is then found without hashing.
    first_child: Vec<Option<NodeId>>,
    /// The roots, and all children but the first.
    others: FxHashMap<Node<K>, NodeId>,
    /// By node: its place in `values`, whose first entry is zero and shared.
    value_at: Vec<u32>,
    values: Vec<V>,
}

impl<K, V: Default> Default for Tree<K, V> {
    fn default() -> Self {
        let (nodes, first_child, others, value_at) = Default::default();
        Self { nodes, first_child, others, value_at, values: vec![V::default()] }
    }
}

impl<K: Copy + Eq + Hash, V: Copy + Default + PartialEq + AddAssign> Tree<K, V> {
    pub fn with_capacity(nodes: usize) -> Self {
        let mut tree = Self::default();
        tree.nodes.reserve(nodes);
        tree.first_child.reserve(nodes);
        tree.value_at.reserve(nodes);
        tree
    }

    /// Parents first.
    pub fn nodes(&self) -> impl DoubleEndedIterator<Item = NodeId> + use<K, V> {
        (0..self.nodes.len()).map(NodeId::from_index)
    }

    pub fn key(&self, node: NodeId) -> K {
        self.nodes[node.index()].key
    }

    pub fn parent(&self, node: NodeId) -> Option<NodeId> {
        self.nodes[node.index()].parent
    }

    /// The keys from `node` up to its root.
    pub fn keys_up_from(&self, node: NodeId) -> impl Iterator<Item = K> {
        std::iter::successors(Some(node), |&node| self.parent(node)).map(|node| self.key(node))
    }

    pub fn own(&self, node: NodeId) -> V {
        self.values[self.value_at[node.index()] as usize]
    }

    /// Most nodes have no value, and this is quicker than a look at it.
    pub fn has_own(&self, node: NodeId) -> bool {
        self.value_at[node.index()] != 0
    }

    pub fn find(&self, parent: Option<NodeId>, key: K) -> Option<NodeId> {
        if let Some(parent) = parent {
            let first = self.first_child[parent.index()]?;
            if self.key(first) == key {
                return Some(first);
            }
        }
        self.others.get(&Node { parent, key }).copied()
    }

    pub fn child(&mut self, parent: Option<NodeId>, key: K) -> NodeId {
        if let Some(known) = self.find(parent, key) {
            return known;
        }
        let node = NodeId::from_index(self.nodes.len());
        match parent.map(|it| &mut self.first_child[it.index()]) {
            Some(first @ None) => *first = Some(node),
            _ => _ = self.others.insert(Node { parent, key }, node),
        }
        self.nodes.push(Node { parent, key });
        self.first_child.push(None);
        self.value_at.push(0);
        node
    }

    pub fn add(&mut self, node: NodeId, value: V) {
        match self.value_at[node.index()] {
            0 if value == V::default() => {}
            0 => {
                self.value_at[node.index()] = self.values.len() as u32;
                self.values.push(value);
            }
            at => self.values[at as usize] += value,
        }
    }

    pub fn add_path(&mut self, keys: impl Iterator<Item = K>, value: V) {
        if let Some(end) = keys.fold(None, |parent, key| Some(self.child(parent, key))) {
            self.add(end, value);
        }
    }

    /// Merges another tree into this one. `rekey` is given a node's key and that of its parent
    /// here. A node that gets `None` leaves its value and its children to that parent.
    pub fn graft<L: Copy + Eq + Hash, W: Copy + Default + PartialEq + AddAssign>(
        &mut self,
        other: &Tree<L, W>,
        mut rekey: impl FnMut(NodeId, Option<K>) -> Option<K>,
        revalue: impl Fn(W) -> V,
    ) {
        let mut moved_to: Vec<Option<NodeId>> = Vec::with_capacity(other.nodes.len());
        for node in other.nodes() {
            let parent = other.parent(node).and_then(|parent| moved_to[parent.index()]);
            let key = rekey(node, parent.map(|parent| self.key(parent)));
            let new = key.map(|key| self.child(parent, key)).or(parent);
            if let Some(new) = new.filter(|_| other.has_own(node)) {
                self.add(new, revalue(other.own(node)));
            }
            moved_to.push(new);
        }
    }

    /// A copy with other keys, as [`Tree::graft`] makes it.
    pub fn map(&self, rekey: impl FnMut(NodeId, Option<K>) -> Option<K>) -> Self {
        let mut mapped = Self::default();
        mapped.graft(self, rekey, |value| value);
        mapped
    }

    /// The same paths, each from its end back to its root.
    pub fn reversed(&self) -> Self {
        let mut reversed = Self::default();
        for node in self.nodes().filter(|&node| self.has_own(node)) {
            reversed.add_path(self.keys_up_from(node), self.own(node));
        }
        reversed
    }

    /// By node: its own value and its descendants'.
    pub fn totals(&self) -> Vec<V> {
        self.totals_of(|value| *value)
    }

    /// The same for a part of each value, which takes less room.
    pub fn totals_of<T: Copy + AddAssign>(&self, part: impl Fn(&V) -> T) -> Vec<T> {
        let parts = Vec::from_iter(self.values.iter().map(part));
        let mut totals = Vec::from_iter(self.value_at.iter().map(|&at| parts[at as usize]));
        for node in self.nodes().rev() {
            if let Some(parent) = self.parent(node) {
                let total = totals[node.index()];
                totals[parent.index()] += total;
            }
        }
        totals
    }

    /// Every node with its depth, parents first, and siblings in the order of `rank`.
    pub fn depth_first<R: Ord>(&self, rank: impl Fn(NodeId) -> R) -> Vec<(NodeId, u32)> {
        let mut sorted: Vec<NodeId> = self.nodes().collect();
        sorted.sort_by_key(|&node| self.parent(node));
        let mut first_child = vec![u32::MAX; sorted.len()];
        let mut position = 0;
        for siblings in sorted.chunk_by_mut(|&a, &b| self.parent(a) == self.parent(b)) {
            siblings.sort_by_key(|&node| rank(node));
            if let Some(parent) = self.parent(siblings[0]) {
                first_child[parent.index()] = position;
            }
            position += siblings.len() as u32;
        }

        let mut order = Vec::with_capacity(sorted.len());
        // For each level, the parent and the position of its next child.
        let mut open: Vec<(Option<NodeId>, usize)> = vec![(None, 0)];
        while let Some((parent, next)) = open.pop() {
            if let Some(&node) = sorted.get(next).filter(|&&node| self.parent(node) == parent) {
                order.push((node, open.len() as u32));
                open.extend([(parent, next + 1), (Some(node), first_child[node.index()] as usize)]);
            }
        }
        order
    }
}
