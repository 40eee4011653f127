//! Opens what an engine needs for a target.

use super::bpf::{BpfSamples, Programs, StackMaps};
use super::cgroup_filter::Members;
use super::error::failed_to;
use super::marks::Carrier;
use super::perf_rings::Watched;
use super::perf_samples::PerfSamples;
use super::{
    CaptureError, Choice, Engine, Sampling, Target, TaskEvents, Trigger, cgroup_members, snapshot,
};
use crate::model::Pid;

#[derive(Clone, Copy)]
pub struct Method {
    pub engine: Engine,
    /// See [`Choice::may_fall_back`].
    pub may_fall_back: bool,
    pub trigger: Trigger,
    pub off_cpu: bool,
    /// The mean number of bytes between samples of the heap, or 0 to leave it out.
    pub heap_interval: u32,
    pub carrier: Carrier,
    pub command_lines: bool,
    /// Whether to load the program that lists threads, for `rprof stacks`.
    pub lists_threads: bool,
    /// The bits of the [`profiler_common::walkers`] to leave out, to measure the programs without them.
    pub skipped_walkers: u32,
    /// The kernel's buffers are small and seldom read, which suits a low rate of samples.
    pub has_small_buffers: bool,
}

impl Method {
    /// Returns a method that takes CPU samples and nothing else.
    pub fn plain(engine: Engine, frequency: u32) -> Self {
        Self {
            engine,
            may_fall_back: false,
            trigger: Trigger::Clock(frequency),
            off_cpu: false,
            heap_interval: 0,
            carrier: Carrier::Off,
            command_lines: false,
            lists_threads: false,
            skipped_walkers: 0,
            has_small_buffers: false,
        }
    }

    pub fn with(self, Choice { engine, may_fall_back }: Choice) -> Self {
        Self { engine, may_fall_back, ..self }
    }
}

pub struct Sources {
    pub sampler: Sampler,
    pub tasks: TaskEvents,
    pub maps: StackMaps,
    /// The target's processes. A change to them since is among the task events.
    pub running: Vec<Pid>,
}

pub enum Sampler {
    Bpf(Box<BpfSamples>),
    Perf(Box<PerfSamples>),
}

impl Sources {
    /// Opens the sources. The sampler is not started yet.
    pub fn open(target: &Target, method: Method) -> Result<Self, CaptureError> {
        let Method { engine, trigger, has_small_buffers, .. } = method;
        if let Target::Processes(roots) = target {
            roots.iter().try_for_each(|&pid| check_readable(pid))?;
        }
        let (mut sampler, tasks, maps) = match engine {
            Engine::Bpf => {
                let (programs, ring, maps) = match Programs::load(target, method) {
                    Err(cause) if method.may_fall_back && !cause.is_lack_of_descriptors() => {
                        return Self::open(
                            target,
                            Method { engine: Engine::fall_back(cause), ..method },
                        );
                    }
                    loaded => loaded?,
                };
                let samples = BpfSamples::open(programs, ring, trigger, target)?;
                (
                    Sampler::Bpf(samples.into()),
                    TaskEvents::open(Watched::Machine, has_small_buffers)?,
                    maps,
                )
            }
            Engine::Perf => {
                // A process that joins a cgroup has its mappings by then.
                let followed =
                    if let Target::Cgroup(_) = target { &Target::Everything } else { target };
                let tasks = TaskEvents::open(watched(followed)?, has_small_buffers)?;
                let samples = match (PerfSamples::open(watched(target)?, trigger), target) {
                    // perf knows only the hierarchy that has the controller `perf_event`.
                    (Err(_), Target::Cgroup(cgroup)) => {
                        PerfSamples::open(Watched::Machine, trigger)?.keeping(Members::of(cgroup)?)
                    }
                    (opened, _) => opened?,
                };
                (Sampler::Perf(samples.into()), tasks, StackMaps::without_kernel()?)
            }
        };
        // Events first and /proc second: a change in between is seen twice rather than never.
        let mut programs = sampler.programs();
        let running = match target {
            Target::Cgroup(cgroup) if target.version_1_hierarchy().is_some() => {
                programs.iter_mut().for_each(|it| it.follow_members(cgroup));
                snapshot::all_pids()
            }
            Target::Everything | Target::Cgroup(_) => snapshot::all_pids(),
            Target::Named(pattern) => {
                programs.iter_mut().for_each(|it| it.follow_named(pattern));
                snapshot::all_pids()
            }
            Target::Processes(roots) => snapshot::with_descendants(roots, |pid| {
                programs.iter_mut().for_each(|it| it.follow(pid));
            }),
            &Target::LaunchedBy(launcher) => {
                programs.iter_mut().for_each(|it| it.follow_children_of(launcher));
                Vec::new()
            }
        };
        Ok(Self { sampler, tasks, maps, running })
    }
}

impl Sampler {
    pub fn engine(&self) -> Engine {
        if let Self::Bpf(_) = self { Engine::Bpf } else { Engine::Perf }
    }

    pub fn programs(&mut self) -> Option<&mut Programs> {
        if let Self::Bpf(samples) = self { Some(&mut samples.programs) } else { None }
    }

    pub fn follow_scheduler(&mut self, target: &Target) -> Result<(), CaptureError> {
        let programs = self.programs().ok_or(CaptureError::NotWithPerf("--off-cpu"))?;
        // Those of version 1 are marked for the whole run.
        let members = match target {
            Target::Cgroup(it) if target.version_1_hierarchy().is_none() => cgroup_members(it),
            _ => Vec::new(),
        };
        members.iter().for_each(|&pid| programs.follow(pid));
        programs.follow_scheduler()?;
        members.iter().for_each(|&pid| programs.unfollow(pid));
        if let Target::Named(_) = target {
            programs.time_renamed_threads()?;
        }
        Ok(())
    }

    pub fn follow_heap(&mut self) -> Result<(), CaptureError> {
        self.programs().ok_or(CaptureError::NotWithPerf("--heap"))?.follow_heap()
    }

    pub fn start(self) -> Result<Box<dyn Sampling>, CaptureError> {
        let mut sampling: Box<dyn Sampling> = match self {
            Self::Bpf(samples) => samples,
            Self::Perf(samples) => samples,
        };
        sampling.start().map(|()| sampling)
    }
}

fn check_readable(pid: Pid) -> Result<(), CaptureError> {
    match snapshot::process(pid) {
        Err(cause) if cause.kind() == std::io::ErrorKind::PermissionDenied => {
            Err(CaptureError::Unreadable { pid, cause })
        }
        _ => Ok(()),
    }
}

fn watched(target: &Target) -> Result<Watched, CaptureError> {
    Ok(match target {
        Target::Everything => Watched::Machine,
        Target::Named(_) => return Err(CaptureError::NotWithPerf("--name")),
        Target::Cgroup(it) => {
            Watched::Cgroup(it.try_clone().map_err(failed_to("open the cgroup"))?)
        }
        Target::Processes(roots) => {
            let pids = snapshot::with_descendants(roots, drop);
            pids.iter().try_for_each(|&pid| check_readable(pid))?;
            Watched::Processes(pids)
        }
        &Target::LaunchedBy(launcher) => Watched::LaunchedBy(launcher),
    })
}
