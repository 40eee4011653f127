//! The views of counters, and of what GPUs ran.

use serde_json::json;

use super::marks::kind_name;
use super::{Column, Rows, Style};
use crate::model::{GPU_FRAME, Nanos};
use crate::query::{FunctionId, Query};

pub fn counters<'q>(query: &'q Query) -> Rows<'q> {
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
    let rows = query.counters().into_iter().map(|row| {
        let series = profile.series[row.last.series];
        let [group, name] = [series.group, series.name].map(|id| json!(profile.strings[id]));
        let pid = json!(Some(series.pid.0).filter(|&pid| pid != 0));
        let mut values =
            vec![group, json!(series.owner.name()), pid, name, json!(series.kind.name())];
        values.extend([row.min, row.mean, row.max, row.last.value].map(|it| json!(it)));
        values.extend([json!(row.total), json!(row.per_second)]);
        values.push(json!(series.unit.map(|unit| &profile.strings[unit])));
        values
    });
    Rows::new(columns, rows)
}

pub fn kernels<'q>(query: &'q mut Query) -> Rows<'q> {
    let columns = vec![
        Column::new("name", "Kernel", Style::Name),
        Column::new("launches", "Launches", Style::Count),
        Column::new("gpu_ns", "GPU", Style::Time),
        Column::new("mean_ns", "Mean", Style::Time),
        Column::new("max_ns", "Slowest", Style::Time),
        Column::new("kind", "Kind", Style::Text),
        Column::new("launched_in", "Most from", Style::Text),
        Column::new("stacks", "", Style::Hidden),
    ];
    let (rows, query) = (query.kernels(), &*query);
    let rows = rows.into_iter().map(|row| {
        let name = |id: &FunctionId| query.functions.name(*id);
        let time = |time: Nanos| json!(row.kind.is_on_gpu().then_some(time.0));
        let stacks = row.stacks.iter().map(|(stack, launches, gpu)| {
            json!({"launches": launches, "gpu_ns": time(*gpu), "stack": Vec::from_iter(stack.iter().map(name))})
        });
        let callers = row.stacks[0].0.iter().rev().map(name);
        let own = name(&row.name);
        vec![
            json!(own.strip_prefix(GPU_FRAME).unwrap_or(own)),
            json!(row.launches),
            time(row.time),
            time(Nanos(row.time.0 / row.launches)),
            time(row.longest),
            json!(kind_name(row.kind)),
            json!(callers.into_iter().find(|it| !is_cudas(it))),
            stacks.collect(),
        ]
    });
    Rows::new(columns, rows)
}

/// As `cuLaunchKernel`, `cudaMemcpy` and what nvcc writes around them.
fn is_cudas(function: &str) -> bool {
    let rest = function.trim_start_matches('_');
    let rest = rest.strip_prefix("cuda").or(rest.strip_prefix("cu"));
    rest.is_some_and(|it| it.starts_with(char::is_uppercase))
        || ["__device_stub_", "[libcuda", "libcudart_static_"]
            .iter()
            .any(|it| function.starts_with(it))
}
