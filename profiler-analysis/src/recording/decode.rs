//! Fills a profile from records, checking every id, so that queries need not.

use super::schema::{self, Column, MEASURES_IN_COLUMNS, frame_form, waker};
use crate::model::{
    Block, BlockKind, Cause, Chunk, CodeKind, ContainerNames, Cost, FileOffset, Frame, HeapChange,
    HeapStep, Id, Latency, Link, LogLine, Loss, LossKind, MarkNode, Measure, Module, Nanos, Owner,
    Pid, ProbeHits, ProbeKind, Profile, Reading, Sample, Series, SeriesKind, Span, SpanKind,
    StackNode, StackTotal, Symbol, Tag, TagValue, ThreadTimes, Track, Truncation, WaitKind, Waker,
};

type Result<T> = std::result::Result<T, &'static str>;

pub fn definitions(new: schema::Definitions, profile: &mut Profile) -> Result<()> {
    const TWICE: &str = "it defines something twice";
    for text in new.strings {
        profile.strings.insert_new(text.into()).ok_or(TWICE)?;
    }
    for schema::Module { path, build_id, fingerprint, address_shift, language, content_hash } in
        new.modules
    {
        profile
            .modules
            .insert_new(Module {
                path,
                build_id,
                fingerprint,
                address_shift,
                language,
                content_hash,
            })
            .ok_or(TWICE)?;
    }
    for defined in &new.frames {
        profile.frames.insert_new(frame(defined, profile)?).ok_or(TWICE)?;
    }
    if new.stack_callers.len() != new.stack_frames.len() {
        return Err(RAGGED);
    }
    for (distance, frame) in new.stack_callers.into_iter().zip(new.stack_frames) {
        let count = profile.stacks.len();
        let caller =
            (distance != 0).then(|| id((count as u64).wrapping_sub(distance.into()), count));
        let node =
            StackNode { caller: caller.transpose()?, frame: id(frame, profile.frames.len())? };
        // This is the largest table, and a stack that is in it twice changes no view.
        profile.stacks.push(node);
    }
    for defined in new.tracks {
        let track = Track {
            pid: Pid(defined.pid),
            tid: Pid(defined.tid),
            birth: defined.birth,
            execs: defined.execs,
            process_name: id(defined.process_name, profile.strings.len())?,
            thread_name: id(defined.thread_name, profile.strings.len())?,
            container: optional(defined.container, profile.strings.len())?,
            container_names: ContainerNames {
                id: optional(defined.container_id, profile.strings.len())?,
                name: optional(defined.container_name, profile.strings.len())?,
                pod: optional(defined.pod, profile.strings.len())?,
                namespace: optional(defined.namespace, profile.strings.len())?,
            },
            command: optional(defined.command, profile.strings.len())?,
        };
        if defined.id as usize == profile.tracks.len() {
            profile.add_track(track);
        } else {
            *profile.tracks.get_mut(defined.id as usize).ok_or(UNDEFINED)? = track;
        }
    }
    for names in new.names {
        let symbols = names.symbols.iter().map(|it| symbol(it, profile)).collect::<Result<_>>()?;
        profile.name_frame(id(names.frame, profile.frames.len())?, symbols);
    }
    let strings = profile.strings.len();
    for [outer, name] in rows(&new.marks, 2, Ok)? {
        let node =
            MarkNode { outer: optional(outer, profile.marks.len())?, name: id(name, strings)? };
        profile.marks.insert_new(node).ok_or(TWICE)?;
    }
    for [previous, key, is_text, value] in rows(&new.tags, 4, Ok)? {
        let tag = Tag {
            previous: optional(previous, profile.tags.len())?,
            key: optional(key, strings)?,
            value: if is_text == 0 {
                TagValue::Integer(value as i64)
            } else {
                TagValue::Text(id(value, strings)?)
            },
        };
        profile.tags.insert_new(tag).ok_or(TWICE)?;
    }
    for [group, pid, name, unit, kind, owner] in rows(&new.series, 3, Ok)? {
        let series = Series {
            group: id(group, strings)?,
            owner: numbered(&Owner::ALL, owner)?,
            pid: Pid(pid as u32),
            name: id(name, strings)?,
            unit: optional(unit, strings)?,
            kind: numbered(&SeriesKind::ALL, kind)?,
        };
        profile.series.insert_new(series).ok_or(TWICE)?;
    }
    Ok(())
}

