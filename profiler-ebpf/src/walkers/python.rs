//! Adds the current thread's Python frames to its record.

use core::ffi::c_void;
use core::hint::black_box;

use aya_ebpf::helpers::generated::bpf_loop;
use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, HashMap};
use profiler_common::unwind::Outcome;
use profiler_common::walkers::python::{Interpreter, Loops, MAX_SEARCH_STEPS, Text, Walker};
use profiler_common::walkers::{Step, Walkers};

use super::memory::{Heap, UserMemory};
use super::words::{Walk, add_words, repeat};
use crate::scratch::Scratch;
use crate::task::Task;

const REMEMBERED_THREADS: u32 = 8192;
/// Even a paused search takes this many steps, as a new thread state goes at the list's head.
const NEWEST_STATES: u32 = 4;
/// Roughly what a step of the search takes.
const STEP_NANOS: u64 = 150;

/// What the last search for a thread's state found.
#[repr(C)]
struct KnownThread {
    tid: u32,
    failures: u32,
    /// The address of the thread's state, or 0 if it has none.
    state: u64,
    next_search: u64,
}

/// A direct-mapped cache of search results, by tid.
#[map]
static KNOWN_THREADS: Array<KnownThread> = Array::with_max_entries(REMEMBERED_THREADS, 0);

/// The interpreter of each Python process, by pid.
#[map]
static WALK_PYTHON: HashMap<u32, Interpreter> = HashMap::with_max_entries(4096, 0);

impl Walk for Walker {
    #[inline(always)]
    fn of(walkers: &mut Walkers) -> &mut Self {
        &mut walkers.python
    }

    #[inline(always)]
    fn step(&mut self, memory: &mut UserMemory) -> Step {
        Self::step(self, memory)
    }

    #[inline(always)]
    fn code(&self) -> (u64, u32) {
        (self.identity, self.first_line())
    }

    #[inline(always)]
    fn part(&self, part: usize, memory: &mut UserMemory) -> (u64, u64) {
        Self::part(self, part, memory)
    }
}

impl Loops for Heap {
    #[inline(always)]
    fn mix_words(&mut self, mut text: &mut Text, count: usize) {
        // SAFETY: the callback takes the context as the type that it has here.
        unsafe { bpf_loop(count as u32, mix_word as *mut c_void, (&raw mut text).cast(), 0) };
    }
}

impl Loops for UserMemory<'_> {
    #[inline(always)]
    fn hash_strings(&mut self, mut walker: &mut Walker, count: u64) {
        // SAFETY: the callback takes the context as the type that it has here.
        unsafe { bpf_loop(count as u32, hash_string as *mut c_void, (&raw mut walker).cast(), 0) };
    }
}

/// Returns whether the process has Python, which the walker then knows.
#[inline(always)]
pub fn find(pid: u32, walkers: &mut Walkers) -> bool {
    // SAFETY: the entry is copied at once; the map does not free it while a program runs.
    unsafe { WALK_PYTHON.get(pid) }.map(|it| walkers.python_interpreter = *it).is_some()
}

#[inline(never)]
pub fn walk(task: Task, scratch: &mut Scratch) {
    let header = &scratch.record.header;
    let interpreter = &scratch.walkers.python_interpreter;
    // SAFETY: map values outlive the program, and whatever another CPU writes here is checked.
    let Some(known) = (unsafe { known_thread(header.task.tid) }) else { return };
    let (walker, memory) = (&mut scratch.walkers.python, &mut UserMemory(&mut scratch.window));
    walker.begin(interpreter, header.image, task.thread_pointer());
    if known.state == 0 || !walker.enter(known.state, memory) {
        walker.begin_search(interpreter.runtime, memory);
        search(known, scratch);
    }
    if !scratch.walkers.python.has_frames() {
        return;
    }
    add_words::<Walker>(scratch);
    if scratch.record.header.side_outcome == Outcome::UnreadableStack as u32 {
        known.state = 0;
    }
}

/// # Safety
/// Two threads can share an entry, so nothing in it may be trusted.
#[inline(always)]
unsafe fn known_thread(tid: u32) -> Option<&'static mut KnownThread> {
    // SAFETY: map values outlive the program.
    let known = unsafe { &mut *KNOWN_THREADS.get_ptr_mut(tid % REMEMBERED_THREADS)? };
    if known.tid != tid {
        *known = KnownThread { tid, failures: 0, state: 0, next_search: 0 };
    }
    Some(known)
}

/// A thread that is not Python's would go through the whole list at every sample and switch. So
/// each failure doubles the pause before the next such search, up to 1,024 times what one takes.
#[inline(always)]
fn search(known: &mut KnownThread, scratch: &mut Scratch) {
    // This is all ones during a pause. A branch would have the verifier go through the loop twice.
    let pause = black_box(scratch.record.header.time.wrapping_sub(known.next_search) as i64 >> 63);
    let steps = MAX_SEARCH_STEPS - (pause as u32 & (MAX_SEARCH_STEPS - NEWEST_STATES));
    repeat(steps, try_thread, scratch);
    let time = scratch.record.header.time;
    let walker = &scratch.walkers.python;
    known.state = walker.thread;
    if walker.has_frames() {
        return;
    }
    if time >= known.next_search {
        known.next_search = time + ((walker.steps * STEP_NANOS) << (known.failures % 16));
        known.failures = known.failures.min(9) + 1;
    }
    if walker.thread == 0 && !walker.has_tried_all() {
        scratch.record.header.side_outcome = Outcome::NoUnwindInfo as u32;
    }
}

extern "C" fn hash_string(index: u64, walker: &mut &mut Walker) -> u64 {
    walker.hash_nth_string(index, &mut Heap);
    0
}

extern "C" fn mix_word(index: u64, text: &mut &mut Text) -> u64 {
    text.mix_word(index as usize);
    0
}

extern "C" fn try_thread(_: u64, scratch: &mut &mut Scratch) -> u64 {
    (!scratch.walkers.python.search(&mut UserMemory(&mut scratch.window))).into()
}
