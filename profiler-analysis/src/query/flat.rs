//! One row for each function or group.

use std::ops::AddAssign;

use rustc_hash::FxHashMap;

use super::{CallTree, FunctionId, FunctionKind, Group, Query};
use crate::model::Cost;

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
        let mut rows = flatten(&self.code_tree(by));
        self.restore_totals(&mut rows);
        rows
    }

    /// The same, with the functions that have one unique label as one.
    pub fn flat_by_label(&mut self, by: Group) -> Vec<(FunctionId, Share)> {
        let tree = self.code_tree(by);
        let (mut known, mut by_label) = (FxHashMap::default(), FxHashMap::default());
        let mut first = |id| *by_label.entry(self.unique_label(id)).or_insert(id);
        let mut rows =
            flatten(&tree.map(|node, _| {
                Some(*known.entry(tree.key(node)).or_insert_with_key(|&id| first(id)))
            }));
        self.restore_totals(&mut rows);
        rows
    }
}

/// Only the calls on one path have totals at a time, since a total for each node takes much room.
fn flatten(tree: &CallTree) -> Vec<(FunctionId, Share)> {
    let (mut rows, mut row_of) = (Vec::<(FunctionId, Share)>::new(), FxHashMap::default());
    // By row: how many of its calls are open.
    let mut open_calls: Vec<u32> = Vec::new();
    // The open calls, each with its row and its total so far.
    let mut path: Vec<(usize, Cost)> = Vec::new();
    for next in tree.depth_first(|_| ()).into_iter().map(Some).chain([None]) {
        while path.len() > next.map_or(0, |(_, depth)| depth as usize)
            && let Some((row, total)) = path.pop()
        {
            open_calls[row] -= 1;
            if open_calls[row] == 0 {
                rows[row].1.total += total;
            }
            path.last_mut().into_iter().for_each(|(_, callers)| *callers += total);
        }
        let Some((node, _)) = next else { break };
        let row = *row_of.entry(tree.key(node)).or_insert_with(|| {
            rows.push((tree.key(node), Share::default()));
            open_calls.push(0);
            rows.len() - 1
        });
        if tree.has_own(node) {
            rows[row].1.own += tree.own(node);
        }
        open_calls[row] += 1;
        path.push((row, tree.own(node)));
    }
    rows
}
