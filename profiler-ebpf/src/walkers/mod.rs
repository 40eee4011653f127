//! Adds the frames of runtimes to the current record.

pub mod hotspot;
pub mod managed;
mod memory;
mod python;
mod scripts;
pub mod v8;
mod words;

use profiler_common::arch::IS_ARM;
use profiler_common::walkers::perl::PerlFrames;
use profiler_common::walkers::php::PhpFrames;
use profiler_common::walkers::ruby::RubyFrames;
use profiler_common::walkers::{PERL, PHP, PYTHON, RUBY};

use crate::scratch::Scratch;
use crate::task::Task;

/// A walker whose bit the loader sets here costs the verifier nothing.
#[unsafe(no_mangle)]
static SKIPPED_WALKERS: u32 = 0;

#[inline(always)]
pub fn is_loaded(walker: u32) -> bool {
    // SAFETY: a static. Volatile, because the loader may replace it.
    let skipped = unsafe { core::ptr::read_volatile(&raw const SKIPPED_WALKERS) };
    (!IS_ARM || walker == PYTHON) && skipped & walker == 0
}

/// Notes in the record which side walk the process has, if any.
#[inline(never)]
pub fn choose_side_walk(task: Task, scratch: &mut Scratch) {
    find_interpreter(scratch.record.header.task.pid, scratch);
    // User space has not yet heard of a new child, which has its parent's interpreter.
    if u32::from(scratch.record.header.side_walker) | scratch.process.generation == 0 {
        find_interpreter(task.forked_from(), scratch);
    }
}

#[inline(never)]
fn find_interpreter(pid: u32, scratch: &mut Scratch) {
    let walkers = &mut scratch.walkers;
    scratch.record.header.side_walker = if is_loaded(PYTHON) && python::find(pid, walkers) {
        PYTHON
    } else if is_loaded(RUBY) && scripts::find::<RubyFrames>(pid, walkers) {
        RUBY
    } else if is_loaded(PHP) && scripts::find::<PhpFrames>(pid, walkers) {
        PHP
    } else if is_loaded(PERL) && scripts::find::<PerlFrames>(pid, walkers) {
        PERL
    } else {
        0
    } as u16;
}

/// Runs after the native walk.
#[inline(always)]
pub fn add_side_walk(task: Task, scratch: &mut Scratch) {
    match scratch.record.header.side_walker.into() {
        PYTHON if is_loaded(PYTHON) => python::walk(task, scratch),
        RUBY if is_loaded(RUBY) => scripts::walk::<RubyFrames>(task, scratch),
        PHP if is_loaded(PHP) => scripts::walk::<PhpFrames>(task, scratch),
        PERL if is_loaded(PERL) => scripts::walk::<PerlFrames>(task, scratch),
        _ => {}
    }
}
