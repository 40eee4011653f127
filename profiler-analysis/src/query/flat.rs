//! One row for each function or group.

use std::ops::AddAssign;

use rustc_hash::FxHashMap;

use super::{CallTree, FunctionId, FunctionKind, Group, Query};
use crate::model::{Cost, Id};

/// What was spent in something itself, and with all that it called.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Share {
    pub own: Cost,
    pub total: Cost,
}

impl AddAssign for Share {
    fn add_assign(&mut self, other: Self) {
        self.own += other.own;
        self.total += other.total;
    }
}

impl Query<'_> {
    /// All threads as one tree of code, in which a function is the same whether inlined or not.
    pub fn code_tree(&mut self, by: Group) -> CallTree {
        let tree = self.grouped_tree(false, by);
        let functions = &mut self.functions;
        tree.map(|node, _| match functions.get(tree.key(node)).kind {
            FunctionKind::Process if by != Group::Process => None,
            FunctionKind::Waker => None,
            _ => Some(functions.not_inlined(tree.key(node))),
        })
    }

    /// A recursive function's time counts once in its total.
    pub fn flat(&mut self, by: Group) -> Vec<(FunctionId, Share)> {
        flatten(&self.code_tree(by))
    }

    /// The same, with namesakes in different modules as one.
    pub fn flat_by_name(&mut self, by: Group) -> Vec<(String, Share)> {
        let (tree, functions) = (self.code_tree(by), &mut self.functions);
        let rows = flatten(&tree.map(|node, _| Some(functions.name_alone(tree.key(node)))));
        rows.into_iter().map(|(id, share)| (functions.name(id).to_owned(), share)).collect()
    }
}

fn flatten(tree: &CallTree) -> Vec<(FunctionId, Share)> {
    let totals = tree.totals();
    let mut rows = FxHashMap::<FunctionId, (Share, u32)>::default();
    let mut path: Vec<FunctionId> = Vec::new();
    for (node, depth) in tree.depth_first(|_| ()) {
        for left in path.drain(depth as usize..) {
            rows.entry(left).and_modify(|(_, on_path)| *on_path -= 1);
        }
        let (share, on_path) = rows.entry(tree.key(node)).or_default();
        share.own += tree.own(node);
        if *on_path == 0 {
            share.total += totals[node.index()];
        }
        *on_path += 1;
        path.push(tree.key(node));
    }
    rows.into_iter().map(|(function, (share, _))| (function, share)).collect()
}
