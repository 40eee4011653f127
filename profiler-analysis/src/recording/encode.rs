//! Turns a growing profile into records.

use std::hash::Hash;

use prost::Message;

use super::records::{Record, kind};
use super::schema::{self, Column, MEASURES_IN_COLUMNS, frame_form, waker};
use crate::model::{
    Block, BlockKind, Chunk, Frame, Id, Measure, Profile, StackTotal, Symbol, Table, TagValue,
    Track, Waker,
};

/// With names of at most 64 KB, these keep a record well inside the format's limit.
const STRING_BYTES_PER_RECORD: usize = 16 << 20;
const ITEMS_PER_RECORD: usize = 1 << 19;

/// Remembers how much of the profile has been encoded.
#[derive(Default)]
pub struct Encoder {
    has_begun: bool,
    strings: usize,
    modules: usize,
    frames: usize,
    stacks: usize,
    named_frames: usize,
    marks: usize,
    tags: usize,
    series: usize,
    chunks: usize,
    /// As written, because names change.
    tracks: Vec<Track>,
}

impl Encoder {
    /// The records for what has been added since the last call.
    pub fn catch_up(&mut self, profile: &Profile) -> impl Iterator<Item = Record> {
        std::iter::from_fn(|| self.next(profile))
    }

    /// The same, and then the record that ends the file.
    pub fn finish(mut self, profile: &Profile) -> impl Iterator<Item = Record> {
        let end = Record { kind: kind::END, payload: Vec::new() };
        std::iter::from_fn(move || self.next(profile)).chain([end])
    }

    fn next(&mut self, profile: &Profile) -> Option<Record> {
        if !std::mem::replace(&mut self.has_begun, true) {
            return Some(Record {
                kind: kind::INFO,
                payload: super::info::encode(&profile.info).encode_to_vec(),
            });
        }
        let payload = self.definitions(profile).encode_to_vec();
        if !payload.is_empty() {
            return Some(Record { kind: kind::DEFINITIONS, payload });
        }
        let payload = chunk(profile.chunks.get(self.chunks)?).encode_to_vec();
        self.chunks += 1;
        Some(Record { kind: kind::CHUNK, payload })
    }

    /// Stops at the first table that does not fit, because later ones may refer to its rest.
    fn definitions(&mut self, profile: &Profile) -> schema::Definitions {
        let mut new = schema::Definitions::default();
        let mut bytes = 0;
        for text in profile.strings.tail(self.strings) {
            if bytes > STRING_BYTES_PER_RECORD {
                return new;
            }
            bytes += text.len() + 1;
            new.strings.push(text.to_string());
            self.strings += 1;
        }
        new.modules.extend(profile.modules.tail(self.modules).iter().map(|module| {
            schema::Module {
                path: module.path.clone(),
                build_id: module.build_id.clone(),
                fingerprint: module.fingerprint,
                address_shift: module.address_shift,
                content_hash: module.content_hash.clone(),
                language: module.language.clone(),
            }
        }));
        self.modules = profile.modules.len();

        new.frames
            .extend(profile.frames.tail(self.frames).iter().take(ITEMS_PER_RECORD).map(frame));
        self.frames += new.frames.len();
        if self.frames < profile.frames.len() {
            return new;
        }
        for node in profile.stacks.tail(self.stacks).iter().take(ITEMS_PER_RECORD) {
            new.stack_callers.push(node.caller.map_or(0, |it| (self.stacks - it.index()) as u32));
            new.stack_frames.push(id(node.frame));
            self.stacks += 1;
        }
        for (index, track) in profile.tracks.iter().enumerate() {
            match self.tracks.get_mut(index) {
                Some(written) if written == track => continue,
                Some(written) => *written = *track,
                None => self.tracks.push(*track),
            }
            new.tracks.push(schema::Track {
                id: index as u32,
                pid: track.pid.0,
                tid: track.tid.0,
                birth: track.birth,
                execs: track.execs,
                process_name: id(track.process_name),
                thread_name: id(track.thread_name),
                container: optional(track.container),
                command: optional(track.command),
                container_id: optional(track.container_names.id),
                container_name: optional(track.container_names.name),
                pod: optional(track.container_names.pod),
                namespace: optional(track.container_names.namespace),
            });
        }
        for &frame in profile.named_frames()[self.named_frames..].iter().take(ITEMS_PER_RECORD) {
            let symbols = profile.symbols(frame).iter().map(symbol).collect();
            new.names.push(schema::Names { frame: id(frame), symbols });
            self.named_frames += 1;
        }
        new.marks = columns(next_items(&profile.marks, &mut self.marks), |it| {
            [optional(it.outer), id(it.name)].map(u64::from)
        });
        new.tags = columns(next_items(&profile.tags, &mut self.tags), |it| {
            let (is_text, value) = match it.value {
                TagValue::Text(text) => (1, id(text).into()),
                TagValue::Integer(number) => (0, number as u64),
            };
            [optional(it.previous).into(), optional(it.key).into(), is_text, value]
        });
        new.series = columns(next_items(&profile.series, &mut self.series), |it| {
            let [kind, owner] = [it.kind as u32, it.owner as u32];
            [id(it.group), it.pid.0, id(it.name), optional(it.unit), kind, owner].map(u64::from)
        });
        new
    }
}

