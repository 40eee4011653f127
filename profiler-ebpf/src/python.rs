//! Adds the current thread's Python frames to its record.

use core::ffi::c_void;
use core::hint::black_box;

use aya_ebpf::bindings::BPF_RB_NO_WAKEUP;
use aya_ebpf::helpers::generated::{bpf_loop, bpf_probe_read_kernel, bpf_probe_read_user};
use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;
use profiler_common::python::{
    MAX_SEARCH_STEPS, MAX_WORDS, Memory, PartHeader, Step, Text, Walker, part,
};
use profiler_common::records::{MAX_KERNEL_FRAMES, MAX_USER_FRAMES, PAGE_BYTES, kind};
use profiler_common::unwind::Outcome;

use crate::maps::{INTERPRETERS, RING, SENT_CODES, Scratch, config, queued_bytes};
use crate::task::Task;
use crate::walk::StackWindow;

const REMEMBERED_THREADS: u32 = 8192;
/// So many steps are always taken. A thread that enters Python gets a state at the list's head.
const NEWEST_STATES: u32 = 4;
/// Roughly what a step of the search takes.
const STEP_NANOS: u64 = 150;

/// The loader clears it to learn what the rest of the programs cost the verifier.
#[unsafe(no_mangle)]
static WALKS_PYTHON: u32 = 1;

/// What the last search for a thread's state found.
#[repr(C)]
struct KnownThread {
    tid: u32,
    failures: u32,
    /// 0 if it has none.
    state: u64,
    next_search: u64,
}

/// Direct-mapped, by tid.
#[map]
static KNOWN_THREADS: Array<KnownThread> = Array::with_max_entries(REMEMBERED_THREADS, 0);

#[repr(C)]
pub struct PythonWalk {
    walker: Walker,
    parts_sent: u64,
    /// Of the native frames. They say which of those runs which Python frames.
    pub stack_pointers: [u64; MAX_USER_FRAMES],
}

struct UserMemory<'a>(&'a mut StackWindow);

/// For what is not on a stack.
struct Heap;

impl Memory for Heap {
    #[inline(always)]
    fn mix_words(&mut self, mut text: &mut Text, count: usize) {
        // SAFETY: the callback takes the context as the type that it has here.
        unsafe { bpf_loop(count as u32, mix_word as *mut c_void, (&raw mut text).cast(), 0) };
    }

    #[inline(always)]
    fn read(&mut self, address: u64, into: &mut [u64]) -> bool {
        let bytes = size_of_val(into) as u32;
        // SAFETY: the buffer has the given size, and the helper checks the address.
        unsafe { bpf_probe_read_user(into.as_mut_ptr().cast(), bytes, address as *const _) == 0 }
    }
}

impl Memory for UserMemory<'_> {
    #[inline(always)]
    fn hash_strings(&mut self, mut walker: &mut Walker, count: u64) {
        // SAFETY: the callback takes the context as the type that it has here.
        unsafe { bpf_loop(count as u32, hash_string as *mut c_void, (&raw mut walker).cast(), 0) };
    }

    #[inline(always)]
    fn read(&mut self, address: u64, into: &mut [u64]) -> bool {
        Heap.read(address, into)
    }

    #[inline(always)]
    fn read_from_stack<const ROOM: usize>(
        &mut self,
        address: u64,
        into: &mut [u64; ROOM],
        words: usize,
    ) -> bool {
        self.0.copy(address, into, words) || self.read(address, &mut into[..words])
    }
}

#[inline(always)]
fn repeat(
    times: u32,
    body: extern "C" fn(u64, &mut &mut Scratch) -> u64,
    mut scratch: &mut Scratch,
) {
    // SAFETY: the callback takes the context as the type that it has here.
    unsafe { bpf_loop(times, body as *mut c_void, (&raw mut scratch).cast(), 0) };
}

