//! The file that a process shares with its recorders: a header, a directory, and then the rings.

use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::sync::atomic::{AtomicU32, AtomicU64};

pub const MAGIC: u64 = u64::from_le_bytes(*b"rprofmrk");
pub const VERSION: u32 = 1;
pub const FILE_NAME: &std::ffi::CStr = c"rprof-marks";
/// The file's name in `/proc`.
pub const FILE_PATH: &str = "/memfd:rprof-marks (deleted)";

pub const BLOCK_WORDS: u64 = 512;
/// 16 MB: 250 ms of a million spans a second, with names of up to 24 bytes.
pub const RING_WORDS: u64 = 1 << 21;
pub const RING_BYTES: u64 = 8 * RING_WORDS;
pub const MAX_RINGS: usize = 4096;
pub const FIRST_RING: u64 = 1 << 20;

pub const MAX_RECORDERS: u32 = 8;
pub const LEASE_NANOS: u64 = 2_000_000_000;

pub const fn ring_offset(slot: usize) -> u64 {
    FIRST_RING + slot as u64 * RING_BYTES
}

/// Fields of [`Header::state`]. Bit `n` below [`MAX_RECORDERS`] is the recorder that holds a lock
/// on byte `n` of the file.
pub mod state {
    pub const RECORDERS: u64 = 0xff;
    pub const PROGRAM: u64 = 1 << 8;
    /// A recorder that announced itself has not answered yet, and may want these marks.
    pub const UNANSWERED: u64 = 1 << 9;
    /// The rings are on while any of these is set.
    pub const SWITCHES: u64 = 0xffff;
    /// Counts changes, so that each has every thread write its context again.
    pub const CHANGES: u64 = 0xffff << 16;
    /// Counts the times that the rings have gone on.
    pub const GENERATION_SHIFT: u32 = 32;
}

#[repr(C, align(4096))]
pub struct Header {
    pub magic: AtomicU64,
    pub version: AtomicU32,
    /// As the process itself numbers it.
    pub pid: AtomicU32,
    pub state: AtomicU64,
    /// After this time on its own clock, the process checks that its recorders are alive.
    pub lease: AtomicU64,
    /// A futex. Each recorder adds 1 once it has accepted or declined the process.
    pub answers: AtomicU32,
    pub rings_used: AtomicU32,
    pub probe_address: AtomicU64,
    pub semaphore_address: AtomicU64,
    /// Not 0 if the program reads its own rings, whose old pages must then stay.
    pub keeps_history: AtomicU64,
    /// Records that went nowhere: made inside another mark, or by a thread without a ring.
    pub dropped: AtomicU64,
}

#[repr(C, align(64))]
pub struct RingEntry {
    /// The words written so far.
    pub head: AtomicU64,
    /// The records written so far, without contexts.
    pub sequence: AtomicU64,
    /// Where the head was when the program last reset its marks.
    pub floor: AtomicU64,
    pub owner_tid: AtomicU32,
}

#[repr(C)]
pub struct Shared {
    pub header: Header,
    pub directory: [RingEntry; MAX_RINGS],
}

impl Header {
    pub fn switch(&self, on: u64, off: u64) {
        let change = |old: u64| {
            let switches = (old & !off | on) & state::SWITCHES;
            let goes_on = old & state::SWITCHES == 0 && switches != 0;
            let generation = (old >> state::GENERATION_SHIFT) + u64::from(goes_on);
            let changes = old.wrapping_add(state::SWITCHES + 1) & state::CHANGES;
            generation << state::GENERATION_SHIFT | changes | switches
        };
        // Bounded, because the other side may be rewriting the word without end.
        let _ = (0..1000).any(|_| {
            let old = self.state.load(Acquire);
            self.state.compare_exchange(old, change(old), AcqRel, Acquire).is_ok()
        });
    }
}

/// Said by mapping a page of the file as code, which perf reports with the recorder's own
/// numbers for the process and thread. The offset of that page is the message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hello {
    pub descriptor: u32,
    /// As the process itself numbers it. 0 is the process's hello, which stays mapped.
    pub tid: u32,
}

impl Hello {
    const TID_SHIFT: u32 = 16;
    const DESCRIPTOR_SHIFT: u32 = Self::TID_SHIFT + 23;

    pub fn offset(self) -> u64 {
        u64::from(self.descriptor) << Self::DESCRIPTOR_SHIFT
            | u64::from(self.tid) << Self::TID_SHIFT
    }

    pub fn from_offset(offset: u64) -> Self {
        let tid = (offset % (1 << Self::DESCRIPTOR_SHIFT)) >> Self::TID_SHIFT;
        Self { descriptor: (offset >> Self::DESCRIPTOR_SHIFT) as u32, tid: tid as u32 }
    }
}

/// A recorder announces itself with a read lock on one byte of these, which containers mostly
/// share with their host. One that cannot see every process locks only the first.
pub const NOTICE_BOARDS: [&std::ffi::CStr; 3] =
    [c"/proc/self/ns/pid", c"/proc/self/ns/user", c"/proc/self/ns/time"];

/// Where that byte is, for a recorder that can open the files of one user's processes or of all.
pub fn notice_range(uid: Option<u32>) -> std::ops::Range<i64> {
    let start = uid.map_or(0, |uid| (i64::from(uid) + 1) << 30);
    start..start + (1 << 30)
}

/// The byte's place in that range says whose it is and when it was last moved, so that no process
/// waits for a recorder that has been stopped.
#[derive(Clone, Copy, Debug)]
pub struct Stamp {
    pub recorder: u16,
    /// Quarters of a second by the wall clock, which no namespace shifts.
    tick: u16,
}

impl Stamp {
    const RECORDERS: u16 = 1 << 14;

    pub fn now(recorder: u16) -> Self {
        let millis = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
        Self { recorder: recorder % Self::RECORDERS, tick: (millis / 250) as u16 }
    }

    pub fn offset(self) -> i64 {
        i64::from(self.recorder) << 16 | i64::from(self.tick)
    }

    pub fn from_offset(offset: i64) -> Self {
        Self { recorder: (offset >> 16) as u16 % Self::RECORDERS, tick: offset as u16 }
    }

    pub fn is_fresh(self) -> bool {
        Self::now(0).tick.wrapping_sub(self.tick) <= 2
    }
}
