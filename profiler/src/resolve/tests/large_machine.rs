//! Replays a real capture as a machine with many CPUs would give it: as many copies of its processes,
//! each with pids of its own and a little later than the one before.

use std::fs::File;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use profiler_common::unwind::Outcome;
use rustix::time::{ClockId, clock_gettime};

use super::replay::{Capture, capture, resolver_for};
use crate::capture::snapshot::ProcessSnapshot;
use crate::capture::{Batch, CodeMapping, Container, Engine, Event, EventKind, Method};
use crate::model::{Nanos, Pid, Profile, Samples};
use crate::query::{Condenser, Query};
use crate::recording::Encoder;
use crate::resolve::host::saved::SavedHost;
use crate::resolve::host::{Host, KernelNames, Witness};
use crate::resolve::unwind::UserFrame;
use crate::system::root::Root;

const FREQUENCY: u32 = 997;
/// How often the drain reads the rings, and how many of its batches make a chunk.
const POLL: Nanos = Nanos::from_millis(25);
const BATCHES_IN_CHUNK: u64 = 16;
/// The last copy is this much later than the first, so that they are not all in the same code at once.
const STAGGER: Nanos = Nanos::from_millis(1000);

#[derive(Debug)]
struct Copies {
    hosts: Vec<SavedHost>,
    now: AtomicU64,
}

impl Copies {
    fn pid_in(&self, copy: usize, Pid(pid): Pid) -> Pid {
        Pid(pid * self.hosts.len() as u32 + copy as u32)
    }

    /// The copy that a pid belongs to, and the pid that was captured.
    fn original(&self, Pid(pid): Pid) -> (usize, Pid) {
        (pid as usize % self.hosts.len(), Pid(pid / self.hosts.len() as u32))
    }

    fn event_in(&self, copy: usize, delay: Nanos, mut event: Event) -> Event {
        event.time += delay;
        let pids = match &mut event.kind {
            EventKind::Sample(sample) => {
                let header = &mut sample.header;
                let task = &mut header.task;
                [task.pid, task.tid] = [task.pid, task.tid].map(|it| self.pid_in(copy, Pid(it)).0);
                // The lists of mappings are numbered over all processes.
                header.generation = if header.generation == 0 { 0 } else { u32::MAX };
                header.time = event.time.0;
                vec![]
            }
            EventKind::Forked { parent, pid, tid } => vec![parent, pid, tid],
            EventKind::Mapped { pid, tid, .. }
            | EventKind::Renamed { pid, tid, .. }
            | EventKind::Exited { pid, tid } => vec![pid, tid],
            EventKind::Executed { pid, .. } | EventKind::CommandLine { pid, .. } => vec![pid],
            other => panic!("{other:?} is in the capture"),
        };
        pids.into_iter().for_each(|it| *it = self.pid_in(copy, *it));
        event
    }
}

macro_rules! asked_of_the_copy {
    ($($method:ident -> $answer:ty;)*) => {$(
        fn $method(&self, pid: Pid) -> $answer {
            let (copy, pid) = self.original(pid);
            self.hosts[copy].$method(pid)
        }
    )*};
}

impl Host for Copies {
    asked_of_the_copy! {
        maps -> Option<Vec<u8>>;
        name -> Option<String>;
        age -> Option<Duration>;
        has_not_executed -> bool;
        command_line -> Option<String>;
        container -> Option<Option<Container>>;
    }

    fn now(&self) -> Nanos {
        Nanos(self.now.load(Relaxed))
    }

    fn process(&self, pid: Pid) -> Option<ProcessSnapshot> {
        let (copy, original) = self.original(pid);
        let found = self.hosts[copy].process(original)?;
        let threads = found.threads.iter().map(|&it| self.pid_in(copy, it)).collect();
        Some(ProcessSnapshot { pid, threads, ..found })
    }

    fn mapped_file(&self, mapping: &CodeMapping, path: &Path, by: Witness) -> Option<(File, Root)> {
        self.hosts[0].mapped_file(mapping, path, by)
    }

    fn vdso(&self) -> Option<File> {
        self.hosts[0].vdso()
    }

    fn kernel_names(&self) -> Option<Box<dyn KernelNames>> {
        self.hosts[0].kernel_names()
    }
}

/// The events as the later copies have them. The first has by then met the same code, so the kernel has
/// the rules for it, and hands over only the stacks of processes whose mappings it does not know yet.
fn with_rules_installed(saved: &Capture, host: &SavedHost) -> Vec<Event> {
    let mut resolver =
        resolver_for(Arc::new(host.again()), saved.running.iter().copied(), saved.start);
    let mut events = Vec::from_iter(saved.batches.iter().flat_map(|it| &it.events).cloned());
    for event in &mut events {
        let EventKind::Sample(sample) = &mut event.kind else {
            resolver.handle_event(event);
            continue;
        };
        let (header, processes) = (sample.header, &mut resolver.world.processes);
        let user = resolver.stacks.unwind(sample, processes);
        let is_known = |frame: &UserFrame| {
            let mapping =
                processes.get(Pid(header.task.pid)).and_then(|it| it.space.find(frame.address));
            mapping.and_then(|it| it.generation).is_some_and(|it| it <= header.generation)
        };
        if header.outcome == Outcome::RuleNotInstalled as u32
            && user.cut.is_none()
            && user.frames.iter().all(is_known)
        {
            sample.addresses.truncate(header.kernel_frames.into());
            sample.addresses.extend(user.frames.iter().map(|it| it.address));
            (sample.header.user_frames, sample.header.outcome) =
                (user.frames.len() as u16, Outcome::Whole as u32);
            sample.stack = Default::default();
        }
    }
    events
}

