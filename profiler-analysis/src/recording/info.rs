//! The record that describes the run, to and from its message.

use super::schema;
use crate::model::{ForeignMeasure, GpuIdle, Measure, Measures, Nanos, Profile, RunInfo, Unit};

pub fn encode(info: &RunInfo) -> schema::Info {
    let measures = &info.measures;
    let foreign = measures.foreign.as_ref().map(|it| schema::ForeignMeasure {
        name: it.name.clone(),
        unit: it.unit.name().into(),
        is_sampled: it.is_sampled,
    });
    schema::Info {
        target: info.target.clone(),
        engine: info.engine.clone(),
        event: measures.event.clone(),
        frequency: info.frequency,
        start: info.start.0,
        unix_start: info.unix_start.0,
        has_cpu_time: measures.has(Measure::Cpu),
        has_off_cpu: measures.has(Measure::Wait),
        is_fixed_length: info.is_fixed_length,
        time_limit: info.time_limit.map(|limit| limit.0),
        gpu_idle: info.gpu_idle.map_or(0, |it| it as u32 + 1),
        has_parts_of_processes: info.has_parts_of_processes,
        measures: Some(schema::Measures {
            present: measures.all().map(|it| it.name().into()).collect(),
            main: measures.main.name().into(),
            foreign,
            bytes_per_sample: measures.bytes_per_sample,
        }),
        skipped: info.skipped.0,
        range_end: info.range_end.map(|end| end.0),
        samples_left_out: info.samples_left_out,
        is_cut_short: info.is_cut_short,
        flaws: info.flaws.clone(),
    }
}

pub fn decode(info: schema::Info) -> RunInfo {
    let mut measures = info.measures.map(listed).unwrap_or_else(|| {
        let mut flagged = Measures::default();
        info.has_cpu_time.then(|| flagged.add_main(Measure::Cpu));
        Measure::OFF_CPU.into_iter().filter(|_| info.has_off_cpu).for_each(|it| flagged.add(it));
        flagged
    });
    measures.event = info.event;
    RunInfo {
        target: info.target,
        engine: info.engine,
        measures,
        frequency: info.frequency,
        start: Nanos(info.start),
        skipped: Nanos(info.skipped.min(info.start)),
        range_end: info.range_end.map(Nanos),
        unix_start: Nanos(info.unix_start),
        is_fixed_length: info.is_fixed_length,
        time_limit: info.time_limit.map(Nanos),
        gpu_idle: GpuIdle::ALL.get((info.gpu_idle as usize).wrapping_sub(1)).copied(),
        has_parts_of_processes: info.has_parts_of_processes,
        samples_left_out: info.samples_left_out,
        is_cut_short: info.is_cut_short,
        flaws: info.flaws,
    }
}

/// The measures of a later rprof are skipped.
fn listed(list: schema::Measures) -> Measures {
    let mut measures = Measures::only(Measure::named(&list.main).unwrap_or(Measure::Samples));
    list.present.iter().filter_map(|it| Measure::named(it)).for_each(|it| measures.add(it));
    measures.bytes_per_sample = list.bytes_per_sample;
    measures.foreign = list.foreign.map(|it| ForeignMeasure {
        unit: Unit::parse(&it.unit).map_or(Unit::Count, |(unit, _)| unit),
        name: it.name,
        is_sampled: it.is_sampled,
    });
    measures
}

/// Version 0.1.0 stored an import's bytes or times as samples of the event `NAME (UNIT)`. They
/// become a measure with that unit, and stay in the count that scripts may read.
pub fn give_counts_their_unit(profile: &mut Profile) {
    let RunInfo { engine, measures, .. } = &mut profile.info;
    let is_old_import = ["pprof", "rbin"].contains(&&**engine) && measures.all().count() == 1;
    let named = measures.event.strip_suffix(')').and_then(|it| it.rsplit_once(" ("));
    let Some((name, (unit, factor))) =
        named.and_then(|(name, unit)| Some((name.to_owned(), Unit::parse(unit)?)))
    else {
        return;
    };
    if !is_old_import {
        return;
    } else if unit == Unit::Count {
        return measures.event = name;
    }
    measures.event.clear();
    measures.foreign = Some(ForeignMeasure { name, unit, is_sampled: false });
    measures.add_main(Measure::Foreign);
    for total in profile.chunks.iter_mut().flat_map(|chunk| &mut chunk.totals) {
        total.cost[Measure::Foreign] = total.cost.samples().saturating_mul(factor);
    }
}
