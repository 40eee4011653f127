//! What to profile.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::machine::cgroup_mounts;
use super::{CaptureError, NamePattern, snapshot};
use crate::model::Pid;
use crate::system::descriptors::descriptor_path;

const CGROUP_SUPER_MAGIC: i64 = 0x27_e0eb;
const CGROUP2_SUPER_MAGIC: i64 = 0x6367_7270;

#[derive(Debug)]
pub enum Target {
    /// These processes, with their threads and descendants, present and future.
    Processes(Vec<Pid>),
    /// Each process for as long as its name matches.
    Named(NamePattern),
    Everything,
    /// An open cgroup directory, with the cgroups below it.
    Cgroup(File),
    /// Whatever this process starts from now on, from the child's exec.
    LaunchedBy(Pid),
}

impl Target {
    /// Targets the processes with these ids. A thread's id stands for its process.
    pub fn processes(ids: &[Pid]) -> Result<Self, CaptureError> {
        let process_of = |&id: &Pid| {
            let pid = snapshot::process_of_thread(id).ok_or(CaptureError::NoSuchProcess(id))?;
            if snapshot::live_threads(pid).is_empty() {
                return Err(CaptureError::Zombie(id));
            }
            Ok(pid)
        };
        Ok(Self::Processes(ids.iter().map(process_of).collect::<Result<_, _>>()?))
    }

    /// Targets a cgroup. `path` is a directory, or a name as `/proc/PID/cgroup` gives it.
    pub fn cgroup(path: &Path) -> Result<Self, CaptureError> {
        let refuse = |cause: String| CaptureError::Cgroup { path: path.to_owned(), cause };
        let is_cgroup = |dir: &PathBuf| {
            let kind = rustix::fs::statfs(dir).map(|fs| fs.f_type);
            dir.is_dir() && matches!(kind, Ok(CGROUP_SUPER_MAGIC | CGROUP2_SUPER_MAGIC))
        };
        let (mounts, name) = (cgroup_mounts(), path.strip_prefix("/").unwrap_or(path));
        let below_mounts = mounts.iter().map(|it| it.mount_point.join(name));
        let Some(directory) = [path.to_owned()].into_iter().chain(below_mounts).find(is_cgroup)
        else {
            let first = mounts.first().map(|it| it.mount_point.display());
            return Err(refuse(match (fs::metadata(path), first) {
                (_, None) => "no cgroups are mounted".into(),
                (Err(_), Some(at)) => format!("no such directory, here or in {at}"),
                (Ok(_), Some(at)) => format!("not a cgroup's directory; those are in {at}"),
            }));
        };
        File::open(directory).map(Self::Cgroup).map_err(|error| refuse(error.to_string()))
    }

    /// The number of the cgroup's hierarchy, if the target is a cgroup of version 1.
    pub(super) fn version_1_hierarchy(&self) -> Option<u32> {
        let Self::Cgroup(directory) = self else { return None };
        let device = directory.metadata().ok()?.dev();
        let device = format!("{}:{}", rustix::fs::major(device), rustix::fs::minor(device));
        let mount =
            cgroup_mounts().into_iter().find(|it| it.majmin == device && it.fs_type == "cgroup")?;
        // A hierarchy goes by its controllers, or by `name=NAME`, which are its mount's options too.
        let is_option = |word: &String| {
            let (key, value) =
                word.split_once('=').map_or((&**word, None), |it| (it.0, Some(it.1)));
            mount.super_options.get(key).is_some_and(|it| it.as_deref() == value)
        };
        let own = procfs::process::Process::myself().ok()?.cgroups().ok()?;
        own.into_iter().find(|it| it.controllers.iter().any(is_option)).map(|it| it.hierarchy)
    }
}

/// The processes in an open cgroup and in those below it.
pub fn cgroup_members(cgroup: &File) -> Vec<Pid> {
    let mut members = Vec::new();
    let mut directories = vec![descriptor_path(cgroup)];
    while let Some(directory) = directories.pop() {
        let pids = fs::read_to_string(directory.join("cgroup.procs")).unwrap_or_default();
        members.extend(pids.lines().filter_map(|pid| pid.parse().ok().map(Pid)));
        let below = fs::read_dir(directory).into_iter().flatten().flatten();
        directories.extend(below.map(|entry| entry.path()).filter(|path| path.is_dir()));
    }
    members
}
