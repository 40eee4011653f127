//! A function's name, file and lines, from its `SharedFunctionInfo`.

use std::sync::Arc;

use profiler_common::walkers::v8::Walker;
use rustc_hash::FxHashMap;

use super::heap::Heap;
use super::positions::position_at;
use crate::model::Pid;

const MAX_FUNCTIONS: usize = 1 << 15;
const MAX_SOURCE_CHARACTERS: u32 = 64 << 20;
const MAX_LINES: usize = 2 << 20;
/// A scope with this many variables keeps their names in one table.
const MANY_VARIABLES: u32 = 75;

pub struct Script {
    pub file: String,
    /// Where each line ends. It is empty if the source could not be read.
    line_ends: Vec<u32>,
    first_line: u32,
}

impl Script {
    /// 0 if it is not known.
    pub fn line_at(&self, offset: u32) -> u32 {
        let before = self.line_ends.partition_point(|&end| end < offset) as u32;
        if self.line_ends.is_empty() {
            0
        } else {
            self.first_line.wrapping_add(before).wrapping_add(1)
        }
    }
}

pub struct Function {
    /// The number that it keeps for life.
    pub id: u32,
    pub name: String,
    /// `None` for one that is built into the language.
    pub script: Option<Arc<Script>>,
    /// Where it starts in its script.
    pub start: u32,
}

/// Ids are those of an isolate, and each worker has its own. So everything is kept by thread.
#[derive(Default)]
pub struct Functions {
    /// A function without a script has no id to speak of, and goes by its address too.
    by_id: FxHashMap<(Pid, u32, Option<u64>), Arc<Function>>,
    scripts: FxHashMap<(Pid, u32), Arc<Script>>,
    lines: usize,
}

impl Functions {
    /// The function of this id, which was at `shared` when it was sampled.
    pub fn with_id(&mut self, tid: Pid, id: u32, shared: u64, heap: Heap) -> Option<Arc<Function>> {
        let known = [None, Some(shared)].into_iter().find_map(|it| self.by_id.get(&(tid, id, it)));
        known.cloned().or_else(|| self.at(tid, shared, heap).filter(|it| it.id == id))
    }

    /// The function that is at `shared` now.
    pub fn at(&mut self, tid: Pid, shared: u64, heap: Heap) -> Option<Arc<Function>> {
        let (layout, mut target) = (heap.layout, heap.target);
        heap.is(shared, layout.shared_type).then_some(())?;
        let id = layout.walk.identify(shared, &mut Walker::default(), &mut target)?;
        let script = heap.field(shared, 8 * u64::from(layout.walk.script_word));
        let script = script.filter(|&it| heap.is(it, layout.script_type));
        let key = (tid, id, script.is_none().then_some(shared));
        if let Some(known) = self.by_id.get(&key) {
            return Some(Arc::clone(known));
        } else if self.by_id.len() >= MAX_FUNCTIONS || self.lines >= MAX_LINES {
            *self = Self::default();
        }

        let (name, start) = name_and_start(heap.field(shared, layout.name_or_scope), heap)?;
        let script = match script {
            Some(script) => Some(self.script(tid, script, heap)?),
            None => None,
        };
        let name = match &script {
            Some(script) if name.is_empty() => {
                crate::model::anonymous_function(&script.file, script.line_at(start))
            }
            _ => name,
        };
        Some(Arc::clone(self.by_id.entry(key).or_insert(Arc::new(Function {
            id,
            name,
            script,
            start,
        }))))
    }

    fn script(&mut self, tid: Pid, script: u64, heap: Heap) -> Option<Arc<Script>> {
        let key = (tid, heap.integer(script, heap.layout.walk.script_id.into())?);
        if let Some(known) = self.scripts.get(&key) {
            return Some(Arc::clone(known));
        }
        let name = heap.field(script, heap.layout.script_name).and_then(|it| heap.text(it));
        let file = name.filter(|it| !it.is_empty()).map_or("<eval>".into(), |it| path_of(&it));
        let (mut line_ends, mut at) = (Vec::new(), 0);
        let read =
            heap.characters(heap.field(script, heap.layout.source)?, MAX_SOURCE_CHARACTERS, |it| {
                line_ends.extend(
                    (it == u16::from(b'\n')).then_some(at).filter(|_| line_ends.len() < MAX_LINES),
                );
                at += 1;
            });
        line_ends.push(at);
        line_ends.truncate(if read.is_some() { usize::MAX } else { 0 });
        self.lines += line_ends.len();
        let first_line = heap.integer(script, heap.layout.first_line)?;
        Some(Arc::clone(self.scripts.entry(key).or_insert(Arc::new(Script {
            file,
            line_ends,
            first_line,
        }))))
    }
}

/// A module's name is a URL.
fn path_of(name: &str) -> String {
    let decode =
        |path| crate::text::from_bytes(&Vec::from_iter(percent_encoding::percent_decode_str(path)));
    name.strip_prefix("file://").map_or_else(|| name.into(), decode)
}

/// Once a function has been compiled, its name is in its scope. That has, after its variables, the
/// name, a number, the name that the parser inferred, and before V8 13 its start and its end.
fn name_and_start(name_or_scope: Option<u64>, heap: Heap) -> Option<(String, u32)> {
    let Some(scope) = name_or_scope.filter(|&it| heap.is(it, heap.layout.scope_type)) else {
        return Some((name_or_scope.map_or(Some(String::new()), |it| heap.text(it))?, 0));
    };
    let (slot, first_variable) = (|index: u64| 8 + 8 * index, heap.layout.first_variable);
    let variables = heap.integer(scope, slot(2))?;
    let after = first_variable
        + u64::from(variables)
        + if variables < MANY_VARIABLES { variables.into() } else { 1 };
    let text = |index| heap.text(heap.field(scope, slot(index))?).filter(|it| !it.is_empty());
    // The top level of a script has no inferred name, and starts at 0.
    let is_top_level = heap.field(scope, slot(after + 2)).is_none()
        || heap.integer(scope, slot(after + 1)).is_none();
    let start = heap.integer(scope, slot(if first_variable >= 5 { 3 } else { after + 3 }));
    match is_top_level {
        true => Some((String::new(), 0)),
        false => {
            Some((text(after).or_else(|| text(after + 2)).unwrap_or_default(), start.unwrap_or(0)))
        }
    }
}

/// From an offset in a function's bytecode to one in its script.
///
/// V8 makes a function's table only once it is optimised, or has been in a stack trace.
pub fn place_in_script(shared: u64, offset: u64, heap: Heap) -> Option<u32> {
    let layout = heap.layout;
    let bytecode = heap.field(shared, 8 * u64::from(layout.walk.bytecode_word));
    let behind_baseline = || heap.field(bytecode?, layout.walk.code_data.into());
    let is_bytecode = |it: &u64| heap.is(*it, layout.bytecode_type);
    let bytecode =
        bytecode.filter(is_bytecode).or_else(|| behind_baseline().filter(is_bytecode))?;
    position_at(&heap.bytes(heap.field(bytecode, layout.bytecode_positions)?)?, offset)?.offset()
}
