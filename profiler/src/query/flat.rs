use rustc_hash::FxHashMap;

use super::{CallTree, Function, FunctionId, FunctionKind, Functions};
use crate::model::Id;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FlatRow {
    pub function: FunctionId,
    pub own: u64,
    /// A recursive function's samples are counted once.
    pub total: u64,
}

/// One row for each function, inlined or not, with the most samples of its own first.
pub fn flat_profile(tree: &CallTree, functions: &mut Functions) -> Vec<FlatRow> {
    let tree = tree.map(|id| match functions.get(id) {
        inlined @ Function { kind: FunctionKind::Inlined, .. } => {
            Some(functions.intern(Function { kind: FunctionKind::Native, ..inlined }))
        }
        other => other.kind.is_code().then_some(id),
    });
    let totals = tree.totals();
    let mut rows = FxHashMap::<FunctionId, (FlatRow, u32)>::default();
    let mut path: Vec<FunctionId> = Vec::new();
    for (node, depth) in tree.depth_first(|_| ()) {
        for left in path.drain(depth..) {
            rows.entry(left).and_modify(|(_, on_path)| *on_path -= 1);
        }
        let function = tree.nodes[node].function;
        let (row, on_path) =
            rows.entry(function).or_insert((FlatRow { function, own: 0, total: 0 }, 0));
        row.own += tree.own(node);
        if *on_path == 0 {
            row.total += totals[node.index()];
        }
        *on_path += 1;
        path.push(function);
    }
    let mut rows: Vec<FlatRow> = rows.into_values().map(|(row, _)| row).collect();
    rows.sort_by_key(|row| (std::cmp::Reverse((row.own, row.total)), functions.name(row.function)));
    rows
}
