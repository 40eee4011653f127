//! The least and the most that each series read in each bucket. A total shows as its growth a second.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::TimelineRequest;
use super::axis::Axis;
use crate::model::{Nanos, Owner, Profile, Reading, Series, SeriesId, gpu_series, memory_series};
use crate::order::SortRows;
use crate::query::{Piece, pieces};
use crate::text::printable;

/// Of those that are always shown, and of the others.
const MAX_GRAPHS: [usize; 2] = [16, 64];

/// All start folded away but programs' own properties, the utilisation of GPUs, and memory if the
/// heap was recorded.
fn is_minor(profile: &Profile, series: &Series) -> bool {
    let name = &*profile.strings[series.name];
    let is_memory = [memory_series::RESIDENT, memory_series::LIVE].contains(&name);
    series.owner != Owner::Program
        && !(series.owner == Owner::Device && name == gpu_series::UTILISATION)
        && !(is_memory && profile.info.measures.has_recorded_heap())
}

/// Also returns how many series have values in the range, in all.
pub fn graphs(profile: &Profile, axis: &Axis, request: &TimelineRequest) -> (Vec<Value>, usize) {
    let (mut graphs, mut drawn) = (BTreeMap::<SeriesId, Vec<Option<[f64; 2]>>>::new(), [0, 0]);
    let (with_minor, mut unwanted) = (request.all_counters || !request.search.is_empty(), 0);
    // A property has a value from its first reading on.
    let is_set =
        |it: &&Reading| profile.series[it.series].owner == Owner::Program && it.value.is_finite();
    let settings = profile.readings().filter(is_set);
    let settings =
        settings.map(|it| Piece { series: it.series, times: it.time..it.time, level: it.value });
    for Piece { series, times, level } in settings.chain(pieces(profile)) {
        let covered = axis.buckets(times.start, (times.end - times.start).max(Nanos(1)));
        if covered.is_empty() {
            continue;
        }
        let buckets = graphs.entry(series).or_insert_with(|| {
            let series = &profile.series[series];
            let title =
                format!("{} ({})", &profile.strings[series.name], &profile.strings[series.group]);
            let (rank, is_found) =
                (usize::from(is_minor(profile, series)), request.is_found(&title));
            let is_kept = request.kept_counters.iter().any(|it| *it == printable(&title));
            drawn[rank] += usize::from(is_found);
            unwanted += usize::from(!is_found && !is_kept);
            let is_drawn =
                is_kept || is_found && drawn[rank] <= MAX_GRAPHS[rank] && (rank == 0 || with_minor);
            vec![None; if is_drawn { axis.len() } else { 0 }]
        });
        for bucket in buckets.get_mut(covered).unwrap_or_default() {
            *bucket = Some(
                bucket.map_or([level; 2], |[least, most]| [least.min(level), most.max(level)]),
            );
        }
    }
    let count = graphs.len() - unwanted;
    let mut graphs = Vec::from_iter(graphs.into_iter().filter(|(_, values)| !values.is_empty()));
    graphs.sort_rows_by_key(|&(id, _)| (profile.series[id].owner, profile.series[id].group));
    let graph = |(id, values): (SeriesId, Vec<Option<[f64; 2]>>)| {
        let [lows, values] =
            [0, 1].map(|end| Vec::from_iter(values.iter().map(|it| it.map(|it| it[end]))));
        let series = profile.series[id];
        let [group, name] = [series.group, series.name].map(|it| printable(&profile.strings[it]));
        let unit = printable(&profile.unit_of_level(&series)).into_owned();
        json!({"group": group, "name": name, "unit": unit, "isMinor": is_minor(profile, &series), "values": values, "lows": lows})
    };
    (graphs.into_iter().map(graph).collect(), count)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Chunk, Pid};

    #[test]
    fn series_that_ended_before_the_range_take_no_room() {
        let mut profile = Profile::default();
        let name = profile.strings.intern_str("level");
        let readings = (0..40).map(|pid| Reading {
            time: Nanos(pid.into()),
            series: profile.series.intern(Series::property(name, Pid(pid), name)),
            value: pid.into(),
        });
        let readings = readings.collect();
        profile.chunks.push(Chunk { readings, ..Chunk::default() });
        let (graphs, count) = graphs(
            &profile,
            &Axis::new(Nanos(0), &(Nanos(20)..Nanos(40)), 2),
            &TimelineRequest::default(),
        );
        assert_eq!((graphs.len(), count, &graphs[0]["values"]), (16, 20, &json!([20.0, null])));
    }
}
