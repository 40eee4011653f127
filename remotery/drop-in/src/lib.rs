//! Remotery's C interface, as `Remotery.h` declares it. Samples go to Remotery's viewer and trace
//! file from a thread of this library, and to rprof as marks.

#![expect(unsafe_code, reason = "a C interface")]

mod cuda;
mod gpu;
mod graphics;
mod handle;
mod inspect;
mod instance;
mod names;
mod properties;
mod queue;
mod samples;
mod server;
mod settings;
mod viewers;

use std::cell::RefCell;
use std::ffi::{CString, c_char};

use rprof_marks::interop::{Text, lock};

/// The values of `rmtError` that this library gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
enum Error {
    None = 0,
    Unknown = 2,
    InvalidInput = 3,
    ResourceAccessFail = 5,
    MallocFail = 7,
    CreateThreadFail = 10,
    NotCreated = 32,
}

thread_local! {
    static LAST_ERROR: RefCell<Option<CString>> = const { RefCell::new(None) };
}

impl Error {
    fn because(self, message: impl Into<Vec<u8>>) -> Self {
        let _ = LAST_ERROR.try_with(|last| last.replace(CString::new(message).ok()));
        self
    }
}

#[unsafe(no_mangle)]
extern "C" fn rmt_GetLastErrorMessage() -> *const c_char {
    let own = LAST_ERROR.try_with(|last| last.borrow().as_ref().map(|it| it.as_ptr()));
    own.ok().flatten().unwrap_or(c"No error message".as_ptr())
}

/// As C++ that was compiled with Remotery's header of 2022 calls it.
#[unsafe(no_mangle)]
extern "C" fn _Z23rmt_GetLastErrorMessagev() -> *const c_char {
    rmt_GetLastErrorMessage()
}

/// Unlike `eprintln!`, it cannot end the program when standard error is closed.
fn warn(message: &str) {
    let _ = std::io::Write::write_all(
        &mut std::io::stderr(),
        format!("libremotery: {message}\n").as_bytes(),
    );
}
