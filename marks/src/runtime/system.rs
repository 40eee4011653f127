//! The system calls that the library makes.

#![expect(unsafe_code, reason = "libc is the only dependency")]

use std::ffi::{CStr, c_int};
use std::ops::Range;
use std::ptr::{NonNull, null_mut};
use std::sync::atomic::AtomicU32;

/// Restores `errno`, since a mark may sit between a call and the check of its error.
pub struct KeepErrno(c_int);

impl KeepErrno {
    pub fn new() -> Self {
        // SAFETY: the location is this thread's own.
        Self(unsafe { *libc::__errno_location() })
    }
}

impl Drop for KeepErrno {
    fn drop(&mut self) {
        // SAFETY: as above.
        unsafe { *libc::__errno_location() = self.0 };
    }
}

#[inline(always)]
pub fn now() -> u64 {
    let mut time = std::mem::MaybeUninit::uninit();
    // SAFETY: this clock always exists, so the call fills the buffer.
    let time = unsafe {
        libc::clock_gettime(libc::CLOCK_MONOTONIC, time.as_mut_ptr());
        time.assume_init()
    };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// Faults in a process that has forbidden itself the counter.
#[inline(always)]
pub fn time_stamp_counter() -> Option<u64> {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every such processor has both instructions, and they touch no memory.
    return Some(unsafe {
        // Or it is read ahead of loads that miss the cache, and their span seems to take no time.
        std::arch::x86_64::_mm_lfence();
        std::arch::x86_64::_rdtsc()
    });
    #[cfg(not(target_arch = "x86_64"))]
    None
}

pub fn thread_id() -> u32 {
    // SAFETY: the call has no arguments.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}

pub fn user_id() -> u32 {
    // SAFETY: the call has no arguments.
    unsafe { libc::geteuid() }
}

pub fn has_exited(tid: u32) -> bool {
    // SAFETY: signal 0 is never sent.
    let result = unsafe { libc::syscall(libc::SYS_tgkill, std::process::id(), tid, 0) };
    result != 0 && std::io::Error::last_os_error().raw_os_error() == Some(libc::ESRCH)
}

pub fn variable_is(name: &CStr, value: &CStr) -> bool {
    // SAFETY: the result is null or a string, which is read at once.
    unsafe {
        NonNull::new(libc::getenv(name.as_ptr()))
            .is_some_and(|it| CStr::from_ptr(it.as_ptr()) == value)
    }
}

pub fn after_fork_in_child(handler: extern "C" fn()) -> bool {
    // SAFETY: the handler is a safe function, and the C library forgets it if it is unloaded.
    unsafe { libc::pthread_atfork(None, None, Some(handler)) == 0 }
}

/// Growing a file past this raises a signal that ends the process.
pub fn file_size_limit() -> u64 {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the pointer is to a local.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    limit.rlim_cur
}

/// Sleeps while `word` holds `value`, for at most `nanos`, which is under a second.
pub fn wait(word: &AtomicU32, value: u32, nanos: u64) {
    let limit = libc::timespec { tv_sec: 0, tv_nsec: nanos as _ };
    // SAFETY: both pointers come from references.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), libc::FUTEX_WAIT, value, &limit) };
}

/// Not owned, because the program may close it and use the number for something else.
#[derive(Clone, Copy)]
pub struct Descriptor(pub c_int);

impl Descriptor {
    fn new(number: c_int) -> Option<Self> {
        (number >= 0).then_some(Self(number))
    }

    pub fn open(path: &CStr) -> Option<Self> {
        // SAFETY: the path is a C string. A raw call is no point of thread cancellation.
        Self::new(unsafe {
            let flags = libc::O_RDONLY | libc::O_CLOEXEC;
            libc::syscall(libc::SYS_openat, libc::AT_FDCWD, path.as_ptr(), flags)
        } as c_int)
    }

    /// A file in memory whose size can never change.
    pub fn sealed_file(name: &CStr, bytes: u64) -> Option<Self> {
        let flags = libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING;
        let seals = libc::F_SEAL_SHRINK | libc::F_SEAL_GROW | libc::F_SEAL_SEAL;
        // SAFETY: the name is a C string, and the other calls take only numbers.
        unsafe {
            let create = |flags| Self::new(libc::memfd_create(name.as_ptr(), flags));
            // Linux knows this flag from 6.3, and can be set to demand it.
            let first = create(flags | libc::MFD_NOEXEC_SEAL).or_else(|| create(flags))?;
            // In the place of a closed standard stream, it would get the program's output.
            let file = Self::new(libc::fcntl(first.0, libc::F_DUPFD_CLOEXEC, 3));
            first.close();
            let file = file?;
            if libc::ftruncate(file.0, bytes as libc::off_t) == 0
                && libc::fcntl(file.0, libc::F_ADD_SEALS, seals) == 0
            {
                return Some(file);
            }
            file.close();
            None
        }
    }

    pub fn close(self) {
        // SAFETY: callers close only what the library opened.
        unsafe { libc::syscall(libc::SYS_close, self.0) };
    }

    /// Stands for its device and inode.
    pub fn identity(self) -> Option<u64> {
        // SAFETY: `stat` holds only integers, and the pointer is to a local.
        unsafe {
            let mut status: libc::stat = std::mem::zeroed();
            (libc::fstat(self.0, &mut status) == 0)
                .then(|| status.st_dev.rotate_right(16) ^ status.st_ino)
        }
    }

    /// The first byte of some lock that another open file holds in `range`.
    pub fn lock_in(self, range: Range<i64>) -> Option<i64> {
        let mut lock = libc::flock {
            l_type: libc::F_WRLCK as _,
            l_whence: libc::SEEK_SET as _,
            l_start: range.start,
            l_len: Some(range.end - range.start).filter(|&length| length > 0)?,
            l_pid: 0,
        };
        // SAFETY: the pointer is to a local.
        let result = unsafe { libc::fcntl(self.0, libc::F_OFD_GETLK, &mut lock) };
        (result == 0 && lock.l_type != libc::F_UNLCK as _).then_some(lock.l_start.max(range.start))
    }

    pub fn map(self, offset: u64, bytes: usize, protection: c_int) -> Option<NonNull<u8>> {
        // SAFETY: the kernel chooses an unused address.
        mapped(unsafe {
            libc::mmap(null_mut(), bytes, protection, libc::MAP_SHARED, self.0, offset as _)
        })
    }
}

fn mapped(address: *mut libc::c_void) -> Option<NonNull<u8>> {
    NonNull::new(address.cast()).filter(|_| address != libc::MAP_FAILED)
}

/// Maps a later part of the file whose start is mapped at `start`. This needs no descriptor, so
/// it works in a daemon that has closed them all.
///
/// # Safety
/// `start` is a shared mapping of `start_bytes` that the library made.
pub unsafe fn map_more(
    start: NonNull<u8>,
    start_bytes: usize,
    offset: usize,
    bytes: usize,
) -> Option<NonNull<u8>> {
    // SAFETY: with an old size of 0 the kernel makes a second mapping, and only that is cut.
    unsafe {
        // A copy of a locked mapping would be filled at once.
        libc::munlock(start.as_ptr().cast(), start_bytes);
        let all =
            mapped(libc::mremap(start.as_ptr().cast(), 0, offset + bytes, libc::MREMAP_MAYMOVE))?;
        unmap(all, offset);
        let part = all.add(offset);
        libc::madvise(part.as_ptr().cast(), bytes, libc::MADV_DONTDUMP);
        Some(part)
    }
}

/// # Safety
/// The library mapped it, and nothing will use it again.
pub unsafe fn unmap(address: NonNull<u8>, bytes: usize) {
    // SAFETY: by the caller's word.
    unsafe { libc::munmap(address.as_ptr().cast(), bytes) };
}
