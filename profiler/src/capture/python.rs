//! The Python frames of a sample, with the code objects that they run.

use std::sync::Arc;

use profiler_common::python::{
    Interpreter, MAX_SEARCH_STEPS, MAX_WORDS, PartHeader, SentCodes, Step, Walker, part, word,
};
use profiler_common::records::SampleHeader;
use profiler_common::unwind::Outcome;
use rustc_hash::FxHashMap;

use super::BlockedThread;
use super::bpf::Mapped;

/// When the descriptions come to this, the kernel is made to send again those that are still used.
const MAX_CODE_BYTES: usize = 16 << 20;

#[derive(Clone, Debug, Default)]
pub struct PythonCode {
    pub first_line: u32,
    /// Each [`part`], as it lay in memory.
    pub parts: [Box<[u8]>; part::COUNT],
}

#[derive(Clone, Debug, Default)]
pub struct PythonStack {
    /// Of the native frames that the kernel walked.
    pub stack_pointers: Vec<u64>,
    /// Each [`word`], and a frame's code unless its description was lost.
    pub words: Vec<(u64, Option<Arc<PythonCode>>)>,
    /// An [`Outcome`].
    pub outcome: u32,
}

impl PythonStack {
    pub(super) fn bytes(&self) -> usize {
        size_of_val(&*self.stack_pointers) + size_of_val(&*self.words)
    }

    pub fn of_blocked(
        thread: &mut BlockedThread,
        interpreter: &Interpreter,
        header: &SampleHeader,
    ) -> Self {
        let (mut walker, mut stack, mut code) = (Walker::default(), Self::default(), None);
        walker.begin(interpreter, header.image, header.thread_pointer);
        walker.begin_search(interpreter.runtime, thread);
        (0..MAX_SEARCH_STEPS).all(|_| walker.search(thread));
        let outcome = loop {
            match walker.has_frames() || !stack.words.is_empty() {
                false => break Outcome::Whole,
                true if stack.words.len() == MAX_WORDS => break Outcome::TooDeep,
                true => {}
            }
            match walker.step(thread) {
                Step::Word(word) => stack.words.push((word, code.clone())),
                Step::NewCode(word) => {
                    let parts = std::array::from_fn(|index| {
                        let (address, bytes) = walker.part(index, thread);
                        thread.bytes_at(address, (bytes as usize).min(part::LONGEST))
                    });
                    code = Some(Arc::new(PythonCode { first_line: walker.first_line(), parts }));
                    stack.words.push((word, code.clone()));
                }
                Step::End => break Outcome::Whole,
                Step::Unreadable => break Outcome::UnreadableStack,
            }
        };
        Self { outcome: outcome as u32, ..stack }
    }
}

/// The code objects that the kernel has described.
pub struct PythonCodes {
    sent: Mapped<SentCodes>,
    newer: FxHashMap<u64, Arc<PythonCode>>,
    /// For the samples that were on their way when the kernel was made to forget.
    older: FxHashMap<u64, Arc<PythonCode>>,
    bytes: usize,
}

impl PythonCodes {
    pub(super) fn new(sent: Mapped<SentCodes>) -> Self {
        Self { sent, newer: FxHashMap::default(), older: FxHashMap::default(), bytes: 0 }
    }

    pub(super) fn add_part(&mut self, header: &PartHeader, room: &[u8]) {
        if self.bytes > MAX_CODE_BYTES && header.part as usize == part::NAME {
            self.sent.identities.fill(0);
            (self.older, self.bytes) = (std::mem::take(&mut self.newer), 0);
        }
        let code = Arc::make_mut(self.newer.entry(header.identity).or_default());
        let (part, bytes) = (header.part as usize % part::COUNT, header.bytes as usize);
        code.first_line = header.first_line;
        code.parts[part] = room.get(..bytes).unwrap_or_default().into();
        self.bytes += bytes;
    }

    /// `tail` is what follows the sample's addresses.
    pub(super) fn stack(&self, header: &SampleHeader, tail: &[u64]) -> PythonStack {
        let (pointers, words) =
            tail.split_at_checked(header.user_frames.into()).unwrap_or_default();
        let with_code = |&word: &u64| {
            let identity = word >> word::POSITION_BITS;
            let mut found =
                [&self.newer, &self.older].into_iter().filter_map(|it| it.get(&identity));
            (word, found.find(|code| !code.parts[part::LINES].is_empty()).cloned())
        };
        PythonStack {
            stack_pointers: pointers.to_vec(),
            words: words.iter().map(with_code).collect(),
            outcome: header.python_outcome,
        }
    }
}
