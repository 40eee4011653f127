//! Loads the kernel programs. Everything here detaches when it is dropped or rprof dies.

mod layout;
mod mapped;
mod process_map;
mod ring;
mod sampling;
mod segments;

use std::io::Read;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::{fs, thread};

use aya::maps::{CgroupArray, Map, MapData, MapType};
use aya::programs::{Iter, PerfEvent, ProgramType, RawTracePoint, UProbe};
use aya::sys::BpfHelper;
use aya::{Btf, Ebpf, EbpfLoader};
use profiler_common::config::{Config, Followed, ProcessEntry, follow, scope};
use profiler_common::records::PAGE_BYTES;
use profiler_common::unwind::{MAX_SEGMENTS, Tables};
use rustc_hash::FxHashSet;
use zerocopy::{FromBytes, IntoBytes};

pub use layout::read as read_kernel_layout;
pub use mapped::Mapped;
pub use process_map::{ProcessMap, WalkerMaps};
pub use ring::SampleRing;
pub use sampling::BpfSamples;
pub use segments::Segments;

use super::error::failed_to;
use super::marks::Carrier;
use super::side_walk::Codes;
use super::{CaptureError, Method, NamePattern, Target, cgroup_members, machine, snapshot};
use crate::model::Pid;
use crate::system::join;

#[cfg(not(target_arch = "aarch64"))]
pub(super) static OBJECT: &[u8] = aya::include_bytes_aligned!("x86_64.bpf.o");
#[cfg(target_arch = "aarch64")]
pub(super) static OBJECT: &[u8] = aya::include_bytes_aligned!("aarch64.bpf.o");

/// Threads beyond this go without off-CPU times, and count as losses.
const MAX_THREADS: u32 = 32768;

/// With fewer bytes than this between them, a busy program's allocations need a larger ring.
const FLOODING_INTERVAL: u32 = 32 << 10;

/// Each program goes to the first of its tracepoints that the kernel has. In this order, no thread
/// is taken in before all that can happen to it is followed.
const SCHEDULER_HOOKS: [(&str, &[&str]); 6] = [
    ("rprof_packet", &["netif_rx"]),
    // `sched_exit_tp`, from Linux 6.16, spares every system call a check.
    ("rprof_resumed", &["sched_exit_tp", "sys_exit"]),
    ("rprof_waking", &["sched_waking"]),
    ("rprof_wakeup", &["sched_wakeup"]),
    ("rprof_switch", &["sched_switch"]),
    ("rprof_new", &["sched_wakeup_new"]),
];

pub struct Programs {
    ebpf: Ebpf,
    followed: Mapped<Followed>,
    shared: Arc<SharedMaps>,
}

/// The maps, for the probes' program to be loaded with later.
pub struct SharedMaps {
    descriptors: Vec<(String, OwnedFd)>,
    followed: Mapped<Followed>,
}

impl SharedMaps {
    fn of(ebpf: &Ebpf, followed: Mapped<Followed>) -> Result<Self, CaptureError> {
        const ACTION: &str = "share the eBPF maps";
        let mut descriptors = Vec::new();
        for (name, map) in ebpf.maps() {
            if let Map::Array(it)
            | Map::ArrayOfMaps(it)
            | Map::HashMap(it)
            | Map::LruHashMap(it)
            | Map::PerCpuArray(it)
            | Map::RingBuf(it) = map
            {
                let copy = it.fd().as_fd().try_clone_to_owned().map_err(failed_to(ACTION))?;
                descriptors.push((name.to_owned(), copy));
            }
        }
        Ok(Self { descriptors, followed })
    }

    pub(super) fn get(&self, name: &str) -> Option<BorrowedFd<'_>> {
        self.descriptors.iter().find(|it| it.0 == name).map(|(_, descriptor)| descriptor.as_fd())
    }

    /// Whether the fork hook, or [`Programs::follow`], has put the process in scope.
    pub fn is_followed(&self, pid: Pid) -> bool {
        self.followed.byte(pid.0 as usize) == Some(follow::WITH_CHILDREN)
    }
}