/// As many as a record holds of those after the first `written`, which then counts them too.
fn next_items<'a, I: Id, T: Hash + Eq>(table: &'a Table<I, T>, written: &mut usize) -> &'a [T] {
    let rest = table.tail(*written);
    let items = &rest[..rest.len().min(ITEMS_PER_RECORD)];
    *written += items.len();
    items
}

fn id(id: impl Id) -> u32 {
    id.index() as u32
}

fn optional(found: Option<impl Id>) -> u32 {
    found.map_or(0, |found| id(found) + 1)
}

fn waker(waker: Waker) -> u64 {
    match waker {
        Waker::Unknown => waker::UNKNOWN,
        Waker::Later => waker::LATER,
        Waker::Interrupt => waker::INTERRUPT,
        Waker::Thread(track) => waker::FIRST_TRACK + u64::from(id(track)),
    }
}

fn amounts(totals: &[StackTotal]) -> Vec<schema::Amounts> {
    let others = Measure::ALL.iter().filter(|it| !MEASURES_IN_COLUMNS.contains(it));
    let used = others.filter(|&&measure| totals.iter().any(|it| it.cost[measure] > 0));
    let column = |&measure: &Measure| schema::Amounts {
        measure: measure.name().into(),
        values: totals.iter().map(|it| it.cost[measure]).collect(),
    };
    used.map(column).collect()
}

fn symbol(symbol: &Symbol) -> schema::Symbol {
    schema::Symbol {
        name: id(symbol.name),
        file: optional(symbol.file),
        line: symbol.line,
        aliases: optional(symbol.aliases),
    }
}

fn frame(frame: &Frame) -> schema::Frame {
    let (form, module, value, named) = match *frame {
        Frame::Native { module, offset } => (frame_form::NATIVE, Some(module), offset.0, None),
        Frame::Generated { module, key } => (frame_form::NATIVE, Some(module), key, None),
        Frame::Kernel { address } => (frame_form::KERNEL, None, address, None),
        Frame::Named { symbol, kind, module } => {
            (frame_form::NAMED, module, kind as _, Some(symbol))
        }
        Frame::Truncated(why) => (frame_form::TRUNCATED, None, why as u64, None),
    };
    schema::Frame { form, module: optional(module), value, symbol: named.as_ref().map(symbol) }
}

