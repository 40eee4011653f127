//! Finds kernel fields in the running kernel's BTF, as Rust eBPF has no CO-RE relocations.

use std::fs;

use btf_rs::{Backend, Btf, Struct, Type};
use profiler_common::arch::IS_ARM;
use profiler_common::config::KernelLayout;

use crate::capture::CaptureError;

const PATH: &str = "/sys/kernel/btf/vmlinux";

fn unusable(cause: String) -> CaptureError {
    CaptureError::UnsupportedKernel(format!(
        "{PATH}: {cause}; eBPF needs a kernel built with CONFIG_DEBUG_INFO_BTF, and /sys mounted"
    ))
}

pub fn check_present() -> Result<(), CaptureError> {
    fs::File::open(PATH).map(drop).map_err(|error| unusable(error.to_string()))
}

pub fn read() -> Result<KernelLayout, CaptureError> {
    // Mapping it is several times faster, and works from Linux 6.16.
    let btf = match Btf::from_file_with_backend(PATH, Backend::Mmap) {
        Ok(btf) => btf,
        Err(_) => {
            let bytes = fs::read(PATH).map_err(|error| unusable(error.to_string()))?;
            Btf::from_bytes(&bytes).map_err(|error| unusable(error.to_string()))?
        }
    };
    let structure = |name: &str| {
        let types = btf.resolve_types_by_name(name).unwrap_or_default();
        let found = types.into_iter().find_map(|found| composite(&btf, found));
        found.ok_or_else(|| unusable(format!("no struct {name}")))
    };
    let offset = |within: &Struct, path: &str| {
        offset_of(&btf, within, path).ok_or_else(|| unusable(format!("no field {path}")))
    };

    let (task, mm, pid) = (structure("task_struct")?, structure("mm_struct")?, structure("pid")?);
    let uprobe = |path: &str| offset(&structure("uprobe_task")?, path);
    let (task_uprobe_state, uprobe_address, uprobe_copy_address) =
        match (offset(&task, "utask"), uprobe("vaddr"), uprobe("xol_vaddr")) {
            (Ok(state), Ok(address), Ok(copy)) => (state, address, copy),
            _ => (0, 0, 0),
        };
    let pending = |path: &str| offset(&structure("return_instance")?, path);
    let returns =
        [uprobe("return_instances"), pending("stack"), pending("orig_ret_vaddr"), pending("next")];
    let [uprobe_returns, return_stack, return_address, return_next] =
        returns.map(|it| it.unwrap_or(0));
    let optional = |name, path| structure(name).and_then(|it| offset(&it, path)).unwrap_or(0);
    Ok(KernelLayout {
        cgroup_parent: optional("cgroup", "self.parent"),
        cgroup_node: optional("cgroup", "kn"),
        cgroup_root: optional("cgroup", "root"),
        root_hierarchy: optional("cgroup_root", "hierarchy_id"),
        node_id: optional("kernfs_node", "id"),
        padding: 0,
        uprobe_returns,
        return_stack,
        return_address,
        return_next,
        task_uprobe_state,
        uprobe_address,
        uprobe_copy_address,
        task_flags: offset(&task, "flags")?,
        task_state: offset(&task, "__state")?,
        task_on_cpu: offset(&task, "on_cpu")?,
        task_comm: offset(&task, "comm")?,
        task_voluntary_switches: offset(&task, "nvcsw")?,
        task_involuntary_switches: offset(&task, "nivcsw")?,
        task_stack: offset(&task, "stack")?,
        task_mm: offset(&task, "mm")?,
        task_pid: offset(&task, "pid")?,
        task_tgid: offset(&task, "tgid")?,
        task_group_leader: offset(&task, "group_leader")?,
        task_real_parent: offset(&task, "real_parent")?,
        task_thread_pid: offset(&task, "thread_pid")?,
        task_start_time: offset(&task, "start_time")?,
        task_self_exec_id: offset(&task, "self_exec_id")?,
        task_thread_pointer: offset(
            &task,
            if IS_ARM { "thread.uw.tp_value" } else { "thread.fsbase" },
        )?,
        mm_start_code: offset(&mm, "start_code")?,
        mm_code_pages: offset(&mm, "exec_vm")?,
        mm_changes: offset(&mm, "mm_lock_seq").unwrap_or(0),
        mm_start_stack: offset(&mm, "start_stack")?,
        mm_arguments_start: offset(&mm, "arg_start")?,
        mm_arguments_end: offset(&mm, "arg_end")?,
        pid_level: offset(&pid, "level")?,
        pid_numbers: offset(&pid, "numbers")?,
        pid_namespace_inode: offset(&structure("pid_namespace")?, "ns.inum")?,
    })
}

fn composite(btf: &Btf, found: Type) -> Option<Struct> {
    match found {
        Type::Struct(members) | Type::Union(members) => Some(members),
        Type::Const(inner) | Type::Volatile(inner) => {
            composite(btf, btf.resolve_chained_type(&inner).ok()?)
        }
        _ => None,
    }
}

/// `path` is field names joined by dots. Anonymous structs and unions are looked through.
fn offset_of(btf: &Btf, within: &Struct, path: &str) -> Option<u32> {
    let (first, rest) = path.split_once('.').unwrap_or((path, ""));
    within.members.iter().find_map(|member| {
        let inside = |path: &str| {
            offset_of(btf, &composite(btf, btf.resolve_chained_type(member).ok()?)?, path)
        };
        let further = match btf.resolve_name(member).unwrap_or_default().as_str() {
            "" => inside(path)?,
            name if name != first => return None,
            _ if rest.is_empty() => 0,
            _ => inside(rest)?,
        };
        Some(member.bit_offset() / 8 + further)
    })
}
