//! V8's CPU profiles, from `node --cpu-prof` and Chrome: a call tree, and the node and time of each sample.

use percent_encoding::percent_decode_str;
use rustc_hash::FxHashMap;
use serde_json::Value;

use super::{frame, list, number};
use crate::import::builder::{Builder, check_depth};
use crate::import::{JsonError, Options, Problem};
use crate::model::{CodeKind, Measure, Nanos, Pid, Profile, Sample, StackId, anonymous_function};

struct Tree<'a> {
    nodes: FxHashMap<i64, &'a Value>,
    parents: FxHashMap<i64, i64>,
    /// The stack of each node that has been needed, and its depth.
    stacks: FxHashMap<i64, (Option<StackId>, usize)>,
}

fn id_of(value: &Value, key: &'static str) -> Result<i64, JsonError> {
    value.as_i64().ok_or(JsonError::Field(key))
}

impl<'a> Tree<'a> {
    fn new(all: &'a [Value]) -> Result<Self, JsonError> {
        let (mut nodes, mut parents) = (FxHashMap::default(), FxHashMap::default());
        for node in all {
            let id = id_of(&node["id"], "id")?;
            nodes.insert(id, node);
            // Node lists each node's children, and Chrome's traces name its parent.
            parents.extend(node["parent"].as_i64().map(|parent| (id, parent)));
            for child in node["children"].as_array().into_iter().flatten() {
                parents.insert(id_of(child, "children")?, id);
            }
        }
        Ok(Self { nodes, parents, stacks: FxHashMap::default() })
    }

    fn call(&self, id: i64) -> Result<&'a Value, JsonError> {
        let node =
            self.nodes.get(&id).ok_or_else(|| JsonError::Undefined("node", id.to_string()))?;
        Ok(&node["callFrame"])
    }

    fn stack(&mut self, innermost: i64, builder: &mut Builder) -> Result<Option<StackId>, Problem> {
        let (mut new, mut next) = (Vec::new(), Some(innermost));
        while let Some(id) = next.filter(|it| !self.stacks.contains_key(it)) {
            if new.len() > self.nodes.len() {
                return Err(JsonError::Circle(id).into());
            }
            check_depth(new.len())?;
            new.push(id);
            next = self.parents.get(&id).copied();
        }
        let (mut stack, mut depth) = next.map_or((None, 0), |it| self.stacks[&it]);
        for id in new.into_iter().rev() {
            let call = self.call(id)?;
            let name = call["functionName"].as_str().ok_or(JsonError::Field("functionName"))?;
            if name != "(root)" {
                let url = call["url"].as_str().unwrap_or_default();
                let file = url
                    .strip_prefix("file://")
                    .map_or(url.into(), |it| percent_decode_str(it).decode_utf8_lossy());
                // V8 counts lines from 0, and has -1 for none.
                let line =
                    call["lineNumber"].as_u64().map_or(0, |it| (it as u32).saturating_add(1));
                let name = if name.is_empty() { &anonymous_function(&file, line) } else { name };
                let frame = frame(builder, name, &file, line, CodeKind::Jit)?;
                (stack, depth) = (Some(builder.push(stack, frame, depth)?), depth + 1);
            }
            self.stacks.insert(id, (stack, depth));
        }
        Ok(stack)
    }
}

pub fn read(file: &Value, options: &Options) -> Result<Profile, Problem> {
    let (mut tree, mut builder) =
        (Tree::new(list(file, "nodes")?)?, Builder::new("cpuprofile", options));
    let (ids, deltas) = (list(file, "samples")?, list(file, "timeDeltas")?);
    if ids.len() != deltas.len() {
        return Err(JsonError::Field("timeDeltas").into());
    }
    let nanos = |micros: f64| Nanos((micros * 1e3).clamp(0.0, 4e18) as u64);
    let (mut micros, mut timed) = (number(&file["startTime"], "startTime")?, Vec::new());
    for (id, delta) in ids.iter().zip(deltas) {
        micros += number(delta, "timeDeltas")?;
        timed.push((nanos(micros), id_of(id, "samples")?));
    }
    // A delta can be negative.
    timed.sort_by_key(|it| it.0);
    let end = nanos(file["endTime"].as_f64().unwrap_or(micros));
    let track = builder.track(Pid(0), Pid(0), "JavaScript", "JavaScript")?;
    for (at, &(time, id)) in timed.iter().enumerate() {
        // A sample stands for the time until the next, as in Chrome's own tools.
        let weight = (timed.get(at + 1).map_or(end, |it| it.0) - time).0;
        if tree.call(id)?["functionName"] != "(idle)" {
            let stack = tree.stack(id, &mut builder)?;
            builder.add_sample(Sample { time, weight, track, stack, marks: None, cpu: 0 });
        }
    }
    builder.set_time_ranges();
    builder.profile.info.measures.add_main(Measure::Cpu);
    Ok(builder.finish(options))
}
