//! Each thread's tree of open samples.

use std::cell::RefCell;
use std::ffi::{CString, c_void};
use std::mem::{ManuallyDrop, take};
use std::sync::LazyLock;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use rprof_marks::Flags;
use rprof_remotery::{Message, Sample, colour};

use crate::{Text, instance, names};

const LONGEST_THREAD_NAME: usize = 63;
/// Samples past these are counted in their parents' own time. Depth is a byte on the wire.
const MAX_DEPTH: usize = 256;
const MAX_RECORDS: usize = 1 << 18;

static THREADS_NAMED: AtomicU32 = AtomicU32::new(0);

thread_local! {
    /// Rust would drop the main thread's before `atexit` handlers run, so [`free_at_exit`] does it.
    static THREAD: ManuallyDrop<RefCell<Thread>> = ManuallyDrop::default();
}

#[derive(Default)]
struct Thread {
    name: Option<Vec<u8>>,
    /// The instance that the samples are for.
    origin: u64,
    /// The root first.
    records: Vec<Record>,
    /// Outermost first.
    open: Vec<usize>,
    /// Begins that made no record, and have not ended.
    ignored: u32,
}

#[derive(Default)]
struct Record {
    name: u32,
    start: u64,
    /// Of the calls that have ended.
    length: u64,
    /// The start of the call that has not.
    open_since: Option<u64>,
    calls: u32,
    recursion: u32,
    deepest_recursion: u32,
    sends_on_close: bool,
    first_child: Option<usize>,
    last_child: Option<usize>,
    next_sibling: Option<usize>,
}

/// A key's destructor runs when a thread ends, and not when the process does.
fn free_at_exit() {
    extern "C" fn free(_: *mut c_void) {
        THREAD.with(|thread| thread.try_borrow_mut().map(|mut it| take(&mut *it)).ok());
    }
    // SAFETY: the pointer is to a local, and the destructor is a safe function.
    static KEY: LazyLock<Option<libc::pthread_key_t>> = LazyLock::new(|| unsafe {
        let mut key = 0;
        (libc::pthread_key_create(&mut key, Some(free)) == 0).then_some(key)
    });
    if let Some(key) = *KEY {
        // SAFETY: the key exists, and its value is never followed.
        unsafe { libc::pthread_setspecific(key, std::ptr::dangling()) };
    }
}

/// Does nothing inside another call on the thread, as from an allocator.
fn with_thread(action: impl FnOnce(&mut Thread)) {
    THREAD.with(|thread| {
        let Ok(mut thread) = thread.try_borrow_mut() else { return };
        if thread.origin != instance::origin() {
            free_at_exit();
            *thread = Thread {
                name: thread.name.take(),
                origin: instance::origin(),
                ..Thread::default()
            };
        }
        action(&mut thread);
    });
}

pub fn thread_name() -> Vec<u8> {
    let mut name = Vec::new();
    with_thread(|thread| name = thread.name());
    name
}

pub extern "C" fn name_thread(name: Text) {
    let name = &name.bytes()[..name.bytes().len().min(LONGEST_THREAD_NAME)];
    with_thread(|thread| thread.name = Some(name.into()));
    rprof_marks::set_thread_name(name);
    let name = CString::new(name).unwrap_or_default();
    // SAFETY: it is a C string, of which the kernel takes 15 bytes.
    unsafe { libc::prctl(libc::PR_SET_NAME, name.as_ptr()) };
}

pub extern "C" fn begin(name: Text, flags: u32, cache: Option<&AtomicU32>) {
    with_thread(|thread| {
        let hash = cache.map(|it| it.load(Relaxed)).filter(|&it| it != 0).unwrap_or_else(|| {
            let hash = names::register(name.bytes());
            cache.iter().for_each(|cache| cache.store(hash, Relaxed));
            hash
        });
        let flags = Flags::from_bits(flags);
        if rprof_marks::is_on() {
            rprof_marks::begin_with(names::text_of(hash).unwrap_or(c"null").to_bytes(), flags);
        }
        thread.begin(hash, flags, instance::micros());
    });
}

