//! The terminal, for as long as `top` has it. It is as it was again when this is closed or dropped,
//! and so after an error or a panic too.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

use crossterm::event::{self, Event};
use crossterm::style::{Attribute, Color, SetAttribute, SetBackgroundColor, SetForegroundColor};
use crossterm::{cursor, execute, queue, terminal};
use ratatui_core::buffer::{Buffer, Cell};
use ratatui_core::layout::Rect;
use ratatui_core::style::{self, Modifier};
use signal_hook::consts::SIGQUIT;

use super::held_output::HeldOutput;

/// For a terminal that does not know its size, as a serial line does not.
const USUAL_SIZE: (u16, u16) = (80, 24);

pub struct Screen {
    terminal: File,
    is_open: bool,
    /// What the terminal shows.
    shown: Buffer,
    events: Receiver<io::Result<Event>>,
    has_quit_signal: Arc<AtomicBool>,
    held: HeldOutput,
}

impl Screen {
    /// From here on, what is written to the terminal is held. Nothing else changes until
    /// [`Screen::open`], so an error in between reads as usual.
    pub fn reserve() -> io::Result<Self> {
        Ok(Self {
            terminal: io::stdout().as_fd().try_clone_to_owned()?.into(),
            is_open: false,
            shown: Buffer::default(),
            events: mpsc::channel().1,
            has_quit_signal: Arc::default(),
            held: HeldOutput::start()?,
        })
    }

    pub fn open(&mut self) -> io::Result<()> {
        signal_hook::flag::register(SIGQUIT, Arc::clone(&self.has_quit_signal))?;
        terminal::enable_raw_mode()?;
        self.is_open = true;
        // On a thread of its own, because a read of a terminal that has hung up may never return.
        let (sender, events) = mpsc::channel();
        thread::spawn(move || while sender.send(event::read()).is_ok() {});
        self.events = events;
        // rprof's opening line says no more than the title does.
        self.held.newest_line();
        execute!(self.terminal, terminal::EnterAlternateScreen, cursor::Hide)
    }

    /// A command can still write after this, and that is shown when the screen is dropped.
    pub fn close(&mut self) {
        if std::mem::take(&mut self.is_open) {
            let reset = SetAttribute(Attribute::Reset);
            let _ = execute!(self.terminal, reset, cursor::Show, terminal::LeaveAlternateScreen);
            let _ = terminal::disable_raw_mode();
        }
        self.held.release();
    }

    pub(super) fn must_close(&self) -> bool {
        self.has_quit_signal.load(Ordering::Relaxed)
            || rustix::termios::tcgetwinsize(&self.terminal).is_err()
    }

    pub(super) fn newest_held_line(&mut self) -> Option<String> {
        self.held.newest_line()
    }

    pub(super) fn next_event(&self, timeout: Duration) -> io::Result<Option<Event>> {
        self.events.recv_timeout(timeout).ok().transpose()
    }

    pub(super) fn size(&self) -> Rect {
        let size = rustix::termios::tcgetwinsize(&self.terminal).map(|it| (it.ws_col, it.ws_row));
        let (width, height) = size.ok().filter(|it| it.0 > 0 && it.1 > 0).unwrap_or(USUAL_SIZE);
        Rect::new(0, 0, width, height)
    }

    /// Sends only the cells that have changed, which matters over ssh.
    pub(super) fn draw(&mut self, fill: impl FnOnce(&mut Buffer)) -> io::Result<()> {
        let (mut next, mut bytes) = (Buffer::empty(self.size()), Vec::new());
        fill(&mut next);
        if next.area != self.shown.area {
            queue!(
                bytes,
                SetAttribute(Attribute::Reset),
                terminal::Clear(terminal::ClearType::All)
            )?;
            self.shown = Buffer::empty(next.area);
        }
        let (mut cursor_at, mut style) = (None, None);
        for (x, y, cell) in self.shown.diff(&next) {
            if cursor_at != Some((x, y)) {
                queue!(bytes, cursor::MoveTo(x, y))?;
            }
            if style.replace(cell.style()) != Some(cell.style()) {
                write_style(cell, &mut bytes)?;
            }
            bytes.extend(cell.symbol().as_bytes());
            // Terminals differ on how wide other characters are.
            cursor_at = cell.symbol().is_ascii().then_some((x + 1, y));
        }
        self.shown = next;
        self.terminal.write_all(&bytes)
    }
}

fn write_style(cell: &Cell, bytes: &mut Vec<u8>) -> io::Result<()> {
    let colour = |colour| match colour {
        style::Color::Black => Some(Color::Black),
        style::Color::Yellow => Some(Color::DarkYellow),
        style::Color::Green => Some(Color::DarkGreen),
        style::Color::Cyan => Some(Color::DarkCyan),
        style::Color::Gray => Some(Color::Grey),
        style::Color::LightMagenta => Some(Color::Magenta),
        _ => None,
    };
    queue!(bytes, SetAttribute(Attribute::Reset))?;
    if let (Some(text), Some(background)) = (colour(cell.fg), colour(cell.bg)) {
        queue!(bytes, SetForegroundColor(text), SetBackgroundColor(background))?;
    }
    let attributes = [
        (Modifier::BOLD, Attribute::Bold),
        (Modifier::DIM, Attribute::Dim),
        (Modifier::REVERSED, Attribute::Reverse),
    ];
    let mut set = attributes.into_iter().filter(|(modifier, _)| cell.modifier.contains(*modifier));
    set.try_for_each(|(_, attribute)| queue!(bytes, SetAttribute(attribute)))
}

impl Drop for Screen {
    fn drop(&mut self) {
        self.close();
    }
}