fn chunk(chunk: &Chunk) -> schema::Chunk {
    let wide = u64::from;
    let (runnable, blocked): (Vec<&Block>, Vec<&Block>) =
        chunk.blocks.iter().partition(|it| it.kind == BlockKind::Runnable);
    schema::Chunk {
        start: chunk.start.0,
        end: chunk.end.0,
        samples: columns(&chunk.samples, |it| {
            let [track, stack, marks] =
                [id(it.track), optional(it.stack), optional(it.marks)].map(wide);
            [it.time.0, it.weight, track, stack, it.cpu.into(), marks]
        }),
        blocks: columns(&blocked, |it| {
            let [track, stack, marks] =
                [id(it.track), optional(it.stack), optional(it.marks)].map(wide);
            [
                it.start.0,
                it.length.0,
                track,
                stack,
                it.kind as u64,
                waker(it.waker),
                it.is_estimate.into(),
                marks,
                optional(it.cause.stack).into(),
                it.cause.kind.map_or(0, |kind| kind as u64 + 1),
                optional(it.cause.blamed).into(),
            ]
        }),
        thread_times: columns(&chunk.thread_times, |it| {
            [it.start.0, wide(id(it.track)), it.cpu.0, it.runnable.0, it.sleep.0, it.wait.0]
        }),
        runnable: columns(&runnable, |it| {
            let [track, stack, marks] =
                [id(it.track), optional(it.stack), optional(it.marks)].map(wide);
            [it.start.0, it.length.0, track, stack, it.is_estimate.into(), marks]
        }),
        latencies: columns(&chunk.latencies, |it| {
            [it.time.0, wide(id(it.track)), it.length.0, it.count]
        }),
        heap: columns(&chunk.heap, |it| {
            let [track, stack, marks] =
                [id(it.track), optional(it.stack), optional(it.marks)].map(wide);
            let age = it.time.0.wrapping_sub(it.born.0);
            [
                it.time.0,
                age,
                track,
                stack,
                marks,
                it.step as u64,
                it.is_mapping.into(),
                it.bytes,
                it.blocks,
            ]
        }),
        losses: columns(&chunk.losses, |it| [it.time.0, it.kind as u64, it.count]),
        totals: columns(&chunk.totals, |it| {
            let [track, stack, marks] =
                [id(it.track), optional(it.stack), optional(it.marks)].map(wide);
            let [samples, cpu, sleep, wait] = MEASURES_IN_COLUMNS.map(|measure| it.cost[measure]);
            [track, stack, samples, cpu, sleep, wait, marks, waker(it.waker)]
        }),
        amounts: amounts(&chunk.totals),
        spans: columns(&chunk.spans, |it| {
            let [track, mark, stack, tags, task] =
                [id(it.track), id(it.mark), optional(it.stack), optional(it.tags), it.task]
                    .map(wide);
            [
                it.start.0,
                it.length.0,
                track,
                mark,
                stack,
                tags,
                task,
                it.kind as u64,
                it.flags.into(),
                it.injected.0,
            ]
        }),
        links: columns(&chunk.links, |it| {
            [it.time.0, wide(id(it.track)), wide(id(it.mark)), it.id, it.is_out.into()]
        }),
        logs: columns(&chunk.logs, |it| [it.time.0, wide(id(it.track)), wide(id(it.text))]),
        probe_hits: columns(&chunk.probe_hits, |it| {
            let [track, name] = [optional(it.track), id(it.name)].map(wide);
            [it.start.0, it.length.0, track, name, it.kind as u64, it.calls, it.cost.0]
        }),
        readings: columns(&chunk.readings, |it| {
            [it.time.0, wide(id(it.series)), it.value.to_bits()]
        }),
    }
}

fn columns<T, const N: usize>(events: &[T], row: impl Fn(&T) -> [u64; N]) -> Vec<Column> {
    if events.is_empty() {
        return Vec::new();
    }
    let mut columns: [Column; N] = std::array::from_fn(|_| Column::default());
    let mut previous = 0;
    for mut values in events.iter().map(row) {
        values[0] = values[0].wrapping_sub(std::mem::replace(&mut previous, values[0]));
        columns.iter_mut().zip(values).for_each(|(column, value)| column.values.push(value as i64));
    }
    columns.into()
}
