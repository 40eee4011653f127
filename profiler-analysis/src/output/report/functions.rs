//! The views whose rows are functions.

use std::cmp::Reverse;

use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::json;

use super::{Column, Request, Rows, Sort, Style, View, measures};
use crate::model::{Calls, Cost, Id, Measure};
use crate::query::{
    CallTree, FunctionId, FunctionKind, Group, Language, Lines, NodeId, Query, QueryError, Share,
    Tree,
};

/// In a table, a tree leaves out nodes below this share, unless every row is asked for.
const SMALLEST_PERCENT: f64 = 0.5;

const RELEASED_COLUMNS: &str = "name self_percent total_percent self_samples samples calls \
    self_cpu_ns total_cpu_ns self_wall_ns total_wall_ns sleep_ns wait_ns marked_ns gpu_ns module";

pub fn flat<'q>(query: &'q mut Query, request: &Request) -> Result<Rows<'q>, QueryError> {
    let costs = Costs::new(query, request);
    let mut rows = query.flat(request.by);
    let mut calls = query.calls_by_function();
    calls.retain(|_, _| !request.by.is_of_threads());
    let mut unsampled = calls.clone();
    rows.iter().for_each(|(function, _)| _ = unsampled.remove(function));
    if request.by == Group::Function {
        query.add_counted(&mut rows, &mut calls);
    }
    rows.extend(unsampled.into_keys().map(|mark| (mark, Share::default())));
    let find = |name| query.find(name, rows.iter().map(|(function, _)| *function));
    let matched = request.function.map(find).transpose()?.unwrap_or_default();
    if request.function.is_some() {
        let chosen = FxHashSet::from_iter(&matched);
        rows.retain(|(function, _)| chosen.contains(function));
    }
    rows.retain(|(_, share)| request.function.is_some() || costs.is_worth_a_row(share));
    rows.sort_by_cached_key(|&(function, share)| {
        (costs.rank(share), query.functions.name(function), function)
    });
    let more = rows.len().saturating_sub(request.limit);
    rows.truncate(request.limit);
    let rows =
        rows.into_iter().map(move |(id, share)| (id, share, calls.get(&id).copied(), Vec::new()));
    Ok(costs.table(query, &[], rows).and_more(more).matching(labels(query, &matched)))
}

fn labels(query: &Query, functions: &[FunctionId]) -> Vec<String> {
    functions.iter().map(|&id| query.unique_label(id).into()).collect()
}

pub fn tree<'q>(query: &'q mut Query, request: &Request) -> Rows<'q> {
    let costs = Costs::new(query, request);
    let mut tree = query.grouped_tree(request.threads, request.by);
    let calls = match request.by {
        by if by.is_of_threads() => FxHashMap::default(),
        _ => query.calls_in(&mut tree, request.threads),
    };
    let totals = tree.totals();
    costs.tree(query, tree, calls, move |tree, node| Share {
        own: tree.own(node),
        total: totals[node.index()],
    })
}

pub fn callers<'q>(query: &'q mut Query, request: &Request) -> Result<Rows<'q>, QueryError> {
    let costs = Costs::new(query, request);
    let callers = query.callers(request.function.unwrap_or_default(), request.by)?;
    let (totals, matched) = (callers.tree.totals(), labels(query, &callers.matched));
    let share = move |_: &_, node: NodeId| totals[node.index()];
    Ok(costs.tree(query, callers.tree, FxHashMap::default(), share).matching(matched))
}

pub fn callees<'q>(query: &'q mut Query, request: &Request) -> Result<Rows<'q>, QueryError> {
    let costs = Costs::new(query, request);
    let callees = query.callees(request.function.unwrap_or_default(), request.by)?;
    let (totals, matched) = (callees.tree.totals(), labels(query, &callees.matched));
    let share = move |tree: &CallTree, node: NodeId| Share {
        own: tree.own(node),
        total: totals[node.index()],
    };
    Ok(costs.tree(query, callees.tree, FxHashMap::default(), share).matching(matched))
}

pub fn lines<'q>(query: &'q mut Query, request: &Request) -> Result<Rows<'q>, QueryError> {
    let is_of_group = request.by != Group::Function && !request.by.is_of_threads();
    let group = request.function.filter(|_| is_of_group).map(|it| query.members(it, request.by));
    let lines = match group.filter(|it| !it.is_empty()) {
        Some(members) => Lines { matched: Vec::new(), ..query.lines_of(members) },
        None => query.lines(request.function)?,
    };
    Ok(line_rows(query, request, lines))
}

pub fn line_rows<'q>(query: &'q Query, request: &Request, lines: Lines) -> Rows<'q> {
    let costs = Costs::new(query, request);
    let (mut rows, matched) = (lines.rows, labels(query, &lines.matched));
    rows.retain(|(_, share)| costs.is_worth_a_row(share));
    rows.sort_by_cached_key(|(line, share)| {
        (costs.rank(*share), line.function, line.file, line.number)
    });
    let strings = &query.profile.strings;
    let rows = rows.into_iter().map(|(line, share)| {
        let place = vec![
            json!(line.file.map(|it| &strings[it])),
            json!((line.number > 0).then_some(line.number)),
        ];
        (line.function, share, None, place)
    });
    const PLACE: &[Column] =
        &[Column::new("file", "File", Style::Path), Column::new("line", "Line", Style::Id)];
    costs.table(query, PLACE, rows).matching(matched)
}

