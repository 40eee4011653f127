//! The functions that act on an instance. A `Remotery*` is a table of them, so that a second copy
//! of this library that is handed one works through the first, on the same stacks of samples.

use std::ptr::null_mut;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicPtr, AtomicU32};

use rprof_marks::cuda::{Driver, Stream};

use crate::properties::{self, Property};
use crate::{Error, Text, cuda, gpu, graphics, instance, samples};

#[repr(C)]
pub struct Handle {
    is_running: extern "C" fn() -> bool,
    name_thread: extern "C" fn(Text),
    log: extern "C" fn(Text),
    begin: extern "C" fn(Text, u32, Option<&AtomicU32>),
    end: extern "C" fn(),
    mark_frame: extern "C" fn(),
    register: unsafe extern "C" fn(*mut Property),
    snapshot: extern "C" fn() -> Error,
    reset_frame: extern "C" fn(),
    pub bind_cuda: extern "C" fn(Option<&Driver>),
    pub begin_cuda: extern "C" fn(Text, Stream),
    pub end_cuda: extern "C" fn(Stream),
    /// The table of release 0.1.0 ends here and has no version. So this word, which there belongs
    /// to some other constant, tells whether there is more.
    mark: u64,
    graphics: *const graphics::Functions,
}

// SAFETY: its pointer is to a static.
unsafe impl Sync for Handle {}

const MARK: u64 = u64::from_le_bytes(*b"rprof v2");

impl Handle {
    pub fn graphics(&self) -> Option<&'static graphics::Functions> {
        // SAFETY: with the mark, it points to a static.
        (self.mark == MARK).then(|| unsafe { &*self.graphics })
    }
}

static OWN: Handle = Handle {
    is_running: instance::is_running,
    name_thread: samples::name_thread,
    log: instance::log,
    begin: samples::begin,
    end: samples::end,
    mark_frame,
    register: properties::register,
    snapshot: properties::snapshot,
    reset_frame: properties::reset_frame,
    bind_cuda: cuda::bind,
    begin_cuda: cuda::begin,
    end_cuda: cuda::end,
    mark: MARK,
    graphics: &graphics::OWN,
};

static GLOBAL: AtomicPtr<Handle> = AtomicPtr::new(null_mut());

extern "C" fn mark_frame() {
    rprof_marks::frame("frame");
    graphics::mark_frame();
}

#[unsafe(no_mangle)]
extern "C" fn _rmt_CreateGlobalInstance(created: Option<&mut Option<&Handle>>) -> Error {
    let Some(created) = created else { return Error::InvalidInput.because("the pointer is null") };
    rprof_marks::gpu::listen(gpu::LISTENER);
    let outcome = instance::start();
    *created = outcome.is_ok().then_some(&OWN);
    created.iter().for_each(|_| _rmt_SetGlobalInstance(Some(&OWN)));
    outcome.err().unwrap_or(Error::None)
}

#[unsafe(no_mangle)]
extern "C" fn _rmt_DestroyGlobalInstance(handle: Option<&Handle>) {
    if handle.is_some_and(|handle| std::ptr::eq(handle, &OWN)) {
        rprof_marks::cuda::collect();
        rprof_marks::opengl::collect();
        rprof_marks::gpu::finish();
        instance::stop();
    }
}

#[unsafe(no_mangle)]
extern "C" fn _rmt_SetGlobalInstance(handle: Option<&'static Handle>) {
    GLOBAL.store(handle.map_or(null_mut(), |it| std::ptr::from_ref(it).cast_mut()), Release);
}

#[unsafe(no_mangle)]
pub extern "C" fn _rmt_GetGlobalInstance() -> Option<&'static Handle> {
    // SAFETY: it is null or points to a static.
    unsafe { GLOBAL.load(Acquire).as_ref() }.filter(|handle| (handle.is_running)())
}

pub fn with<T>(action: impl FnOnce(&Handle) -> T) -> Option<T> {
    _rmt_GetGlobalInstance().map(action)
}

#[unsafe(no_mangle)]
extern "C" fn _rmt_SetCurrentThreadName(name: Text) {
    with(|it| (it.name_thread)(name));
}

#[unsafe(no_mangle)]
extern "C" fn _rmt_LogText(text: Text) {
    with(|it| (it.log)(text));
}

#[unsafe(no_mangle)]
pub extern "C" fn _rmt_BeginCPUSample(name: Text, flags: u32, hash: Option<&AtomicU32>) {
    with(|it| (it.begin)(name, flags, hash));
}

#[unsafe(no_mangle)]
pub extern "C" fn _rmt_EndCPUSample() {
    with(|it| (it.end)());
}

#[unsafe(no_mangle)]
extern "C" fn _rmt_MarkFrame() -> Error {
    with(|it| (it.mark_frame)()).map_or(Error::NotCreated, |()| Error::None)
}

/// The macro has already changed the value.
#[unsafe(no_mangle)]
unsafe extern "C" fn _rmt_PropertySetValue(property: *mut Property) {
    // SAFETY: the macros pass a global variable.
    with(|it| unsafe { (it.register)(property) });
}

#[unsafe(no_mangle)]
unsafe extern "C" fn _rmt_PropertyAddValue(property: *mut Property, _amount: u64) {
    // SAFETY: as above.
    unsafe { _rmt_PropertySetValue(property) }
}

#[unsafe(no_mangle)]
extern "C" fn _rmt_PropertySnapshotAll() -> Error {
    with(|it| (it.snapshot)()).unwrap_or(Error::NotCreated)
}

#[unsafe(no_mangle)]
extern "C" fn _rmt_PropertyFrameResetAll() {
    with(|it| (it.reset_frame)());
}
