//! Watches the cgroups that limit the target's CPU time, and reports those that are throttled.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use procfs::process::{MountInfo, Process};

use super::reading_buffer::ReadingBuffer;
use super::system::field;
use crate::capture::{Metric, Subject, now};
use crate::model::{Nanos, Owner, Pid, cgroup_series};

const LIMIT: Metric = Metric::gauge(cgroup_series::LIMIT, "CPUs");
const THROTTLES: Metric = Metric::cumulative(cgroup_series::THROTTLES, "");
const THROTTLED_TIME: Metric = Metric::cumulative(cgroup_series::THROTTLED_TIME, "s");

/// Each takes two files a round.
const MAX_WATCHED: usize = 256;
/// Processes move and limits are set at any time, so each round looks at this many more processes
/// or directories, in turn.
const LOOKS_PER_ROUND: usize = 16;

pub struct Quotas {
    /// Of the hierarchy that has the CPU controller.
    mount: Option<MountInfo>,
    /// By directory. `None` before the first reading.
    watched: BTreeMap<PathBuf, Option<Watched>>,
    is_full: bool,
    next_member: usize,
    unvisited: Vec<PathBuf>,
}

enum Watched {
    /// Most limits are never reached, and those get no series.
    NeverThrottled(Stat),
    Reported(Arc<Subject>),
}

#[derive(Clone, Copy)]
struct Stat {
    time: Nanos,
    cpus: f64,
    throttles: f64,
    throttled_seconds: f64,
}

/// How many CPUs a cgroup may keep busy, by the files of version 2 or else of version 1.
fn limit(directory: &Path) -> Option<f64> {
    let read = |name| fs::read_to_string(directory.join(name)).ok();
    let text = read("cpu.max")
        .or_else(|| Some(read("cpu.cfs_quota_us")? + " " + &read("cpu.cfs_period_us")?))?;
    // No limit is `max` or -1.
    let mut numbers = text.split_whitespace().map(|it| it.parse::<u64>().ok());
    Some(numbers.next()?? as f64 / numbers.next()?? as f64)
}

impl Stat {
    fn read(directory: &Path) -> Option<Self> {
        let text = fs::read_to_string(directory.join("cpu.stat")).ok()?;
        let in_version_1 = || Some(field(&text, "throttled_time ")? / 1e9);
        let in_version_2 = field(&text, "throttled_usec ").map(|it| it / 1e6);
        Some(Self {
            time: now(),
            cpus: limit(directory)?,
            throttles: field(&text, "nr_throttled ")?,
            throttled_seconds: in_version_2.or_else(in_version_1)?,
        })
    }

    fn put(self, buffer: &mut ReadingBuffer, subject: &Arc<Subject>) {
        buffer.put_at(self.time, subject, LIMIT, self.cpus);
        buffer.put_at(self.time, subject, THROTTLES, self.throttles);
        buffer.put_at(self.time, subject, THROTTLED_TIME, self.throttled_seconds);
    }
}

impl Quotas {
    pub fn find() -> Self {
        let mounts = Process::myself().and_then(|it| it.mountinfo()).map_or(Vec::new(), |it| it.0);
        let version_1 =
            |it: &&MountInfo| it.fs_type == "cgroup" && it.super_options.contains_key("cpu");
        let version_2 = || mounts.iter().find(|it| it.fs_type == "cgroup2");
        let mount = mounts.iter().find(version_1).or_else(version_2).cloned();
        let (watched, is_full, next_member, unvisited) = Default::default();
        Self { mount, watched, is_full, next_member, unvisited }
    }

    /// A process is limited by its own cgroup and by all above it.
    pub fn look_at(&mut self, members: &[Pid]) {
        let count = members.len().min(LOOKS_PER_ROUND);
        let first = self.next_member % members.len().max(1);
        self.next_member = first + count;
        let looked_at = members.iter().cycle().skip(first).take(count);
        let mut directories = Vec::from_iter(looked_at.flat_map(|&pid| self.directories_of(pid)));
        directories.sort();
        directories.dedup();
        directories.into_iter().for_each(|it| self.watch_if_limited(it));
    }

    fn directories_of(&self, pid: Pid) -> Vec<PathBuf> {
        let Some(mount) = &self.mount else { return Vec::new() };
        let controller = if mount.fs_type == "cgroup" { "cpu" } else { "" };
        let lines = fs::read_to_string(format!("/proc/{pid}/cgroup")).unwrap_or_default();
        let own = lines.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
            controllers.split(',').any(|it| it == controller).then_some(Path::new(path))
        });
        // One outside rprof's own cgroup namespace cannot be read.
        let own = own.and_then(|it| it.strip_prefix(&mount.root).ok());
        let own = own.filter(|it| !it.starts_with(".."));
        own.into_iter().flat_map(Path::ancestors).map(|it| mount.mount_point.join(it)).collect()
    }

    pub fn look_everywhere(&mut self) {
        if self.unvisited.is_empty() {
            self.unvisited.extend(self.mount.as_ref().map(|it| it.mount_point.clone()));
        }
        for _ in 0..LOOKS_PER_ROUND {
            let Some(directory) = self.unvisited.pop() else { break };
            let entries = fs::read_dir(&directory).into_iter().flatten().flatten();
            let below = entries.filter(|it| it.file_type().is_ok_and(|it| it.is_dir()));
            self.unvisited.extend(below.map(|it| it.path()));
            self.watch_if_limited(directory);
        }
    }

    fn watch_if_limited(&mut self, directory: PathBuf) {
        if self.watched.contains_key(&directory) || limit(&directory).is_none() {
            return;
        }
        if self.watched.len() < MAX_WATCHED {
            self.watched.insert(directory, None);
        } else {
            self.is_full = true;
        }
    }

    pub fn poll(&mut self, buffer: &mut ReadingBuffer) {
        let Some(mount) = &self.mount else { return };
        if self.is_full {
            let message =
                format!("only {MAX_WATCHED} cgroups with a CPU limit are watched for throttling");
            buffer.mention("quotas", message);
        }
        self.watched.retain(|directory, watched| {
            let Some(stat) = Stat::read(directory) else { return false };
            match watched {
                Some(Watched::Reported(subject)) => stat.put(buffer, subject),
                Some(Watched::NeverThrottled(before)) if stat.throttles > before.throttles => {
                    let path = directory.strip_prefix(&mount.mount_point).unwrap_or(directory);
                    let name = format!("cgroup {}", Path::new(&mount.root).join(path).display());
                    let subject = Subject::named(Owner::Process, name);
                    [*before, stat].into_iter().for_each(|it| it.put(buffer, &subject));
                    *watched = Some(Watched::Reported(subject));
                }
                _ => *watched = Some(Watched::NeverThrottled(stat)),
            }
            true
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_files_of_version_2() {
        let directory = tempfile::tempdir().unwrap();
        let write = |name, text| fs::write(directory.path().join(name), text).unwrap();
        write("cpu.stat", "usage_usec 9\nnr_periods 50\nnr_throttled 49\nthrottled_usec 4250000\n");
        write("cpu.max", "max 100000\n");
        assert!(Stat::read(directory.path()).is_none());
        write("cpu.max", "15000 100000\n");
        let stat = Stat::read(directory.path()).unwrap();
        assert_eq!((stat.cpus, stat.throttles, stat.throttled_seconds), (0.15, 49.0, 4.25));
    }
}
