//! A tree that is indexed once, so that each zoom or search sends only what can be seen.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::hash::BuildHasher;
use std::num::Saturating;

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use serde_json::{Value, json};

use super::baseline::Baseline;
use crate::model::{Calls, CodeKind, Cost, Id, Measure, Measures, Unit, mix};
use crate::output::report::matched_in_words;
use crate::query::diff::{DiffError, Scale};
use crate::query::{
    CallTree, FunctionId, FunctionKind, Group, NodeId, Query, QueryError, abbreviated_apart,
    match_functions, short_name,
};
use crate::text::printable;

/// For each part of the resolution. The widest nodes are sent first.
const NODES_PER_PART: u64 = 4;
/// So many nodes that are as wide as their parents count as one. They add depth and no detail.
const CHAIN_NODES_PER_NODE: usize = 8;
/// A node this deep must be twice as wide as a root to be sent as early. So width comes before depth.
const DEPTH_OF_DOUBLING: u64 = 32;
/// Of the nodes that match a search, those sent however small they are.
const MAX_MATCHES: usize = 100;
/// Of a node that is open in the call tree, however small they are.
const MAX_CHILDREN: usize = 200;
/// Of a name in a row of the call tree.
const ROW_CHARS: usize = 90;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TreeKind {
    TopDown,
    Inverted,
    Callers(String),
    Callees(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TreeShape {
    pub kind: TreeKind,
    pub by: Group,
    pub threads: bool,
}

/// Which nodes to send. A node goes by a hash of its path, which outlasts any one tree.
pub struct Detail {
    pub weight: Measure,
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
    /// What follows the name, where that alone does not tell the function from others.
    place: String,
    /// What `function=` takes, if that is not the name with its place.
    unique: Option<String>,
    kind: FunctionKind,
    module: Option<String>,
}

pub struct Outline {
    tree: CallTree,
    labels: FxHashMap<FunctionId, Label>,
    calls: FxHashMap<NodeId, Calls>,
    baseline: Option<Baseline>,
    /// By measure and then by node. Each is worked out when it is first asked for.
    totals: Vec<OnceCell<Vec<Saturating<u64>>>>,
    /// By node.
    paths: Vec<u64>,
    /// All nodes in the order of their parents, and where the children of each [`slot`] begin.
    by_parent: Vec<NodeId>,
    first_child: Vec<u32>,
    whole: Cost,
    measures: Measures,
    basis: Value,
}

struct Chosen {
    nodes: Vec<NodeId>,
    /// The value of the zoomed node.
    width: u64,
    /// There was no room for all that is wide enough to be read.
    is_cut: bool,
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
        if let TreeKind::Callees(name) = &shape.kind {
            let callees = query.callees(name, shape.by)?;
            return Ok(Self::index(query, callees.tree));
        }
        let mut tree = query.grouped_tree(shape.threads, shape.by);
        Ok(match shape.kind {
            TreeKind::TopDown if !shape.by.is_of_threads() && !query.is_focused() => {
                let calls = query.calls_in(&mut tree, shape.threads);
                Self { calls, ..Self::index(query, tree) }
            }
            TreeKind::Inverted => Self::index(query, tree.reversed()),
            _ => Self::index(query, tree),
        })
    }

    /// The second query's tree, in which each node also has what the first had there.
    pub fn compared(
        queries: &mut [Query; 2],
        shape: &TreeShape,
        per_second: Option<bool>,
    ) -> Result<Self, DiffError> {
        let scale = Scale::of(queries, None, per_second)?;
        match_functions(queries);
        let trees = queries.each_mut().map(|query| {
            let tree = query.grouped_tree(shape.threads, shape.by);
            if shape.kind == TreeKind::Inverted { tree.reversed() } else { tree }
        });
        let baseline = Baseline::new(queries, &trees, &scale);
        let [_, tree] = trees;
        Ok(Self { baseline: Some(baseline), ..Self::index(&mut queries[1], tree) })
    }

    fn of_callers(query: &mut Query, code: &CallTree, name: &str) -> Result<Self, QueryError> {
        let (callers, mut tree) = (query.callers_in(code, name)?, CallTree::default());
        tree.graft(&callers.tree, |node, _| Some(callers.tree.key(node)), |share| share.total);
        let matched =
            Vec::from_iter(callers.matched.iter().map(|&id| query.unique_label(id).into()));
        let mut outline = Self::index(query, tree);
        outline.basis["matched"] =
            json!(matched_in_words(name, &matched).as_deref().map(printable));
        Ok(outline)
    }

    fn index(query: &mut Query, tree: CallTree) -> Self {
        let functions = query.function_count().min(tree.nodes().count());
        let mut labels = FxHashMap::with_capacity_and_hasher(functions, FxBuildHasher);
        let mut hashes = FxHashMap::with_capacity_and_hasher(functions, FxBuildHasher);
        let mut paths: Vec<u64> = Vec::with_capacity(tree.nodes().count());
        let mut first_child = vec![0_u32; tree.nodes().count() + 2];
        for node in tree.nodes() {
            let function = tree.key(node);
            let own = *hashes.entry(function).or_insert_with(|| {
                let (name, label) = (query.functions.name(function), query.label(function));
                let module = query.module_name(function).map(str::to_owned);
                let (kind, file) = (
                    query.functions.get(function).kind,
                    query.functions.defining_file(query.profile, function),
                );
                let hash = FxBuildHasher.hash_one((name, kind, &module, file));
                let unique =
                    Some(query.unique_label(function)).filter(|it| *it != label).map(Into::into);
                let place = label.strip_prefix(name).unwrap_or_default().into();
                labels.insert(function, Label { name: name.into(), place, unique, kind, module });
                hash
            });
            let above = tree.parent(node).map_or(0, |parent| paths[parent.index()]);
            // 56 bits keep URLs short.
            paths.push(mix(above, own) >> 8);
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
            totals: vec![OnceCell::new(); Measure::ALL.len()],
            whole: query.whole(),
            measures: query.measures.clone(),
            basis: super::basis(query, true),
            calls: FxHashMap::default(),
            baseline: None,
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

    fn total(&self, measure: Measure, node: NodeId) -> u64 {
        let all = || self.tree.totals_of(|cost| Saturating(cost.get(measure)));
        self.totals[measure as usize].get_or_init(all)[node.index()].0
    }

    fn sum_of_roots(&self, measure: Measure) -> u64 {
        self.sum_of(measure, self.children(None))
    }

    /// Parents come before their children.
    fn choose(&self, detail: &Detail, weight: Measure, matches: &[NodeId]) -> Chosen {
        let total = |node: NodeId| self.total(weight, node);
        let find = |path| self.paths.iter().position(|&it| it == path).map(NodeId::from_index);
        let zoom = detail.zoom.and_then(find);
        let up_from = |node| std::iter::successors(node, |&node| self.tree.parent(node));
        let mut nodes = Vec::from_iter(up_from(zoom));
        nodes.reverse();

        let width = zoom.map_or_else(|| self.sum_of_roots(weight), total);
        let least = (width / detail.resolution).max(1);
        let mut waiting = BinaryHeap::new();
        let (mut parent, mut depth) = (zoom, 0);
        let for_graph = detail.resolution.saturating_mul(NODES_PER_PART) as usize;
        let most = for_graph.saturating_add(MAX_CHILDREN * detail.open.len());
        let mut room = most.saturating_mul(CHAIN_NODES_PER_NODE);
        while room > 0 {
            let is_open = parent.is_none_or(|it| detail.open.contains(&self.paths[it.index()]));
            let mut children: Vec<(u64, NodeId)> = (self.children(parent).iter())
                .map(|&node| (total(node), node))
                .filter(|&(total, node)| {
                    total >= least || is_open && total > 0 || self.calls.contains_key(&node)
                })
                .collect();
            children.sort_unstable_by_key(|&child| Reverse(child));
            let kept = children.partition_point(|&(total, _)| total >= least).max(MAX_CHILDREN);
            waiting.extend(children.into_iter().take(kept).map(|(total, node)| {
                let urgency = (u128::from(total) << 16) / u128::from(DEPTH_OF_DOUBLING + depth);
                (is_open, urgency, node, depth + 1)
            }));
            let Some((.., next, its_depth)) = waiting.pop() else { break };
            let is_chain = self.tree.parent(next).is_some_and(|it| total(it) == total(next));
            room = room.saturating_sub(if is_chain { 1 } else { CHAIN_NODES_PER_NODE });
            nodes.push(next);
            (parent, depth) = (Some(next), its_depth);
        }
        if !matches.is_empty() {
            let mut is_sent = FxHashSet::from_iter(nodes.iter().copied());
            for &found in matches.iter().take(MAX_MATCHES) {
                let first = nodes.len();
                nodes.extend(up_from(Some(found)).take_while(|&it| is_sent.insert(it)));
                nodes[first..].reverse();
            }
        }
        // Less than a box of the graph that has room for a label is no loss.
        let is_cut =
            waiting.iter().any(|it| total(it.2) >= (width / detail.label_resolution).max(1));
        Chosen { nodes, width, is_cut }
    }

    /// The outermost nodes whose names hold `search`, the widest first.
    fn matches(&self, search: &str, weight: Measure) -> Vec<NodeId> {
        let search = search.to_lowercase();
        let is_match = |(_, label): &(_, &Label)| {
            printable(&(label.name.clone() + &label.place)).to_lowercase().contains(&search)
        };
        let functions: FxHashSet<_> = self.labels.iter().filter(is_match).map(|it| *it.0).collect();
        let (mut found, mut is_under) = (Vec::new(), vec![false; self.paths.len() + 1]);
        for node in self.tree.nodes() {
            let is_counted = is_under[slot(self.tree.parent(node))];
            is_under[slot(Some(node))] = is_counted || functions.contains(&self.tree.key(node));
            if is_under[slot(Some(node))] && !is_counted && self.total(weight, node) > 0 {
                found.push(node);
            }
        }
        found.sort_by_key(|&node| Reverse(self.total(weight, node)));
        found
    }

    fn sum_of(&self, measure: Measure, nodes: &[NodeId]) -> u64 {
        nodes.iter().fold(0, |sum, &it| self.total(measure, it).saturating_add(sum))
    }

    pub fn describe(&self, detail: &Detail) -> Value {
        let weight = self.measures.weight(Some(detail.weight));
        let unit = self.measures.unit(weight);
        let has_blocks =
            self.measures.has(Measure::Wait) && weight.definition().parts.contains(&Measure::Wait);
        // Each function with whether it has room for a label.
        let (mut functions, mut label_at) = (Vec::new(), FxHashMap::default());
        let mut position = FxHashMap::<NodeId, usize>::default();
        let mut nodes = Vec::new();
        let search = Some(&detail.search).filter(|it| !it.is_empty());
        let matches = search.map(|search| self.matches(search, weight));
        let Chosen { nodes: chosen, width, is_cut } =
            self.choose(detail, weight, matches.as_deref().unwrap_or_default());
        let before = self.baseline.as_ref().map(|it| it.amounts(&self.tree, weight));
        for node in chosen {
            let total = self.total(weight, node);
            let label = *label_at.entry(self.tree.key(node)).or_insert_with_key(|function| {
                functions.push((&self.labels[function], total >= width / detail.label_resolution));
                functions.len() - 1
            });
            let parent = self.tree.parent(node).map_or(-1, |it| position[&it] as i64);
            let calls = self.calls.get(&node).map(|it| [it.count, it.wall.0]);
            position.insert(node, nodes.len());
            let mut facts = json!([
                format!("{:x}", self.paths[node.index()]),
                parent,
                label,
                total,
                self.tree.own(node).get(weight),
                if self.measures.has_real_samples() {
                    self.total(Measure::Samples, node)
                } else {
                    0
                },
                if has_blocks { self.total(Measure::OffCpu, node) } else { 0 },
                calls,
            ]);
            if let Some((facts, before)) = facts.as_array_mut().zip(before.as_ref()) {
                facts.push(json!(before[node.index()]));
            }
            nodes.push(facts);
        }
        json!({
            "basis": self.basis,
            "isTime": unit == Unit::Nanoseconds,
            "unit": unit.name(),
            "whole": self.whole.get(weight),
            "total": self.sum_of_roots(weight),
            "matched": matches.as_ref().map(|it| self.sum_of(weight, it)),
            "matchCount": matches.map(|it| it.len()),
            "isCut": is_cut,
            "baseline": self.baseline.as_ref().map(|it| it.describe(weight)),
            "labels": describe_labels(&functions),
            "nodes": nodes,
        })
    }
}

/// Each as its label, kind, module, short label, unique label and abbreviation. The last three are
/// null where they are no different.
fn describe_labels(functions: &[(&Label, bool)]) -> Vec<Value> {
    let names = Vec::from_iter(
        functions.iter().map(|(it, _)| printable(&(it.name.clone() + &it.place)).into_owned()),
    );
    let all = functions.iter().zip(&names).zip(abbreviated_apart(&names, ROW_CHARS));
    let describe =
        |((&(label, has_room), name), abbreviation): ((&(&Label, bool), &String), String)| {
            let Label { kind, module, unique, place, .. } = label;
            let has_short = has_room && matches!(kind, FunctionKind::Code(_));
            let short =
                has_short.then(|| printable(&(short_name(&label.name) + place)).into_owned());
            let [short, abbreviation] =
                [short, Some(abbreviation)].map(|it| it.filter(|it| it != name));
            let [module, unique] = [module, unique].map(|it| it.as_deref().map(printable));
            json!([name, kind_name(*kind), module, short, unique, abbreviation])
        };
    all.map(describe).collect()
}

pub(super) fn kind_name(kind: FunctionKind) -> &'static str {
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
            weight: Measure::Wall,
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
            let outline = Outline::new(&mut query, &shape).unwrap();
            let matched = outline.sum_of(Measure::Wall, &outline.matches("B::STEP", Measure::Wall));
            let (code, mut expected) = (query.code_tree(Group::Function), 0);
            for node in code.nodes() {
                let has_it = code.keys_up_from(node).any(|id| query.functions.name(id) == "a::B::step");
                expected += if has_it { code.own(node).get(Measure::Wall) } else { 0 };
            }
            prop_assert_eq!(matched, expected);
        }
    }
}
