//! The views of threads, and of what they waited for.

use std::cmp::Reverse;

use serde_json::json;

use super::{Column, Rows, Style, blame, containers, measures};
use crate::model::{Measure, WaitKind, Waker};
use crate::order::SortRows;
use crate::query::{Query, QueryError, short_name};

pub fn threads<'q>(query: &'q Query) -> Rows<'q> {
    let mut rows = query.threads();
    rows.sort_rows_by_key(|row| Reverse((row.cost.get(query.measures.main), row.cost.samples())));
    let mut columns = vec![
        Column::new("pid", "PID", Style::Id),
        Column::new("tid", "TID", Style::Id),
        Column::new("name", "Thread", Style::Name),
        Column::new("process", "Process", Style::Text),
        containers::COLUMN,
    ];
    // GPU time is on the tracks of streams, which have no rows here.
    let mut of_threads = query.measures.clone();
    of_threads.remove(Measure::Gpu);
    columns.extend(measures::overall_columns(&of_threads));
    columns.extend([
        Column::new("runnable_p50_ns", "Queue p50", Style::Time),
        Column::new("runnable_p99_ns", "p99", Style::Time),
        Column::new("runnable_max_ns", "Max", Style::Time),
    ]);
    columns.extend(containers::name_columns());
    let profile = query.profile;
    let rows = rows.into_iter().map(move |row| {
        let track = profile.track(row.track);
        let mut values =
            Vec::from([track.pid.0, track.tid.0].map(|id| json!((id != 0).then_some(id))));
        values.extend([
            json!(profile.strings[track.thread_name]),
            json!(profile.strings[track.process_name]),
            containers::value(query, track),
        ]);
        values.extend(Measure::ALL.iter().map(|&measure| match measure {
            Measure::Runnable => json!(row.runnable.map(|it| it.0)),
            _ => measures::value(&of_threads, measure, row.cost),
        }));
        values.extend([0, 1, 2].map(|at| json!(row.latency.map(|it| it[at].0))));
        values.extend(containers::name_values(query, track));
        values
    });
    Rows::new(columns, rows)
        .led_by("pid tid name samples cpu_ns sleep_ns wait_ns runnable_ns process container")
}

/// People would take "an interrupt" for the cause of a wait for a disk.
fn shown_waker<T>(query: &Query, kind: WaitKind, waker: T) -> Option<T> {
    (!(query.showing().is_for_people && kind.is_for_storage())).then_some(waker)
}

pub fn waits<'q>(query: &'q mut Query) -> Result<Rows<'q>, QueryError> {
    if !query.measures.has(Measure::Wait) {
        return Err(QueryError::NoOffCpu("--view waits"));
    }
    let (rows, query) = (query.waits(), &*query);
    let mut columns = vec![
        Column::new("wait_ns", "Wait", Style::Time),
        Column::new("tid", "TID", Style::Id),
        Column::new("thread", "Thread", Style::Text),
        Column::new("waker", "Woken by", Style::Text),
        Column::new("waker_tid", "Its TID", Style::Id),
        Column::new("name", "Waiting in", Style::Function),
    ];
    columns.extend(blame::COLUMNS);
    Ok(Rows::new(
        columns,
        rows.into_iter().map(move |(wait, time, blame)| {
            let tid = |track| query.profile.track(track).tid.0;
            let waker = shown_waker(query, wait.kind, wait.waker).unwrap_or(Waker::Unknown);
            let waker_tid = if let Waker::Thread(track) = waker { Some(tid(track)) } else { None };
            let mut values = vec![
                json!(time.0),
                json!(tid(wait.track)),
                json!(query.thread_name(wait.track, false)),
                json!(query.waker_name(waker, false)),
                json!(waker_tid),
                json!(wait.function.map(|function| query.label(function))),
            ];
            values.extend(blame::values(query, wait.kind, blame));
            values
        }),
    ))
}

pub fn wait_paths<'q>(query: &'q mut Query) -> Result<Rows<'q>, QueryError> {
    if !query.measures.has(Measure::Wait) {
        return Err(QueryError::NoOffCpu("--view wait-paths"));
    }
    let (rows, query) = (query.wait_paths(), &*query);
    let is_for_people = query.showing().is_for_people;
    let mut columns = vec![
        Column::new("wait_ns", "Wait", Style::Time),
        Column::new("threads", "Threads", Style::Count),
        Column::new("process", "Process", Style::Text),
        Column::new("waker", "Most woken by", Style::Hidden),
        Column::new("path", "Waiting in", Style::Name),
        Column::new("stack", "", Style::Hidden),
    ];
    columns.extend(blame::COLUMNS);
    let rows = rows.into_iter().map(move |row| {
        let names = || row.functions.iter().map(|&id| query.functions.name(id));
        let step = |(at, &id)| {
            let name = query.functions.name(id);
            let closure = if name.ends_with("{{closure}}") { "::{{closure}}" } else { "" };
            match row.line.filter(|_| at == 0).and_then(|it| it.place(query.profile)) {
                _ if !is_for_people => query.short_label(id).into_owned(),
                Some(place) => format!("{}{closure} ({place})", short_name(name)),
                None => format!("{}{closure}", query.short_label(id)),
            }
        };
        let path = Vec::from_iter(row.functions.iter().enumerate().map(step));
        let mut values = vec![
            json!(row.time.0),
            json!(row.threads),
            json!(query.profile.strings[row.process]),
            json!(shown_waker(query, row.kind, row.waker).flatten()),
            json!(path.join(" ← ")),
            names().rev().collect(),
        ];
        values.extend(blame::values(query, row.kind, row.blame));
        values
    });
    Ok(Rows::new(columns, rows))
}
