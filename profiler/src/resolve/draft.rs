//! The profile while it is being made: its sealed chunks, the open one, and running totals.

use std::time::{SystemTime, UNIX_EPOCH};

use super::spans::Sink;
use crate::model::{Chunk, Loss, LossKind, Nanos, Profile, RunInfo};

/// Running totals, for the progress line.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub samples: u64,
    pub truncated: u64,
    pub lost: u64,
    pub processes: usize,
    pub ended_threads: u64,
    /// Roughly the memory that the profile takes.
    pub bytes: u64,
}

pub struct Draft {
    pub profile: Profile,
    /// The chunk to which events are being added.
    pub chunk: Chunk,
    pub tally: Tally,
    /// How many marks have been lost since the last batch.
    marks_lost: u64,
    tasks_begun: u32,
    /// How many chunks, and how many named frames, [`Draft::news`] has given out.
    reported: (usize, usize),
}

impl Draft {
    pub fn new(info: RunInfo) -> Self {
        let (chunk, tally, marks_lost, tasks_begun, reported) = Default::default();
        Self { profile: Profile::new(info), chunk, tally, marks_lost, tasks_begun, reported }
    }

    pub fn begin_at(&mut self, start: Nanos, date: SystemTime) {
        self.profile.info.start = start;
        self.profile.info.unix_start = date.duration_since(UNIX_EPOCH).unwrap_or_default().into();
        self.chunk = Chunk { start, end: start, ..Chunk::default() };
    }

    pub fn sink(&mut self) -> Sink<'_> {
        let Self { profile, chunk, marks_lost: lost, tasks_begun, .. } = self;
        Sink { profile, chunk, lost, tasks_begun }
    }

    pub fn write_lost_marks(&mut self, time: Nanos) {
        if let count @ 1.. = std::mem::take(&mut self.marks_lost) {
            self.chunk.losses.push(Loss { time, kind: LossKind::Marks, count });
        }
    }

    pub fn seal_chunk(&mut self) {
        let next = Chunk { start: self.chunk.end, end: self.chunk.end, ..Chunk::default() };
        let mut sealed = std::mem::replace(&mut self.chunk, next);
        sealed.samples.shrink_to_fit();
        sealed.blocks.shrink_to_fit();
        sealed.latencies.shrink_to_fit();
        sealed.spans.shrink_to_fit();
        sealed.thread_times.shrink_to_fit();
        self.tally.bytes += sealed.bytes() as u64;
        self.profile.chunks.push(sealed);
    }

    /// The chunks and names that have come since the last call.
    pub fn news(&mut self) -> Profile {
        let (profile, named) = (&self.profile, self.profile.named_frames());
        let (chunks, names) =
            std::mem::replace(&mut self.reported, (profile.chunks.len(), named.len()));
        profile.excerpt(profile.chunks[chunks..].to_vec(), &named[names..])
    }

    /// Goes on with a profile that has no chunks, and only the tables that are still needed.
    pub fn start_again(&mut self, kept: Profile) {
        (self.profile, self.reported, self.tally.bytes) = (kept, (0, 0), 0);
    }
}
