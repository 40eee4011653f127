//! Processes and threads over time, in as many buckets as the screen has room for.

mod axis;
mod counters;
mod lanes;
mod rows;

use std::ops::Range;

use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use self::axis::Axis;
use self::lanes::Lanes;
use self::rows::{Process, Rows};
use super::millis;
use crate::model::{Block, BlockKind, Chunk, Id, Nanos, Profile, TrackId};
use crate::query::Estimates;
use crate::text::printable;

/// The agent's files follow each other more closely than this.
const SHORTEST_GAP: Nanos = Nanos::from_millis(500);

#[derive(Default)]
pub struct TimelineRequest {
    /// From the start of the run.
    pub range: Range<Nanos>,
    pub buckets: usize,
    /// The processes whose threads are wanted, beside those that start unfolded. `None` is all.
    pub unfolded: Option<Vec<String>>,
    /// Also the graphs that start folded away.
    pub all_counters: bool,
    /// The processes, threads and counters that have rows whatever else has.
    pub kept_processes: Vec<String>,
    pub kept_tids: Vec<u32>,
    pub kept_counters: Vec<String>,
    /// Other rows are left out unless their names hold this.
    pub search: String,
}

impl TimelineRequest {
    fn is_found(&self, name: &str) -> bool {
        self.search.is_empty()
            || printable(name).to_lowercase().contains(&self.search.to_lowercase())
    }
}

/// A thread's time on a CPU, waiting, asleep and in the run queue, by bucket.
type Layers = [Vec<u64>; 4];

pub fn describe(profile: &Profile, request: &TimelineRequest) -> Value {
    let axis = Axis::new(profile.info.origin(), &request.range, request.buckets);
    let chunks: Vec<&Chunk> =
        profile.chunks.iter().filter(|it| it.may_reach(&axis.range)).collect();
    let Rows { processes, more, cpu: cpu_by_track } =
        Rows::choose(profile, &chunks, &axis, request);
    let mut process_of = vec![None; profile.tracks.len()];
    let mut threads = FxHashMap::<TrackId, Layers>::default();
    for (index, process) in processes.iter().enumerate() {
        process.tracks.iter().for_each(|track| process_of[track.index()] = Some(index));
        threads.extend(process.shown.iter().map(|&it| (it, std::array::from_fn(|_| axis.empty()))));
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
        let (track, [cpu, wait, sleep, runnable]) = (profile.track(id), threads.get(&id)?);
        Some(json!({
            "track": id.index(),
            "name": printable(&profile.strings[track.thread_name]),
            "pid": track.pid.0,
            "tid": track.tid.0,
            "isStream": track.tid.is_stream(),
            "cpuMs": millis(cpu_by_track[id.index()]),
            "cpu": axis.percentages(cpu),
            "wait": axis.percentages(wait),
            "sleep": axis.percentages(sleep),
            "runnable": axis.percentages(runnable),
            "lanes": lanes.of(id),
        }))
    };
    let process_row = |(process, cpu): (&Process, &Vec<u64>)| {
        json!({
            "name": printable(process.name),
            "cpuMs": millis(process.cpu),
            "cpu": axis.percentages(cpu),
            "startsUnfolded": process.starts_unfolded,
            "threadCount": process.tracks.len(),
            "threads": Vec::from_iter(process.shown.iter().filter_map(thread_row)),
        })
    };
    let losses = chunks.iter().flat_map(|chunk| &chunk.losses);
    let mut losses: Vec<usize> = losses.filter_map(|loss| axis.bucket(loss.time)).collect();
    losses.dedup();
    let (counters, series) = counters::graphs(profile, &axis, request);
    let more_counters = series - counters.len();
    json!({
        "from": millis(request.range.start),
        "to": millis(request.range.end),
        "firstBucket": axis.millis(axis.range.start),
        "bucket": millis(axis.step),
        "cpu": axis.percentages(&all),
        "losses": losses,
        "gaps": gaps(profile, &axis),
        "counters": counters,
        "moreCounters": more_counters,
        "processes": Vec::from_iter(processes.iter().zip(&by_process).map(process_row)),
        "moreProcesses": more,
        "links": lanes.links(&chunks),
    })
}

fn add_blocks(chunk: &Chunk, axis: &Axis, threads: &mut FxHashMap<TrackId, Layers>) {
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
        let Some([_, wait, sleep, runnable]) = threads.get_mut(&block.track) else { continue };
        let buckets = match block.kind {
            BlockKind::Wait => wait,
            BlockKind::Sleep => sleep,
            BlockKind::Runnable => runnable,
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

/// The stretches in which nothing was recorded, or of which nothing is kept.
fn gaps(profile: &Profile, axis: &Axis) -> Vec<[f64; 2]> {
    let between = profile.chunks.windows(2).map(|it| (it[0].end, it[1].start - it[0].end));
    let gaps =
        between.filter(|&(start, length)| length >= SHORTEST_GAP && axis.overlaps(start, length));
    gaps.map(|(start, length)| [start, start + length].map(|it| axis.millis(it))).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::{Block, ThreadTimes, Waker};
    use crate::testing::{any_profile, seeded};

    #[test]
    fn a_rows_total_is_of_the_range_and_not_of_its_buckets() {
        let lines =
            (0..100).map(|it| format!("app 1 1.{it:03}: 1000000 cpu-clock:\n\t10 f (/a)\n\n"));
        let text = String::from_iter(lines);
        let profile = crate::import::read(Box::new(text.as_bytes()), &Default::default());
        let range = Nanos(15_500_000)..Nanos(55_500_000);
        let request = TimelineRequest { range, buckets: 4, ..TimelineRequest::default() };
        assert_eq!(describe(&profile.unwrap().profile, &request)["processes"][0]["cpuMs"], 40.0);
    }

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
            let reply = describe(&profile, &TimelineRequest { range, buckets, ..TimelineRequest::default() });
            let list = |value: &Value| value.as_array().unwrap().clone();
            let threads: Vec<Value> =
                list(&reply["processes"]).iter().flat_map(|it| list(&it["threads"])).collect();
            let cpu: f64 = threads.iter().map(|it| it["cpuMs"].as_f64().unwrap()).sum();
            let sampled: f64 = profile.samples().map(|it| millis(Nanos(it.weight))).sum();
            prop_assert!((cpu - sampled).abs() < 1e-6);
            let bars = threads.iter().flat_map(|it| list(&it["lanes"])).flat_map(|it| list(&it));
            let spans: u64 = bars.filter(|bar| bar["kind"] != "log").map(|bar| bar["count"].as_u64().unwrap()).sum();
            prop_assert_eq!(spans, profile.spans().count() as u64);
        }
    }
}
