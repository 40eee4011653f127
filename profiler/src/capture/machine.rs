//! What this machine allows, asked before recording and by `rprof doctor`.

use std::io::BufRead;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;
use std::sync::LazyLock;
use std::{fs, io};

use procfs::FromRead;
use procfs::process::{MountInfo, Process};
use rustix::thread::{CapabilitySet, capabilities};

use profiler_common::records::MAX_KERNEL_FRAMES;

use super::CaptureError;
use crate::order::SortRows;

pub fn sysctl(name: &str) -> Option<i64> {
    fs::read_to_string(format!("/proc/sys/{}", name.replace('.', "/"))).ok()?.trim().parse().ok()
}

pub fn has_capability(wanted: CapabilitySet) -> bool {
    capabilities(None).is_ok_and(|sets| sets.effective.contains(wanted))
}

/// Root in a user namespace, as in a rootless container, has no rights over the kernel.
fn is_privileged(wanted: CapabilitySet) -> bool {
    const INITIAL_USER_NAMESPACE: u64 = 0xefff_fffd;
    let is_nested =
        fs::metadata("/proc/self/ns/user").is_ok_and(|it| it.ino() != INITIAL_USER_NAMESPACE);
    has_capability(wanted) && !is_nested
}

pub fn check_privilege() -> Result<(), CaptureError> {
    let allowed = is_privileged(CapabilitySet::SYS_ADMIN)
        || is_privileged(CapabilitySet::BPF | CapabilitySet::PERFMON);
    if allowed { Ok(()) } else { Err(CaptureError::NoPrivilege) }
}

/// Checks that rprof may sample `what`: with privilege, or if perf's paranoia is at most `highest`.
pub fn check_perf(what: &'static str, highest: i64) -> Result<(), CaptureError> {
    let allowed = [CapabilitySet::SYS_ADMIN, CapabilitySet::PERFMON].into_iter().any(is_privileged)
        || sysctl("kernel.perf_event_paranoid").is_none_or(|it| it <= highest);
    if allowed { Ok(()) } else { Err(CaptureError::Paranoid { what, highest }) }
}

/// Debian's and Ubuntu's kernels have higher settings, at which only `CAP_SYS_ADMIN` counts.
pub fn check_perfmon() -> Result<(), CaptureError> {
    let is_refused = || {
        let opened = perf_event::Builder::new(perf_event::events::Software::DUMMY).build();
        opened.is_err_and(|it| it.raw_os_error() == Some(libc::EACCES))
    };
    let is_in_doubt = is_privileged(CapabilitySet::PERFMON)
        && !has_capability(CapabilitySet::SYS_ADMIN)
        && sysctl("kernel.perf_event_paranoid") > Some(2);
    if is_in_doubt && is_refused() { Err(CaptureError::PerfmonIgnored) } else { Ok(()) }
}

pub fn may_sample_kernel() -> bool {
    check_perf("the kernel", 1).is_ok()
}

pub fn shows_kernel_addresses() -> bool {
    let has_address = |line: String| !line.starts_with("0000000000000000");
    let symbols = fs::File::open("/proc/kallsyms").map(|file| io::BufReader::new(file).lines());
    symbols.is_ok_and(|lines| lines.map_while(Result::ok).take(5000).any(has_address))
}

/// Another namespace's `/proc` would show other processes under the pids that rprof is given.
pub fn check_proc() -> Result<(), CaptureError> {
    let own = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let numbers = own.lines().find_map(|line| line.strip_prefix("NSpid:"));
    let is_foreign = own.is_empty() || numbers.is_some_and(|it| it.split_whitespace().count() > 1);
    if is_foreign { Err(CaptureError::ForeignProc) } else { Ok(()) }
}

/// Returns the inode of rprof's pid namespace, or 0 for the initial one.
pub fn own_pid_namespace() -> u32 {
    const INITIAL: u64 = 0xefff_fffc;
    let inode = fs::metadata("/proc/self/ns/pid").map_or(INITIAL, |namespace| namespace.ino());
    if inode == INITIAL { 0 } else { inode as u32 }
}

pub fn max_frequency() -> Option<u32> {
    // The kernel's clock event never ticks faster, whatever the sysctl says.
    const CLOCK_LIMIT: i64 = 100_000;
    Some(sysctl("kernel.perf_event_max_sample_rate")?.clamp(0, CLOCK_LIMIT) as u32)
}

pub fn check_frequency(wanted: u32) -> Result<(), CaptureError> {
    match max_frequency() {
        Some(limit) if wanted > limit => Err(CaptureError::RateTooHigh { wanted, limit }),
        _ => Ok(()),
    }
}

/// Checks that rprof's eBPF cannot freeze the kernel, which no probe could safely tell, and returns
/// its release.
pub fn check_kernel() -> Result<String, CaptureError> {
    let name = rustix::system::uname();
    let [release, build] = [name.release(), name.version()].map(|text| text.to_string_lossy());
    match kernel_problem(&release, &build) {
        Some(problem) => Err(CaptureError::UnsupportedKernel(problem)),
        None => Ok(release.into_owned()),
    }
}

