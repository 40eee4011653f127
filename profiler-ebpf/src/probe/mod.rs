//! Runs at every breakpoint that counts, times or reports something. It may sleep, to read memory
//! that the program has not touched yet.

mod allocator;
mod arguments;
mod exception;
mod text;

use aya_ebpf::bindings::{BPF_F_MMAPABLE, BPF_F_NO_PREALLOC, BPF_NOEXIST, BPF_RB_FORCE_WAKEUP};
use aya_ebpf::helpers::generated::{
    bpf_copy_from_user, bpf_get_attach_cookie, bpf_get_current_ancestor_cgroup_id, bpf_loop,
};
use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, HashMap, LruHashMap};
use core::ffi::c_void;
use profiler_common::arch::{CODE_ADDRESS_MASK, IS_ARM, word};
use profiler_common::config::{follow, lost, scope};
use profiler_common::probes::{
    Argument, Count, CountKey, Hit, MAX_ARGUMENTS, MAX_TYPES, ONLY_AFTER_EXEC, Site, action,
    condition_holds,
};
use profiler_common::records::kind;

use crate::maps::{self, config, count_loss, follow_mark, queued_bytes};
use crate::mark::{send_stack, wakeup_at};
use crate::registers::Registers;
use crate::sample::now;
use crate::task::Task;
use crate::{breakpoint, heap};

/// The most rounds that `bpf_loop` allows, which no nesting of cgroups comes near.
const MOST_ROUNDS: u32 = 1 << 23;

// User space makes these five, and those of the allocator, when a probe is first wanted.

#[map]
static PROBE_SITES: Array<Site> = Array::with_max_entries(1, BPF_F_MMAPABLE);

#[map]
static PROBE_ARGUMENTS: Array<[Argument; MAX_ARGUMENTS]> =
    Array::with_max_entries(1, BPF_F_MMAPABLE);

#[map]
static PROBE_COUNTS: HashMap<CountKey, Count> = HashMap::with_max_entries(1, BPF_F_NO_PREALLOC);

/// Each thread's working space, by tid.
#[map]
static PROBE_THREADS: LruHashMap<u32, Thread> = LruHashMap::with_max_entries(1, 0);

/// The return addresses and thrown types that user space has been told of.
#[map]
static PROBE_SEEN: LruHashMap<[u64; 3], u8> = LruHashMap::with_max_entries(1, 0);

#[repr(C)]
struct Record {
    hit: Hit,
    arguments: [u64; MAX_ARGUMENTS],
}

/// A thread's working space. A program that sleeps cannot use a CPU's scratch entry.
#[repr(C)]
struct Thread {
    injected: u64,
    losses: u64,
    /// Some of this hit's text did not fit in the ring.
    is_incomplete: u64,
    record: Record,
    registers: [u64; 64],
    type_count: u64,
    types: [u64; MAX_TYPES],
    bases: u64,
}

// SAFETY: the struct holds only integers.
// Mangled, its name would put a hash of the checkout's path in the BTF.
#[unsafe(no_mangle)]
static NEW_THREAD: Thread = unsafe { core::mem::zeroed() };

