//! The walkers of runtimes, on a process whose memory is the input, repeated at every address.

use profiler_common::records::SampleHeader;
use profiler_common::unwind::{Cursor, StackMemory};
use profiler_common::walkers::script::{self, Frames, Text, TextBuffer, TextMemory, Thread};
use profiler_common::walkers::{
    MAX_WORDS, Memory, Step, hotspot, part, perl, php, python, ruby, v8,
};
use zerocopy::{FromBytes, FromZeros, IntoBytes};

use super::Target;
use super::elf_file::words64;
use crate::model::mix;

pub const WALKERS: Target = Target { run, seeds };

/// A walk of cyclic memory only repeats itself after this many.
const STEPS: usize = MAX_WORDS / 16;

#[derive(Clone, Copy)]
struct Repeated<'a>(&'a [u8]);

impl Repeated<'_> {
    /// The first page cannot be read, as in a real process.
    fn fill(self, address: u64, into: &mut [u8]) -> bool {
        let start = (address % self.0.len() as u64) as usize;
        into.iter_mut()
            .zip(self.0[start..].iter().chain(self.0.iter().cycle()))
            .for_each(|it| *it.0 = *it.1);
        address >= 4096
    }

    fn value<T: FromBytes + IntoBytes>(self, address: u64) -> T {
        let mut value = T::new_zeroed();
        self.fill(address, value.as_mut_bytes());
        value
    }
}

impl Memory for Repeated<'_> {
    fn read(&mut self, address: u64, into: &mut [u64]) -> bool {
        self.fill(address, into.as_mut_bytes())
    }
}

impl StackMemory for Repeated<'_> {
    fn read(&mut self, address: u64) -> Option<u64> {
        (address >= 4096).then(|| self.value(address))
    }
}

impl python::Loops for Repeated<'_> {}

impl TextMemory for Repeated<'_> {
    fn read_text(&mut self, text: Text, into: &mut TextBuffer) -> Option<u64> {
        let room = &mut into.as_mut_bytes()[..(text.bytes & script::LONGEST_TEXT) as usize];
        self.fill(text.address, room).then(|| memchr::memchr(0, room).unwrap_or(room.len()) as u64)
    }
}

/// Returns whether the walk gave any word.
fn walk(mut step: impl FnMut() -> Step) -> bool {
    let steps =
        (0..STEPS).map(|_| step()).take_while(|it| !matches!(it, Step::End | Step::Unreadable));
    steps.filter(|it| !matches!(it, Step::Skip)).count() > 0
}

fn walk_script<F: Frames + FromZeros>(mut memory: Repeated) -> bool
where
    F::Interpreter: FromBytes + IntoBytes,
{
    let (mut walker, header) =
        (script::Walker::<F>::new_zeroed(), memory.value::<SampleHeader>(256));
    *walker.frames.interpreter() = memory.value(0);
    let thread = Thread::of(&header, header.thread_pointer, header.cursor.address());
    walker.begin(&thread, &mut memory) && walk(|| walker.step(&mut memory))
}

fn walk_python(mut memory: Repeated) -> bool {
    let (mut walker, interpreter) =
        (python::Walker::default(), memory.value::<python::Interpreter>(0));
    let state = interpreter.runtime;
    walker.begin(&interpreter, 0, memory.field(state, interpreter.layout.thread_id));
    walker.begin_search(state, &mut memory);
    (0..STEPS).all(|_| walker.search(&mut memory));
    walker.enter(state, &mut memory)
        && walk(|| {
            (0..part::COUNT).for_each(|it| _ = walker.part(it, &mut memory));
            walker.step(&mut memory)
        })
}

fn walk_v8(mut memory: Repeated) -> bool {
    let (layout, cursor) = (memory.value::<v8::Layout>(0), memory.value::<Cursor>(256));
    let (mut walker, mut stack) = (v8::Walker::default(), memory);
    walker.begin();
    walker.fingerprint_at(cursor.address(), &mut memory);
    layout.describe(&cursor, &mut walker, &mut stack, &mut memory).is_some()
        | v8::top_of_stack(&cursor, &mut stack).is_some()
}

fn walk_hotspot(mut memory: Repeated) -> bool {
    let (mut cursor, stack) = (memory.value::<Cursor>(256), &mut { memory });
    let mut walker = hotspot::Walker { jvm: memory.value(0), ..Default::default() };
    let mut step = || {
        if walker.is_interpreted(cursor.address()) {
            walker.enter_interpreted(&cursor, stack)?;
        } else {
            let block = hotspot::block_around(&walker.jvm, cursor.address(), &mut memory)?;
            let header = &memory.value(block);
            walker.blob.load((block, cursor.address()), header, &walker.jvm.layout).then_some(())?;
            if !walker.enter_blob(&cursor, stack)? {
                walker.guess(&cursor, memory.value(cursor.address()))?;
            }
        }
        walker.leave(&mut cursor, stack)
    };
    (0..STEPS).map_while(|_| step()).count() > 0
}

fn run(input: &[u8]) -> bool {
    let memory = Repeated(input);
    let walkers: [fn(Repeated) -> bool; 6] = [
        walk_python,
        walk_script::<ruby::RubyFrames>,
        walk_script::<php::PhpFrames>,
        walk_script::<perl::PerlFrames>,
        walk_v8,
        walk_hotspot,
    ];
    !input.is_empty() && walkers.iter().filter(|walk| walk(memory)).count() > 0
}

/// Words that are small numbers, pointers and tagged pointers.
fn seeds() -> Vec<Vec<u8>> {
    let word = |luck: u64| {
        [luck >> 60, 4096 + (luck >> 56 << 3), 4097 + (luck >> 56 << 3)][luck as usize % 3]
    };
    let memory = |seed| words64(&Vec::from_iter((0..256).map(|at| word(mix(seed, at)))));
    (0..64).map(memory).filter(|it| run(it)).collect()
}
