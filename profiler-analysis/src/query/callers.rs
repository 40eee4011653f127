//! The reverse tree of a function: who calls it, who calls them, and so on.

use super::{CallTree, FunctionId, Group, Query, QueryError, Share, Tree};
use crate::model::Id;

impl Query<'_> {
    /// A node's total is the function's share that comes through that chain of callers. In a
    /// recursion, time belongs to the innermost call, so the branches add up to the root.
    pub fn callers(
        &mut self,
        name: &str,
        by: Group,
    ) -> Result<Tree<FunctionId, Share>, QueryError> {
        let tree = self.code_tree(by);
        self.callers_in(&tree, name)
    }

    /// The same, in a tree from [`Query::code_tree`].
    pub fn callers_in(
        &self,
        tree: &CallTree,
        name: &str,
    ) -> Result<Tree<FunctionId, Share>, QueryError> {
        let chosen = self.functions.find(name, tree.nodes().map(|node| tree.key(node)))?;
        let mut outside_inner_calls: Vec<_> = tree.nodes().map(|node| tree.own(node)).collect();
        let mut callers = Tree::default();
        for node in tree.nodes().rev() {
            let total = outside_inner_calls[node.index()];
            if chosen.contains(&tree.key(node)) {
                if !total.is_zero() {
                    callers.add_path(tree.keys_up_from(node), Share { own: tree.own(node), total });
                }
            } else if let Some(parent) = tree.parent(node) {
                outside_inner_calls[parent.index()] += total;
            }
        }
        Ok(callers)
    }
}
