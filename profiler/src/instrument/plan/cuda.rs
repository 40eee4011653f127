//! Where a launch of GPU work can be seen with its stack.

use super::{Planned, support};
use crate::instrument::symbols::Symbols;
use crate::resolve::Role;

/// The launch functions, each with the argument that is the kernel's code on the host. The driver's
/// have none, as its handles are opaque.
const LAUNCHES: [(&str, Option<u8>); 9] = [
    ("cudaLaunchKernel", Some(0)),
    ("cudaLaunchCooperativeKernel", Some(0)),
    ("cudaLaunchKernelExC", Some(1)),
    ("__cudaLaunchKernel", None),
    ("cudaGraphLaunch", None),
    ("cuLaunchKernel", None),
    ("cuLaunchCooperativeKernel", None),
    ("cuLaunchKernelEx", None),
    ("cuGraphLaunch", None),
];

pub fn plan(is_injected: bool, symbols: &Symbols) -> Vec<Planned> {
    if is_injected {
        return support::plan(&[("rprof_cuda_launched", Role::Launched)], symbols);
    }
    let mut planned = Vec::new();
    for (name, kernel_argument) in LAUNCHES {
        let (role, per_thread) = (Role::LaunchCall { kernel_argument }, format!("{name}_ptsz"));
        planned.extend(support::plan(&[(name, role), (&per_thread, role)], symbols));
    }
    planned.dedup_by_key(|it| it.address);
    planned
}
