//! What the server shows: a whole file, or the last minutes of a run.

use std::io;

use rustc_hash::FxHashSet;

use crate::model::{Nanos, Profile};
use crate::query::{Functions, ShowOptions};
use crate::recording;
use crate::system::allocator::return_free_memory;
use crate::text::duration;

const MAX_BYTES: usize = 256 << 20;

pub struct History {
    pub profile: Profile,
    /// Lent to each query, since naming frames is a third of its work.
    pub functions: Functions,
    /// From the start of the run. What was earlier has been dropped.
    pub first: Nanos,
    /// `None` for a file.
    pub window: Option<Nanos>,
    pub has_ended: bool,
    /// What the command line asked to be shown.
    pub frames: ShowOptions,
    notices: Vec<String>,
    is_short_of_room: bool,
    /// The size of the tables when they last held nothing but what the chunks refer to.
    tidy_bytes: usize,
}

impl History {
    pub fn of_file(profile: Profile, notices: Vec<String>) -> Self {
        let first = profile.info.skipped;
        Self { profile, notices, first, window: None, has_ended: true, ..Self::live(Nanos(0)) }
    }

    pub fn live(window: Nanos) -> Self {
        Self {
            profile: Profile::default(),
            functions: Functions::default(),
            first: Nanos(0),
            window: Some(window),
            has_ended: false,
            frames: ShowOptions::default(),
            notices: Vec::new(),
            is_short_of_room: false,
            tidy_bytes: 0,
        }
    }

    pub fn showing(self, frames: &ShowOptions) -> Self {
        Self { frames: frames.clone(), ..self }
    }

    pub fn append(&mut self, slice: Profile) {
        let profile = &mut self.profile;
        profile.info = slice.info.clone();
        let named = profile.named_frames().len();
        profile.absorb(slice);
        profile.named_frames()[named..].iter().for_each(|&frame| self.functions.forget(frame));

        let oldest =
            profile.info.start + profile.duration() - self.window.unwrap_or(Nanos(u64::MAX));
        let expired = profile.chunks.partition_point(|chunk| chunk.end <= oldest);
        let mut room = MAX_BYTES.saturating_sub(self.tidy_bytes);
        let fitting = profile.chunks.iter().rev().take_while(|chunk| {
            room = room.saturating_sub(chunk.bytes());
            room > 0
        });
        let unfitting = profile.chunks.len().saturating_sub(fitting.count().max(1));
        self.is_short_of_room = unfitting > expired || self.is_short_of_room && expired == 0;
        let dropped = Vec::from_iter(profile.chunks.drain(..expired.max(unfitting)));
        if let Some(end) = dropped.last().map(|chunk| chunk.end) {
            // Those of processes that have gone would otherwise pile up for ever.
            let living =
                FxHashSet::from_iter(profile.readings().map(|it| profile.series[it.series].pid));
            let readings = dropped.iter().flat_map(|chunk| &chunk.readings);
            let held = profile.properties_held(
                readings.filter(|it| living.contains(&profile.series[it.series].pid)),
                end,
            );
            profile
                .chunks
                .first_mut()
                .into_iter()
                .for_each(|first| _ = first.readings.splice(..0, held.clone()));
        }
        self.first = profile.chunks.first().map_or(self.first, |it| it.start - profile.info.start);

        let bytes = profile.table_bytes();
        if self.first == Nanos(0) {
            self.tidy_bytes = bytes;
        } else if bytes > self.tidy_bytes + self.tidy_bytes / 4 || self.tidy_bytes > MAX_BYTES {
            *profile = std::mem::take(profile).compacted();
            (self.tidy_bytes, self.functions) = (profile.table_bytes(), Functions::default());
            return_free_memory();
        }
    }

    pub fn notices(&self) -> Vec<String> {
        let cut = self.is_short_of_room.then(|| {
            let kept = duration(self.profile.duration() - self.first);
            format!("Only the last {kept} fit in {} MB", MAX_BYTES >> 20)
        });
        self.notices.iter().cloned().chain(cut).collect()
    }
}

/// A recording that holds nothing but what the events of `profile` refer to.
pub fn save(profile: &Profile) -> io::Result<Vec<u8>> {
    let mut copy = profile.excerpt(profile.chunks.clone(), &[]);
    if let Some(last) = copy.chunks.last_mut() {
        last.spans.append(&mut copy.open_spans);
    }
    let mut bytes = Vec::new();
    recording::write(&copy, &mut bytes).map(|()| bytes)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::*;

    /// A second in which a new process runs a new function.
    fn second(number: u64) -> Profile {
        let mut profile = Profile::default();
        let name = profile.strings.intern_str(&format!("name {number}"));
        let (id, symbol) = (Pid(number as u32), Symbol::without_line(name));
        let track = Track {
            pid: id,
            tid: id,
            birth: id.0,
            execs: 0,
            process_name: name,
            thread_name: name,
            container: None,
            command: None,
        };
        let frame =
            profile.frames.intern(Frame::Named { symbol, kind: CodeKind::Jit, module: None });
        let (track, stack) = (profile.add_track(track), profile.intern_stack([frame]));
        let [start, end] = [number, number + 1].map(|it| Nanos::from_millis(1000 * it));
        let samples = vec![Sample { time: start, weight: 1, track, stack, marks: None, cpu: 0 }];
        profile.chunks.push(Chunk { start, end, samples, ..Chunk::default() });
        profile
    }

    #[test]
    fn a_full_window_keeps_its_size_and_its_names() {
        let mut history = History::live(Nanos::from_millis(100_000));
        for number in 0..2000 {
            history.append(second(number));
            assert!(history.profile.tracks.len() <= 130);
        }
        let profile = &history.profile;
        assert_eq!((history.first.seconds(), profile.samples().count()), (1900.0, 100));
        for sample in profile.samples() {
            let name = &profile.strings[profile.track(sample.track).thread_name];
            assert_eq!(**name, format!("name {}", sample.time.seconds()));
        }
    }
}