#[inline(always)]
pub fn on_hit(context: *mut Registers) -> Option<()> {
    // SAFETY: the kernel passes a valid context.
    let (registers, cookie) = unsafe { (&*context, bpf_get_attach_cookie(context.cast())) };
    breakpoint::remember(registers);
    let site = PROBE_SITES.get(cookie as u32)?;
    // SAFETY: a field of a map value. Volatile, because user space writes it.
    let mut action = unsafe { (&raw const site.action).read_volatile() };
    let task = Task::current();
    let (pid, tid) = task.ids();
    let is_launcher = cookie & ONLY_AFTER_EXEC != 0 && pid == tid && task.has_not_executed();
    if action == 0 || is_launcher || action & action::CALIBRATION == 0 && !in_scope(pid) {
        return None;
    }

    match count_of(task, &CountKey { probe: site.probe, pid, tid }) {
        Some(count) => {
            if action & action::COUNT != 0 && core::mem::take(&mut count.is_repeating) != 0 {
                let sending = if action & action::LEAVE == 0 { action::SEND } else { 0 };
                action &= !(action::COUNT | action::ENTER | sending);
            }
            if action & action::REPEAT != 0
                && condition_holds(site.detail, registers.0[word::FLAGS])
            {
                count.is_repeating = 1;
            }
            count.calls += u64::from(action & action::COUNT != 0);
            count.cost += u64::from(site.cost);
        }
        None => count_loss(lost::PROBES),
    }

    let action = unknown_to_verifier(action, site);

    // Without `--heap` the verifier drops all this.
    let is_of_heap = config!(heap_interval) != 0 && action & action::HEAP != 0;
    if is_of_heap && action & action::LEAVE == 0 {
        allocator::enter(site, registers, pid, tid);
        return None;
    } else if is_of_heap && !allocator::leave(registers, pid, tid) {
        return None;
    }
    // The verifier would go through the walk again for a second call of it. Older ones would also do
    // so for each thing that they have learnt of the ids, so those are read anew.
    let (stack_time, (pid, tid)) =
        match (is_of_heap || action & action::STACK != 0) && heap::has_room_for_stacks() {
            true => {
                let kind = if is_of_heap { kind::HEAP_STACK } else { kind::MARK_STACK };
                (send_stack(task, kind), task.ids())
            }
            false => (0, (pid, tid)),
        };
    if is_of_heap {
        allocator::send_drawn(pid, tid, stack_time);
        return None;
    }

    let is_sent = action & action::SEND != 0;
    if is_sent && PROBE_THREADS.get_ptr(tid).is_none() {
        let _ = PROBE_THREADS.insert(tid, &NEW_THREAD, BPF_NOEXIST.into());
    }
    let Some(thread) = PROBE_THREADS.get_ptr_mut(tid) else {
        return is_sent.then(|| count_loss(lost::PROBES));
    };
    // SAFETY: map values outlive the program, and only this thread uses this one.
    let thread = unsafe { &mut *thread };
    if is_sent {
        let hit = &mut thread.record.hit;
        (hit.action, hit.pid, hit.tid) = (action, pid, tid);
        hit.since = if action & action::STACK == 0 { site.since } else { stack_time };
        send(thread, site, registers);
    }
    thread.injected += u64::from(site.cost);
    Some(())
}

/// Older verifiers go through the walk once for each set of bits that they know `action` to have.
#[inline(always)]
fn unknown_to_verifier(action: u32, site: &Site) -> u32 {
    // SAFETY: a field of a map value, which stays the same while its probe is placed.
    let read = || unsafe { (&raw const site.probe).read_volatile() };
    action ^ read() ^ read()
}

/// Returns whether the current process is profiled. A sleeping program may not use a cgroup array.
#[inline(always)]
fn in_scope(pid: u32) -> bool {
    match config!(scope) {
        _ if pid == 0 || pid == config!(own_pid) => false,
        scope::FOLLOWED | scope::NAMED | scope::CGROUP_V1 => {
            follow_mark(pid).is_some_and(|mark| *mark == follow::WITH_CHILDREN)
        }
        scope::CGROUP => {
            let mut last = 0_u64;
            // SAFETY: the callback takes the context as the type that it has here.
            unsafe { bpf_loop(MOST_ROUNDS, try_cgroup as *mut c_void, (&raw mut last).cast(), 0) };
            last == config!(cgroup)
        }
        _ => true,
    }
}

/// Goes down the current task's cgroups from the root, until it meets the target or there are no more.
extern "C" fn try_cgroup(level: u64, last: &mut u64) -> u64 {
    // SAFETY: the helper takes a number.
    *last = unsafe { bpf_get_current_ancestor_cgroup_id(level as i32) };
    (*last == 0 || *last == config!(cgroup)).into()
}