pub fn chunk(chunk: &schema::Chunk, profile: &Profile) -> Result<Chunk> {
    let track = |value: u64| id(value, profile.tracks.len());
    let stack = |value: u64| optional(value, profile.stacks.len());
    let mark = |value: u64| id(value, profile.marks.len());
    let marks = |value: u64| optional(value, profile.marks.len());
    let waker = |value: u64| match value {
        waker::UNKNOWN => Ok(Waker::Unknown),
        waker::LATER => Ok(Waker::Later),
        waker::INTERRUPT => Ok(Waker::Interrupt),
        thread => track(thread - waker::FIRST_TRACK).map(Waker::Thread),
    };
    let mut totals = rows(&chunk.totals, 6, |[on, at, samples, cpu, sleep, wait, within, by]| {
        let cost = Cost::of(MEASURES_IN_COLUMNS.into_iter().zip([samples, cpu, sleep, wait]));
        let (marks, waker) = (marks(within)?, waker(by)?);
        Ok(StackTotal {
            track: track(on)?,
            marks,
            stack: stack(at)?,
            waker,
            cause: Cause::default(),
            cost,
        })
    })?;
    for amounts in &chunk.amounts {
        if amounts.values.len() != totals.len() {
            return Err(RAGGED);
        } else if let Some(measure) = Measure::named(&amounts.measure) {
            totals
                .iter_mut()
                .zip(&amounts.values)
                .for_each(|(it, &value)| it.cost[measure] = value);
        }
    }
    let runnable = rows(&chunk.runnable, 6, |[start, length, on, at, is_estimate, within]| {
        Ok(Block {
            start: Nanos(start),
            length: Nanos(length),
            track: track(on)?,
            stack: stack(at)?,
            marks: marks(within)?,
            kind: BlockKind::Runnable,
            waker: Waker::Unknown,
            cause: Cause::default(),
            is_estimate: is_estimate != 0,
        })
    })?;
    Ok(Chunk {
        start: Nanos(chunk.start),
        end: Nanos(chunk.end),
        samples: rows(&chunk.samples, 5, |[time, weight, on, at, cpu, within]| {
            Ok(Sample {
                time: Nanos(time),
                weight,
                track: track(on)?,
                stack: stack(at)?,
                marks: marks(within)?,
                cpu: cpu as u16,
            })
        })?,
        blocks: rows(
            &chunk.blocks,
            7,
            |[start, length, on, at, kind, woken_by, is_estimate, within, from, of, blamed]| {
                Ok(Block {
                    start: Nanos(start),
                    length: Nanos(length),
                    track: track(on)?,
                    stack: stack(at)?,
                    marks: marks(within)?,
                    kind: numbered(&[BlockKind::Sleep, BlockKind::Wait], kind)?,
                    waker: waker(woken_by)?,
                    cause: Cause {
                        // A later rprof may know other kinds.
                        kind: of
                            .checked_sub(1)
                            .map(|it| numbered(&WaitKind::ALL, it).unwrap_or(WaitKind::Other)),
                        blamed: optional(blamed, profile.tracks.len())?,
                        stack: stack(from)?,
                    },
                    is_estimate: is_estimate != 0,
                })
            },
        )?
        .into_iter()
        .chain(runnable)
        .collect(),
        latencies: rows(&chunk.latencies, 4, |[time, on, length, count]| {
            Ok(Latency { time: Nanos(time), track: track(on)?, length: Nanos(length), count })
        })?,
        thread_times: rows(&chunk.thread_times, 6, |[start, on, cpu, runnable, sleep, wait]| {
            let [start, cpu, runnable, sleep, wait] =
                [start, cpu, runnable, sleep, wait].map(Nanos);
            Ok(ThreadTimes { start, track: track(on)?, cpu, runnable, sleep, wait })
        })?,
        heap: rows(
            &chunk.heap,
            9,
            |[time, age, on, at, within, step, is_mapping, bytes, blocks]| {
                Ok(HeapChange {
                    time: Nanos(time),
                    born: Nanos(time.wrapping_sub(age)),
                    track: track(on)?,
                    marks: marks(within)?,
                    stack: stack(at)?,
                    step: numbered(&HeapStep::ALL, step)?,
                    is_mapping: is_mapping != 0,
                    bytes,
                    blocks,
                })
            },
        )?,
        // A later rprof may count other losses.
        losses: rows(&chunk.losses, 3, |[time, kind, count]| {
            Ok(numbered(&LossKind::ALL, kind).map(|kind| Loss { time: Nanos(time), kind, count }))
        })?
        .into_iter()
        .flatten()
        .collect(),
        totals,
        spans: rows(
            &chunk.spans,
            9,
            |[start, length, on, name, at, tags, task, kind, flags, injected]| {
                Ok(Span {
                    start: Nanos(start),
                    length: Nanos(length),
                    injected: Nanos(injected),
                    track: track(on)?,
                    mark: mark(name)?,
                    stack: stack(at)?,
                    tags: optional(tags, profile.tags.len())?,
                    task: task as u32,
                    kind: numbered(&SpanKind::ALL, kind)?,
                    flags: flags as u8,
                })
            },
        )?,
        links: rows(&chunk.links, 5, |[time, on, within, id, is_out]| {
            Ok(Link {
                time: Nanos(time),
                track: track(on)?,
                mark: mark(within)?,
                id,
                is_out: is_out != 0,
            })
        })?,
        logs: rows(&chunk.logs, 3, |[time, on, text]| {
            Ok(LogLine {
                time: Nanos(time),
                track: track(on)?,
                text: id(text, profile.strings.len())?,
            })
        })?,
        probe_hits: rows(&chunk.probe_hits, 7, |[start, length, on, name, kind, calls, cost]| {
            Ok(ProbeHits {
                start: Nanos(start),
                length: Nanos(length),
                track: optional(on, profile.tracks.len())?,
                name: id(name, profile.strings.len())?,
                kind: numbered(&ProbeKind::ALL, kind).unwrap_or(ProbeKind::Support),
                calls,
                cost: Nanos(cost),
            })
        })?,
        readings: rows(&chunk.readings, 3, |[time, series, bits]| {
            let series = id(series, profile.series.len())?;
            Ok(Reading { time: Nanos(time), series, value: f64::from_bits(bits) })
        })?,
    })
}

