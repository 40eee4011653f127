//! A uprobe on the USDT probe of one process.

use std::ffi::CString;
use std::fs;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::atomic::Ordering::Relaxed;

use perf_event::Counter;

use super::MarkFile;
use crate::capture::probes::perf_uprobe;
use crate::capture::snapshot;
use crate::model::Pid;

/// An attached uprobe. When it closes, the kernel removes the breakpoint and lowers the semaphore.
pub struct Probe(Option<Counter>);

impl Probe {
    /// The process says where its probe is. The breakpoint goes into that process alone, so a lie
    /// harms no other.
    pub fn attach(pid: Pid, file: &MarkFile, program: BorrowedFd) -> Option<Self> {
        let header = &file.shared().header;
        let maps = fs::read(format!("/proc/{pid}/maps")).ok()?;
        let (offset, code) = snapshot::locate(&maps, header.probe_address.load(Relaxed))?;
        let (semaphore, data) = snapshot::locate(&maps, header.semaphore_address.load(Relaxed))?;
        if (code.device, code.inode) != (data.device, data.inode) {
            return None;
        }

        let path = format!("/proc/{pid}/map_files/{:x}-{:x}", code.start, code.end);
        let path = CString::new(path).ok()?;
        let mut counter = perf_uprobe(&path, offset, Some(semaphore), false, Some(pid)).ok()?;
        counter.set_bpf(program.as_raw_fd()).and_then(|()| counter.enable()).ok()?;
        Some(Self(Some(counter)))
    }
}

/// Closing waits a tenth of a second for the kernel, so it is done on another thread.
impl Drop for Probe {
    fn drop(&mut self) {
        let counter = self.0.take();
        let _ = std::thread::Builder::new().spawn(move || drop(counter));
    }
}
