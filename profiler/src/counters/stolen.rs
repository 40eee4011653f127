//! The CPU time that a virtual machine's host takes away. It is reported only once it matters.

use std::sync::Arc;

use super::reading_buffer::ReadingBuffer;
use crate::capture::{Metric, Subject, now};
use crate::model::{NOTABLY_STOLEN, Nanos, STOLEN_TIME};

const STOLEN: Metric = Metric::cumulative(STOLEN_TIME, "s");
const LEAST_SECONDS: f64 = 0.5;

#[derive(Default)]
pub struct Stolen {
    /// The first reading: its time, and the machine's busy and stolen seconds.
    first: Option<(Nanos, f64, f64)>,
    is_reported: bool,
}

impl Stolen {
    pub fn add(
        &mut self,
        busy: f64,
        stolen: f64,
        subject: &Arc<Subject>,
        buffer: &mut ReadingBuffer,
    ) {
        let (start, was_busy, was_stolen) = *self.first.get_or_insert((now(), busy, stolen));
        let least = LEAST_SECONDS.max(NOTABLY_STOLEN * (busy - was_busy));
        if !self.is_reported && stolen - was_stolen >= least {
            self.is_reported = true;
            buffer.put_at(start, subject, STOLEN, was_stolen);
            buffer.excuse_silence(buffer.readings() - 1, (now() - start).into());
        }
        if self.is_reported {
            buffer.put(subject, STOLEN, stolen);
        }
    }
}
