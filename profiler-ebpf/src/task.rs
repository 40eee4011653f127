//! Reads `task_struct`, at offsets that user space took from the kernel's BTF.

use core::ffi::c_void;

use aya_ebpf::bindings::task_struct;
use aya_ebpf::helpers::generated::{bpf_get_current_task_btf, bpf_loop};
use profiler_common::records::{SampleHeader, flag};
use profiler_common::threads::TaskName;

use crate::breakpoint;
use crate::field::{field, typed_field};
use crate::maps::config;
use crate::registers::SavedRegisters;

const PF_FORKNOEXEC: u32 = 0x40;
const PF_KTHREAD: u32 = 0x0020_0000;

pub enum UserMode {
    /// A kernel worker, or a process that is exiting or between two programs.
    Absent,
    Compat32,
    Native,
}

/// `IS_TYPED` says that the verifier knows it for a task, which makes it far cheaper to read.
#[derive(Clone, Copy)]
pub struct Task<const IS_TYPED: bool = true>(u64);

impl Task<false> {
    /// For an argument of a raw tracepoint, which is only a number.
    #[inline(always)]
    pub fn at(address: u64) -> Self {
        Self(address)
    }
}

impl Task {
    #[inline(always)]
    pub fn of(task: *mut task_struct) -> Self {
        Self(task as u64)
    }

    #[inline(always)]
    pub fn current() -> Self {
        // SAFETY: the helper takes no arguments.
        Self::of(unsafe { bpf_get_current_task_btf() })
    }
}

impl<const IS_TYPED: bool> Task<IS_TYPED> {
    /// Reads a field of the task, or of a struct that such a read has led to.
    #[inline(always)]
    fn read<T>(base: u64, offset: u32) -> T {
        if IS_TYPED { typed_field(base, offset) } else { field(base, offset) }
    }

    /// Returns the pid as rprof's pid namespace numbers it, or 0 if the task is outside that.
    #[inline(always)]
    pub fn process_id(self) -> u32 {
        match config!(pid_namespace) {
            0 => Self::read(self.0, config!(layout.task_tgid)),
            namespace => self.leader().id_in(namespace),
        }
    }

    #[inline(always)]
    pub fn thread_id(self) -> u32 {
        match config!(pid_namespace) {
            0 => Self::read(self.0, config!(layout.task_pid)),
            namespace => self.id_in(namespace),
        }
    }

    #[inline(always)]
    pub fn ids(self) -> (u32, u32) {
        (self.process_id(), self.thread_id())
    }

    /// Returns the id in `namespace`. `bpf_get_ns_current_pid_tgid` would miss nested namespaces.
    #[inline(never)]
    fn id_in(self, namespace: u32) -> u32 {
        let pid: u64 = field(self.0, config!(layout.task_thread_pid));
        let deepest: u32 = field(pid, config!(layout.pid_level));
        let mut search = IdSearch { pid, namespace, found: 0 };
        // SAFETY: the callback takes the context as the type that it has here.
        unsafe { bpf_loop(deepest, try_level as *mut c_void, (&raw mut search).cast(), 0) };
        search.found
    }

    #[inline(always)]
    fn leader(self) -> Self {
        Self(Self::read(self.0, config!(layout.task_group_leader)))
    }

    /// Tells apart the programs that ever ran under one pid.
    #[inline(always)]
    pub fn image(self) -> u64 {
        let started: u64 = Self::read(self.leader().0, config!(layout.task_start_time));
        let execs: u64 = Self::read(self.0, config!(layout.task_self_exec_id));
        started.wrapping_add(execs.rotate_right(16))
    }

    #[inline(always)]
    pub fn address(self) -> u64 {
        self.0
    }

    #[inline(never)]
    pub fn describe(self, into: &mut TaskName) {
        into.pid = self.process_id();
        into.tid = self.thread_id();
        let name = config!(layout.task_comm);
        let halves: [u64; 2] = [Self::read(self.0, name), Self::read(self.0, name + 8)];
        // SAFETY: the name has that size, and is aligned in its struct.
        unsafe { (&raw mut into.name).cast::<[u64; 2]>().write(halves) };
        into.flags =
            match (Self::read::<u32>(self.0, config!(layout.task_flags)) & PF_KTHREAD, into.pid) {
                (PF_KTHREAD, _) => flag::KERNEL_THREAD,
                (_, 0) => flag::FOREIGN,
                _ => 0,
            };
    }

    #[inline(always)]
    pub fn has_not_executed(self) -> bool {
        field::<u32>(self.0, config!(layout.task_flags)) & PF_FORKNOEXEC != 0
    }

