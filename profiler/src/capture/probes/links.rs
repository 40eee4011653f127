//! Breakpoints in a file. The kernel takes them out when their link closes, even after `kill -9`.

use std::ffi::{CStr, CString};
use std::fs::{self, File};
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};

use perf_event::events::Software;
use perf_event::{Builder, Counter};
use profiler_common::probes::ONLY_AFTER_EXEC;

use super::{SiteId, system};
use crate::model::{FileOffset, Pid};

const PMU_TYPE: &str = "/sys/bus/event_source/devices/uprobe/type";
/// Where the uprobe PMU takes the file offset of a semaphore.
const SEMAPHORE_SHIFT: u32 = 32;

#[derive(Clone, Copy, Debug)]
pub struct Breakpoint {
    pub offset: FileOffset,
    pub semaphore: Option<FileOffset>,
    /// Whether this is a uretprobe, which replaces the return address.
    pub is_return: bool,
    pub site: SiteId,
}

/// Which processes get the breakpoints.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// Every process that maps the file, now or later.
    Everyone,
    Process(Pid),
    /// rprof's child, whose hits do not count until it has become the command.
    AfterExec(Pid),
}

impl Reach {
    pub fn pid(self) -> Option<Pid> {
        if let Self::Process(pid) | Self::AfterExec(pid) = self { Some(pid) } else { None }
    }
}

pub struct Link(Vec<OwnedFd>);

impl Link {
    /// Places the breakpoints. Without `is_multi`, each takes a perf event of its own.
    pub(super) fn open(
        program: BorrowedFd,
        file: &File,
        breakpoints: &[Breakpoint],
        reach: Reach,
        is_multi: bool,
    ) -> io::Result<Self> {
        let flags = if matches!(reach, Reach::AfterExec(_)) { ONLY_AFTER_EXEC } else { 0 };
        let cookie = |it: &Breakpoint| u64::from(it.site.0) | flags;
        let (mut link, path, pid) = (Self(Vec::new()), path_of(file)?, reach.pid());
        if is_multi {
            let row =
                |it: &Breakpoint| [it.offset.0, it.semaphore.map_or(0, |it| it.0), cookie(it)];
            for are_returns in [true, false] {
                let chosen = breakpoints.iter().filter(|it| it.is_return == are_returns);
                let (rows, pid) = (Vec::from_iter(chosen.map(row)), pid.unwrap_or_default().0);
                if !rows.is_empty() {
                    link.0.push(system::link_uprobes(program, &path, &rows, pid, are_returns)?);
                }
            }
        } else {
            for it in breakpoints {
                let mut event = perf_uprobe(&path, it.offset, it.semaphore, it.is_return, pid)?;
                link.0.push(system::link_event(program, &event, cookie(it))?);
                event.enable()?;
            }
        }
        Ok(link)
    }

    /// Closes links on several threads, so that the kernel's waits overlap, and waits for them all.
    pub fn close_all(mut links: Vec<Self>) {
        const THREADS: usize = 16;
        let share = links.len().div_ceil(THREADS).max(1);
        std::thread::scope(|scope| {
            for some in links.chunks_mut(share) {
                scope.spawn(|| some.iter_mut().for_each(|link| link.0.clear()));
            }
        });
    }
}

/// Closing waits for the kernel, up to a tenth of a second for each descriptor.
impl Drop for Link {
    fn drop(&mut self) {
        let descriptors = std::mem::take(&mut self.0);
        if !descriptors.is_empty() {
            let _ = std::thread::Builder::new().spawn(move || drop(descriptors));
        }
    }
}

fn path_of(file: &File) -> io::Result<CString> {
    Ok(CString::new(
        crate::system::descriptors::descriptor_path(file).into_os_string().into_encoded_bytes(),
    )?)
}

/// Opens a uprobe in one process or all. perf-event2's own cannot be built, and has no semaphore.
pub fn perf_uprobe(
    path: &CStr,
    offset: FileOffset,
    semaphore: Option<FileOffset>,
    is_return: bool,
    pid: Option<Pid>,
) -> io::Result<Counter> {
    let no_uprobes = |_| io::Error::other("this kernel was built without CONFIG_UPROBE_EVENTS");
    let semaphore = u32::try_from(semaphore.map_or(0, |it| it.0)).map_err(io::Error::other)?;
    let mut builder = Builder::new(Software::DUMMY);
    let attributes = builder.attrs_mut();
    let kind = fs::read_to_string(PMU_TYPE).map_err(no_uprobes)?;
    attributes.type_ = kind.trim().parse().map_err(io::Error::other)?;
    attributes.config = u64::from(semaphore) << SEMAPHORE_SHIFT | u64::from(is_return);
    attributes.uprobe_path = path.as_ptr() as u64;
    attributes.probe_offset = offset.0;
    match pid {
        Some(pid) => builder.observe_pid(pid.0 as i32).any_cpu().build(),
        // The program runs on every CPU all the same.
        None => builder.any_pid().one_cpu(0).build(),
    }
}
