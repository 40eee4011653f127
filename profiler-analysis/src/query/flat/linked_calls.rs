//! The calls that lead to a query's costs, linked from caller to callee. Merging equal calls into a
//! tree would take several times as long, and change no row of a flat view.

use crate::model::{Id, id_type};
use crate::query::CallId;

pub struct LinkedCalls {
    pub first_root: Option<CallId>,
    /// By call.
    links: Vec<Links>,
    /// By cost: the next that ends in the same call.
    next_cost: Vec<Option<CostId>>,
}

id_type!(CostId);

#[derive(Clone, Copy, Default)]
struct Links {
    first_callee: Option<CallId>,
    next_sibling: Option<CallId>,
    first_cost: Option<CostId>,
}

impl LinkedCalls {
    pub fn new(costs: usize) -> Self {
        Self { first_root: None, links: Vec::new(), next_cost: vec![None; costs] }
    }

    pub fn add(
        &mut self,
        cost: usize,
        mut call: CallId,
        caller_of: impl Fn(CallId) -> Option<CallId>,
    ) {
        // A caller's number is below its callees'.
        self.links.resize(self.links.len().max(call.index() + 1), Links::default());
        let is_linked = |it: &Links| it.first_callee.is_some() || it.first_cost.is_some();
        let links = &mut self.links[call.index()];
        let mut is_done = is_linked(links);
        self.next_cost[cost] = links.first_cost.replace(CostId::from_index(cost));
        while !is_done {
            let caller = caller_of(call);
            is_done = caller.is_none_or(|it| is_linked(&self.links[it.index()]));
            let first =
                caller.map_or(&mut self.first_root, |it| &mut self.links[it.index()].first_callee);
            self.links[call.index()].next_sibling = first.replace(call);
            call = caller.unwrap_or(call);
        }
    }

    pub fn first_callee(&self, call: CallId) -> Option<CallId> {
        self.links[call.index()].first_callee
    }

    pub fn next_sibling(&self, call: CallId) -> Option<CallId> {
        self.links[call.index()].next_sibling
    }

    /// The positions of the costs whose innermost call it is.
    pub fn ending_in(&self, call: CallId) -> impl Iterator<Item = usize> {
        let first = self.links[call.index()].first_cost;
        std::iter::successors(first, |it| self.next_cost[it.index()]).map(Id::index)
    }
}
