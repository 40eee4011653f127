//! The eBPF engine: a timer on each CPU fires the sampling program.
//!
//! A timer for each thread would miss threads that live less than a period, and would be
//! reprogrammed at every context switch.

use profiler_common::threads::ThreadState;

use super::{Programs, SampleRing};
use crate::capture::error::failed_to;
use crate::capture::perf_rings::{PerfRings, Watched};
use crate::capture::wakeups::Wakeups;
use crate::capture::{CaptureError, Event, EventKind, Sampling, Target, Trigger, machine};
use crate::model::{LossKind, Nanos};

pub struct BpfSamples {
    pub programs: Programs,
    timers: PerfRings,
    ring: SampleRing,
    /// The rate of a clock that also fires on idle CPUs.
    rate_while_idle: Option<u32>,
}

impl BpfSamples {
    pub fn open(
        programs: Programs,
        ring: SampleRing,
        trigger: Trigger,
        target: &Target,
    ) -> Result<Self, CaptureError> {
        // The kernel pauses a clock that fires too often between two of its own ticks, and an idle
        // CPU has no ticks. Only the whole machine has a use for samples there: its interrupts.
        let (skips_idle, rate_while_idle) = match (trigger, target) {
            (Trigger::Clock(rate), Target::Everything) => (false, Some(rate)),
            (Trigger::Clock(_), _) => (true, None),
            (Trigger::Event(..), _) => (false, None),
        };
        let event = |_| trigger.builder().include_kernel().exclude_idle(skips_idle).clone();
        // The program writes no samples to these rings, so they hold only throttle records.
        let timers =
            PerfRings::open(Watched::Machine, 1, Some(trigger), Some(programs.sampler()?), event);
        let timers = timers.map_err(|cause| trigger.explain(cause))?;
        Ok(Self { programs, timers, ring, rate_while_idle })
    }

    /// Whether the rate is so far below the kernel's limit, which can fall at any time, that only
    /// a CPU without ticks reaches it. Such a pause ends with the first tick of new work.
    fn pauses_only_while_idle(&self) -> bool {
        const MARGIN: u32 = 4;
        self.rate_while_idle.is_some_and(|rate| Some(rate * MARGIN) <= machine::max_frequency())
    }
}

impl Sampling for BpfSamples {
    fn start(&mut self) -> Result<(), CaptureError> {
        self.timers.start().map_err(failed_to("start the sampling clock"))
    }

    fn stop(&mut self) {
        self.timers.stop();
    }

    fn wakeups(&self) -> &Wakeups {
        self.ring.wakeups()
    }

    fn read_into(&mut self, events: &mut Vec<Event>) {
        self.ring.read_into(events);
    }

    fn account(&mut self, events: &mut Vec<Event>) {
        let mut threads = self.ring.read_threads();
        let lacks_stack = |(time, state): &(Nanos, ThreadState)| {
            state.is_blocked_without_stack() && time.0 - state.since() >= state.long_enough
        };
        if threads.iter().any(lacks_stack) && self.programs.take_census().is_ok() {
            threads = self.ring.read_threads();
        }
        events.extend(threads.into_iter().map(|(time, state)| Event {
            time,
            kind: EventKind::Accounted { state: Box::new(state), is_last: false },
        }));
    }

    fn take_losses(&mut self) -> Vec<(LossKind, u64)> {
        const PERF_RECORD_THROTTLE: u32 = 5;
        let mut throttles = 0;
        for timer in &mut self.timers.rings {
            while let Some(record) = timer.sampler.next_record() {
                throttles += u64::from(record.ty() == PERF_RECORD_THROTTLE);
            }
        }
        if throttles > 0 && self.pauses_only_while_idle() {
            throttles = 0;
        }
        self.ring.take_losses().into_iter().chain([(LossKind::Throttles, throttles)]).collect()
    }

    fn restart_on(&mut self, cpus: &[u32]) {
        self.timers.restart_on(cpus);
    }
}