    /// Returns the parent's pid if the process still runs the program that it was forked from, or 0.
    #[inline(always)]
    pub fn forked_from(self) -> u32 {
        match self.leader().has_not_executed() {
            true => Task::at(field(self.0, config!(layout.task_real_parent))).process_id(),
            false => 0,
        }
    }

    /// Returns the kernel's `TASK_` bits, which are 0 for a task that is running or runnable.
    #[inline(always)]
    pub fn state(self) -> u32 {
        field(self.0, config!(layout.task_state))
    }

    #[inline(always)]
    pub fn is_on_cpu(self) -> bool {
        field::<u8>(self.0, config!(layout.task_on_cpu)) != 0
    }

    #[inline(always)]
    pub fn voluntary_switches(self) -> u64 {
        field(self.0, config!(layout.task_voluntary_switches))
    }

    #[inline(always)]
    pub fn switches(self) -> u64 {
        let involuntary: u64 = field(self.0, config!(layout.task_involuntary_switches));
        self.voluntary_switches().wrapping_add(involuntary)
    }

    /// Whether the pointer is in the current task's kernel stack, and not in an interrupt's.
    #[inline(always)]
    pub fn owns_kernel_stack(self, stack_pointer: u64) -> bool {
        let base: u64 = field(self.0, config!(layout.task_stack));
        // The saved registers lie at the top, whatever the size: 16 KB, or a 64 KB page on Arm.
        (base..SavedRegisters::of_current().0).contains(&stack_pointer)
    }

    /// Fills in the registers that the task had when it entered the kernel, and its pages of code.
    #[inline(always)]
    pub fn read_user_registers(self, saved: SavedRegisters, header: &mut SampleHeader) -> UserMode {
        // exec sets `start_code` last: until then the registers are still the old program's.
        let mm: u64 = Self::read(self.0, config!(layout.task_mm));
        if mm == 0 || Self::read::<u64>(mm, config!(layout.mm_start_code)) == 0 {
            return UserMode::Absent;
        }
        header.code_pages = Self::read(mm, config!(layout.mm_code_pages));
        header.map_changes = match config!(layout.mm_changes) {
            0 => 0,
            offset => Self::read(mm, offset),
        };
        let cursor = &mut header.cursor;
        let Some((pc, is_in_call)) = saved.load(cursor) else { return UserMode::Compat32 };
        // io_uring and vhost workers belong to a process but never run its code.
        if pc == 0 && cursor.stack_pointer() == 0 {
            return UserMode::Absent;
        } else if is_in_call {
            cursor.returning_to(pc);
        } else {
            cursor.interrupted_at(self.true_pc(pc, cursor.stack_pointer()));
        }
        UserMode::Native
    }

    #[inline(always)]
    fn true_pc(self, pc: u64, stack_pointer: u64) -> u64 {
        match config!(layout.task_uprobe_state) {
            0 => pc,
            offset => match Self::read(self.0, offset) {
                0 => pc,
                state => breakpoint::true_pc(state, pc, stack_pointer),
            },
        }
    }

    /// Where the main thread's stack ends, and where this thread's does if it is another.
    #[inline(always)]
    pub fn user_stack_ends(self) -> (u64, u64) {
        let mm: u64 = field(self.0, config!(layout.task_mm));
        // glibc and musl put a thread's control block just above its stack.
        (field(mm, config!(layout.mm_start_stack)), self.thread_pointer())
    }

    /// Where its process's command line starts and ends.
    #[inline(always)]
    pub fn arguments(self) -> (u64, u64) {
        let mm: u64 = field(self.0, config!(layout.task_mm));
        (field(mm, config!(layout.mm_arguments_start)), field(mm, config!(layout.mm_arguments_end)))
    }

    #[inline(always)]
    pub fn thread_pointer(self) -> u64 {
        Self::read(self.0, config!(layout.task_thread_pointer))
    }
}

#[repr(C)]
struct IdSearch {
    /// The address of the task's `struct pid`.
    pid: u64,
    namespace: u32,
    found: u32,
}

/// Tries the namespace at level `index + 1`, since level 0 is the initial one.
extern "C" fn try_level(index: u64, search: &mut IdSearch) -> u64 {
    // struct upid { int nr; struct pid_namespace *ns; }
    const UPID_BYTES: u64 = 16;
    let upid = search.pid + u64::from(config!(layout.pid_numbers)) + (index + 1) * UPID_BYTES;
    if field::<u32>(field(upid, 8), config!(layout.pid_namespace_inode)) != search.namespace {
        return 0;
    }
    search.found = field(upid, 0);
    1
}
