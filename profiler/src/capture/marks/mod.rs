//! The recorder's side of `rprof-marks`. Everything that a process shares is untrusted.

mod file;
mod probe;

use std::ffi::{CStr, OsStr};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;

use nix::fcntl::{FcntlArg, fcntl};
use rprof_marks::wire::layout::{FILE_PATH, Hello, NOTICE_BOARDS, Stamp, notice_range};

pub use self::file::MarkFile;
pub use self::probe::Probe;
use super::CodeMapping;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Carrier {
    /// Rings in shared memory, which cost a program least
    Ring,
    /// An eBPF uprobe, which adds the stack that began each span
    Uprobe,
    /// Leave every program's marks off
    Off,
}

/// Decodes a mapping that is not really code, but a process announcing its marks.
pub fn hello_in(mapping: &CodeMapping) -> Option<Hello> {
    (mapping.path.as_os_str() == FILE_PATH).then(|| Hello::from_offset(mapping.file_offset))
}

/// While it is renewed, a process that starts to mark waits for this recorder's answer.
pub struct Notice {
    boards: Vec<File>,
    recorder: u16,
    locked: Option<i64>,
}

impl Notice {
    pub fn post() -> Self {
        let mut random = [0; 2];
        let _ = getrandom::fill(&mut random);
        // From inside a pid namespace, the processes outside it would wait in vain.
        let count = if super::machine::own_pid_namespace() == 0 { NOTICE_BOARDS.len() } else { 1 };
        let open = |path: &&CStr| File::open(OsStr::from_bytes(path.to_bytes())).ok();
        let boards = NOTICE_BOARDS[..count].iter().filter_map(open).collect();
        let mut notice = Self { boards, recorder: u16::from_ne_bytes(random), locked: None };
        notice.renew();
        notice
    }

    pub fn renew(&mut self) {
        let user = Some(rustix::process::geteuid().as_raw()).filter(|&uid| uid != 0);
        let byte = notice_range(user).start + Stamp::now(self.recorder).offset();
        let last = self.locked.replace(byte);
        for board in self.boards.iter().filter(|_| last != Some(byte)) {
            lock_byte(board, libc::F_RDLCK, byte);
            last.into_iter().for_each(|last| _ = lock_byte(board, libc::F_UNLCK, last));
        }
    }
}

/// Sets or clears a lock on one byte. A lock ends when the file closes, even after `kill -9`.
fn lock_byte(file: &File, kind: i32, byte: i64) -> bool {
    let lock = libc::flock { l_type: kind as _, l_whence: 0, l_start: byte, l_len: 1, l_pid: 0 };
    fcntl(file, FcntlArg::F_OFD_SETLK(&lock)).is_ok()
}
