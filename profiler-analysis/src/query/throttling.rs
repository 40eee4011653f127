//! Says which cgroups ran out of CPU quota.

use super::Query;
use crate::model::{Owner, Series, cgroup_series};
use crate::order::SortRows;
use crate::text::{grouped, printable};

const MOST_NAMED: usize = 3;

impl Query<'_> {
    /// A line for each of the cgroups that were throttled most often.
    pub fn throttling_warnings(&self) -> Vec<String> {
        let profile = self.profile;
        let is = |series: &Series, name: &str| {
            series.owner == Owner::Process && *profile.strings[series.name] == *name
        };
        // Summing counters is slow, and most profiles have none of these.
        if !profile.series.iter().any(|(_, it)| is(it, cgroup_series::THROTTLES)) {
            return Vec::new();
        }
        let rows = self.counters();
        let named = |name: &'static str| {
            let rows = rows.iter().map(|row| (&profile.series[row.last.series], row));
            rows.filter(move |it| is(it.0, name)).map(|(series, row)| (series.group, row))
        };
        let counts = named(cgroup_series::THROTTLES)
            .filter_map(|(group, row)| Some((row.total?.round() as u64, group)));
        let mut counts = Vec::from_iter(counts.filter(|it| it.0 > 0));
        counts.sort_rows_by_key(|&(count, group)| {
            (std::cmp::Reverse(count), &profile.strings[group])
        });
        let mut lines = Vec::from_iter(counts.iter().take(MOST_NAMED).map(|&(count, group)| {
            let limit = named(cgroup_series::LIMIT).find(|it| it.0 == group);
            let limit = limit.map(|it| format!(" of {:.2} CPUs", it.1.last.value));
            format!(
                "{} was throttled {} {} by its limit{}",
                printable(&profile.strings[group]),
                grouped(count),
                if count == 1 { "time" } else { "times" },
                limit.unwrap_or_default()
            )
        }));
        if counts.len() > MOST_NAMED {
            lines.push(format!(
                "{} cgroups were throttled in all: see --view counters",
                counts.len()
            ));
        }
        lines
    }
}
