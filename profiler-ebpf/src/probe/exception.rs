//! Reads what is being thrown, as the Itanium C++ ABI lays it out. A type's name and bases are sent
//! from here, because an uncaught exception ends the process before user space could look.

use core::ffi::c_void;

use aya_ebpf::helpers::generated::bpf_loop;
use profiler_common::probes::{MAX_TYPES, raised};

use super::{PROBE_SEEN, Thread, text, word_at};
use crate::task::Task;

/// How far before the `_Unwind_Exception` the type lies, in libstdc++ and libc++abi alike.
const TYPE: u64 = 80;
const HANDLER_COUNT: u64 = 40;
/// How far before the thrown object its type lies.
const TYPE_OF_OBJECT: u64 = 112;
/// The offset past `N10__cxxabiv1` in the name of a `type_info`'s class, which tells its kind.
const KIND: u64 = 13;
const ONE_BASE: u64 = u64::from_le_bytes(*b"20__si_c");
const SEVERAL_BASES: u64 = u64::from_le_bytes(*b"21__vmi_");

/// Exception classes. Rust has written its own in both byte orders.
const GNU: u64 = u64::from_be_bytes(*b"GNUCC++\0");
const LLVM: u64 = u64::from_be_bytes(*b"CLNGC++\0");
const RUST: u64 = u64::from_be_bytes(*b"MOZ\0RUST");

#[inline(always)]
pub fn read(mut thread: &mut Thread, exception: u64) {
    let (what, type_info) = classify(exception);
    (thread.record.arguments[0], thread.record.arguments[1]) = (what, type_info);
    if type_info == 0 {
        return;
    }
    let key = [Task::current().image(), word_at(type_info.wrapping_add(8)), type_info];
    if PROBE_SEEN.get_ptr(key).is_some() {
        return;
    }
    (thread.types[0], thread.type_count) = (type_info, 1);
    // SAFETY: the callback takes the context as the type that it has here.
    unsafe { bpf_loop(MAX_TYPES as u32, visit_type as *mut c_void, (&raw mut thread).cast(), 0) };
    if thread.is_incomplete == 0 {
        let _ = PROBE_SEEN.insert(key, 1, 0);
    }
}

/// One of [`raised`], and the `type_info` if there is one.
#[inline(always)]
fn classify(exception: u64) -> (u64, u64) {
    let back = |bytes: u64| word_at(exception.wrapping_sub(bytes));
    let class = word_at(exception);
    match class {
        _ if class == RUST || class == RUST.swap_bytes() => (raised::PANIC, 0),
        // A rethrow negates the count of the handlers that hold the exception.
        GNU | LLVM if (back(HANDLER_COUNT) as i32) < 0 => (raised::RETHROW, back(TYPE)),
        GNU | LLVM => (raised::THROW, back(TYPE)),
        // `std::rethrow_exception` raises a stand-in, which points to the object.
        _ if class == GNU + 1 => {
            (raised::RETHROW, word_at(back(TYPE).wrapping_sub(TYPE_OF_OBJECT)))
        }
        _ if class == LLVM + 1 => (raised::RETHROW, back(TYPE)),
        _ => (raised::FOREIGN, 0),
    }
}

/// Returns 1 to end the loop.
extern "C" fn visit_type(position: u64, thread: &mut &mut Thread) -> u64 {
    if position >= thread.type_count {
        return 1;
    }
    let type_info = thread.types[position as usize % MAX_TYPES];
    let field = |offset: u64| word_at(type_info.wrapping_add(offset));
    text::send(thread, position, field(8), true);

    let own_type = word_at(field(0).wrapping_sub(8));
    let kind = word_at(word_at(own_type.wrapping_add(8)).wrapping_add(KIND));
    let count = match kind {
        ONE_BASE => {
            thread.bases = type_info.wrapping_add(16);
            1
        }
        SEVERAL_BASES => {
            thread.bases = type_info.wrapping_add(24);
            (field(16) >> 32).min(MAX_TYPES as u64)
        }
        _ => return 0,
    };
    // SAFETY: the callback takes the context as the type that it has here.
    unsafe { bpf_loop(count as u32, add_base as *mut c_void, (&raw mut *thread).cast(), 0) };
    0
}

extern "C" fn add_base(position: u64, thread: &mut &mut Thread) -> u64 {
    if thread.type_count >= MAX_TYPES as u64 {
        return 1;
    }
    let base = word_at(thread.bases.wrapping_add(16 * position));
    thread.types[core::hint::black_box(thread.type_count) as usize % MAX_TYPES] = base;
    thread.type_count += 1;
    0
}
