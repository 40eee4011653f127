//! One selection, applied once.

use super::*;
use crate::query::diff::{Diff, Scale};

/// Times are ms from this, the start of the run.
const START: u64 = 5_000_000;

fn at(time: u64) -> Nanos {
    millis(START + time)
}

/// 30 s of one thread, which has done nothing yet.
fn run() -> (Profile, TrackId) {
    let measures = Measures::recorded(String::new(), true);
    let mut profile = Profile::new(RunInfo { measures, start: at(0), ..RunInfo::default() });
    profile.chunks.push(Chunk { start: at(0), end: at(30_000), ..Chunk::default() });
    let track = add_thread(&mut profile, "app", 1, 0);
    (profile, track)
}

fn add_span(profile: &mut Profile, name: &str, [start, end]: [u64; 2], kind: SpanKind) -> Span {
    let name = profile.strings.intern_str(name);
    let mark = profile.marks.intern(MarkNode { outer: None, name });
    *profile.chunks[0].spans.push_mut(Span::plain(
        at(start)..at(end),
        TrackId::from_index(0),
        mark,
        kind,
    ))
}

fn add_sample(profile: &mut Profile, time: u64, marks: Option<MarkId>) {
    let (track, weight) = (TrackId::from_index(0), millis(1).0);
    profile.chunks[0].samples.push(Sample {
        time: at(time),
        weight,
        track,
        stack: None,
        marks,
        cpu: 0,
    });
}

fn first_row(profile: &Profile, view: View) -> Value {
    rows(profile, &request(view)).swap_remove(0)
}

