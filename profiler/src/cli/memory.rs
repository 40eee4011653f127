//! Makes a profile that does not fit in memory an ordinary error, and not an abort or a kill.

use std::alloc::{GlobalAlloc, Layout, System};
use std::path::Path;
use std::sync::OnceLock;

use procfs::{Current, Meminfo};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::capture::machine;
use crate::text::{bytes, printable};

/// It is made beforehand, because there is no memory to make it with when it is needed.
static REFUSAL: OnceLock<String> = OnceLock::new();

/// From here on, running out of memory is blamed on these inputs.
pub fn refuse_what_does_not_fit(inputs: &[&Path]) {
    // Linux would promise more than it has, and then kill rprof or something else.
    let data = getrlimit(Resource::Data);
    let room = [data.current, available()].into_iter().flatten().min();
    let _ = setrlimit(Resource::Data, Rlimit { current: room, ..data });
    let room = [room, getrlimit(Resource::As).current].into_iter().flatten().min();
    let room = room.map_or(String::new(), |it| format!(", of which rprof may use {}", bytes(it)));
    let names = Vec::from_iter(inputs.iter().map(|it| it.to_string_lossy())).join(" and ");
    let _ = REFUSAL.set(format!(
        "rprof: cannot read {}: it does not fit in memory{room}\n",
        printable(&names)
    ));
}

/// What the machine has to spare, or what rprof's cgroups allow if that is less.
fn available() -> Option<u64> {
    let free = Meminfo::current().ok().and_then(|it| Some(it.mem_available? + it.swap_free));
    let of_cgroups = || {
        let groups = procfs::process::Process::myself().ok()?.cgroups().ok()?;
        let own = groups.into_iter().find(|it| it.hierarchy == 0)?.pathname;
        let own = machine::cgroup2_mount()?.join(own.trim_start_matches('/'));
        let limit = |group: &Path| {
            std::fs::read_to_string(group.join("memory.max")).ok()?.trim().parse().ok()
        };
        // The cgroup is also charged for code and page tables.
        own.ancestors().filter_map(limit).min().map(|limit: u64| limit / 10 * 9)
    };
    [free, of_cgroups()].into_iter().flatten().min()
}

/// The system's allocator, but for what happens when that fails.
pub struct Allocator;

#[expect(unsafe_code, reason = "an allocator has no safe interface")]
mod allocator {
    use super::{Allocator, GlobalAlloc, Layout, REFUSAL, System};

    #[inline]
    fn checked(block: *mut u8) -> *mut u8 {
        if block.is_null()
            && let Some(refusal) = REFUSAL.get()
        {
            // SAFETY: the pointer and the length are those of a string that is never freed.
            unsafe {
                libc::write(libc::STDERR_FILENO, refusal.as_ptr().cast(), refusal.len());
                libc::_exit(1);
            }
        }
        block
    }

    // SAFETY: each method passes its arguments to `System` and returns its result unchanged.
    unsafe impl GlobalAlloc for Allocator {
        #[inline]
        unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
            // SAFETY: the caller's promises are those that `System` needs.
            checked(unsafe { System.alloc(layout) })
        }

        #[inline]
        unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
            // SAFETY: as for `alloc`.
            checked(unsafe { System.alloc_zeroed(layout) })
        }

        #[inline]
        unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
            // SAFETY: as for `alloc`.
            checked(unsafe { System.realloc(block, layout, size) })
        }

        #[inline]
        unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
            // SAFETY: as for `alloc`.
            unsafe { System.dealloc(block, layout) }
        }
    }
}
