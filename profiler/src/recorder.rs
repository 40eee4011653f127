//! Connects capture to the resolver for the length of one recording.

use std::sync::mpsc;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use tracing::warn;

use crate::binary::symbols::DebugSources;
use crate::capture::bpf::SharedMaps;
use crate::capture::{
    self, Batch, Cadence, CaptureError, Drain, Engine, Method, Priority, Sources, Target, Trigger,
    cgroup_members, snapshot,
};
use crate::counters::{GpuSettings, Pollers};
use crate::ctl;
use crate::instrument::{self, Control, ProbeSettings};
use crate::model::{Measures, Nanos, Pid, Profile, RunInfo, Samples};
use crate::query::Condenser;
use crate::resolve::host::Live;
use crate::resolve::{Family, Marks, Resolver, Run, Tally};
use crate::system::allocator::return_free_memory;

const MOST_REMEMBERED_BYTES: u64 = 64 << 20;
const BURST_BYTES: usize = 2 << 20;

pub struct Settings {
    pub target: Target,
    /// The target in words, for titles.
    pub description: String,
    pub method: Method,
    pub policy: Policy,
    pub cadence: Cadence,
    pub duration: Option<Duration>,
    pub probes: ProbeSettings,
    pub gpus: Option<GpuSettings>,
    pub debug_sources: DebugSources,
    /// This is given each chunk as a profile of its own.
    pub watcher: Option<Box<dyn FnMut(Profile) + Send>>,
    /// The recorder forgets all that it has this often, or sooner if that is a lot. Only the
    /// watcher then sees everything.
    pub forget_every: Option<Nanos>,
    /// Whether the profile that is returned needs the times of its events. Each chunk has them when it
    /// is given out.
    pub samples: Samples,
}

/// What a run spends on beside its samples.
#[derive(Clone, Copy)]
pub struct Policy {
    polls_counters: bool,
    allows_probes: bool,
    opens_files_lazily: bool,
    chunks_are_final: bool,
}

