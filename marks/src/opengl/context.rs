//! The queries of one context. Contexts do not share them, even those that share other objects.

use std::cell::RefCell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex};

use super::driver::Driver;
use super::handle::Handle;
use crate::gpu::queries::{SLOTS, Timer, Tree, worker};
use crate::interop::{lock, now};
use crate::wire::gpu::WorkKind;

/// Asking about a query whose commands are still with the driver makes it flush them in mid-frame.
const LEAST_AGE: u64 = 50_000_000;
const POLL_INTERVAL: u64 = 10_000_000;
/// Nothing says when a context is destroyed, so the oldest is forgotten.
const MAX_CONTEXTS: usize = 64;
const QUERIES_AT_ONCE: usize = 64;

static CONTEXTS: Mutex<Vec<Arc<Context>>> = Mutex::new(Vec::new());

thread_local! {
    static LATEST: RefCell<Option<Arc<Context>>> = const { RefCell::new(None) };
}

pub struct Context {
    handle: Handle,
    driver: Driver,
    timer: Arc<Timer>,
    /// The driver's name for each query, or 0 before it is needed.
    names: Box<[AtomicU32]>,
    /// A query that a new context with the same handle would not have.
    witness: u32,
    next_poll: AtomicU64,
    is_bound: AtomicBool,
}

impl AsRef<Timer> for Context {
    fn as_ref(&self) -> &Timer {
        &self.timer
    }
}

impl Context {
    /// The thread's current context. One of which `is_in_use` holds cannot have been replaced.
    pub fn current(is_in_use: impl Fn(&Arc<Self>) -> bool) -> Result<Arc<Self>, &'static str> {
        let known = Self::with_current_handle().filter(|it| is_in_use(it) || it.is_alive());
        known.map_or_else(Self::bind, Ok)
    }

    /// The thread's current context, if it has had a span.
    pub fn known() -> Option<Arc<Self>> {
        Self::with_current_handle().filter(|it| it.is_alive())
    }

    fn with_current_handle() -> Option<Arc<Self>> {
        let find = |latest: &RefCell<Option<Arc<Self>>>| {
            let latest = &mut *latest.borrow_mut();
            if !latest.as_ref().is_some_and(|it| it.is_current()) {
                *latest = lock(&CONTEXTS).iter().rfind(|it| it.is_current()).cloned();
            }
            latest.clone()
        };
        LATEST.try_with(find).ok()?
    }

    fn bind() -> Result<Arc<Self>, &'static str> {
        let handle = Handle::current().ok_or("no context of EGL or GLX is current")?;
        let driver = Driver::of(&handle)?;
        let names = Box::from_iter((0..2 * SLOTS).map(|_| AtomicU32::new(0)));
        let (timer, is_bound) = (Timer::new(WorkKind::OpenGlSpan), true.into());
        let mut context =
            Self { handle, driver, timer, names, witness: 0, next_poll: 0.into(), is_bound };
        // The last of a batch, which a young context is least likely to have used for itself.
        context.witness = context.name(QUERIES_AT_ONCE as u32 - 1);
        context.driver.write_timestamp(context.witness);

        let context = Arc::new(context);
        let oldest =
            Some(lock(&CONTEXTS)).filter(|it| it.len() == MAX_CONTEXTS).map(|mut it| it.remove(0));
        oldest.inspect(|it| it.forget());
        lock(&CONTEXTS).push(Arc::clone(&context));
        Ok(context)
    }

    pub fn is_current(&self) -> bool {
        self.is_bound.load(Relaxed) && self.handle.is_current()
    }

    /// Forgets the context if it has been destroyed, and another has its handle.
    fn is_alive(&self) -> bool {
        let is_alive = self.driver.is_query(self.witness);
        if !is_alive {
            self.forget();
        }
        is_alive
    }

    fn forget(&self) {
        self.is_bound.store(false, Relaxed);
        lock(&CONTEXTS).retain(|it| it.is_bound.load(Relaxed));
        self.timer.give_up();
    }

    fn name(&self, query: u32) -> u32 {
        let query = query as usize;
        if self.names[query].load(Relaxed) == 0 {
            let new = self.driver.generate::<QUERIES_AT_ONCE>();
            let batch = &self.names[query - query % QUERIES_AT_ONCE..];
            batch.iter().zip(new).for_each(|(name, new)| name.store(new, Relaxed));
        }
        self.names[query].load(Relaxed)
    }

    pub fn write(&self, query: u32) {
        self.driver.write_timestamp(self.name(query));
    }

    pub fn collect_if_due(&self) {
        let now = now();
        if now >= self.next_poll.load(Relaxed) {
            self.next_poll.store(now + POLL_INTERVAL, Relaxed);
            let is_short = lock(&self.timer.pool).is_half_full();
            self.collect(if is_short { 0 } else { LEAST_AGE });
        }
    }

    /// The GPU takes a context's commands in order, so this stops at the first unfinished tree.
    pub fn collect(&self, least_age: u64) {
        let (now, mut finished, mut pool) = (now(), Vec::new(), lock(&self.timer.pool));
        let is_due = |tree: &Tree| tree.age(now) >= least_age;
        if !pool.ended.front().is_some_and(is_due) {
            return;
        }
        self.driver.reading(|| {
            while let Some(tree) = pool.ended.pop_front_if(|it| is_due(it) && self.read(it)) {
                finished.push(tree);
            }
        });
        drop(pool);
        if !finished.is_empty() {
            self.timer.calibrate(|| (1.0, self.driver.bits), || Some(self.driver.time()));
            let timer = Arc::clone(&self.timer);
            worker::run(move || {
                timer.report(&finished);
                timer.free(finished.iter().flat_map(Tree::slots));
            });
        }
    }

    fn read(&self, tree: &mut Tree) -> bool {
        let result = |query| self.driver.result(self.name(query));
        for span in tree.spans.iter_mut().filter(|it| it.has_end && it.ticks.is_none()) {
            span.ticks =
                result(2 * span.slot + 1).and_then(|end| Some([result(2 * span.slot)?, end]));
            if span.ticks.is_none() {
                break;
            }
        }
        tree.is_read()
    }

    pub fn unbind(&self) {
        if !lock(&self.timer.pool).ended.is_empty() {
            self.driver.finish();
            self.collect(0);
        }
        worker::flush();
        self.forget();
        let names = self.names.iter().map(|it| it.load(Relaxed)).filter(|&it| it != 0);
        self.driver.delete(&Vec::from_iter(names));
    }
}
