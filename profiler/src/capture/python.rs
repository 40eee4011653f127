//! The Python frames of a sample, with the code objects that they run.

use std::sync::Arc;

use profiler_common::python::{
    Interpreter, MAX_SEARCH_STEPS, MAX_WORDS, Memory, PartHeader, SentCodes, Step, Walker,
    is_thread_at, part, word,
};
use profiler_common::records::SampleHeader;
use profiler_common::unwind::Outcome;
use rustc_hash::FxHashMap;

use super::bpf::Mapped;
use super::{BlockedThread, now};
use crate::model::Nanos;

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
        states: &mut ThreadStates,
    ) -> Self {
        let (mut walker, mut stack, mut code) = (Walker::default(), Self::default(), None);
        walker.begin(interpreter, header.image, header.thread_pointer);
        states.candidates(header, interpreter, thread).any(|state| walker.enter(state, thread));
        if walker.thread == 0 && states.is_partial {
            return Self { outcome: Outcome::NoUnwindInfo as u32, ..stack };
        }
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

/// The thread states of a process. They are in a linked list, which is too slow to search for each
/// of a thousand blocked threads.
#[derive(Default)]
pub struct ThreadStates {
    listed_at: Nanos,
    /// Each one's `pthread_t` and address.
    states: Vec<(u64, u64)>,
    is_partial: bool,
}

impl ThreadStates {
    /// The addresses of those that may be the sampled thread's.
    fn candidates<'a>(
        &'a mut self,
        header: &SampleHeader,
        interpreter: &Interpreter,
        memory: &mut BlockedThread,
    ) -> impl Iterator<Item = u64> + use<'a> {
        // A thread that has been blocked since its sample is in any later list.
        if self.listed_at <= Nanos(header.time) {
            (self.listed_at, self.states) = (now(), Vec::new());
            // Twice, because a thread that ends meanwhile can cut a walk short.
            (0..2).for_each(|_| self.add_all(interpreter, memory));
        }
        let pointer = header.thread_pointer;
        let is_near = move |it: &&(u64, u64)| pointer == 0 || is_thread_at(pointer, it.0);
        self.states.iter().filter(is_near).map(|&(_, address)| address)
    }

    fn add_all(&mut self, Interpreter { runtime, layout }: &Interpreter, memory: &mut impl Memory) {
        let (mut interpreter, mut state) = (memory.field(*runtime, layout.runtime_interpreters), 0);
        for _ in 0..MAX_SEARCH_STEPS {
            if state != 0 {
                self.states.push((memory.field(state, layout.thread_id), state));
                state = memory.field(state, layout.thread_next);
            } else if interpreter != 0 {
                state = memory.field(interpreter, layout.interpreter_threads);
                interpreter = memory.field(interpreter, layout.interpreter_next);
            } else {
                break;
            }
        }
        self.is_partial = state | interpreter != 0;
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
