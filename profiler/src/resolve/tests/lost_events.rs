//! Events that a kernel gives only when its buffers overflow.

use profiler_common::probes::{Hit, action};

use super::scripted::{Process, Script};
use crate::capture::{EventKind, ProbeHit};
use crate::model::{LossKind, Nanos, Pid, ProbeKind, span_flag};
use crate::resolve::{Probe, ProbeNews, Role};

const PID: Pid = Pid(7);
const LOST: EventKind = EventKind::Lost { kind: LossKind::TaskEvents, count: 1 };

/// A process that has been inside a call of the timed function `serve` for a second.
fn inside_a_call() -> Script {
    let mut script = Script::new();
    let probe = Probe { name: "serve".into(), kind: ProbeKind::Time, role: Role::Function };
    script.probes.send(ProbeNews::Defined(probe)).unwrap();
    script.attach(PID, Process::default());
    let (pid, time) = (PID.0, script.time.0);
    let header = Hit { action: action::ENTER, pid, tid: pid, time, frame: 4096, ..Hit::default() };
    script.event(EventKind::Hit(ProbeHit { header, ..ProbeHit::default() }.into()));
    assert_eq!(open_and_cut_off(&script), (1, 0));
    script.time += Nanos::from_millis(1000);
    script
}

fn open_and_cut_off(script: &Script) -> (usize, usize) {
    let profile = script.resolver.profile();
    let ended = Vec::from_iter(profile.chunks.iter().flat_map(|it| &it.spans));
    assert!(ended.iter().all(|span| span.has(span_flag::UNFINISHED)));
    (profile.open_spans.len(), ended.len())
}

#[test]
fn a_process_whose_exit_was_lost_has_its_spans_ended() {
    let mut script = inside_a_call();
    script.machine().processes.remove(&PID);
    script.event(LOST);
    assert_eq!(open_and_cut_off(&script), (0, 1));
}

#[test]
fn a_fork_into_the_pid_of_a_lost_exit_inherits_no_spans() {
    let mut script = inside_a_call();
    script.event(EventKind::Forked { parent: Pid(1), pid: PID, tid: PID });
    assert_eq!(open_and_cut_off(&script), (0, 1));
}

#[test]
fn a_pid_that_was_reused_among_lost_events_inherits_no_spans() {
    let mut script = inside_a_call();
    script.machine().processes.insert(PID, Process { started: script.time, ..Process::default() });
    script.event(LOST);
    assert_eq!(open_and_cut_off(&script), (0, 1));
}

#[test]
fn a_process_that_outlives_lost_events_keeps_its_spans() {
    let mut script = inside_a_call();
    script.event(LOST);
    assert_eq!(open_and_cut_off(&script), (1, 0));
}
