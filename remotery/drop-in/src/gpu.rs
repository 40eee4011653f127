//! OpenGL and Vulkan samples, which time only the CPU's side of the work.

use std::ffi::c_void;
use std::sync::Once;
use std::sync::atomic::AtomicU32;

use crate::handle::{_rmt_BeginCPUSample, _rmt_EndCPUSample};
use crate::{Error, Text, warn};

type Opaque = *mut c_void;

/// Stands for every Vulkan binding, since none holds anything.
static BINDING: u8 = 0;

fn warn_once() {
    static WARNED: Once = Once::new();
    WARNED.call_once(|| {
        warn("OpenGL and Vulkan samples have no GPU timing; they time the CPU's side")
    });
}

#[unsafe(no_mangle)]
extern "C" fn _rmt_BindOpenGL() {
    warn_once();
}

#[unsafe(no_mangle)]
extern "C" fn _rmt_UnbindOpenGL() {}

#[unsafe(no_mangle)]
extern "C" fn _rmt_BeginOpenGLSample(name: Text, hash: Option<&AtomicU32>) {
    warn_once();
    _rmt_BeginCPUSample(name, 0, hash);
}

#[unsafe(no_mangle)]
extern "C" fn _rmt_EndOpenGLSample() {
    _rmt_EndCPUSample();
}

#[unsafe(no_mangle)]
extern "C" fn _rmt_BindVulkan(
    _instance: Opaque,
    _physical_device: Opaque,
    _device: Opaque,
    _queue: Opaque,
    _functions: Opaque,
    binding: Option<&mut *const u8>,
) -> Error {
    warn_once();
    let Some(binding) = binding else { return Error::InvalidInput.because("the pointer is null") };
    *binding = &BINDING;
    Error::None
}

#[unsafe(no_mangle)]
extern "C" fn _rmt_UnbindVulkan(_binding: Opaque) {}

#[unsafe(no_mangle)]
extern "C" fn _rmt_BeginVulkanSample(
    _binding: Opaque,
    _commands: Opaque,
    name: Text,
    hash: Option<&AtomicU32>,
) {
    _rmt_BeginOpenGLSample(name, hash);
}

#[unsafe(no_mangle)]
extern "C" fn _rmt_EndVulkanSample() {
    _rmt_EndCPUSample();
}
