//! A process's arguments as one text, from the kernel's record of an exec or from `/proc`.

use std::fs::File;
use std::io::Read;

use profiler_common::records::LONGEST_COMMAND;

use crate::model::Pid;
use crate::text;

/// The kernel lets an exec have at most this many bytes of arguments.
const MOST_BYTES_READ: u64 = 6 << 20;

/// Reads a process's command line. Returns `None` for a kernel thread, and for a process that has
/// ended or is in the middle of an exec.
pub fn read(pid: Pid) -> Option<String> {
    let (file, mut bytes) = (File::open(format!("/proc/{pid}/cmdline")).ok()?, Vec::new());
    file.take(MOST_BYTES_READ).read_to_end(&mut bytes).ok()?;
    // A process that has given itself a title pads it with NULs.
    bytes.truncate(1 + bytes.iter().rposition(|&byte| byte != 0)?);
    Some(from_ends(&bytes, bytes.len()))
}

/// Joins the arguments. `bytes` is the whole command line, or equal parts of its start and end.
pub(super) fn from_ends(bytes: &[u8], whole_length: usize) -> String {
    let words = |bytes: &[u8]| text::from_bytes(bytes).replace('\0', " ");
    if whole_length <= LONGEST_COMMAND {
        let whole = bytes.get(..whole_length).unwrap_or(bytes);
        return words(whole.strip_suffix(b"\0").unwrap_or(whole));
    }
    let half = bytes.len().min(LONGEST_COMMAND) / 2;
    let (start, end) = (words(&bytes[..half]), words(&bytes[bytes.len() - half..]));
    let left_out = text::grouped((whole_length - 2 * half) as u64);
    format!("{start} [{left_out} bytes left out] {}", end.trim_end_matches(' '))
}
