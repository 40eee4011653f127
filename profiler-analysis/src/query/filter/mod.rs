//! Narrows a profile to some processes, threads, times, marks or stacks.

mod estimated;
mod gpu_idle;
mod in_range;
mod inside_mark;
mod no_kernel;

use std::ops::Range;

use regex::Regex;
use rustc_hash::FxHashSet;

use self::estimated::Placement;
use super::function::mark_label;
use super::gpu::{IdleTimes, idle_times};
use super::stretches::intersection;
use super::{Functions, QueryError};
use crate::model::{
    Frame, FrameId, Id, MarkId, Nanos, Pid, Profile, Series, Span, StackId, Track, TrackId,
};

/// An empty list or a `None` keeps everything.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub pids: Vec<Pid>,
    pub processes: Vec<String>,
    /// Units, with or without their endings, or ids, which may be longer or shorter than ours.
    pub containers: Vec<String>,
    /// Names or tids.
    pub threads: Vec<String>,
    /// From the start of the profile.
    pub from: Option<Nanos>,
    pub to: Option<Nanos>,
    /// Keeps the stacks in which some function matches.
    pub focus: Option<Regex>,
    pub mark: Option<String>,
    /// The percentage of the calls of `mark` to keep.
    pub slowest: Option<f64>,
    /// Keeps the calls of `mark` that have all these keys and values.
    pub tags: Vec<(String, String)>,
    pub tracks: Option<FxHashSet<TrackId>>,
    pub gpu_idle: bool,
    pub no_kernel: bool,
}

impl Filter {
    pub fn is_empty(&self) -> bool {
        self.pids.is_empty()
            && self.processes.is_empty()
            && self.containers.is_empty()
            && self.threads.is_empty()
            && self.from.or(self.to).is_none()
            && self.focus.is_none()
            && self.mark.is_none()
            && self.tracks.is_none()
            && !self.gpu_idle
            && !self.no_kernel
    }

    pub fn apply(&self, profile: &mut Profile) -> Result<(), QueryError> {
        if self.is_empty() {
            return Ok(());
        }
        let range = self.from.or(self.to).map(|_| self.time_range(profile)).transpose()?;
        let idle = self.idle_times(profile)?;
        self.narrow(profile, range, idle)
    }

    /// They are those of the whole profile, whatever else is left out.
    fn idle_times(&self, profile: &Profile) -> Result<Option<IdleTimes>, QueryError> {
        let is_needed = self.gpu_idle && profile.info.gpu_idle.is_none();
        is_needed.then(|| idle_times(profile)).transpose()
    }

    fn narrow(
        &self,
        profile: &mut Profile,
        range: Option<Range<Nanos>>,
        idle: Option<IdleTimes>,
    ) -> Result<(), QueryError> {
        let cuts_time = range.is_some() || self.mark.is_some() || idle.is_some();
        let placement = cuts_time.then(|| Placement::of(profile));
        if let Some(range) = &range {
            in_range::keep(profile, range.clone());
        }
        let is_picked =
            |index| self.tracks.as_ref().is_none_or(|it| it.contains(&TrackId::from_index(index)));
        let tracks = profile.tracks.iter().enumerate();
        let tracks: Vec<bool> =
            tracks.map(|(index, it)| is_picked(index) && self.keeps_track(profile, it)).collect();
        let [kept, dropped] = [true, false].map(|side| {
            let own = profile.tracks.iter().zip(&tracks).filter(|it| *it.1 == side);
            FxHashSet::from_iter(own.map(|(track, _)| (track.pid, track.process_name)))
        });
        profile.info.has_parts_of_processes |= self.focus.is_some() || !kept.is_disjoint(&dropped);
        let series: Vec<bool> =
            profile.series.iter().map(|(_, it)| self.keeps_series(profile, it)).collect();
        let focused = self.focus.as_ref().map(|focus| {
            let marks =
                profile.fold_marks(false, |outer, name| outer || focus.is_match(&mark_label(name)));
            (marks, stacks_matching(profile, focus))
        });
        let is_wanted = |frame| self.names_process(profile, frame);
        let roots =
            profile.fold_stacks(None, |root, frame| root.or_else(|| Some(is_wanted(frame))));
        let keeps = |track: TrackId, marks: Option<MarkId>, stack: Option<StackId>| {
            let is_focused = |(by_mark, by_stack): &(Vec<bool>, Vec<bool>)| {
                marks.is_some_and(|it| by_mark[it.index()])
                    || stack.is_some_and(|it| by_stack[it.index()])
            };
            let is_nameless =
                profile.strings[profile.tracks[track.index()].process_name].is_empty();
            let has_root = || stack.is_some_and(|it| roots[it.index()] == Some(true));
            (!is_nameless || self.processes.is_empty() || has_root())
                && tracks[track.index()]
                && focused.as_ref().is_none_or(is_focused)
        };
        for chunk in &mut profile.chunks {
            chunk.samples.retain(|it| keeps(it.track, it.marks, it.stack));
            chunk.blocks.retain(|it| keeps(it.track, it.marks, it.stack));
            chunk.totals.retain(|it| keeps(it.track, None, it.stack));
            let launcher = |span: &Span| span.stack.filter(|_| !span.kind.is_mark());
            chunk.spans.retain(|it| keeps(it.track, Some(it.mark), launcher(it)));
            chunk.links.retain(|it| keeps(it.track, Some(it.mark), None));
            chunk.readings.retain(|it| series[it.series.index()]);
            // These have no stack, so a focus drops them and threads go by their samples.
            chunk.thread_times.retain(|it| keeps(it.track, None, None));
            chunk.logs.retain(|it| keeps(it.track, None, None));
            chunk
                .probe_hits
                .retain(|it| it.track.map_or(focused.is_none(), |track| keeps(track, None, None)));
        }
        profile.open_spans.retain(|it| keeps(it.track, Some(it.mark), None));
        let inside = |name| inside_mark::keep(profile, name, &self.tags, self.slowest);
        let chosen = self.mark.as_deref().map(inside).transpose()?;
        idle.iter().for_each(|idle| gpu_idle::keep(profile, idle));
        if let Some(placement) = placement {
            let sets =
                [range.as_ref().map(std::slice::from_ref), idle.as_ref().map(|it| &*it.times)];
            placement.keep(profile, |estimate, times| {
                let times = sets.iter().flatten().fold(times, |all, set| intersection(&all, set));
                chosen.iter().fold(times, |all, chosen| chosen.narrow(estimate, all))
            });
        }
        if self.no_kernel {
            no_kernel::fold(profile);
        }
        Ok(())
    }

