//! The use of each CPU, and the target's CPU time, memory and I/O.

use std::fs::{self, File};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::events::{CPU_TIME, MAX_THREADS, Scope};
use super::quotas::Quotas;
use super::reading_buffer::ReadingBuffer;
use super::stolen::Stolen;
use super::tasks::TaskCounts;
use crate::capture::{Metric, Subject, Target, cgroup_members, snapshot};
use crate::model::{CPU_USE, Owner, Pid, memory_series, target_series};

const USE: Metric = Metric::gauge(CPU_USE, "%");
const MEMORY: Metric = Metric::gauge(memory_series::RESIDENT, "B");
/// By their keys in `/proc/PID/io`.
const IO: [(&str, Metric); 4] = [
    ("rchar:", Metric::cumulative("read", "B")),
    ("wchar:", Metric::cumulative("written", "B")),
    ("read_bytes:", Metric::cumulative("read from disk", "B")),
    ("write_bytes:", Metric::cumulative("written to disk", "B")),
];
/// A larger target goes without its memory and I/O, which take two files a process.
const MAX_PROCESSES: usize = 256;

pub struct System {
    buffer: ReadingBuffer,
    /// By CPU: its busy ticks, and all its ticks.
    cpus: FxHashMap<String, (Arc<Subject>, u64, u64)>,
    target: Arc<Subject>,
    events: Option<TaskCounts>,
    quotas: Quotas,
    stolen: Stolen,
    is_machine: bool,
    cgroup: Option<File>,
    pub members: Vec<Pid>,
    /// The highest so far of each. A sum falls when a process leaves unreaped, which is no reset.
    highest: FxHashMap<&'static str, f64>,
}

pub fn field(text: &str, key: &str) -> Option<f64> {
    text.lines().find_map(|line| line.strip_prefix(key)?.split_whitespace().next()?.parse().ok())
}

impl System {
    pub fn new(buffer: ReadingBuffer) -> Self {
        let (cpus, events, is_machine, cgroup, members, highest) = Default::default();
        let target = Subject::named(Owner::Process, target_series::GROUP.into());
        Self {
            buffer,
            cpus,
            target,
            events,
            quotas: Quotas::find(),
            stolen: Stolen::default(),
            is_machine,
            cgroup,
            members,
            highest,
        }
    }

    pub fn watch(&mut self, target: &Target, members: &[Pid]) {
        match target {
            Target::Everything => {
                (self.is_machine, self.target) =
                    (true, Subject::named(Owner::Process, "machine".into()));
                self.events = Some(TaskCounts::open(Scope::Machine));
            }
            Target::Cgroup(cgroup) => {
                self.cgroup = cgroup.try_clone().ok();
                self.events = Some(TaskCounts::open(Scope::Cgroup(cgroup)));
            }
            Target::Processes(_) => {
                self.members = members.into();
                let threads =
                    Vec::from_iter(members.iter().flat_map(|&pid| snapshot::live_threads(pid)));
                if threads.len() > MAX_THREADS {
                    let message = format!(
                        "no counters of CPU time, faults or switches: the target has over {MAX_THREADS} threads"
                    );
                    return self.buffer.mention("threads", message);
                }
                self.events = Some(TaskCounts::open(Scope::Threads(&threads)));
            }
            // No perf event counts by name, and a sum over changing members would mislead.
            Target::LaunchedBy(_) | Target::Named(_) => {}
        }
    }

    pub fn watch_launched(&mut self, pid: Pid) {
        self.events = Some(TaskCounts::open(Scope::Launched(pid)));
        // Its memory is still rprof's, but its totals start here.
        self.poll_events();
        IO.iter().for_each(|(_, metric)| self.put_total(*metric, 0.0));
        self.members = vec![pid];
        self.quotas.look_at(&self.members);
        self.quotas.poll(&mut self.buffer);
    }

