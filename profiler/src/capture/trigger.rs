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

    /// The clock's period on one CPU, which is within 0.1% of the weight and unlike its neighbours'.
    ///
    /// Clocks that kept step would bias each other. A tick stalls a client on one CPU, so a tick that
    /// always came just after it would always find the server idle.
    pub(super) fn period_on(self, cpu: u32) -> Option<u64> {
        // Multiples of the golden ratio spread evenly, however many there are.
        let place = (0.19 + 0.618_034 * f64::from(cpu)).fract();
        let period = self.weight().0 as f64 * (0.999 + 0.002 * place);
        matches!(self, Self::Clock(_)).then_some(period as u64)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_clock_is_near_the_rate_and_slides_past_its_neighbour_within_two_seconds() {
        let periods = Vec::from_iter((0..256).flat_map(|cpu| Trigger::Clock(1000).period_on(cpu)));
        assert!(periods.iter().all(|it| it.abs_diff(1_000_000) <= 1000), "{periods:?}");
        assert!(periods.windows(2).all(|it| 2000 * it[0].abs_diff(it[1]) > 1_000_000));
        assert!(periods.iter().sum::<u64>().abs_diff(256_000_000) < 2560);
        assert_eq!(Trigger::Event(SampledEvent::PageFaults, 31).period_on(1), None);
    }
}
