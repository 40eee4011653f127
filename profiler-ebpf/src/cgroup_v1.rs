//! `--cgroup` of version 1, which no helper can ask about. A process is marked as it is moved into
//! the cgroup, and a fork passes the mark on.

use core::ffi::c_void;

use aya_ebpf::helpers::generated::bpf_loop;
use profiler_common::config::follow;

use crate::field::field;
use crate::maps::{self, config};
use crate::task::Task;

/// No nesting of cgroups comes near this.
const MOST_LEVELS: u32 = 4096;

/// `cgroup` is the address of the one that the task has been moved to.
#[inline(always)]
pub fn on_move(task: Task<false>, mut cgroup: u64) -> Option<()> {
    let root: u64 = field(cgroup, config!(layout.cgroup_root));
    if field::<u32>(root, config!(layout.root_hierarchy)) != config!(hierarchy) {
        return None;
    }
    // A process is where its main thread is.
    let pid = Some(task.process_id()).filter(|&pid| pid != 0 && pid == task.thread_id())?;
    // SAFETY: the callback takes the context as the type that it has here.
    unsafe { bpf_loop(MOST_LEVELS, go_up as *mut c_void, (&raw mut cgroup).cast(), 0) };
    *maps::follow_mark(pid)? = if cgroup == 0 { follow::NO } else { follow::WITH_CHILDREN };
    Some(())
}

/// Stops at the target, or with 0 above the root.
extern "C" fn go_up(_: u64, cgroup: &mut u64) -> u64 {
    let node: u64 = field(*cgroup, config!(layout.cgroup_node));
    if field::<u64>(node, config!(layout.node_id)) == config!(cgroup) {
        return 1;
    }
    // The parent's state is the first member of its cgroup.
    *cgroup = field(*cgroup, config!(layout.cgroup_parent));
    (*cgroup == 0).into()
}
