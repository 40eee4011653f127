//! Finds the place of a script's frames among the native ones.
//!
//! A run is the frames that one call of the interpreter's loop executes. The side walk marks where
//! each ends, and the runs are paired in order with those calls.

use std::sync::Arc;

use profiler_common::walkers::script::detail;
use profiler_common::walkers::word;

use crate::binary::CodeFile;
use crate::capture::Code;
use crate::model::{FileOffset, FrameId, Truncation};
use crate::resolve::runtimes::Run;
use crate::resolve::unwind::UserStack;

/// The native stack of a process that has an interpreter.
pub struct Native<'a> {
    pub stack: &'a UserStack,
    pub interpreter: &'a CodeFile,
}

impl Native<'_> {
    /// `None` unless the frame is in the interpreter's file.
    pub fn offset_at(&self, depth: usize) -> Option<FileOffset> {
        let frame = self.stack.frames.get(depth)?;
        (frame.file_key()? == self.interpreter.key).then_some(frame.offset)
    }

    pub fn is_generated(&self, depth: usize) -> bool {
        self.stack.frames.get(depth).is_some_and(|it| it.file.is_none())
    }

    pub fn is_cut_in_generated_code(&self) -> bool {
        self.stack.cut == Some(Truncation::NoUnwindInfo)
            && self.is_generated(self.stack.frames.len().wrapping_sub(1))
    }
}

/// One rule serves all of a process's generated code. Where it did not hold, as in a JIT's stubs or a
/// regular expression's code, the walk has strayed, and what it found from there on is dropped.
pub fn cut_at_wrong_step(stack: &mut UserStack, interpreter: &CodeFile) {
    use Truncation::{NoUnwindInfo, UnknownCode, UnreadableStack};
    let native = Native { stack, interpreter };
    let mut generated = (0..stack.frames.len()).filter(|&it| native.is_generated(it));
    let has_strayed = match stack.cut {
        None => native.is_generated(stack.frames.len().wrapping_sub(1)),
        Some(why) => matches!(why, NoUnwindInfo | UnknownCode | UnreadableStack),
    };
    if has_strayed
        && let Some(depth) = generated
            .clone()
            .find(|&it| native.offset_at(it + 1).is_none())
            .or(generated.next_back())
    {
        stack.frames.truncate(depth + 1);
        stack.cut = Some(NoUnwindInfo);
    }
}

#[derive(Clone, Copy)]
pub struct Placed {
    pub frame: FrameId,
    /// The word's position, and its code's [`detail`].
    pub position: u16,
    pub detail: u32,
    /// The depth of the native frame that it comes after. `None` is before them all.
    pub native_frame: Option<usize>,
    /// It is that frame, by a better name.
    pub replaces: bool,
}

impl Placed {
    pub fn after(native_frame: Option<usize>, frame: FrameId) -> Self {
        Self { frame, position: 0, detail: 0, native_frame, replaces: false }
    }

    /// Adds it after all that are no further in.
    pub fn insert(self, into: &mut Vec<Self>) {
        let is_outside = |it: &Self| it.native_frame.is_none_or(|it| Some(it) >= self.native_frame);
        into.insert(into.partition_point(is_outside), self);
    }
}

/// Returns the runs and their frames, outermost first, and the bits of any anchor that ends no run.
pub fn runs(
    words: &[(u64, Option<Arc<Code>>)],
    mut name: impl FnMut(u64, Option<&Code>) -> FrameId,
) -> (Vec<Vec<Placed>>, u64) {
    let (mut runs, mut run, mut state) = (Vec::new(), Vec::new(), 0);
    for &(word, ref code) in words {
        if word & word::ANCHOR == 0 {
            let (position, detail) = (word as u16, code.as_ref().map_or(0, |it| it.detail));
            run.push(Placed {
                position,
                detail,
                ..Placed::after(None, name(word, code.as_deref()))
            });
        } else if word & word::ENDS_RUN != 0 {
            runs.push(std::mem::take(&mut run));
        } else {
            state = word;
        }
    }
    runs.extend((!run.is_empty()).then_some(run));
    runs.reverse();
    for run in &mut runs {
        run.reverse();
        let delegate = |a: &Placed, b: &Placed| a.detail & b.detail & detail::IS_DELEGATING != 0;
        run.chunk_by_mut(delegate).for_each(<[_]>::reverse);
    }
    (runs, state)
}

/// `loops` has the depths of the loop's calls, outermost first.
///
/// During a call or a return, one list has an item more at its inner end. So they are paired from
/// the root, unless either is cut short of it.
pub fn place(mut runs: Vec<Vec<Placed>>, loops: &[usize], is_whole: bool) -> Vec<Placed> {
    // A function that C code is about to call, or has just called, is not running.
    if is_whole && runs.len() == loops.len() + 1 && runs[loops.len()].len() == 1 {
        runs.pop();
    }
    let surplus = if is_whole { 0 } else { loops.len() as isize - runs.len() as isize };
    let (mut placed, mut native_frame) = (Vec::new(), None);
    for (index, run) in runs.into_iter().enumerate() {
        let own = index.checked_add_signed(surplus).and_then(|it| loops.get(it));
        native_frame = own.copied().or(native_frame);
        placed.extend(run.into_iter().map(|it| Placed { native_frame, ..it }));
    }
    placed
}

pub fn grouped(placed: Vec<Placed>) -> Vec<Run> {
    let groups = placed.chunk_by(|a, b| a.native_frame == b.native_frame);
    let run = |group: &[Placed]| Run {
        native_frame: group[0].native_frame,
        replaces_it: group[0].replaces,
        frames: group.iter().map(|it| it.frame).collect(),
    };
    groups.map(run).collect()
}