impl Policy {
    /// The policy for a run that somebody is waiting on.
    pub const THOROUGH: Self = Self {
        polls_counters: true,
        allows_probes: true,
        opens_files_lazily: false,
        chunks_are_final: false,
    };
    /// The policy for a run that never ends, and must cost next to nothing.
    pub const BACKGROUND: Self = Self {
        polls_counters: false,
        allows_probes: false,
        opens_files_lazily: true,
        chunks_are_final: true,
    };
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Capture(#[from] CaptureError),
    #[error(transparent)]
    Probes(#[from] ctl::Error),
}

pub struct Recorded {
    pub profile: Profile,
    /// Why each probe that was waited for was never found.
    pub unmet: Vec<ctl::Error>,
}

pub struct Recorder {
    drain: Drain,
    control: Control,
    pollers: Option<Arc<Pollers>>,
    resolver: JoinHandle<Recorded>,
    tally: Arc<Mutex<Tally>>,
}

impl Recorder {
    /// Sampling has begun when this returns. `on_chunk` is called as each chunk is completed, and
    /// `on_end` if the time runs out or the last of the target's processes exits.
    pub fn start(
        settings: Settings,
        on_chunk: impl FnMut(&Profile) + Send + 'static,
        on_end: impl FnOnce() + Send + 'static,
    ) -> Result<Self, StartError> {
        let Settings {
            target,
            description,
            method,
            policy,
            cadence,
            duration,
            probes,
            gpus,
            debug_sources,
            watcher,
            forget_every,
            samples,
        } = settings;
        let Method { trigger, off_cpu, heap_interval, carrier, command_lines, .. } = method;
        let period = trigger.weight();
        // Pollers start first, because perf's events pass to the threads that start after them.
        let (readings, polled) = mpsc::channel();
        let pollers = policy.polls_counters.then(|| Arc::new(Pollers::start(gpus, readings)));
        let Sources { mut sampler, tasks, maps, running } = Sources::open(&target, method)?;
        let engine = sampler.engine();
        let family = match target {
            Target::Everything | Target::Cgroup(_) | Target::Named(_) => Family::Everyone,
            Target::Processes(_) => Family::Adopted,
            Target::LaunchedBy(_) if engine == Engine::Perf => Family::Reported,
            Target::LaunchedBy(launcher) => Family::LaunchedBy(launcher),
        };
        let info = RunInfo {
            target: description,
            engine: engine.name().into(),
            measures: Measures::recorded(trigger.event_name(), off_cpu)
                .with_heap(heap_interval.into()),
            frequency: if let Trigger::Clock(frequency) = trigger { frequency } else { 0 },
            is_fixed_length: !matches!(target, Target::LaunchedBy(_)),
            time_limit: duration.map(Nanos::from),
            ..RunInfo::default()
        };
        let is_member = membership(&target, sampler.programs().map(|it| it.shared_maps()));
        let marks =
            Marks::new(carrier, sampler.programs().and_then(|it| it.mark_program()), is_member);
        let (control, (news, probe_news)) = (probes.control.clone(), mpsc::channel());
        let shared = sampler.programs().filter(|_| policy.allows_probes).map(|it| it.shared_maps());
        let probes = instrument::prepare(probes, &target, shared, news)?;
        let Policy { opens_files_lazily, chunks_are_final, .. } = policy;
        let run = Run {
            host: Arc::new(Live),
            info,
            family,
            period,
            opens_files_lazily,
            chunks_are_final,
            command_lines,
            debug_sources,
        };
        let mut resolver = Resolver::new(maps, marks, probe_news, polled, run);
        if forget_every.is_some() {
            resolver.limit_marks();
        }
        pollers.iter().for_each(|it| it.watch(&target, &running));
        let snapshots = running.into_iter().filter_map(|pid| snapshot::process(pid).ok());
        snapshots.for_each(|process| resolver.add_running_process(process));
        if off_cpu {
            sampler.follow_scheduler(&target)?;
        }
        if heap_interval != 0 {
            sampler.follow_heap()?;
        }
        let start = capture::now();
        resolver.begin_at(start);
        let sampling = sampler.start()?;
        pollers.iter().for_each(|it| it.begin());
        let (sender, batches) = mpsc::channel();
        let deadline = duration.map(|duration| start + duration.into());
        let (prober, observer) = (probes.start(deadline), control.clone());
        let deliver = move |batch| {
            observer.observe(&batch);
            sender.send(batch).is_ok()
        };
        let priority = Priority::start(cadence.poll());
        let drain = Drain::start(sampling, tasks, deadline, cadence, priority.clone(), deliver);
        resolver.answer_greetings();

        let tally = Arc::<Mutex<Tally>>::default();
        let resolving = Resolving {
            resolver,
            prober,
            pollers: pollers.clone(),
            family,
            watcher,
            forget_every,
            samples,
            tally: Arc::clone(&tally),
        };
        let resolver = thread::spawn(move || {
            let _preferred = priority.give_to_this_thread();
            let (recorded, tally) = resolving.run(batches, on_chunk, on_end);
            if engine == Engine::Perf && family != Family::Everyone {
                tell_of_short_threads(tally, period);
            }
            recorded
        });
        Ok(Self { drain, control, pollers, resolver, tally })
    }

    /// Sets up probes and pollers for the child, which is about to exec the command.
    pub fn prepare_launched(&self, pid: Pid) {
        self.control.prepare_launched(pid);
        self.pollers.iter().for_each(|it| it.watch_launched(pid));
    }

    pub fn tally(&self) -> Tally {
        *self.tally.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn stop(self) -> Recorded {
        self.control.stop();
        self.drain.stop();
        let recorded = crate::system::join(self.resolver);
        return_free_memory();
        recorded
    }
}

/// Tells the target's processes from the others that the resolver keeps track of.
fn membership(target: &Target, kernel: Option<Arc<SharedMaps>>) -> Box<dyn Fn(Pid) -> bool + Send> {
    match (target, kernel) {
        (Target::Cgroup(cgroup), _) => {
            let cgroup = cgroup.try_clone().ok();
            Box::new(move |pid| cgroup.as_ref().is_none_or(|it| cgroup_members(it).contains(&pid)))
        }
        (Target::Named(_), Some(kernel)) => Box::new(move |pid| kernel.is_followed(pid)),
        _ => Box::new(|_| true),
    }
}

/// The thread that turns batches into the profile.
struct Resolving {
    resolver: Resolver,
    prober: JoinHandle<Vec<ctl::Error>>,
    pollers: Option<Arc<Pollers>>,
    family: Family,
    watcher: Option<Box<dyn FnMut(Profile) + Send>>,
    forget_every: Option<Nanos>,
    samples: Samples,
    tally: Arc<Mutex<Tally>>,
}

impl Resolving {
    fn run(
        self,
        batches: mpsc::Receiver<Batch>,
        mut on_chunk: impl FnMut(&Profile),
        on_end: impl FnOnce(),
    ) -> (Recorded, Tally) {
        let Self {
            mut resolver,
            prober,
            pollers,
            family,
            mut watcher,
            forget_every,
            samples,
            tally,
        } = self;
        let mut condenser = Condenser::new(samples);
        // `on_end` runs on a panic too, so that the recording ends instead of hanging.
        let mut ended = Some(OnDrop(Some(on_end)));
        let (mut prober, mut unmet) = (Some(prober), Vec::new());
        let mut remembered_since = resolver.profile().info.start;
        let mut has_had_burst = false;
        for batch in batches {
            // The prober's last counts belong in the last chunk.
            if let Some(prober) = prober.take_if(|_| batch.is_last) {
                resolver.refuse_questions();
                unmet = crate::system::join(prober);
                pollers.iter().for_each(|it| it.end());
            }
            resolver.handle(&batch);
            *tally.lock().unwrap_or_else(PoisonError::into_inner) = resolver.tally();
            if let Some(pollers) = pollers.as_ref().filter(|_| family != Family::Everyone) {
                pollers.set_members(|| resolver.processes().living());
            }
            has_had_burst |= batch.bytes() > BURST_BYTES;
            if batch.ends_chunk {
                // What a burst of events took is in the reader's arena, where nothing else can use it.
                if batch.bytes() < BURST_BYTES && std::mem::take(&mut has_had_burst) {
                    return_free_memory();
                }
                on_chunk(resolver.profile());
                if let Some(watcher) = &mut watcher {
                    watcher(resolver.news());
                }
                resolver.condense(|profile| condenser.catch_up(profile));
                let is_due = |span| batch.time - remembered_since >= span;
                let is_large = resolver.tally().bytes > MOST_REMEMBERED_BYTES;
                if forget_every.is_some_and(|span| is_due(span) || is_large) {
                    resolver.shed();
                    remembered_since = batch.time;
                }
            }
            if family == Family::Adopted && !resolver.processes().any_alive() {
                ended.take();
            }
        }
        drop(ended);
        let tally = resolver.tally();
        let mut profile = resolver.finish(watcher);
        condenser.finish(&mut profile);
        (Recorded { profile, unmet }, tally)
    }
}

/// Warns if many threads ended. Under perf each has its own clock, whose last period is lost.
fn tell_of_short_threads(Tally { samples, ended_threads, .. }: Tally, period: Nanos) {
    if period > Nanos(0) && ended_threads >= (samples / 10).max(20) {
        warn!(
            "warning: {ended_threads} threads ended, and the perf engine misses up to {:.1} ms of each; raise -F, or use -a or eBPF",
            period.seconds() * 1e3
        );
    }
}

struct OnDrop<F: FnOnce()>(Option<F>);

impl<F: FnOnce()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        if let Some(action) = self.0.take() {
            action();
        }
    }
}
