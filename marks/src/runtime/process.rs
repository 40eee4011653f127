//! The process's shared file, which is made at the first mark and again after a fork.

#![expect(unsafe_code, reason = "views mappings as the structs of the layout")]

use std::ptr::{NonNull, null_mut};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicPtr, AtomicU32, AtomicU64, AtomicUsize};

use super::system::{self, Descriptor, KeepErrno};
use super::{handshake, probe, switch, thread};
use crate::wire::layout::{
    FILE_NAME, FIRST_RING, Hello, MAGIC, MAX_RINGS, RING_BYTES, Shared, VERSION, ring_offset, state,
};
use crate::wire::ring::Words;

/// How many rings a new thread looks at for one whose thread has exited.
const RINGS_TRIED: usize = 8;

static SHARED: AtomicPtr<u8> = AtomicPtr::new(null_mut());
static HELLO_PAGE: AtomicPtr<u8> = AtomicPtr::new(null_mut());
static RINGS: [AtomicPtr<u8>; MAX_RINGS] = [const { AtomicPtr::new(null_mut()) }; _];
static RINGS_IN_FILE: AtomicUsize = AtomicUsize::new(0);
static DESCRIPTOR: AtomicI32 = AtomicI32::new(-1);
static FILE_IDENTITY: AtomicU64 = AtomicU64::new(0);
static NEXT_ID: AtomicU64 = AtomicU64::new(1);

static IS_STARTING: AtomicU32 = AtomicU32::new(0);
/// These two outlast a fork.
static HANDLES_FORKS: AtomicBool = AtomicBool::new(false);
static PROGRAM_IS_ON: AtomicBool = AtomicBool::new(false);

pub fn shared() -> Option<&'static Shared> {
    // SAFETY: it is null or a mapping of that size that holds only atomics. It is unmapped only
    // in a child just after a fork, whose one thread is not inside the library.
    unsafe { SHARED.load(Acquire).cast::<Shared>().as_ref() }
}

pub fn ring(slot: usize) -> Option<&'static Words> {
    // SAFETY: as above.
    unsafe { RINGS.get(slot)?.load(Acquire).cast::<Words>().as_ref() }
}

pub fn rings_used(shared: &Shared) -> usize {
    (shared.header.rings_used.load(Acquire) as usize).min(RINGS_IN_FILE.load(Relaxed))
}

/// `None` once the program has closed it.
pub fn file() -> Option<Descriptor> {
    let file = Descriptor(DESCRIPTOR.load(Relaxed));
    (file.identity()? == FILE_IDENTITY.load(Relaxed)).then_some(file)
}

/// For links and tasks. Each process counts from a random place, so that ids can travel.
pub fn new_id() -> u64 {
    NEXT_ID.fetch_add(1, Relaxed)
}

#[cold]
pub fn count_dropped() {
    if let Some(shared) = shared() {
        shared.header.dropped.fetch_add(1, Relaxed);
    }
}

pub fn switch_program(is_on: bool) {
    if PROGRAM_IS_ON.swap(is_on, Relaxed) != is_on
        && let Some(Shared { header, .. }) = shared()
    {
        header.keeps_history.store(1, Relaxed);
        header.switch(if is_on { state::PROGRAM } else { 0 }, state::PROGRAM);
    }
}

#[cold]
pub fn start() {
    let _errno = KeepErrno::new();
    if IS_STARTING.swap(1, Acquire) != 0 {
        // Bounded, in case the starter was left behind by a fork.
        let deadline = system::now() + 1_000_000_000;
        while switch::state() & switch::UNSTARTED != 0 {
            if system::now() > deadline {
                return switch::follow(None);
            }
            system::wait(&IS_STARTING, 1, 100_000);
        }
        return;
    }
    let seed = system::now() ^ u64::from(std::process::id()) << 40;
    NEXT_ID.store(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 1 | 1, Relaxed);
    let is_allowed = !system::variable_is(c"RPROF_MARKS", c"off")
        && (HANDLES_FORKS.swap(true, Relaxed) || system::after_fork_in_child(forget_parent));
    switch::follow(is_allowed.then(share).flatten().map(|shared| &shared.header.state));
}

