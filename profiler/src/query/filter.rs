//! Narrows a profile to some processes, threads, times or stacks.

use std::ops::Range;

use regex::Regex;

use super::{Functions, QueryError};
use crate::model::{Frame, FrameId, Id, Nanos, Pid, Profile, StackId, ThreadTimes, Track, TrackId};

/// An empty list or a `None` keeps everything.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub pids: Vec<Pid>,
    pub processes: Vec<String>,
    /// Names or tids.
    pub threads: Vec<String>,
    /// From the start of the profile.
    pub from: Option<Nanos>,
    pub to: Option<Nanos>,
    /// Keeps the stacks in which some function matches.
    pub focus: Option<Regex>,
}

impl Filter {
    pub fn is_empty(&self) -> bool {
        self.pids.is_empty()
            && self.processes.is_empty()
            && self.threads.is_empty()
            && self.from.or(self.to).is_none()
            && self.focus.is_none()
    }

    pub fn apply(&self, profile: &mut Profile) -> Result<(), QueryError> {
        if self.is_empty() {
            return Ok(());
        }
        if self.from.or(self.to).is_some() {
            keep_times(profile, self.time_range(profile)?);
        }
        let tracks: Vec<bool> =
            profile.tracks.iter().map(|it| self.keeps_track(profile, it)).collect();
        let stacks = self.focus.as_ref().map(|focus| stacks_matching(profile, focus));
        let is_wanted = |frame| self.names_process(profile, frame);
        let roots =
            profile.fold_stacks(None, |root, frame| root.or_else(|| Some(is_wanted(frame))));
        let keeps = |track: TrackId, stack: Option<StackId>| {
            let is_focused = |matching: &Vec<bool>| stack.is_some_and(|it| matching[it.index()]);
            let is_nameless =
                profile.strings[profile.tracks[track.index()].process_name].is_empty();
            let has_root = || stack.is_some_and(|it| roots[it.index()] == Some(true));
            (!is_nameless || self.processes.is_empty() || has_root())
                && tracks[track.index()]
                && stacks.as_ref().is_none_or(is_focused)
        };
        for chunk in &mut profile.chunks {
            chunk.samples.retain(|it| keeps(it.track, it.stack));
            chunk.blocks.retain(|it| keeps(it.track, it.stack));
            chunk.totals.retain(|it| keeps(it.track, it.stack));
            // These have no stack, so a focus drops them and threads go by their samples.
            chunk.thread_times.retain(|it| keeps(it.track, None));
        }
        Ok(())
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
        (self.pids.is_empty() || self.pids.contains(&track.pid))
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

fn stacks_matching(profile: &Profile, focus: &Regex) -> Vec<bool> {
    let mut functions = Functions::default();
    let matches = |(frame, _)| {
        let ids = functions.at_frame(profile, frame).to_vec();
        ids.into_iter().any(|id| focus.is_match(functions.name(id)))
    };
    let frames: Vec<bool> = profile.frames.iter().map(matches).collect();
    profile.fold_stacks(false, |outer, frame| outer || frames[frame.index()])
}

fn keep_times(profile: &mut Profile, range: Range<Nanos>) {
    let clamp = |time: Nanos| time.clamp(range.start, range.end);
    let clip = |start: Nanos, length: Nanos| (clamp(start), clamp(start + length) - clamp(start));
    if profile.info.unix_start > Nanos(0) {
        profile.info.unix_start += range.start - profile.info.start;
    }
    // Skipping a command's start-up leaves it a whole run; cutting off its end does not.
    profile.info.is_fixed_length =
        profile.is_fixed_length() || range.end < profile.info.start + profile.duration();
    profile.info.start = range.start;
    for chunk in &mut profile.chunks {
        (chunk.start, chunk.end) = (clamp(chunk.start), clamp(chunk.end));
        chunk.samples.retain(|sample| range.contains(&sample.time));
        chunk.losses.retain(|loss| range.contains(&loss.time));
        chunk.blocks.retain_mut(|block| {
            (block.start, block.length) = clip(block.start, block.length);
            block.length > Nanos(0)
        });
        // The order of the parts is not known, so an edge takes its share of each.
        chunk.thread_times.retain_mut(|times| {
            let whole = u128::from(times.length().0.max(1));
            let (start, kept) = clip(times.start, times.length());
            let [cpu, runnable, sleep, wait] = [times.cpu, times.runnable, times.sleep, times.wait]
                .map(|part| Nanos((u128::from(part.0) * u128::from(kept.0) / whole) as u64));
            *times = ThreadTimes { start, cpu, runnable, sleep, wait, ..*times };
            kept > Nanos(0)
        });
    }
}