    pub fn poll(&mut self) {
        self.poll_cpus();
        self.poll_events();
        if self.is_machine {
            self.poll_machine();
            self.quotas.look_everywhere();
        } else {
            let members = self.cgroup.as_ref().map_or_else(|| self.members.clone(), cgroup_members);
            self.poll_processes(&members);
            self.quotas.look_at(&members);
        }
        self.quotas.poll(&mut self.buffer);
        self.buffer.send();
    }

    fn put_total(&mut self, metric: Metric, total: f64) {
        let highest = self.highest.entry(metric.name).or_default();
        *highest = highest.max(total);
        self.buffer.put(&self.target, metric, *highest);
    }

    fn poll_events(&mut self) {
        let Some(events) = &mut self.events else { return };
        // The members of a cgroup come and go with counts of their own.
        let members = if self.cgroup.is_none() { &self.members[..] } else { &[] };
        for (metric, total) in events.poll(members, &mut self.buffer) {
            self.buffer.put(&self.target, metric, total);
        }
    }

    fn poll_cpus(&mut self) {
        let stat = fs::read_to_string("/proc/stat").unwrap_or_default();
        for line in stat.lines().map_while(|line| line.strip_prefix("cpu")) {
            let Some((number, ticks)) = line.split_once(' ') else { continue };
            // The columns after the eighth repeat parts of the first two.
            let ticks = Vec::from_iter(
                ticks.split_whitespace().take(8).map_while(|it| it.parse::<u64>().ok()),
            );
            let [user, nice, system, _, _, interrupts, soft, stolen] = ticks[..] else { continue };
            let (busy, all) = (user + nice + system + interrupts + soft, ticks.iter().sum::<u64>());
            if number.is_empty() {
                let [seconds, stolen] = [busy, stolen]
                    .map(|it| it as f64 / rustix::param::clock_ticks_per_second() as f64);
                self.stolen.add(seconds, stolen, &self.target, &mut self.buffer);
                self.is_machine.then(|| self.put_total(CPU_TIME, seconds));
                continue;
            }
            let first = || (Subject::named(Owner::Cpu, format!("CPU {number}")), busy, all);
            let (subject, was_busy, was) = self.cpus.entry(number.into()).or_insert_with(first);
            if all > *was {
                let share = busy.saturating_sub(*was_busy) as f64 / (all - *was) as f64;
                self.buffer.put(subject, USE, 100.0 * share.min(1.0));
                (*was_busy, *was) = (busy, all);
            }
        }
    }

    fn poll_machine(&mut self) {
        let [memory, paging] =
            ["/proc/meminfo", "/proc/vmstat"].map(|it| fs::read_to_string(it).unwrap_or_default());
        if let (Some(all), Some(free)) =
            (field(&memory, "MemTotal:"), field(&memory, "MemAvailable:"))
        {
            self.buffer.put(&self.target, Metric::gauge("memory used", "B"), 1024.0 * (all - free));
        }
        for (key, (_, metric)) in ["pgpgin ", "pgpgout "].into_iter().zip(&IO[2..]) {
            field(&paging, key).into_iter().for_each(|it| self.put_total(*metric, 1024.0 * it));
        }
    }

    fn poll_processes(&mut self, members: &[Pid]) {
        if members.len() > MAX_PROCESSES {
            let message = format!(
                "no counters of memory or I/O while the target has over {MAX_PROCESSES} processes"
            );
            return self.buffer.mention("processes", message);
        }
        let read = |name: &str| {
            Vec::from_iter(
                members
                    .iter()
                    .filter_map(|pid| fs::read_to_string(format!("/proc/{pid}/{name}")).ok()),
            )
        };
        let resident = |statm: &String| statm.split(' ').nth(1)?.parse::<f64>().ok();
        // A process that has exited has none, which is not a reading of 0.
        if let pages @ 1.0.. = read("statm").iter().filter_map(resident).sum::<f64>() {
            self.buffer.put(&self.target, MEMORY, pages * rustix::param::page_size() as f64);
        }
        let files = read("io");
        for (key, metric) in IO.into_iter().filter(|_| !files.is_empty()) {
            self.put_total(metric, files.iter().filter_map(|text| field(text, key)).sum());
        }
    }
}
