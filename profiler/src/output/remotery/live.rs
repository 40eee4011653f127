//! One live viewer. It never frees a name or a row, so each has a price that rises with how many
//! are taken, and falls with time. Something that turns hot after ten minutes still gets its name.

use std::hash::Hash;

use rprof_remotery::Message;
use rprof_remotery::viewer::NAME_BYTES;
use rustc_hash::FxHashMap;

use super::{Window, Writer, busy_threads, sort_into, wanted_names};
use crate::model::{LossKind, Nanos, Profile};
use crate::query::{Filter, Group, Query};
use crate::text::{grouped, percent, shortened};

/// What is left of a merit after each slice, so that it stands for the last three seconds.
const MEMORY: f64 = 0.97;
const LEAST_MERIT: f64 = 5.0;
/// A thread that is gone within a second would leave an empty row for good.
const LEAST_APPEARANCES: f64 = 8.0;
/// Kept for the names of marks and properties.
const RESERVED_BYTES: usize = 500;
const MAX_ROWS: usize = 48;
const TOP_FUNCTIONS: usize = 10;
const HELP: [&str; 4] = [
    "status      what has been sampled and lost since this viewer connected",
    "top         the hottest functions of the next second",
    "only NAME   show only the processes of this name",
    "all         show every process again",
];

#[derive(Default)]
pub struct Live {
    /// Made at the first slice, whose start is the viewer's time 0.
    writer: Option<Writer>,
    names: FxHashMap<String, f64>,
    threads: FxHashMap<(Vec<u8>, String), f64>,
    /// In how many recent slices each of those threads ran.
    appearances: FxHashMap<Vec<u8>, f64>,
    recent_samples: f64,
    samples: u64,
    lost: u64,
    only: Option<String>,
    /// While `top` counts: when it ends, and each function's own samples.
    top: Option<(Nanos, FxHashMap<String, u64>)>,
    now: Nanos,
}

impl Live {
    pub fn advance(&mut self, slice: &Profile) -> Vec<Message> {
        let (Some(first), Some(last)) = (slice.chunks.first(), slice.chunks.last()) else {
            return Vec::new();
        };
        let (start, length) = (first.start, last.end - first.start);
        let narrowed = self.only.as_ref().and_then(|name| {
            let mut copy = slice.clone();
            let filter = Filter { processes: vec![name.clone()], ..Filter::default() };
            filter.apply(&mut copy).ok().map(|()| copy)
        });
        let slice = narrowed.as_ref().unwrap_or(slice);
        let mut query = Query::new(slice);
        let mut writer = self.writer.take().unwrap_or_else(|| {
            let mut writer = Writer::new(start, Nanos(0));
            writer
                .outbox
                .log(&format!("rprof: {}. Type help for the commands.", slice.info.target));
            writer
        });
        self.now = start + length;
        self.count(&mut query, &mut writer);
        self.give_out(&mut query, &mut writer);

        let mut windows = [(0, Window { start, length, ..Window::default() })].into();
        sort_into(slice, &mut windows, |_| 0);
        writer.stacks.hashes.clear();
        for window in windows.values_mut() {
            writer.write(&mut query, window, Some(&slice.open_spans));
        }
        self.writer.insert(writer).outbox.take()
    }

    fn count(&mut self, query: &mut Query, writer: &mut Writer) {
        let samples = query.profile.samples().count() as u64;
        self.recent_samples = MEMORY * self.recent_samples + samples as f64;
        self.samples += samples;
        self.lost += query.profile.lost(LossKind::Samples);
        for (kind, what) in [(LossKind::Samples, "samples"), (LossKind::Marks, "marks")] {
            if let count @ 1.. = query.profile.lost(kind) {
                writer.outbox.log(&format!("rprof: {} {what} were lost", grouped(count)));
            }
        }
        if let Some((_, counts)) = &mut self.top {
            for (name, share) in query.flat_by_name(Group::Function) {
                *counts.entry(name).or_default() += share.own.samples;
            }
        }
        if let Some((_, counts)) = self.top.take_if(|(end, _)| *end <= self.now) {
            let whole: u64 = counts.values().sum();
            let mut counts = Vec::from_iter(counts.into_iter().filter(|(_, count)| *count > 0));
            counts.sort_by(|a, b| (b.1, &a.0).cmp(&(a.1, &b.0)));
            writer.outbox.log(&format!("{} samples:", grouped(whole)));
            for (name, count) in counts.into_iter().take(TOP_FUNCTIONS) {
                writer.outbox.log(&format!(
                    "{:>6} {}",
                    percent(count, whole),
                    shortened(&name, 120)
                ));
            }
        }
    }

    fn give_out(&mut self, query: &mut Query, writer: &mut Writer) {
        let seconds = (self.now - writer.outbox.origin()).seconds();
        let threads = busy_threads(query).into_iter();
        let threads = threads.filter(|(row, ..)| !writer.stacks.own_rows.contains(row));
        let threads = Vec::from_iter(threads.map(|(row, name, samples)| ((row, name), samples)));
        age_and_add(&mut self.appearances, threads.iter().map(|((row, _), _)| (row.clone(), 1)));
        let one_cpu = f64::from(query.profile.info.frequency) * seconds.min(3.0);
        for ((row, name), merit) in best_first(&mut self.threads, threads.into_iter()) {
            let excess = writer.stacks.own_rows.len() as f64 - (8.0 + seconds / 30.0);
            let price = 0.05 * (excess / 4.0).exp2() * self.recent_samples.min(one_cpu);
            let has_lasted = self.appearances.get(&row).is_some_and(|&it| it >= LEAST_APPEARANCES);
            let rows = writer.stacks.own_rows.len();
            if merit >= price && (has_lasted || rows < 3) && rows < MAX_ROWS {
                self.threads.remove(&(row.clone(), name.clone()));
                writer.give_row(row, &name);
            }
        }

        let wanted = wanted_names(query, writer).into_iter();
        let ration =
            1000.0 + 2000.0 * seconds / (seconds + 3.0) + 3000.0 * seconds / (seconds + 300.0);
        for (name, merit) in best_first(&mut self.names, wanted) {
            let excess = writer.outbox.name_bytes() as f64 - ration;
            if merit < 0.05 * (excess / 500.0).exp2() * self.recent_samples {
                break;
            }
            writer.outbox.name(&name, NAME_BYTES - RESERVED_BYTES);
            self.names.remove(&name);
        }
    }

