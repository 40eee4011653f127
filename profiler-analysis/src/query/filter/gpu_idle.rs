//! Keeps what threads did, on a CPU and off it, at the times when the GPU was idle.

use std::ops::Range;

use super::{Filter, QueryError, Selection};
use crate::model::{Nanos, Profile, Span, TrackId};
use crate::query::gpu::{IdleTimes, idle_times};
use crate::query::selection::{OpenMarks, Times};
use crate::query::stretches::within;

#[derive(Clone, Debug, Default, clap::Args)]
pub struct WhileGpuIdle {
    /// Keep the time, on and off the CPU, during which the GPU was idle
    #[arg(long)]
    gpu_idle: bool,
}

impl Filter for WhileGpuIdle {
    fn is_set(&self) -> bool {
        self.gpu_idle
    }

    fn narrow(&self, profile: &Profile, selection: &mut Selection) -> Result<(), QueryError> {
        // A file that was exported with this filter has no kernels left to go by.
        if profile.info.gpu_idle.is_none() {
            let idle = idle_times(profile)?;
            selection.info.gpu_idle = Some(idle.source);
            selection.keep_times(idle);
        }
        Ok(())
    }
}

impl Times for IdleTimes {
    fn of(&self, _: TrackId, _: OpenMarks) -> &[Range<Nanos>] {
        &self.times
    }

    fn keeps_span(&self, span: &Span) -> bool {
        let times = span.start..span.start + span.length.max(Nanos(1));
        !span.kind.is_on_gpu() && within(&self.times, times).next().is_some()
    }
}
