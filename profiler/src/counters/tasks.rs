//! The CPU time, faults and context switches of some processes, from the source that costs them less.
//!
//! perf's counters are exact, however briefly a thread lives. But the kernel stops and starts them at
//! each of the thread's switches, which takes a fifth of a busy server's time. So `/proc` is read
//! instead, for as long as the threads switch that often.

use std::fs;

use rustc_hash::FxHashMap;
use tracing::debug;

use super::events::{CPU_TIME, EventCounts, FAULTS, MAX_THREADS, SWITCHES, Scope};
use super::reading_buffer::ReadingBuffer;
use crate::capture::{Metric, snapshot};
use crate::model::Pid;

/// With this many switches in a second of CPU time, counting them takes about 1% of it.
const COSTLY_RATE: f64 = 10_000.0;
/// A poll with fewer switches is calm, however little CPU time it had.
const FEWEST_SWITCHES: f64 = 200.0;
/// `/proc` must have shown this share of what perf counted, or the threads are too brief for it.
const LEAST_SEEN: f64 = 0.9;
/// Opening perf's counters is slow, so it waits for this many calm polls in a row.
const CALM_POLLS: u32 = 5;

/// CPU seconds, faults and switches.
type Counts = [f64; 3];
const METRICS: [Metric; 3] = [CPU_TIME, FAULTS, SWITCHES];

pub struct TaskCounts {
    /// `None` while `/proc` stands in for them.
    events: Option<EventCounts>,
    /// The last reading of each of those, by name.
    counted: FxHashMap<&'static str, f64>,
    /// The last reading of each thread. It is empty unless they switch often.
    threads: FxHashMap<Pid, Counts>,
    calm_polls: u32,
    totals: FxHashMap<&'static str, f64>,
}

fn is_costly([seconds, _, switches]: Counts) -> bool {
    switches >= FEWEST_SWITCHES.max(COSTLY_RATE * seconds)
}

fn read_thread(pid: Pid, tid: Pid) -> Option<Counts> {
    let read = |name| fs::read_to_string(format!("/proc/{pid}/task/{tid}/{name}")).ok();
    let (scheduled, stat) = (read("schedstat")?, read("stat")?);
    let number = |text: &str, at| text.split_whitespace().nth(at)?.parse::<f64>().ok();
    let after_name = stat.rsplit_once(')')?.1;
    let faults = number(after_name, 7)? + number(after_name, 9)?;
    Some([number(&scheduled, 0)? / 1e9, faults, number(&scheduled, 2)?])
}

impl TaskCounts {
    pub fn open(scope: Scope) -> Self {
        let (counted, threads, calm_polls, totals) = Default::default();
        Self { events: Some(EventCounts::open(scope)), counted, threads, calm_polls, totals }
    }

    /// Returns the totals so far. With no `members`, perf's counters are never given up.
    pub fn poll(&mut self, members: &[Pid], buffer: &mut ReadingBuffer) -> Vec<(Metric, f64)> {
        let mut growth = match self.events.is_some() {
            true => self.poll_perf(members, buffer),
            false => self.poll_proc(members),
        };
        for (metric, amount) in &mut growth {
            let total = self.totals.entry(metric.name).or_default();
            *total += *amount;
            *amount = *total;
        }
        growth
    }

    fn poll_perf(&mut self, members: &[Pid], buffer: &mut ReadingBuffer) -> Vec<(Metric, f64)> {
        let totals = self.events.iter_mut().flat_map(EventCounts::totals);
        let growth = Vec::from_iter(totals.map(|(metric, total)| {
            // A counter that shares its hardware is an estimate, and can fall.
            let highest = self.counted.entry(metric.name).or_default();
            let before = std::mem::replace(highest, highest.max(total));
            (metric, *highest - before)
        }));
        let of = |metric: Metric| growth.iter().find(|it| it.0.name == metric.name);
        let counted = METRICS.map(|metric| of(metric).map_or(0.0, |it| it.1));
        if !is_costly(counted) {
            self.threads.clear();
            return growth;
        }
        let has_earlier = !self.threads.is_empty();
        let seen = self.read_threads(members).filter(|_| has_earlier);
        if seen.is_some_and(|seen| [0, 2].iter().all(|&at| seen[at] >= LEAST_SEEN * counted[at])) {
            debug!("the target switches so often that its counters are read from /proc");
            if growth.len() > METRICS.len() {
                let message = "the counters of cycles, instructions and cache misses pause while the \
                               target switches so often that they would slow it";
                buffer.mention("hardware", message);
            }
            (self.events, self.calm_polls) = (None, 0);
            self.counted.clear();
        }
        growth
    }

    fn poll_proc(&mut self, members: &[Pid]) -> Vec<(Metric, f64)> {
        let seen = self.read_threads(members);
        self.calm_polls = if seen.is_some_and(is_costly) { 0 } else { self.calm_polls + 1 };
        if self.calm_polls >= CALM_POLLS && seen.is_some() {
            let threads = Vec::from_iter(self.threads.drain().map(|(tid, _)| tid));
            self.events = Some(EventCounts::open(Scope::Threads(&threads)));
        }
        METRICS.into_iter().zip(seen.into_iter().flatten()).collect()
    }

    /// What the threads have added since the last call. `None` if there are none, or too many.
    fn read_threads(&mut self, members: &[Pid]) -> Option<Counts> {
        let of_process =
            |&pid: &Pid| snapshot::live_threads(pid).into_iter().map(move |it| (pid, it));
        let listed = Vec::from_iter(members.iter().flat_map(of_process).take(MAX_THREADS + 1));
        let mut growth = (1..=MAX_THREADS).contains(&listed.len()).then_some([0.0; 3])?;
        let earlier = std::mem::take(&mut self.threads);
        for (pid, tid) in listed {
            let Some(now) = read_thread(pid, tid) else { continue };
            let before = earlier.get(&tid).copied().unwrap_or_default();
            (0..3).for_each(|at| growth[at] += (now[at] - before[at]).max(0.0));
            self.threads.insert(tid, now);
        }
        Some(growth)
    }
}