pub extern "C" fn end() {
    with_thread(|thread| {
        if !thread.open.is_empty() {
            rprof_marks::end();
            thread.end(instance::micros());
        }
    });
}

impl Thread {
    fn children(&self, parent: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(self.records[parent].first_child, |&it| self.records[it].next_sibling)
    }

    fn begin(&mut self, name: u32, flags: Flags, now: u64) {
        if flags.contains(Flags::ROOT) && !self.open.is_empty() {
            instance::send(&Message::Log(
                b"A root sample began inside others, which end here".into(),
            ));
            while !self.open.is_empty() {
                self.end(now);
            }
        }
        let parent = self.open.last().copied();
        let is_named = |&it: &usize| self.records[it].name == name;
        let namesake = parent
            .filter(|_| flags.contains(Flags::AGGREGATE))
            .and_then(|it| self.children(it).find(is_named));
        let reentered = parent.filter(|it| flags.contains(Flags::RECURSIVE) && is_named(it));
        if self.ignored > 0 {
            self.ignored += 1;
        } else if let Some(index) = namesake {
            let record = &mut self.records[index];
            (record.calls, record.open_since) = (record.calls.saturating_add(1), Some(now));
            record.sends_on_close = false;
            self.open.push(index);
        } else if let Some(index) = reentered {
            let record = &mut self.records[index];
            (record.calls, record.recursion) =
                (record.calls.saturating_add(1), record.recursion + 1);
            record.deepest_recursion = record.deepest_recursion.max(record.recursion);
        } else if self.open.len() == MAX_DEPTH || self.records.len() == MAX_RECORDS {
            self.ignored = 1;
        } else {
            let (index, sends_on_close) =
                (self.records.len(), flags.contains(Flags::SEND_ON_CLOSE));
            let (start, open_since) = (now, Some(now));
            self.records.push(Record {
                name,
                start,
                open_since,
                calls: 1,
                sends_on_close,
                ..Record::default()
            });
            self.open.push(index);
            let Some(parent) = parent else { return };
            match self.records[parent].last_child.replace(index) {
                Some(elder) => self.records[elder].next_sibling = Some(index),
                None => self.records[parent].first_child = Some(index),
            }
        }
    }

    fn end(&mut self, now: u64) {
        let Some(&index) = self.open.last() else { return };
        let record = &mut self.records[index];
        if self.ignored > 0 {
            self.ignored -= 1;
        } else if record.recursion > 0 {
            record.recursion -= 1;
        } else {
            (record.length, record.open_since) = (record.length_at(now), None);
            self.open.pop();
            if record.sends_on_close || self.open.is_empty() {
                self.send(now);
            }
            if self.open.is_empty() {
                self.records.clear();
            }
        }
    }

    fn name(&mut self) -> Vec<u8> {
        let numbered = || format!("Thread{:X}", THREADS_NAMED.fetch_add(1, Relaxed)).into_bytes();
        self.name.get_or_insert_with(numbered).clone()
    }

    fn send(&mut self, now: u64) {
        let mut samples = Vec::with_capacity(self.records.len());
        self.flatten(0, 0, now, &mut samples);
        let thread = self.name();
        instance::send(&Message::Tree { thread, is_partial: !self.open.is_empty(), samples });
    }

    fn flatten(&self, index: usize, depth: u8, now: u64, samples: &mut Vec<Sample>) {
        let (record, length) = (&self.records[index], self.records[index].length_at(now));
        let inside: u64 = self.children(index).map(|it| self.records[it].length_at(now)).sum();
        samples.push(Sample {
            name: record.name,
            colour: colour(record.name),
            depth,
            start: record.start as f64,
            length: length as f64,
            own_length: length.saturating_sub(inside) as f64,
            gpu_issue_time: 0.0,
            calls: record.calls,
            recursion: record.deepest_recursion,
        });
        self.children(index).for_each(|child| self.flatten(child, depth + 1, now, samples));
    }
}

impl Record {
    fn length_at(&self, now: u64) -> u64 {
        self.length + self.open_since.map_or(0, |since| now.saturating_sub(since))
    }
}
