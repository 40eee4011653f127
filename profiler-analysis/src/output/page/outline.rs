//! A tree that is indexed once, so that each zoom or search sends only what can be seen.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use serde_json::{Value, json};

use crate::model::{Calls, CodeKind, Cost, Id};
use crate::output::report::module_name;
use crate::query::{
    CallTree, FunctionId, FunctionKind, Group, NodeId, Query, QueryError, Weight, short_name,
};
use crate::text::printable;

/// For each part of the resolution. The widest nodes are sent first.
const NODES_PER_PART: u64 = 4;
/// Of a node that is open in the call tree, however small they are.
const MAX_CHILDREN: usize = 200;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TreeKind {
    TopDown,
    Inverted,
    Callers(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TreeShape {
    pub kind: TreeKind,
    pub by: Group,
    pub threads: bool,
}

/// Which nodes to send. A node goes by a hash of its path, which outlasts any one tree.
pub struct Detail {
    pub weight: Weight,
    pub zoom: Option<u64>,
    /// Nodes under one part in this many of the zoomed node are left out.
    pub resolution: u64,
    /// Those under one part in this many have no room for a label, and get no short name.
    pub label_resolution: u64,
    pub open: FxHashSet<u64>,
    pub search: String,
}

struct Label {
    name: String,
    kind: FunctionKind,
    module: Option<String>,
}

pub struct Outline {
    tree: CallTree,
    labels: FxHashMap<FunctionId, Label>,
    calls: FxHashMap<NodeId, Calls>,
    /// These two are by node.
    totals: Vec<Cost>,
    paths: Vec<u64>,
    /// All nodes in the order of their parents, and where the children of each [`slot`] begin.
    by_parent: Vec<NodeId>,
    first_child: Vec<u32>,
    whole: Cost,
    has_cpu_time: bool,
    basis: Value,
}

fn slot(parent: Option<NodeId>) -> usize {
    parent.map_or(0, |node| node.index() + 1)
}

impl Outline {
    pub fn new(query: &mut Query, shape: &TreeShape) -> Result<Self, QueryError> {
        if let TreeKind::Callers(name) = &shape.kind {
            let code = query.code_tree(shape.by);
            return Self::of_callers(query, &code, name);
        }
        let mut tree = query.grouped_tree(shape.threads, shape.by);
        Ok(match shape.kind {
            TreeKind::TopDown if !shape.by.is_of_threads() => {
                let calls = query.calls_in(&mut tree, shape.threads);
                Self { calls, ..Self::index(query, tree) }
            }
            TreeKind::Inverted => Self::index(query, tree.reversed()),
            _ => Self::index(query, tree),
        })
    }

    pub fn of_callers(query: &Query, code: &CallTree, name: &str) -> Result<Self, QueryError> {
        let (callers, mut tree) = (query.callers_in(code, name)?, CallTree::default());
        tree.graft(&callers, |node, _| Some(callers.key(node)), |share| share.total);
        Ok(Self::index(query, tree))
    }

    fn index(query: &Query, tree: CallTree) -> Self {
        let mut labels = FxHashMap::default();
        let mut hashes = FxHashMap::default();
        let mut paths: Vec<u64> = Vec::new();
        let mut first_child = vec![0_u32; tree.nodes().count() + 2];
        for node in tree.nodes() {
            let function = tree.key(node);
            let own = *hashes.entry(function).or_insert_with(|| {
                let name = query.functions.name(function).to_owned();
                let module = module_name(query, function).map(str::to_owned);
                let kind = query.functions.get(function).kind;
                let hash = FxBuildHasher.hash_one((&name, kind, &module));
                labels.insert(function, Label { name, kind, module });
                hash
            });
            let above = tree.parent(node).map_or(0, |parent| paths[parent.index()]);
            paths.push(mix(above, own));
            first_child[slot(tree.parent(node))] += 1;
        }
        for index in 1..first_child.len() {
            first_child[index] += first_child[index - 1];
        }
        let mut by_parent: Vec<NodeId> = tree.nodes().collect();
        for node in tree.nodes().rev() {
            let end = &mut first_child[slot(tree.parent(node))];
            *end -= 1;
            by_parent[*end as usize] = node;
        }
        Self {
            totals: tree.totals(),
            whole: query.costs.iter().map(|it| it.cost).sum(),
            has_cpu_time: query.profile.info.has_cpu_time,
            basis: super::basis(query),
            calls: FxHashMap::default(),
            tree,
            labels,
            paths,
            by_parent,
            first_child,
        }
    }

    fn children(&self, parent: Option<NodeId>) -> &[NodeId] {
        let [start, end] = [0, 1].map(|next| self.first_child[slot(parent) + next] as usize);
        &self.by_parent[start..end]
    }

    /// Nanoseconds, or a count where the profile has no times.
    fn value(&self, weight: Weight, cost: Cost) -> u64 {
        weight.amount(cost, self.has_cpu_time)
    }

    /// Parents come before their children. Also returns the value of the zoomed node.
    fn choose(&self, detail: &Detail) -> (Vec<NodeId>, u64) {
        let total = |node: NodeId| self.value(detail.weight, self.totals[node.index()]);
        let find = |path| self.paths.iter().position(|&it| it == path).map(NodeId::from_index);
        let zoom = detail.zoom.and_then(find);
        let mut chosen: Vec<NodeId> =
            std::iter::successors(zoom, |&node| self.tree.parent(node)).collect();
        chosen.reverse();

        let roots = || self.children(None).iter().fold(0, |sum, &it| total(it).saturating_add(sum));
        let width = zoom.map_or_else(roots, total);
        let least = (width / detail.resolution).max(1);
        let mut waiting = BinaryHeap::new();
        let mut parent = zoom;
        let for_graph = detail.resolution.saturating_mul(NODES_PER_PART) as usize;
        let most = for_graph.saturating_add(chosen.len() + MAX_CHILDREN * detail.open.len());
        while chosen.len() < most {
            let is_open = parent.is_none_or(|it| detail.open.contains(&self.paths[it.index()]));
            let mut children: Vec<(u64, NodeId)> = (self.children(parent).iter())
                .map(|&node| (total(node), node))
                .filter(|&(total, node)| {
                    total >= least || is_open && total > 0 || self.calls.contains_key(&node)
                })
                .collect();
            children.sort_unstable_by_key(|&child| Reverse(child));
            let kept = children.partition_point(|&(total, _)| total >= least).max(MAX_CHILDREN);
            waiting.extend(children.into_iter().take(kept).map(|child| (is_open, child)));
            let Some((_, (_, next))) = waiting.pop() else { break };
            chosen.push(next);
            parent = Some(next);
        }
        (chosen, width)
    }

    /// What is in or under a function whose name holds `search`.
    fn matched(&self, search: &str) -> Cost {
        let search = search.to_lowercase();
        let is_match = |(_, label): &(_, &Label)| label.name.to_lowercase().contains(&search);
        let functions: FxHashSet<_> = self.labels.iter().filter(is_match).map(|it| *it.0).collect();
        let (mut sum, mut is_under) = (Cost::default(), vec![false; self.paths.len() + 1]);
        for node in self.tree.nodes() {
            let is_counted = is_under[slot(self.tree.parent(node))];
            is_under[slot(Some(node))] = is_counted || functions.contains(&self.tree.key(node));
            if is_under[slot(Some(node))] && !is_counted {
                sum += self.totals[node.index()];
            }
        }
        sum
    }

    pub fn describe(&self, detail: &Detail) -> Value {
        let value = |cost| self.value(detail.weight, cost);
        let (mut labels, mut label_at) = (Vec::new(), FxHashMap::default());
        let mut position = FxHashMap::<NodeId, usize>::default();
        let mut nodes = Vec::new();
        let (chosen, width) = self.choose(detail);
        for node in chosen {
            let (path, total) = (self.paths[node.index()], self.totals[node.index()]);
            let label = *label_at.entry(self.tree.key(node)).or_insert_with_key(|function| {
                let Label { name, kind, module } = &self.labels[function];
                let (name, module) = (&*printable(name), module.as_deref().map(printable));
                let has_room = value(total) >= width / detail.label_resolution;
                let is_code = matches!(kind, FunctionKind::Code(_));
                let short = (is_code && has_room).then(|| short_name(name));
                let short = short.filter(|short| short != name);
                labels.push(json!([name, kind_name(*kind), module, short]));
                labels.len() - 1
            });
            let parent = self.tree.parent(node).map_or(-1, |it| position[&it] as i64);
            let calls = self.calls.get(&node).map(|it| [it.count, it.wall.0]);
            position.insert(node, nodes.len());
            nodes.push(json!([
                format!("{path:x}"),
                parent,
                label,
                value(total),
                value(self.tree.own(node)),
                total.samples,
                if matches!(detail.weight, Weight::Cpu | Weight::Gpu) {
                    0
                } else {
                    total.off_cpu().0
                },
                calls,
            ]));
        }
        let roots: Cost = self.children(None).iter().map(|it| self.totals[it.index()]).sum();
        let search = Some(&detail.search).filter(|it| !it.is_empty());
        json!({
            "basis": self.basis,
            "isTime": self.has_cpu_time || detail.weight != Weight::Cpu,
            "whole": value(self.whole),
            "total": value(roots),
            "matched": search.map(|search| value(self.matched(search))),
            "labels": labels,
            "nodes": nodes,
        })
    }
}

/// 56 bits, which keeps URLs short. The finaliser is SplitMix64's.
fn mix(above: u64, own: u64) -> u64 {
    let hash = above.wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ own;
    let hash = (hash ^ hash >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    (hash ^ hash >> 27).wrapping_mul(0x94d0_49bb_1331_11eb) >> 8
}

fn kind_name(kind: FunctionKind) -> &'static str {
    match kind {
        FunctionKind::Container | FunctionKind::Process => "process",
        FunctionKind::Thread => "thread",
        FunctionKind::Truncation => "cut",
        FunctionKind::Waker => "waker",
        FunctionKind::Mark => "mark",
        FunctionKind::Code(CodeKind::Native) => "native",
        FunctionKind::Code(CodeKind::Inlined) => "inlined",
        FunctionKind::Code(CodeKind::Kernel) => "kernel",
        FunctionKind::Code(CodeKind::Jit) => "jit",
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{any_profile, seeded};

    fn everything() -> Detail {
        let (open, search) = Default::default();
        Detail {
            weight: Weight::Wall,
            zoom: None,
            resolution: u64::MAX,
            label_resolution: 1,
            open,
            search,
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn own_values_add_up_and_every_node_can_be_zoomed(profile in any_profile(), inverted: bool) {
            let kind = if inverted { TreeKind::Inverted } else { TreeKind::TopDown };
            let shape = TreeShape { kind, by: Group::Function, threads: true };
            let outline = Outline::new(&mut Query::new(&profile), &shape).unwrap();
            let reply = outline.describe(&everything());
            let nodes = reply["nodes"].as_array().unwrap();
            let own: u64 = nodes.iter().map(|node| node[4].as_u64().unwrap()).sum();
            prop_assert_eq!(json!(own), reply["whole"].clone());
            for node in nodes {
                let zoom = u64::from_str_radix(node[0].as_str().unwrap(), 16).ok();
                let zoomed = outline.describe(&Detail { zoom, resolution: 1, ..everything() });
                let has_it = |it: &Value| it[0] == node[0] && it[3] == node[3];
                prop_assert!(zoomed["nodes"].as_array().unwrap().iter().any(has_it));
            }
        }

        #[test]
        fn a_search_counts_recursion_once(profile in any_profile()) {
            let mut query = Query::new(&profile);
            let shape = TreeShape { kind: TreeKind::TopDown, by: Group::Function, threads: false };
            let matched = Outline::new(&mut query, &shape).unwrap().matched("B::STEP");
            let flat = query.flat_by_name(Group::Function);
            let step = flat.iter().find(|(name, _)| name == "a::B::step");
            prop_assert_eq!(matched, step.map_or(Cost::default(), |(_, share)| share.total));
        }
    }
}
