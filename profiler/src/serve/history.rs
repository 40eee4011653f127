//! What the server shows: a whole file, or the last minutes of a run.

use std::io;
use std::ops::Range;

use rustc_hash::FxHashSet;

use super::details::Details;
use super::mark_ledger::{self, MarkLedger};
use crate::annotate::Search;
use crate::model::{Chunk, Nanos, Profile};
use crate::query::{Functions, ShowOptions};
use crate::recording;
use crate::system::allocator::return_free_memory;
use crate::text::duration;

const MAX_BYTES: usize = 256 << 20;
/// A page renews its hold every few seconds, and once a minute from a tab in the background.
const HOLD_LIFETIME: Nanos = Nanos::from_millis(180_000);
const MAX_HOLDS: usize = 16;
/// Names and blocked time can come this long after the samples that they belong with.
pub const SETTLING: Nanos = Nanos::from_millis(3000);

/// The range that a paused page shows, which outlasts the window. Times are from the start of the run.
struct Hold {
    page: String,
    range: Range<Nanos>,
    until: Nanos,
}

impl Hold {
    fn covers(&self, chunk: &Chunk, origin: Nanos) -> bool {
        chunk.end > origin + self.range.start && chunk.start < origin + self.range.end + SETTLING
    }
}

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
    /// Where sources and binaries are looked for. `None` if they may not be read.
    pub search: Option<Search>,
    /// An earlier profile that this one is compared with, and its name.
    pub baseline: Option<(String, Profile)>,
    /// Present if `profile` is only an overview.
    pub details: Option<Details>,
    notices: Vec<String>,
    holds: Vec<Hold>,
    marks: MarkLedger,
    /// The end of the latest chunk from which marks were taken to make room.
    stripped_until: Nanos,
    max_bytes: usize,
    has_dropped: bool,
    is_short_of_room: bool,
    is_hold_too_large: bool,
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
            search: None,
            baseline: None,
            details: None,
            notices: Vec::new(),
            holds: Vec::new(),
            marks: MarkLedger::default(),
            stripped_until: Nanos(0),
            max_bytes: MAX_BYTES,
            has_dropped: false,
            is_short_of_room: false,
            is_hold_too_large: false,
            tidy_bytes: 0,
        }
    }

    pub fn showing(self, frames: &ShowOptions, search: Search) -> Self {
        Self { frames: frames.clone(), search: Some(search), ..self }
    }

    /// For a folder that is still being written. There is as much room for what comes as a run has.
    pub fn growing(self) -> Self {
        let held = self.profile.table_bytes()
            + self.profile.chunks.iter().map(Chunk::bytes).sum::<usize>();
        Self { has_ended: false, max_bytes: MAX_BYTES + held, ..self }
    }

    /// Keeps `range` for a page, in place of what it held before.
    pub fn hold(&mut self, page: &str, range: Option<Range<Nanos>>) {
        self.holds.retain(|it| it.page != page);
        let until = self.profile.elapsed() + HOLD_LIFETIME;
        self.holds.splice(..0, range.map(|range| Hold { page: page.into(), range, until }));
        self.holds.truncate(MAX_HOLDS);
    }

    /// The fullest profile that has `range`, and whether that is only an overview.
    pub fn part(&mut self, range: &Range<Nanos>) -> (&mut Profile, &mut Functions, bool) {
        match self.details.as_mut().map(|it| it.of(range)) {
            Some(Some((profile, functions))) => (profile, functions, false),
            other => (&mut self.profile, &mut self.functions, other.is_some()),
        }
    }

    pub fn append(&mut self, slice: Profile) {
        let slice = if self.details.is_some() { slice.overview() } else { slice };
        self.window.inspect(|_| self.marks.add(&slice));
        let profile = &mut self.profile;
        profile.info = slice.info.clone();
        let named = profile.named_frames().len();
        profile.absorb(slice);
        profile.named_frames()[named..].iter().for_each(|&frame| self.functions.forget(frame));
        self.drop_old_marks();
        self.drop_old_chunks();

        let profile = &mut self.profile;
        self.first =
            profile.chunks.first().map_or(self.first, |it| it.start - profile.info.origin());
        let bytes = profile.table_bytes();
        if !self.has_dropped {
            self.tidy_bytes = bytes;
        } else if bytes > self.tidy_bytes + self.tidy_bytes / 4 || self.tidy_bytes > self.max_bytes
        {
            *profile = std::mem::take(profile).compacted();
            (self.tidy_bytes, self.functions) = (profile.table_bytes(), Functions::default());
            return_free_memory();
        }
    }

    fn max_mark_bytes(&self) -> usize {
        self.max_bytes / 8 * 3
    }

    /// Those of a range that a page holds are left alone.
    fn drop_old_marks(&mut self) {
        let (origin, mut chunks) =
            (self.profile.info.origin(), std::mem::take(&mut self.profile.chunks));
        let first =
            chunks.iter().find(|chunk| !self.holds.iter().any(|it| it.covers(chunk, origin)));
        self.marks.forget_until(first.map_or(Nanos(0), |it| it.start));
        for (end, pid) in self.marks.make_room(self.max_mark_bytes()) {
            let at = chunks.partition_point(|it| it.end < end);
            let is_free =
                |chunk: &&mut Chunk| !self.holds.iter().any(|it| it.covers(chunk, origin));
            if let Some(chunk) = chunks.get_mut(at).filter(|it| it.end == end).filter(is_free) {
                mark_ledger::strip(chunk, pid, &self.profile);
                (self.stripped_until, self.has_dropped) = (self.stripped_until.max(end), true);
            }
        }
        self.profile.chunks = chunks;
    }

    /// Those that are older than the window or do not fit, unless a page holds them.
    fn drop_old_chunks(&mut self) {
        let Self { profile, holds, .. } = self;
        let (origin, elapsed) = (profile.info.origin(), profile.elapsed());
        holds.retain(|it| it.until > elapsed);
        let oldest = origin + elapsed - self.window.unwrap_or(Nanos(u64::MAX));
        let expired = profile.chunks.partition_point(|chunk| chunk.end <= oldest);
        let is_held = |chunk: &Chunk, hold: &Hold| hold.covers(chunk, origin);
        let held = profile.chunks.iter().filter(|chunk| holds.iter().any(|it| is_held(chunk, it)));
        let (room, mut held_bytes) =
            (self.max_bytes.saturating_sub(self.tidy_bytes), held.map(Chunk::bytes).sum::<usize>());
        // The present needs room too.
        self.is_hold_too_large = held_bytes > room / 2;
        if self.is_hold_too_large {
            held_bytes = 0;
        }
        let is_held = |chunk: &Chunk| held_bytes > 0 && holds.iter().any(|it| is_held(chunk, it));
        let mut room = room - held_bytes;
        let fitting = profile.chunks.iter().rev().take_while(|chunk| {
            room = room.saturating_sub(if is_held(chunk) { 0 } else { chunk.bytes() });
            room > 0
        });
        let unfitting = profile.chunks.len().saturating_sub(fitting.count().max(1));
        let is_expiring = profile.chunks[..expired].iter().any(|it| !is_held(it));
        self.is_short_of_room = unfitting > expired || self.is_short_of_room && !is_expiring;

        let (mut living, mut at) = (None, 0);
        for _ in 0..expired.max(unfitting) {
            if is_held(&profile.chunks[at]) {
                at += 1;
                continue;
            }
            let dropped = profile.chunks.remove(at);
            // The properties of processes that have gone would otherwise pile up for ever.
            let living = living.get_or_insert_with(|| {
                FxHashSet::from_iter(profile.readings().map(|it| profile.series[it.series].pid))
            });
            let readings = dropped
                .readings
                .iter()
                .filter(|it| living.contains(&profile.series[it.series].pid));
            let Some(start) = profile.chunks.get(at).map(|next| next.start) else { break };
            let values = profile.properties_held(readings, start);
            profile.chunks[at].readings.splice(..0, values);
            self.has_dropped = true;
        }
    }

    pub fn notices(&self) -> Vec<String> {
        let cut = self.is_short_of_room.then(|| {
            let kept = duration(self.profile.duration() - self.first);
            format!("Only the last {kept} fit in {} MB", self.max_bytes >> 20)
        });
        let unheld = self.is_hold_too_large && self.window.is_some();
        let unheld = unheld.then(|| "The paused range is too large to keep; save it soon".into());
        let is_stripped = self.stripped_until > self.profile.info.origin() + self.first;
        let stripped = is_stripped.then(|| {
            let most = self.max_mark_bytes() >> 20;
            format!("Marks may take {most} MB, so the process with the most has lost its oldest")
        });
        let own = self.notices.iter().cloned().chain(self.details.iter().flat_map(Details::flaws));
        own.chain(cut).chain(stripped).chain(unheld).collect()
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
            container_names: Default::default(),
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
    fn a_held_range_outlasts_the_window_until_it_is_let_go_or_forgotten() {
        let seconds = |count: u64| Nanos::from_millis(1000 * count);
        let mut history = History::live(seconds(10));
        let mut kept_after = |numbers: Range<u64>, hold: Option<Option<Range<Nanos>>>| {
            hold.into_iter().for_each(|range| history.hold("page", range));
            numbers.for_each(|number| history.append(second(number)));
            Vec::from_iter(history.profile.samples().map(|it| it.time.seconds() as u64))
        };
        kept_after(0..10, None);
        let kept = kept_after(10..100, Some(Some(seconds(2)..seconds(4))));
        assert_eq!(kept, Vec::from_iter((2..7).chain(90..100)));
        assert_eq!(kept_after(100..101, Some(None)), Vec::from_iter(91..101));
        assert_eq!(kept_after(101..200, Some(Some(seconds(95)..seconds(96))))[0], 95);
        assert_eq!(kept_after(200..300, None), Vec::from_iter(290..300));
    }

    #[test]
    fn a_flood_of_marks_pushes_out_only_its_own() {
        let mut history =
            History { max_bytes: 1 << 20, ..History::live(Nanos::from_millis(200_000)) };
        for number in 0..100 {
            let mut slice = second(number);
            let (quiet, time) = (slice.chunks[0].samples[0].track, slice.chunks[0].start);
            let flooder = slice.add_track(Track { pid: Pid(1000), ..*slice.track(quiet) });
            for (track, lines) in [(quiet, 1), (flooder, 50)] {
                for line in 0..lines {
                    let text = slice.strings.intern_str(&format!("{number} {lines} {line:01000}"));
                    slice.chunks[0].logs.push(LogLine { time, track, text });
                }
            }
            history.append(slice);
            assert!(history.profile.table_bytes() < 1 << 20);
        }
        let profile = &history.profile;
        let logs = profile.chunks.iter().flat_map(|it| &it.logs);
        let (flood, others): (Vec<&LogLine>, Vec<_>) =
            logs.partition(|it| profile.track(it.track).pid == Pid(1000));
        assert_eq!((profile.samples().count(), others.len()), (100, 100));
        assert!(flood.len() >= 250 && flood.iter().all(|it| it.time.seconds() > 90.0));
        assert_eq!(flood.len() as u64 + profile.lost(LossKind::Marks), 5000);
        assert!(history.notices()[0].contains("has lost its oldest"));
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
