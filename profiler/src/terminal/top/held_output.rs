//! Keeps what rprof, or a command that it launched, writes to the terminal while the screen is up.
//!
//! It goes to a nameless file. A pipe would block or kill a command that outlasts its reader.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::FileExt;

use rustix::stdio::{dup2_stderr, dup2_stdout};

use crate::text;

const LINE_BYTES: u64 = 512;

pub struct HeldOutput {
    file: File,
    /// How much of the file has been looked at, and how much has been passed on.
    seen: u64,
    released: u64,
    stdout: OwnedFd,
    /// `None` if it was not a terminal, and has been left as it was.
    stderr: Option<OwnedFd>,
}

impl HeldOutput {
    pub fn start() -> io::Result<Self> {
        let stderr = io::stderr().is_terminal().then(|| io::stderr().as_fd().try_clone_to_owned());
        let (stdout, stderr) = (io::stdout().as_fd().try_clone_to_owned()?, stderr.transpose()?);
        let held = Self { file: tempfile::tempfile()?, seen: 0, released: 0, stdout, stderr };
        dup2_stdout(&held.file)?;
        if held.stderr.is_some() {
            dup2_stderr(&held.file)?;
        }
        Ok(held)
    }

    /// The last line, if anything has been written since the last call.
    pub fn newest_line(&mut self) -> Option<String> {
        let end = self.file.metadata().ok()?.len();
        let start = std::mem::replace(&mut self.seen, end).max(end.saturating_sub(LINE_BYTES));
        let mut bytes = vec![0; end.saturating_sub(start) as usize];
        self.file.read_exact_at(&mut bytes, start).ok()?;
        bytes.rsplit(|byte| b"\r\n".contains(byte)).find(|it| !it.is_empty()).map(text::from_bytes)
    }

    /// Gives rprof its streams back, and writes what has been held so far.
    pub fn release(&mut self) {
        let _ = dup2_stdout(&self.stdout);
        self.stderr.iter().for_each(|it| _ = dup2_stderr(it));
        let (mut bytes, end) = (vec![0; 64 << 10], self.file.metadata().map_or(0, |it| it.len()));
        while self.released < end
            && let Ok(count @ 1..) = self.file.read_at(&mut bytes, self.released)
            && io::stdout().write_all(&bytes[..count]).is_ok()
        {
            self.released += count as u64;
        }
        let _ = io::stdout().flush();
    }
}

impl Drop for HeldOutput {
    fn drop(&mut self) {
        self.release();
    }
}
