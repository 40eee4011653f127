//! One row for each function or group.

mod linked_calls;

use std::ops::AddAssign;

use rustc_hash::FxHashMap;

use self::linked_calls::LinkedCalls;
use super::function::Scopes;
use super::{CallId, CallTree, FunctionId, FunctionKind, Group, Query};
use crate::model::{Cost, Id, StackTotal};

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

impl<'a> Query<'a> {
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
        self.flat_with(by, |_, id| id)
    }

    /// The same, with the functions that have one unique label as one.
    pub fn flat_by_label(&mut self, by: Group) -> Vec<(FunctionId, Share)> {
        let mut first = FxHashMap::default();
        self.flat_with(by, |query, id| {
            *first.entry(query.unique_label(id).into_owned()).or_insert(id)
        })
    }

    /// `join` says whose row a function or group goes into.
    fn flat_with(
        &mut self,
        by: Group,
        mut join: impl FnMut(&Self, FunctionId) -> FunctionId,
    ) -> Vec<(FunctionId, Share)> {
        let mut rows = Rows::default();
        if by.is_of_threads() {
            let tree = self.code_tree(by);
            for node in tree.nodes() {
                let row = rows.of(tree.key(node), |id| join(self, id));
                rows.all[row].1 += Share { own: tree.own(node), total: tree.own(node) };
            }
            return rows.all;
        }
        let scopes = (by != Group::Function).then(|| Scopes::new(self));
        let mut key = |query: &mut Self, id| {
            let group = scopes.as_ref().map_or(id, |scopes| query.group_of(scopes, id, by));
            let called = query.functions.not_inlined(group);
            join(query, called)
        };
        let calls = self.link_calls(&mut rows, &mut key);
        self.add_calls(&calls, &mut rows, &mut key);
        self.restore_totals(&mut rows.all);
        rows.all
    }

    /// Also fills the rows that are of no call: those of marks, and that of costs with no stack.
    fn link_calls(&mut self, rows: &mut Rows, key: &mut impl Key<'a>) -> LinkedCalls {
        let (profile, mut calls) = (self.profile, LinkedCalls::new(self.costs.len()));
        let mut labels = Vec::new();
        for at in 0..self.costs.len() {
            let StackTotal { stack, marks, cost, .. } = self.costs[at];
            let marks = marks.filter(|_| !self.is_focused());
            labels.clear();
            labels.extend(stack.is_none().then(|| self.functions.no_stack()));
            for mark in profile.mark_and_outer(marks).filter(|&it| !profile.is_recursive(it)) {
                labels.push(self.functions.mark(profile.mark_name(mark)));
            }
            for &label in &labels {
                let row = rows.of(label, |id| key(self, id));
                rows.all[row].1.total += cost;
            }
            let owner = match self.innermost_call(stack) {
                Some(call) => {
                    calls.add(at, call, |id| self.call(id).caller);
                    None
                }
                None if stack.is_none() => Some(self.functions.no_stack()),
                None => marks.map(|it| self.functions.mark(profile.mark_name(it))),
            };
            if let Some(label) = owner {
                let row = rows.of(label, |id| key(self, id));
                rows.all[row].1.own += cost;
            }
        }
        calls
    }

    /// Walks the calls depth first. Only those on one path have totals at a time, since a total for
    /// each call would take much room.
    fn add_calls(&mut self, calls: &LinkedCalls, rows: &mut Rows, key: &mut impl Key<'a>) {
        // By row: how many of its calls are on the path.
        let mut open_calls: Vec<u32> = Vec::new();
        let mut path: Vec<(CallId, usize)> = Vec::new();
        // The totals so far, each with its depth. The calls that have none yet are left out.
        let mut totals: Vec<(usize, Cost)> = Vec::new();
        let mut next = calls.first_root;
        loop {
            while let Some(call) = next {
                let row = rows.of(self.call(call).function, |id| key(self, id));
                open_calls.resize(rows.all.len(), 0);
                open_calls[row] += 1;
                path.push((call, row));
                if calls.ending_in(call).next().is_some() {
                    let own = calls.ending_in(call).map(|at| self.costs[at].cost).sum();
                    rows.all[row].1.own += own;
                    totals.push((path.len(), own));
                }
                next = calls.first_callee(call);
            }
            let Some((call, row)) = path.pop() else { return };
            open_calls[row] -= 1;
            // Every call leads to a cost, so the last total is this call's. It passes to the caller.
            if let Some((depth, total)) = totals.last_mut() {
                *depth = path.len();
                if open_calls[row] == 0 {
                    rows.all[row].1.total += *total;
                }
            }
            if let [.., (callers_depth, callers), (depth, total)] = &mut totals[..]
                && callers_depth == depth
            {
                *callers += *total;
                totals.pop();
            }
            next = calls.next_sibling(call);
        }
    }
}

/// Gives the function or group whose row a function goes into.
trait Key<'a>: FnMut(&mut Query<'a>, FunctionId) -> FunctionId {}
impl<'a, F: FnMut(&mut Query<'a>, FunctionId) -> FunctionId> Key<'a> for F {}

#[derive(Default)]
struct Rows {
    all: Vec<(FunctionId, Share)>,
    by_key: FxHashMap<FunctionId, usize>,
    /// By function, as they are asked for.
    by_function: Vec<Option<u32>>,
}

impl Rows {
    fn of(&mut self, function: FunctionId, key: impl FnOnce(FunctionId) -> FunctionId) -> usize {
        if let Some(&Some(row)) = self.by_function.get(function.index()) {
            return row as usize;
        }
        let row = *self.by_key.entry(key(function)).or_insert_with_key(|&key| {
            self.all.push((key, Share::default()));
            self.all.len() - 1
        });
        self.by_function.resize(self.by_function.len().max(function.index() + 1), None);
        self.by_function[function.index()] = Some(row as u32);
        row
    }
}
