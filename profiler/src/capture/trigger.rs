//! What makes the kernel take a sample.

use std::io;

use clap::ValueEnum;
use perf_event::Builder;
use perf_event::events::{Hardware, Software};

use super::CaptureError;
use super::error::failed_to;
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
    /// The default number of events to a sample. It is a prime, so as not to keep step with a loop.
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
    /// A clock takes this many samples a second.
    Clock(u32),
    /// One event in this many is sampled.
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

    /// Returns the event's name with its period, or an empty string for the clock.
    pub fn event_name(self) -> String {
        match self {
            Self::Clock(_) => String::new(),
            Self::Event(event, 1) => event.name(),
            Self::Event(event, period) => format!("{} (1 in {period})", event.name()),
        }
    }

    pub(super) fn builder(self) -> Builder<'static> {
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

    /// Makes the error that says why this trigger's event could not be opened.
    pub(super) fn explain(self, cause: io::Error) -> CaptureError {
        match (self, cause.raw_os_error()) {
            (Self::Event(event, _), Some(libc::ENOENT | libc::EOPNOTSUPP)) => {
                CaptureError::NoSuchEvent(event.name())
            }
            _ => failed_to("open the sampling clock")(cause),
        }
    }
}