#[derive(Default)]
struct Load {
    /// The CPU time of making and ordering the events, which stands for the drain's, and of resolving them.
    draining: Nanos,
    resolving: Nanos,
    /// The most that waited for the resolver, had the events come in real time.
    backlog_bytes: usize,
}

fn timed<T>(sum: &mut Nanos, work: impl FnOnce() -> T) -> (T, Nanos) {
    let clock = || Nanos::from(Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap());
    let (before, outcome) = (clock(), work());
    let taken = clock() - before;
    *sum += taken;
    (outcome, taken)
}

/// Does as `record` does, but for writing the file.
fn replay(saved: &Capture, host: &SavedHost, count: usize) -> (Profile, Load) {
    let hosts = (0..count).map(|_| host.again()).collect();
    let copies = Arc::new(Copies { hosts, now: saved.start.0.into() });
    let running = (0..count).flat_map(|copy| saved.running.iter().map(move |&it| (copy, it)));
    let running = running.map(|(copy, pid)| copies.pid_in(copy, pid));
    let mut resolver = resolver_for(copies.clone(), running, saved.start);
    let first = Vec::from_iter(saved.batches.iter().flat_map(|it| &it.events).cloned());
    let later = with_rules_installed(saved, host);
    let mut rests = vec![&later[..]; count];
    rests[0] = &first;
    let (mut encoder, mut condenser) = (Encoder::default(), Condenser::new(Samples::SUMMED));
    // When each batch would be done with, and its size.
    let (mut load, mut queue) = (Load::default(), Vec::<(Nanos, usize)>::new());
    for number in 1.. {
        let time = saved.start + Nanos(number * POLL.0);
        let (mut batch, _) = timed(&mut load.draining, || {
            let mut events = Vec::new();
            for (copy, rest) in rests.iter_mut().enumerate() {
                let delay = STAGGER.part(Nanos(copy as u64), Nanos(count as u64));
                let due = rest.iter().take_while(|it| it.time + delay <= time).count();
                let due = rest.split_off(..due).unwrap().iter();
                events.extend(due.map(|it| copies.event_in(copy, delay, it.clone())));
            }
            events.sort_by_key(|it| it.time);
            Batch::of(events, time)
        });
        let (is_last, bytes) =
            (rests.iter().all(|it| it.is_empty()), batch.events.iter().map(Event::bytes).sum());
        (batch.is_last, batch.ends_chunk) = (is_last, is_last || number % BATCHES_IN_CHUNK == 0);
        copies.now.store(time.0, Relaxed);
        let ((), taken) = timed(&mut load.resolving, || {
            resolver.handle(&batch);
            if batch.ends_chunk {
                encoder.catch_up(resolver.profile()).for_each(drop);
                resolver.condense(|profile| condenser.catch_up(profile));
            }
            drop(batch);
        });
        queue.retain(|it| it.0 > time);
        queue.push((queue.last().map_or(time, |it| it.0) + taken, bytes));
        load.backlog_bytes = load.backlog_bytes.max(queue.iter().map(|it| it.1).sum());
        if is_last {
            break;
        }
    }
    let mut profile = resolver.finish(None::<fn(_)>);
    condenser.finish(&mut profile);
    (profile, load)
}

/// `cargo xtask bench cpus` gives a pid to capture in place of this test's own, and reads the figures.
#[test]
#[ignore = "capturing needs root: `cargo xtask test` runs it"]
fn many_copies_of_a_capture_each_have_all_its_samples_and_whole_stacks() {
    let given = std::env::var("RPROF_BENCH_PID").ok().map(|it| Pid(it.parse().unwrap()));
    let script = "for _ in $(seq 2000); do head -c 3000000 /dev/zero | cksum >/dev/null; done";
    let mut own = given.is_none().then(|| Command::new("sh").args(["-c", script]).spawn().unwrap());
    let (pid, millis, sizes) = match (given, &own) {
        (Some(pid), _) => (pid, 8000, &[64, 256][..]),
        (None, own) => (Pid(own.as_ref().unwrap().id()), 500, &[8][..]),
    };
    let folder = tempfile::tempdir().unwrap();
    let method = Method { command_lines: true, ..Method::plain(Engine::Bpf, FREQUENCY) };
    let host = SavedHost::saving_to(folder.path());
    let (saved, original) = capture(pid, method, Nanos::from_millis(millis), &host);
    own.iter_mut().for_each(|it| _ = it.kill().and_then(|()| it.wait()).unwrap());
    println!("\ncaptured");
    let original = Query::new(&original).summary();
    assert!(original.cost.samples() > 100);

    for cpus in sizes {
        let rate = cpus * u64::from(FREQUENCY);
        let count = (rate * millis / 1000).div_ceil(original.cost.samples());
        let (profile, load) = replay(&saved, &host, count as usize);
        let all = Query::new(&profile).summary();
        assert_eq!(all.cost.samples(), count * original.cost.samples());
        assert!(all.whole() >= count * original.whole() * 995 / 1000, "{all:?} from {original:?}");
        let seconds = all.cost.samples() as f64 / rate as f64;
        println!("{cpus} draining {}", load.draining.seconds() / seconds);
        println!("{cpus} resolving {}", load.resolving.seconds() / seconds);
        println!("{cpus} backlog {}", load.backlog_bytes as f64 / 1e6);
    }
}
