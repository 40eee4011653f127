//! The viewer as one file, with the answers that a server would give for the whole profile.

use std::io::{self, Write};

use clap::ValueEnum;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde_json::{Map, Value, json};

use super::table::{self, TableRequest};
use super::timeline::{self, TimelineRequest};
use super::{Detail, Outline, TreeKind, TreeShape, assets};
use crate::model::{Measure, Nanos};
use crate::output::report::View;
use crate::query::{Group, Query};

const RESOLUTION: u64 = 5000;
const BUCKETS: usize = 600;
const POLICY: &str = "default-src 'none'; script-src data: 'unsafe-inline'; \
                      style-src 'unsafe-inline'; img-src data:";
const ESCAPED_IN_URL: &AsciiSet = &CONTROLS.add(b'%').add(b'#').add(b'?');

pub fn write(query: &mut Query, out: &mut dyn Write) -> io::Result<()> {
    // A module from a data URL can import only by names that the import map defines.
    let module = |&(name, source): &(&str, &str)| {
        let source = source.replace("from './", "from 'rprof/");
        let source = utf8_percent_encode(&source, ESCAPED_IN_URL);
        (format!("rprof/{name}"), json!(format!("data:text/javascript;charset=utf-8,{source}")))
    };
    let imports = json!({"imports": Map::from_iter(assets::MODULES.iter().map(module))});
    let head = format!(
        "<meta http-equiv=\"Content-Security-Policy\" content=\"{POLICY}\">\n\
         <style>{}</style>\n\
         <script type=\"application/json\" id=\"answers\">{}</script>\n\
         <script type=\"importmap\">{}</script>\n\
         <script type=\"module\">import 'rprof/main.js';</script>\n",
        assets::STYLE,
        inside_script(&answers(query).into()),
        inside_script(&imports),
    );
    let is_linked = |line: &&str| line.contains("style.css") || line.contains("main.js");
    let page: String = assets::PAGE.split_inclusive('\n').filter(|it| !is_linked(it)).collect();
    out.write_all(page.replacen("</head>", &(head + "</head>"), 1).as_bytes())
}

/// No text in it can end the element.
fn inside_script(value: &Value) -> String {
    value.to_string().replace('<', "\\u003c")
}

fn name(choice: impl ValueEnum) -> String {
    choice.to_possible_value().map(|it| it.get_name().to_owned()).unwrap_or_default()
}

/// By the keys that `offline.js` asks for: `VIEW WEIGHT GROUP`.
fn answers(query: &mut Query) -> Map<String, Value> {
    let profile = query.profile;
    let range = profile.info.skipped..profile.elapsed();
    let timeline = timeline::describe(
        profile,
        &TimelineRequest {
            range,
            buckets: BUCKETS,
            all_counters: true,
            ..TimelineRequest::default()
        },
    );
    let mut status = super::status(profile, Nanos(0), &[]);
    super::add_show(&mut status, query.showing());
    let mut answers = Answers { all: Map::new(), weights: query.measures.menu().collect() };
    answers.all.extend([("status".into(), status), ("timeline".into(), timeline)]);

    for &by in Group::value_variants() {
        for (view, kind) in [("tree", TreeKind::TopDown), ("inverted", TreeKind::Inverted)] {
            if let Ok(outline) = Outline::new(query, &TreeShape { kind, by, threads: false }) {
                answers.add_tree(&outline, view, by);
            }
        }
        answers.add_table(query, View::Flat, by);
    }
    use View::*;
    for view in [
        Lines, Threads, Waits, WaitPaths, Marks, Spans, Frames, Logs, Counters, Kernels, Probes,
        Exceptions, Throws,
    ] {
        answers.add_table(query, view, Group::Function);
    }

    // The page finds callers and callees in the trees, and a function's lines in this one table.
    let (functions, whole) = (query.flat(Group::Function), query.whole());
    answers.add("function-lines", Group::Function, |weight| {
        let is_drawn = |total: u64| total >= (whole.get(weight) / RESOLUTION).max(1);
        let drawn = functions.iter().filter(|it| is_drawn(it.1.total.get(weight))).map(|it| it.0);
        Some(table::describe_lines(
            query,
            &table_request(Lines, Group::Function, weight),
            drawn.collect(),
        ))
    });
    answers.all
}

fn table_request(view: View, by: Group, weight: Measure) -> TableRequest {
    TableRequest { view, by, weight, function: None, order: None, search: String::new() }
}

struct Answers {
    all: Map<String, Value>,
    weights: Vec<Measure>,
}

impl Answers {
    fn add(&mut self, view: &str, by: Group, mut answer: impl FnMut(Measure) -> Option<Value>) {
        for &weight in &self.weights {
            let key = format!("{view} {} {}", name(weight), name(by));
            self.all.extend(answer(weight).map(|answer| (key, answer)));
        }
    }

    fn add_tree(&mut self, outline: &Outline, view: &str, by: Group) {
        self.add(view, by, |weight| {
            let (open, search) = Default::default();
            let (resolution, label_resolution) = (RESOLUTION, RESOLUTION);
            Some(outline.describe(&Detail {
                weight,
                zoom: None,
                resolution,
                label_resolution,
                open,
                search,
            }))
        });
    }

    fn add_table(&mut self, query: &mut Query, view: View, by: Group) {
        self.add(&name(view), by, |weight| {
            // A little less than the trees' share, since both are rounded.
            let least_percent = 90.0 / RESOLUTION as f64;
            table::describe_for_file(query, &table_request(view, by, weight), least_percent).ok()
        });
    }
}
