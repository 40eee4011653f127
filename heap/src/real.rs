//! Finds the function that a call would have reached without this library.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use crate::Arguments;
use crate::countdown::Countdown;

pub type Function = extern "C-unwind" fn(usize, usize, usize, usize) -> usize;

pub const fn c_string(text: &str) -> &CStr {
    match CStr::from_bytes_with_nul(text.as_bytes()) {
        Ok(string) => string,
        Err(_) => panic!("it must end in its only NUL"),
    }
}

pub struct Real {
    function: AtomicPtr<c_void>,
    name: &'static CStr,
    /// A program may call a function only because it finds it defined, and this library defines it.
    substitute: &'static CStr,
}

impl Real {
    pub const fn new(name: &'static CStr, substitute: &'static CStr) -> Self {
        Self { function: AtomicPtr::new(null_mut()), name, substitute }
    }

    #[inline(always)]
    pub fn known(&self) -> Option<Function> {
        // SAFETY: it is null, or has this name and ignores the arguments that it lacks.
        unsafe { std::mem::transmute::<*mut c_void, Option<Function>>(self.function.load(Relaxed)) }
    }

    #[inline(always)]
    pub fn call(&self, [first, second, third, fourth]: Arguments) -> usize {
        self.known()
            .or_else(|| self.find())
            .map_or(0, |function| function(first, second, third, fourth))
    }

    #[cold]
    #[inline(never)]
    extern "C" fn find(&self) -> Option<Function> {
        // Before glibc 2.34 `dlsym` calls `calloc`, and does without if that fails.
        let countdown = Countdown::of_thread();
        if self.name == c"calloc" && countdown.is_finding.replace(true) {
            return None;
        }
        // SAFETY: the names are C strings, and `errno` is this thread's.
        let found = countdown.paused(|| unsafe {
            let errno = *libc::__errno_location();
            let next = |name: &CStr| {
                Some(libc::dlsym(libc::RTLD_NEXT, name.as_ptr())).filter(|it| !it.is_null())
            };
            let found = next(self.name).or_else(|| {
                let found = in_any_library(self.name).or_else(|| next(self.substitute));
                // The program must not find that its own `dlsym` has failed.
                libc::dlerror();
                found
            });
            *libc::__errno_location() = errno;
            found.unwrap_or(null_mut())
        });
        countdown.is_finding.set(countdown.is_finding.get() && self.name != c"calloc");
        self.function.store(found, Relaxed);
        self.known()
    }
}

/// For a library that was opened for one plug-in alone, as Python's modules get C++'s.
fn in_any_library(name: &CStr) -> Option<*mut c_void> {
    /// Counts down to a library, and gives its path.
    extern "C" fn visit(library: *mut libc::dl_phdr_info, _: usize, state: *mut c_void) -> c_int {
        // SAFETY: both pointers are those of the call below.
        let (library, (left, path)) =
            unsafe { (&*library, &mut *state.cast::<(isize, *const c_char)>()) };
        (*left, *path) = (*left - 1, library.dlpi_name);
        (*left < 0).into()
    }
    // The loader's lock is held during a visit, so each library is opened after one. The first is the program.
    let paths = (1..).map_while(|index: isize| {
        let mut state = (index, std::ptr::null::<c_char>());
        // SAFETY: the callback takes the state as this type.
        (unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut state).cast()) } != 0)
            .then_some(state.1)
    });
    // SAFETY: the path is the loader's own, and nothing new is loaded.
    paths.into_iter().find_map(|path| unsafe {
        let is_this = CStr::from_ptr(path).to_bytes().ends_with(b"/librprof_heap.so");
        let library = libc::dlopen(path, libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        let found = (!is_this && !library.is_null()).then(|| libc::dlsym(library, name.as_ptr()));
        // The one that has it stays open, since its address is kept.
        let found = found.filter(|it| !it.is_null());
        (found.is_none() && !library.is_null()).then(|| libc::dlclose(library));
        found
    })
}
