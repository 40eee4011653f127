//! Walks the frames of a thread that was already blocked, which the kernel has had no chance to do.

use std::sync::Arc;

use profiler_common::records::SampleHeader;
use profiler_common::unwind::Outcome;
use profiler_common::walkers::python::{
    Interpreter, Loops, MAX_SEARCH_STEPS, Walker, is_thread_at,
};
use profiler_common::walkers::{MAX_WORDS, Memory, Step, part};

use crate::capture::{Code, SideWalk};
use crate::model::Nanos;
use crate::resolve::blocked_thread::BlockedThread;

/// Memory from which whole objects can be copied.
pub trait Copyable: Loops {
    /// Returns as many of the bytes as can be read.
    fn bytes_at(&self, address: u64, count: usize) -> Box<[u8]>;
}

impl Loops for BlockedThread {}

impl Copyable for BlockedThread {
    fn bytes_at(&self, address: u64, count: usize) -> Box<[u8]> {
        Self::bytes_at(self, address, count)
    }
}

pub fn walk(
    thread: &mut impl Copyable,
    interpreter: &Interpreter,
    header: &SampleHeader,
    states: &mut ThreadStates,
    now: Nanos,
) -> SideWalk {
    let (mut walker, mut stack, mut code) = (Walker::default(), SideWalk::default(), None);
    walker.begin(interpreter, header.image, header.thread_pointer);
    states.candidates(header, interpreter, thread, now).any(|state| walker.enter(state, thread));
    if walker.thread == 0 && states.is_partial {
        return SideWalk { outcome: Outcome::NoUnwindInfo as u32, ..stack };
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
                code = Some(Arc::new(Code { detail: walker.first_line(), parts }));
                stack.words.push((word, code.clone()));
            }
            Step::Skip => {}
            Step::End => break Outcome::Whole,
            Step::Unreadable => break Outcome::UnreadableStack,
        }
    };
    SideWalk { outcome: outcome as u32, ..stack }
}

/// The thread states of a process. They are in a linked list, which is too slow to search for each
/// of a thousand blocked threads.
#[derive(Default)]
pub struct ThreadStates {
    listed_at: Nanos,
    /// Each thread state's `pthread_t` and address.
    states: Vec<(u64, u64)>,
    is_partial: bool,
}

impl ThreadStates {
    /// Returns the addresses of the states that may be the sampled thread's.
    fn candidates<'a, M: Memory>(
        &'a mut self,
        header: &SampleHeader,
        interpreter: &Interpreter,
        memory: &mut M,
        now: Nanos,
    ) -> impl Iterator<Item = u64> + use<'a, M> {
        // A thread that has been blocked since its sample is in any later list.
        if self.listed_at <= Nanos(header.time) {
            (self.listed_at, self.states) = (now, Vec::new());
            // The list is walked twice, because a thread that ends meanwhile can cut a walk short.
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
