//! How records pair, whichever carrier brought them.

use proptest::prelude::*;
use rprof_marks::Flags;
use rprof_marks::wire::record::{Op, Record, tag_for};

use super::{Sink, Spans, Thread};
use crate::model::{Calls, Chunk, Id, Nanos, Pid, Profile, SpanKind, Track, TrackId, span_flag};
use crate::output::report::{tags_json, tags_text};
use crate::query::Query;
use crate::testing::seeded;

/// A thread and its record. `None` is a gap in the thread's records.
type Step = (u32, Option<Record<'static>>);

fn step(op: Op, name: &'static str) -> Step {
    (1, Some(Record::new(op, name.as_bytes())))
}

fn begin_with(name: &'static str, flags: Flags) -> Step {
    (1, Some(Record::new(Op::Begin, name.as_bytes()).with_flags(flags.bits() as u8)))
}

fn task(tid: u32, op: Op) -> Step {
    (tid, Some(Record::new(op, b"request").with_operands([7])))
}

/// Step `n` is at time `n`, and the recording ends after the last.
fn play(steps: &[Step]) -> (Profile, u64) {
    let (mut profile, mut chunk, spans, lost) = play_without_ending(steps);
    spans.finish(Nanos(steps.len() as u64), &mut chunk);
    profile.chunks.push(chunk);
    (profile, lost)
}

fn play_without_ending(steps: &[Step]) -> (Profile, Chunk, Spans, u64) {
    let (mut profile, mut chunk, mut spans) =
        (Profile::default(), Chunk::default(), Spans::default());
    let (mut lost, mut tasks_begun) = (0, 0);
    for tid in [Pid(1), Pid(2)] {
        let name = profile.strings.intern_str("app");
        let track = Track {
            pid: Pid(1),
            tid,
            birth: tid.0,
            execs: 0,
            process_name: name,
            thread_name: name,
            container: None,
            container_names: Default::default(),
            command: None,
        };
        spans.threads.insert(tid, Thread::new(profile.add_track(track)));
    }
    for (time, (tid, record)) in (0..).zip(steps) {
        let (profile, chunk) = (&mut profile, &mut chunk);
        match record {
            Some(record) => {
                let mut sink =
                    Sink { profile, chunk, lost: &mut lost, tasks_begun: &mut tasks_begun };
                spans.apply(Pid(*tid), Nanos(time), record, None, &mut sink);
            }
            None => spans.interrupt(Some(Pid(*tid)), chunk),
        }
    }
    (profile, chunk, spans, lost)
}

#[test]
fn a_live_view_gets_all_of_a_few_open_spans_and_the_outermost_tags_of_a_flood() {
    for (depth, tagged) in [(5, 5), (1000, 49)] {
        let tag =
            |text: String| Record::new(Op::TextTag, b"key").with_value(text.leak().as_bytes());
        let level = |at| (0..10).map(move |it| (1, Some(tag(format!("{at:0500}{it:0500}")))));
        let steps =
            (0..depth).flat_map(|at| [step(Op::Begin, "open")].into_iter().chain(level(at)));
        let (profile, _, spans, _) = play_without_ending(&Vec::from_iter(steps));
        let (all, preview) =
            (Vec::from_iter(spans.open(Nanos(1 << 20))), spans.preview(Nanos(1 << 20), &profile));
        assert_eq!(preview.len(), depth);
        assert_eq!(preview[depth - tagged..], all[depth - tagged..]);
        assert!(preview.iter().take(depth.saturating_sub(tagged + 1)).all(|it| it.tags.is_none()));
    }
}

fn described(steps: &[Step]) -> Vec<String> {
    let (profile, _) = play(steps);
    let describe = |span: &crate::model::Span| {
        let mut path: Vec<_> =
            profile.mark_and_outer(Some(span.mark)).map(|it| profile.mark_name(it)).collect();
        path.reverse();
        let tags = tags_text(tags_json(&profile, span.tags).as_object().unwrap());
        let (times, repair) = (span.start.0..span.end().0, span.repair().unwrap_or_default());
        format!("{:?} {} {times:?} {repair}{tags}", span.kind, path.join(";")).trim().to_owned()
    };
    profile.spans().map(describe).collect()
}

#[test]
fn the_kernel_program_agrees_with_the_library() {
    use profiler_common::records::{LONGEST_MARK, mark_op};
    assert_eq!(LONGEST_MARK, 8 * rprof_marks::wire::record::MAX_RECORD_WORDS);
    let with_stacks = [Op::Begin, Op::Instant, Op::TaskBegin].map(|op| op as u8);
    assert_eq!(with_stacks, [mark_op::BEGIN, mark_op::INSTANT, mark_op::TASK_BEGIN]);
}

#[test]
fn later_orphan_ends_enclose_earlier_ones_and_open_spans_end_with_the_recording() {
    let steps = [
        step(Op::Log, "x"),
        step(Op::End, ""),
        step(Op::End, "outer"),
        step(Op::Begin, "a"),
        step(Op::Begin, "b"),
    ];
    assert_eq!(
        described(&steps),
        [
            "Nested (unknown) 0..1 unknownStart",
            "Nested outer 0..2 unknownStart",
            "Nested a;b 4..5 unfinished",
            "Nested a 3..5 unfinished"
        ]
    );
}

#[test]
fn a_begin_does_not_pair_with_an_end_after_a_gap() {
    let steps = [
        step(Op::Begin, "a"),
        step(Op::Log, "x"),
        (1, None),
        step(Op::Log, "x"),
        step(Op::End, ""),
    ];
    assert_eq!(
        described(&steps),
        ["Nested a 0..1 unfinished", "Nested (unknown) 3..4 unknownStart"]
    );
}

#[test]
fn neither_a_frame_nor_a_task_whose_end_may_be_lost_stretches_over_a_gap() {
    let frame = || step(Op::Frame, "f");
    let steps = [task(1, Op::TaskBegin), frame(), frame(), (1, None), frame(), frame()];
    assert_eq!(
        described(&steps),
        ["Frame f 1..2", "Frame f 4..5", "Async request 0..0 unfinished"]
    );
}

#[test]
fn a_task_that_is_spawned_by_its_namesake_is_no_recursion() {
    let child = |op| (1, Some(Record::new(op, b"request").with_operands([8])));
    let steps = [
        task(1, Op::TaskBegin),
        task(1, Op::TaskEnter),
        child(Op::TaskBegin),
        task(1, Op::TaskExit),
        task(1, Op::TaskEnd),
        child(Op::TaskEnd),
    ];
    let (profile, _) = play(&steps);
    let mut query = Query::new(&profile);
    let expected = Calls { count: 2, wall: Nanos(4 + 3), injected: Nanos(0) };
    assert_eq!(query.marks()[0].calls, expected);
    assert!(query.calls_by_function().into_values().eq([expected]));
}

#[test]
fn a_root_ends_what_was_left_open_and_only_direct_recursion_merges() {
    let again = || begin_with("a", Flags::RECURSIVE);
    let steps = [
        step(Op::Begin, "leak"),
        begin_with("a", Flags::ROOT),
        again(),
        step(Op::Begin, "b"),
        again(),
    ];
    let paths = ["leak 0..1", "a;b;a 4..5", "a;b 3..5", "a 2..5", "a 1..5"];
    assert_eq!(described(&steps), paths.map(|it| format!("Nested {it} unfinished")));
}

#[test]
fn a_task_is_timed_from_creation_to_close_across_threads() {
    let tag =
        Record::new(Op::IntegerTag, b"n").with_flags(tag_for::INNERMOST_SPAN).with_operands([5]);
    let steps = [
        task(1, Op::TaskBegin),
        task(1, Op::TaskEnter),
        task(1, Op::TaskExit),
        task(2, Op::TaskEnter),
        (2, Some(tag)),
        task(2, Op::TaskExit),
        task(2, Op::TaskEnd),
    ];
    assert_eq!(
        described(&steps),
        ["Poll request 1..2", "Poll request 3..5", "Async request 0..6 n=5"]
    );
}

#[test]
fn begins_that_are_too_deep_are_counted_and_their_ends_close_nothing_else() {
    let steps = [vec![step(Op::Begin, "a"); 1030], vec![step(Op::End, ""); 1030]].concat();
    let (profile, lost) = play(&steps);
    assert_eq!((profile.spans().filter(|it| !it.is_repaired()).count(), lost), (1024, 12));
    assert_eq!(profile.spans().last().unwrap().length, Nanos(2059));
}

#[test]
fn long_names_count_towards_the_size_at_which_a_recording_stops() {
    let line = |number| step(Op::Log, format!("{number:01000}").leak());
    let (profile, _) = play(&Vec::from_iter((0..100).map(line)));
    assert!((100_000..120_000).contains(&profile.table_bytes()), "{}", profile.table_bytes());
}

fn any_step() -> impl Strategy<Value = Step> {
    use Op::*;
    let ops = vec![
        Begin, Begin, End, End, Instant, IntegerTag, LinkOut, Frame, TaskBegin, TaskEnter,
        TaskExit, TaskEnd,
    ];
    let record =
        (prop::sample::select(ops), prop::sample::select(vec!["a", "b", ""]), 0..16_u8, 0..2_u64);
    let record = record.prop_map(|(op, name, flags, id)| {
        Record::new(op, name.as_bytes()).with_flags(flags).with_operands([id, id])
    });
    (1..3_u32, prop::option::weighted(0.95, record))
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn whatever_a_program_does_each_begin_is_one_span_and_spans_nest(steps in prop::collection::vec(any_step(), 0..60)) {
        let (profile, _) = play(&steps);
        let begins = steps.iter().filter(|(_, record)| record.is_some_and(|it| it.op == Op::Begin)).count();
        let is_begun = |kind, flags| kind == SpanKind::Nested && flags & span_flag::UNKNOWN_START == 0;
        prop_assert_eq!(profile.spans().filter(|it| is_begun(it.kind, it.flags)).count(), begins);
        let nesting: Vec<_> = profile.spans().filter(|it| it.kind.nests() && it.track == TrackId::from_index(0)).collect();
        for (at, earlier) in nesting.iter().enumerate() {
            for later in &nesting[at..] {
                prop_assert!(later.end() >= earlier.end());
                prop_assert!(later.start <= earlier.start || later.start >= earlier.end());
            }
        }
    }
}
