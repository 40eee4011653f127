//! The file in which a process keeps its switch and its rings.

use std::fs::{self, File};
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use memmap2::{MmapOptions, MmapRaw};
use rprof_marks::wire::layout::{
    BLOCK_WORDS, FILE_PATH, FIRST_RING, Hello, LEASE_NANOS, MAGIC, MAX_RECORDERS, MAX_RINGS,
    RING_BYTES, RING_WORDS, RingEntry, Shared, VERSION, ring_offset, state,
};
use rprof_marks::wire::ring::{Excerpt, block_start, copy_from};
use rustix::fs::{AtFlags, FallocateFlags, FileType, Mode, OFlags, SealFlags, StatxFlags};
use rustix::thread::futex;

use super::lock_byte;
use crate::capture::CodeMapping;
use crate::model::Pid;

pub struct MarkFile {
    file: File,
    memory: MmapRaw,
    pub inode: u64,
    rings_in_file: usize,
    /// This recorder's bit of the switch, or 0 unless it has turned the rings on.
    seat: u64,
}

impl MarkFile {
    /// Opens the file. Returns `None` if the process is gone, or the file is not what it should be.
    pub fn open(tid: Pid, hello: Hello, mapping: &CodeMapping) -> Option<Self> {
        // A daemon closes its descriptors, and then only the mapping is left.
        let paths = [
            format!("/proc/{tid}/fd/{}", hello.descriptor),
            format!("/proc/{tid}/map_files/{:x}-{:x}", mapping.start, mapping.end),
        ];
        let file = paths.iter().find_map(|path| open_memfd(path, mapping.inode))?;
        // A file that could shrink would turn a read of the mapping into SIGBUS.
        if !rustix::fs::fcntl_get_seals(&file).ok()?.contains(SealFlags::SHRINK) {
            return None;
        }
        let rings = file.metadata().ok()?.len().checked_sub(FIRST_RING)? / RING_BYTES;
        let memory = MmapOptions::new().len(size_of::<Shared>()).map_raw(&file).ok()?;
        let rings_in_file = rings.min(MAX_RINGS as u64) as usize;
        Some(Self { file, memory, inode: mapping.inode, rings_in_file, seat: 0 })
    }

    #[expect(unsafe_code, reason = "views the mapping as the layout's struct")]
    pub fn shared(&self) -> &Shared {
        // SAFETY: the mapping is page-aligned and as large as the struct, which holds only atomics,
        // and the file cannot shrink.
        unsafe { &*self.memory.as_ptr().cast() }
    }

    pub fn has_known_layout(&self) -> bool {
        let header = &self.shared().header;
        header.magic.load(Acquire) == MAGIC && header.version.load(Relaxed) == VERSION
    }

    /// Returns false if every seat is taken by other recorders. `now` is on the process's clock.
    pub fn turn_rings_on(&mut self, now: u64) -> bool {
        self.shared().header.lease.store(now.saturating_add(LEASE_NANOS), Relaxed);
        let is_free = |&seat: &u32| lock_byte(&self.file, libc::F_WRLCK, seat.into());
        self.seat = (0..MAX_RECORDERS).find(is_free).map_or(0, |seat| 1 << seat);
        self.shared().header.switch(self.seat, state::UNANSWERED);
        self.seat != 0
    }

    /// Renews the lease, by which a process that has closed its descriptor knows that its recorder
    /// lives. Returns true if it had given up, so that marks are missing. `now` is on its clock.
    pub fn stay_on(&self, now: u64) -> bool {
        let header = &self.shared().header;
        if self.seat != 0 && header.lease.load(Relaxed).saturating_sub(now) < LEASE_NANOS / 8 * 7 {
            header.lease.store(now.saturating_add(LEASE_NANOS), Relaxed);
        }
        let was_dismissed = header.state.load(Relaxed) & self.seat != self.seat;
        if was_dismissed {
            header.switch(self.seat, 0);
        }
        was_dismissed
    }

    /// Lets the process carry on, whether or not this recorder wants its marks.
    pub fn answer(&self) {
        let answers = &self.shared().header.answers;
        answers.fetch_add(1, Release);
        let _ = futex::wake(answers, futex::Flags::empty(), i32::MAX as u32);
    }

