//! Writes to a pipe or a device. Its reader may be late, slow or absent, and a user who asks rprof
//! to stop must not be made to wait for it.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI32, AtomicUsize};
use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use tracing::warn;

/// What `-o` takes for standard output.
pub const STANDARD_OUTPUT: &str = "-";

const PAUSE: Duration = Duration::from_millis(20);
/// A script may start its reader a moment after rprof.
const QUIET_WAIT: Duration = Duration::from_millis(500);
/// How long a stream may stand still once rprof has been asked to stop.
const LAST_WAIT: Duration = Duration::from_secs(1);
/// A pipe that polls as writable takes this much without blocking.
const PIPE_BUF: usize = 4096;

/// The signal that asked rprof to stop, or 0.
static STOP_SIGNAL: AtomicI32 = AtomicI32::new(0);
/// The same, once it has cost a stream its output.
static FATAL_SIGNAL: AtomicI32 = AtomicI32::new(0);
/// How many streams have stood still for a while.
static STALLED: AtomicUsize = AtomicUsize::new(0);

/// Ctrl-C is also the usual way to end a recording, whose outputs are then still wanted. So it
/// counts only when a stream is already keeping the user waiting.
pub fn notice_signal(signal: i32) {
    if signal != libc::SIGINT || STALLED.load(Relaxed) > 0 {
        STOP_SIGNAL.store(signal, Relaxed);
    }
}

/// The shell's exit status for the signal on which a stream was given up, if one was.
pub fn status_of_giving_up() -> Option<u8> {
    u8::try_from(FATAL_SIGNAL.load(Relaxed)).ok().filter(|&it| it > 0).map(|signal| 128 + signal)
}

/// Calls `attempt` until it has a result. `on_stall` is called once if that takes long.
fn persist<T>(
    mut attempt: impl FnMut() -> io::Result<Option<T>>,
    on_stall: impl FnOnce(),
) -> io::Result<T> {
    let (began, mut on_stall) = (Instant::now(), Some(on_stall));
    let outcome = loop {
        if let Some(outcome) = attempt().transpose() {
            break outcome;
        } else if STOP_SIGNAL.load(Relaxed) != 0 && began.elapsed() > LAST_WAIT {
            FATAL_SIGNAL.store(STOP_SIGNAL.load(Relaxed), Relaxed);
            break Err(io::Error::other("nothing was reading it when rprof was asked to stop"));
        } else if let Some(tell) = on_stall.take_if(|_| began.elapsed() > QUIET_WAIT) {
            STALLED.fetch_add(1, Relaxed);
            tell();
        }
    };
    STALLED.fetch_sub(on_stall.is_none().into(), Relaxed);
    outcome
}

pub struct Stream(File);

impl Stream {
    pub fn open(path: &Path) -> io::Result<Self> {
        if path == Path::new(STANDARD_OUTPUT) {
            return Ok(Self(io::stdout().as_fd().try_clone_to_owned()?.into()));
        }
        let is_fifo = path.metadata()?.file_type().is_fifo();
        let flags = OFlags::WRONLY | OFlags::NONBLOCK | OFlags::CLOEXEC | OFlags::NOCTTY;
        let attempt = || match rustix::fs::open(path, flags, Mode::empty()) {
            Err(Errno::NXIO) if is_fifo => {
                sleep(PAUSE);
                Ok(None)
            }
            opened => Ok(Some(Self(opened?.into()))),
        };
        persist(attempt, || warn!("{} is a pipe with no reader; waiting for one", path.display()))
    }
}

impl Write for Stream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let pause = Timespec::try_from(PAUSE).map_err(io::Error::other)?;
        let attempt =
            || {
                let written = poll(&mut [PollFd::new(&self.0, PollFlags::OUT)], Some(&pause))
                    .and_then(|ready| match ready {
                        0 => Err(Errno::AGAIN),
                        _ => rustix::io::write(&self.0, &bytes[..bytes.len().min(PIPE_BUF)]),
                    });
                match written {
                    Err(Errno::AGAIN | Errno::INTR) => Ok(None),
                    other => Ok(Some(other?)),
                }
            };
        persist(attempt, || ())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
