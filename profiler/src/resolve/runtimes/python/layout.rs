//! Where each version of CPython keeps its frames.

use profiler_common::walkers::python::{Interpreter, Layout, grouping};

use super::objects::ObjectLayout;
use crate::binary::elf::Image;
use crate::model::FileOffset;
use crate::resolve::address_space::Mapping;
use crate::resolve::runtimes::exports::{Exports, Parts};

pub const EVALUATION_LOOP: &str = "_PyEval_EvalFrameDefault";

/// A file that holds the interpreter.
#[derive(Debug)]
pub struct PythonFile {
    /// `None` for a version that rprof does not know.
    pub(super) layout: Option<Layout>,
    /// `None` for a free-threaded build too.
    pub(super) objects: Option<ObjectLayout>,
    pub(super) version: String,
    /// The code of the evaluation loop, for the versions that leave nothing on the C stack by which to
    /// find its calls. Empty for the others.
    pub(super) loop_parts: Parts,
    evaluation_loop: FileOffset,
    /// From the evaluation loop to `_PyRuntime`, in memory.
    to_runtime: u64,
}

impl PythonFile {
    /// `None` for an unknown version, or a part of the file that lacks the evaluation loop.
    pub fn interpreter_in(&self, mapping: &Mapping) -> Option<Interpreter> {
        let runtime = mapping.address_at(self.evaluation_loop)?.wrapping_add(self.to_runtime);
        Some(Interpreter { runtime, layout: self.layout? })
    }

    pub fn of(image: &Image) -> Option<Self> {
        // Every build exports these, for extension modules to use.
        let file = Some(Exports(image)).filter(|it| it.may_have(EVALUATION_LOOP))?;
        let address_of = |name: &str| file.address(name);
        let word = |address: u64| file.bytes(address).map(u64::from_le_bytes);
        let (evaluation_loop, runtime) = (address_of(EVALUATION_LOOP)?, address_of("_PyRuntime"));
        // `Py_Version` came in 3.11. An earlier version is known by a function that was new in it.
        let earlier =
            [(10, "PyAIter_Check"), (9, "PyCMethod_New"), (8, "PyCode_NewWithPosOnlyArgs")];
        let version = address_of("Py_Version").and_then(word).or_else(|| {
            let (minor, _) = earlier.into_iter().find(|(_, name)| address_of(name).is_some())?;
            Some(0x0300_00f0 | minor << 16)
        });
        let [level, _, minor, major, ..] = version.unwrap_or(0).to_le_bytes();
        let is_settled = level >= 0xc0;
        let layout = runtime.filter(|_| major == 3 && is_settled).and_then(|runtime| match minor {
            8 | 9 => Some(V3_8),
            10 => Some(V3_10),
            11 => Some(V3_11),
            12 => Some(V3_12),
            13 | 14 => published(minor, |index| word(runtime.wrapping_add(8 * index))),
            _ => None,
        });
        let published_word = |index: u64| word(runtime?.wrapping_add(8 * index));
        Some(Self {
            layout,
            objects: layout.and_then(|_| ObjectLayout::of(minor, published_word)),
            version: match version {
                None => "before 3.8".into(),
                Some(_) => {
                    format!("{major}.{minor}{}", if is_settled { "" } else { " (a preview)" })
                }
            },
            loop_parts: if layout == Some(V3_8) {
                file.parts(evaluation_loop)
            } else {
                Parts::default()
            },
            evaluation_loop: image.offset_of(evaluation_loop)?,
            to_runtime: runtime.unwrap_or(0).wrapping_sub(evaluation_loop),
        })
    }
}

const V3_10: Layout = Layout {
    grouping: grouping::EVERY_FRAME,
    runtime_interpreters: 32,
    interpreter_next: 0,
    interpreter_threads: 8,
    thread_next: 8,
    thread_id: 176,
    thread_frame: 24,
    thread_c_frame: 48,
    c_frame_current: 0,
    c_frame_previous: 8,
    frame_previous: 24,
    frame_code: 32,
    frame_instruction: 96,
    frame_entry: 0,
    frame_words: 13,
    code_first_line: 40,
    code_parts: [112, 104, 120],
    code_instructions: 0,
    object_length: 16,
    string_state: 32,
    string_kind_shift: 2,
    ascii_text: 48,
    other_text: 72,
    bytes_data: 32,
    frame_copy: 0,
    code_copies: 0,
};

const V3_8: Layout = Layout { thread_c_frame: 0, frame_instruction: 104, frame_words: 14, ..V3_10 };

const V3_11: Layout = Layout {
    grouping: grouping::FLAG,
    runtime_interpreters: 40,
    interpreter_threads: 16,
    thread_id: 152,
    thread_frame: 0,
    thread_c_frame: 56,
    c_frame_current: 8,
    c_frame_previous: 16,
    frame_previous: 48,
    frame_instruction: 56,
    frame_entry: 68,
    frame_words: 9,
    code_first_line: 72,
    code_parts: [128, 112, 136],
    code_instructions: 184,
    ..V3_10
};

const V3_12: Layout = Layout {
    grouping: grouping::ENTRY_FRAME,
    interpreter_threads: 72,
    thread_id: 136,
    c_frame_current: 0,
    frame_previous: 8,
    frame_code: 0,
    frame_entry: 70,
    code_first_line: 68,
    code_instructions: 192,
    ascii_text: 40,
    other_text: 56,
    ..V3_11
};

/// From 3.13 `_PyRuntime` begins with `_Py_DebugOffsets`, of which `word` gives a word by number.
fn published(minor: u8, word: impl Fn(u64) -> Option<u64>) -> Option<Layout> {
    word(0).filter(|cookie| cookie.to_le_bytes() == *b"xdebugpy")?;
    let offset = |in_3_13, in_3_14| {
        u16::try_from(word(if minor == 13 { in_3_13 } else { in_3_14 })?)
            .ok()
            .filter(|&it| it < 1 << 15)
    };
    let (frame_entry, ascii_text) = (offset(33, 36)?, offset(70, 80)?);
    let is_free_threaded = offset(2, 2)? != 0;
    let has_copies = is_free_threaded && minor == 14;
    Some(Layout {
        runtime_interpreters: offset(5, 5)?,
        interpreter_next: offset(8, 8)?,
        interpreter_threads: offset(9, 9)?,
        thread_next: offset(21, 24)?,
        thread_id: offset(24, 27)?,
        thread_frame: offset(23, 26)?,
        thread_c_frame: 0,
        frame_previous: offset(29, 32)?,
        frame_code: offset(30, 33)?,
        frame_instruction: offset(31, 34)?,
        frame_entry,
        frame_words: frame_entry / 8 + 1,
        code_first_line: offset(39, 44)?,
        code_parts: [offset(37, 42)?, offset(35, 40)?, offset(38, 43)?],
        code_instructions: offset(43, 48)?,
        object_length: offset(69, 79)?,
        string_state: offset(68, 78)?,
        string_kind_shift: if is_free_threaded && minor == 14 { 8 } else { 2 },
        ascii_text,
        other_text: ascii_text + 16,
        bytes_data: offset(66, 76)?,
        frame_copy: if has_copies { offset(0, 38)? } else { 0 },
        code_copies: if has_copies { offset(0, 49)? } else { 0 },
        ..V3_12
    })
}
