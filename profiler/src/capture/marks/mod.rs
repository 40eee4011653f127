//! The recorder's side of `rprof-marks`. Everything that a process shares is untrusted.

mod file;
mod probe;

use std::fs::File;
use std::os::unix::ffi::OsStrExt;

use nix::fcntl::{FcntlArg, fcntl};
use rprof_marks::wire::layout::{FILE_PATH, Hello, NOTICE_BOARDS, notice_range};

pub use self::file::MarkFile;
pub use self::probe::Probe;
use super::CodeMapping;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Carrier {
    /// Rings in shared memory, which cost a program least
    Ring,
    /// An eBPF uprobe, which adds the stack that began each span
    Uprobe,
}

/// What a process says by this mapping, if it is not really code.
pub fn hello_in(mapping: &CodeMapping) -> Option<Hello> {
    (mapping.path.as_os_str() == FILE_PATH).then(|| Hello::from_offset(mapping.file_offset))
}

/// While it lives, a process that starts to mark waits for this recorder's answer.
pub struct Notice {
    _boards: Vec<File>,
}

impl Notice {
    pub fn post() -> Self {
        let mut random = [0; 4];
        let _ = getrandom::fill(&mut random);
        let user = Some(rustix::process::geteuid().as_raw()).filter(|&uid| uid != 0);
        let range = notice_range(user);
        let byte = range.start + i64::from(u32::from_ne_bytes(random)) % (range.end - range.start);
        // From inside a pid namespace, the processes outside it would wait in vain.
        let boards = if super::bpf::own_pid_namespace() == 0 { NOTICE_BOARDS.len() } else { 1 };
        let post_on = |path: &&std::ffi::CStr| {
            let board = File::open(std::ffi::OsStr::from_bytes(path.to_bytes())).ok()?;
            lock_byte(&board, libc::F_RDLCK, byte).then_some(board)
        };
        Self { _boards: NOTICE_BOARDS[..boards].iter().filter_map(post_on).collect() }
    }
}

/// Until the file is closed, which even `kill -9` does.
fn lock_byte(file: &File, kind: i32, byte: i64) -> bool {
    let lock = libc::flock { l_type: kind as _, l_whence: 0, l_start: byte, l_len: 1, l_pid: 0 };
    fcntl(file, FcntlArg::F_OFD_SETLK(&lock)).is_ok()
}
