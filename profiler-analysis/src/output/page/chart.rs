//! One thread's stacks in the order of time.

use std::ops::Range;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use super::outline::kind_name;
use super::since_origin;
use crate::model::{Context, Measure, Nanos, Profile, TrackId};
use crate::order::SortRows;
use crate::query::{FunctionId, FunctionKind, Query, without_scheduler_hook};
use crate::text::printable;

const MAX_DEPTH: usize = 200;
/// Of those that the page offers.
const MAX_THREADS: usize = 200;

pub struct ChartRequest {
    /// By default it is the busiest.
    pub tid: Option<u32>,
    /// How many pixels the range has. Narrower boxes are thinned out.
    pub width: u64,
}

/// A sample or a block.
struct Stretch {
    times: Range<Nanos>,
    context: Context,
    is_blocked: bool,
}

/// A call that is still going on.
struct Open {
    function: FunctionId,
    start: Nanos,
    blocked: Nanos,
}

pub fn describe(query: &mut Query, request: &ChartRequest) -> Value {
    let profile = query.profile;
    let mut threads = query.threads();
    threads.retain(|it| !it.cost.is_zero());
    threads
        .sort_rows_by_key(|it| std::cmp::Reverse((it.cost.samples(), it.cost.get(Measure::Wall))));
    let tid_of = |track: TrackId| profile.track(track).tid.0;
    let mut tids = threads.iter().map(|it| tid_of(it.track));
    let tid = tids.clone().find(|&it| Some(it) == request.tid).or_else(|| tids.next());
    let period = sample_length(profile);
    let pixel = Nanos(profile.duration().0 / request.width.max(1));

    let (mut boxes, mut labels, mut too_narrow) = (Vec::new(), FxHashMap::default(), 0);
    let mut undrawn = FxHashMap::<(usize, FunctionId), Nanos>::default();
    let mut close = |open: &mut Vec<Open>, kept: usize, end: Nanos| {
        for (depth, Open { function, start, blocked }) in (kept..).zip(open.drain(kept..)) {
            let (mut start, mut blocked) = (start, blocked);
            if end - start < pixel {
                // One is drawn for each pixel that they add up to, so that short bursts keep their share.
                too_narrow += 1;
                let undrawn = undrawn.entry((depth, function)).or_default();
                *undrawn += end - start;
                if *undrawn < pixel {
                    continue;
                }
                *undrawn = *undrawn - pixel;
                blocked = if blocked.0 > (end - start).0 / 2 { pixel } else { Nanos(0) };
                start = end - pixel;
            }
            let next = labels.len();
            let label = *labels.entry(function).or_insert(next);
            let [from, to] = [start, end].map(|it| since_origin(profile, it));
            boxes.push(json!([depth, from, to, label, blocked.0]));
        }
    };
    let (mut open, mut end, mut is_cut) = (Vec::<Open>::new(), Nanos(0), false);
    let mut paths = FxHashMap::<Context, Rc<[FunctionId]>>::default();
    for Stretch { times, context, is_blocked } in stretches(query, tid, period) {
        let path = Rc::clone(paths.entry(context).or_insert_with(|| path(query, context)));
        // Samples come a little late or early, so a short gap is no return.
        let goes_on = times.start - end <= (times.end - times.start).min(period).max(pixel);
        let shared = open
            .iter()
            .zip(&*path)
            .take_while(|(open, id)| goes_on && open.function == **id)
            .count();
        close(&mut open, shared, end);
        let start = times.start.max(end);
        is_cut |= path.len() > MAX_DEPTH;
        let begun = path.iter().take(MAX_DEPTH).skip(shared);
        open.extend(begun.map(|&function| Open { function, start, blocked: Nanos(0) }));
        open.iter_mut().filter(|_| is_blocked).for_each(|it| it.blocked += times.end - start);
        end = end.max(times.end);
    }
    close(&mut open, 0, end);

    let mut labels = Vec::from_iter(labels);
    labels.sort_rows_by_key(|it| it.1);
    let labels = Vec::from_iter(labels.into_iter().map(|(id, _)| {
        let kind = query.functions.get(id).kind;
        let short = matches!(kind, FunctionKind::Code(_)).then(|| query.short_label(id));
        let [name, unique] =
            [query.label(id), query.unique_label(id)].map(|it| printable(&it).into_owned());
        let (module, short) =
            (query.module_name(id).map(printable), short.as_deref().map(printable));
        json!([name, kind_name(kind), module, short, unique])
    }));
    let offered = threads
        .iter()
        .enumerate()
        .filter(|(at, it)| *at < MAX_THREADS || Some(tid_of(it.track)) == tid);
    let offered = offered
        .map(|(_, it)| json!([tid_of(it.track), printable(&query.thread_name(it.track, true))]));
    json!({
        "threads": Vec::from_iter(offered),
        "tid": tid,
        "from": since_origin(profile, profile.info.start),
        "to": super::millis(profile.elapsed()),
        "labels": labels,
        "boxes": boxes,
        "tooNarrow": too_narrow,
        "cutAt": is_cut.then_some(MAX_DEPTH),
        "basis": super::basis(query, true),
    })
}

/// The time between two samples of a running thread. An import does not say, so it is measured.
fn sample_length(profile: &Profile) -> Nanos {
    if let frequency @ 1.. = profile.info.frequency {
        return Nanos(1_000_000_000 / u64::from(frequency));
    }
    let mut latest = FxHashMap::default();
    let gaps = profile.samples().filter_map(|it| Some(it.time - latest.insert(it.track, it.time)?));
    let mut gaps = Vec::from_iter(gaps.filter(|&it| it > Nanos(0)));
    let quartile = gaps.len() / 4;
    if gaps.is_empty() { Nanos::from_millis(1) } else { *gaps.select_nth_unstable(quartile).1 }
}

/// In the order of their starts. Blocks whose stacks were not taken have no place in time.
fn stretches(query: &Query, tid: Option<u32>, period: Nanos) -> Vec<Stretch> {
    let profile = query.profile;
    // A transform takes stacks out of the costs, and not out of the profile.
    let costs = query.costs.iter().filter(|it| Some(profile.track(it.track).tid.0) == tid);
    let kept = rustc_hash::FxHashSet::from_iter(costs.map(|it| (it.track, it.stack)));
    let half = Nanos(period.0 / 2);
    let samples = profile.samples().map(|it| Stretch {
        times: it.time - half..it.time + half,
        context: (it.track, it.marks, it.stack),
        is_blocked: false,
    });
    let is_drawn =
        |it: &&crate::model::Block| !it.is_estimate && Some(profile.track(it.track).tid.0) == tid;
    let blocks = profile.blocks().filter(is_drawn).map(|it| Stretch {
        times: it.times(),
        context: (it.track, it.marks, without_scheduler_hook(profile, it.stack)),
        is_blocked: true,
    });
    let mut all = Vec::from_iter(
        samples.chain(blocks).filter(|it| kept.contains(&(it.context.0, it.context.2))),
    );
    all.sort_by_key(|it| it.times.start);
    all
}

/// Outermost first.
fn path(query: &mut Query, (_, marks, stack): Context) -> Rc<[FunctionId]> {
    let (profile, marks) = (query.profile, marks.filter(|_| !query.is_focused()));
    let mut path = Vec::from_iter(
        profile.mark_and_outer(marks).map(|it| query.functions.mark(profile.mark_name(it))),
    );
    path.reverse();
    path.extend(query.functions_of(stack));
    path.into()
}
