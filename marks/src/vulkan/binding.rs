//! The query pool of one queue.
//!
//! A query is read and reset only once a timeline semaphore says that the GPU has passed it, as
//! Vulkan's rules for a reset demand. The worker thread does that, because lavapipe waits for the
//! whole device in every read.

use std::ptr::null;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use ash::vk::{self, Handle as _};

use super::functions::Functions;
use super::{Error, Handle};
use crate::gpu::queries::{SLOTS, Timer, Tree, worker};
use crate::interop::{lock, now};
use crate::wire::gpu::WorkKind;

/// A command buffer that has not been submitted after this long is taken to have been discarded.
const PATIENCE: u64 = 5_000_000_000;
/// A signal costs far more than a span, so very short frames share one.
const COLLECT_INTERVAL: u64 = 10_000_000;

pub struct Binding {
    functions: Functions,
    physical_device: vk::PhysicalDevice,
    device: vk::Device,
    queue: vk::Queue,
    pool: vk::QueryPool,
    semaphore: vk::Semaphore,
    bits: u32,
    timer: Arc<Timer>,
    is_bound: AtomicBool,
    /// The last value that the semaphore was asked to take, and when to collect again.
    signals: Mutex<(u64, u64)>,
    /// The trees that the GPU has passed, on their way to the worker.
    passed: Mutex<Vec<Tree>>,
    /// The slots of discarded command buffers. They are reused last, in case one is submitted after
    /// all. Whoever reads or destroys the pool holds this lock.
    discarded: Mutex<Vec<u32>>,
}

impl AsRef<Timer> for Binding {
    fn as_ref(&self) -> &Timer {
        &self.timer
    }
}

/// The first query and the number of queries, for each run of the sorted slots.
fn runs(slots: &[u32]) -> impl Iterator<Item = (u32, u32)> {
    slots.chunk_by(|a, b| a + 1 == *b).map(|run| (2 * run[0], 2 * run.len() as u32))
}

fn sorted_slots(trees: &[Tree]) -> Vec<u32> {
    let mut slots = Vec::from_iter(trees.iter().flat_map(Tree::slots));
    slots.sort_unstable();
    slots
}

impl Binding {
    pub unsafe fn new(
        handles: [Handle; 3],
        functions: Functions,
        bits: u32,
    ) -> Result<Arc<Self>, Error> {
        if handles.iter().any(|it| it.is_null()) {
            return Err(Error(c"a handle is null"));
        }
        let [physical_device, device, queue] = handles.map(|it| it as u64);
        let (device, mut pool, mut semaphore) =
            (vk::Device::from_raw(device), vk::QueryPool::null(), vk::Semaphore::null());
        let of_pool = vk::QueryPoolCreateInfo::default()
            .query_type(vk::QueryType::TIMESTAMP)
            .query_count(2 * SLOTS);
        let mut timeline =
            vk::SemaphoreTypeCreateInfo::default().semaphore_type(vk::SemaphoreType::TIMELINE);
        let of_semaphore = vk::SemaphoreCreateInfo::default().push_next(&mut timeline);
        // SAFETY: the handles are the caller's promise, and the pointers are to locals.
        unsafe {
            let made = (functions.create_pool)(device, &of_pool, null(), &mut pool);
            made.result().map_err(|_| Error(c"the driver refused a pool of queries"))?;
            let made = (functions.create_semaphore)(device, &of_semaphore, null(), &mut semaphore);
            if made.result().is_err() {
                (functions.destroy_pool)(device, pool, null());
                return Err(Error(c"the driver refused a timeline semaphore"));
            }
            (functions.reset_pool)(device, pool, 0, 2 * SLOTS);
        }
        Ok(Arc::new(Self {
            functions,
            physical_device: vk::PhysicalDevice::from_raw(physical_device),
            device,
            queue: vk::Queue::from_raw(queue),
            pool,
            semaphore,
            bits,
            timer: Timer::new(WorkKind::VulkanSpan),
            is_bound: true.into(),
            signals: Mutex::default(),
            passed: Mutex::default(),
            discarded: Mutex::default(),
        }))
    }

    /// Both ends are taken when all earlier work has finished, so that spans never overlap.
    pub unsafe fn write(&self, commands: Handle, query: u32) -> bool {
        let (commands, is_bound) =
            (vk::CommandBuffer::from_raw(commands as u64), self.is_bound.load(Relaxed));
        if is_bound {
            let stage = vk::PipelineStageFlags::BOTTOM_OF_PIPE;
            // SAFETY: the caller's promise, and the query has been reset.
            unsafe { (self.functions.write_timestamp)(commands, stage, self.pool, query) };
        }
        is_bound
    }

