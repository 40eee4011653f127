//! The views of threads, and of what they waited for.

use std::cmp::Reverse;

use serde_json::json;

use super::{Column, Rows, Style, times};
use crate::model::Waker;
use crate::query::{Query, QueryError, short_name};

pub fn threads<'q>(query: &'q Query) -> Rows<'q> {
    let mut rows = query.threads();
    rows.sort_by_key(|row| Reverse((row.cost.cpu, row.cost.samples)));
    let columns = vec![
        Column::new("pid", "PID", Style::Id),
        Column::new("tid", "TID", Style::Id),
        Column::new("name", "Thread", Style::Name),
        Column::new("samples", "Samples", Style::Count),
        Column::new("cpu_ns", "CPU", Style::Time),
        Column::new("sleep_ns", "Sleep", Style::Time),
        Column::new("wait_ns", "Wait", Style::Time),
        Column::new("runnable_ns", "Runnable", Style::Time),
        Column::new("process", "Process", Style::Text),
        Column::new("container", "Container", Style::Text),
    ];
    let profile = query.profile;
    Rows::new(
        columns,
        rows.into_iter().map(move |row| {
            let (track, [cpu, _, sleep, wait]) =
                (profile.track(row.track), times(profile, row.cost));
            let mut values =
                Vec::from([track.pid.0, track.tid.0].map(|id| json!((id != 0).then_some(id))));
            values.push(json!(profile.strings[track.thread_name]));
            values.extend(
                [Some(row.cost.samples), cpu, sleep, wait, row.runnable.map(|it| it.0)]
                    .map(|it| json!(it)),
            );
            values.push(json!(profile.strings[track.process_name]));
            values.push(json!(track.container.map(|it| &profile.strings[it])));
            values
        }),
    )
}

pub fn waits<'q>(query: &'q mut Query) -> Result<Rows<'q>, QueryError> {
    if !query.profile.info.has_off_cpu {
        return Err(QueryError::NoOffCpu("--view waits"));
    }
    let (rows, query) = (query.waits(), &*query);
    let columns = vec![
        Column::new("wait_ns", "Wait", Style::Time),
        Column::new("tid", "TID", Style::Id),
        Column::new("thread", "Thread", Style::Text),
        Column::new("waker", "Woken by", Style::Text),
        Column::new("waker_tid", "Its TID", Style::Id),
        Column::new("name", "Waiting in", Style::Name),
    ];
    Ok(Rows::new(
        columns,
        rows.into_iter().map(move |(wait, time)| {
            let tid = |track| query.profile.track(track).tid.0;
            let waker_tid =
                if let Waker::Thread(track) = wait.waker { Some(tid(track)) } else { None };
            vec![
                json!(time.0),
                json!(tid(wait.track)),
                json!(query.thread_name(wait.track, false)),
                json!(query.waker_name(wait.waker, false)),
                json!(waker_tid),
                json!(wait.function.map(|function| query.functions.name(function))),
            ]
        }),
    ))
}

pub fn wait_paths<'q>(query: &'q mut Query) -> Result<Rows<'q>, QueryError> {
    if !query.profile.info.has_off_cpu {
        return Err(QueryError::NoOffCpu("--view wait-paths"));
    }
    let (rows, query) = (query.wait_paths(), &*query);
    let columns = vec![
        Column::new("wait_ns", "Wait", Style::Time),
        Column::new("threads", "Threads", Style::Count),
        Column::new("process", "Process", Style::Text),
        Column::new("waker", "Most woken by", Style::Text),
        Column::new("path", "Waiting in", Style::Name),
        Column::new("stack", "", Style::Hidden),
    ];
    let rows = rows.into_iter().map(move |row| {
        let names = || row.functions.iter().map(|&id| query.functions.name(id));
        vec![
            json!(row.time.0),
            json!(row.threads),
            json!(query.profile.strings[row.process]),
            json!(row.waker),
            json!(Vec::from_iter(names().map(short_name)).join(" ← ")),
            names().rev().collect(),
        ]
    });
    Ok(Rows::new(columns, rows))
}
