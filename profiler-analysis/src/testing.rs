//! Shared by the unit tests and the fuzzer's seeds.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::model::*;
use crate::query::Filters;

pub fn seeded() -> Config {
    Config {
        cases: 128,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

/// As the command line gives them, without quoting.
pub fn filters(options: &str) -> Filters {
    Filters::parse(options.split_whitespace()).expect("the options are valid")
}

/// A profile with options for it, each filter being given now and then. `with_ranges` also allows
/// `--slowest`, which chooses within a range.
pub fn any_filters(with_ranges: bool) -> impl Strategy<Value = (Profile, String)> {
    let picks = prop::collection::vec(prop::bool::weighted(0.12), 13);
    (any_profile(), picks, any::<[prop::sample::Index; 2]>()).prop_map(
        move |(profile, picks, at)| {
            let spans = Vec::from_iter(profile.spans().map(|it| profile.span_id(it)));
            let [from, to] = at.map(|it| it.index(profile.duration().0 as usize / 2 + 1));
            let span = spans.get(from % spans.len().max(1)).map(|id| format!("--span {id}"));
            let has_kernels = profile.spans().any(|it| it.kind == SpanKind::Kernel);
            let options = [
                Some("--pid 1".into()),
                Some("--process app".into()),
                Some(
                    ["--container shop", "--pod cart-*", "--exclude-namespace store"][from % 3]
                        .into(),
                ),
                Some("--thread 2 --thread 3".into()),
                Some("--focus run|request".into()),
                Some("--drop other".into()),
                Some("--mark request".into()),
                picks[6]
                    .then(|| if with_ranges { "--slowest 50" } else { "--tag tag=user" }.into()),
                span.filter(|_| from % 2 == 0),
                has_kernels.then(|| "--gpu-idle".into()),
                Some("--no-kernel".into()),
                with_ranges.then(|| format!("--from {from}ns")),
                with_ranges.then(|| format!("--to {}ns", profile.duration().0 as usize - to)),
            ];
            // Those that depend on something else come more often when they can.
            let is_picked = |at: usize| {
                picks[at] || [7, 9, 11, 12].contains(&at) && (from + to + at).is_multiple_of(3)
            };
            let given = options.into_iter().enumerate().filter(|&(at, _)| is_picked(at));
            (profile, Vec::from_iter(given.filter_map(|it| it.1)).join(" "))
        },
    )
}

/// A small profile with every kind of frame and event, and few enough names that they recur.
pub fn any_profile() -> impl Strategy<Value = Profile> {
    let event = (0..3_usize, prop::collection::vec(0..10_usize, 0..7), 0..8_u8, 1..5_000_000_u64);
    prop::collection::vec(prop::collection::vec(event, 0..16), 1..4).prop_map(|chunks| {
        let info =
            RunInfo { measures: Measures::recorded(String::new(), true), ..RunInfo::default() };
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
                    cause: Default::default(),
                    is_estimate: length.0 % 2 == 0,
                };
                match kind {
                    0 | 1 if length.0 % 3 == 0 => {
                        chunk.blocks.push(Block {
                            stack: Some(profile.waiting_for_cpu(stack)),
                            ..block(BlockKind::Runnable, Waker::Unknown)
                        });
                        // A recorder writes these only along with the totals that they add up to.
                        let (start, runnable, [cpu, sleep, wait]) = (time, length, [Nanos(0); 3]);
                        chunk.thread_times.push(ThreadTimes {
                            start,
                            track,
                            cpu,
                            runnable,
                            sleep,
                            wait,
                        });
                    }
                    0 => chunk.blocks.push(block(BlockKind::Sleep, Waker::Later)),
                    1 => chunk.blocks.push(block(BlockKind::Wait, Waker::Thread(tracks[0]))),
                    2 => {
                        let [runnable, sleep, wait] = [2, 5, 7].map(|it| Nanos(length.0 / it));
                        let cpu = length - runnable - sleep - wait;
                        chunk.thread_times.push(ThreadTimes {
                            start: time,
                            track,
                            cpu,
                            runnable,
                            sleep,
                            wait,
                        });
                        chunk.latencies.push(Latency { time, track, length, count: 3 });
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
                    5 => {
                        let stream = tracks[3];
                        let kernel =
                            Span::plain(time..time + length, stream, mark, SpanKind::Kernel);
                        let name = profile.generated_frame(&format!("{GPU_FRAME}scale"));
                        let stack = profile.stacks.intern(StackNode { caller: stack, frame: name });
                        chunk.spans.push(Span { stack: Some(stack), ..kernel });
                    }
                    _ => chunk.samples.push(Sample {
                        time,
                        weight: length.0,
                        track,
                        stack,
                        marks,
                        cpu: kind.into(),
                    }),
                }
                time += length;
            }
            // As a recording stores them.
            chunk.blocks.sort_by_key(|it| it.kind == BlockKind::Runnable);
            profile.chunks.push(Chunk { end: time, ..chunk });
        }
        profile
    })
}

fn add_frames(profile: &mut Profile) -> Vec<FrameId> {
    let module = profile.modules.intern(Module {
        language: String::new(),
        path: "/bin/app".into(),
        build_id: vec![1, 2],
        content_hash: vec![4],
        fingerprint: 3,
        address_shift: Some(0x1000),
    });
    let [run, step, other, kernel] =
        ["a::A::run", "a::B::step", "b::C::other", "schedule"].map(|name| Symbol {
            name: profile.strings.intern_str(name),
            file: Some(profile.strings.intern_str("a.rs")),
            line: name.len() as u32,
            aliases: None,
        });
    let script = profile.modules.intern(Module::script("/srv/a.py", "python"));
    let in_script = Symbol { file: Some(profile.strings.intern_str("/srv/a.py")), ..other };
    let namesake = Symbol {
        name: profile.strings.intern_str("c::step"),
        aliases: Some(profile.strings.intern_str("stride")),
        ..step
    };
    let native = |offset| Frame::Native { module, offset: FileOffset(offset) };
    let frames: [(Frame, &[Symbol]); 10] = [
        (native(1), &[run]),
        (native(2), &[run, step]),
        (native(3), &[step]),
        (native(4), &[]),
        (Frame::Kernel { address: u64::MAX }, &[kernel]),
        (Frame::Named { symbol: other, kind: CodeKind::Jit, module: None }, &[]),
        (Frame::Named { symbol: run, kind: CodeKind::Inlined, module: Some(module) }, &[]),
        (Frame::Truncated(Truncation::TooDeep), &[]),
        (Frame::Named { symbol: in_script, kind: CodeKind::Jit, module: Some(script) }, &[]),
        (native(5), &[namesake]),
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

pub fn add_tracks(profile: &mut Profile) -> [TrackId; 4] {
    let container = Some(profile.strings.intern_str("shop.service"));
    let names =
        ["5ca1ab1e", "server", "cart-1", "store"].map(|it| Some(profile.strings.intern_str(it)));
    let names = crate::model::ContainerNames::from_array(names);
    let command = Some(profile.strings.intern_str("app --port 80"));
    let stream = (1, Pid::FIRST_STREAM.0, "app");
    [(1, 1, "app"), (1, 2, "app"), (3, 3, "db"), stream].map(|(pid, tid, name)| {
        let name = profile.strings.intern_str(name);
        profile.add_track(Track {
            pid: Pid(pid),
            tid: Pid(tid),
            birth: tid,
            execs: 0,
            process_name: name,
            thread_name: name,
            container: container.filter(|_| pid == 1),
            container_names: if pid == 1 { names } else { Default::default() },
            command: command.filter(|_| pid == 1),
        })
    })
}
