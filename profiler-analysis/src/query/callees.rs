//! The tree below a function: what it calls, from wherever it was called.

use rustc_hash::FxHashSet;

use super::{CallTree, FunctionId, Group, NodeId, Query, QueryError};
use crate::model::Id;

/// A root for each function that a name matches.
pub struct Callees {
    pub matched: Vec<FunctionId>,
    pub tree: CallTree,
}

impl Query<'_> {
    /// In a recursion the outermost call is the root, so the root has the function's total.
    pub fn callees(&mut self, name: &str, by: Group) -> Result<Callees, QueryError> {
        let code = self.code_tree(by);
        let matched = self.find(name, code.nodes().map(|node| code.key(node)))?;
        let (chosen, mut tree) = (FxHashSet::from_iter(&matched), CallTree::default());
        // By node: its copy under each of the roots that it is below, with that root.
        let mut copies: Vec<Box<[(FunctionId, NodeId)]>> = Vec::new();
        for node in code.nodes() {
            let (function, above) =
                (code.key(node), code.parent(node).map_or(&[][..], |it| &copies[it.index()]));
            let mut own = Vec::from_iter(
                above.iter().map(|&(root, parent)| (root, tree.child(Some(parent), function))),
            );
            if chosen.contains(&function) && above.iter().all(|it| it.0 != function) {
                own.push((function, tree.child(None, function)));
            }
            own.iter().for_each(|&(_, copy)| tree.add(copy, code.own(node)));
            copies.push(own.into());
        }
        Ok(Callees { matched, tree })
    }
}
