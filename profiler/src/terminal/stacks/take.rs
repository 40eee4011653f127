//! Gets one stack of every thread, without stopping any.
//!
//! It goes in rounds. Each reads the threads that are off a CPU, and keeps a stack only if the next
//! list shows that its thread did not run meanwhile. The others are left to a sample or to a later round.

use std::collections::BTreeMap;
use std::thread;
use std::time::{Duration, Instant};

use profiler_common::records::ThreadStatus;

use super::mutexes::{self, MutexWait};
use super::{Stacks, State, Thread};
use crate::binary::symbols::DebugSources;
use crate::capture::{
    CaptureError, Engine, EventKind, ListedThread, Priority, Target, ThreadLister, snapshot,
};
use crate::model::{Chunk, Measures, Nanos, Pid, RunInfo, Sample};
use crate::order::SortRows;
use crate::query::without_scheduler_hook;
use crate::resolve::{SingleStack, SingleStacks};

/// Long enough for a thread that is running to be sampled.
const PAUSE: Duration = Duration::from_millis(2);
/// How long the rounds after the second may go on.
const PATIENCE: Duration = Duration::from_millis(250);

type List = BTreeMap<Pid, ListedThread>;

struct Found {
    pid: Pid,
    state: State,
    stack: SingleStack,
    /// Present if it was read while it was off a CPU, and not sampled.
    status: Option<ThreadStatus>,
}

struct Taking {
    lister: ThreadLister,
    resolver: SingleStacks,
    /// The threads of the first list that are still alive, as the latest list has them.
    list: List,
    found: BTreeMap<Pid, Found>,
}

pub fn take(target: &Target, debug_sources: DebugSources) -> Result<Stacks, CaptureError> {
    Priority::lower_niceness();
    let (mut lister, maps) = ThreadLister::open(target)?;
    let list = List::from_iter(lister.list()?.into_iter().map(|it| (it.tid(), it)));
    let info = RunInfo {
        engine: Engine::Bpf.name().into(),
        measures: Measures::recorded(String::new(), false),
        ..RunInfo::default()
    };
    let mut resolver = SingleStacks::new(maps, info, debug_sources);
    let mut pids = Vec::from_iter(list.values().map(ListedThread::pid));
    pids.sort_unstable();
    pids.dedup();
    let processes = pids.into_iter().filter_map(|pid| snapshot::process(pid).ok());
    processes.for_each(|process| resolver.add_running_process(process));

    let first_states = list.iter().map(|(&tid, it)| (tid, State::of(&it.status))).collect();
    let mut taking = Taking { lister, resolver, list, found: BTreeMap::new() };
    taking.run_rounds()?;
    let mutexes = taking.read_mutexes()?;
    Ok(taking.finish(mutexes, &first_states))
}

impl Taking {
    fn run_rounds(&mut self) -> Result<(), CaptureError> {
        let mut deadline = None;
        for round in 1.. {
            self.read_threads_off_cpu()?;
            self.read_events();
            let is_late = deadline.is_some_and(|it| Instant::now() > it);
            if is_late || !self.list.keys().any(|&tid| self.is_wanted(tid)) {
                break;
            } else if round == 2 {
                self.lister.follow_scheduler()?;
                deadline = Some(Instant::now() + PATIENCE);
            }
            thread::sleep(PAUSE);
            self.list_again()?;
        }
        Ok(())
    }

    fn is_wanted(&self, tid: Pid) -> bool {
        self.list.contains_key(&tid)
            && self.found.get(&tid).is_none_or(|it| it.stack.is_worth_retrying)
    }

    fn list_again(&mut self) -> Result<(), CaptureError> {
        let threads = self.lister.list()?.into_iter().map(|it| (it.tid(), it));
        self.list = threads.filter(|(tid, _)| self.list.contains_key(tid)).collect();
        Ok(())
    }

    fn has_not_run(&self, tid: Pid, since: &ThreadStatus) -> bool {
        self.list.get(&tid).is_some_and(|now| now.is_unmoved_since(since))
    }

