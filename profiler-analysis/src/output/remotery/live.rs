//! One live viewer, and its console.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use rprof_remotery::Message;
use rprof_remotery::viewer::NAME_BYTES;
use rustc_hash::FxHashMap;

use super::digest::Digest;
use super::name_quota::NameQuota;
use super::{Window, Writer, sort_into};
use crate::model::{LossKind, Nanos, Profile};
use crate::query::{Filters, Query};
use crate::text::{grouped, percent, shortened};

const TOP_FUNCTIONS: usize = 10;
const HELP: [&str; 5] = [
    "status      what has been sampled and lost since this viewer connected",
    "top         the hottest functions of the next second",
    "only NAME   show only the processes of this name",
    "all         show every process again",
    "enable, disable or get, and then count FN, time FN or exceptions [TYPE] [--subclasses]",
];

/// With more names of processes than this, `only` takes any.
const MOST_SEEN: usize = 10_000;

/// A moment of a run, which all viewers share.
pub struct Slice {
    profile: Profile,
    /// Made by the first viewer that gets to it.
    digest: OnceLock<Digest>,
}

impl From<Profile> for Slice {
    fn from(profile: Profile) -> Self {
        Self { profile, digest: OnceLock::new() }
    }
}

#[derive(Default)]
pub struct Live {
    /// Made at the first slice, whose start is the viewer's time 0.
    writer: Option<Writer>,
    name_quota: NameQuota,
    samples: u64,
    lost: u64,
    only: Option<String>,
    /// The names of the processes that this viewer could have seen, as far as there is room.
    seen: BTreeSet<String>,
    /// While `top` counts: when it ends, and each function's own samples.
    top: Option<(Nanos, FxHashMap<Arc<str>, u64>)>,
    now: Nanos,
}

impl Live {
    pub fn advance(&mut self, slice: &Slice) -> Vec<Message> {
        let names = slice.profile.tracks.iter().map(|it| &slice.profile.strings[it.process_name]);
        for name in names {
            if self.seen.len() < MOST_SEEN && !self.seen.contains(&**name) {
                self.seen.insert(name.to_string());
            }
        }
        let narrowed = self.only.as_ref().and_then(|name| {
            let mut copy = slice.profile.clone();
            let mut filter = Filters::default();
            filter.processes.processes.push(name.clone());
            filter.apply(&mut copy).ok().map(|()| Slice::from(copy))
        });
        let Slice { profile, digest } = narrowed.as_ref().unwrap_or(slice);
        let (Some(first), Some(last)) = (profile.chunks.first(), profile.chunks.last()) else {
            return Vec::new();
        };
        let (start, length) = (first.start, last.end - first.start);
        let digest = digest.get_or_init(|| Digest::new(&mut Query::new(profile)));
        let mut writer = self.writer.take().unwrap_or_else(|| {
            let mut writer = Writer::new(start, Nanos(0));
            writer
                .outbox
                .log(&format!("rprof: {}. Type help for the commands.", profile.info.target));
            writer
        });
        self.now = last.end;
        self.count(profile, digest, &mut writer);
        let seconds = (self.now - writer.outbox.origin()).seconds();
        self.name_quota.give_out(digest, seconds, profile.info.frequency, &mut writer);

        let mut windows = [(0, Window { start, length, ..Window::default() })].into();
        sort_into(profile, &mut windows, |_| 0);
        writer.stacks.hashes.clear();
        for window in windows.values_mut() {
            writer.write(profile, digest, window, Some(&profile.open_spans));
        }
        self.writer.insert(writer).outbox.take()
    }

    fn count(&mut self, profile: &Profile, digest: &Digest, writer: &mut Writer) {
        self.samples += profile.samples().count() as u64;
        self.lost += profile.lost(LossKind::Samples);
        for (kind, what) in [(LossKind::Samples, "samples"), (LossKind::Marks, "marks")] {
            if let count @ 1.. = profile.lost(kind) {
                writer.outbox.log(&format!("rprof: {} {what} were lost", grouped(count)));
            }
        }
        if let Some((_, counts)) = &mut self.top {
            digest
                .names
                .iter()
                .for_each(|it| *counts.entry(Arc::clone(&it.text)).or_default() += it.own);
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
            ("only", name)
                if !name.is_empty() && !self.seen.contains(name) && self.seen.len() < MOST_SEEN =>
            {
                let near =
                    self.seen.iter().filter(|it| it.to_lowercase().contains(&name.to_lowercase()));
                let others = Vec::from_iter(near.chain(&self.seen).take(5).map(String::as_str));
                let others = Vec::from_iter(BTreeSet::from_iter(others)).join(", ");
                vec![format!("No process called {name} has been seen. These have: {others}")]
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

#[cfg(test)]
mod tests {
    use rprof_remotery::viewer::MAX_RECORDS;

    use super::*;
    use crate::model::*;
    use crate::output::remotery::name_quota::MAX_ROWS;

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
                container: None,
                container_names: Default::default(),
                command: None,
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
                    weight: weight.0,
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
            for message in
                live.advance(&slice(number, (number >= 6000).then_some("latecomer")).into())
            {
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
