//! Chooses the processes and threads that get a row, and their order.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use super::TimelineRequest;
use super::axis::Axis;
use crate::model::{BlockKind, Chunk, Id, Nanos, Profile, TrackId};
use crate::order::SortRows;
use crate::query::WaitKinds;
use crate::text::printable;

const MAX_PROCESSES: usize = 50;
const MAX_THREADS: usize = 50;
/// Of a process's threads that did nothing in the range. They may be stuck, and may have ended.
const MAX_SILENT: usize = 16;

#[derive(Clone, Copy, Default)]
struct Activity {
    cpu: Nanos,
    /// Its time in waits for a lock or a disk.
    stalled: Nanos,
    is_seen: bool,
    has_marks: bool,
}

/// Processes of one name are one row, as they are one root of a tree.
#[derive(Default)]
pub struct Process<'a> {
    pub name: &'a str,
    pub cpu: Nanos,
    pub starts_unfolded: bool,
    pub tracks: Vec<TrackId>,
    /// The threads whose rows are sent, in order.
    pub shown: Vec<TrackId>,
    stalled: Nanos,
    has_marks: bool,
}

pub struct Rows<'a> {
    pub processes: Vec<Process<'a>>,
    /// How many more there are.
    pub more: usize,
    /// By track.
    pub cpu: Vec<Nanos>,
}

impl<'a> Rows<'a> {
    pub fn choose(
        profile: &'a Profile,
        chunks: &[&Chunk],
        axis: &Axis,
        request: &TimelineRequest,
    ) -> Self {
        let activity = activity(profile, chunks, axis);
        let mut processes = processes(profile, chunks, &activity);
        let is_only = processes.len() == 1;
        let is_listed =
            |names: &[String], it: &Process| names.iter().any(|name| *name == printable(it.name));
        let is_kept = |id: TrackId| request.kept_tids.contains(&profile.track(id).tid.0);
        let is_found = |id: TrackId| {
            let track = profile.track(id);
            request.is_found(&format!("{} ({})", &profile.strings[track.thread_name], track.tid))
                || profile.container_title(track).is_some_and(|it| request.is_found(&it))
        };
        let (mut found, mut more) = (0, 0);
        processes.retain_mut(|process| {
            let is_named = request.is_found(process.name);
            let is_match = is_named || process.tracks.iter().any(|&id| is_found(id));
            found += usize::from(is_match);
            let has_row = is_match && found <= MAX_PROCESSES
                || is_listed(&request.kept_processes, process)
                || process.tracks.iter().any(|&id| is_kept(id));
            if !has_row {
                more += usize::from(is_match);
                return false;
            }
            process.starts_unfolded = process.has_marks || is_only;
            let is_unfolded = process.starts_unfolded
                || !is_named
                || request.unfolded.as_ref().is_none_or(|it| is_listed(it, process));
            let own = |id: TrackId| activity[id.index()];
            let mut tracks = process.tracks.clone();
            tracks.sort_rows_by_key(|&id| {
                (!own(id).has_marks, !own(id).is_seen, rank(own(id).cpu + own(id).stalled))
            });
            let (mut wanted, mut silent) = (0, 0);
            tracks.retain(|&id| {
                let is_wanted = is_unfolded && (is_named || is_found(id));
                wanted += usize::from(is_wanted);
                silent += usize::from(is_wanted && !own(id).is_seen);
                is_kept(id) || is_wanted && wanted <= MAX_THREADS && silent <= MAX_SILENT
            });
            let is_idle =
                |own: Activity| !own.has_marks && (own.cpu + own.stalled).0 < process.cpu.0 / 1000;
            tracks.sort_rows_by_key(|&id| {
                (is_idle(own(id)), profile.track(id).pid, profile.track(id).tid)
            });
            process.shown = tracks;
            true
        });
        Self { processes, more, cpu: activity.iter().map(|it| it.cpu).collect() }
    }
}

/// By track.
fn activity(profile: &Profile, chunks: &[&Chunk], axis: &Axis) -> Vec<Activity> {
    let (mut tracks, mut kinds) =
        (vec![Activity::default(); profile.tracks.len()], WaitKinds::new(profile));
    for chunk in chunks {
        for sample in chunk.samples.iter().filter(|it| axis.range.contains(&it.time)) {
            let track = &mut tracks[sample.track.index()];
            track.is_seen = true;
            if axis.wanted.contains(&sample.time) {
                track.cpu += profile.info.measures.cpu_time(sample);
            }
        }
        for block in chunk.blocks.iter().filter(|it| axis.overlaps(it.start, it.length)) {
            let track = &mut tracks[block.track.index()];
            track.is_seen = true;
            if block.kind == BlockKind::Wait && kinds.of(block.stack).is_stall() {
                track.stalled += block.length;
            }
        }
        for line in chunk.logs.iter().filter(|it| axis.range.contains(&it.time)) {
            tracks[line.track.index()].is_seen = true;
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
fn rank(time: Nanos) -> Reverse<Option<u32>> {
    Reverse(time.0.checked_ilog2())
}

/// A process is there while any of its threads is seen or its counters are read, with all its threads.
fn processes<'a>(
    profile: &'a Profile,
    chunks: &[&Chunk],
    activity: &[Activity],
) -> Vec<Process<'a>> {
    let seen = profile.tracks.iter().zip(activity).filter(|it| it.1.is_seen);
    let read = chunks.iter().flat_map(|chunk| &chunk.readings).map(|it| profile.series[it.series]);
    let mut living = FxHashSet::from_iter(seen.map(|(it, _)| (it.pid, it.process_name)));
    living.extend(read.map(|it| (it.pid, it.group)));
    let mut by_name = BTreeMap::<&str, Process>::new();
    for (index, (track, own)) in profile.tracks.iter().zip(activity).enumerate() {
        if living.contains(&(track.pid, track.process_name)) {
            let name = &*profile.strings[track.process_name];
            let process =
                by_name.entry(name).or_insert_with(|| Process { name, ..Process::default() });
            process.cpu += own.cpu;
            process.stalled += own.stalled;
            process.has_marks |= own.has_marks;
            process.tracks.push(TrackId::from_index(index));
        }
    }
    let mut processes = Vec::from_iter(by_name.into_values());
    processes.sort_rows_by_key(|it| (rank(it.cpu + it.stalled), !it.has_marks));
    processes
}
