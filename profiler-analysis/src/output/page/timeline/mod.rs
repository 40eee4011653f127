//! Processes and threads over time, in as many buckets as the screen has room for.

mod axis;
mod counters;
mod lanes;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use self::axis::Axis;
use self::lanes::Lanes;
use super::millis;
use crate::model::{Block, BlockKind, Chunk, Id, Nanos, Profile, TrackId};
use crate::query::Estimates;
use crate::text::printable;

const MAX_PROCESSES: usize = 50;
const MAX_THREADS: usize = 50;

pub struct TimelineRequest {
    /// From the start of the run.
    pub range: Range<Nanos>,
    pub buckets: usize,
    /// The processes whose threads are wanted, beside those that start unfolded. `None` is all.
    pub unfolded: Option<Vec<String>>,
    /// Also the graphs that start folded away.
    pub all_counters: bool,
}

#[derive(Clone, Copy, Default)]
struct Activity {
    cpu: Nanos,
    is_seen: bool,
    has_marks: bool,
}

/// Processes of one name are one row, as they are one root of a tree.
struct Process<'a> {
    name: &'a str,
    cpu: Nanos,
    has_marks: bool,
    tracks: Vec<TrackId>,
}

pub fn describe(profile: &Profile, request: &TimelineRequest) -> Value {
    let axis = Axis::new(profile.info.origin(), &request.range, request.buckets);
    let chunks: Vec<&Chunk> =
        profile.chunks.iter().filter(|it| it.may_reach(&axis.range)).collect();
    let activity = activity(profile, &chunks, &axis);
    let mut processes = processes(profile, &activity);
    let more = processes.len().saturating_sub(MAX_PROCESSES);
    processes.truncate(MAX_PROCESSES);

    let starts_unfolded = |process: &Process| process.has_marks || processes.len() == 1;
    let mut process_of = vec![None; profile.tracks.len()];
    let mut threads = FxHashMap::<TrackId, [Vec<u64>; 3]>::default();
    for (index, process) in processes.iter().enumerate() {
        process.tracks.iter().for_each(|track| process_of[track.index()] = Some(index));
        let is_asked = |names: &Vec<String>| names.iter().any(|it| *it == printable(process.name));
        if starts_unfolded(process) || request.unfolded.as_ref().is_none_or(is_asked) {
            let shown = process.tracks.iter().take(MAX_THREADS);
            threads.extend(shown.map(|&track| (track, std::array::from_fn(|_| axis.empty()))));
        }
    }

    let (mut all, mut by_process) = (axis.empty(), vec![axis.empty(); processes.len()]);
    for sample in chunks.iter().flat_map(|chunk| &chunk.samples) {
        let own = threads.get_mut(&sample.track).map(|[cpu, ..]| cpu);
        let process = process_of[sample.track.index()].map(|index| &mut by_process[index]);
        let cpu = profile.info.measures.cpu_time(sample);
        for buckets in [Some(&mut all), process, own].into_iter().flatten() {
            axis.spread(buckets, sample.time - Nanos(cpu.0 / 2), cpu);
        }
    }
    chunks.iter().for_each(|chunk| add_blocks(chunk, &axis, &mut threads));
    let lanes = Lanes::new(profile, &chunks, &axis, |track| threads.contains_key(&track));

    let thread_row = |&id: &TrackId| {
        let (track, [cpu, wait, sleep]) = (profile.track(id), threads.get(&id)?);
        Some(json!({
            "track": id.index(),
            "name": printable(&profile.strings[track.thread_name]),
            "pid": track.pid.0,
            "tid": track.tid.0,
            "isStream": track.tid.is_stream(),
            "cpuMs": millis(activity[id.index()].cpu),
            "cpu": axis.percentages(cpu),
            "wait": axis.percentages(wait),
            "sleep": axis.percentages(sleep),
            "lanes": lanes.of(id),
        }))
    };
    let process_row = |(process, cpu): (&Process, &Vec<u64>)| {
        json!({
            "name": printable(process.name),
            "cpuMs": millis(process.cpu),
            "cpu": axis.percentages(cpu),
            "startsUnfolded": starts_unfolded(process),
            "threadCount": process.tracks.len(),
            "threads": Vec::from_iter(process.tracks.iter().filter_map(thread_row)),
        })
    };
    let losses = chunks.iter().flat_map(|chunk| &chunk.losses);
    let mut losses: Vec<usize> = losses.filter_map(|loss| axis.bucket(loss.time)).collect();
    losses.dedup();
    let (counters, series) = counters::graphs(profile, &axis, request.all_counters);
    let more_counters = series - counters.len();
    json!({
        "from": millis(request.range.start),
        "to": millis(request.range.end),
        "firstBucket": axis.millis(axis.range.start),
        "bucket": millis(axis.step),
        "cpu": axis.percentages(&all),
        "losses": losses,
        "counters": counters,
        "moreCounters": more_counters,
        "processes": Vec::from_iter(processes.iter().zip(&by_process).map(process_row)),
        "moreProcesses": more,
        "links": lanes.links(&chunks),
    })
}