    pub unsafe fn collect(self: &Arc<Self>) {
        let ((last_signal, next_time), now) = (&mut *lock(&self.signals), now());
        let mut pool = lock(&self.timer.pool);
        if pool.ended.is_empty() || now < *next_time && !pool.is_half_full() {
            return;
        }
        *next_time = now + COLLECT_INTERVAL;
        let new = pool.ended.iter_mut().rev().take_while(|it| it.signal == 0);
        let has_new = new.map(|tree| tree.signal = *last_signal + 1).count() > 0;
        drop(pool);

        let mut reached = 0;
        // SAFETY: the queue is the caller's promise, and the pointers are to locals.
        unsafe {
            if has_new {
                *last_signal += 1;
                let (values, semaphores) = ([*last_signal], [self.semaphore]);
                let mut timeline =
                    vk::TimelineSemaphoreSubmitInfo::default().signal_semaphore_values(&values);
                let signal = vk::SubmitInfo::default()
                    .signal_semaphores(&semaphores)
                    .push_next(&mut timeline);
                // If it fails, a later and greater value serves as well.
                let _ = (self.functions.submit)(self.queue, 1, &signal, vk::Fence::null());
            }
            let _ = (self.functions.get_semaphore)(self.device, self.semaphore, &mut reached);
        }

        let (mut pool, mut passed) = (lock(&self.timer.pool), lock(&self.passed));
        let was_empty = passed.is_empty();
        let is_passed = |tree: &mut Tree| (1..=reached).contains(&tree.signal);
        passed.extend(std::iter::from_fn(|| pool.ended.pop_front_if(is_passed)));
        let needs_worker = was_empty && !passed.is_empty();
        drop((pool, passed));
        if needs_worker {
            let binding = Arc::clone(self);
            worker::run(move || binding.deliver());
        }
    }

    fn deliver(&self) {
        let mut discarded = lock(&self.discarded);
        let mut trees = std::mem::take(&mut *lock(&self.passed));
        if trees.is_empty() {
            return;
        }
        self.read(&mut trees);
        // One that was not submitted in time for its signal gets another.
        let now = now();
        let late = trees.extract_if(.., |it| !it.is_read() && it.age(now) < PATIENCE);
        lock(&self.timer.pool).ended.extend(late.map(|tree| Tree { signal: 0, ..tree }));
        self.timer.report(&trees);

        let spans = trees.iter().flat_map(|it| &it.spans);
        discarded.extend(spans.clone().filter(|it| it.ticks.is_none()).map(|it| it.slot));
        let mut slots = Vec::from_iter(spans.filter(|it| it.ticks.is_some()).map(|it| it.slot));
        let excess = discarded.len().saturating_sub(SLOTS as usize / 8);
        slots.extend(discarded.drain(..excess));
        slots.sort_unstable();
        for (first, count) in runs(&slots) {
            // SAFETY: the pool is not destroyed while its lock is held, and the GPU is done with these.
            unsafe { (self.functions.reset_pool)(self.device, self.pool, first, count) };
        }
        self.timer.free(slots.into_iter());
    }

    fn read(&self, trees: &mut [Tree]) {
        // For each slot and each of its queries, the value and whether there is one.
        let slots = sorted_slots(trees);
        let mut results = vec![[[0_u64; 2]; 2]; slots.len()];
        let flags = vk::QueryResultFlags::TYPE_64 | vk::QueryResultFlags::WITH_AVAILABILITY;
        let mut rest = &mut results[..];
        for (first, count) in runs(&slots) {
            let Some(into) = rest.split_off_mut(..count as usize / 2) else { break };
            let (get, bytes, into) =
                (self.functions.get_results, size_of_val(into), into.as_mut_ptr());
            // SAFETY: there is room for that many. A failure leaves them unavailable.
            let _ =
                unsafe { get(self.device, self.pool, first, count, bytes, into.cast(), 16, flags) };
        }
        for span in trees.iter_mut().flat_map(|it| &mut it.spans).filter(|it| it.has_end) {
            let [begin, end] =
                slots.binary_search(&span.slot).map_or([[0; 2]; 2], |it| results[it]);
            span.ticks = (begin[1] != 0 && end[1] != 0).then_some([begin[0], end[0]]);
        }
        self.timer.calibrate(|| (self.period(), self.bits), || self.time());
    }

    /// Nanoseconds a tick. Some drivers revise it as they run.
    fn period(&self) -> f64 {
        let mut properties = vk::PhysicalDeviceProperties::default();
        // SAFETY: the pointer is to a local.
        unsafe { (self.functions.get_properties)(self.physical_device, &mut properties) };
        properties.limits.timestamp_period.into()
    }

    fn time(&self) -> Option<u64> {
        let device =
            vk::CalibratedTimestampInfoKHR::default().time_domain(vk::TimeDomainKHR::DEVICE);
        let mut ticks = 0;
        // SAFETY: the pointers are to locals.
        let status =
            unsafe { (self.functions.get_time)(self.device, 1, &device, &mut ticks, &mut 0) };
        status.result_with_success(ticks).ok()
    }

    pub unsafe fn unbind(&self) {
        self.is_bound.store(false, Relaxed);
        // SAFETY: the caller's promise.
        let _ = unsafe { (self.functions.wait_idle)(self.queue) };
        let _reading = lock(&self.discarded);
        let mut trees = std::mem::take(&mut *lock(&self.passed));
        trees.extend(std::mem::take(&mut lock(&self.timer.pool).ended));
        self.read(&mut trees);
        self.timer.report(&trees);
        // SAFETY: the GPU is done with both, and the worker will find nothing to read.
        unsafe {
            (self.functions.destroy_semaphore)(self.device, self.semaphore, null());
            (self.functions.destroy_pool)(self.device, self.pool, null());
        }
    }
}