    fn read_threads_off_cpu(&mut self) -> Result<(), CaptureError> {
        let wanted = Vec::from_iter(self.list.keys().copied().filter(|&tid| self.is_wanted(tid)));
        let mut read = Vec::new();
        for tid in wanted {
            if let Some(thread) = self.list.get_mut(&tid).filter(|it| it.status.is_on_cpu == 0)
                && let Some(stack) = self.resolver.single_stack(&mut thread.sample)
            {
                read.push((tid, thread.pid(), thread.status, stack));
            }
        }
        self.list_again()?;
        for (tid, pid, status, stack) in read {
            if self.has_not_run(tid, &status) {
                let state = State::of(&status);
                self.found.insert(tid, Found { pid, state, stack, status: Some(status) });
            }
        }
        Ok(())
    }

    fn read_events(&mut self) {
        for event in self.lister.events() {
            self.resolver.follow_processes(&event);
            let EventKind::Sample(mut sample) = event.kind else { continue };
            let (pid, tid) = (Pid(sample.header.task.pid), Pid(sample.header.task.tid));
            let state = match (sample.is_block(), sample.is_preemption()) {
                (false, _) => State::Running,
                (true, true) => State::Runnable,
                (true, false) => State::Blocked,
            };
            if self.is_wanted(tid)
                && !sample.is_of_waker()
                && let Some(stack) = self.resolver.single_stack(&mut sample)
            {
                self.found.insert(tid, Found { pid, state, stack, status: None });
            }
        }
    }

    /// Keeps only those whose waiter was blocked from before its stack was read until after all the
    /// mutexes were. A cycle among them therefore existed at one instant.
    fn read_mutexes(&mut self) -> Result<BTreeMap<Pid, MutexWait>, CaptureError> {
        let mut reader = mutexes::Reader::default();
        let blocked = self.found.iter().filter(|(_, it)| it.state == State::Blocked);
        let waits = Vec::from_iter(blocked.filter_map(|(&tid, found)| {
            let status = found.status?;
            Some((tid, status, reader.read(found.pid, tid, &status)?))
        }));
        if !waits.is_empty() {
            self.list_again()?;
        }
        let lasting = waits.into_iter().filter(|(tid, status, _)| self.has_not_run(*tid, status));
        Ok(lasting.map(|(tid, _, wait)| (tid, wait)).collect())
    }

    fn finish(
        self,
        mut mutexes: BTreeMap<Pid, MutexWait>,
        first_states: &BTreeMap<Pid, State>,
    ) -> Stacks {
        let Self { lister, mut resolver, list, mut found } = self;
        // Detaching waits for the kernel, which the names need not.
        let detaching = thread::spawn(move || drop(lister));
        for (tid, thread) in list {
            if !found.contains_key(&tid)
                && let Some(stack) = resolver.missing_stack(&thread.sample)
            {
                let (pid, state) = (thread.pid(), State::of(&thread.status));
                found.insert(tid, Found { pid, state, stack, status: None });
            }
        }
        let mut profile = resolver.finish();
        let thread = |(tid, Found { pid, state, stack, .. })| {
            let (track, stack) = (stack.track, without_scheduler_hook(&profile, stack.stack));
            let mutex = mutexes.remove(&tid).filter(|it| it.is_confirmed_by(&profile, stack));
            // Threads that share a CPU are each sampled in their turn, and would all be running.
            let state = match first_states.get(&tid) {
                Some(&first) if first.wants_cpu() && state.wants_cpu() => first,
                _ => state,
            };
            Thread { pid, tid, track, state, stack, mutex }
        };
        let mut threads = Vec::from_iter(found.into_iter().map(thread));
        threads.sort_rows_by_key(|it| (it.pid, it.tid));
        let sample = |&Thread { track, stack, .. }| Sample {
            time: Nanos(0),
            weight: 1,
            track,
            stack,
            marks: None,
            cpu: 0,
        };
        profile.chunks =
            vec![Chunk { samples: threads.iter().map(sample).collect(), ..Chunk::default() }];
        crate::system::join(detaching);
        Stacks { profile, threads }
    }
}
