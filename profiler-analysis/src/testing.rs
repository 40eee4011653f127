//! Shared by the unit tests and the fuzzer's seeds.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::model::*;

pub fn seeded() -> Config {
    Config {
        cases: 128,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

/// A small profile with every kind of frame and event, and few enough names that they recur.
pub fn any_profile() -> impl Strategy<Value = Profile> {
    let event = (0..3_usize, prop::collection::vec(0..8_usize, 0..7), 0..7_u8, 1..5_000_000_u64);
    prop::collection::vec(prop::collection::vec(event, 0..12), 1..4).prop_map(|chunks| {
        let info = RunInfo { has_cpu_time: true, has_off_cpu: true, ..RunInfo::default() };
        let mut profile =
            Profile::new(RunInfo { target: "a\n<b>".into(), start: Nanos(7), ..info });
        let (frames, tracks) = (add_frames(&mut profile), add_tracks(&mut profile));
        let marks = add_marks(&mut profile);
        let mut time = profile.info.start;
        for events in chunks {
            let mut chunk = Chunk { start: time, ..Chunk::default() };
            for (track, stack, kind, length) in events {
                let (track, length) = (tracks[track], Nanos(length));
                let stack = profile.intern_stack(stack.into_iter().map(|index| frames[index]));
                let mark = marks[length.0 as usize % marks.len()];
                let marks = (length.0 % 5 < 2).then_some(mark);
                let block = |kind, waker| Block {
                    start: time,
                    length,
                    track,
                    stack,
                    marks,
                    kind,
                    waker,
                    is_estimate: length.0 % 2 == 0,
                };
                match kind {
                    0 => chunk.blocks.push(block(BlockKind::Sleep, Waker::Later)),
                    1 => chunk.blocks.push(block(BlockKind::Wait, Waker::Thread(tracks[0]))),
                    2 => {
                        let (cpu, runnable, sleep, wait) = (length, Nanos(1), Nanos(2), Nanos(3));
                        chunk.thread_times.push(ThreadTimes {
                            start: time,
                            track,
                            cpu,
                            runnable,
                            sleep,
                            wait,
                        });
                        chunk.probe_hits.push(ProbeHits {
                            start: time,
                            length,
                            track: stack.map(|_| track),
                            name: profile.marks[mark].name,
                            kind: ProbeKind::ALL[length.0 as usize % 4],
                            calls: length.0,
                            cost: Nanos(5),
                        });
                        chunk.losses.push(Loss {
                            time,
                            kind: LossKind::Scheduling,
                            count: length.0,
                        });
                    }
                    3 | 4 => {
                        let span = Span {
                            start: time,
                            length,
                            injected: Nanos(length.0 % 3),
                            track,
                            mark,
                            stack,
                            tags: None,
                            task: 0,
                            kind: SpanKind::ALL[length.0 as usize % 7 % 5],
                            flags: 0,
                        };
                        add_span(&mut profile, &mut chunk, span);
                    }
                    _ => chunk.samples.push(Sample {
                        time,
                        weight: length,
                        track,
                        stack,
                        marks,
                        cpu: kind.into(),
                    }),
                }
                time += length;
            }
            profile.chunks.push(Chunk { end: time, ..chunk });
        }
        profile
    })
}

fn add_frames(profile: &mut Profile) -> Vec<FrameId> {
    let module = profile.modules.intern(Module {
        path: "/bin/app".into(),
        build_id: vec![1, 2],
        fingerprint: 3,
        address_shift: Some(0x1000),
    });
    let [run, step, other, kernel] =
        ["a::A::run", "a::B::step", "b::C::other", "schedule"].map(|name| Symbol {
            name: profile.strings.intern_str(name),
            file: Some(profile.strings.intern_str("a.rs")),
            line: name.len() as u32,
        });
    let native = |offset| Frame::Native { module, offset: FileOffset(offset) };
    let frames: [(Frame, &[Symbol]); 8] = [
        (native(1), &[run]),
        (native(2), &[run, step]),
        (native(3), &[step]),
        (native(4), &[]),
        (Frame::Kernel { address: u64::MAX }, &[kernel]),
        (Frame::Named { symbol: other, kind: CodeKind::Jit, module: None }, &[]),
        (Frame::Named { symbol: run, kind: CodeKind::Inlined, module: Some(module) }, &[]),
        (Frame::Truncated(Truncation::TooDeep), &[]),
    ];
    let add = |(frame, symbols): (Frame, &[Symbol])| {
        let id = profile.frames.intern(frame);
        if !symbols.is_empty() {
            profile.name_frame(id, symbols.into());
        }
        id
    };
    frames.map(add).into()
}

fn add_marks(profile: &mut Profile) -> [MarkId; 3] {
    let mut outer = None;
    ["request", "parse", "request"].map(|name| {
        let name = profile.strings.intern_str(name);
        *outer.insert(profile.marks.intern(MarkNode { outer, name }))
    })
}

/// With a tag, a link, a line of text and a reading.
fn add_span(profile: &mut Profile, chunk: &mut Chunk, span: Span) {
    let Span { start: time, track, mark, length, .. } = span;
    let text = profile.strings.intern_str("user");
    let first = Tag { previous: None, key: None, value: TagValue::Text(text) };
    let (previous, value) =
        (Some(profile.tags.intern(first)), TagValue::Integer(-(length.0 as i64)));
    let tags = Some(profile.tags.intern(Tag { previous, key: Some(text), value }));
    let (owner, kind) = (Owner::ALL[length.0 as usize % 4], SeriesKind::ALL[length.0 as usize % 3]);
    let unit = Some(text).filter(|_| owner != Owner::Program);
    let series = Series { owner, kind, unit, ..Series::property(text, Pid(1), text) };
    let series = profile.series.intern(series);
    chunk.spans.push(Span { tags, ..span });
    chunk.links.push(Link { time, track, mark, id: length.0 % 2, is_out: length.0 % 3 == 0 });
    chunk.logs.push(LogLine { time, track, text });
    chunk.readings.push(Reading { time, series, value: length.seconds() - 0.001 });
}

fn add_tracks(profile: &mut Profile) -> [TrackId; 3] {
    [(1, 1, "app"), (1, 2, "app"), (3, 3, "db")].map(|(pid, tid, name)| {
        let name = profile.strings.intern_str(name);
        profile.add_track(Track {
            pid: Pid(pid),
            tid: Pid(tid),
            birth: tid,
            execs: 0,
            process_name: name,
            thread_name: name,
            container: None,
        })
    })
}
