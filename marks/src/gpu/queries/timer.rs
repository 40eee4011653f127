//! The slots of one context or queue, and the trees that hold them.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, Once, Weak};

use super::clock::Calibration;
use super::nesting::{self, Latest};
use super::{LISTENER, worker};
use crate::gpu::write_tree;
use crate::interop::{lock, now};
use crate::wire::gpu::{GpuRecord, WorkKind};

/// How many spans may wait at once. Further ones are counted as lost.
pub const SLOTS: u32 = 1 << 14;

static TIMERS: Mutex<Vec<Weak<Timer>>> = Mutex::new(Vec::new());
/// The process that the timers belong to.
static OWNER: AtomicU32 = AtomicU32::new(0);

pub struct Pending {
    /// In the tree's names.
    pub name: Range<usize>,
    pub outer: Option<usize>,
    pub issued: u64,
    /// Its queries are number `2 * slot` and the next.
    pub slot: u32,
    /// Whether the second query was issued.
    pub has_end: bool,
    /// Once they have been read.
    pub ticks: Option<[u64; 2]>,
}

#[derive(Default)]
pub struct Tree {
    pub thread: u32,
    pub thread_name: Vec<u8>,
    /// In the order in which they began. There is at least one.
    pub spans: Vec<Pending>,
    pub names: Vec<u8>,
    /// The value of Vulkan's semaphore that says the GPU has passed it, or 0 before there is one.
    #[cfg(feature = "vulkan")]
    pub signal: u64,
}

impl Tree {
    pub fn age(&self, now: u64) -> u64 {
        self.spans.last().map_or(0, |it| now.saturating_sub(it.issued))
    }

    pub fn is_read(&self) -> bool {
        self.spans.iter().all(|it| it.ticks.is_some() || !it.has_end)
    }

    pub fn slots(&self) -> impl Iterator<Item = u32> {
        self.spans.iter().map(|it| it.slot)
    }
}

#[derive(Default)]
pub struct Pool {
    free: VecDeque<u32>,
    /// Slots from this one on have never been taken.
    unused: u32,
    /// Trees whose outermost span has ended, oldest first.
    pub ended: VecDeque<Tree>,
    /// How many spans found no slot, and when the first did.
    refused: Option<(u64, u64)>,
}

impl Pool {
    pub fn is_half_full(&self) -> bool {
        self.unused - self.free.len() as u32 > SLOTS / 2
    }
}

pub struct Timer {
    pub kind: WorkKind,
    /// From 1, in the process.
    pub number: u32,
    pub pool: Mutex<Pool>,
    calibration: Mutex<Option<Calibration>>,
    latest: Mutex<Option<Latest>>,
}

impl Timer {
    pub fn new(kind: WorkKind) -> Arc<Self> {
        static MADE: AtomicU32 = AtomicU32::new(0);
        static AT_EXIT: Once = Once::new();
        extern "C" fn at_exit() {
            finish();
        }
        // SAFETY: the function is safe. The driver's own handlers, which are older, run after it.
        AT_EXIT.call_once(|| _ = unsafe { libc::atexit(at_exit) });
        OWNER.store(std::process::id(), Relaxed);

        let (pool, calibration, latest) = Default::default();
        let number = MADE.fetch_add(1, Relaxed) + 1;
        let timer = Arc::new(Self { kind, number, pool, calibration, latest });
        let mut timers = lock(&TIMERS);
        timers.retain(|it| it.strong_count() > 0);
        timers.push(Arc::downgrade(&timer));
        timer
    }

    pub(super) fn take_slot(&self, now: u64) -> Option<u32> {
        let pool = &mut *lock(&self.pool);
        // OpenGL's queries cost memory one by one. Vulkan's are read fastest in long runs.
        let prefers_unused = self.kind == WorkKind::VulkanSpan || pool.free.is_empty();
        if prefers_unused && pool.unused < SLOTS {
            pool.unused += 1;
            return Some(pool.unused - 1);
        }
        let slot = pool.free.pop_front();
        if slot.is_none() {
            pool.refused.get_or_insert((0, now)).0 += 1;
        }
        slot
    }

    pub fn free(&self, slots: impl Iterator<Item = u32>) {
        let mut slots = Vec::from_iter(slots);
        slots.sort_unstable();
        lock(&self.pool).free.extend(slots);
    }

    /// Reads the GPU's clock unless that was done lately. `counter` gives its period and its bits.
    pub fn calibrate(&self, counter: impl FnOnce() -> (f64, u32), read: impl Fn() -> Option<u64>) {
        let mut known = lock(&self.calibration);
        if !known.is_some_and(|it| it.is_fresh(now())) {
            *known = Calibration::measure(counter(), now, read);
        }
    }

    /// Reports the spans whose timestamps have been read, and counts the others as lost.
    pub fn report(&self, trees: &[Tree]) {
        let (clock, now, mut latest) = (*lock(&self.calibration), now(), lock(&self.latest));
        let mut roots = Vec::new();
        for tree in trees {
            let mut spans =
                clock.map_or(Vec::new(), |it| nesting::settle(tree, &it, now, &mut latest));
            while let Some(root) = spans.iter().rposition(|it| it.depth == 0) {
                roots.push((tree, spans.split_off(root)));
            }
        }
        let begun: usize = trees.iter().map(|it| it.spans.len()).sum();
        let timed: usize = roots.iter().map(|it| it.1.len()).sum();
        roots.sort_by_key(|(_, spans)| (spans[0].start, Reverse(spans[0].end)));
        roots.dedup_by(|inner, outer| nesting::graft(&mut inner.1, &mut outer.1));
        for (tree, spans) in roots {
            if crate::is_on() {
                write_tree(self.record(self.kind, tree), &spans);
            }
            LISTENER.get().inspect(|it| (it.tree)(self.kind, &tree.thread_name, &spans));
        }
        self.lose((begun - timed) as u64, [0; 2]);
        let refused = lock(&self.pool).refused.take();
        refused.inspect(|&(count, since)| self.lose(count, [since, now]));
    }

    /// A tree is known by its first slot, which is not free again until it has been reported.
    pub(super) fn record(&self, kind: WorkKind, tree: &Tree) -> GpuRecord<'static> {
        let mut record = GpuRecord::new(kind, &[], [0; 2]);
        (record.correlation, record.device, record.stream) =
            (tree.spans[0].slot, self.number, tree.thread);
        record
    }

    /// During `times` the GPU may have been busy with them.
    fn lose(&self, count: u64, times: [u64; 2]) {
        if count > 0 {
            let mut record = GpuRecord::lost(count);
            record.times = times;
            record.write();
            LISTENER.get().inspect(|it| (it.lost)(self.kind, count));
        }
    }

    /// Counts what still waits as lost. Its slots stay taken, as the GPU may yet write to them.
    pub fn give_up(&self) {
        let trees = Vec::from(std::mem::take(&mut lock(&self.pool).ended));
        self.report(&trees);
    }
}

/// Delivers what has been read, and gives up on the rest. It calls no driver, as any may be gone.
pub fn finish() {
    if OWNER.load(Relaxed) == std::process::id() {
        worker::flush();
        let timers = Vec::from_iter(lock(&TIMERS).iter().filter_map(Weak::upgrade));
        timers.iter().for_each(|it| it.give_up());
    }
}
