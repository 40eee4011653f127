//! The processes of the target, and the files of code that they have or are expected to get.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::binary::CodeFile;
use crate::capture::bpf::SharedMaps;
use crate::capture::marks::hello_in;
use crate::capture::probes::Reach;
use crate::capture::{CodeMapping, Event, EventKind, cgroup_members, machine, snapshot};
use crate::model::{LossKind, Nanos, Pid};
use crate::resolve::address_space::{AddressSpace, Mapping};
use crate::resolve::files::Files;
use crate::resolve::host::{Live, Witness};

/// Any process on the machine is apt to run the files in these directories.
const SYSTEM_DIRECTORIES: [&str; 5] = ["/usr", "/lib", "/lib64", "/bin", "/sbin"];

pub enum Scope {
    Everything,
    Cgroup(File),
    /// The processes that the kernel's fork hook follows.
    Followed,
    /// The processes that the kernel follows by their names, which any process may take.
    Named,
}

/// A file's identity. Two files share it exactly if the kernel would put one uprobe in both.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FileId {
    /// The device is `None` in an overlay, because several overlays can show one file.
    device: Option<u64>,
    pub inode: u64,
    version: (u64, i64, i64),
}

impl FileId {
    /// Whether both are the same file, whatever has been written to it in between.
    pub fn is_same_file(self, other: Self) -> bool {
        (self.device, self.inode) == (other.device, other.inode)
    }
}

#[derive(Clone)]
pub struct Code {
    pub id: FileId,
    pub file: Arc<CodeFile>,
}

impl Code {
    pub fn of(file: Arc<CodeFile>) -> Option<Self> {
        let opened = &*file.file()?;
        let (meta, system) = (opened.metadata().ok()?, rustix::fs::fstatfs(opened).ok()?);
        let device = (system.f_type != libc::OVERLAYFS_SUPER_MAGIC).then_some(meta.dev());
        let version = (meta.len(), meta.mtime(), meta.mtime_nsec());
        Some(Self { id: FileId { device, inode: meta.ino(), version }, file })
    }

    pub fn is_overwritten(&self) -> bool {
        !self.file.is_unchanged() && self.file.file().is_some()
    }
}

#[derive(Clone, Default)]
pub struct Member {
    space: AddressSpace,
    pub mapped: Vec<Code>,
    /// The files that the process has mapped since its probes were last seen to, and when.
    pub new: Vec<(FileId, Nanos)>,
    is_launched: bool,
    has_lost_main_thread: bool,
}

impl Member {
    pub fn maps(&self, file: FileId) -> bool {
        self.mapped.iter().any(|code| code.id == file)
    }
}

pub struct Members {
    scope: Scope,
    shared: Arc<SharedMaps>,
    /// The process that launches the command. Its child is a copy of rprof until held for probes.
    launcher: Option<Pid>,
    files: Files,
    pub by_pid: FxHashMap<Pid, Member>,
    pub expected: Vec<Code>,
}

/// What a list of events calls for.
#[derive(Default)]
pub struct Changes {
    pub changed: FxHashSet<Pid>,
    /// The processes that have ended, whose links are of no more use.
    pub gone: Vec<Pid>,
    /// The inodes of the files that other processes have mapped.
    pub mapped_outside: FxHashSet<u64>,
    /// Processes whose main thread has ended before the others.
    pub beheaded: Vec<Pid>,
}

impl Members {
    pub fn new(scope: Scope, shared: Arc<SharedMaps>, launcher: Option<Pid>) -> Self {
        let (by_pid, expected) = Default::default();
        Self { scope, shared, launcher, files: Files::new(Arc::new(Live)), by_pid, expected }
    }

    pub fn shared_maps(&self) -> &SharedMaps {
        &self.shared
    }

    pub fn is_whole_machine(&self) -> bool {
        matches!(self.scope, Scope::Everything)
    }

    /// Whether a process that no member starts can become one.
    pub fn is_open(&self) -> bool {
        !matches!(self.scope, Scope::Followed)
    }

    fn in_scope(&self) -> impl Fn(Pid) -> bool + use<> {
        let listed = match &self.scope {
            Scope::Cgroup(cgroup) => Some(FxHashSet::from_iter(cgroup_members(cgroup))),
            _ => None,
        };
        let (is_all, shared) = (self.is_whole_machine(), Arc::clone(&self.shared));
        move |pid| {
            pid.0 != std::process::id()
                && (is_all
                    || listed.as_ref().map_or(shared.is_followed(pid), |it| it.contains(&pid)))
        }
    }

    /// Reads the processes in scope from `/proc`. Their files count as new from `since`.
    pub fn adopt(&mut self, only_unknown: bool, since: Option<Nanos>) -> FxHashSet<Pid> {
        let is_in_scope = self.in_scope();
        let mut pids = FxHashSet::from_iter(snapshot::all_pids());
        pids.retain(|&pid| is_in_scope(pid) && !(only_unknown && self.by_pid.contains_key(&pid)));
        pids.retain(|&pid| self.adopt_one(pid, since));
        pids
    }

    fn adopt_one(&mut self, pid: Pid, since: Option<Nanos>) -> bool {
        let Ok(process) = snapshot::process(pid) else { return false };
        let witness = Witness::of(&process);
        self.by_pid.entry(pid).or_default().has_lost_main_thread = !process.threads.contains(&pid);
        process.mappings.iter().for_each(|mapping| self.map(pid, mapping, witness, since));
        true
    }

