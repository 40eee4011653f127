//! A real pseudo-terminal, and an emulator that shows what a person would see on it.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{FromRawFd, OwnedFd};
use std::process::{Child, Command};
use std::ptr::{null, null_mut};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use rustix::termios::{LocalModes, Winsize, tcgetattr, tcsetwinsize};

use super::Workspace;

/// Its session ends with the test.
pub struct Terminal {
    /// The end that a person is at. `None` once they have hung up.
    keyboard: Option<File>,
    programs_end: OwnedFd,
    child: Child,
    emulator: vt100::Parser,
}

#[expect(unsafe_code, reason = "openpty has no wrapper here")]
fn open_pair() -> [OwnedFd; 2] {
    let [mut one, mut other] = [0; 2];
    // SAFETY: the pointers are to live locals or null, and the descriptors are new.
    let pair = unsafe {
        assert_eq!(libc::openpty(&mut one, &mut other, null_mut(), null(), null()), 0);
        [one, other].map(|it| OwnedFd::from_raw_fd(it))
    };
    pair.iter().for_each(|it| fcntl_setfd(it, FdFlags::CLOEXEC).unwrap());
    pair
}

fn size(columns: u16, rows: u16) -> Winsize {
    Winsize { ws_col: columns, ws_row: rows, ws_xpixel: 0, ws_ypixel: 0 }
}

impl Workspace {
    /// Runs rprof in a terminal of 80 by 24, which is its controlling one.
    pub fn rprof_in_terminal(&self, arguments: &[&str]) -> Terminal {
        let words = [&["setsid", "--ctty", env!("CARGO_BIN_EXE_rprof")], arguments].concat();
        Terminal::start(self.command(&words).env("TERM", "xterm").env_remove("NO_COLOR"))
    }
}

impl Terminal {
    fn start(command: &mut Command) -> Self {
        let [keyboard, programs_end] = open_pair();
        tcsetwinsize(&keyboard, size(80, 24)).unwrap();
        let end = || programs_end.try_clone().unwrap();
        let child = command.stdin(end()).stdout(end()).stderr(end()).spawn().unwrap();
        let emulator = vt100::Parser::new(24, 80, 0);
        Self { keyboard: Some(keyboard.into()), programs_end, child, emulator }
    }

    pub fn press(&mut self, keys: &str) -> &mut Self {
        self.keyboard.as_ref().unwrap().write_all(keys.as_bytes()).unwrap();
        self
    }

    pub fn resize(&mut self, columns: u16, rows: u16) -> &mut Self {
        self.emulator.screen_mut().set_size(rows, columns);
        tcsetwinsize(&self.programs_end, size(columns, rows)).unwrap();
        self
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn hang_up(&mut self) {
        self.keyboard = None;
    }

    /// Takes in what is written, until there is a pause.
    fn read(&mut self) {
        const PAUSE: Timespec = Timespec { tv_sec: 0, tv_nsec: 20_000_000 };
        let Some(mut keyboard) = self.keyboard.as_ref() else {
            return std::thread::sleep(PAUSE.try_into().unwrap());
        };
        let mut bytes = [0; 4096];
        while poll(&mut [PollFd::new(keyboard, PollFlags::IN)], Some(&PAUSE)) == Ok(1) {
            let count = keyboard.read(&mut bytes).unwrap();
            self.emulator.process(&bytes[..count]);
        }
    }

    /// A line for each row.
    pub fn text(&mut self) -> String {
        self.read();
        let screen = self.emulator.screen();
        screen.rows(0, screen.size().1).map(|row| format!("{}\n", row.trim_end())).collect()
    }

    /// Returns the first screen that passes.
    #[track_caller]
    pub fn await_screen(&mut self, passes: impl Fn(&str) -> bool) -> String {
        let deadline = Instant::now() + Duration::from_secs(30);
        loop {
            let text = self.text();
            if passes(&text) {
                return text;
            }
            assert!(Instant::now() < deadline, "the screen stayed as:\n{text}");
        }
    }

    #[track_caller]
    pub fn await_texts(&mut self, texts: &[&str]) -> String {
        self.await_screen(|screen| texts.iter().all(|it| screen.contains(it)))
    }

    #[track_caller]
    pub fn await_exit(&mut self) -> Option<i32> {
        let deadline = Instant::now() + Duration::from_secs(30);
        while self.child.try_wait().unwrap().is_none() {
            let text = self.text();
            assert!(Instant::now() < deadline, "it did not exit:\n{text}");
        }
        self.read();
        self.child.wait().unwrap().code()
    }

    /// Whether a shell could go on in it.
    pub fn is_as_it_was(&self) -> bool {
        let (screen, modes) = (self.emulator.screen(), tcgetattr(&self.programs_end).unwrap());
        modes.local_modes.contains(LocalModes::ECHO | LocalModes::ICANON | LocalModes::ISIG)
            && !screen.alternate_screen()
            && !screen.hide_cursor()
            && !screen.inverse()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
        let _ = self.child.wait();
    }
}