/// What the kernel's unwinder reads, and user space keeps up to date.
pub struct UnwindMaps {
    pub tables: Mapped<Tables>,
    pub segments: Segments,
    pub processes: ProcessMap<ProcessEntry>,
}

pub struct StackMaps {
    pub native: UnwindMaps,
    pub walkers: WalkerMaps,
}

impl StackMaps {
    /// Makes stand-in maps for the perf engine, where user space alone unwinds.
    pub fn without_kernel() -> Result<Self, CaptureError> {
        let (tables, segments) = (Mapped::private()?, Segments::new(None, MAX_SEGMENTS)?);
        let native = UnwindMaps { tables, segments, processes: ProcessMap::absent() };
        Ok(Self { native, walkers: WalkerMaps::default() })
    }

    /// Makes maps for replaying a capture of the eBPF engine's. They accept every entry.
    #[cfg(test)]
    pub fn replayed() -> Result<Self, CaptureError> {
        let mut maps = Self::without_kernel()?;
        (maps.native.processes, maps.walkers.is_replayed) = (ProcessMap::replayed(), true);
        Ok(maps)
    }
}

/// Whether eBPF is allowed here, and safe.
pub fn check_usable() -> Result<(), CaptureError> {
    machine::check_privilege()?;
    machine::check_kernel()?;
    check_features()?;
    layout::check_present()?;
    let refuse = |problem: &str| Err(CaptureError::UnsupportedKernel(problem.into()));
    let lockdown = fs::read_to_string("/sys/kernel/security/lockdown").unwrap_or_default();
    if lockdown.contains("[confidentiality]") {
        return refuse("lockdown=confidentiality keeps eBPF from reading the kernel");
    } else if aya::sys::is_map_supported(MapType::RingBuf).ok() != Some(true) {
        return refuse("it refuses the bpf system call, as a container's seccomp policy may");
    }
    Ok(())
}

/// Asks the kernel, since some distributions bring features to old versions and others do not.
pub fn check_features() -> Result<(), CaptureError> {
    let helpers = [
        (BpfHelper::BPF_FUNC_loop, "bpf_loop"),
        (BpfHelper::BPF_FUNC_task_pt_regs, "bpf_task_pt_regs"),
    ];
    let is_absent = |&(helper, _): &_| {
        aya::sys::is_helper_supported(ProgramType::PerfEvent, helper).is_ok_and(|it| !it)
    };
    let Some((_, name)) = helpers.into_iter().find(is_absent) else { return Ok(()) };
    let release = machine::check_kernel()?;
    Err(CaptureError::UnsupportedKernel(format!(
        "Linux {release} is too old for rprof's eBPF, as it has no {name}; use 6.1.36 or later"
    )))
}

