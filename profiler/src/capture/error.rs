//! Why capture can fail, in words that say what to do about it.

use std::error::Error;
use std::io;
use std::path::PathBuf;

use crate::model::Pid;

const RAISE_FILE_LIMIT: &str = "raise ulimit -n";

#[derive(Debug, thiserror::Error)]
pub enum CaptureError {
    #[error("cannot sample {0}: this machine has no such counter, as many virtual ones do not")]
    NoSuchEvent(String),
    #[error("cannot profile pid {0}: no such process")]
    NoSuchProcess(Pid),
    #[error("cannot profile pid {0}: it has already exited")]
    Zombie(Pid),
    #[error("cannot profile pid {pid}: {cause}; try sudo")]
    Unreadable { pid: Pid, cause: io::Error },
    #[error("cannot profile cgroup {}: {cause}", path.display())]
    Cgroup { path: PathBuf, cause: String },
    #[error(
        "loading eBPF needs root or CAP_BPF and CAP_PERFMON: run rprof with sudo, or add --sudo"
    )]
    NoPrivilege,
    #[error("{0} needs eBPF, and {1}")]
    NeedsBpf(&'static str, Box<Self>),
    #[error("{0} needs eBPF; leave out --engine perf")]
    NotWithPerf(&'static str),
    #[error(
        "sampling {what} needs root, CAP_PERFMON or a kernel.perf_event_paranoid of {highest} or \
         less: run rprof with sudo, or add --sudo"
    )]
    Paranoid { what: &'static str, highest: i64 },
    #[error(
        "this kernel does not take CAP_PERFMON while kernel.perf_event_paranoid is above 2: lower \
         that, or add CAP_SYS_ADMIN"
    )]
    PerfmonIgnored,
    #[error("/proc is not that of rprof's pid namespace; mount it, as `unshare --mount-proc` does")]
    ForeignProc,
    #[error(
        "cannot sample at {wanted} Hz: the kernel's limit is {limit} Hz \
         (sysctl kernel.perf_event_max_sample_rate)"
    )]
    RateTooHigh { wanted: u32, limit: u32 },
    #[error("there is no room for more probes; disable some")]
    TooManyProbes,
    #[error("cannot record on this kernel: {0}")]
    UnsupportedKernel(String),
    #[error("cannot {action}: {cause}; `rprof doctor` may say why")]
    System { action: &'static str, cause: String },
}

impl CaptureError {
    /// Whether descriptors ran out, which says nothing about the kernel and would spoil any engine.
    pub fn is_lack_of_descriptors(&self) -> bool {
        matches!(self, Self::System { cause, .. } if cause.ends_with(RAISE_FILE_LIMIT))
    }
}

/// For `map_err`: names the step that failed, with the whole chain of causes on one line.
pub fn failed_to<E: Error>(action: &'static str) -> impl Fn(E) -> CaptureError {
    move |error| {
        let mut causes = vec![error.to_string()];
        causes.extend(
            std::iter::successors(error.source(), |&cause| cause.source()).map(|e| e.to_string()),
        );
        if causes.iter().any(|it| it.contains("Too many open files")) {
            causes.push(RAISE_FILE_LIMIT.into());
        }
        // A verifier log runs to thousands of lines, and its verdict is at the end. Newer kernels
        // follow that with a line of figures for each function.
        let cause = causes.join(": ");
        let lines: Vec<&str> = cause.lines().filter(|it| !it.starts_with("subprog ")).collect();
        CaptureError::System { action, cause: lines[lines.len().saturating_sub(6)..].join(" | ") }
    }
}
