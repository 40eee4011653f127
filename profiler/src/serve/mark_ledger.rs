//! Counts the memory that each process's marks take in a history, so that a flood of them pushes out
//! only its own.

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::{
    Chunk, Loss, LossKind, MarkId, Nanos, Owner, Pid, Profile, Reading, Span, StringId, TagId,
    TagValue,
};

#[derive(Default)]
pub struct MarkLedger {
    /// For each process, the end of each slice in which it marked and the bytes of that, oldest first.
    by_process: FxHashMap<Pid, VecDeque<(Nanos, usize)>>,
}

/// Weighs the entries of a slice's tables, each for whoever uses it first.
struct Scales<'a> {
    slice: &'a Profile,
    texts: FxHashSet<StringId>,
    marks: FxHashSet<MarkId>,
    tags: FxHashSet<TagId>,
}

impl Scales<'_> {
    fn text(&mut self, id: StringId) -> usize {
        if self.texts.insert(id) { Profile::ENTRY_BYTES + self.slice.strings[id].len() } else { 0 }
    }

    fn span(&mut self, span: &Span) -> usize {
        let (mut bytes, mut marks, mut tags) = (size_of::<Span>(), Some(span.mark), span.tags);
        while let Some(mark) =
            marks.filter(|&it| self.marks.insert(it)).map(|it| self.slice.marks[it])
        {
            (bytes, marks) = (bytes + Profile::ENTRY_BYTES + self.text(mark.name), mark.outer);
        }
        while let Some(tag) = tags.filter(|&it| self.tags.insert(it)).map(|it| self.slice.tags[it])
        {
            let value = if let TagValue::Text(text) = tag.value { self.text(text) } else { 0 };
            let key = tag.key.map_or(0, |it| self.text(it));
            (bytes, tags) = (bytes + Profile::ENTRY_BYTES + key + value, tag.previous);
        }
        bytes
    }
}

impl MarkLedger {
    pub fn add(&mut self, slice: &Profile) {
        let (texts, marks, tags) = Default::default();
        let (mut scales, pid) = (Scales { slice, texts, marks, tags }, |it| slice.track(it).pid);
        for chunk in &slice.chunks {
            let mut sums = FxHashMap::<Pid, usize>::default();
            let mut add = |pid, bytes| *sums.entry(pid).or_default() += bytes;
            chunk.spans.iter().for_each(|it| add(pid(it.track), scales.span(it)));
            chunk.links.iter().for_each(|it| add(pid(it.track), size_of_val(it)));
            chunk
                .logs
                .iter()
                .for_each(|it| add(pid(it.track), size_of_val(it) + scales.text(it.text)));
            let series = chunk.readings.iter().map(|it| slice.series[it.series]);
            series
                .filter(|it| it.owner == Owner::Program)
                .for_each(|it| add(it.pid, size_of::<Reading>()));
            for (pid, bytes) in sums {
                self.by_process.entry(pid).or_default().push_back((chunk.end, bytes));
            }
        }
    }

    /// The chunks up to this time have been dropped.
    pub fn forget_until(&mut self, time: Nanos) {
        self.by_process.retain(|_, slices| {
            slices.drain(..slices.partition_point(|it| it.0 <= time));
            !slices.is_empty()
        });
    }

    /// Takes out the oldest marks of whoever has the most, until the rest fit in `room`. Returns the
    /// end of each chunk that has to give some up, and whose.
    pub fn make_room(&mut self, room: usize) -> Vec<(Nanos, Pid)> {
        let sum = |slices: &VecDeque<(Nanos, usize)>| slices.iter().map(|it| it.1).sum::<usize>();
        let mut held = Vec::from_iter(self.by_process.values().map(sum));
        let (mut total, mut given_up) = (held.iter().sum::<usize>(), Vec::new());
        while total > room
            && let Some(((&pid, slices), held)) =
                self.by_process.iter_mut().zip(&mut held).max_by_key(|it| *it.1)
            && let Some((end, bytes)) = slices.pop_front()
        {
            (*held, total) = (*held - bytes, total - bytes);
            given_up.push((end, pid));
        }
        given_up
    }
}

/// Takes a process's marks out of a chunk, and counts them there as lost. Each property keeps its last value.
pub fn strip(chunk: &mut Chunk, pid: Pid, profile: &Profile) {
    let count = |it: &Chunk| it.spans.len() + it.links.len() + it.logs.len() + it.readings.len();
    let (before, is_others) = (count(chunk), |track| profile.track(track).pid != pid);
    chunk.spans.retain(|it| is_others(it.track));
    chunk.links.retain(|it| is_others(it.track));
    chunk.logs.retain(|it| is_others(it.track));
    let last = FxHashMap::from_iter(chunk.readings.iter().map(|it| (it.series, it.time)));
    chunk.readings.retain(|it| {
        let series = profile.series[it.series];
        series.owner != Owner::Program || series.pid != pid || last[&it.series] == it.time
    });
    let count = (before - count(chunk)) as u64;
    if count == 0 {
        return;
    }
    chunk.samples.iter_mut().filter(|it| !is_others(it.track)).for_each(|it| it.marks = None);
    chunk.blocks.iter_mut().filter(|it| !is_others(it.track)).for_each(|it| it.marks = None);
    chunk.spans.shrink_to_fit();
    chunk.links.shrink_to_fit();
    chunk.logs.shrink_to_fit();
    chunk.readings.shrink_to_fit();
    chunk.losses.push(Loss { time: chunk.start, kind: LossKind::Marks, count });
}
