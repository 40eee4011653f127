//! Finds the place of each Python frame among the native ones.
//!
//! From 3.10 each call of the evaluation loop leaves an anchor on the C stack, which lies inside its
//! native frame. Before that, each Python frame has a call of its own, and the calls are counted.

use std::sync::Arc;

use profiler_common::walkers::word;

use super::layout::PythonFile;
use crate::binary::CodeFile;
use crate::binary::rules::fibers;
use crate::capture::Code;
use crate::resolve::unwind::UserStack;

type Words = [(u64, Option<Arc<Code>>)];

/// Pairs each run of frames with the depth of its native frame. Outermost first.
///
/// Before 3.12 the two are separate lists, which differ at their inner ends during a call or return.
pub fn align<'a>(
    words: &'a Words,
    stack: &UserStack,
    interpreter: &Arc<CodeFile>,
    python: &PythonFile,
    is_whole: bool,
) -> Vec<(&'a Words, Option<usize>)> {
    let (mut runs, mut depths, mut searched) = (Vec::new(), Vec::new(), 0);
    let native = &stack.frames;
    let root = native.last().and_then(|frame| frame.file.as_deref());
    let is_greenlet = root.is_some_and(fibers::is_greenlet);
    let is_interpreters =
        |&depth: &usize| native[depth].file.as_ref().is_some_and(|it| Arc::ptr_eq(it, interpreter));
    for piece in words.split_inclusive(|(word, _)| word & word::ANCHOR != 0) {
        let (&(last, _), frames) = piece.split_last().unwrap_or((&(0, None), &[]));
        if last & word::ANCHOR == 0 {
            runs.push(piece);
            continue;
        }
        runs.extend((last & word::ENDS_RUN != 0).then_some(frames));
        let anchor = last % word::ENDS_RUN;
        let holds = |&depth: &usize| {
            (native[depth].stack_pointer..native[depth + 1].stack_pointer).contains(&anchor)
        };
        let holders = (searched..native.len().saturating_sub(1)).filter(holds);
        match holders.clone().find(is_interpreters) {
            Some(depth) => {
                depths.push(Some(depth));
                searched = depth;
            }
            // The root of the list, or a `CFrame` of greenlet's, which runs nothing.
            None if anchor == 0
                || (last & word::ENDS_RUN == 0 && (is_greenlet || holders.count() > 0)) => {}
            None => depths.push(None),
        }
    }
    if !python.loop_parts.is_empty() {
        let is_loop = |&depth: &usize| python.loop_parts.contain(native[depth].offset);
        depths.extend((0..native.len()).filter(is_interpreters).filter(is_loop).map(Some));
        // The calls that a cut stack lacks are its outermost.
        if stack.cut.is_some() {
            depths.resize(runs.len(), None);
        }
    }
    let surplus = if is_whole { depths.len() as isize - runs.len() as isize } else { 0 };
    let depth_of = |run: usize| depths.get(run.saturating_add_signed(surplus)).copied().flatten();
    // A run whose call was not found goes with the one outside it, which keeps their order.
    let mut outer = None;
    let place = |(index, run)| {
        outer = depth_of(index).or(outer);
        (run, outer)
    };
    runs.into_iter().enumerate().rev().map(place).collect()
}
