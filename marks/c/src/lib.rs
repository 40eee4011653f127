//! The functions of `rprof_marks.h`, which says what each asks of its caller.

#![expect(unsafe_code, reason = "a C interface")]

mod gpu;
mod property;

use std::ffi::{c_int, c_void};

use marks::interop::Text;
use marks::{AsyncSpan, Flags, Link, SWITCH, Switch, TagValue, flight};

/// A pointer, because a program's own copy of a shared library's variable would not be the one
/// whose semaphore the kernel raises.
#[unsafe(no_mangle)]
static rprof_switch_: &Switch = &SWITCH;

#[unsafe(no_mangle)]
extern "C" fn rprof_is_on_() -> c_int {
    marks::is_on().into()
}

#[unsafe(no_mangle)]
extern "C" fn rprof_set_enabled(is_enabled: c_int) {
    marks::set_enabled(is_enabled != 0);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rprof_begin_(name: *const u8, bytes: usize, flags: u32) {
    let name = match name.is_null() {
        true => &[],
        // SAFETY: the header's wrappers pass a name and its length.
        false => unsafe { std::slice::from_raw_parts(name, bytes) },
    };
    marks::begin_unchecked(name, Flags::from_bits(flags));
}

#[unsafe(no_mangle)]
extern "C" fn rprof_end_() {
    marks::end_unchecked();
}

#[unsafe(no_mangle)]
extern "C" fn rprof_end_named(name: Text) {
    if marks::is_on() {
        marks::end_named(name.bytes());
    }
}

#[unsafe(no_mangle)]
extern "C" fn rprof_instant_(name: Text) {
    marks::instant(name.bytes());
}

#[unsafe(no_mangle)]
extern "C" fn rprof_tag_(key: Text, text: Text) {
    marks::tag(key.bytes(), TagValue::Text(text.bytes()));
}

#[unsafe(no_mangle)]
extern "C" fn rprof_tag_int_(key: Text, number: i64) {
    marks::tag(key.bytes(), number);
}

#[unsafe(no_mangle)]
extern "C" fn rprof_link_out() -> u64 {
    marks::link_out().0
}

#[unsafe(no_mangle)]
extern "C" fn rprof_link_in(link: u64) {
    marks::link_in(Link(link));
}

#[unsafe(no_mangle)]
extern "C" fn rprof_frame(name: Text) {
    marks::frame(name.bytes());
}

#[unsafe(no_mangle)]
extern "C" fn rprof_log_(text: Text) {
    marks::log(text.bytes());
}

#[unsafe(no_mangle)]
extern "C" fn rprof_set_thread_name(name: Text) {
    marks::set_thread_name(name.bytes());
}

#[unsafe(no_mangle)]
extern "C" fn rprof_task_begin(name: Text) -> Option<Box<AsyncSpan>> {
    marks::is_on()
        .then(|| AsyncSpan::new(String::from_utf8_lossy(name.bytes()).into_owned()).into())
}

#[unsafe(no_mangle)]
extern "C" fn rprof_task_enter(task: Option<&AsyncSpan>) {
    std::mem::forget(task.map(AsyncSpan::enter));
}

#[unsafe(no_mangle)]
extern "C" fn rprof_task_exit(task: Option<&AsyncSpan>) {
    task.into_iter().for_each(AsyncSpan::exit);
}

#[unsafe(no_mangle)]
extern "C" fn rprof_task_end(task: Option<Box<AsyncSpan>>) {
    drop(task);
}

#[repr(C)]
struct Mark {
    time: u64,
    number: u64,
    name: *const u8,
    text: *const u8,
    tid: u32,
    generation: u32,
    kind: u32,
    flags: u32,
}

#[unsafe(no_mangle)]
extern "C" fn rprof_read(
    all_threads: c_int,
    visit: extern "C" fn(&Mark, *mut c_void),
    context: *mut c_void,
) {
    for mut mark in if all_threads != 0 { flight::read_all() } else { flight::read_thread() } {
        mark.name.push(0);
        mark.text.push(0);
        let flight::Mark { time, number, tid, generation, .. } = mark;
        let (name, text) = (mark.name.as_ptr(), mark.text.as_ptr());
        let (kind, flags) = (mark.kind as u32, mark.flags.into());
        visit(&Mark { time, number, name, text, tid, generation, kind, flags }, context);
    }
}

#[unsafe(no_mangle)]
extern "C" fn rprof_reset(all_threads: c_int) {
    if all_threads != 0 { flight::reset_all() } else { flight::reset_thread() }
}
