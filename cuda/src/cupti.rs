//! Starts CUPTI, and has it hand over its buffers.

use std::ptr::null_mut;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Mutex, Once};
use std::thread;
use std::time::Duration;

use cudarc::cupti::sys::{CUpti_ActivityKind as Kind, CUptiResult};
use rprof_marks::wire::gpu::{GpuRecord, WorkKind};

use crate::library::{self, Cupti};
use crate::{activity, bytes, guarded, launches, lock, warn};

/// CUPTI by itself hands over only full buffers.
const FLUSH_INTERVAL: Duration = Duration::from_millis(100);
const FORCED: u32 = 1;
/// The plain kind of kernel would make them run one at a time.
const KINDS: [Kind; 4] = [
    Kind::CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
    Kind::CUPTI_ACTIVITY_KIND_MEMCPY,
    Kind::CUPTI_ACTIVITY_KIND_MEMCPY2,
    Kind::CUPTI_ACTIVITY_KIND_MEMSET,
];

/// The process that is to flush; 0 once it is exiting. A forked child must not.
static FLUSHER: AtomicU32 = AtomicU32::new(0);
static FLUSHING: Mutex<()> = Mutex::new(());
/// Before CUDA 11.6, timestamps can only be of the wall clock.
pub static HAS_OWN_CLOCK: AtomicBool = AtomicBool::new(false);

/// The driver calls it as it starts. Failing is no reason to stop the program, so it returns 1.
#[unsafe(no_mangle)]
extern "C" fn InitializeInjection() -> i32 {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        guarded(|| {
            start().unwrap_or_else(|why| warn(&format!("no CUDA kernels are recorded: {why}")))
        });
    });
    1
}

fn check(cupti: &Cupti, status: CUptiResult) -> Result<(), String> {
    let mut text = std::ptr::null();
    match status {
        CUptiResult::CUPTI_SUCCESS => Ok(()),
        CUptiResult::CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED => Err(
            "another tool, such as Nsight or PyTorch's profiler, is using CUPTI in this process"
                .into(),
        ),
        // SAFETY: the pointer is to a local, and CUPTI's texts are static.
        _ => unsafe {
            (cupti.explain)(status, &mut text);
            let (path, text) = (cupti.path.display(), String::from_utf8_lossy(bytes(text)));
            Err(format!("{path} answered {} {text}", status as u32))
        },
    }
}

fn start() -> Result<(), String> {
    let cupti = library::load()?;
    let check = |status| check(cupti, status);
    // rprof finds this process by its first mark.
    rprof_marks::is_on();
    rprof_marks::log(format!("rprof: CUPTI is {}", cupti.path.display()));
    let mut subscriber = null_mut();
    // SAFETY: the callbacks have the types that CUPTI asks for.
    unsafe {
        check((cupti.subscribe)(&mut subscriber, Some(launches::on_call), null_mut()))?;
        launches::enable(cupti, subscriber);
        let has_clock = cupti.set_clock.is_some_and(|set| check(set(Some(monotonic))).is_ok());
        HAS_OWN_CLOCK.store(has_clock, Relaxed);
        check((cupti.set_buffers)(Some(activity::lend), Some(activity::take_back)))?;
        check((cupti.enable_activity)(KINDS[0]))?;
        KINDS[1..].iter().for_each(|&kind| _ = (cupti.enable_activity)(kind));
        libc::atexit(flush_at_exit);
    }
    FLUSHER.store(std::process::id(), Relaxed);
    let flusher = thread::Builder::new().name("rprof-cupti".into()).spawn(|| {
        block_signals();
        while flush(0, || FLUSHER.load(Relaxed) != 0) {
            thread::sleep(FLUSH_INTERVAL);
        }
    });
    flusher.map(drop).map_err(|cause| cause.to_string())
}

/// A signal that the program waits for must not come to this thread.
fn block_signals() {
    // SAFETY: the set is a local, which `sigfillset` initialises.
    unsafe {
        let mut all = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_BLOCK, &all, null_mut());
    }
}

/// It does not wait for the GPU.
fn flush(flags: u32, is_wanted: impl FnOnce() -> bool) -> bool {
    let _one_at_a_time = lock(&FLUSHING);
    // SAFETY: it takes no pointer.
    is_wanted() && library::loaded().map(|it| unsafe { (it.flush)(flags) }).is_some()
}

extern "C" fn flush_at_exit() {
    if FLUSHER.swap(0, Relaxed) == std::process::id() {
        flush(FORCED, || true);
        guarded(|| {
            if launches::LATEST.load(Relaxed) > activity::LATEST.load(Relaxed) {
                warn(
                    "the last CUDA launches have no records, so their GPU time is unknown; \
                     another tool, such as PyTorch's profiler, may have taken CUPTI over",
                );
            }
            GpuRecord::new(WorkKind::Farewell, &[], [0; 2]).write();
        });
    }
}

extern "C" fn monotonic() -> u64 {
    rprof_marks::interop::now()
}
