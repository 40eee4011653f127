//! The view of counters and properties.

use serde_json::json;

use super::{Column, Rows, Style};
use crate::query::Query;

pub fn counters<'q>(query: &'q Query, is_table: bool) -> Rows<'q> {
    let columns = vec![
        Column::new("group", "Group", Style::Text),
        Column::new("owner", "", Style::Hidden),
        Column::new("pid", "PID", Style::Id),
        Column::new("name", "Counter", Style::Name),
        Column::new("kind", "", Style::Hidden),
        Column::new("min", "Least", Style::Number),
        Column::new("mean", "Mean", Style::Number),
        Column::new("max", "Most", Style::Number),
        Column::new("last", "Last", Style::Number),
        Column::new("total", "Total", Style::Number),
        Column::new("per_second", "A second", Style::Number),
        Column::new("unit", "Unit", Style::Text),
    ];
    let profile = query.profile;
    let rows = query.counters().into_iter().map(move |row| {
        let series = profile.series[row.last.series];
        let [group, name] = [series.group, series.name].map(|id| json!(profile.strings[id]));
        let pid = json!(Some(series.pid.0).filter(|&pid| pid != 0));
        let mut values =
            vec![group, json!(series.owner.name()), pid, name, json!(series.kind.name())];
        let unit = series.unit.map(|unit| &*profile.strings[unit]);
        let (scale, unit) =
            if is_table && unit == Some("B") { (1e6, Some("MB")) } else { (1.0, unit) };
        // The least and the mean of a running total tell a reader nothing.
        let has_levels = !is_table || row.total.is_none();
        let levels =
            [row.min, row.mean, row.max, row.last.value].map(|it| has_levels.then_some(it));
        let numbers = levels.into_iter().chain([row.total, row.per_second]);
        values.extend(numbers.map(|number| json!(number.map(|it| it / scale))));
        values.push(json!(unit));
        values
    });
    Rows::new(columns, rows)
}