const UNDEFINED: &str = "it refers to something that has not been defined";
const RAGGED: &str = "its columns differ in length";

fn id<I: Id>(value: impl Into<u64>, defined: usize) -> Result<I> {
    let index = value.into() as usize;
    if index < defined { Ok(I::from_index(index)) } else { Err(UNDEFINED) }
}

fn optional<I: Id>(value: impl Into<u64>, defined: usize) -> Result<Option<I>> {
    value.into().checked_sub(1).map(|index| id(index, defined)).transpose()
}

fn numbered<T: Copy>(all: &[T], number: u64) -> Result<T> {
    all.get(number as usize).copied().ok_or("it uses a kind that this rprof does not know")
}

fn symbol(symbol: &schema::Symbol, profile: &Profile) -> Result<Symbol> {
    let strings = profile.strings.len();
    Ok(Symbol {
        name: id(symbol.name, strings)?,
        file: optional(symbol.file, strings)?,
        line: symbol.line,
        aliases: optional(symbol.aliases, strings)?,
    })
}

fn frame(frame: &schema::Frame, profile: &Profile) -> Result<Frame> {
    let module = optional(frame.module, profile.modules.len())?;
    Ok(match frame.form {
        // Version 1 of the format tells these two apart only by their modules.
        frame_form::NATIVE => match module.ok_or(UNDEFINED)? {
            module if profile.modules[module].is_perf_map() => {
                Frame::Generated { module, key: frame.value }
            }
            module => Frame::Native { module, offset: FileOffset(frame.value) },
        },
        frame_form::KERNEL => Frame::Kernel { address: frame.value },
        frame_form::NAMED => Frame::Named {
            symbol: symbol(frame.symbol.as_ref().ok_or(UNDEFINED)?, profile)?,
            kind: numbered(&CodeKind::ALL, frame.value)?,
            module,
        },
        frame_form::TRUNCATED => Frame::Truncated(numbered(&Truncation::ALL, frame.value)?),
        _ => return Err("it has a form of frame that this rprof does not know"),
    })
}

/// Columns after the first `N` are from a later rprof. Those after the first `required` may be
/// absent, and are then 0.
fn rows<T, const N: usize>(
    columns: &[Column],
    required: usize,
    event: impl Fn([u64; N]) -> Result<T>,
) -> Result<Vec<T>> {
    let Some(count) = columns.first().map(|first| first.values.len()) else {
        return Ok(Vec::new());
    };
    let columns = &columns[..columns.len().min(N)];
    if columns.len() < required || columns.iter().any(|column| column.values.len() != count) {
        return Err(RAGGED);
    }
    let mut events = Vec::with_capacity(count);
    let mut running = 0_u64;
    for index in 0..count {
        let mut row: [u64; N] =
            std::array::from_fn(|at| columns.get(at).map_or(0, |it| it.values[index] as u64));
        running = running.wrapping_add(row[0]);
        row[0] = running;
        events.push(event(row)?);
    }
    Ok(events)
}