    pub fn name(&mut self, hash: u32) -> Vec<Message> {
        let Some(Writer { outbox, .. }) = &mut self.writer else { return Vec::new() };
        outbox.repeat_name(hash);
        outbox.take()
    }

    /// Commands change only what this viewer is sent.
    pub fn obey(&mut self, line: &str) -> Vec<String> {
        let (command, argument) = line.split_once(' ').unwrap_or((line, ""));
        match (command, argument.trim()) {
            ("help" | "", "") => HELP.map(Into::into).into(),
            ("status", "") => {
                let used = self.writer.as_ref().map_or(0, |writer| writer.outbox.name_bytes());
                let [samples, lost] = [self.samples, self.lost].map(grouped);
                vec![format!(
                    "{samples} samples, {lost} lost; {used} of {NAME_BYTES} bytes of names"
                )]
            }
            ("top", "") => {
                self.top = Some((self.now + Nanos::from_millis(1000), FxHashMap::default()));
                Vec::new()
            }
            ("only", name) if !name.is_empty() => {
                self.only = Some(name.into());
                vec![format!("Showing only the processes called {name}")]
            }
            ("all", "") => {
                self.only = None;
                vec!["Showing every process".into()]
            }
            _ => vec!["No such command. Type help for the list.".into()],
        }
    }
}

fn age_and_add<K: Eq + Hash>(merits: &mut FxHashMap<K, f64>, new: impl Iterator<Item = (K, u64)>) {
    merits.retain(|_, merit| {
        *merit *= MEMORY;
        *merit > 0.5
    });
    new.for_each(|(key, merit)| *merits.entry(key).or_default() += merit as f64);
}

/// Brings the merits up to date, and lists those that are worth considering.
fn best_first<K: Clone + Ord + Hash>(
    merits: &mut FxHashMap<K, f64>,
    new: impl Iterator<Item = (K, u64)>,
) -> Vec<(K, f64)> {
    age_and_add(merits, new);
    let mut best: Vec<(&K, &f64)> = merits.iter().filter(|it| *it.1 >= LEAST_MERIT).collect();
    best.sort_by(|a, b| b.1.total_cmp(a.1).then(a.0.cmp(b.0)));
    best.into_iter().take(200).map(|(key, merit)| (key.clone(), *merit)).collect()
}

#[cfg(test)]
mod tests {
    use rprof_remotery::viewer::MAX_RECORDS;

    use super::*;
    use crate::model::*;

    /// A tenth of a second in which each of four CPUs runs a program that lasts two seconds.
    fn slice(number: u64, hot: Option<&str>) -> Profile {
        let mut profile = Profile::new(RunInfo { frequency: 250, ..RunInfo::default() });
        let start = Nanos::from_millis(100 * number);
        let mut chunk = Chunk { start, end: start + Nanos::from_millis(100), ..Chunk::default() };
        for cpu in 0..4 {
            let program = 4 * (number / 20) + cpu;
            let (id, name) = (Pid(program as u32 + 1), profile.strings.intern_str("<b>cc1"));
            let track = Track {
                pid: id,
                tid: id,
                birth: 0,
                execs: 0,
                process_name: name,
                thread_name: name,
            };
            let track = profile.add_track(track);
            for tick in 0..25 {
                let leaf = format!("module_{program}::function_{}", (tick * number) % 40);
                let frames = ["main", hot.filter(|_| cpu == 0).unwrap_or(&leaf)].map(|name| {
                    let symbol = Symbol::without_line(profile.strings.intern_str(name));
                    profile.frames.intern(Frame::Named {
                        symbol,
                        kind: CodeKind::Native,
                        module: None,
                    })
                });
                let (time, weight) = (start + Nanos::from_millis(4 * tick), Nanos::from_millis(4));
                let stack = profile.intern_stack(frames);
                chunk.samples.push(Sample {
                    time,
                    weight,
                    track,
                    stack,
                    marks: None,
                    cpu: cpu as u16,
                });
            }
        }
        profile.chunks.push(chunk);
        profile
    }

    #[test]
    fn after_ten_minutes_of_new_programs_a_hot_function_still_gets_its_name() {
        let (mut live, mut names, mut micros) = (Live::default(), Vec::new(), 0.0);
        let mut rows = std::collections::BTreeSet::new();
        for number in 0..6030 {
            for message in live.advance(&slice(number, (number >= 6000).then_some("latecomer"))) {
                match message {
                    Message::Name { text, .. } => names.push(text),
                    Message::Tree { thread, samples, .. } => {
                        assert!(samples.len() <= MAX_RECORDS && !thread.contains(&b'<'));
                        micros += samples[0].length;
                        rows.insert(thread);
                    }
                    _ => {}
                }
            }
        }
        assert!(names.iter().map(|name| name.len() + 1).sum::<usize>() < NAME_BYTES);
        assert!(names.contains(&b"latecomer".into()));
        assert!(rows.len() <= MAX_ROWS + 4, "{}", rows.len());
        assert_eq!(micros, 4.0 * 603e6);
    }
}
