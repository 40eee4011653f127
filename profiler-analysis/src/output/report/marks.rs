//! The views of what programs say about themselves.

use serde_json::{Value, json};

use super::{Column, Rows, Style};
use crate::model::{Measure, Nanos, Profile, Span, SpanKind, TagId, TagValue, span_flag};
use crate::query::{Query, Work};

pub fn kind_name(kind: SpanKind) -> &'static str {
    match kind {
        SpanKind::Nested => "span",
        SpanKind::Async => "async",
        SpanKind::Poll => "poll",
        SpanKind::Instant => "instant",
        SpanKind::Frame => "frame",
        SpanKind::Kernel => "kernel",
        SpanKind::Copy => "copy",
        SpanKind::Launch => "launch",
        SpanKind::GpuSlice => "slice",
    }
}

/// Of instants, only those of USDT probes are listed singly, for their arguments.
pub fn is_listed_span(span: &Span) -> bool {
    matches!(span.kind, SpanKind::Nested | SpanKind::Async) || span.has(span_flag::PROBED)
}

/// An object, in which a repeated key holds a list.
pub fn tags_json(profile: &Profile, last: Option<TagId>) -> Value {
    let mut object = serde_json::Map::new();
    for tag in profile.tag_list(last) {
        let value = match tag.value {
            TagValue::Text(text) => json!(profile.strings[text]),
            TagValue::Integer(number) => json!(number),
        };
        match object.entry(profile.tag_key(&tag)).or_insert(Value::Null) {
            first @ Value::Null => *first = value,
            Value::Array(list) => list.push(value),
            second => *second = json!([second.take(), value]),
        }
    }
    object.into()
}

/// From the start of the run, whatever range is selected. A repaired span can begin before it.
fn since_start(profile: &Profile, time: Nanos) -> Value {
    json!(time.0.wrapping_sub(profile.info.origin().0) as i64)
}

pub fn marks<'q>(query: &'q Query) -> Rows<'q> {
    let columns = vec![
        Column::new("name", "Mark", Style::Name),
        Column::new("calls", "Calls", Style::Count),
        Column::new("total_wall_ns", "Total", Style::Time),
        Column::new("p50_ns", "Median", Style::Time),
        Column::new("p99_ns", "99%", Style::Time),
        Column::new("max_ns", "Slowest", Style::Time),
        Column::new("repaired", "Repaired", Style::CountIfAny),
        Column::new("kind", "Kind", Style::Text),
        Column::new("gpu_percent", "GPU busy", Style::Percent),
        Column::new("gpu_joules", "GPU joules", Style::Number),
    ];
    let uses = query.gpu_use_by_mark();
    let rows = query.marks().into_iter().map(move |row| {
        let times =
            [Some(row.calls.wall), row.percentile(50), row.percentile(99), row.percentile(100)];
        let time = |time: Option<Nanos>| {
            json!(time.filter(|_| row.kind != SpanKind::Instant).map(|it| it.0))
        };
        let [total, p50, p99, max] = times.map(time);
        let (repaired, kind) = (json!(row.repaired()), json!(kind_name(row.kind)));
        let gpu = uses.get(&(row.name, row.kind)).copied().unwrap_or_default();
        let (percent, joules) = (json!(gpu.percent()), json!(gpu.joules()));
        vec![
            json!(row.name),
            json!(row.calls.count),
            total,
            p50,
            p99,
            max,
            repaired,
            kind,
            percent,
            joules,
        ]
    });
    Rows::new(columns, rows)
}

pub fn spans<'q>(
    query: &'q mut Query,
    is_wanted: impl Fn(&Span) -> bool,
    limit: usize,
) -> Rows<'q> {
    let columns = vec![
        Column::new("name", "Mark", Style::Text),
        Column::new("wall_ns", "Length", Style::Time),
        Column::new("polled_ns", "Polled", Style::Time),
        Column::new("cpu_ns", "CPU", Style::Time),
        Column::new("start_ns", "Start", Style::Moment),
        Column::new("tid", "TID", Style::Id),
        Column::new("thread", "Thread", Style::Text),
        Column::new("repair", "Repair", Style::Text),
        Column::new("begun_in", "Begun in", Style::ShortFunction),
        Column::new("stack", "", Style::Hidden),
        Column::new("tags", "Tags", Style::Name),
        Column::new("id", "ID", Style::Id),
    ];
    let profile = query.profile;
    let count = profile.spans().filter(|span| is_wanted(span)).count();
    let spans = query.slowest_spans(is_wanted, limit);
    let work = query.work_of(&spans);
    let row = move |(span, work): (&Span, Option<Work>)| {
        let (track, stack) = (profile.track(span.track), query.stack_of_mark(span.stack));
        let stack: Vec<&str> = stack.iter().map(|&id| query.functions.name(id)).collect();
        vec![
            json!(profile.mark_name(span.mark)),
            json!(span.net().0),
            json!(work.and_then(|it| it.polled).map(|it| it.0)),
            json!(work.filter(|_| profile.info.measures.has(Measure::Cpu)).map(|it| it.cpu.0)),
            since_start(profile, span.start),
            json!(track.tid.0),
            json!(profile.strings[track.thread_name]),
            json!(span.repair()),
            json!(stack.last()),
            json!(span.stack.map(|_| &stack)),
            tags_json(profile, span.tags),
            json!(profile.span_id(span)),
        ]
    };
    Rows::new(columns, spans.into_iter().zip(work).map(row)).and_more(count.saturating_sub(limit))
}

pub fn logs<'q>(query: &'q Query) -> Rows<'q> {
    let columns = vec![
        Column::new("start_ns", "Time", Style::Moment),
        Column::new("tid", "TID", Style::Id),
        Column::new("thread", "Thread", Style::Text),
        Column::new("text", "Text", Style::Name),
    ];
    let profile = query.profile;
    let rows = profile.chunks.iter().flat_map(|chunk| &chunk.logs).map(|line| {
        let track = profile.track(line.track);
        let [thread, text] = [track.thread_name, line.text].map(|id| json!(profile.strings[id]));
        vec![since_start(profile, line.time), json!(track.tid.0), thread, text]
    });
    Rows::new(columns, rows)
}
