//! Finds the libraries that go into a launched command: that of CUDA and NVTX, and that of the heap.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use profiler_common::heap::VARIABLE;

use super::args::{CaptureArgs, TargetArgs};
use crate::capture::marks::Carrier;
use crate::resolve::heap;

const CUDA_VARIABLES: [&str; 2] = ["CUDA_INJECTION64_PATH", "NVTX_INJECTION64_PATH"];
/// From the directory of rprof itself.
const PLACES: [&str; 3] = [".", "../lib/rprof", "../lib"];

/// `name` is that of both the option that needs it and its package.
fn find(file: &str, name: &str) -> Result<PathBuf> {
    let own = env::current_exe()?.with_file_name("");
    PLACES.iter().find_map(|it| own.join(it).join(file).canonicalize().ok()).with_context(|| {
        format!(
            "--{name} needs {file} in {} or in ../lib/rprof from there; \
             `cargo build --release -p rprof-{name}` makes it",
            own.display()
        )
    })
}

/// `None` unless `--heap` is to preload it.
pub fn heap_library(target: &TargetArgs, capture: &CaptureArgs) -> Result<Option<PathBuf>> {
    if !capture.heap.heap || !target.is_command() {
        return Ok(None);
    }
    let library = find(heap::LIBRARY, "heap")?;
    if library.as_os_str().as_encoded_bytes().iter().any(|it| b" :".contains(it)) {
        bail!("--heap cannot preload {}, whose path has a space or a colon", library.display());
    }
    Ok(Some(library))
}

/// `None` unless `--cuda` is to inject it.
pub fn cuda_library(target: &TargetArgs, capture: &CaptureArgs) -> Result<Option<PathBuf>> {
    if !capture.gpu.cuda || !target.is_command() {
        return Ok(None);
    } else if capture.carrier == Carrier::Off {
        bail!("--cuda needs marks, by which kernels reach rprof; leave out --marks-via off");
    }
    let library = find("librprof_cuda.so", "cuda")?;
    let is_taken =
        |name: &&str| env::var_os(name).is_some_and(|it| !it.is_empty() && it != library);
    if let Some(name) = CUDA_VARIABLES.into_iter().find(is_taken) {
        bail!("--cuda cannot share the command with the tool that {name} names; unset it");
    }
    Ok(Some(library))
}

/// What the command's environment gets.
pub fn variables(
    target: &TargetArgs,
    capture: &CaptureArgs,
) -> Result<Vec<(&'static str, OsString)>> {
    let cuda = cuda_library(target, capture)?.into_iter();
    let mut all = Vec::from_iter(
        cuda.flat_map(|path| CUDA_VARIABLES.map(|name| (name, path.clone().into()))),
    );
    if let Some(library) = heap_library(target, capture)? {
        // It comes first, so that it sees the calls of an allocator that is preloaded too.
        let libraries =
            Vec::from_iter([library.into()].into_iter().chain(env::var_os("LD_PRELOAD")));
        let settings = format!("{}:{}", capture.heap.interval(), std::process::id());
        all.extend([
            ("LD_PRELOAD", libraries.join(":".as_ref())),
            (VARIABLE.to_str()?, settings.into()),
        ]);
    }
    Ok(all)
}
