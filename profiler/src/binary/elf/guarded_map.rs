//! Maps files that their owners may truncate at any moment.
//!
//! Reading a mapping past the new end raises SIGBUS, which would end the recording. The handler
//! puts a page of zeros there instead, and the reader sees a damaged file. It covers the mappings
//! that blazesym makes too.

#![expect(unsafe_code, reason = "file mappings and a signal handler")]

use std::fs::File;
use std::ops::Deref;
use std::os::unix::fs::MetadataExt;
use std::sync::Once;

use memmap2::Mmap;
use rustix::param::page_size;

use super::resident::unmapping;

/// A file with more holes is refused. They cost its maker nothing, but could take hours to read.
const MAX_HOLE_BYTES: u64 = 4 << 30;

#[derive(Debug)]
pub struct FileMap(Option<Mmap>);

impl Deref for FileMap {
    type Target = [u8];
    fn deref(&self) -> &[u8] {
        self.0.as_deref().unwrap_or_default()
    }
}

impl Drop for FileMap {
    fn drop(&mut self) {
        unmapping(|| self.0 = None);
    }
}

pub fn map_file(file: &File) -> Option<FileMap> {
    static INSTALL: Once = Once::new();
    let meta = file.metadata().ok()?;
    if meta.len().saturating_sub(meta.blocks().saturating_mul(512)) > MAX_HOLE_BYTES {
        return None;
    }
    // SAFETY: the action is fully initialised, and the handler makes only system calls.
    INSTALL.call_once(|| unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = replace_missing_page as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        libc::sigaction(libc::SIGBUS, &action, std::ptr::null_mut());
    });
    // SAFETY: the bytes can change under the reader, which checks every bound as it uses it.
    let map = unsafe { Mmap::map(file) }.ok()?;
    Some(FileMap(Some(map)))
}

extern "C" fn replace_missing_page(_: i32, info: &libc::siginfo_t, _: *mut libc::c_void) {
    // SAFETY: with BUS_ADRERR the address lies in a file mapping whose page no longer exists.
    unsafe {
        let page = (info.si_addr() as usize & !(page_size() - 1)) as *mut libc::c_void;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
        if info.si_code != libc::BUS_ADRERR
            || libc::mmap(page, page_size(), libc::PROT_READ, flags, -1, 0) == libc::MAP_FAILED
        {
            libc::signal(libc::SIGBUS, libc::SIG_DFL);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    #[test]
    fn a_file_truncated_under_its_mapping_reads_as_zeros() {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&[7; 20_000]).unwrap();
        let map = super::map_file(&file).unwrap();
        assert_eq!(map[19_000], 7);
        file.set_len(0).unwrap();
        assert_eq!(std::hint::black_box(&map)[19_000], 0);
    }
}
