//! Keeps mapped files from swelling rprof's resident size.
//!
//! A few scattered reads of a large library leave most of it counted as rprof's memory. Those pages
//! are handed back to the page cache, from which they return if they are read again.

#![expect(unsafe_code, reason = "releases mappings that blazesym owns")]

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::RwLock;

use procfs::FromRead;
use procfs::process::StatM;
use rustix::param::page_size;

/// Once a file is unmapped, its addresses may become anything, which releasing them would erase.
static MAPPINGS: RwLock<()> = RwLock::new(());

/// Runs `work`, which may unmap a file, while no pages are being released.
pub fn unmapping<T>(work: impl FnOnce() -> T) -> T {
    let _shared = MAPPINGS.read();
    work()
}

/// The pages may always grow by this much.
const LEAST_ALLOWED_BYTES: u64 = 3 << 20;
/// They may also grow by one part in this many of the heap. A large heap comes of much debug
/// information, whose pages would otherwise be read again and again.
const SHARE_OF_HEAP: u64 = 10;
/// One lookup can bring in megabytes of a file, but a look at the resident size is not free.
const LOOKUPS_BETWEEN_TRIMS: u64 = 8;

pub struct ResidentFiles {
    /// Kept open, because it is read a thousand times a second.
    statm: Option<File>,
    lookups: u64,
    /// What stayed the last time, such as rprof's own code and the eBPF maps.
    kept_bytes: u64,
}

impl Default for ResidentFiles {
    fn default() -> Self {
        Self { statm: File::open("/proc/self/statm").ok(), lookups: 0, kept_bytes: 0 }
    }
}

impl ResidentFiles {
    /// Comes before each lookup in a file, and trims now and then.
    pub fn count_lookup(&mut self) {
        if self.lookups.is_multiple_of(LOOKUPS_BETWEEN_TRIMS) {
            self.trim();
        }
        self.lookups += 1;
    }

    /// The resident bytes of files, and of the heap.
    fn bytes(&self) -> [u64; 2] {
        let mut text = [0; 160];
        let length = self.statm.as_ref().and_then(|it| it.read_at(&mut text, 0).ok());
        let pages = length.and_then(|it| StatM::from_read(&text[..it]).ok());
        let pages = pages.map_or([0; 2], |it| [it.shared, it.resident.saturating_sub(it.shared)]);
        pages.map(|it| it * page_size() as u64)
    }

    /// Releases all the pages, if they have grown beyond what is allowed.
    pub fn trim(&mut self) {
        let [files, heap] = self.bytes();
        if files > self.kept_bytes + LEAST_ALLOWED_BYTES.max(heap / SHARE_OF_HEAP) && release() {
            self.kept_bytes = self.bytes()[0];
        }
    }
}

/// Returns `false`, and does not wait, if another thread may be unmapping a file.
fn release() -> bool {
    let Ok(_nothing_is_unmapped) = MAPPINGS.try_write() else { return false };
    let maps = std::fs::read("/proc/self/maps").unwrap_or_default();
    for line in String::from_utf8_lossy(&maps).lines().filter(|line| line.contains(" /")) {
        let hex = |digits| usize::from_str_radix(digits, 16).ok();
        let range = line.split_once(" r--s ").and_then(|(range, _)| range.split_once('-'));
        if let Some((Some(start), Some(end))) = range.map(|(start, end)| (hex(start), hex(end))) {
            // SAFETY: a shared, read-only mapping of a file reads the same afterwards.
            unsafe { libc::madvise(start as *mut _, end - start, libc::MADV_DONTNEED) };
        }
    }
    true
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use procfs::process::Process;

    use super::*;

    #[test]
    fn pages_are_released_but_not_while_a_file_may_be_unmapped() {
        const BYTES: u64 = 64 << 20;
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&vec![7; BYTES as usize]).unwrap();
        let map = crate::binary::elf::map_file(&file).unwrap();
        let resident = || {
            let maps = Process::myself().unwrap().smaps().unwrap();
            maps.iter().find(|it| it.address.0 == map.as_ptr() as u64).unwrap().extension.map["Rss"]
        };
        let mut files = ResidentFiles::default();
        unmapping(|| {
            assert!(map.iter().all(|&it| it == 7));
            files.trim();
            assert_eq!(resident(), BYTES);
        });
        // Other tests' threads may be in the way.
        while files.kept_bytes == 0 {
            files.trim();
        }
        assert_eq!(resident(), 0);
        assert!(map.iter().all(|&it| it == 7));
    }
}