#[derive(Clone, Copy)]
struct Costs {
    weight: Measure,
    sort: Sort,
    whole: u64,
    hide_small: bool,
    is_table: bool,
    limit: usize,
    by: Group,
}

impl Costs {
    fn new(query: &Query, request: &Request) -> Self {
        let &Request { view, weight, hide_small, is_table, by, limit, .. } = request;
        let weight = match view {
            View::Tree | View::Callers | View::Callees => query.measures.weight_of_tree(weight),
            _ => query.measures.weight(weight),
        };
        let by = if view == View::Lines { Group::Function } else { by };
        let sort =
            request.sort.unwrap_or(if view == View::Lines { Sort::Total } else { Sort::Own });
        Self { weight, sort, whole: query.whole().get(weight), hide_small, is_table, limit, by }
    }

    /// Most of the code that ran has allocated nothing.
    fn is_worth_a_row(&self, share: &Share) -> bool {
        !self.is_table || !Measure::HEAP.contains(&self.weight) || share.total[self.weight] > 0
    }

    fn rank(self, Share { own, total }: Share) -> Reverse<[u64; 3]> {
        let [first, second] = if self.sort == Sort::Own { [own, total] } else { [total, own] };
        Reverse([first.get(self.weight), second.get(self.weight), total.get(Measure::Wall)])
    }

    fn percent(self, cost: Cost) -> f64 {
        100.0 * cost.get(self.weight) as f64 / self.whole.max(1) as f64
    }

    fn table<'q>(
        self,
        query: &'q Query,
        extra: &[Column],
        rows: impl Iterator<Item = (FunctionId, Share, Option<Calls>, Vec<serde_json::Value>)> + 'q,
    ) -> Rows<'q> {
        let heading = match self.by {
            Group::Function => "Function",
            Group::Class => "Class",
            Group::Package => "Package",
            Group::Module => "Module",
            Group::Process => "Process",
            Group::Container => "Container",
            Group::Pod => "Pod",
            Group::Namespace => "Namespace",
        };
        let modules = if self.by == Group::Function { Style::Path } else { Style::Hidden };
        let mut columns = vec![
            Column::new("name", heading, Style::Function),
            Column::new("self_percent", "Self", Style::Percent),
            Column::new("total_percent", "Total", Style::Percent),
            Column::new("calls", "Calls", Style::Count),
            Column::new("marked_ns", "In mark", Style::Time),
            Column::new("module", "Module", modules),
            Column::new("label", "", Style::Hidden),
            Column::new("language", "", Style::Hidden),
        ];
        for &measure in Measure::ALL {
            let fields = [measure.definition().own, measure.definition().total];
            columns.extend(
                fields.map(|it| measures::column(&query.measures, measure, it, self.weight)),
            );
        }
        // A line has a file of its own.
        let has_file = extra.iter().any(|it| it.key == "file");
        columns.extend(extra.iter().copied().chain((!has_file).then_some(Column::new(
            "file",
            "",
            Style::Hidden,
        ))));
        let (profile, functions) = (query.profile, &query.functions);
        let rows = rows.map(move |(id, Share { own, total }, calls, extra)| {
            let percent = |cost| json!((self.percent(cost) * 1e4).round() / 1e4);
            let is_mark = functions.get(id).kind == FunctionKind::Mark;
            let mut row = vec![
                if self.is_table { json!(query.label(id)) } else { json!(functions.name(id)) },
                percent(own),
                percent(total),
                json!(calls.map(|it| it.count)),
                json!(calls.filter(|_| is_mark).map(|it| it.wall.0)),
                json!(query.module_name(id)),
                json!(query.unique_label(id)),
                json!(functions.language(profile, id).map(Language::name)),
            ];
            for &measure in Measure::ALL {
                row.extend(
                    [own, total].map(|cost| measures::value(&query.measures, measure, cost)),
                );
            }
            row.extend(
                extra.into_iter().chain((!has_file).then(|| json!(functions.file(profile, id)))),
            );
            row
        });
        let released = extra.iter().fold(RELEASED_COLUMNS.to_owned(), |all, it| all + " " + it.key);
        Rows::new(columns, rows).led_by(&released)
    }

    fn tree<'q, V: Copy + Default + PartialEq + std::ops::AddAssign + 'q>(
        self,
        query: &'q Query,
        tree: Tree<FunctionId, V>,
        calls: FxHashMap<NodeId, Calls>,
        share: impl Fn(&Tree<FunctionId, V>, NodeId) -> Share + 'q,
    ) -> Rows<'q> {
        let mut order = tree.depth_first(|node| {
            (
                Reverse(share(&tree, node).total.get(self.weight)),
                query.functions.name(tree.key(node)),
            )
        });
        let total = |node| share(&tree, node).total;
        order.retain(|&(node, _)| {
            !self.hide_small
                || calls.contains_key(&node)
                || self.percent(total(node)) >= SMALLEST_PERCENT
        });
        // The costliest are kept, wherever they are. Of equals, a parent comes first.
        let more = order.len().saturating_sub(self.limit);
        if more > 0 {
            let mut places = Vec::from_iter(0..order.len());
            places.sort_by_cached_key(|&at| Reverse(total(order[at].0).get(self.weight)));
            places[..self.limit].sort_unstable();
            order = places[..self.limit].iter().map(|&at| order[at]).collect();
        }
        let rows = order.into_iter().map(move |(node, depth)| {
            (tree.key(node), share(&tree, node), calls.get(&node).copied(), vec![json!(depth)])
        });
        self.table(query, &[Column::new("depth", "", Style::Depth)], rows).and_more(more)
    }
}
