//! The reverse tree of a function: who calls it, who calls them, and so on.

use rustc_hash::FxHashSet;

use super::{CallTree, FunctionId, Group, NodeId, Query, QueryError, Share, Tree};
use crate::model::Id;

/// A root for each function that a name matches.
pub struct Callers {
    pub matched: Vec<FunctionId>,
    pub tree: Tree<FunctionId, Share>,
}

impl Query<'_> {
    /// A node's total is the function's share that comes through that chain of callers. In a
    /// recursion, time belongs to the innermost call, so the branches add up to the root.
    pub fn callers(&mut self, name: &str, by: Group) -> Result<Callers, QueryError> {
        let tree = self.code_tree(by);
        self.callers_in(&tree, name)
    }

    /// The same, in a tree from [`Query::code_tree`].
    pub fn callers_in(&self, code: &CallTree, name: &str) -> Result<Callers, QueryError> {
        let matched = self.find(name, code.nodes().map(|node| code.key(node)))?;
        let chosen = FxHashSet::from_iter(matched.iter().copied());
        // The calls of those functions alone, and for each node the innermost that it is in.
        let mut calls = Tree::<NodeId, _>::default();
        let mut inside: Vec<Option<NodeId>> = Vec::new();
        for node in code.nodes() {
            let outer = code.parent(node).and_then(|it| inside[it.index()]);
            let call = if chosen.contains(&code.key(node)) {
                Some(calls.child(outer, node))
            } else {
                outer
            };
            call.filter(|_| code.has_own(node))
                .into_iter()
                .for_each(|it| calls.add(it, code.own(node)));
            inside.push(call);
        }

        // Only a function's own inner calls take time from it, so it has one total however it is found.
        let (totals, function) = (calls.totals(), |call| code.key(calls.key(call)));
        let mut shares = totals.clone();
        for call in calls.nodes() {
            let mut outer = std::iter::successors(calls.parent(call), |&it| calls.parent(it));
            if let Some(same) = outer.find(|&it| function(it) == function(call)) {
                shares[same.index()] = shares[same.index()] - totals[call.index()];
            }
        }
        let mut tree = Tree::default();
        for call in calls.nodes().filter(|it| !shares[it.index()].is_zero()) {
            let (node, total) = (calls.key(call), shares[call.index()]);
            tree.add_path(code.keys_up_from(node), Share { own: code.own(node), total });
        }
        Ok(Callers { matched, tree })
    }
}