/// After the native walk.
#[inline(never)]
pub fn add_python_stack(task: Task, scratch: &mut Scratch) {
    // SAFETY: a static. Volatile, because the loader may replace it.
    if unsafe { core::ptr::read_volatile(&raw const WALKS_PYTHON) } == 0 {
        return;
    }
    let header = &scratch.record.header;
    // SAFETY: the entry is copied at once; the map does not free it while a program runs.
    let Some(interpreter) = (unsafe { INTERPRETERS.get(header.task.pid) }) else { return };
    // SAFETY: map values outlive the program, and whatever another CPU writes here is checked.
    let Some(known) = (unsafe { known_thread(header.task.tid) }) else { return };
    let (walker, memory) = (&mut scratch.python.walker, &mut UserMemory(&mut scratch.window));
    walker.begin(interpreter, header.image, task.thread_pointer());
    if known.state == 0 || !walker.enter(known.state, memory) {
        walker.begin_search(interpreter.runtime, memory);
        search(known, scratch);
    }
    if !scratch.python.walker.has_frames() {
        return;
    }

    let Scratch { record, python, .. } = &mut *scratch;
    let user_frames = usize::from(record.header.user_frames) % (2 * MAX_USER_FRAMES);
    let bytes = 8 * user_frames.min(MAX_USER_FRAMES) as u32;
    let kernel_frames = usize::from(record.header.kernel_frames) % (MAX_KERNEL_FRAMES + 1);
    let into = (&raw mut record.frames[kernel_frames + user_frames]).cast();
    // SAFETY: the record has room for them after the most frames that there can be.
    unsafe { bpf_probe_read_kernel(into, bytes, python.stack_pointers.as_ptr().cast()) };
    record.header.python_outcome = Outcome::TooDeep as u32;
    repeat(MAX_WORDS as u32, add_word, scratch);
    if scratch.record.header.python_outcome == Outcome::UnreadableStack as u32 {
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
    // All ones during a pause. A branch would have the verifier go through the loop twice.
    let pause = black_box(scratch.record.header.time.wrapping_sub(known.next_search) as i64 >> 63);
    let steps = MAX_SEARCH_STEPS - (pause as u32 & (MAX_SEARCH_STEPS - NEWEST_STATES));
    repeat(steps, try_thread, scratch);
    let time = scratch.record.header.time;
    let walker = &scratch.python.walker;
    known.state = walker.thread;
    if walker.has_frames() {
        return;
    }
    if time >= known.next_search {
        known.next_search = time + ((walker.steps * STEP_NANOS) << (known.failures % 16));
        known.failures = known.failures.min(9) + 1;
    }
    if walker.thread == 0 && !walker.has_tried_all() {
        scratch.record.header.python_outcome = Outcome::NoUnwindInfo as u32;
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

/// This and the other callbacks return 1 to end their loops.
extern "C" fn try_thread(_: u64, scratch: &mut &mut Scratch) -> u64 {
    (!scratch.python.walker.search(&mut UserMemory(&mut scratch.window))).into()
}

extern "C" fn add_word(index: u64, scratch: &mut &mut Scratch) -> u64 {
    let word = match scratch.python.walker.step(&mut UserMemory(&mut scratch.window)) {
        Step::Word(word) => word,
        Step::NewCode(word) => {
            describe_code(scratch);
            word
        }
        ended => {
            let is_whole = matches!(ended, Step::End);
            let outcome = if is_whole { Outcome::Whole } else { Outcome::UnreadableStack };
            scratch.record.header.python_outcome = outcome as u32;
            return 1;
        }
    };
    let header = &mut scratch.record.header;
    header.python_words = index as u32 + 1;
    let native = usize::from(header.kernel_frames) + 2 * usize::from(header.user_frames);
    let place = (native + index as usize) % scratch.record.frames.len();
    scratch.record.frames[place] = word;
    0
}

#[inline(always)]
fn describe_code(scratch: &mut Scratch) {
    let identity = scratch.python.walker.identity;
    // SAFETY: map values outlive the program, and a word cannot be torn.
    let Some(slot) = SENT_CODES.get_ptr_mut(0).map(|sent| unsafe { (*sent).slot(identity) }) else {
        return;
    };
    if *slot != identity && queued_bytes() < u64::from(config!(ring_bytes)) / 4 * 3 {
        scratch.python.parts_sent = 0;
        repeat(part::COUNT as u32, send_part, scratch);
        if scratch.python.parts_sent == part::COUNT as u64 {
            *slot = identity;
        }
    }
}

#[repr(C)]
struct PartRecord<const BYTES: usize> {
    header: PartHeader,
    bytes: [u8; BYTES],
}

extern "C" fn send_part(index: u64, scratch: &mut &mut Scratch) -> u64 {
    let PythonWalk { walker, parts_sent, .. } = &mut scratch.python;
    let memory = &mut UserMemory(&mut scratch.window);
    let (address, bytes) = walker.part((index as usize).min(part::COUNT - 1), memory);
    let is_sent = if bytes < part::SHORT as u64 {
        send_object::<{ part::SHORT }>(walker, index, address, bytes)
    } else {
        send_object::<{ part::LONGEST }>(
            walker,
            index,
            address,
            bytes.min(part::LONGEST as u64 - 1),
        )
    };
    *parts_sent += u64::from(is_sent);
    (!is_sent).into()
}

#[inline(always)]
fn send_object<const ROOM: usize>(walker: &Walker, part: u64, address: u64, bytes: u64) -> bool {
    let Some(mut entry) = RING.reserve::<PartRecord<ROOM>>(0) else { return false };
    let record = entry.as_mut_ptr();
    let copy = |bytes: u64| {
        let bytes = (black_box(bytes) % ROOM as u64) as u32;
        let (kind, part, first_line) = (kind::PYTHON_CODE, part as u32, walker.first_line());
        // SAFETY: the reserved record has that much room, and the helper checks the address.
        unsafe {
            (*record).header =
                PartHeader { kind, part, identity: walker.identity, first_line, bytes };
            bpf_probe_read_user((&raw mut (*record).bytes).cast(), bytes, address as *const _) == 0
        }
    };
    // The size is generous, and may reach into a page that is not there.
    let to_last_page =
        (address.wrapping_add(bytes) & !(PAGE_BYTES as u64 - 1)).wrapping_sub(address);
    if copy(bytes) || (to_last_page < bytes && copy(to_last_page)) {
        entry.submit(BPF_RB_NO_WAKEUP.into());
        return true;
    }
    entry.discard(BPF_RB_NO_WAKEUP.into());
    false
}
