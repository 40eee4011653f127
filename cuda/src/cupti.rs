//! Starts CUPTI, and has it hand over its buffers.

use std::ffi::CString;
use std::path::{Path, PathBuf};
use std::ptr::null_mut;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Mutex, Once};
use std::time::Duration;
use std::{env, fs, thread};

use cudarc::cupti::sys::{self, CUpti_ActivityKind as Kind, CUptiResult};
use rprof_marks::wire::gpu::{GpuRecord, WorkKind};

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
        let outcome =
            guarded(start).unwrap_or(Err("this CUPTI lacks a function that is needed".into()));
        outcome.unwrap_or_else(|why| {
            _ = guarded(|| warn(&format!("no CUDA kernels are recorded: {why}")))
        });
    });
    1
}

fn check(status: CUptiResult) -> Result<(), String> {
    let mut text = std::ptr::null();
    match status {
        CUptiResult::CUPTI_SUCCESS => Ok(()),
        CUptiResult::CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED => Err(
            "another tool, such as Nsight or PyTorch's profiler, is using CUPTI in this process"
                .into(),
        ),
        // SAFETY: the pointer is to a local, and CUPTI's texts are static.
        _ => unsafe {
            sys::cuptiGetResultString(status, &mut text);
            Err(format!(
                "CUPTI answered {} {}",
                status as u32,
                String::from_utf8_lossy(bytes(text))
            ))
        },
    }
}

fn start() -> Result<(), String> {
    // SAFETY: it only loads the library.
    let is_present = || unsafe { sys::is_culib_present() };
    if !(is_present() || load_from_usual_places() && is_present()) {
        return Err("libcupti was not found; add its directory to LD_LIBRARY_PATH".into());
    }
    // rprof finds this process by its first mark.
    rprof_marks::is_on();
    let mut subscriber = null_mut();
    // SAFETY: the pointer is to a local, and the callbacks have the types that CUPTI asks for.
    unsafe {
        check(sys::cuptiSubscribe(&mut subscriber, Some(launches::on_call), null_mut()))?;
        launches::enable(subscriber);
        let clock = guarded(|| check(sys::cuptiActivityRegisterTimestampCallback(Some(monotonic))));
        HAS_OWN_CLOCK.store(clock == Some(Ok(())), Relaxed);
        check(sys::cuptiActivityRegisterCallbacks(
            Some(activity::lend),
            Some(activity::take_back),
        ))?;
        check(sys::cuptiActivityEnable(KINDS[0]))?;
        KINDS[1..].iter().for_each(|&kind| _ = sys::cuptiActivityEnable(kind));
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
    is_wanted() && guarded(|| unsafe { sys::cuptiActivityFlushAll(flags) }).is_some()
}

extern "C" fn flush_at_exit() {
    if FLUSHER.swap(0, Relaxed) == std::process::id() {
        flush(FORCED, || true);
        guarded(|| GpuRecord::new(WorkKind::Farewell, &[], [0; 2]).write());
    }
}

extern "C" fn monotonic() -> u64 {
    rprof_marks::interop::now()
}

/// CUDA's installer and its Python wheels both put CUPTI where the loader does not look. Once it is
/// loaded, the loader finds it by its name.
fn load_from_usual_places() -> bool {
    let maps = fs::read_to_string("/proc/self/maps").unwrap_or_default();
    let runtime =
        maps.lines().find(|it| it.contains("/libcudart")).and_then(|it| Some(&it[it.find('/')?..]));
    let beside = runtime.and_then(|it| Path::new(it).parent());
    let beside = beside.into_iter().flat_map(|it| [it.to_owned(), it.join("../../cuda_cupti/lib")]);
    let toolkits =
        env::var_os("CUDA_HOME").map(PathBuf::from).into_iter().chain(["/usr/local/cuda".into()]);
    let directories =
        beside.chain(toolkits.flat_map(|it| [it.join("lib64"), it.join("extras/CUPTI/lib64")]));
    let files = directories.flat_map(fs::read_dir).flatten().flatten();
    let mut libraries =
        files.filter(|it| it.file_name().as_encoded_bytes().starts_with(b"libcupti.so"));
    libraries.any(|file| {
        let path = CString::new(file.path().into_os_string().into_encoded_bytes());
        // SAFETY: it is a C string.
        path.is_ok_and(|path| !unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY) }.is_null())
    })
}
