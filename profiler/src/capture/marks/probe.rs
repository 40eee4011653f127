//! A uprobe on the USDT probe of one process.

use std::ffi::CString;
use std::fs;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::atomic::Ordering::Relaxed;

use perf_event::events::Software;
use perf_event::{Builder, Counter};

use super::MarkFile;
use crate::capture::snapshot;
use crate::model::Pid;

const PMU_TYPE: &str = "/sys/bus/event_source/devices/uprobe/type";
/// Where the uprobe PMU takes the file offset of a semaphore.
const SEMAPHORE_SHIFT: u32 = 32;

/// The kernel takes the breakpoint out and lowers the semaphore when it is closed.
pub struct Probe(Option<Counter>);

impl Probe {
    /// The process says where its probe is. The breakpoint goes into that process alone, so a lie
    /// harms no other.
    pub fn attach(pid: Pid, file: &MarkFile, program: BorrowedFd) -> Option<Self> {
        let header = &file.shared().header;
        let maps = fs::read(format!("/proc/{pid}/maps")).ok()?;
        let locate = |address: u64| {
            let mut mappings = maps.split(|&byte| byte == b'\n').filter_map(snapshot::any_mapping);
            let (mapping, _) = mappings.find(|(it, _)| (it.start..it.end).contains(&address))?;
            Some((address - mapping.start + mapping.file_offset, mapping))
        };
        let (offset, code) = locate(header.probe_address.load(Relaxed))?;
        let (semaphore, data) = locate(header.semaphore_address.load(Relaxed))?;
        if (code.device, code.inode) != (data.device, data.inode) {
            return None;
        }

        let path = format!("/proc/{pid}/map_files/{:x}-{:x}", code.start, code.end);
        let path = CString::new(path).ok()?;
        // perf-event2's own `UProbe` cannot be built, and has no semaphore.
        let mut builder = Builder::new(Software::DUMMY);
        let attributes = builder.attrs_mut();
        attributes.type_ = fs::read_to_string(PMU_TYPE).ok()?.trim().parse().ok()?;
        attributes.config = u64::from(u32::try_from(semaphore).ok()?) << SEMAPHORE_SHIFT;
        attributes.uprobe_path = path.as_ptr() as u64;
        attributes.probe_offset = offset;
        let mut counter = builder.observe_pid(pid.0 as i32).any_cpu().build().ok()?;
        counter.set_bpf(program.as_raw_fd()).and_then(|()| counter.enable()).ok()?;
        Some(Self(Some(counter)))
    }
}

/// Closing waits a tenth of a second for the kernel, which recording cannot.
impl Drop for Probe {
    fn drop(&mut self) {
        let counter = self.0.take();
        let _ = std::thread::Builder::new().spawn(move || drop(counter));
    }
}
