//! The timer on each CPU that fires the sampling program.
//!
//! A timer for each thread would miss threads that live less than a period, and would be
//! reprogrammed at every context switch.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};

use clap::ValueEnum;
use perf_event::events::{Hardware, Software};
use perf_event::{Builder, Sampler};

use super::error::failed_to;
use super::{CaptureError, machine};
use crate::model::Nanos;

/// What can be sampled in place of time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum SampledEvent {
    PageFaults,
    ContextSwitches,
    Cycles,
    Instructions,
    CacheMisses,
}

impl SampledEvent {
    /// Each is a prime, so that it does not keep step with a loop.
    pub fn usual_period(self) -> u64 {
        match self {
            Self::PageFaults => 31,
            Self::ContextSwitches => 7,
            Self::Cycles | Self::Instructions => 3_000_017,
            Self::CacheMisses => 10_007,
        }
    }

    pub fn name(self) -> String {
        self.to_possible_value().map(|it| it.get_name().to_owned()).unwrap_or_default()
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Trigger {
    /// This many times a second.
    Clock(u32),
    /// At one in this many.
    Event(SampledEvent, u64),
}

impl Trigger {
    /// The time that a sample stands for, which for an event is none.
    pub fn weight(self) -> Nanos {
        if let Self::Clock(frequency) = self {
            Nanos(1_000_000_000 / u64::from(frequency))
        } else {
            Nanos(0)
        }
    }

    /// Empty for the clock.
    pub fn event_name(self) -> String {
        match self {
            Self::Clock(_) => String::new(),
            Self::Event(event, 1) => event.name(),
            Self::Event(event, period) => format!("{} (1 in {period})", event.name()),
        }
    }

    fn builder(self) -> Builder<'static> {
        let Self::Event(event, period) = self else {
            return Builder::new(Software::CPU_CLOCK).sample_period(self.weight().0).clone();
        };
        let mut builder = match event {
            SampledEvent::PageFaults => Builder::new(Software::PAGE_FAULTS),
            SampledEvent::ContextSwitches => Builder::new(Software::CONTEXT_SWITCHES),
            SampledEvent::Cycles => Builder::new(Hardware::CPU_CYCLES),
            SampledEvent::Instructions => Builder::new(Hardware::INSTRUCTIONS),
            SampledEvent::CacheMisses => Builder::new(Hardware::CACHE_MISSES),
        };
        builder.sample_period(period);
        builder
    }
}

pub struct SamplingClock {
    timers: Vec<Sampler>,
}

impl SamplingClock {
    /// The clock starts stopped.
    pub fn open(trigger: Trigger, program: BorrowedFd) -> Result<Self, CaptureError> {
        let open_on = |cpu: u32| {
            let mut timer =
                trigger.builder().any_pid().one_cpu(cpu as usize).include_kernel().build()?;
            timer.set_bpf(program.as_raw_fd())?;
            // The program writes no samples here, so the ring holds only throttle records.
            timer.sampled(1)
        };
        let timers = machine::online_cpus()?.into_iter().map(open_on).collect::<Result<_, _>>();
        let is_absent = |error: &io::Error| {
            matches!(error.raw_os_error(), Some(libc::ENOENT | libc::EOPNOTSUPP))
        };
        match (timers, trigger) {
            (Err(error), Trigger::Event(event, _)) if is_absent(&error) => {
                Err(CaptureError::NoSuchEvent(event.name()))
            }
            (timers, _) => {
                Ok(Self { timers: timers.map_err(failed_to("open the sampling clock"))? })
            }
        }
    }

    pub fn start(&mut self) -> Result<(), CaptureError> {
        let started = self.timers.iter_mut().try_for_each(|timer| timer.enable());
        started.map_err(failed_to("start the sampling clock"))
    }

    pub fn stop(&mut self) {
        for timer in &mut self.timers {
            // Closing the timer stops it anyway.
            let _ = timer.disable();
        }
    }

    /// How often the kernel has paused a timer since the last call.
    pub fn take_throttles(&mut self) -> u64 {
        const PERF_RECORD_THROTTLE: u32 = 5;
        let mut throttles = 0;
        for timer in &mut self.timers {
            while let Some(record) = timer.next_record() {
                throttles += u64::from(record.ty() == PERF_RECORD_THROTTLE);
            }
        }
        throttles
    }
}
