//! Gives the real resolver events that a kernel gives only when its buffers overflow.

use std::process::Command;
use std::sync::mpsc;

use profiler_common::probes::{Hit, action};

use super::*;
use crate::capture::marks::Carrier;
use crate::capture::now;
use crate::model::{ProbeKind, span_flag};

/// Above the kernel's highest pid, so `/proc` never has it.
const ABSENT: Pid = Pid(1 << 23);
const LOST: EventKind = EventKind::Lost { kind: LossKind::TaskEvents, count: 1 };

/// A process that is inside a call of the timed function `serve`, since a second ago.
fn inside_a_call(pid: Pid) -> Resolver {
    let ((define, news), start) = (mpsc::channel(), now() - Nanos::from_millis(1000));
    let probe = Probe { name: "serve".into(), kind: ProbeKind::Time, role: Role::Function };
    define.send(ProbeNews::Defined(probe)).unwrap();
    let run = Run {
        info: RunInfo::default(),
        family: Family::Everyone,
        period: Nanos(1),
        opens_files_lazily: true,
        chunks_are_final: false,
        command_lines: false,
        debug_sources: DebugSources::default(),
    };
    let (maps, marks) =
        (StackMaps::without_kernel().unwrap(), Marks::new(Carrier::Off, None, Box::new(|_| true)));
    let mut resolver = Resolver::new(maps, marks, news, mpsc::channel().1, run);
    resolver.begin_at(start);
    let header = Hit {
        action: action::ENTER,
        pid: pid.0,
        tid: pid.0,
        time: start.0,
        frame: 4096,
        ..Hit::default()
    };
    let hit = ProbeHit { header, ..ProbeHit::default() };
    let kinds = [EventKind::Executed { pid, name: "old".into() }, EventKind::Hit(hit.into())];
    resolver.handle(&Batch::of(kinds.map(|kind| Event { time: start, kind }).into(), start));
    assert_eq!(open_and_cut_off(&resolver), (1, 0));
    resolver
}

fn after(mut resolver: Resolver, kind: EventKind) -> Resolver {
    resolver.handle(&Batch::of(vec![Event { time: now(), kind }], now()));
    resolver
}

fn open_and_cut_off(resolver: &Resolver) -> (usize, usize) {
    let ended = Vec::from_iter(resolver.profile().chunks.iter().flat_map(|it| &it.spans));
    assert!(ended.iter().all(|span| span.has(span_flag::UNFINISHED)));
    (resolver.profile().open_spans.len(), ended.len())
}

#[test]
fn a_process_whose_exit_was_lost_has_its_spans_ended() {
    assert_eq!(open_and_cut_off(&after(inside_a_call(ABSENT), LOST)), (0, 1));
}

#[test]
fn a_fork_into_the_pid_of_a_lost_exit_inherits_no_spans() {
    let fork = EventKind::Forked { parent: Pid(1), pid: ABSENT, tid: ABSENT };
    assert_eq!(open_and_cut_off(&after(inside_a_call(ABSENT), fork)), (0, 1));
}

#[test]
fn a_pid_that_was_reused_among_lost_events_inherits_no_spans() {
    let mut younger = Command::new("sleep").arg("60").spawn().unwrap();
    let counts = open_and_cut_off(&after(inside_a_call(Pid(younger.id())), LOST));
    younger.kill().and_then(|()| younger.wait()).unwrap();
    assert_eq!(counts, (0, 1));
}

#[test]
fn a_process_that_outlives_lost_events_keeps_its_spans() {
    let pid = Pid(std::process::id());
    // It must have begun before its call did.
    std::thread::sleep(std::time::Duration::from_millis(1000));
    assert_eq!(open_and_cut_off(&after(inside_a_call(pid), LOST)), (1, 0));
}