fn share() -> Option<&'static Shared> {
    let room = system::file_size_limit().checked_sub(FIRST_RING)? / RING_BYTES;
    let rings = room.min(MAX_RINGS as u64) as usize;
    let file = Descriptor::sealed_file(FILE_NAME, ring_offset(rings))?;
    RINGS_IN_FILE.store(rings, Relaxed);
    FILE_IDENTITY.store(file.identity()?, Relaxed);
    DESCRIPTOR.store(file.0, Relaxed);
    let mapping = file.map(0, size_of::<Shared>(), libc::PROT_READ | libc::PROT_WRITE)?;
    SHARED.store(mapping.as_ptr(), Release);

    let shared = shared()?;
    let header = &shared.header;
    header.version.store(VERSION, Relaxed);
    header.pid.store(std::process::id(), Relaxed);
    header.probe_address.store(probe::address(), Relaxed);
    header.semaphore_address.store(switch::SWITCH.semaphore.as_ptr() as u64, Relaxed);
    header.magic.store(MAGIC, Release);
    if PROGRAM_IS_ON.load(Relaxed) {
        header.keeps_history.store(1, Relaxed);
        header.switch(state::PROGRAM, 0);
    }

    let notices = handshake::Notices::read();
    if let Some(page) = say_hello(0) {
        HELLO_PAGE.store(page.as_ptr(), Relaxed);
        handshake::await_answers(header, &notices);
    }
    Some(shared)
}

fn say_hello(tid: u32) -> Option<NonNull<u8>> {
    let file = file()?;
    file.map(Hello { descriptor: file.0 as u32, tid }.offset(), 1, libc::PROT_EXEC)
}

/// Asking the kernel who has exited needs no destructor, which could outlive an unloaded library
/// or run before a thread's last mark.
pub fn claim_ring(shared: &Shared, tid: u32) -> Option<usize> {
    let used = rings_used(shared);
    let take_over = |&slot: &usize| {
        let owner = &shared.directory[slot].owner_tid;
        let last = owner.load(Acquire);
        last != 0
            && system::has_exited(last)
            && owner.compare_exchange(last, tid, AcqRel, Acquire).is_ok()
    };
    let tries = if used < RINGS_IN_FILE.load(Relaxed) { used.min(RINGS_TRIED) } else { used };
    // The stride is a prime above `MAX_RINGS`, so no ring is tried twice.
    let mut candidates = (0..tries).map(|step| (tid as usize + step) * 7919 % used);
    let slot = candidates.find(take_over).or_else(|| add_ring(shared, tid))?;
    if let Some(page) = say_hello(tid) {
        // SAFETY: it was mapped only to be reported.
        unsafe { system::unmap(page, 1) };
    }
    Some(slot)
}

fn add_ring(shared: &Shared, tid: u32) -> Option<usize> {
    let one_more = |used| ((used as usize) < RINGS_IN_FILE.load(Relaxed)).then(|| used + 1);
    let used = &shared.header.rings_used;
    let slot = used.fetch_update(AcqRel, Acquire, one_more).ok()?;
    let (start, offset) =
        (NonNull::new(SHARED.load(Acquire))?, ring_offset(slot as usize) as usize);
    // SAFETY: `start` is the mapping that `share` made.
    let ring = unsafe { system::map_more(start, size_of::<Shared>(), offset, size_of::<Words>()) };
    let Some(ring) = ring else {
        let _ = used.compare_exchange(slot + 1, slot, AcqRel, Acquire);
        return None;
    };
    RINGS[slot as usize].store(ring.as_ptr(), Release);
    shared.directory[slot as usize].owner_tid.store(tid, Release);
    Some(slot as usize)
}

extern "C" fn forget_parent() {
    let _errno = KeepErrno::new();
    switch::reset();
    // A fork from a signal handler may return into a mark.
    let is_in_use = !thread::forget_ring();
    let rings = RINGS.iter().map(|ring| (ring, size_of::<Words>()));
    for (mapping, bytes) in rings.chain([(&SHARED, size_of::<Shared>()), (&HELLO_PAGE, 1)]) {
        if let Some(address) = NonNull::new(mapping.load(Relaxed)) {
            mapping.store(null_mut(), Relaxed);
            if !is_in_use {
                // SAFETY: this is the only thread, and nothing points there any more.
                unsafe { system::unmap(address, bytes) };
            }
        }
    }
    if let Some(file) = file() {
        file.close();
    }
    DESCRIPTOR.store(-1, Relaxed);
    IS_STARTING.store(0, Release);
}
