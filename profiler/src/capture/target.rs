//! What to profile.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use super::machine::cgroup2_mount;
use super::{CaptureError, NamePattern, snapshot};
use crate::model::Pid;
use crate::system::descriptors::descriptor_path;

#[derive(Debug)]
pub enum Target {
    /// These processes, with their threads and descendants, present and future.
    Processes(Vec<Pid>),
    /// Each process for as long as its name matches.
    Named(NamePattern),
    Everything,
    /// An open cgroup v2 directory, with the cgroups below it.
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
        const CGROUP2_SUPER_MAGIC: i64 = 0x6367_7270;
        let refuse = |cause: String| CaptureError::Cgroup { path: path.to_owned(), cause };
        let is_cgroup2 = |dir: &PathBuf| {
            dir.is_dir() && rustix::fs::statfs(dir).is_ok_and(|fs| fs.f_type == CGROUP2_SUPER_MAGIC)
        };
        let mount = cgroup2_mount();
        let below_mount = mount.as_ref().map(|at| at.join(path.strip_prefix("/").unwrap_or(path)));
        let Some(directory) = [path.to_owned()].into_iter().chain(below_mount).find(is_cgroup2)
        else {
            return Err(refuse(match (fs::metadata(path), mount) {
                (_, None) => "cgroup v2 is not mounted".into(),
                (Err(_), Some(at)) => format!("no such directory, here or in {}", at.display()),
                (Ok(_), Some(at)) => {
                    format!("not a cgroup v2 directory; those are in {}", at.display())
                }
            }));
        };
        File::open(directory).map(Self::Cgroup).map_err(|error| refuse(error.to_string()))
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