impl Programs {
    pub fn load(
        target: &Target,
        Method {
            off_cpu,
            carrier,
            has_small_buffers,
            command_lines,
            lists_threads,
            skipped_walkers,
            heap_interval,
            ..
        }: Method,
    ) -> Result<(Self, SampleRing, StackMaps), CaptureError> {
        let list = |state| machine::cpus(state).map_err(failed_to("count the CPUs"));
        let cpus = list("possible")?.last().map_or(1, |highest| highest + 1);
        let present = list("present")?.len().next_power_of_two() as u32;
        let ring_bytes = match heap_interval {
            _ if has_small_buffers => (present / 8).clamp(2, 16),
            1..FLOODING_INTERVAL => present.clamp(128, 256),
            _ => present.clamp(8, 256),
        } << 20;
        let most_segments =
            if has_small_buffers { (present / 4).clamp(1, MAX_SEGMENTS) } else { MAX_SEGMENTS };
        // Each of these parses the kernel's BTF, which is most of the time to the first sample.
        let layout = thread::spawn(layout::read);
        let follows_threads = off_cpu || lists_threads;
        let btf = follows_threads.then(|| thread::spawn(Btf::from_sys_fs));
        let mut loader = EbpfLoader::new();
        let hierarchy = target.version_1_hierarchy();
        let config = Config {
            cgroup: match target {
                Target::Cgroup(directory) => directory.metadata().map_or(0, |it| it.ino()),
                _ => 0,
            },
            own_pid: std::process::id(),
            heap_interval,
            launcher: if let Target::LaunchedBy(launcher) = target { launcher.0 } else { 0 },
            scope: match target {
                Target::Everything => scope::EVERYTHING,
                Target::Cgroup(_) if hierarchy.is_some() => scope::CGROUP_V1,
                Target::Cgroup(_) => scope::CGROUP,
                Target::Processes(_) | Target::LaunchedBy(_) => scope::FOLLOWED,
                Target::Named(_) => scope::NAMED,
            },
            pid_namespace: machine::own_pid_namespace(),
            ring_bytes,
            cpus,
            hierarchy: hierarchy.unwrap_or(0),
            layout: join(layout)?,
        };
        if let Target::Named(pattern) = target {
            loader.override_global("WANTED_NAME", pattern.matcher.as_bytes(), true);
        }
        // The whole machine needs no marks, and they take 4 MB.
        let has_marks = config.scope != scope::EVERYTHING;
        let marks_pages = if has_marks { size_of::<Followed>() / PAGE_BYTES } else { 1 };
        let mut ebpf = loader
            .map_max_entries("FOLLOWED", marks_pages as u32)
            .override_global("SKIPPED_WALKERS", &skipped_walkers, true)
            .override_global("CONFIG", config.as_bytes(), true)
            .map_max_entries("SCRATCH", if has_small_buffers { cpus } else { 3 * cpus + 1 })
            .map_max_entries("THREADS", if follows_threads { MAX_THREADS } else { 1 })
            .map_max_entries("RING", ring_bytes)
            .load(OBJECT)
            .map_err(failed_to("create the eBPF maps"))?;

        let sampler: &mut PerfEvent = program(&mut ebpf, "rprof_sample")?;
        sampler.load().map_err(failed_to("load the eBPF sampler"))?;
        if config.scope == scope::NAMED {
            attach_hook(&mut ebpf, "rprof_rename", "task_rename")?;
        }
        if config.scope == scope::CGROUP_V1 {
            attach_hook(&mut ebpf, "rprof_moved", "cgroup_attach_task")?;
        }
        if matches!(config.scope, scope::FOLLOWED | scope::NAMED | scope::CGROUP_V1) {
            let hook: &mut RawTracePoint = program(&mut ebpf, "rprof_fork")?;
            hook.load().map_err(failed_to("load the eBPF fork hook"))?;
            hook.attach("sched_process_fork").map_err(failed_to("attach the eBPF fork hook"))?;
        }
        if command_lines {
            attach_hook(&mut ebpf, "rprof_exec", "sched_process_exec")?;
        }
        if let Some(btf) = btf {
            let btf = join(btf).map_err(failed_to("read the kernel's BTF"))?;
            for name in ["rprof_census"].into_iter().chain(lists_threads.then_some("rprof_threads"))
            {
                let census: &mut Iter = program(&mut ebpf, name)?;
                census.load("task", &btf).map_err(failed_to("load the eBPF thread census"))?;
            }
        }
        if off_cpu {
            load_scheduler_hooks(&mut ebpf)?;
        }
        if heap_interval != 0 {
            let hook: &mut RawTracePoint = program(&mut ebpf, "rprof_heap")?;
            hook.load().map_err(failed_to("load the eBPF program for the heap"))?;
        }
        if carrier == Carrier::Uprobe {
            let probe: &mut UProbe = program(&mut ebpf, "rprof_mark")?;
            probe.load().map_err(failed_to("load the eBPF program for marks"))?;
        }
        if let (Target::Cgroup(directory), None) = (target, hierarchy) {
            // The map stays open in `ebpf`, for the programs that are loaded later.
            let slot = ebpf.map_mut("CGROUP").and_then(|it| CgroupArray::try_from(it).ok());
            let mut slot = slot.ok_or_else(|| missing("CGROUP"))?;
            slot.set(0, directory.as_fd(), 0).map_err(failed_to("select the cgroup"))?;
        }

        let marks = |is_used| if is_used { mapped(&ebpf, "FOLLOWED") } else { Mapped::private() };
        let followed = marks(has_marks)?;
        let shared = Arc::new(SharedMaps::of(&ebpf, marks(has_marks)?)?);
        let (ring, lost) = (map(&mut ebpf, "RING")?, map(&mut ebpf, "LOST")?);
        let (codes, threads) =
            (Codes::new(mapped(&ebpf, "SENT_CODES")?), map(&mut ebpf, "THREADS")?);
        let ring = SampleRing::new(ring, ring_bytes as usize, lost, threads, codes)?;
        let native = UnwindMaps {
            tables: mapped(&ebpf, "TABLES")?,
            segments: Segments::new(Some(map(&mut ebpf, "SEGMENTS")?), most_segments)?,
            processes: ProcessMap::of(&mut ebpf, "PROCESSES")?,
        };
        let maps = StackMaps { native, walkers: WalkerMaps::of(&mut ebpf) };
        Ok((Self { ebpf, followed, shared }, ring, maps))
    }

