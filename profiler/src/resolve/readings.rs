//! Puts what the pollers have read into the profile.

use super::Resolver;
use crate::model::{Loss, LossKind, Nanos, Reading, Series};

impl Resolver {
    pub(super) fn read_counters(&mut self, time: Nanos) {
        while let Ok(round) = self.polled.try_recv() {
            if round.failures > 0 {
                self.add_loss(Loss { time, kind: LossKind::Readings, count: round.failures });
            }
            let (start, profile) = (self.profile.info.start, &mut self.profile);
            for (subject, metric, time, value) in
                round.readings.into_iter().filter(|it| it.2 >= start)
            {
                let group = match self.processes.get(subject.pid) {
                    _ if !subject.group.is_empty() => &subject.group,
                    Some(process) if !process.is_launcher => &process.name,
                    _ => continue,
                };
                let mut text = |text: &str| profile.strings.intern_str(text);
                let series = Series {
                    group: text(group),
                    owner: subject.owner,
                    pid: subject.pid,
                    name: text(&(subject.prefix.clone() + metric.name)),
                    unit: (!metric.unit.is_empty()).then(|| text(metric.unit)),
                    kind: metric.kind,
                };
                self.chunk.readings.push(Reading {
                    time,
                    series: profile.series.intern(series),
                    value,
                });
            }
        }
    }
}
