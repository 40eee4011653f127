//! Tests of several views and filters together.

mod functions;
mod measures;
mod properties;
mod round_trips;
mod selections;
mod show;
mod trees;

use std::collections::BTreeMap;

use serde_json::Value;

use super::*;
use crate::import;
use crate::model::*;
use crate::output::report::{self, Request, View};
use crate::output::{Format, Shape};
use crate::testing::filters;

const SHAPE: Shape = Shape { threads: false, reverse: false, by: Group::Function, weight: None };

fn read(file: impl AsRef<[u8]>) -> Profile {
    import::read(Box::new(file.as_ref()), &import::Options::default()).unwrap().profile
}

fn export(profile: &Profile, format: Format, shape: Shape) -> Vec<u8> {
    let mut file = Vec::new();
    format.write(&mut Query::new(profile), shape, &mut file).unwrap();
    file
}

fn folded(profile: &Profile) -> String {
    String::from_utf8(export(profile, Format::Folded, SHAPE)).unwrap()
}

fn filtered(profile: &Profile, options: &str) -> Profile {
    let mut profile = profile.clone();
    filters(options).apply(&mut profile).unwrap();
    profile
}

fn request(view: View) -> Request<'static> {
    let (function, threads, weight, sort, hide_small, is_table) = Default::default();
    Request {
        view,
        by: Group::Function,
        function,
        threads,
        weight,
        sort,
        hide_small,
        is_table,
        limit: usize::MAX,
    }
}

/// What `report --json` prints.
fn json(profile: &Profile, request: &Request) -> Value {
    let mut text = Vec::new();
    report::rows(&mut Query::new(profile), request).unwrap().write_json(&[], &mut text).unwrap();
    serde_json::from_slice(&text).unwrap()
}

fn rows(profile: &Profile, request: &Request) -> Vec<Value> {
    serde_json::from_value(json(profile, request)["rows"].take()).unwrap()
}

/// Two of each row's values.
fn pairs(rows: &[Value], name: &str, number: &str) -> BTreeMap<String, f64> {
    let pairs = BTreeMap::from_iter(
        rows.iter().map(|it| (it[name].as_str().unwrap().into(), it[number].as_f64().unwrap())),
    );
    assert_eq!(pairs.len(), rows.len(), "a {name} is there twice: {rows:?}");
    pairs
}

fn expect<const N: usize>(pairs: [(&str, f64); N]) -> BTreeMap<String, f64> {
    pairs.into_iter().map(|(name, number)| (name.into(), number)).collect()
}

fn millis(count: u64) -> Nanos {
    Nanos::from_millis(count)
}

fn add_thread(profile: &mut Profile, name: &str, tid: u32, execs: u32) -> TrackId {
    let (name, tid) = (profile.strings.intern_str(name), Pid(tid));
    profile.add_track(Track {
        pid: tid,
        tid,
        birth: tid.0,
        execs,
        process_name: name,
        thread_name: name,
        container: None,
        container_names: Default::default(),
        command: None,
    })
}

/// Each stack is a process and then frames, with `;` between them, and has so many samples of 1 ms.
/// A frame is `NAME@MODULE`, and may go on with `@FILE:LINE`. A module that ends in `.py` is a script.
fn sampled(stacks: &[(&str, u64)]) -> Profile {
    let mut profile = Profile::new(RunInfo {
        measures: Measures::recorded(String::new(), false),
        ..RunInfo::default()
    });
    let mut chunk = Chunk::default();
    for (tid, (stack, count)) in (1..).zip(stacks) {
        let (process, frames) = stack.split_once(';').unwrap();
        let track = add_thread(&mut profile, process, tid, 0);
        let frames = Vec::from_iter(frames.split(';').map(|it| add_frame(&mut profile, it)));
        let stack = profile.intern_stack(frames);
        for _ in 0..*count {
            chunk.samples.push(Sample {
                time: chunk.end,
                weight: millis(1).0,
                track,
                stack,
                marks: None,
                cpu: 0,
            });
            chunk.end += millis(1);
        }
    }
    profile.chunks.push(chunk);
    profile
}

fn add_frame(profile: &mut Profile, text: &str) -> FrameId {
    let parts = Vec::from_iter(text.split('@'));
    let (name, aliases) =
        parts[0].split_once('=').map_or((parts[0], None), |(name, it)| (name, Some(it)));
    let (path, is_script) = (parts[1], parts[1].ends_with(".py"));
    let place =
        parts.get(2).map(|it| it.split_once(':').unwrap()).or(is_script.then_some((path, "1")));
    let symbol = Symbol {
        name: profile.strings.intern_str(name),
        file: place.map(|it| profile.strings.intern_str(it.0)),
        line: place.map_or(0, |it| it.1.parse().unwrap()),
        aliases: aliases.map(|it| profile.strings.intern_str(it)),
    };
    let kind = if is_script { CodeKind::Jit } else { CodeKind::Native };
    let module = Some(profile.modules.intern(Module::named(path)));
    profile.frames.intern(Frame::Named { symbol, kind, module })
}