    /// Starts the `--off-cpu` hooks, and then takes in the threads that already exist.
    pub fn follow_scheduler(&mut self) -> Result<(), CaptureError> {
        load_scheduler_hooks(&mut self.ebpf)?;
        for (name, tracepoints) in SCHEDULER_HOOKS {
            let hook: &mut RawTracePoint = program(&mut self.ebpf, name)?;
            let first = hook.attach(tracepoints[0]);
            let attached = tracepoints[1..]
                .iter()
                .fold(first, |so_far, next| so_far.or_else(|_| hook.attach(next)));
            attached.map_err(failed_to("attach an eBPF scheduler hook"))?;
        }
        self.take_census()
    }

    pub fn follow_heap(&mut self) -> Result<(), CaptureError> {
        let hook: &mut RawTracePoint = program(&mut self.ebpf, "rprof_heap")?;
        hook.attach("sys_exit").map(drop).map_err(failed_to("attach the eBPF program for the heap"))
    }

    /// Attaches the hook that starts or ends a thread's times when it is renamed. It is for
    /// [`Target::Named`], once the scheduler is followed.
    pub fn time_renamed_threads(&mut self) -> Result<(), CaptureError> {
        attach_hook(&mut self.ebpf, "rprof_renamed", "task_rename")
    }

    /// Has the kernel send what it takes to read the stacks of long blocks that have none yet.
    pub fn take_census(&mut self) -> Result<(), CaptureError> {
        self.visit_tasks("rprof_census").map(drop)
    }

    /// A [`profiler_common::records::ThreadStatus`], and what follows it, for each thread.
    pub fn list_threads(&mut self) -> Result<Vec<u8>, CaptureError> {
        self.visit_tasks("rprof_threads")
    }

    /// Runs a program on each task, and returns what it wrote.
    fn visit_tasks(&mut self, name: &str) -> Result<Vec<u8>, CaptureError> {
        const ACTION: &str = "run the eBPF thread census";
        let census: &mut Iter = program(&mut self.ebpf, name)?;
        let link =
            census.attach().and_then(|id| census.take_link(id)).map_err(failed_to(ACTION))?;
        let mut iterator = link.into_file().map_err(failed_to(ACTION))?;
        let mut written = Vec::new();
        iterator.read_to_end(&mut written).map(|_| written).map_err(failed_to(ACTION))
    }