#[inline(always)]
fn count_of(task: Task, key: &CountKey) -> Option<&'static mut Count> {
    let count = PROBE_COUNTS.get_ptr_mut(key).or_else(|| {
        start_count(task, key);
        PROBE_COUNTS.get_ptr_mut(key)
    });
    // SAFETY: an entry is deleted only after its thread has ended.
    count.map(|count| unsafe { &mut *count })
}

#[inline(never)]
fn start_count(task: Task, key: &CountKey) {
    let mut count = Count::default();
    task.describe(&mut count.task);
    let _ = PROBE_COUNTS.insert(key, count, BPF_NOEXIST.into());
}

#[inline(always)]
fn send(thread: &mut Thread, site: &Site, registers: &Registers) {
    let (queued, quarter) = (queued_bytes(), u64::from(config!(ring_bytes)) / 4);
    let hit = &mut thread.record.hit;
    let action = hit.action;
    (hit.kind, hit.probe, hit.time) = (kind::HIT, site.probe, now());
    (hit.injected, hit.losses, hit.arguments) = (thread.injected, thread.losses as u16, 0);
    locate_call(hit, site, registers);
    let caller = [site.since, u64::from(hit.pid) << 32 | u64::from(site.probe), hit.return_address];
    let is_new_caller = action & action::MAY_JUMP_OUT != 0
        && action & action::ENTER != 0
        && PROBE_SEEN.get_ptr(caller).is_none();
    if is_new_caller {
        hit.action |= action::NEW_CALLER;
    }

    // A flood of hits loses its stacks first, then hits, and samples never.
    thread.is_incomplete = u64::from(queued >= 3 * quarter);
    let mut bytes = size_of::<Hit>();
    if action & (action::ARGUMENTS | action::RAISE) != 0 && queued < 3 * quarter {
        bytes = size_of::<Record>();
        match action & action::RAISE {
            0 => arguments::read(thread, site, registers),
            _ => exception::read(thread, registers.argument(0)),
        }
    }
    if action & action::CALIBRATION != 0 {
        thread.record.hit.kind = kind::IGNORED;
    }
    let wakeup = if is_new_caller { BPF_RB_FORCE_WAKEUP } else { wakeup_at(queued) };
    if thread.is_incomplete != 0 || !maps::try_send(&thread.record, bytes, wakeup) {
        thread.losses += 1;
        return count_loss(lost::PROBES);
    }
    if is_new_caller {
        let _ = PROBE_SEEN.insert(caller, 1, 0);
    }
}

#[inline(always)]
fn locate_call(hit: &mut Hit, site: &Site, registers: &Registers) {
    let frame = registers.stack_pointer().wrapping_add(site.frame_offset);
    hit.return_address = match hit.action & (action::ENTER | action::ARGUMENTS) {
        action::ENTER if IS_ARM => registers.0[word::ARM_LINK % word::COUNT] & CODE_ADDRESS_MASK,
        action::ENTER => word_at(frame.wrapping_sub(8)),
        _ => registers.pc().wrapping_sub(site.detail.into()),
    };
    // The top of a goroutine's stack is its second word.
    let goroutine = registers.0[word::GOROUTINE];
    (hit.goroutine, hit.frame) = match hit.action & action::GO {
        0 => (0, frame),
        _ => (goroutine, frame.wrapping_sub(word_at(goroutine.wrapping_add(8)))),
    };
}

/// Returns the word at `address` in the current process, or 0 if it cannot be read.
#[inline(always)]
fn word_at(address: u64) -> u64 {
    let mut word = 0_u64;
    // SAFETY: the buffer has the given size, and the helper checks the address.
    unsafe { bpf_copy_from_user((&raw mut word).cast(), 8, address as *const _) };
    word
}
