//! What a process cost, as the kernel accounts it.

use std::fs;
use std::process::{Child, Command};
use std::time::Instant;

use anyhow::{Context, Result, ensure};

#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    /// With the children that it waited for.
    pub cpu_seconds: f64,
    pub wall_seconds: f64,
    pub peak_megabytes: f64,
}

pub struct Measured {
    pub child: Child,
    pub started: Instant,
    description: String,
}

impl Measured {
    #[expect(unsafe_code, reason = "the call has no wrapper")]
    pub fn start(command: &mut Command) -> Result<Self> {
        // A child's peak memory starts from its parent's. These make that as small as can be.
        // SAFETY: the call only gives free memory back.
        unsafe { libc::malloc_trim(0) };
        fs::write("/proc/self/clear_refs", "5")?;
        let started = Instant::now();
        let child = command.spawn().with_context(|| format!("cannot start {command:?}"))?;
        Ok(Self { child, started, description: format!("{command:?}") })
    }

    /// The kernel's memory for the eBPF maps that the process holds.
    pub fn map_megabytes(&self) -> Result<f64> {
        Ok(self.sum_of_bpf_objects("memlock:")? / 1e6)
    }

    pub fn sum_of_bpf_objects(&self, figure: &str) -> Result<f64> {
        // A map may have several descriptors.
        let mut by_id = std::collections::BTreeMap::new();
        for entry in fs::read_dir(format!("/proc/{}/fdinfo", self.child.id()))? {
            let info = fs::read_to_string(entry?.path()).unwrap_or_default();
            let field = |name| info.lines().find_map(|line| line.strip_prefix(name));
            let id = ["map_id:", "prog_id:"].map(|name| field(name).map(str::to_owned));
            // A link has its program's id, and none of its figures.
            let Some(value) = field(figure) else { continue };
            by_id.insert(id, value.trim().parse::<f64>()?);
        }
        Ok(by_id.values().sum())
    }

    #[expect(unsafe_code, reason = "only wait4 gives one child's usage")]
    pub fn finish(self) -> Result<Cost> {
        let mut status = 0;
        // SAFETY: `rusage` holds only integers, and both pointers are to live locals.
        let (waited, usage) = unsafe {
            let mut usage: libc::rusage = std::mem::zeroed();
            (libc::wait4(self.child.id() as i32, &mut status, 0, &mut usage), usage)
        };
        ensure!(waited > 0 && status == 0, "{} failed with status {status}", self.description);
        let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
        Ok(Cost {
            cpu_seconds: seconds(usage.ru_utime) + seconds(usage.ru_stime),
            wall_seconds: self.started.elapsed().as_secs_f64(),
            peak_megabytes: usage.ru_maxrss as f64 * 1024.0 / 1e6,
        })
    }
}

pub fn status_megabytes(pid: u32, field: &str) -> Option<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let kilobytes = status.lines().find_map(|line| line.strip_prefix(field))?;
    Some(kilobytes.split_whitespace().next()?.parse::<f64>().ok()? * 1024.0 / 1e6)
}