fn add_blocks(chunk: &Chunk, axis: &Axis, threads: &mut FxHashMap<TrackId, [Vec<u64>; 3]>) {
    let estimates = Estimates::of(chunk);
    // The estimates of a period lie end to end, and are spread as one.
    let are_alike = |one: &Block, next: &Block| {
        one.is_estimate
            && next.is_estimate
            && (one.track, one.kind) == (next.track, next.kind)
            && estimates.period_of(one) == estimates.period_of(next)
    };
    for blocks in chunk.blocks.chunk_by(are_alike) {
        let length = blocks.iter().fold(Nanos(0), |sum, it| sum + it.length);
        let block = &Block { length, ..blocks[0] };
        let Some([_, wait, sleep]) = threads.get_mut(&block.track) else { continue };
        let buckets = match block.kind {
            BlockKind::Wait => wait,
            BlockKind::Sleep => sleep,
            BlockKind::Runnable => continue,
        };
        if !block.is_estimate {
            axis.spread_thinly(buckets, block.start, block.length, block.length);
            continue;
        }
        // Drawn where they lie, estimates would show all threads stalling in step.
        for (Range { start, end }, length) in estimates.spread(block) {
            axis.spread_thinly(buckets, start, end - start, length);
        }
    }
}

/// By track.
fn activity(profile: &Profile, chunks: &[&Chunk], axis: &Axis) -> Vec<Activity> {
    let mut tracks = vec![Activity::default(); profile.tracks.len()];
    for chunk in chunks {
        for sample in chunk.samples.iter().filter(|it| axis.range.contains(&it.time)) {
            let track = &mut tracks[sample.track.index()];
            (track.cpu, track.is_seen) = (track.cpu + profile.info.measures.cpu_time(sample), true);
        }
        for block in chunk.blocks.iter().filter(|it| axis.overlaps(it.start, it.length)) {
            tracks[block.track.index()].is_seen = true;
        }
    }
    let spans = chunks.iter().flat_map(|chunk| &chunk.spans).chain(&profile.open_spans);
    for span in spans.filter(|it| axis.overlaps(it.start, it.length)) {
        let track = &mut tracks[span.track.index()];
        (track.has_marks, track.is_seen) = (true, true);
    }
    tracks
}

/// Rows whose times are within a factor of two go by name, so that they seldom swap while live.
fn rank(cpu: Nanos) -> Reverse<Option<u32>> {
    Reverse(cpu.0.checked_ilog2())
}

fn processes<'a>(profile: &'a Profile, activity: &[Activity]) -> Vec<Process<'a>> {
    let mut by_name = BTreeMap::new();
    for (index, own) in activity.iter().enumerate().filter(|(_, own)| own.is_seen) {
        let name = &*profile.strings[profile.tracks[index].process_name];
        let blank = || Process { name, cpu: Nanos(0), has_marks: false, tracks: Vec::new() };
        let process = by_name.entry(name).or_insert_with(blank);
        (process.cpu, process.has_marks) =
            (process.cpu + own.cpu, process.has_marks | own.has_marks);
        process.tracks.push(TrackId::from_index(index));
    }
    let mut processes: Vec<Process> = by_name.into_values().collect();
    processes.sort_by_key(|process| (rank(process.cpu), !process.has_marks));
    for Process { tracks, cpu, .. } in &mut processes {
        tracks.sort_by_key(|id| (!activity[id.index()].has_marks, rank(activity[id.index()].cpu)));
        let shown = tracks.len().min(MAX_THREADS);
        let is_idle = |own: Activity| !own.has_marks && own.cpu.0 < cpu.0 / 1000;
        tracks[..shown].sort_by_key(|&id| {
            (is_idle(activity[id.index()]), profile.track(id).pid, profile.track(id).tid)
        });
    }
    processes
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::{Block, ThreadTimes, Waker};
    use crate::testing::{any_profile, seeded};

    #[test]
    fn estimated_waits_are_spread_over_their_period_and_seen_ones_are_not() {
        let (track, start, zero) = (TrackId::from_index(0), Nanos(0), Nanos(0));
        let (cpu, wait) = (Nanos(300), Nanos(100));
        let times = ThreadTimes { start, track, cpu, runnable: zero, sleep: zero, wait };
        let axis = Axis::new(start, &(start..Nanos(400)), 4);
        let drawn = |is_estimate| {
            let (kind, waker) = (BlockKind::Wait, Waker::Unknown);
            let block = Block {
                start,
                length: wait,
                track,
                stack: None,
                marks: None,
                kind,
                waker,
                cause: Default::default(),
                is_estimate,
            };
            let chunk =
                Chunk { blocks: vec![block], thread_times: vec![times], ..Chunk::default() };
            let mut threads =
                FxHashMap::from_iter([(track, std::array::from_fn(|_| axis.empty()))]);
            add_blocks(&chunk, &axis, &mut threads);
            threads[&track][1][..4].to_vec()
        };
        assert_eq!([drawn(true), drawn(false)], [[25; 4], [100, 0, 0, 0]]);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn rows_hold_each_sample_and_span_once(profile in any_profile(), buckets in 1..300_usize) {
            let range = Nanos(0)..profile.duration() + Nanos(1);
            let reply = describe(&profile, &TimelineRequest { range, buckets, unfolded: None, all_counters: false });
            let list = |value: &Value| value.as_array().unwrap().clone();
            let threads: Vec<Value> =
                list(&reply["processes"]).iter().flat_map(|it| list(&it["threads"])).collect();
            let cpu: f64 = threads.iter().map(|it| it["cpuMs"].as_f64().unwrap()).sum();
            let sampled: f64 = profile.samples().map(|it| millis(Nanos(it.weight))).sum();
            prop_assert!((cpu - sampled).abs() < 1e-6);
            let bars = threads.iter().flat_map(|it| list(&it["lanes"])).flat_map(|it| list(&it));
            let spans: u64 = bars.map(|bar| bar["count"].as_u64().unwrap()).sum();
            prop_assert_eq!(spans, profile.spans().count() as u64);
        }
    }
}