    pub fn rings(&self) -> &[RingEntry] {
        let Shared { header, directory } = self.shared();
        &directory[..(header.rings_used.load(Acquire) as usize).min(self.rings_in_file)]
    }

    /// Copies a ring from `position` on. It uses the descriptor, so that a hole takes no memory.
    pub fn read(&self, slot: usize, position: u64) -> Excerpt {
        copy_from(&self.shared().directory[slot].head, position, RING_WORDS, |index, into| {
            // What is not read stays zero, which is no record.
            let _ = self.file.read_exact_at(into, ring_offset(slot) + 8 * index);
        })
    }

    /// Gives the kernel back the whole blocks among these positions, unless someone else reads them.
    pub fn release(&self, slot: usize, positions: Range<u64>) {
        let Shared { header, directory } = self.shared();
        let others = header.state.load(Relaxed) & state::RECORDERS & !self.seat;
        if others != 0 || header.keeps_history.load(Relaxed) != 0 {
            return;
        }
        // Only blocks within half a ring of the writer go, so that it cannot come round to them.
        let safe = directory[slot].head.load(Acquire).saturating_sub(RING_WORDS / 2) % (1 << 62);
        let first = block_start(positions.start).max(safe.next_multiple_of(BLOCK_WORDS));
        self.punch(slot, first..block_start(positions.end));
    }

    fn punch(&self, slot: usize, positions: Range<u64>) {
        let (index, words) =
            (positions.start % RING_WORDS, positions.end.saturating_sub(positions.start));
        let before_wrap = words.min(RING_WORDS - index);
        for (index, words) in [(index, before_wrap), (0, (words - before_wrap).min(index))] {
            let flags = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
            let _ =
                rustix::fs::fallocate(&self.file, flags, ring_offset(slot) + 8 * index, 8 * words);
        }
    }
}

/// Turns the rings off, and frees them if that leaves them unread.
impl Drop for MarkFile {
    fn drop(&mut self) {
        let header = &self.shared().header;
        if self.seat == 0 {
            return;
        }
        header.switch(0, self.seat);
        if header.state.load(Relaxed) & state::SWITCHES == 0
            && header.keeps_history.load(Relaxed) == 0
        {
            for (slot, ring) in self.rings().iter().enumerate() {
                // The writer's own block stays, and the next, which a last mark may still reach.
                let end = block_start(ring.head.load(Acquire));
                self.punch(slot, end.saturating_sub(RING_WORDS - 2 * BLOCK_WORDS)..end);
            }
        }
    }
}

/// Looks before it opens, since opening a device or a file of some other kind can act or hang.
fn open_memfd(path: &str, inode: u64) -> Option<File> {
    let handle: OwnedFd =
        rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok()?;
    let own = crate::system::descriptors::descriptor_path(&handle);
    let wanted = StatxFlags::TYPE | StatxFlags::INO;
    let status =
        rustix::fs::statx(&handle, "", AtFlags::EMPTY_PATH | AtFlags::STATX_DONT_SYNC, wanted)
            .ok()?;
    let is_it = status.stx_ino == inode
        && Some((status.stx_dev_major, status.stx_dev_minor)) == *MEMFD_DEVICE
        && FileType::from_raw_mode(status.stx_mode.into()).is_file()
        && fs::read_link(&own).ok()?.as_os_str() == FILE_PATH;
    let flags = OFlags::RDWR | OFlags::NONBLOCK | OFlags::CLOEXEC;
    is_it.then(|| rustix::fs::open(own, flags, Mode::empty()).ok().map(File::from))?
}

/// All memfds of ordinary pages are on one file system inside the kernel.
static MEMFD_DEVICE: std::sync::LazyLock<Option<(u32, u32)>> = std::sync::LazyLock::new(|| {
    let own = rustix::fs::memfd_create("rprof", rustix::fs::MemfdFlags::CLOEXEC).ok()?;
    let device = rustix::fs::fstat(own).ok()?.st_dev;
    Some((rustix::fs::major(device), rustix::fs::minor(device)))
});
