//! The target's faults, context switches and hardware events, counted by perf.

use std::fs::File;
use std::io;

use perf_event::events::{Event, Hardware, Software};
use perf_event::{Builder, Counter, ReadFormat};

use crate::capture::{Metric, machine};
use crate::model::{Pid, target_series};

/// Each thread that exists takes a descriptor for each event. Later ones inherit them.
pub const MAX_THREADS: usize = 512;
pub const CPU_TIME: Metric = Metric::cumulative(target_series::CPU_TIME, "s");
pub const FAULTS: Metric = Metric::increment("page faults");
pub const SWITCHES: Metric = Metric::increment(target_series::SWITCHES);

#[derive(Clone, Copy)]
pub enum Scope<'a> {
    Threads(&'a [Pid]),
    /// From its exec.
    Launched(Pid),
    Cgroup(&'a File),
    Machine,
}

/// Leaves out the events that the machine does not have.
pub struct EventCounts(Vec<(Metric, f64, Vec<Counter>)>);

fn open(event: impl Event + Copy, scope: Scope) -> io::Result<Vec<Counter>> {
    let blank = || {
        let mut builder = Builder::new(event);
        builder
            .include_kernel()
            .read_format(ReadFormat::TOTAL_TIME_ENABLED | ReadFormat::TOTAL_TIME_RUNNING);
        builder
    };
    let cpus = || machine::cpus("online").unwrap_or_default().into_iter().map(|cpu| cpu as usize);
    let of_thread = |tid: Pid, waits: bool| {
        blank()
            .observe_pid(tid.0 as i32)
            .any_cpu()
            .inherit(true)
            .enable_on_exec(waits)
            .enabled(!waits)
            .build()
    };
    match scope {
        Scope::Launched(pid) => Ok(vec![of_thread(pid, true)?]),
        Scope::Threads(threads) => {
            let has_not_exited = |it: &io::Result<Counter>| {
                !it.as_ref().is_err_and(|it| it.raw_os_error() == Some(libc::ESRCH))
            };
            threads.iter().map(|&tid| of_thread(tid, false)).filter(has_not_exited).collect()
        }
        Scope::Cgroup(cgroup) => cpus()
            .map(|cpu| blank().observe_cgroup(cgroup).one_cpu(cpu).enabled(true).build())
            .collect(),
        Scope::Machine => {
            cpus().map(|cpu| blank().any_pid().one_cpu(cpu).enabled(true).build()).collect()
        }
    }
}

impl EventCounts {
    pub fn open(scope: Scope) -> Self {
        let time = match scope {
            // An idle CPU's clock runs too.
            Scope::Machine => Ok(Vec::new()),
            Scope::Cgroup(_) => open(Software::CPU_CLOCK, scope),
            _ => open(Software::TASK_CLOCK, scope),
        };
        let all = [
            (CPU_TIME, 1e9, time),
            (FAULTS, 1.0, open(Software::PAGE_FAULTS, scope)),
            (SWITCHES, 1.0, open(Software::CONTEXT_SWITCHES, scope)),
            (Metric::increment("cycles"), 1.0, open(Hardware::CPU_CYCLES, scope)),
            (Metric::increment("instructions"), 1.0, open(Hardware::INSTRUCTIONS, scope)),
            (Metric::increment("cache misses"), 1.0, open(Hardware::CACHE_MISSES, scope)),
        ];
        let opened = all
            .into_iter()
            .filter_map(|(metric, scale, counters)| Some((metric, scale, counters.ok()?)));
        Self(opened.filter(|(.., counters)| !counters.is_empty()).collect())
    }

    /// An event that had to share its hardware is scaled up to the whole time.
    pub fn totals(&mut self) -> impl Iterator<Item = (Metric, f64)> {
        let total = |counter: &mut Counter| {
            let data = counter.read_full().ok()?;
            let (enabled, running) = (data.time_enabled()?, data.time_running()?);
            Some(
                data.count() as f64
                    * if running.is_zero() { 1.0 } else { enabled.div_duration_f64(running) },
            )
        };
        self.0.iter_mut().filter_map(move |(metric, scale, counters)| {
            Some((*metric, counters.iter_mut().map(total).sum::<Option<f64>>()? / *scale))
        })
    }
}
