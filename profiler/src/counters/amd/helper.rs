//! The child process that holds ROCm SMI, which aborts on files that it does not expect.
//!
//! It is sent a PCI address as a line, and answers with a line of values, `-` for each it lacks.

use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use super::Values;

/// The hidden command of rprof's that it runs.
pub const COMMAND: &str = "read-rocm-smi";
/// Starts the line with which it gives up.
pub const FAILED: &str = "failed: ";
const PATIENCE: Duration = Duration::from_secs(3);

pub struct Helper {
    child: Child,
    stream: BufReader<UnixStream>,
}

impl Helper {
    pub fn start() -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_read_timeout(Some(PATIENCE))?;
        let mut command = Command::new("/proc/self/exe");
        // The library prints, and Ctrl-C is not for it.
        command
            .arg0("rprof")
            .arg(COMMAND)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0);
        let child = command.stdin(OwnedFd::from(theirs)).spawn()?;
        Ok(Self { child, stream: BufReader::new(ours) })
    }

    /// After an error it is of no more use.
    pub fn ask(&mut self, address: &str) -> Result<Values, String> {
        let mut line = String::new();
        // If it has given up, its reason is still there to read.
        let _ = self.stream.get_mut().write_all(format!("{address}\n").as_bytes());
        match self.stream.read_line(&mut line) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                Err("ROCm SMI does not answer".into())
            }
            Ok(0) | Err(_) => Err("ROCm SMI crashed".into()),
            Ok(_) => match line.strip_prefix(FAILED) {
                Some(why) => Err(why.trim().into()),
                None => {
                    let mut words = line.split_whitespace();
                    Ok(std::array::from_fn(|_| words.next()?.parse().ok()))
                }
            },
        }
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