fn kernel_problem(release: &str, build: &str) -> Option<String> {
    // Debian's release is 6.1.0 whatever the patch level, which its build string gives.
    let patched = build.split_once("Debian ").and_then(|(_, rest)| version(rest));
    let (major, minor, patch) = patched.or_else(|| version(release))?;
    let freezes =
        matches!((major, minor, patch), (5, 19, _) | (6, 0 | 2, _) | (6, 1, ..36) | (6, 3, ..10));
    freezes.then(|| {
        format!(
            "reading a stack from eBPF can freeze Linux {major}.{minor}.{patch}; \
             use 6.1.36, 6.3.10, or 6.4 or later"
        )
    })
}

fn version(text: &str) -> Option<(u32, u32, u32)> {
    let mut numbers = text.split(|c: char| !c.is_ascii_digit()).map(|part| part.parse().ok());
    Some((numbers.next()??, numbers.next()??, numbers.next().flatten().unwrap_or(0)))
}

/// Lists the CPUs in a `state`, which is `online`, `present` or `possible`.
pub fn cpus(state: &str) -> io::Result<Vec<u32>> {
    let path = format!("/sys/devices/system/cpu/{state}");
    let list = fs::read_to_string(&path).ok().and_then(|text| cpu_list(&text));
    list.ok_or_else(|| io::Error::other(format!("cannot read {path}: mount /sys")))
}

fn cpu_list(text: &str) -> Option<Vec<u32>> {
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.parse().ok()?..=last.parse().ok()?)
    };
    let ranges = text.trim().split(',').map(range).collect::<Option<Vec<_>>>()?;
    Some(ranges.into_iter().flatten().collect())
}

/// Version 2 comes first, and then the hierarchies of version 1 that container runtimes all use.
pub fn cgroup_mounts() -> Vec<MountInfo> {
    let all = Process::myself().and_then(|it| it.mountinfo()).into_iter().flatten();
    let mut mounts = Vec::from_iter(all.filter(|it| ["cgroup2", "cgroup"].contains(&&*it.fs_type)));
    let lacks = |it: &MountInfo, controller| !it.super_options.contains_key(controller);
    mounts.sort_rows_by_key(|it| {
        (it.fs_type != "cgroup2", lacks(it, "perf_event"), lacks(it, "cpu"))
    });
    mounts
}

pub fn cgroup2_mount() -> Option<PathBuf> {
    cgroup_mounts().into_iter().find(|it| it.fs_type == "cgroup2").map(|it| it.mount_point)
}

/// Returns how many threads are runnable at this moment, on all CPUs.
pub fn runnable_threads() -> usize {
    // It is read many times a second, and opening it would take longer than that.
    static LOAD: LazyLock<Option<fs::File>> =
        LazyLock::new(|| fs::File::open("/proc/loadavg").ok());
    let mut text = [0; 128];
    let length = LOAD.as_ref().and_then(|it| it.read_at(&mut text, 0).ok());
    let load = length.and_then(|it| procfs::LoadAverage::from_read(&text[..it]).ok());
    load.map_or(0, |it| it.cur as usize)
}

/// Divides `bytes` among the online CPUs. The share is a power of two if `bytes` is.
pub fn share_of_each_cpu(bytes: usize) -> usize {
    bytes / cpus("online").map_or(1, |cpus| cpus.len().next_power_of_two())
}

/// A kernel stack with this many frames may have had more.
pub fn most_kernel_frames() -> usize {
    static MOST: LazyLock<usize> = LazyLock::new(|| {
        let setting = fs::read_to_string("/proc/sys/kernel/perf_event_max_stack");
        let setting = setting.ok().and_then(|text| text.trim().parse().ok());
        setting.unwrap_or(MAX_KERNEL_FRAMES).clamp(1, MAX_KERNEL_FRAMES)
    });
    *MOST
}

#[cfg(test)]
mod tests {
    use super::{cpu_list, kernel_problem};

    #[test]
    fn a_list_of_cpus_may_have_gaps() {
        assert_eq!(cpu_list("0,2-4,255\n"), Some(vec![0, 2, 3, 4, 255]));
        assert_eq!(cpu_list(""), None);
    }

    #[test]
    fn debians_patch_level_decides_whether_it_can_freeze() {
        let debian = |build| kernel_problem("6.1.0-9-amd64", build);
        assert!(debian("#1 SMP Debian 6.1.27-1 (2023-05-08)").unwrap().contains("freeze"));
        assert_eq!(debian("#1 SMP Debian 6.1.38-4 (2023-08-08)"), None);
    }

    #[test]
    fn only_freezing_kernels_are_refused_by_their_version() {
        let refused = |release| kernel_problem(release, "#1 SMP").is_some();
        assert!(["5.19.17", "6.0.3", "6.2.0-39", "6.3.9"].into_iter().all(refused));
        assert!(
            !["5.14.0-427.el9", "5.18.1", "6.1.36", "6.3.10", "6.4.0", "7.3.0-rc1"]
                .into_iter()
                .any(refused)
        );
    }
}
