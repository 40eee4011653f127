//! Writes a thread's records to its ring and its probe.

use std::cell::{Cell, RefCell};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, compiler_fence};

use super::clock::{Clock, Machine};
use super::system::{self, KeepErrno};
use super::{handshake, probe, process, switch};
use crate::wire::layout::{Shared, state};
use crate::wire::record::{Op, Record, cut};
use crate::wire::ring::Writer;

const MAX_NAME_BYTES: usize = 64;
const RETRY_NANOS: u64 = 1_000_000_000;
/// Equal to no state of the shared file.
const STALE: u64 = u64::MAX;

thread_local! {
    /// Borrowed during a mark, which is how a signal handler knows that it has interrupted one.
    static THREAD: RefCell<Thread> = const { RefCell::new(Thread::NEW) };
    static HAS_FORKED_IN_MARK: Cell<bool> = const { Cell::new(false) };
}

struct Thread {
    ring: Option<Ring>,
    clock: Clock,
    /// The states under which the ring and the probe last got a context.
    ring_state: u64,
    probe_state: u64,
    probe_sequence: u64,
    /// When to look for a ring again, after finding none.
    retry_at: u64,
    name: [u8; MAX_NAME_BYTES],
    name_bytes: usize,
}

struct Ring {
    writer: Writer<'static>,
    sequence: &'static AtomicU64,
    slot: usize,
    tid: u32,
}

impl Ring {
    #[inline(always)]
    fn append(&mut self, record: &Record, time: u64) {
        // A copy stays in registers, where stores to the ring cannot be taken to change it.
        let mut writer = self.writer;
        record.encode(time, |word| writer.put(word));
        writer.publish();
        self.writer.catch_up(&writer);
        if record.op != Op::Context {
            self.sequence.store(self.sequence.load(Relaxed).wrapping_add(1), Relaxed);
        }
    }
}

/// `None` inside a mark.
#[inline(always)]
#[expect(unsafe_code, reason = "`LocalKey::with` is not inlined around a large closure")]
fn with_thread<T>(action: impl FnOnce(&mut Thread) -> T) -> Option<T> {
    const { assert!(!std::mem::needs_drop::<Thread>()) };
    // SAFETY: it has no destructor, so it lasts as long as this thread.
    let mut thread = unsafe { &*THREAD.with(std::ptr::from_ref) }.try_borrow_mut().ok()?;
    compiler_fence(SeqCst);
    let result = action(&mut thread);
    compiler_fence(SeqCst);
    Some(result)
}

#[inline(always)]
pub fn write(record: Record) {
    let written = with_thread(
        #[inline(always)]
        |thread| match &mut thread.ring {
            Some(ring)
                if thread.ring_state == switch::state()
                    && ring.writer.has_room(record.words())
                    && !switch::is_traced() =>
            {
                let time = match record.op {
                    Op::Begin | Op::End => thread.clock.estimate(&Machine),
                    _ => thread.clock.read(&Machine),
                };
                ring.append(&record, time);
            }
            _ => thread.write_slowly(&{ record }),
        },
    );
    if written.is_none() {
        process::count_dropped();
    }
}

/// For all but begins and ends, which have their own copies of [`write`].
#[inline(never)]
pub fn emit(record: &Record) {
    write(*record);
}

pub fn ensure_started() {
    if switch::state() & switch::UNSTARTED != 0 {
        with_thread(|_| process::start());
    }
}

pub fn set_name(name: &[u8]) {
    with_thread(|thread| {
        let name = cut(name, MAX_NAME_BYTES);
        thread.name[..name.len()].copy_from_slice(name);
        (thread.name_bytes, thread.ring_state, thread.probe_state) = (name.len(), STALE, STALE);
        thread.write_slowly(&Record::new(Op::Context, &[]));
    });
}

/// The thread's ring and its tid, if it has written to one.
pub fn own_ring() -> Option<(usize, u32)> {
    with_thread(|thread| thread.ring.as_ref().map(|ring| (ring.slot, ring.tid)))?
}

/// Returns false if that has to wait, because the thread is inside a mark.
pub fn forget_ring() -> bool {
    let is_done = with_thread(Thread::forget_ring).is_some();
    HAS_FORKED_IN_MARK.set(!is_done);
    is_done
}

impl Thread {
    const NEW: Self = Self {
        ring: None,
        clock: Clock::NEW,
        ring_state: STALE,
        probe_state: STALE,
        probe_sequence: 0,
        retry_at: 0,
        name: [0; _],
        name_bytes: 0,
    };

    fn forget_ring(&mut self) {
        *self = Self { name: self.name, name_bytes: self.name_bytes, ..Self::NEW };
    }

    /// A context as `record` asks only that the thread's own be brought up to date.
    #[cold]
    #[inline(never)]
    fn write_slowly(&mut self, record: &Record) {
        if HAS_FORKED_IN_MARK.take() {
            self.forget_ring();
        }
        if switch::state() & switch::UNSTARTED != 0 {
            process::start();
        }
        let state = switch::state();
        if state & state::SWITCHES != 0
            && let Some(shared) = process::shared()
            && self.write_to_ring(record, state, shared).is_none()
            && record.op != Op::Context
        {
            process::count_dropped();
        }
        if switch::is_traced() {
            if std::mem::replace(&mut self.probe_state, state) != state && self.name_bytes > 0 {
                self.fire_context();
            }
            if record.op != Op::Context {
                probe::fire(record, self.probe_sequence);
                self.probe_sequence += 1;
            }
        }
    }

    #[inline(never)]
    fn fire_context(&self) {
        probe::fire(&Record::new(Op::Context, &self.name[..self.name_bytes]), self.probe_sequence);
    }

    #[inline(never)]
    fn write_to_ring(
        &mut self,
        record: &Record,
        state: u64,
        shared: &'static Shared,
    ) -> Option<()> {
        let _errno = KeepErrno::new();
        if self.ring.is_none() && system::now() >= self.retry_at {
            self.ring = claim(shared);
            self.retry_at = system::now() + RETRY_NANOS;
        }
        let time = self.clock.read(&Machine);
        let has_recorders = state & (state::RECORDERS | state::UNANSWERED) != 0;
        if has_recorders && time > shared.header.lease.load(Relaxed) {
            handshake::dismiss_dead_recorders(&shared.header, process::file(), time);
        }

        let ring = self.ring.as_mut()?;
        if self.ring_state != state || !ring.writer.has_room(record.words()) {
            let generation = state >> state::GENERATION_SHIFT;
            let context = Record::new(Op::Context, &self.name[..self.name_bytes]).with_operands([
                ring.tid.into(),
                generation,
                ring.sequence.load(Relaxed),
            ]);
            if !ring.writer.has_room(context.words() + record.words()) {
                ring.writer.begin_block();
            }
            ring.append(&context, time);
            self.ring_state = state;
        }
        if record.op != Op::Context {
            ring.append(record, time);
        }
        Some(())
    }
}

fn claim(shared: &'static Shared) -> Option<Ring> {
    let tid = system::thread_id();
    let slot = process::claim_ring(shared, tid)?;
    let entry = &shared.directory[slot];
    let writer = Writer::new(process::ring(slot)?, &entry.head);
    Some(Ring { writer, sequence: &entry.sequence, slot, tid })
}