    fn map(&mut self, pid: Pid, mapping: &CodeMapping, witness: Witness, since: Option<Nanos>) {
        let is_code = mapping.inode != 0 && hello_in(mapping).is_none();
        let Some(member) = self.by_pid.get_mut(&pid).filter(|_| is_code) else { return };
        let file = self.files.behind(mapping, witness);
        if let Some(code) = file.clone().and_then(Code::of)
            && !member.mapped.iter().any(|known| known.id == code.id)
        {
            member.new.extend(since.map(|time| (code.id, time)));
            member.mapped.push(code);
        }
        let range = mapping.start..mapping.end;
        member.space.insert(Mapping::new(range, mapping.file_offset, file, Nanos(0)));
    }

    /// Forgets what a file held, reads again the processes that had it, and returns their pids.
    pub fn forget(&mut self, file: FileId) -> Vec<Pid> {
        self.expected.retain(|code| code.id != file);
        let mut pids = Vec::new();
        for (&pid, member) in self.by_pid.iter_mut().filter(|(_, it)| it.maps(file)) {
            member.mapped.retain(|code| code.id != file);
            pids.push(pid);
        }
        pids.retain(|&pid| self.adopt_one(pid, None));
        pids
    }

    pub fn add_launched(&mut self, pid: Pid) {
        self.by_pid.insert(pid, Member { is_launched: true, ..Member::default() });
    }

    pub fn observe(&mut self, events: &[Event]) -> Changes {
        let (is_in_scope, mut changes) = (self.in_scope(), Changes::default());
        for &Event { time, ref kind } in events {
            match *kind {
                EventKind::Forked { parent, pid, .. } if parent != pid => {
                    if Some(parent) == self.launcher {
                        continue;
                    }
                    changes.gone.extend(self.by_pid.remove(&pid).map(|_| pid));
                    // A child that has already exited is in no cgroup's list.
                    if let Some(Member { space, mapped, .. }) = self.by_pid.get(&parent).cloned() {
                        let new = mapped.iter().map(|code| (code.id, time)).collect();
                        self.by_pid.insert(pid, Member { space, mapped, new, ..Member::default() });
                        changes.changed.insert(pid);
                    }
                }
                EventKind::Executed { pid, .. } => {
                    if let Some(member) = self.by_pid.get_mut(&pid) {
                        (member.space, member.mapped) = Default::default();
                        member.has_lost_main_thread = false;
                    }
                }
                EventKind::Mapped { pid, tid, ref mapping } => {
                    if self.by_pid.contains_key(&pid) || is_in_scope(pid) {
                        self.by_pid.entry(pid).or_default();
                        let witness = Witness { tid, parent: self.launcher, mapped_at: Some(time) };
                        self.map(pid, mapping, witness, Some(time));
                        changes.changed.insert(pid);
                    } else {
                        changes.mapped_outside.insert(mapping.inode);
                    }
                }
                EventKind::Exited { pid, tid } if pid == tid => {
                    self.by_pid
                        .get_mut(&pid)
                        .into_iter()
                        .for_each(|it| it.has_lost_main_thread = true);
                }
                EventKind::Lost { kind: LossKind::TaskEvents | LossKind::NewCpus, .. } => {
                    changes.changed.extend(self.adopt(false, Some(time)));
                }
                _ => {}
            }
        }
        changes
    }

    /// Forgets the processes that have ended, and finds those that have joined a cgroup or taken a name.
    pub fn sweep(&mut self, now: Nanos) -> Changes {
        let mut changes = Changes::default();
        for (&pid, _) in self.by_pid.iter().filter(|(_, it)| it.has_lost_main_thread) {
            let is_gone = snapshot::live_threads(pid).is_empty();
            if is_gone { &mut changes.gone } else { &mut changes.beheaded }.push(pid);
        }
        changes.gone.iter().for_each(|pid| _ = self.by_pid.remove(pid));
        if let Scope::Cgroup(_) | Scope::Named = self.scope {
            changes.changed = self.adopt(true, Some(now));
        }
        changes
    }

    /// Says how to link to a process, or returns `None` if such a link would never fire.
    pub fn reach(&self, pid: Pid) -> Option<Reach> {
        let member = self.by_pid.get(&pid).filter(|member| !member.has_lost_main_thread)?;
        Some(if member.is_launched { Reach::AfterExec(pid) } else { Reach::Process(pid) })
    }

    /// Returns every file of code once, with the expected ones first.
    pub fn all_code(&self) -> Vec<Code> {
        let (mapped, mut seen) =
            (self.by_pid.values().flat_map(|it| &it.mapped), FxHashSet::default());
        self.expected.iter().chain(mapped).filter(|code| seen.insert(code.id)).cloned().collect()
    }

    /// The file at an address of a process, and the address that the linker gave that place.
    pub fn locate(&self, pid: Pid, address: u64) -> Option<(Code, u64)> {
        let mapping = self.by_pid.get(&pid)?.space.find(address)?;
        let file = mapping.file.clone()?;
        let linked = file.image()?.address_of(mapping.offset_of(address))?;
        Some((Code::of(file)?, linked))
    }

    /// Whether breakpoints may go into the file itself, where a new process has them from its first
    /// instruction. That is so only if nobody else is seen to use it, or is likely to.
    pub fn has_to_itself(&self, code: &Code) -> bool {
        let is_system = SYSTEM_DIRECTORIES.iter().any(|it| code.file.path.starts_with(it));
        if is_system || machine::own_pid_namespace() != 0 {
            return false;
        }
        let is_in_scope = self.in_scope();
        let mut others = snapshot::all_pids().into_iter().filter(|&pid| !is_in_scope(pid));
        let is_it = |it: &CodeMapping| it.inode == code.id.inode || it.path == code.file.path;
        !others.any(|pid| snapshot::process(pid).is_ok_and(|it| it.mappings.iter().any(is_it)))
    }
}
