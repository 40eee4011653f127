//! What this machine allows, asked before recording and by `rprof doctor`.

use std::fs;

use rustix::thread::{CapabilitySet, capabilities};

use super::CaptureError;
use super::error::failed_to;
pub use super::target::cgroup2_mount;

pub fn sysctl(name: &str) -> Option<i64> {
    fs::read_to_string(format!("/proc/sys/{}", name.replace('.', "/"))).ok()?.trim().parse().ok()
}

pub fn has_capability(wanted: CapabilitySet) -> bool {
    capabilities(None).is_ok_and(|sets| sets.effective.contains(wanted))
}

pub fn check_privilege() -> Result<(), CaptureError> {
    let allowed = has_capability(CapabilitySet::SYS_ADMIN)
        || has_capability(CapabilitySet::BPF | CapabilitySet::PERFMON);
    if allowed { Ok(()) } else { Err(CaptureError::NoPrivilege) }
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

/// Returns the kernel's release.
pub fn check_kernel() -> Result<String, CaptureError> {
    let name = rustix::system::uname();
    let [machine, release, build] =
        [name.machine(), name.release(), name.version()].map(|text| text.to_string_lossy());
    match kernel_problem(&machine, &release, &build) {
        Some(problem) => Err(CaptureError::UnsupportedKernel(problem)),
        None => Ok(release.into_owned()),
    }
}

fn kernel_problem(machine: &str, release: &str, build: &str) -> Option<String> {
    if machine != "x86_64" {
        return Some(format!("rprof runs on x86_64, and this is {machine}"));
    }
    // Debian's release is 6.1.0 whatever the patch level, which its build string gives.
    let patched = build.split_once("Debian ").and_then(|(_, rest)| version(rest));
    let (major, minor, patch) = patched.or_else(|| version(release))?;
    // bpf_loop came in 5.17. Red Hat backports it.
    if (major, minor) < (5, 17) && !release.contains(".el9") {
        return Some(format!("Linux {release} is too old for rprof's eBPF; use 6.1.36 or later"));
    }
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

pub fn online_cpus() -> Result<Vec<u32>, CaptureError> {
    aya::util::online_cpus().map_err(|(_, error)| failed_to("list the CPUs")(error))
}

#[cfg(test)]
mod tests {
    use super::kernel_problem;

    #[test]
    fn debians_patch_level_decides_whether_it_can_freeze() {
        let debian = |build| kernel_problem("x86_64", "6.1.0-9-amd64", build);
        assert!(debian("#1 SMP Debian 6.1.27-1 (2023-05-08)").unwrap().contains("freeze"));
        assert_eq!(debian("#1 SMP Debian 6.1.38-4 (2023-08-08)"), None);
    }

    #[test]
    fn old_and_freezing_kernels_are_refused() {
        let refused = |release| kernel_problem("x86_64", release, "#1 SMP").is_some();
        assert!(["5.15.0-91", "5.19.17", "6.0.3", "6.2.0-39", "6.3.9"].into_iter().all(refused));
        assert!(!["5.18.1", "6.1.36", "6.3.10", "6.4.0", "7.3.0-rc1"].into_iter().any(refused));
    }
}
