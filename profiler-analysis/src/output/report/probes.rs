//! The views of what probes counted, timed and caught.

use serde_json::{Value, json};

use super::{Column, Rows, Style};
use crate::query::{Query, ThrowSite, abbreviated};

/// How many frames are shown of a stack that threw, at least.
const SHOWN_FRAMES: usize = 4;
const SHOWN_CHARS: usize = 40;

pub fn probes<'q>(query: &'q Query) -> Rows<'q> {
    let columns = vec![
        Column::new("name", "Probe", Style::Function),
        Column::new("calls", "Calls", Style::Count),
        Column::new("gross_ns", "Gross", Style::Time),
        Column::new("injected_ns", "Injected", Style::Time),
        Column::new("net_ns", "Net", Style::Time),
        Column::new("total_wall_ns", "", Style::Hidden),
        Column::new("p50_ns", "Median", Style::Time),
        Column::new("p99_ns", "99%", Style::Time),
        Column::new("max_ns", "Slowest", Style::Time),
        Column::new("unwound", "Unwound", Style::CountIfAny),
        Column::new("untimed", "Untimed", Style::CountIfAny),
        Column::new("probe_cost_ns", "Probes took", Style::Time),
        Column::new("kind", "Kind", Style::Text),
    ];
    let rows = query.probes().into_iter().map(|row| {
        let spans = row.spans.as_ref();
        let net = spans.map(|it| it.calls.wall);
        let times = [
            spans.map(|it| it.calls.wall + it.calls.injected),
            spans.map(|it| it.calls.injected),
            net,
            net,
            spans.and_then(|it| it.percentile(50)),
            spans.and_then(|it| it.percentile(99)),
            spans.and_then(|it| it.percentile(100)),
        ];
        let mut values = vec![json!(row.name), json!(row.calls)];
        values.extend(times.map(|time| json!(time.map(|it| it.0))));
        values.push(json!(spans.map(|it| it.unwound)));
        values.push(json!(row.untimed()));
        values.extend([json!(row.cost.0), json!(row.kind.name())]);
        values
    });
    Rows::new(columns, rows)
}

pub fn exceptions<'q>(query: &'q mut Query) -> Rows<'q> {
    let columns = vec![
        Column::new("name", "Exception", Style::Function),
        Column::new("throws", "Throws", Style::Count),
        Column::new("throws_with_subclasses", "With subclasses", Style::Count),
        Column::new("rethrows", "Rethrows", Style::CountIfAny),
        Column::new("thrown_in", "Most from", Style::ShortFunction),
        Column::new("stacks", "", Style::Hidden),
    ];
    let (sites, query) = (query.throw_sites(), &*query);
    let rows = query.exceptions().into_iter().map(move |(name, row)| {
        let own = || sites.iter().filter(|site| site.name == name && !site.is_rethrow);
        let busiest = own().find_map(|site| site.stack.last()).map(|&id| query.functions.name(id));
        let stacks = own().map(|site| {
            let stack = Vec::from_iter(site.stack.iter().map(|&id| query.functions.name(id)));
            json!({"throws": site.count, "stack": stack})
        });
        let counts = [row.throws, row.throws_with_subclasses, row.rethrows].map(Value::from);
        [json!(name)].into_iter().chain(counts).chain([json!(busiest), stacks.collect()]).collect()
    });
    Rows::new(columns, rows)
}

pub fn throws<'q>(query: &'q mut Query, is_table: bool) -> Rows<'q> {
    let columns = vec![
        Column::new("throws", "Throws", Style::Count),
        Column::new("rethrows", "Rethrows", Style::CountIfAny),
        Column::new("name", "Exception", Style::ShortFunction),
        Column::new("thrown_in", "Thrown in, and its callers", Style::Name),
        Column::new("stack", "", Style::Hidden),
    ];
    let (sites, query) = (query.throw_sites(), &*query);
    let depths = match is_table {
        true => telling_depths(query, &sites),
        false => vec![SHOWN_FRAMES; sites.len()],
    };
    let rows = sites.into_iter().zip(depths).map(move |(site, depth)| {
        let stack = Vec::from_iter(site.stack.iter().map(|&id| query.functions.name(id)));
        let max_chars = if is_table { SHOWN_CHARS } else { usize::MAX };
        let shown = stack.iter().rev().take(depth).map(|it| abbreviated(it, max_chars));
        let mut innermost = Vec::from_iter(shown);
        // The thrower and the callers that tell the stack apart say more than those between.
        if innermost.len() > 2 * SHOWN_FRAMES {
            let own = site.stack.iter().rev().position(|&id| query.is_own(id));
            let is_kept = |at: usize| at < 2 || at + 3 >= depth || Some(at) == own;
            (0..depth).filter(|&at| !is_kept(at)).for_each(|at| innermost[at] = "…".into());
            innermost.dedup_by(|next, last| next == "…" && last == "…");
        }
        let counts = if site.is_rethrow { [0, site.count] } else { [site.count, 0] };
        let [throws, rethrows] = counts.map(Value::from);
        vec![throws, rethrows, json!(site.name), json!(innermost.join(" < ")), json!(stack)]
    });
    Rows::new(columns, rows)
}

/// For each site, how many frames it takes to reach the user's code and to tell it from the others.
fn telling_depths(query: &Query, sites: &[ThrowSite]) -> Vec<usize> {
    let mut order = Vec::from_iter(0..sites.len());
    let frames = |at: usize| sites[at].stack.iter().rev();
    order.sort_by(|&a, &b| sites[a].name.cmp(sites[b].name).then_with(|| frames(a).cmp(frames(b))));
    let to_own = |at| frames(at).position(|&id| query.is_own(id)).map_or(0, |it| it + 1);
    let mut depths = Vec::from_iter((0..sites.len()).map(|at| to_own(at).max(SHOWN_FRAMES)));
    for pair in order.windows(2).filter(|it| sites[it[0]].name == sites[it[1]].name) {
        let common = frames(pair[0]).zip(frames(pair[1])).take_while(|(a, b)| a == b).count();
        pair.iter().for_each(|&at| depths[at] = depths[at].max(common + 1));
    }
    depths.into_iter().zip(sites).map(|(depth, site)| depth.min(site.stack.len())).collect()
}