    pub fn sampler(&self) -> Result<BorrowedFd<'_>, CaptureError> {
        let program = self.ebpf.program("rprof_sample").ok_or_else(|| missing("rprof_sample"))?;
        Ok(program.fd().map_err(failed_to("use the eBPF sampler"))?.as_fd())
    }

    pub fn shared_maps(&self) -> Arc<SharedMaps> {
        Arc::clone(&self.shared)
    }

    /// Returns the program for marks, or `None` unless it was loaded for [`Carrier::Uprobe`].
    pub fn mark_program(&self) -> Option<OwnedFd> {
        self.ebpf.program("rprof_mark")?.fd().ok()?.as_fd().try_clone_to_owned().ok()
    }

    /// The most instructions that the verifier walked for one program.
    pub fn verified_instructions(&self) -> Option<u32> {
        let programs = self.ebpf.programs();
        programs.filter_map(|(_, program)| program.info().ok()?.verified_instruction_count()).max()
    }

    pub fn follow(&mut self, pid: Pid) {
        self.mark(pid, follow::WITH_CHILDREN);
    }

    /// Marks the processes that match now. The hooks see to those that fork or are renamed later.
    pub fn follow_named(&mut self, pattern: &NamePattern) {
        // The second round finds the children of a process that forked just before it was marked.
        for _ in 0..2 {
            for pid in snapshot::all_pids().into_iter().filter(|&pid| pattern.matches(pid)) {
                self.follow(pid);
                // It may have been renamed in between, and the hook's mark overwritten.
                if !pattern.matches(pid) {
                    self.unfollow(pid);
                }
            }
        }
    }

    /// Marks the processes that are in a cgroup of version 1 now. The hooks see to later changes.
    pub fn follow_members(&mut self, cgroup: &fs::File) {
        let first = cgroup_members(cgroup);
        first.iter().for_each(|&pid| self.follow(pid));
        // One may have forked or left just before it was marked.
        let second = FxHashSet::from_iter(cgroup_members(cgroup));
        first.iter().filter(|it| !second.contains(it)).for_each(|&pid| self.unfollow(pid));
        second.iter().for_each(|&pid| self.follow(pid));
    }

    pub fn unfollow(&mut self, pid: Pid) {
        self.mark(pid, follow::NO);
    }

    pub fn follow_children_of(&mut self, pid: Pid) {
        self.mark(pid, follow::CHILDREN_ONLY);
    }

    fn mark(&mut self, pid: Pid, how: u8) {
        if let Some(mark) = self.followed.by_pid.get_mut(pid.0 as usize) {
            *mark = how;
        }
    }
}

/// Loads the hooks that are not loaded yet. That takes a tenth of a second, which `rprof stacks`
/// can often spare itself.
fn load_scheduler_hooks(ebpf: &mut Ebpf) -> Result<(), CaptureError> {
    for (name, _) in SCHEDULER_HOOKS {
        let hook: &mut RawTracePoint = program(ebpf, name)?;
        if hook.fd().is_err() {
            hook.load().map_err(failed_to("load an eBPF scheduler hook"))?;
        }
    }
    Ok(())
}

fn attach_hook(ebpf: &mut Ebpf, name: &str, tracepoint: &str) -> Result<(), CaptureError> {
    let hook: &mut RawTracePoint = program(ebpf, name)?;
    hook.load().map_err(failed_to("load an eBPF hook on processes"))?;
    hook.attach(tracepoint).map(drop).map_err(failed_to("attach an eBPF hook on processes"))
}

pub(super) fn missing(name: &str) -> CaptureError {
    CaptureError::System { action: "use the eBPF object", cause: format!("it has no {name}") }
}

fn array<'a>(ebpf: &'a Ebpf, name: &str) -> Result<&'a MapData, CaptureError> {
    let Some(Map::Array(array)) = ebpf.map(name) else { return Err(missing(name)) };
    Ok(array)
}

fn mapped<T: FromBytes>(ebpf: &Ebpf, name: &str) -> Result<Mapped<T>, CaptureError> {
    Mapped::of(array(ebpf, name)?)
}

fn map<T: TryFrom<Map>>(ebpf: &mut Ebpf, name: &str) -> Result<T, CaptureError> {
    ebpf.take_map(name).and_then(|found| found.try_into().ok()).ok_or_else(|| missing(name))
}

fn program<'a, T>(ebpf: &'a mut Ebpf, name: &str) -> Result<&'a mut T, CaptureError>
where
    &'a mut T: TryFrom<&'a mut aya::programs::Program>,
{
    ebpf.program_mut(name).and_then(|found| found.try_into().ok()).ok_or_else(|| missing(name))
}
