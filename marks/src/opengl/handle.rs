//! Which context is current, as its window system knows it.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_void};

use crate::gpu::loaded_function;

/// Each window system's library, and its functions that give the current context and a function.
const SYSTEMS: [[&CStr; 3]; 3] = [
    [c"libEGL.so.1", c"eglGetCurrentContext", c"eglGetProcAddress"],
    [c"libGLX.so.0", c"glXGetCurrentContext", c"glXGetProcAddressARB"],
    [c"libGL.so.1", c"glXGetCurrentContext", c"glXGetProcAddressARB"],
];

/// What libglvnd keeps for a thread under either system: the display, the surfaces and the context.
type ThreadState = [usize; 8];

thread_local! {
    /// The context that was last found to be current, and the thread's state at that time.
    static FOUND: Cell<Option<(usize, ThreadState)>> = const { Cell::new(None) };
}

pub struct Handle {
    address: usize,
    get_current: extern "C" fn() -> usize,
    get_state: Option<extern "C" fn() -> *const ThreadState>,
    get_function: unsafe extern "C" fn(*const c_char) -> *const c_void,
}

impl Handle {
    pub fn current() -> Option<Self> {
        // SAFETY: the types are those of `egl.h`, `glx.h` and libglvnd's `GLdispatch.h`.
        SYSTEMS.into_iter().find_map(|[library, current, function]| unsafe {
            let get_current: extern "C" fn() -> usize = loaded_function(library, current)?;
            let address = Some(get_current()).filter(|&it| it != 0)?;
            let get_state = loaded_function(library, c"__glDispatchGetCurrentThreadState");
            Some(Self {
                address,
                get_current,
                get_state,
                get_function: loaded_function(library, function)?,
            })
        })
    }

    /// libglvnd makes a system call to say, so it is asked only when the thread's state has changed.
    pub fn is_current(&self) -> bool {
        // SAFETY: it is null, or the state of this thread, which no other changes.
        let state = self.get_state.and_then(|get| unsafe { get().as_ref() });
        let found = state.map(|state| (self.address, *state));
        let is_current =
            found.is_some() && FOUND.get() == found || (self.get_current)() == self.address;
        if is_current {
            FOUND.set(found);
        }
        is_current
    }

    /// `F` must be the function's type. An address is no promise that the context has the function.
    pub unsafe fn function<F: Copy>(&self, name: &str) -> Result<F, &'static str> {
        // SAFETY: the name ends in a NUL; and the caller's promise.
        unsafe {
            let address = (self.get_function)(format!("{name}\0").as_ptr().cast());
            let function = (!address.is_null()).then(|| std::mem::transmute_copy(&address));
            function.ok_or("the driver lacks a function for timer queries")
        }
    }
}
