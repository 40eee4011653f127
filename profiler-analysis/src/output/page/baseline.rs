//! What an earlier profile had at each node of a later one's tree.

use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use crate::model::{Cost, Id, Measure};
use crate::query::diff::Scale;
use crate::query::{CallTree, NodeId, Query};

pub struct Baseline {
    /// Code that has gone counts as its nearest caller's own.
    own: FxHashMap<NodeId, Cost>,
    whole: Cost,
    /// Brings the earlier amounts to the later profile's length.
    factor: f64,
}

impl Baseline {
    /// The queries' functions have been matched.
    pub fn new(queries: &[Query; 2], [before, after]: &[CallTree; 2], scale: &Scale) -> Self {
        let key = |side: usize, id| {
            (queries[side].unique_label(id), queries[side].functions.get(id).kind)
        };
        let mut functions = Vec::from_iter(after.nodes().map(|node| after.key(node)));
        functions.sort_unstable();
        functions.dedup();
        let by_key = FxHashMap::from_iter(functions.into_iter().map(|id| (key(1, id), id)));
        let (mut twins, mut own) = (FxHashMap::default(), FxHashMap::<NodeId, Cost>::default());
        // By earlier node: the later one that has its cost, and whether that is its twin.
        let mut moved: Vec<(Option<NodeId>, bool)> = Vec::new();
        for node in before.nodes() {
            let (above, is_twin) = before.parent(node).map_or((None, true), |it| moved[it.index()]);
            let twin =
                twins.entry(before.key(node)).or_insert_with_key(|&id| by_key.get(&key(0, id)));
            let twin = twin.filter(|_| is_twin).and_then(|&id| after.find(above, id));
            if let Some(owner) = twin.or(above).filter(|_| before.has_own(node)) {
                *own.entry(owner).or_default() += before.own(node);
            }
            moved.push((twin.or(above), twin.is_some()));
        }
        let factor = scale.seconds.map_or(1.0, |[before, after]| after / before);
        Self { own, whole: queries[0].whole(), factor }
    }

    fn amount(&self, cost: Cost, weight: Measure) -> u64 {
        (cost.get(weight) as f64 * self.factor).round() as u64
    }

    /// By node: its total and its own amount.
    pub fn amounts(&self, tree: &CallTree, weight: Measure) -> Vec<[u64; 2]> {
        let own = |node| self.own.get(&node).map_or(0, |&it| self.amount(it, weight));
        let mut all = Vec::from_iter(tree.nodes().map(|node| [own(node); 2]));
        for node in tree.nodes().rev() {
            if let Some(parent) = tree.parent(node).map(Id::index) {
                all[parent][0] = all[parent][0].saturating_add(all[node.index()][0]);
            }
        }
        all
    }

    pub fn describe(&self, weight: Measure) -> Value {
        json!({"whole": self.amount(self.whole, weight), "factor": self.factor})
    }
}
