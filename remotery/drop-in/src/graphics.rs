//! OpenGL and Vulkan samples. One that the GPU cannot time becomes a sample of the CPU's side.

use std::cell::RefCell;
use std::ptr::null;
use std::sync::atomic::AtomicU32;
use std::sync::{Mutex, Once};
use std::thread::LocalKey;

use rprof_marks::opengl;
use rprof_marks::vulkan::{self, Handle, Queue, Table};

use crate::handle::{_rmt_BeginCPUSample, _rmt_EndCPUSample, _rmt_GetGlobalInstance};
use crate::{Error, Text, lock, samples, warn};

/// The functions of the copy of this library that has the instance.
#[repr(C)]
pub struct Functions {
    begin_opengl: extern "C" fn(Text, Option<&AtomicU32>),
    end_opengl: extern "C" fn(),
    unbind_opengl: extern "C" fn(),
    bind_vulkan: unsafe extern "C" fn(&[Handle; 3], Option<&Table>) -> *const Binding,
    unbind_vulkan: extern "C" fn(*const Binding),
    begin_vulkan: unsafe extern "C" fn(Option<&Binding>, Handle, Text, Option<&AtomicU32>),
    end_vulkan: extern "C" fn(),
}

pub static OWN: Functions = Functions {
    begin_opengl,
    end_opengl,
    unbind_opengl,
    bind_vulkan,
    unbind_vulkan,
    begin_vulkan,
    end_vulkan,
};

/// It starts as Remotery's `rmtVulkanBind` does.
#[repr(C)]
struct Binding {
    handles: [usize; 3],
    queue: Option<Queue>,
}

/// Boxed, because the program has their addresses.
#[expect(clippy::vec_box, reason = "they must not move")]
static BINDINGS: Mutex<Vec<Box<Binding>>> = Mutex::new(Vec::new());

/// For each open sample, whether it is of the CPU's side.
type Sides = RefCell<Vec<bool>>;

thread_local! {
    static OPENGL: Sides = const { RefCell::new(Vec::new()) };
    static VULKAN: Sides = const { RefCell::new(Vec::new()) };
}

fn begin(sides: &'static LocalKey<Sides>, is_on_cpu: bool, name: Text, hash: Option<&AtomicU32>) {
    if sides.try_with(|it| it.borrow_mut().push(is_on_cpu)).is_ok() && is_on_cpu {
        samples::begin(name, 0, hash);
    }
}

fn end(sides: &'static LocalKey<Sides>) {
    if sides.try_with(|it| it.borrow_mut().pop()) == Ok(Some(true)) {
        samples::end();
    }
}

fn warn_once(api: &str, why: impl std::fmt::Display) {
    static WARNED: Once = Once::new();
    WARNED.call_once(|| {
        warn(&format!("{api} samples have no GPU timing, and time the CPU's side: {why}"))
    });
}

extern "C" fn begin_opengl(name: Text, hash: Option<&AtomicU32>) {
    let outcome = opengl::try_begin(name.bytes()).inspect_err(|why| warn_once("OpenGL", why));
    begin(&OPENGL, outcome.is_err(), name, hash);
}

extern "C" fn end_opengl() {
    opengl::end();
    end(&OPENGL);
}

extern "C" fn unbind_opengl() {
    opengl::unbind();
}

unsafe extern "C" fn bind_vulkan(handles: &[Handle; 3], table: Option<&Table>) -> *const Binding {
    // SAFETY: Remotery's interface asks the same of the program.
    let queue = unsafe { Queue::with_table(*handles, table.unwrap_or(&[null(); _])) };
    let queue = queue.inspect_err(|why| warn_once("Vulkan", why)).ok();
    let binding = Box::new(Binding { handles: handles.map(|it| it as usize), queue });
    &**lock(&BINDINGS).push_mut(binding)
}

extern "C" fn unbind_vulkan(binding: *const Binding) {
    let found = lock(&BINDINGS).extract_if(.., |it| std::ptr::eq(&**it, binding)).next();
    drop(found);
}

unsafe extern "C" fn begin_vulkan(
    binding: Option<&Binding>,
    commands: Handle,
    name: Text,
    hash: Option<&AtomicU32>,
) {
    let queue = binding.and_then(|it| it.queue.as_ref()).filter(|_| !commands.is_null());
    if let Some(queue) = queue {
        // SAFETY: as above.
        unsafe { queue.begin(commands, name.bytes()) };
    } else {
        warn_once("Vulkan", "the binding or the command buffer is null");
        vulkan::begin_untimed();
    }
    begin(&VULKAN, queue.is_none(), name, hash);
}

extern "C" fn end_vulkan() {
    vulkan::end();
    end(&VULKAN);
}

pub fn mark_frame() {
    opengl::collect();
    for queue in lock(&BINDINGS).iter().filter_map(|it| it.queue.as_ref()) {
        // SAFETY: Remotery's own `rmt_MarkFrame` submits to each queue too.
        unsafe { queue.collect() };
    }
}

/// Runs `action`, or `otherwise` if the instance is of a release that has no such functions.
fn with(action: impl FnOnce(&Functions), otherwise: impl FnOnce()) {
    if let Some(handle) = _rmt_GetGlobalInstance() {
        handle.graphics().map_or_else(otherwise, action);
    }
}

/// A context is bound by its first sample.
#[unsafe(no_mangle)]
extern "C" fn _rmt_BindOpenGL() {}

#[unsafe(no_mangle)]
extern "C" fn _rmt_UnbindOpenGL() {
    with(|it| (it.unbind_opengl)(), || ());
}

#[unsafe(no_mangle)]
extern "C" fn _rmt_BeginOpenGLSample(name: Text, hash: Option<&AtomicU32>) {
    with(|it| (it.begin_opengl)(name, hash), || _rmt_BeginCPUSample(name, 0, hash));
}

#[unsafe(no_mangle)]
extern "C" fn _rmt_EndOpenGLSample() {
    with(|it| (it.end_opengl)(), || _rmt_EndCPUSample());
}

/// A program may bind before it has an instance, and unbind after it has none.
fn for_bindings() -> &'static Functions {
    _rmt_GetGlobalInstance().and_then(|it| it.graphics()).unwrap_or(&OWN)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn _rmt_BindVulkan(
    _instance: Handle,
    physical_device: Handle,
    device: Handle,
    queue: Handle,
    table: Option<&Table>,
    binding: Option<&mut *const Binding>,
) -> Error {
    let Some(binding) = binding else { return Error::InvalidInput.because("the pointer is null") };
    // SAFETY: as above.
    *binding = unsafe { (for_bindings().bind_vulkan)(&[physical_device, device, queue], table) };
    Error::None
}

#[unsafe(no_mangle)]
extern "C" fn _rmt_UnbindVulkan(binding: *const Binding) {
    (for_bindings().unbind_vulkan)(binding);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn _rmt_BeginVulkanSample(
    binding: Option<&Binding>,
    commands: Handle,
    name: Text,
    hash: Option<&AtomicU32>,
) {
    // SAFETY: as above.
    let begin = |it: &Functions| unsafe { (it.begin_vulkan)(binding, commands, name, hash) };
    with(begin, || _rmt_BeginCPUSample(name, 0, hash));
}

#[unsafe(no_mangle)]
extern "C" fn _rmt_EndVulkanSample() {
    with(|it| (it.end_vulkan)(), || _rmt_EndCPUSample());
}
