//! The two ways to take samples, and the choice between them.

use tracing::debug;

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

/// An engine at work.
pub trait Sampling: Send {
    fn start(&mut self) -> Result<(), CaptureError>;
    fn stop(&mut self);
    fn wakeups(&self) -> &Wakeups;
    fn read_into(&mut self, events: &mut Vec<Event>);
    /// Adds the totals of every thread to the events, if the scheduler is followed.
    fn account(&mut self, _events: &mut Vec<Event>) {}
    /// Completes events once they are in time order.
    fn complete(&mut self, _events: &mut [Event]) {}
    /// Returns what has been lost since the last call.
    fn take_losses(&mut self) -> Vec<(LossKind, u64)>;
    /// Starts sampling on CPUs that have come online.
    fn restart_on(&mut self, cpus: &[u32]);
}

impl Engine {
    pub fn name(self) -> &'static str {
        if self == Self::Bpf { "bpf" } else { "perf" }
    }

    /// Picks the engine, with a notice for the user if it falls back to perf. `bpf_only` names an
    /// option that was given and that perf cannot serve.
    pub fn choose(
        wanted: Option<Self>,
        bpf_only: Option<&'static str>,
        target: &Target,
        trigger: Trigger,
    ) -> Result<(Self, Option<String>), CaptureError> {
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
        match (wanted, obstacle, bpf_only) {
            (Some(Self::Perf), _, Some(option)) => Err(CaptureError::NotWithPerf(option)),
            (Some(Self::Perf), ..) => {
                debug!("using the perf engine, as --engine asks");
                allowed.map(|()| (Self::Perf, None))
            }
            (_, None, _) => {
                debug!("using the eBPF engine: the kernel supports it, and rprof has the rights");
                Ok((Self::Bpf, None))
            }
            (_, Some(cause), Some(option)) => Err(CaptureError::NeedsBpf(option, cause.into())),
            (Some(Self::Bpf), Some(cause), _) => Err(cause),
            (None, Some(cause), None) => {
                let why = match cause {
                    CaptureError::NoPrivilege => "eBPF needs root (sudo, or --sudo)".into(),
                    CaptureError::UnsupportedKernel(problem) => problem,
                    other => other.to_string(),
                };
                let part = if machine::may_sample_kernel() { "" } else { ", on user time only" };
                allowed.map(|()| (Self::Perf, Some(format!("using --engine perf{part}: {why}"))))
            }
        }
    }
}
