use std::hash::BuildHasher;

use profiler_common::records::SampleHeader;
use profiler_common::walkers::perl::PerlFrames;
use profiler_common::walkers::php::PhpFrames;
use profiler_common::walkers::ruby::RubyFrames;
use profiler_common::walkers::script::{Frames, Text, TextBuffer, TextMemory, Thread, Walker};
use profiler_common::walkers::{Memory, Step};
use rustc_hash::FxBuildHasher;
use zerocopy::{FromBytes, FromZeros, IntoBytes};

/// Memory that is full of pointers, small numbers, and the flags that the walkers look for.
struct Scribbled(u64);

impl Memory for Scribbled {
    fn read(&mut self, address: u64, into: &mut [u64]) -> bool {
        const FLAGS: [u64; 8] =
            [0x701a, 0x601a, 0x5555_0001, 0x1111_0023, 13 << 32, 9 << 32, 0x2007, u64::MAX];
        for (index, word) in (0..).zip(into) {
            let noise = FxBuildHasher.hash_one((self.0, address.wrapping_add(8 * index), self.0));
            *word = [noise, noise >> 60, noise >> 40, FLAGS[noise as usize >> 61]]
                [noise as usize >> 20 & 3];
        }
        !address.is_multiple_of(31)
    }
}

impl TextMemory for Scribbled {
    fn read_text(&mut self, text: Text, _: &mut TextBuffer) -> Option<u64> {
        (!text.address.is_multiple_of(7)).then_some(text.bytes)
    }
}

/// Returns how many frames were described.
fn walk_scribbles<F: Frames<Interpreter: FromBytes + IntoBytes> + FromZeros>() -> usize {
    let (mut walker, mut described) = (Walker::<F>::new_zeroed(), 0);
    for seed in 0..30000 {
        let (memory, mut layout) = (&mut Scribbled(seed), [0; 16]);
        memory.read(seed, &mut layout);
        *walker.frames.interpreter() =
            F::Interpreter::read_from_prefix(layout.as_bytes()).unwrap().0;
        walker.begin(
            &Thread::of(&SampleHeader { image: seed, ..SampleHeader::default() }, seed, seed),
            memory,
        );
        let steps = (0..100).map(|_| walker.step(memory));
        let steps = steps.take_while(|it| !matches!(it, Step::End | Step::Unreadable));
        described += steps.filter(|it| matches!(it, Step::NewCode(_))).count();
    }
    described
}

#[test]
fn no_memory_and_no_layout_makes_a_walker_panic() {
    let described = [
        walk_scribbles::<RubyFrames>(),
        walk_scribbles::<PhpFrames>(),
        walk_scribbles::<PerlFrames>(),
    ];
    assert!(described.iter().all(|&it| it > 0), "{described:?}");
}
