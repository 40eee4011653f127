//! Adds the current thread's Ruby, PHP or Perl frames to its record.

use core::ffi::c_void;

use aya_ebpf::helpers::generated::{bpf_loop, bpf_probe_read_user_str};
use aya_ebpf::macros::map;
use aya_ebpf::maps::HashMap;
use profiler_common::records::MAX_KERNEL_FRAMES;
use profiler_common::walkers::perl::{self, PerlFrames};
use profiler_common::walkers::php::{self, PhpFrames};
use profiler_common::walkers::ruby::{self, RubyFrames};
use profiler_common::walkers::script::{
    Frames, LONGEST_TEXT, MAX_DESCRIBING_STEPS, Text, TextBuffer, TextMemory, Thread, Walker,
};
use profiler_common::walkers::{Step, Walkers, part};

use super::memory::{Heap, UserMemory};
use super::words::{Walk, add_words};
use crate::scratch::Scratch;
use crate::task::Task;

/// An interpreter's table of processes, by pid, and its place among the walkers.
pub trait Language: Frames + Sized + 'static {
    fn table() -> &'static HashMap<u32, Self::Interpreter>;
    fn walker(walkers: &mut Walkers) -> &mut Walker<Self>;
}

macro_rules! language {
    ($frames:ty, $module:ident, $table:ident) => {
        #[map]
        static $table: HashMap<u32, $module::Interpreter> = HashMap::with_max_entries(4096, 0);

        impl Language for $frames {
            #[inline(always)]
            fn table() -> &'static HashMap<u32, Self::Interpreter> {
                &$table
            }

            #[inline(always)]
            fn walker(walkers: &mut Walkers) -> &mut Walker<Self> {
                &mut walkers.$module
            }
        }
    };
}

language!(RubyFrames, ruby, WALK_RUBY);
language!(PhpFrames, php, WALK_PHP);
language!(PerlFrames, perl, WALK_PERL);

/// Returns whether the process has the interpreter, which the walker then knows.
#[inline(always)]
pub fn find<L: Language>(pid: u32, walkers: &mut Walkers) -> bool {
    // SAFETY: the entry is copied at once; the map does not free it while a program runs.
    let found = unsafe { L::table().get(pid) };
    found.map(|it| *L::walker(walkers).frames.interpreter() = *it).is_some()
}

#[inline(never)]
pub fn walk<L: Language>(task: Task, scratch: &mut Scratch) {
    if begin::<L>(task, scratch) {
        add_words::<Walker<L>>(scratch);
    }
}

#[inline(never)]
fn begin<L: Language>(task: Task, scratch: &mut Scratch) -> bool {
    let header = &scratch.record.header;
    let pc = scratch.record.frames[usize::from(header.kernel_frames) % (MAX_KERNEL_FRAMES + 1)];
    let thread = Thread::of(header, task.thread_pointer(), pc);
    L::walker(&mut scratch.walkers).begin(&thread, &mut Heap)
}

impl<L: Language> Walk for Walker<L> {
    #[inline(always)]
    fn of(walkers: &mut Walkers) -> &mut Self {
        L::walker(walkers)
    }

    #[inline(always)]
    fn step(&mut self, memory: &mut UserMemory) -> Step {
        Self::step(self, memory)
    }

    #[inline(always)]
    fn code(&self) -> (u64, u32) {
        (self.identity(), self.description.detail)
    }

    #[inline(always)]
    fn part(&self, part: usize, _: &mut UserMemory) -> (u64, u64) {
        let text = self.description.texts[part % part::COUNT];
        (text.address, text.bytes)
    }
}

impl TextMemory for Heap {
    #[inline(always)]
    fn read_text(&mut self, text: Text, into: &mut TextBuffer) -> Option<u64> {
        let room = (text.bytes & LONGEST_TEXT) as u32 + 1;
        // SAFETY: the buffer has that much room, and the helper checks the address.
        let with_nul =
            unsafe { bpf_probe_read_user_str(into.as_mut_ptr().cast(), room, text.address as _) };
        u64::try_from(with_nul - 1).ok()
    }
}

impl TextMemory for UserMemory<'_> {
    #[inline(always)]
    fn read_text(&mut self, text: Text, into: &mut TextBuffer) -> Option<u64> {
        Heap.read_text(text, into)
    }

    #[inline(always)]
    fn describe<F: Frames>(&mut self, mut walker: &mut Walker<F>) {
        let body = describe::<F> as *mut c_void;
        // SAFETY: the callback takes the context as the type that it has here.
        unsafe { bpf_loop(MAX_DESCRIBING_STEPS, body, (&raw mut walker).cast(), 0) };
    }
}

extern "C" fn describe<F: Frames>(_: u64, walker: &mut &mut Walker<F>) -> u64 {
    (!walker.take_describing_step(&mut Heap)).into()
}
