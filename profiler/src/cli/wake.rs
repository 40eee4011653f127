//! The things that can end a recording, as one stream.

use std::io;
use std::process::ExitStatus;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

use procfs::process::Process;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithOrigin;

use crate::saving;

/// A signal this long after the first ends rprof even if an output is stuck. Sooner, it is only a
/// double press.
const PATIENCE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug)]
pub enum Wake {
    /// `from_terminal` means that a launched command has been sent it too.
    Signal {
        number: i32,
        from_terminal: bool,
    },
    CommandExited(ExitStatus),
    /// The time is up, or there is nothing left to record.
    RecordingEnded,
}

pub struct Wakes {
    sender: Sender<Wake>,
    receiver: Receiver<Wake>,
    /// Signals that rprof was started ignoring, and that a command should therefore ignore too.
    pub were_ignored: Vec<i32>,
}

impl Wakes {
    /// From here on Ctrl-C and SIGTERM arrive as wakes, and no longer kill rprof.
    pub fn listen() -> io::Result<Self> {
        // With SIGXFSZ caught, a file size limit is an ordinary failed write.
        let mut wanted = vec![SIGINT, SIGTERM, SIGXFSZ];
        let ignored = Process::myself().and_then(|own| own.status()).map_or(0, |it| it.sigign);
        let was_ignored = |signal: &i32| ignored >> (signal - 1) & 1 == 1;
        let were_ignored = wanted.iter().copied().filter(was_ignored).collect();
        // Under nohup, it stays ignored.
        wanted.extend(Some(SIGHUP).filter(|hangup| !was_ignored(hangup)));
        let mut signals = SignalsInfo::<WithOrigin>::new(wanted)?;

        let (sender, receiver) = mpsc::channel();
        let wakes = Self { sender, receiver, were_ignored };
        let wake = wakes.waker();
        thread::spawn(move || {
            let mut first = None;
            for origin in signals.forever().filter(|origin| origin.signal != SIGXFSZ) {
                if first.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
                    std::process::exit(128 + origin.signal);
                }
                saving::notice_signal(origin.signal);
                wake(Wake::Signal {
                    number: origin.signal,
                    from_terminal: origin.process.is_none(),
                });
            }
        });
        Ok(wakes)
    }

    pub fn waker(&self) -> impl Fn(Wake) + Send + 'static {
        let sender = self.sender.clone();
        move |wake| {
            let _ = sender.send(wake);
        }
    }

    pub fn next_within(&self, timeout: Duration) -> Option<Wake> {
        self.receiver.recv_timeout(timeout).ok()
    }

    pub fn next(&self) -> Wake {
        // `self` holds a sender, so the channel never closes.
        self.receiver.recv().unwrap_or(Wake::RecordingEnded)
    }
}
