//! The library as a program sees it, through its own flight recorder.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;

use rprof_marks::flight::{self, Kind, Mark};
use rprof_marks::{self as marks, AsyncSpan, Flags, Group, Property};

/// The switch is the process's, so the tests take turns.
fn recording() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    marks::set_enabled(true);
    flight::reset_all();
    turn
}

fn named(marks: &[Mark]) -> Vec<(Kind, String)> {
    marks.iter().map(|mark| (mark.kind, String::from_utf8_lossy(&mark.name).into())).collect()
}

#[test]
fn each_kind_of_mark_comes_back_in_order() {
    let _turn = recording();
    {
        marks::span!(format!("outer {}", 1), Flags::AGGREGATE | Flags::ROOT);
        marks::tag("path", "/index");
        marks::tagged_instant("miss", "bytes", -5);
        marks::link_in(marks::link_out());
        marks::frame("frame");
        marks::log("one\n\ntwo\n");
        drop(AsyncSpan::new("task").enter());
    }
    let read = flight::read_thread();
    let expected = [
        (Kind::Begin, "outer 1"),
        (Kind::TextTag, "path"),
        (Kind::IntegerTag, "bytes"),
        (Kind::Instant, "miss"),
        (Kind::LinkOut, ""),
        (Kind::LinkIn, ""),
        (Kind::Frame, "frame"),
        (Kind::Log, "one"),
        (Kind::Log, ""),
        (Kind::Log, "two"),
        (Kind::TaskBegin, "task"),
        (Kind::TaskEnter, "task"),
        (Kind::TaskExit, "task"),
        (Kind::TaskEnd, "task"),
        (Kind::End, ""),
    ];
    assert_eq!(named(&read), expected.map(|(kind, name)| (kind, name.to_owned())));
    assert_eq!((read[0].flags, &read[1].text[..], read[2].number as i64), (5, &b"/index"[..], -5));
    assert!(read[4].number != 0 && read[4].number == read[5].number);
    assert!(read.is_sorted_by_key(|mark| mark.time));
}

#[test]
fn nothing_is_recorded_while_off_and_going_on_starts_a_generation() {
    let _turn = recording();
    marks::begin("before");
    marks::set_enabled(true);
    marks::instant("same");
    marks::set_enabled(false);
    assert!(!marks::is_on());
    marks::instant("off");
    assert_eq!(marks::link_out(), marks::Link(0));
    marks::set_enabled(true);
    marks::end();
    let generations: Vec<u32> = flight::read_thread().iter().map(|it| it.generation).collect();
    assert_eq!(generations, [0, 0, 1].map(|later| generations[0] + later));
}

#[test]
fn resetting_all_reaches_other_threads_and_resetting_one_does_not() {
    let _turn = recording();
    marks::instant("own");
    thread::spawn(|| marks::instant("other")).join().unwrap();
    assert_eq!((flight::read_all().len(), flight::read_thread().len()), (2, 1));
    flight::reset_thread();
    assert_eq!(named(&flight::read_all()), [(Kind::Instant, "other".into())]);
    flight::reset_all();
    assert_eq!(flight::read_all(), []);
}

#[test]
fn a_full_ring_keeps_the_newest_marks_without_a_hole() {
    let _turn = recording();
    let long_key = "k".repeat(1000);
    (0..20_000).for_each(|index| marks::tag(&long_key, index));
    let kept: Vec<u64> = flight::read_thread().iter().map(|mark| mark.number).collect();
    assert!((10_000..20_000).contains(&kept.len()), "{}", kept.len());
    assert!(kept.iter().copied().eq(20_000 - kept.len() as u64..20_000));
}

#[test]
fn short_threads_share_a_few_rings() {
    let _turn = recording();
    for _ in 0..200 {
        thread::spawn(|| marks::instant("short")).join().unwrap();
    }
    assert_eq!(flight::read_all().len(), 200);
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    assert!((3..20).contains(&maps.matches("memfd:rprof-marks").count()), "{maps}");
}

#[test]
fn properties_of_all_seven_types_are_snapshot_and_reset() {
    static GAME: Group = Group::new("game");
    static RENDER: Group = Group::new("render").in_group(&GAME);
    static A: Property<bool> = Property::new("a", false).in_group(&GAME);
    static B: Property<i32> = Property::new("b", -7).in_group(&RENDER).reset_each_frame();
    static C: Property<u32> = Property::new("c", 1);
    static D: Property<f32> = Property::new("d", 0.5).reset_each_frame();
    static E: Property<i64> = Property::new("e", 0);
    static F: Property<u64> = Property::new("f", 0);
    static G: Property<f64> = Property::new("g", 1.0);
    let _turn = recording();
    A.set(true);
    B.add(2);
    C.add(2);
    D.add(1.0);
    E.set(-(1 << 40));
    F.set(1 << 63);
    G.add(-0.25);
    marks::snapshot_properties();
    marks::reset_frame_properties();
    marks::snapshot_properties();

    let read = flight::read_thread();
    let paths: Vec<String> = named(&read[..7]).into_iter().map(|(_, path)| path).collect();
    assert_eq!(paths, ["game/a", "game/render/b", "c", "d", "e", "f", "g"]);
    let values: Vec<f64> = read.iter().map(|mark| f64::from_bits(mark.number)).collect();
    let (e, f) = (-(2f64.powi(40)), 2f64.powi(63));
    assert_eq!(values, [1.0, -5.0, 3.0, 1.5, e, f, 0.75, 1.0, -7.0, 3.0, 0.5, e, f, 0.75]);
}
