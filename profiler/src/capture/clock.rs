//! The timer on each CPU that fires the sampling program.
//!
//! A timer for each thread would miss threads that live less than a period, and would be
//! reprogrammed at every context switch.

use std::os::fd::{AsRawFd, BorrowedFd};

use perf_event::events::Software;
use perf_event::{Builder, Sampler};

use super::error::failed_to;
use super::{CaptureError, machine};
use crate::model::Nanos;

pub struct SamplingClock {
    timers: Vec<Sampler>,
}

impl SamplingClock {
    /// The clock starts stopped.
    pub fn open(period: Nanos, program: BorrowedFd) -> Result<Self, CaptureError> {
        let open_on = |cpu: u32| {
            let mut timer = Builder::new(Software::CPU_CLOCK)
                .any_pid()
                .one_cpu(cpu as usize)
                .include_kernel()
                .sample_period(period.0)
                .build()?;
            timer.set_bpf(program.as_raw_fd())?;
            // The program writes no samples here, so the ring holds only throttle records.
            timer.sampled(1)
        };
        let timers = machine::online_cpus()?.into_iter().map(open_on).collect::<Result<_, _>>();
        Ok(Self { timers: timers.map_err(failed_to("open the sampling clock"))? })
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
