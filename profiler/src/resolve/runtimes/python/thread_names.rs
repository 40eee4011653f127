//! The names of `threading.Thread`s. The kernel is not told them before 3.14, and then keeps 15 bytes.
//!
//! They are read from `threading._active`, where each thread's object has its name and its tid.

use profiler_common::walkers::python::Interpreter;
use rustc_hash::FxHashMap;

use super::objects::{Memo, ObjectLayout, Objects};
use crate::model::{Nanos, Pid};
use crate::resolve::host::Host;
use crate::resolve::runtimes::looks::Looks;

/// After each period the objects are looked for afresh.
const PERIOD: Nanos = Nanos::from_millis(10_000);
const READS_PER_PERIOD: u32 = 100_000;
const MOST_INTERPRETERS: usize = 64;

/// Finds the names of one process's Python threads.
#[derive(Default)]
pub struct ThreadNames {
    looks: Looks,
    found: Found,
    memo: Memo,
    period_end: Nanos,
}

#[derive(Default)]
struct Found {
    /// The address of `threading._active`.
    active: Option<u64>,
    /// The address of each thread's object, by its tid in the process's own pid namespace.
    threads: FxHashMap<u32, u64>,
}

impl ThreadNames {
    /// Returns the thread's name, or `None` if it is not found or it is too soon to look again.
    pub fn look(
        &mut self,
        host: &dyn Host,
        tid: Pid,
        time: Nanos,
        interpreter: &Interpreter,
        layout: ObjectLayout,
    ) -> Option<String> {
        if time >= self.period_end {
            (self.found, self.period_end) = (Found::default(), time + PERIOD);
            self.memo.reads_left = READS_PER_PERIOD;
        }
        if self.memo.reads_left == 0 || !self.looks.is_due(tid, time) {
            return None;
        }

        let (own_tid, memory) = (host.innermost_id(tid)?, host.memory(tid)?);
        let objects =
            &mut Objects { memory, strings: &interpreter.layout, layout, memo: &mut self.memo };
        self.found.name_of(own_tid, objects).or_else(|| {
            self.found.add_new_threads(interpreter, objects);
            self.found.name_of(own_tid, objects)
        })
    }
}

impl Found {
    fn name_of(&self, tid: u32, objects: &mut Objects) -> Option<String> {
        let thread = *self.threads.get(&tid)?;
        let (_, name) = tid_and_name(thread, objects)?;
        let text = objects.string(name)?;
        // The object is read again, as it may have been freed or given another name meanwhile.
        (tid_and_name(thread, objects)? == (tid, name)).then_some(text)
    }

    fn add_new_threads(&mut self, interpreter: &Interpreter, objects: &mut Objects) -> Option<()> {
        self.active = self.active.or_else(|| {
            let main = main_interpreter(interpreter, objects)?;
            objects.global(main, "threading", "_active")
        });
        // The newest are last, so all that come before a known one are known too.
        for (_, thread) in objects.entries(self.active?)?.into_iter().rev() {
            if let Some((tid, _)) = tid_and_name(thread, objects)
                && self.threads.insert(tid, thread) == Some(thread)
            {
                break;
            }
        }
        Some(())
    }
}

/// Finds the main interpreter, which is the last in the list.
fn main_interpreter(
    Interpreter { runtime, layout }: &Interpreter,
    objects: &mut Objects,
) -> Option<u64> {
    let first = objects.field(*runtime, layout.runtime_interpreters.into());
    let next = |&it: &u64| objects.field(it, layout.interpreter_next.into()).filter(|&it| it != 0);
    std::iter::successors(first, next).take(MOST_INTERPRETERS).last()
}

/// Returns a thread object's tid, and the address of the string that is its name.
fn tid_and_name(thread: u64, objects: &mut Objects) -> Option<(u32, u64)> {
    let attributes = objects.attributes(thread)?;
    let tid = objects.find(&attributes, "_native_id")?;
    Some((objects.small_integer(tid)?, objects.find(&attributes, "_name")?))
}

/// Whether Python made the name up, as in `Thread-3 (work)`.
pub fn is_default(name: &str) -> bool {
    let number = name.strip_prefix("Thread-").or_else(|| name.strip_prefix("Dummy-"));
    number.is_some_and(|it| it.starts_with(|first: char| first.is_ascii_digit()))
}
