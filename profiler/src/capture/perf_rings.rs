//! One kind of perf event, open on every CPU, with a ring for each.

#![expect(unsafe_code, reason = "perf-event2 offers only raw descriptors, and cannot share a ring")]

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use perf_event::{Builder, Counter, ReadFormat, Sampler};
use rustc_hash::FxHashSet;

use super::trigger::Trigger;
use super::wakeups::Wakeups;
use super::{machine, snapshot};
use crate::model::Pid;

const SMALLEST_RING: usize = 32 << 10;
/// Threads are listed this many times, to catch those that start while events are being opened.
const ROUNDS: usize = 3;

pub enum Watched {
    Machine,
    Cgroup(File),
    /// These processes and all that they start. A thread that starts just now may be watched twice.
    Processes(Vec<Pid>),
    /// The command that this thread starts, from its exec on.
    LaunchedBy(Pid),
}

pub struct Ring {
    pub cpu: u32,
    pub sampler: Sampler,
    /// The events of other threads, which write to this ring too.
    others: Vec<Counter>,
    time_enabled: Option<Duration>,
}

pub struct PerfRings {
    pub rings: Vec<Ring>,
    pub ring_bytes: usize,
    event: Builder<'static>,
    /// `None` if the event takes no samples.
    trigger: Option<Trigger>,
    watched: Watched,
    program: Option<OwnedFd>,
    wakeups: Wakeups,
}

impl PerfRings {
    /// Opens the events, stopped. The rings are as large as locked memory allows, up to
    /// `ring_bytes`, and `event` is told how large.
    pub fn open(
        watched: Watched,
        ring_bytes: usize,
        trigger: Option<Trigger>,
        program: Option<BorrowedFd>,
        event: impl Fn(usize) -> Builder<'static>,
    ) -> io::Result<Self> {
        let (wakeups, program) =
            (Wakeups::new()?, program.map(|it| it.try_clone_to_owned()).transpose()?);
        let mut all = Self {
            rings: Vec::new(),
            ring_bytes,
            event: event(ring_bytes),
            trigger,
            watched,
            program,
            wakeups,
        };
        loop {
            match all.open_everywhere() {
                Err(error)
                    if error.kind() == io::ErrorKind::OutOfMemory
                        && all.ring_bytes > SMALLEST_RING =>
                {
                    all.rings.clear();
                    all.ring_bytes /= 2;
                    all.event = event(all.ring_bytes);
                }
                outcome => return outcome.map(|()| all),
            }
        }
    }

    fn open_everywhere(&mut self) -> io::Result<()> {
        let (pids, launcher) = match &self.watched {
            Watched::Processes(pids) => (pids.clone(), None),
            Watched::LaunchedBy(launcher) => (Vec::new(), Some(*launcher)),
            _ => return machine::cpus("online")?.into_iter().try_for_each(|it| self.add(it, None)),
        };
        // A thread's event can wait on a CPU that is offline.
        let (cpus, mut seen) = (machine::cpus("present")?, FxHashSet::default());
        for _ in 0..ROUNDS {
            let threads = pids.iter().flat_map(|&pid| snapshot::live_threads(pid)).chain(launcher);
            for tid in Vec::from_iter(threads.filter(|&tid| seen.insert(tid))) {
                cpus.iter().try_for_each(|&cpu| self.add(cpu, Some(tid)))?;
            }
        }
        Ok(())
    }

    fn add(&mut self, cpu: u32, thread: Option<Pid>) -> io::Result<()> {
        let mut event = self.event.clone();
        event.one_cpu(cpu as usize).read_format(ReadFormat::TOTAL_TIME_ENABLED);
        if let Some(period) = self.trigger.and_then(|it| it.period_on(cpu)) {
            event.sample_period(period);
        }
        match (&self.watched, thread) {
            (Watched::Cgroup(cgroup), _) => event.observe_cgroup(cgroup),
            (_, None) => event.any_pid(),
            (_, Some(tid)) => {
                event.observe_pid(tid.0 as i32).inherit(true).enable_on_exec(self.awaits_exec())
            }
        };
        let mut counter = match event.build() {
            // The thread has exited, or the CPU has gone offline.
            Err(error) if error.raw_os_error() == Some(libc::ESRCH) => return Ok(()),
            Err(_) if thread.is_none() && !machine::cpus("online")?.contains(&cpu) => return Ok(()),
            other => other?,
        };
        self.program.iter().try_for_each(|it| counter.set_bpf(it.as_raw_fd()))?;
        if let Some(ring) = self.rings.iter_mut().find(|ring| ring.cpu == cpu) {
            return share_ring(ring.others.push_mut(counter), &ring.sampler);
        }
        let sampler = counter.sampled(self.ring_bytes).map_err(|cause| match cause.kind() {
            io::ErrorKind::PermissionDenied | io::ErrorKind::OutOfMemory => io::Error::new(
                io::ErrorKind::OutOfMemory,
                "too little memory may be locked: raise ulimit -l or kernel.perf_event_mlock_kb",
            ),
            _ => cause,
        })?;
        // SAFETY: the sampler owns the descriptor, and outlives the call.
        self.wakeups.watch(unsafe { BorrowedFd::borrow_raw(sampler.as_raw_fd()) })?;
        self.rings.push(Ring { cpu, sampler, others: Vec::new(), time_enabled: None });
        Ok(())
    }

    fn awaits_exec(&self) -> bool {
        matches!(self.watched, Watched::LaunchedBy(_))
    }

    fn counters(&mut self) -> impl Iterator<Item = &mut Counter> {
        let rings = self.rings.iter_mut();
        rings.flat_map(|ring| ring.others.iter_mut().chain([ring.sampler.as_counter_mut()]))
    }

    pub fn start(&mut self) -> io::Result<()> {
        if self.awaits_exec() { Ok(()) } else { self.counters().try_for_each(Counter::enable) }
    }

    pub fn stop(&mut self) {
        // Closing an event stops it anyway.
        self.counters().for_each(|counter| _ = counter.disable());
    }

    pub fn wakeups(&self) -> &Wakeups {
        &self.wakeups
    }

    /// The online CPUs that are not watched. A CPU that goes offline ends its events for good, which
    /// shows as their time standing still between two calls.
    pub fn missed_cpus(&mut self) -> Vec<u32> {
        if !matches!(self.watched, Watched::Machine) {
            return Vec::new();
        }
        let mut missed = machine::cpus("online").unwrap_or_default();
        for ring in &mut self.rings {
            let time = ring.sampler.read_full().ok().and_then(|it| it.time_enabled());
            if std::mem::replace(&mut ring.time_enabled, time) != time {
                missed.retain(|&cpu| cpu != ring.cpu);
            }
        }
        missed
    }

    pub fn restart_on(&mut self, cpus: &[u32]) {
        self.rings.retain(|ring| !cpus.contains(&ring.cpu));
        cpus.iter().for_each(|&cpu| _ = self.add(cpu, None));
        let _ = self.start();
    }
}

fn share_ring(counter: &Counter, owner: &Sampler) -> io::Result<()> {
    const PERF_EVENT_IOC_SET_OUTPUT: libc::Ioctl = 0x2405;
    // SAFETY: the request takes a descriptor by value.
    match unsafe { libc::ioctl(counter.as_raw_fd(), PERF_EVENT_IOC_SET_OUTPUT, owner.as_raw_fd()) }
    {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
