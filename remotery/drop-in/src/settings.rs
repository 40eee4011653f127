//! `rmtSettings`, which programs write to directly.

use std::cell::UnsafeCell;
use std::ffi::{c_char, c_void};
use std::ptr::null_mut;

use crate::Text;
use crate::inspect::SampleTree;
use crate::properties::Property;

type Context = *mut c_void;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Settings {
    pub port: u16,
    reuse_open_port: u32,
    pub limit_connections_to_localhost: u32,
    enable_thread_sampler: u32,
    pub millis_between_updates: u32,
    pub queue_bytes: u32,
    pub messages_per_update: u32,
    pub malloc: Option<extern "C" fn(Context, u32) -> *mut c_void>,
    realloc: Option<unsafe extern "C" fn(Context, *mut c_void, u32) -> *mut c_void>,
    pub free: Option<unsafe extern "C" fn(Context, *mut c_void)>,
    pub memory_context: Context,
    pub input_handler: Option<extern "C" fn(*const c_char, Context)>,
    pub tree_handler: Option<extern "C" fn(Context, &SampleTree)>,
    pub tree_context: Context,
    pub snapshot_callback: Option<extern "C" fn(Context, *mut Property)>,
    pub snapshot_context: Context,
    pub input_context: Context,
    pub log_path: Text,
}

const _: () = assert!(size_of::<Settings>() == 120);

struct Global(UnsafeCell<Settings>);

// SAFETY: this library only copies it, and each field is one aligned store for the program.
unsafe impl Sync for Global {}

static SETTINGS: Global = Global(UnsafeCell::new(Settings {
    port: 17815,
    reuse_open_port: 0,
    limit_connections_to_localhost: 0,
    enable_thread_sampler: 1,
    millis_between_updates: 4,
    queue_bytes: 1 << 20,
    messages_per_update: 1000,
    malloc: Some(malloc),
    realloc: Some(realloc),
    free: Some(free),
    memory_context: null_mut(),
    input_handler: None,
    tree_handler: None,
    tree_context: null_mut(),
    snapshot_callback: None,
    snapshot_context: null_mut(),
    input_context: null_mut(),
    log_path: Text::NULL,
}));

pub fn current() -> Settings {
    // SAFETY: it is a static. Volatile, because the program may set a callback at any time.
    unsafe { SETTINGS.0.get().read_volatile() }
}

#[unsafe(no_mangle)]
extern "C" fn _rmt_Settings() -> *mut Settings {
    SETTINGS.0.get()
}

extern "C" fn malloc(_: Context, bytes: u32) -> *mut c_void {
    // SAFETY: any size may be asked for.
    unsafe { libc::malloc(bytes as usize) }
}

unsafe extern "C" fn realloc(_: Context, memory: *mut c_void, bytes: u32) -> *mut c_void {
    // SAFETY: the caller had it from `malloc`.
    unsafe { libc::realloc(memory, bytes as usize) }
}

unsafe extern "C" fn free(_: Context, memory: *mut c_void) {
    // SAFETY: the caller had it from `malloc`.
    unsafe { libc::free(memory) }
}
