//! The two ways to take samples, and the choice between them.

use tracing::{debug, warn};

use super::wakeups::Wakeups;
use super::{CaptureError, Event, SampledEvent, Target, Trigger, bpf, machine};
use crate::model::LossKind;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Engine {
    /// Unwind in the kernel
    Bpf,
    /// Have perf copy each stack. It needs no root, and cannot follow waits, probes or Python
    Perf,
}

#[derive(Clone, Copy)]
pub struct Choice {
    pub engine: Engine,
    /// Nothing asks for eBPF, so perf will do if the kernel refuses the programs after all.
    pub may_fall_back: bool,
}

/// An engine at work.
pub trait Sampling: Send {
    fn start(&mut self) -> Result<(), CaptureError>;
    fn stop(&mut self);
    fn wakeups(&self) -> &Wakeups;
    fn read_into(&mut self, events: &mut Vec<Event>);
    /// Adds the totals of every thread to the events, if the scheduler is followed.
    fn account(&mut self, _events: &mut Vec<Event>) {}
    /// Completes events once they are in time order, and drops those that are not the target's.
    fn complete(&mut self, _events: &mut Vec<Event>) {}
    /// Returns what has been lost since the last call.
    fn take_losses(&mut self) -> Vec<(LossKind, u64)>;
    /// Starts sampling on CPUs that have come online.
    fn restart_on(&mut self, cpus: &[u32]);
}

impl Engine {
    pub fn name(self) -> &'static str {
        if self == Self::Bpf { "bpf" } else { "perf" }
    }

    /// Picks the engine, and tells the user if it falls back to perf. `bpf_only` names an
    /// option that was given and that perf cannot serve.
    pub fn choose(
        wanted: Option<Self>,
        bpf_only: Option<&'static str>,
        target: &Target,
        trigger: Trigger,
    ) -> Result<Choice, CaptureError> {
        machine::check_proc()?;
        machine::check_perfmon()?;
        let bpf_only = bpf_only.or(matches!(target, Target::Named(_)).then_some("--name"));
        let obstacle = if wanted == Some(Self::Perf) { None } else { bpf::check_usable().err() };
        let needs_kernel = matches!(trigger, Trigger::Event(SampledEvent::ContextSwitches, _));
        let allowed = match target {
            Target::Everything | Target::Cgroup(_) => machine::check_perf("every process", 0),
            _ if needs_kernel => machine::check_perf("context switches", 1),
            _ => machine::check_perf("anything", 2),
        };
        let may_fall_back = wanted.is_none() && bpf_only.is_none() && allowed.is_ok();
        let engine = match (wanted, obstacle, bpf_only) {
            (Some(Self::Perf), _, Some(option)) => Err(CaptureError::NotWithPerf(option)),
            (Some(Self::Perf), ..) => {
                debug!("using the perf engine, as --engine asks");
                allowed.map(|()| Self::Perf)
            }
            (_, None, _) => {
                debug!("using the eBPF engine: the kernel supports it, and rprof has the rights");
                Ok(Self::Bpf)
            }
            (_, Some(cause), Some(option)) => Err(CaptureError::NeedsBpf(option, cause.into())),
            (Some(Self::Bpf), Some(cause), _) => Err(cause),
            (None, Some(cause), None) => allowed.map(|()| Self::fall_back(cause)),
        };
        Ok(Choice { engine: engine?, may_fall_back })
    }

    /// Says why eBPF is not used.
    pub(super) fn fall_back(cause: CaptureError) -> Self {
        let why = match cause {
            CaptureError::NoPrivilege => "eBPF needs root (sudo, or --sudo)".into(),
            CaptureError::UnsupportedKernel(problem) => problem,
            other => other.to_string(),
        };
        let part = if machine::may_sample_kernel() { "" } else { ", on user time only" };
        warn!("using --engine perf{part}: {why}");
        Self::Perf
    }
}
