//! The machine that rprof runs on.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::time::{Duration, SystemTime};

use rustix::fs::{MemfdFlags, memfd_create};

use super::kernel_names::Kallsyms;
use super::{Host, KernelNames, TargetMemory, Witness};
use crate::capture::snapshot::{self, ProcessSnapshot};
use crate::capture::{CodeMapping, Container, command_line, container_of, machine, now};
use crate::model::{Nanos, Pid};
use crate::system::root::{Root, open_regular};
use crate::system::status::Status;

#[derive(Debug)]
pub struct Live;

impl Host for Live {
    fn now(&self) -> Nanos {
        now()
    }

    fn wall_clock(&self) -> SystemTime {
        SystemTime::now()
    }

    fn process(&self, pid: Pid) -> Option<ProcessSnapshot> {
        snapshot::process(pid).ok()
    }

    fn maps(&self, tid: Pid) -> Option<Vec<u8>> {
        fs::read(format!("/proc/{tid}/maps")).ok()
    }

    fn live_threads(&self, pid: Pid) -> Vec<Pid> {
        snapshot::live_threads(pid)
    }

    fn name(&self, pid: Pid) -> Option<String> {
        snapshot::name(pid)
    }

    fn age(&self, pid: Pid) -> Option<Duration> {
        snapshot::age(pid)
    }

    fn has_not_executed(&self, pid: Pid) -> bool {
        snapshot::has_not_executed(pid)
    }

    fn innermost_id(&self, tid: Pid) -> Option<u32> {
        snapshot::innermost_number(tid).map(|(id, _)| id)
    }

    fn command_line(&self, pid: Pid) -> Option<String> {
        command_line::read(pid)
    }

    fn options(&self, pid: Pid) -> Option<String> {
        let read = |name| fs::read(format!("/proc/{pid}/{name}")).ok();
        let arguments = read("cmdline").filter(|it| !it.is_empty())?;
        Some(String::from_utf8_lossy(&[arguments, read("environ")?].concat()).into())
    }

    fn container(&self, pid: Pid) -> Option<Option<Container>> {
        container_of(pid)
    }

    fn is_still_blocked(&self, tid: Pid, voluntary_switches: u64) -> bool {
        Status::of(tid).is_some_and(|status| {
            status.field("State").is_some_and(|state| !state.starts_with('R'))
                && status.field("voluntary_ctxt_switches") == Some(&voluntary_switches.to_string())
        })
    }

    fn memory(&self, tid: Pid) -> Option<Box<dyn TargetMemory>> {
        Some(Box::new(File::open(format!("/proc/{tid}/mem")).ok()?))
    }

    fn mapped_file(
        &self,
        mapping: &CodeMapping,
        path: &Path,
        witness: Witness,
    ) -> Option<(File, Root)> {
        open(mapping, path, witness)
    }

    fn vdso(&self) -> Option<File> {
        let mut file = File::from(memfd_create("vdso", MemfdFlags::CLOEXEC).ok()?);
        file.write_all(own_vdso()?).ok().map(|()| file)
    }

    fn temporary_directory(&self, pid: Pid) -> Option<Root> {
        Root::of(pid)?.narrowed_to("/tmp".as_ref())
    }

    fn most_kernel_frames(&self) -> usize {
        machine::most_kernel_frames()
    }

    fn kernel_names(&self) -> Option<Box<dyn KernelNames>> {
        Some(Box::new(Kallsyms::new()))
    }
}

impl TargetMemory for File {
    fn read(&self, address: u64, into: &mut [u8]) -> usize {
        self.read_at(into, address).unwrap_or(0)
    }
}

fn open(mapping: &CodeMapping, path: &Path, witness: Witness) -> Option<(File, Root)> {
    let mut roots = [Some(witness.tid), witness.parent]
        .into_iter()
        .flatten()
        .filter_map(Root::of)
        .chain(std::iter::once_with(Root::of_rprof).flatten());
    let has_inode = |file: &File| file.metadata().is_ok_and(|meta| meta.ino() == mapping.inode);

    // While the mapping exists this link leads to its file, deleted or not. On overlayfs the inode
    // can differ from the reported one, so the name may vouch for it instead.
    let link = format!("/proc/{}/map_files/{:x}-{:x}", witness.tid, mapping.start, mapping.end);
    if let Some(file) = open_regular(link.as_ref())
        && (has_inode(&file) || fs::read_link(&link).is_ok_and(|target| target == mapping.path))
        && !rewritten_since(&file, witness.mapped_at)
    {
        return Some((file, roots.next()?));
    }
    roots.find_map(|root| {
        let file = root.open(path)?;
        (has_inode(&file) && !rewritten_since(&file, witness.mapped_at)).then_some((file, root))
    })
}

/// A deleted file's inode number is soon reused, often for its own replacement.
fn rewritten_since(file: &File, mapped_at: Option<Nanos>) -> bool {
    let (Some(mapped_at), Ok(meta)) = (mapped_at, file.metadata()) else { return false };
    let Ok(wall_clock) = SystemTime::UNIX_EPOCH.elapsed() else { return false };
    let mapped = wall_clock.saturating_sub(Duration::from_nanos((now() - mapped_at).0));
    let after_mapping = |seconds: i64, nanos: i64| {
        (seconds, nanos) > (mapped.as_secs() as i64, mapped.subsec_nanos().into())
    };
    // Either time alone misleads: a link or chmod moves one, and `touch` can set the other.
    after_mapping(meta.mtime(), meta.mtime_nsec()) && after_mapping(meta.ctime(), meta.ctime_nsec())
}

#[expect(unsafe_code, reason = "the image has no file")]
fn own_vdso() -> Option<&'static [u8]> {
    let own = snapshot::process(Pid(std::process::id())).ok()?;
    let vdso = own.mappings.iter().find(|mapping| mapping.path == Path::new("[vdso]"))?;
    // SAFETY: the kernel keeps this range mapped, readable and constant in this process.
    Some(unsafe { std::slice::from_raw_parts(vdso.start as _, (vdso.end - vdso.start) as usize) })
}
