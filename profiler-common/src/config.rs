//! What user space tells the kernel programs.

shared! {
    /// Fixed at load time, so the verifier drops the branches that a recording does not use.
    #[derive(Clone, Copy, Debug, Default)]
    pub struct Config {
        /// The id of the cgroup to sample, under [`scope::CGROUP`] and [`scope::CGROUP_V1`].
        pub cgroup: u64,
        /// One of [`scope`].
        pub scope: u32,
        /// Inode of the pid namespace whose numbers rprof sees; 0 for the initial one.
        pub pid_namespace: u32,
        pub ring_bytes: u32,
        pub cpus: u32,
        pub own_pid: u32,
        /// The mean number of bytes between samples of the heap, or 0 if it is not recorded.
        pub heap_interval: u32,
        /// The process that launches the command, or 0.
        pub launcher: u32,
        /// The number of the cgroup's hierarchy, under [`scope::CGROUP_V1`].
        pub hierarchy: u32,
        pub layout: KernelLayout,
    }
}

/// Which tasks are sampled.
pub mod scope {
    pub const EVERYTHING: u32 = 0;
    /// The processes that are marked in [`super::Followed`] are sampled.
    pub const FOLLOWED: u32 = 1;
    pub const CGROUP: u32 = 2;
    /// As [`FOLLOWED`], but a process is marked only while its name matches.
    pub const NAMED: u32 = 3;
    /// As [`FOLLOWED`], but a process is marked only while it is in a cgroup of version 1.
    pub const CGROUP_V1: u32 = 4;
}

shared! {
    /// Byte offsets of kernel fields, read from the running kernel's BTF.
    #[derive(Clone, Copy, Debug, Default)]
    pub struct KernelLayout {
        pub task_flags: u32,
        pub task_state: u32,
        pub task_on_cpu: u32,
        pub task_comm: u32,
        pub task_voluntary_switches: u32,
        pub task_involuntary_switches: u32,
        pub task_stack: u32,
        pub task_mm: u32,
        pub task_pid: u32,
        pub task_tgid: u32,
        pub task_group_leader: u32,
        pub task_real_parent: u32,
        pub task_thread_pid: u32,
        pub task_start_time: u32,
        pub task_self_exec_id: u32,
        pub task_thread_pointer: u32,
        /// This and the next six are 0 in a kernel without uprobes.
        pub task_uprobe_state: u32,
        pub uprobe_address: u32,
        pub uprobe_copy_address: u32,
        pub uprobe_returns: u32,
        pub return_stack: u32,
        pub return_address: u32,
        pub return_next: u32,
        pub mm_start_code: u32,
        pub mm_code_pages: u32,
        /// This is 0 in a kernel that does not count them.
        pub mm_changes: u32,
        pub mm_start_stack: u32,
        pub mm_arguments_start: u32,
        pub mm_arguments_end: u32,
        pub pid_level: u32,
        pub pid_numbers: u32,
        pub pid_namespace_inode: u32,
        /// These are 0 in a kernel without cgroups.
        pub cgroup_parent: u32,
        pub cgroup_node: u32,
        pub cgroup_root: u32,
        pub root_hierarchy: u32,
        pub node_id: u32,
        pub padding: u32,
    }
}

/// The kernel's `PID_MAX_LIMIT`.
pub const PID_LIMIT: usize = 1 << 22;

shared! {
    /// One [`follow`] value for every possible pid. It cannot fill up, and each fork overwrites
    /// the child's entry, so a reused pid never inherits an old mark.
    pub struct Followed {
        pub by_pid: [u8; PID_LIMIT],
    }
}

/// Indices of the kernel's counts of what it had to drop.
pub mod lost {
    /// Records that did not fit in the ring.
    pub const SAMPLES: u32 = 0;
    /// Scheduler events that did not fit in the ring or in the table of threads.
    pub const SCHEDULING: u32 = 1;
    pub const MARKS: u32 = 2;
    /// Hits that did not fit in the ring or in the table of counts.
    pub const PROBES: u32 = 3;
    pub const ALLOCATIONS: u32 = 4;
    pub const FREES: u32 = 5;
    pub const COUNT: u32 = 8;
    /// They are one value, so that one system call reads them.
    pub type Counts = [u64; COUNT as usize];
}

pub mod follow {
    pub const NO: u8 = 0;
    pub const WITH_CHILDREN: u8 = 1;
    /// Only the children are followed. This marks the process that launches the command.
    pub const CHILDREN_ONLY: u8 = 2;
}

shared! {
    /// Where the kernel finds the mappings of one process.
    #[derive(Clone, Copy, Debug, Default)]
    pub struct ProcessEntry {
        /// [`crate::records::SampleHeader::image`] of the program that the mappings belong to.
        pub image: u64,
        /// A number that is unique to this list of mappings, and never 0.
        pub generation: u32,
        /// The entry is void once [`crate::unwind::Tables::epoch`] differs.
        pub epoch: u32,
        pub first_word: u32,
        pub mapping_count: u32,
    }
}