    /// Shows `look` the narrowed profile, and then puts back what was left out.
    pub fn peek<T>(
        &self,
        profile: &mut Profile,
        look: impl FnOnce(&Profile) -> T,
    ) -> Result<T, QueryError> {
        if self.is_empty() {
            return Ok(look(profile));
        }
        let is_timed = self.from.or(self.to).is_some();
        let range = if is_timed { self.time_range(profile)? } else { Nanos(0)..Nanos(u64::MAX) };
        let idle = self.idle_times(profile)?;
        let near = profile.chunks.iter().filter(|chunk| chunk.may_reach(&range)).cloned().collect();
        let whole = std::mem::replace(&mut profile.chunks, near);
        let (info, open_spans) = (profile.info.clone(), profile.open_spans.clone());
        let seen = self.narrow(profile, is_timed.then_some(range), idle).map(|()| look(profile));
        (profile.chunks, profile.info, profile.open_spans) = (whole, info, open_spans);
        seen
    }

    fn keeps_series(&self, profile: &Profile, series: &Series) -> bool {
        series.pid == Pid(0)
            || (self.pids.is_empty() || self.pids.contains(&series.pid))
                && (self.processes.is_empty()
                    || self.processes.iter().any(|it| *it == *profile.strings[series.group]))
                && (self.containers.is_empty()
                    || profile
                        .tracks
                        .iter()
                        .any(|it| it.pid == series.pid && self.keeps_track(profile, it)))
    }

    /// Where there is no process, as in folded stacks, the first frame stands for it.
    fn names_process(&self, profile: &Profile, frame: FrameId) -> bool {
        matches!(profile.frames[frame], Frame::Named { symbol, .. }
            if self.processes.iter().any(|name| *name == *profile.strings[symbol.name]))
    }

    fn keeps_track(&self, profile: &Profile, track: &Track) -> bool {
        let is = |name: &String, actual| *name == *profile.strings[actual];
        let is_thread =
            |name: &String| is(name, track.thread_name) || name.parse() == Ok(track.tid.0);
        let is_container = |name: &String| {
            track.container.is_some_and(|it| names_container(name, &profile.strings[it]))
        };
        (self.pids.is_empty() || self.pids.contains(&track.pid))
            && (self.containers.is_empty() || self.containers.iter().any(is_container))
            && (self.processes.is_empty()
                || profile.strings[track.process_name].is_empty()
                || self.processes.iter().any(|it| is(it, track.process_name)))
            && (self.threads.is_empty() || self.threads.iter().any(is_thread))
    }

    fn time_range(&self, profile: &Profile) -> Result<Range<Nanos>, QueryError> {
        if !profile.has_timestamps() {
            return Err(QueryError::NoTimestamps);
        }
        let (from, to) = (self.from.unwrap_or_default(), self.to.unwrap_or(Nanos(u64::MAX)));
        let end = to.min(profile.duration());
        if from >= end {
            return Err(QueryError::EmptyRange { from: from.seconds(), to: end.seconds() });
        }
        Ok(profile.info.start + from..profile.info.start + to)
    }
}

fn names_container(wanted: &str, actual: &str) -> bool {
    let is_id = |text: &str| text.len() >= 3 && text.bytes().all(|it| it.is_ascii_hexdigit());
    actual.strip_prefix(wanted).is_some_and(|rest| ["", ".service", ".scope"].contains(&rest))
        || is_id(wanted)
            && is_id(actual)
            && (actual.starts_with(wanted) || wanted.starts_with(actual))
}

fn stacks_matching(profile: &Profile, focus: &Regex) -> Vec<bool> {
    let mut functions = Functions::default();
    let matches = |(frame, _)| {
        let ids = functions.at_frame(profile, frame).to_vec();
        ids.into_iter().any(|id| focus.is_match(functions.name(id)))
    };
    let frames: Vec<bool> = profile.frames.iter().map(matches).collect();
    profile.fold_stacks(false, |outer, frame| outer || frames[frame.index()])
}
