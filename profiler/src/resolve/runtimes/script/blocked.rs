//! Walks the frames of a thread that was already blocked, which the kernel has had no chance to do.

use std::sync::Arc;

use profiler_common::records::SampleHeader;
use profiler_common::unwind::Outcome;
use profiler_common::walkers::script::{Frames, Text, TextBuffer, TextMemory, Thread, Walker};
use profiler_common::walkers::{MAX_STEPS, MAX_WORDS, Step, word};
use rustc_hash::FxHashMap;
use zerocopy::{FromZeros, IntoBytes};

use crate::capture::{Code, SideWalk};
use crate::resolve::blocked_thread::BlockedThread;

impl TextMemory for BlockedThread {
    fn read_text(&mut self, text: Text, into: &mut TextBuffer) -> Option<u64> {
        let bytes = self.bytes_at(text.address, text.bytes as usize);
        into.as_mut_bytes().get_mut(..bytes.len())?.copy_from_slice(&bytes);
        let is_whole = bytes.len() as u64 == text.bytes;
        memchr::memchr(0, &bytes).map(|it| it as u64).or(is_whole.then_some(text.bytes))
    }
}

pub fn walk<F: Frames + FromZeros>(
    thread: &mut BlockedThread,
    interpreter: F::Interpreter,
    header: &SampleHeader,
) -> SideWalk {
    let (mut walker, mut walk) = (Walker::<F>::new_zeroed(), SideWalk::default());
    *walker.frames.interpreter() = interpreter;
    if !walker.begin(&Thread::of(header, header.thread_pointer, 0), thread) {
        return walk;
    }
    let mut codes = FxHashMap::default();
    let ended = (0..MAX_STEPS).find_map(|_| {
        let word = match walker.step(thread) {
            Step::Word(word) => word,
            Step::NewCode(word) => {
                let description = &walker.description;
                let parts =
                    description.texts.map(|it| thread.bytes_at(it.address, it.bytes as usize));
                codes.insert(
                    walker.identity(),
                    Arc::new(Code { detail: description.detail, parts }),
                );
                word
            }
            Step::Skip => return None,
            Step::End => return Some(Outcome::Whole),
            Step::Unreadable => return Some(Outcome::UnreadableStack),
        };
        walk.words.push((word, codes.get(&(word >> word::POSITION_BITS)).cloned()));
        (walk.words.len() == MAX_WORDS).then_some(Outcome::TooDeep)
    });
    SideWalk { outcome: ended.unwrap_or(Outcome::TooDeep) as u32, ..walk }
}
