//! What the three C libraries that are built on this crate have in common.

#![expect(unsafe_code, reason = "reads C's strings")]

use std::ffi::{CStr, c_char};
use std::sync::{Mutex, MutexGuard, PoisonError};

pub use crate::runtime::system::now;

/// A C string, or null for none. One that C passes to a function is valid until that returns.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Text(*const c_char);

impl Text {
    pub const NULL: Self = Self(std::ptr::null());

    pub const fn of(text: &'static CStr) -> Self {
        Self(text.as_ptr())
    }

    pub fn as_ptr(self) -> *const c_char {
        self.0
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: Rust makes only static ones, and C's interfaces ask for strings that last.
        unsafe { bytes(self.0) }
    }
}

/// Empty for null.
///
/// # Safety
///
/// Any other `text` must be a C string that outlasts the result.
#[inline]
pub unsafe fn bytes<'a>(text: *const c_char) -> &'a [u8] {
    // SAFETY: the caller's promise.
    if text.is_null() { &[] } else { unsafe { CStr::from_ptr(text) }.to_bytes() }
}

/// Ignores poisoning, because a panic would end the program.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
