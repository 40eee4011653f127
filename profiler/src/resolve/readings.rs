//! Puts what the pollers have read into the profile.

use super::scene::Scene;
use crate::capture::Polled;
use crate::model::{Loss, LossKind, Nanos, Reading, Series};

pub fn add(round: Polled, time: Nanos, scene: &mut Scene) {
    let (profile, chunk) = (&mut *scene.sink.profile, &mut *scene.sink.chunk);
    if round.failures > 0 {
        chunk.losses.push(Loss { time, kind: LossKind::Readings, count: round.failures });
    }
    let start = profile.info.start;
    for (subject, metric, time, value) in round.readings.into_iter().filter(|it| it.2 >= start) {
        let group = match scene.processes.get(subject.pid) {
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
        chunk.readings.push(Reading { time, series: profile.series.intern(series), value });
    }
}
