//! The processor timeline: the last thread that was seen on each CPU in each step of time.

use rprof_remotery::{Message, Observation};
use rustc_hash::FxHashMap;

use super::Window;
use super::outbox::{Outbox, micros};
use crate::model::{Nanos, Profile, Sample};

const SHORTEST_STEP: Nanos = Nanos::from_millis(2);

pub struct Processors {
    least_step: Nanos,
    /// Fixed by the first sample.
    step: Option<Nanos>,
    next_index: u64,
    cpus: usize,
}

impl Processors {
    pub fn new(least_step: Nanos) -> Self {
        Self { least_step: least_step.max(SHORTEST_STEP), step: None, next_index: 0, cpus: 0 }
    }

    /// A step with no sample is left out, which ends the bars.
    pub fn write(&mut self, profile: &Profile, window: &Window, outbox: &mut Outbox) {
        let Some(first) = window.samples.first() else { return };
        // Ticks are not exactly a period apart, so a step of one would often be empty.
        let step =
            *self.step.get_or_insert(Nanos(first.weight.saturating_mul(2)).max(self.least_step));
        let origin = outbox.origin();
        let index = |sample: &Sample| (sample.time - origin).0 / step.0;
        self.cpus = window.samples.iter().fold(self.cpus, |n, it| n.max(usize::from(it.cpu) + 1));
        let mut names = FxHashMap::default();
        for samples in window.samples.chunk_by(|a, b| index(a) == index(b)) {
            if index(samples[0]) < self.next_index {
                continue;
            }
            let mut processors = vec![None; self.cpus];
            for sample in samples {
                let track = profile.track(sample.track);
                let thread_name = *names.entry(sample.track).or_insert_with(|| {
                    let names = [track.thread_name, track.process_name].into_iter();
                    names.filter_map(|it| outbox.known(&profile.strings[it])).next()
                });
                processors[usize::from(sample.cpu)] = Some(Observation {
                    thread_id: track.tid.0,
                    thread_name: thread_name.unwrap_or(outbox.other),
                    time: micros(sample.time - origin),
                });
            }
            self.next_index = index(samples[0]) + 1;
            outbox.send(Message::Processors { index: index(samples[0]) as f64, processors });
        }
    }
}
