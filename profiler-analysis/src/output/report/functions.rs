//! The views whose rows are functions.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use serde_json::json;

use super::{Column, Request, Rows, Style, View, times};
use crate::model::{Calls, CodeKind, Cost, Id};
use crate::query::{
    FunctionId, FunctionKind, Group, NodeId, Query, QueryError, Share, Tree, Weight,
};

/// In a table, a tree leaves out nodes below this share, unless every row is asked for.
const SMALLEST_PERCENT: f64 = 0.5;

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
    if let Some(name) = request.function {
        let chosen = query.functions.find(name, rows.iter().map(|(function, _)| *function))?;
        rows.retain(|(function, _)| chosen.contains(function));
    }
    rows.sort_by_key(|&(function, share)| {
        (costs.rank(share), query.functions.name(function), function)
    });
    Ok(costs.table(
        query,
        &[],
        rows.into_iter().map(move |(id, share)| (id, share, calls.get(&id).copied(), Vec::new())),
    ))
}

pub fn tree<'q>(query: &'q mut Query, request: &Request) -> Rows<'q> {
    let costs = Costs::new(query, request);
    let mut tree = query.grouped_tree(request.threads, request.by);
    let calls = match request.by {
        Group::Process | Group::Container => FxHashMap::default(),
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
    let tree = query.callers(request.function.unwrap_or_default(), request.by)?;
    let totals = tree.totals();
    Ok(costs.tree(query, tree, FxHashMap::default(), move |_, node| totals[node.index()]))
}

pub fn lines<'q>(query: &'q mut Query, request: &Request) -> Result<Rows<'q>, QueryError> {
    let costs = Costs::new(query, request);
    let mut rows = query.lines(request.function)?;
    rows.sort_by_key(|(line, share)| {
        (Reverse(costs.weight.of(share.total)), line.function, line.file, line.number)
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
    Ok(costs.table(query, PLACE, rows))
}

pub fn module_name<'a>(query: &'a Query, function: FunctionId) -> Option<&'a str> {
    let function = query.functions.get(function);
    let kernel = (function.kind == FunctionKind::Code(CodeKind::Kernel)).then_some("kernel");
    function.module.map(|module| query.profile.modules[module].file_name()).or(kernel)
}

#[derive(Clone, Copy)]
struct Costs {
    weight: Weight,
    whole: u64,
    hide_small: bool,
    limit: usize,
    by: Group,
}

impl Costs {
    fn new(query: &Query, &Request { view, weight, hide_small, by, limit, .. }: &Request) -> Self {
        let is_tree = matches!(view, View::Tree | View::Callers);
        let weight =
            weight.unwrap_or(if is_tree { Weight::fullest(query.profile) } else { Weight::Cpu });
        let by = if view == View::Lines { Group::Function } else { by };
        Self { weight, whole: weight.of(query.summary().cost), hide_small, limit, by }
    }

    fn rank(self, share: Share) -> Reverse<[u64; 3]> {
        Reverse([self.weight.of(share.own), self.weight.of(share.total), share.total.wall().0])
    }

    fn percent(self, cost: Cost) -> f64 {
        100.0 * self.weight.of(cost) as f64 / self.whole.max(1) as f64
    }

    fn table<'q>(
        self,
        query: &'q Query,
        extra: &[Column],
        rows: impl Iterator<Item = (FunctionId, Share, Option<Calls>, Vec<serde_json::Value>)> + 'q,
    ) -> Rows<'q> {
        let counts = if query.profile.info.has_cpu_time { Style::Hidden } else { Style::Count };
        let heading = match self.by {
            Group::Function => "Function",
            Group::Class => "Class",
            Group::Package => "Package",
            Group::Module => "Module",
            Group::Process => "Process",
            Group::Container => "Container",
        };
        let modules = if self.by == Group::Function { Style::Path } else { Style::Hidden };
        let columns = [
            Column::new("name", heading, Style::Name),
            Column::new("self_percent", "Self", Style::Percent),
            Column::new("total_percent", "Total", Style::Percent),
            Column::new("self_samples", "Self samples", counts),
            Column::new("samples", "Total samples", counts),
            Column::new("calls", "Calls", Style::Count),
            Column::new("self_cpu_ns", "Self CPU", Style::Time),
            Column::new("total_cpu_ns", "CPU", Style::Time),
            Column::new("self_wall_ns", "Self wall", Style::Hidden),
            Column::new("total_wall_ns", "Wall", Style::Time),
            Column::new("sleep_ns", "Sleep", Style::Time),
            Column::new("wait_ns", "Wait", Style::Time),
            Column::new("marked_ns", "In mark", Style::Time),
            Column::new("gpu_ns", "GPU", Style::Time),
            Column::new("module", "Module", modules),
        ];
        let has_gpu_time = query.profile.has_gpu_time();
        let rows = rows.map(move |(function, Share { own, total }, calls, extra)| {
            let ([own_cpu, own_wall, ..], [cpu, wall, sleep, wait]) =
                (times(query.profile, own), times(query.profile, total));
            let [own_percent, percent] =
                [own, total].map(|cost| (self.percent(cost) * 1e4).round() / 1e4);
            let mut row =
                vec![json!(query.functions.name(function)), json!(own_percent), json!(percent)];
            let is_mark = query.functions.get(function).kind == FunctionKind::Mark;
            let numbers = [
                Some(own.samples),
                Some(total.samples),
                calls.map(|it| it.count),
                own_cpu,
                cpu,
                own_wall,
                wall,
                sleep,
                wait,
                calls.filter(|_| is_mark).map(|it| it.wall.0),
                has_gpu_time.then_some(total.gpu.0),
            ];
            row.extend(numbers.map(|number| json!(number)));
            row.push(json!(module_name(query, function)));
            row.extend(extra);
            row
        });
        Rows::new([&columns, extra].concat(), rows)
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
                Reverse(self.weight.of(share(&tree, node).total)),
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
            places.sort_by_key(|&at| Reverse(self.weight.of(total(order[at].0))));
            places[..self.limit].sort_unstable();
            order = places[..self.limit].iter().map(|&at| order[at]).collect();
        }
        let rows = order.into_iter().map(move |(node, depth)| {
            (tree.key(node), share(&tree, node), calls.get(&node).copied(), vec![json!(depth)])
        });
        self.table(query, &[Column::new("depth", "", Style::Depth)], rows).and_more(more)
    }
}
