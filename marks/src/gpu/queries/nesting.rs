//! Turns a tree's timestamps into spans that nest in time.
//!
//! Spans nest as they were begun, unless the GPU ran them apart, as it may those of two command
//! buffers. The inner one is then a tree of its own. Trees that ran inside one another are joined.

use super::clock::Calibration;
use super::timer::Tree;
use crate::gpu::Timed;

/// No calibration is this far off. A time that is, comes from a counter that was reset or stopped.
const SLACK_NANOS: u64 = 5_000_000;

/// The latest end that has been reported, on both clocks.
#[derive(Clone, Copy)]
pub struct Latest {
    ticks: u64,
    time: u64,
}

/// Each span's start and end, if it has ones that can be true.
fn times(
    tree: &Tree,
    clock: &Calibration,
    now: u64,
    latest: &mut Option<Latest>,
) -> Vec<Option<[u64; 2]>> {
    let mut times = Vec::from_iter(tree.spans.iter().map(|span| {
        let [start, end] = span.ticks?.map(|it| clock.time_of(it));
        let possible = span.issued.saturating_sub(SLACK_NANOS)..now + SLACK_NANOS;
        (clock.reaches(span.issued) && possible.contains(&start) && possible.contains(&end))
            .then_some([start, end.max(start)])
    }));
    // What error the calibration has must not put a span before its issue, or before a span that
    // the GPU had finished. The whole tree moves, so that its lengths stay exact.
    let known =
        || tree.spans.iter().zip(&times).filter_map(|(it, &times)| Some((it, it.ticks?, times?)));
    let shifts = known().map(|(span, [begin, _], [start, _])| {
        let before = latest.filter(|it| clock.distance(it.ticks, begin) >= 0);
        span.issued.max(before.map_or(0, |it| it.time)).saturating_sub(start)
    });
    let shift = shifts.max().unwrap_or(0).min(SLACK_NANOS);
    let ends = known().map(|(_, [_, ticks], [_, end])| Latest { ticks, time: end + shift });
    *latest = ends.chain(*latest).max_by_key(|it| it.time);
    times.iter_mut().flatten().flatten().for_each(|time| *time += shift);
    times
}

/// Outermost first, and siblings in the order of time. Those without true times are left out.
pub fn settle(
    tree: &Tree,
    clock: &Calibration,
    now: u64,
    latest: &mut Option<Latest>,
) -> Vec<Timed> {
    let times = times(tree, clock, now, latest);
    // Each span's path from its root, which sorts as the result does.
    let mut paths = vec![Vec::new(); times.len()];
    for (at, [start, end]) in times.iter().enumerate().filter_map(|(at, it)| Some((at, (*it)?))) {
        let mut outer = std::iter::successors(tree.spans[at].outer, |&it| tree.spans[it].outer);
        let parent =
            outer.find(|&it| times[it].is_some_and(|[from, to]| from <= end && start <= to));
        paths[at] = [parent.map_or(&[][..], |it| &paths[it]), &[(start, at, end)]].concat();
    }
    paths.sort();

    // For each open span, the time in it that is after its children so far.
    let mut room: Vec<[u64; 2]> = Vec::new();
    let timed = |path: &Vec<(u64, usize, u64)>| {
        let (&(start, at, end), depth) = (path.last()?, path.len() - 1);
        room.truncate(depth);
        let [from, to] = room.last().copied().unwrap_or([0, u64::MAX]);
        let [start, end] = [start, end].map(|it| it.clamp(from, to));
        room.last_mut().into_iter().for_each(|it| it[0] = end);
        room.push([start, end]);
        let span = &tree.spans[at];
        let name = tree.names[span.name.clone()].to_vec();
        Some(Timed { name, depth, issued: span.issued, start, end })
    };
    paths.iter().filter_map(timed).collect()
}

/// Moves a tree into another if it ran inside that, as a secondary command buffer does in its primary.
pub fn graft(inner: &mut Vec<Timed>, outer: &mut Vec<Timed>) -> bool {
    let (start, end) = (inner[0].start, inner[0].end);
    let holds = |it: &Timed| (it.start..it.end).contains(&start) && end <= it.end;
    // An empty span at the very start of another may as well have come before it.
    let Some(parent) = outer.iter().rposition(holds).filter(|_| end > outer[0].start) else {
        return false;
    };
    let depth = outer[parent].depth + 1;
    let is_before = |it: &&Timed| it.depth >= depth && it.end <= start;
    let at = parent + 1 + outer[parent + 1..].iter().take_while(is_before).count();
    inner.iter_mut().for_each(|it| it.depth += depth);
    outer.splice(at..at, inner.drain(..));
    true
}

#[cfg(test)]
mod tests {
    use super::super::timer::Pending;
    use super::*;

    const ORIGIN: u64 = 1_000_000_000;

    /// Each span is named by a letter, in order. The GPU's clock reads 0 at `ORIGIN + error`.
    fn settled(
        spans: &[(Option<usize>, [u64; 2])],
        error: i64,
        latest: &mut Option<Latest>,
    ) -> String {
        let pending = |(at, &(outer, ticks))| Pending {
            name: at..at + 1,
            outer,
            issued: ORIGIN,
            slot: 0,
            has_end: true,
            ticks: Some(ticks),
        };
        let spans = spans.iter().enumerate().map(pending).collect();
        let tree = Tree { spans, names: b"abcdef".into(), ..Tree::default() };
        let now = || ORIGIN.saturating_add_signed(error);
        let clock = Calibration::measure((1.0, 64), now, || Some(0)).unwrap();
        let describe = |it: Timed| {
            let (name, indent) = (char::from(it.name[0]), ">".repeat(it.depth));
            format!("{indent}{name} {}..{}", it.start - ORIGIN, it.end - ORIGIN)
        };
        Vec::from_iter(settle(&tree, &clock, ORIGIN + 1000, latest).into_iter().map(describe))
            .join(", ")
    }

    #[test]
    fn an_empty_span_stays_beside_the_one_that_starts_with_it() {
        let spans = [(None, [10, 50]), (Some(0), [10, 10]), (Some(0), [10, 52])];
        assert_eq!(settled(&spans, 0, &mut None), "a 10..50, >b 10..10, >c 10..50");
    }

    #[test]
    fn a_span_that_ran_apart_from_the_one_around_it_is_a_tree_of_its_own() {
        let spans =
            [(None, [50, 90]), (Some(0), [10, 40]), (Some(1), [20, 30]), (Some(0), [60, 70])];
        assert_eq!(settled(&spans, 0, &mut None), "b 10..40, >c 20..30, a 50..90, >d 60..70");
    }

    #[test]
    fn a_time_that_cannot_be_is_left_out_and_the_spans_inside_it_are_kept() {
        let spans = [(None, [10, 90]), (Some(0), [20, 1 << 40]), (Some(1), [30, 40])];
        assert_eq!(settled(&spans, 0, &mut None), "a 10..90, >c 30..40");
    }

    #[test]
    fn an_error_of_calibration_changes_neither_order_nor_lengths() {
        let latest = &mut None;
        assert_eq!(settled(&[(None, [10, 90])], -30, latest), "a 0..80");
        assert_eq!(
            settled(&[(None, [95, 99]), (Some(0), [96, 97])], -60, latest),
            "a 80..84, >b 81..82"
        );
    }
}
