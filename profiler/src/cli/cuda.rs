//! Finds the library that CUDA and NVTX load into a launched command.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Result, bail};

use super::args::{CaptureArgs, TargetArgs};
use crate::capture::marks::Carrier;

const LIBRARY: &str = "librprof_cuda.so";
const VARIABLES: [&str; 2] = ["CUDA_INJECTION64_PATH", "NVTX_INJECTION64_PATH"];
/// From the directory of rprof itself.
const PLACES: [&str; 3] = [".", "../lib/rprof", "../lib"];

/// `None` unless `--cuda` is to inject it.
pub fn library(target: &TargetArgs, capture: &CaptureArgs) -> Result<Option<PathBuf>> {
    if !capture.gpu.cuda || !target.is_command() {
        return Ok(None);
    } else if capture.carrier == Carrier::Off {
        bail!("--cuda needs marks, by which kernels reach rprof; leave out --marks-via off");
    }
    let own = env::current_exe()?.with_file_name("");
    let Some(library) = PLACES.iter().find_map(|it| own.join(it).join(LIBRARY).canonicalize().ok())
    else {
        bail!(
            "--cuda needs {LIBRARY} in {} or in ../lib/rprof from there; \
             `cargo build --release -p rprof-cuda` makes it",
            own.display()
        );
    };
    let is_taken =
        |name: &&str| env::var_os(name).is_some_and(|it| !it.is_empty() && it != library);
    if let Some(name) = VARIABLES.into_iter().find(is_taken) {
        bail!("--cuda cannot share the command with the tool that {name} names; unset it");
    }
    Ok(Some(library))
}

/// What the command's environment gets.
pub fn variables(
    target: &TargetArgs,
    capture: &CaptureArgs,
) -> Result<Vec<(&'static str, OsString)>> {
    let library = library(target, capture)?.into_iter();
    Ok(library.flat_map(|path| VARIABLES.map(|name| (name, path.clone().into()))).collect())
}