#[test]
fn times_stay_on_the_runs_clock_under_a_range_and_after_its_export() {
    let (mut profile, track) = run();
    let text = profile.strings.intern_str("hello");
    profile.chunks[0].logs.push(LogLine { time: at(20_177), track, text });
    add_span(&mut profile, "request", [20_100, 20_300], SpanKind::Nested);
    let id = first_row(&profile, View::Spans)["id"].take();
    let part = filtered(&profile, "--from 20.17 --to 21");
    let saved = read(export(&part.clone().compacted(), Format::Recording, SHAPE));
    for part in [filtered(&saved, "--from 20.175"), saved, part] {
        assert_eq!(first_row(&part, View::Logs)["start_ns"], 20_177_000_000_u64);
        let span = first_row(&part, View::Spans);
        assert!(span["start_ns"] == 20_100_000_000_u64 && span["id"] == id, "{span}");
        assert_eq!(crate::output::page::status(&part, Nanos(0), &[])["to"], 21_000.0);
        let trace = String::from_utf8(export(&part, Format::ChromeTrace, SHAPE)).unwrap();
        assert!(trace.contains(r#""ts":20177000.000"#), "{trace}");
    }
}

#[test]
fn a_range_inside_a_wait_has_its_waker_and_no_cpu_time() {
    let (mut profile, track) = run();
    let holder = Waker::Thread(add_thread(&mut profile, "holder", 2, 0));
    let (stack, marks, kind, is_estimate) = (None, None, BlockKind::Wait, false);
    let piece = |start, length, waker| Block {
        start: at(start),
        length: millis(length),
        track,
        stack,
        marks,
        kind,
        waker,
        cause: Default::default(),
        is_estimate,
    };
    let times = |start, cpu, wait| {
        let (cpu, wait, zero) = (millis(cpu), millis(wait), Nanos(0));
        ThreadTimes { start: at(start), track, cpu, runnable: zero, sleep: zero, wait }
    };
    profile.chunks[0].blocks =
        vec![piece(300, 100, Waker::Later), piece(400, 400, Waker::Later), piece(800, 50, holder)];
    profile.chunks[0].thread_times =
        vec![times(0, 300, 100), times(400, 0, 400), times(800, 350, 50)];
    let part = filtered(&profile, "--from 320ms --to 500ms");
    let (wait, thread) = (first_row(&part, View::Waits), first_row(&part, View::Threads));
    assert!(wait["waker"] == "holder" && wait["wait_ns"] == 180_000_000, "{wait}");
    assert!(thread["cpu_ns"] == 0 && thread["wait_ns"] == 180_000_000, "{thread}");
}

#[test]
fn calls_that_were_counted_and_then_timed_add_up() {
    let (mut profile, track) = run();
    let name = profile.strings.intern_str("parse");
    let hits = |start, kind| ProbeHits {
        start: at(start),
        length: millis(1000),
        track: Some(track),
        name,
        kind,
        calls: 200,
        cost: Nanos(0),
    };
    profile.chunks[0].probe_hits = vec![hits(1000, ProbeKind::Count), hits(3000, ProbeKind::Time)];
    for call in 0..200 {
        add_span(&mut profile, "parse", [3000 + call, 3001 + call], SpanKind::Nested);
    }
    profile.chunks[0].spans.iter_mut().for_each(|it| it.flags = span_flag::PROBED);
    for (options, calls) in [
        ("", 400),
        ("--from 0.5", 400),
        ("--from 2.5", 200),
        ("--to 2.5", 200),
        ("--from 1.5", 300),
    ] {
        let part = filtered(&profile, options);
        let row = first_row(&part, View::Probes);
        assert!(
            row["calls"] == calls && row["untimed"].as_u64().unwrap_or(0) == 0,
            "{options}: {row}"
        );
        assert_eq!(Query::new(&part).untimed_warning(), None);
    }
    profile.chunks[0].spans.truncate(50);
    for options in ["", "--from 0.5"] {
        let warning = Query::new(&filtered(&profile, options)).untimed_warning().unwrap();
        assert!(warning.contains("150 of 200 calls"), "{warning}");
    }
}

#[test]
fn a_property_holds_in_a_range_without_a_snapshot() {
    let (mut profile, _) = run();
    let name = profile.strings.intern_str("players");
    let series = profile.series.intern(Series::property(name, Pid(1), name));
    let set = |(time, value)| Reading { time: at(time), series, value };
    profile.chunks[0].readings = [(1000, 4.0), (10_000, 8.0), (20_000, 2.0)].map(set).into();
    for (options, mean, last) in
        [("--from 2 --to 3", 4.0, 4.0), ("--from 9 --to 13", 7.0, 8.0), ("--from 25", 2.0, 2.0)]
    {
        let row = first_row(&filtered(&profile, options), View::Counters);
        assert!(row["mean"] == mean && row["last"] == last, "{options}: {row}");
    }
    assert!(rows(&filtered(&profile, "--to 0.5"), &request(View::Counters)).is_empty());
}

#[test]
fn gpu_idle_keeps_only_the_links_of_the_spans_that_it_keeps() {
    let (mut profile, track) = run();
    add_span(&mut profile, "kernel", [1000, 2000], SpanKind::Kernel);
    for (id, start) in [(1, 500), (2, 1500)] {
        let mark = add_span(&mut profile, "step", [start, start + 10], SpanKind::Nested).mark;
        profile.chunks[0].links.push(Link { time: at(start + 5), track, mark, id, is_out: true });
    }
    let part = filtered(&profile, "--gpu-idle");
    assert_eq!(
        (part.spans().count(), Vec::from_iter(part.chunks[0].links.iter().map(|it| it.id))),
        (1, vec![1])
    );
}

#[test]
fn losses_are_weighed_against_all_samples_whatever_is_filtered() {
    let flaw = |lost| {
        let mut profile = sampled(&[("app;hot@app", 990), ("app;rare@app", 10)]);
        profile.chunks[0].losses.push(Loss {
            time: Nanos(0),
            kind: LossKind::Samples,
            count: lost,
        });
        let part = filtered(&profile, "--focus rare").compacted();
        [Format::Recording, Format::Pprof].map(|format| {
            let saved = read(export(&part, format, SHAPE));
            let mut queries = [&part, &saved].map(Query::new);
            let scale = Scale::of(&queries, None, None).unwrap();
            Diff::of(&mut queries, scale, Group::Function).flaw(&queries)
        })
    };
    assert_eq!([flaw(5), flaw(50)], [[None; 2], [Some("lost over 1% of its samples"); 2]]);
}

#[test]
fn a_thread_is_named_for_its_last_program_however_its_tracks_are_numbered() {
    let mut profile = Profile::default();
    let tracks =
        [("server", 1), ("sh", 0)].map(|(name, execs)| add_thread(&mut profile, name, 7, execs));
    let samples = tracks.map(|track| Sample {
        time: Nanos(0),
        weight: 1,
        track,
        stack: None,
        marks: None,
        cpu: 0,
    });
    profile.chunks.push(Chunk { samples: samples.into(), ..Chunk::default() });
    assert_eq!(
        pairs(&rows(&profile, &request(View::Threads)), "name", "samples"),
        expect([("server", 2.0)])
    );
    assert!(
        !String::from_utf8(export(&profile, Format::ChromeTrace, SHAPE))
            .unwrap()
            .contains(r#""sh""#)
    );
}

#[test]
fn a_span_or_a_frame_is_picked_from_its_twins_by_its_id() {
    for (kind, view) in [(SpanKind::Nested, View::Spans), (SpanKind::Frame, View::Frames)] {
        let (mut profile, _) = run();
        for (start, samples) in [(0, 1), (10, 2), (20, 4)] {
            let mark = add_span(&mut profile, "twin", [start, start + 10], kind).mark;
            (0..samples)
                .for_each(|it| add_sample(&mut profile, start + it, kind.nests().then_some(mark)));
        }
        let all = rows(&profile, &request(view));
        for (row, samples) in all.iter().zip([1, 2, 4]) {
            let part = filtered(&profile, &format!("--span {}", row["id"]));
            assert_eq!(
                (rows(&part, &request(view)), part.samples().count()),
                (vec![row.clone()], samples)
            );
        }
        assert!(matches!(filters("--span 1").apply(&mut profile), Err(QueryError::NoSuchSpan(1))));
    }
}
