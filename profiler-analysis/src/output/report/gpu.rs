//! The view of what GPUs ran.

use serde_json::json;

use super::marks::kind_name;
use super::{Column, Rows, Style};
use crate::model::{GPU_FRAME, Nanos};
use crate::query::{FunctionId, Query};

pub fn kernels<'q>(query: &'q mut Query) -> Rows<'q> {
    let columns = vec![
        Column::new("name", "Kernel", Style::Function),
        Column::new("launches", "Launches", Style::Count),
        Column::new("gpu_ns", "GPU", Style::Time),
        Column::new("mean_ns", "Mean", Style::Time),
        Column::new("max_ns", "Slowest", Style::Time),
        Column::new("kind", "Kind", Style::Text),
        Column::new("launched_in", "Most from", Style::ShortFunction),
        Column::new("stacks", "", Style::Hidden),
    ];
    let (rows, query) = (query.kernels(), &*query);
    let rows = rows.into_iter().map(|row| {
        let name = |id: &FunctionId| query.functions.name(*id);
        let time = |time: Nanos| json!(row.kind.is_on_gpu().then_some(time.0));
        let stacks = row.stacks.iter().map(|(stack, launches, gpu)| {
            json!({"launches": launches, "gpu_ns": time(*gpu), "stack": Vec::from_iter(stack.iter().map(name))})
        });
        let callers = row.stacks[0].0.iter().rev().filter(|it| !is_cudas(name(it)));
        // A framework launches from deep inside its own libraries, where a name helps nobody.
        let own_caller = callers.clone().find(|it| query.is_own(**it));
        let named_caller = || callers.clone().find(|it| !query.functions.is_unnamed(query.profile, **it));
        let own = name(&row.name);
        vec![
            json!(own.strip_prefix(GPU_FRAME).unwrap_or(own)),
            json!(row.launches),
            time(row.time),
            time(Nanos(row.time.0 / row.launches)),
            time(row.longest),
            json!(kind_name(row.kind)),
            json!(own_caller.or_else(named_caller).or(callers.clone().next()).map(name)),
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
