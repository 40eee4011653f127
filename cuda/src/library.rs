//! Finds the CUPTI that suits the program and the driver, and its functions.
//!
//! A process must have one CUPTI at most, and a CUPTI may crash without a driver that is as new as
//! itself. cudarc takes the first that the loader finds, so only its types are used.

use std::ffi::c_char;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{env, fs};

use cudarc::cupti::sys::*;
use cudarc::driver::sys::CUcontext;
use libloading::os::unix::{Library, RTLD_LAZY};

const OLDEST_MAJOR: u32 = 11;
/// How many major versions of CUDA a CUPTI may be ahead of the driver, and still be recognised.
const MOST_AHEAD: u32 = 9;

macro_rules! functions {
    ($($field:ident = $name:ident($($argument:ty),*);)*) => {
        pub struct Cupti {
            $(pub $field: unsafe extern "C" fn($($argument),*) -> CUptiResult,)*
            /// Absent before CUDA 11.6.
            pub set_clock: Option<unsafe extern "C" fn(CUpti_TimestampCallbackFunc) -> CUptiResult>,
            pub path: PathBuf,
            _library: Library,
        }

        impl Cupti {
            fn new(library: Library, path: PathBuf) -> Result<Self, String> {
                let lacks = |name| format!("this CUPTI lacks a function that is needed: {name}, in {}", path.display());
                // SAFETY: the types are those of CUPTI's headers, and the library is kept.
                unsafe {
                    Ok(Self {
                        $($field: *library.get(stringify!($name).as_bytes()).map_err(|_| lacks(stringify!($name)))?,)*
                        set_clock: library.get(b"cuptiActivityRegisterTimestampCallback").ok().map(|it| *it),
                        path,
                        _library: library,
                    })
                }
            }
        }
    };
}

functions! {
    explain = cuptiGetResultString(CUptiResult, &mut *const c_char);
    subscribe = cuptiSubscribe(&mut CUpti_SubscriberHandle, CUpti_CallbackFunc, *mut std::ffi::c_void);
    callback_name = cuptiGetCallbackName(CUpti_CallbackDomain, u32, &mut *const c_char);
    enable_callback = cuptiEnableCallback(u32, CUpti_SubscriberHandle, CUpti_CallbackDomain, u32);
    set_buffers = cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc, CUpti_BuffersCallbackCompleteFunc);
    enable_activity = cuptiActivityEnable(CUpti_ActivityKind);
    flush = cuptiActivityFlushAll(u32);
    next_record = cuptiActivityGetNextRecord(*mut u8, usize, &mut *mut CUpti_Activity);
    dropped_records = cuptiActivityGetNumDroppedRecords(CUcontext, u32, &mut usize);
}

static LOADED: OnceLock<Cupti> = OnceLock::new();

pub fn loaded() -> Option<&'static Cupti> {
    LOADED.get()
}

/// The error is about the first that was found and would not do.
pub fn load() -> Result<&'static Cupti, String> {
    let driver = driver_major().ok_or("the CUDA driver is a stub, or does not say its version")?;
    let mut refusal = None;
    for path in candidates(driver) {
        // SAFETY: CUPTI's initialisers do not call the driver.
        let Ok(library) = (unsafe { Library::open(Some(&path), RTLD_LAZY) }) else { continue };
        let path = mapped("libcupti.so").unwrap_or(path);
        match Cupti::new(library, path).and_then(|it| it.suiting(driver)) {
            Ok(cupti) => return Ok(LOADED.get_or_init(|| cupti)),
            Err(why) => _ = refusal.get_or_insert(why),
        }
    }
    Err(refusal.unwrap_or("libcupti was not found; add its directory to LD_LIBRARY_PATH".into()))
}

impl Cupti {
    /// Within one major version of CUDA, any CUPTI works with any driver.
    fn suiting(self, driver: u32) -> Result<Self, String> {
        // Even `cuptiGetVersion` can crash, so this goes by the soname, which the loader knows it by.
        let is_it = |major: &u32| already_loaded(&format!("libcupti.so.{major}")).is_some();
        if let Some(major) = (driver + 1..=driver + MOST_AHEAD).find(is_it) {
            let path = self.path.display();
            return Err(format!(
                "{path} is of CUDA {major}, and the driver only of CUDA {driver}; put an older CUPTI on LD_LIBRARY_PATH"
            ));
        }
        Ok(self)
    }
}

fn already_loaded(name: &str) -> Option<Library> {
    // SAFETY: it loads nothing.
    unsafe { Library::open(Some(name), RTLD_LAZY | libc::RTLD_NOLOAD) }.ok()
}

fn driver_major() -> Option<u32> {
    let (driver, mut version) = (already_loaded("libcuda.so.1")?, 0);
    // SAFETY: this is the function's type.
    unsafe {
        let get =
            driver.get::<unsafe extern "C" fn(&mut u32) -> u32>(b"cuDriverGetVersion").ok()?;
        (get(&mut version) == 0).then_some(version / 1000)
    }
}

/// The path of a file of this process whose name starts with `name`.
fn mapped(name: &str) -> Option<PathBuf> {
    use std::os::unix::ffi::OsStrExt;
    let maps = fs::read("/proc/self/maps").ok()?;
    let mut paths = maps.split(|&it| it == b'\n').filter_map(|line| {
        Some(Path::new(std::ffi::OsStr::from_bytes(
            &line[line.iter().position(|&it| it == b'/')?..],
        )))
    });
    paths.find(|it| is_called(it, name)).map(Into::into)
}

fn is_called(path: &Path, start: &str) -> bool {
    path.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(start.as_bytes()))
}

/// Best first. CUDA's installer and its Python wheels both put CUPTI where the loader does not look.
fn candidates(driver: u32) -> Vec<PathBuf> {
    if let Some(in_use) = mapped("libcupti.so") {
        return vec![in_use];
    }
    let runtime = mapped("libcudart.so").and_then(|it| Some(it.parent()?.to_owned()));
    let beside = runtime.into_iter().flat_map(|it| {
        [".", "../../cuda_cupti/lib", "../extras/CUPTI/lib64"].map(|end| it.join(end))
    });
    let majors = (OLDEST_MAJOR..=driver).rev();
    let names = majors.map(|it| format!("libcupti.so.{it}")).chain(["libcupti.so".into()]);
    let toolkits =
        env::var_os("CUDA_HOME").map(PathBuf::from).into_iter().chain(["/usr/local/cuda".into()]);
    let toolkits = toolkits.flat_map(|it| [it.join("lib64"), it.join("extras/CUPTI/lib64")]);
    let on_path = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let in_directory = |directory: PathBuf| {
        let files = fs::read_dir(directory).into_iter().flatten().flatten().map(|it| it.path());
        files.filter(|it| is_called(it, "libcupti.so")).min()
    };
    let first = beside.chain(env::split_paths(&on_path)).filter_map(in_directory);
    first.chain(names.map(PathBuf::from)).chain(toolkits.filter_map(in_directory)).collect()
}
