//! `rprof top`: the last seconds of a run, redrawn in a terminal.
//!
//! The recorder's slices go into the same [`crate::serve::History`] that the server keeps, and the
//! tables are those of `rprof report`. This module adds only the keys and the drawing.

mod content;
mod draw;
mod flame;
mod held_output;
mod navigation;
mod screen;
mod table;
mod window;

use std::io::{self, Write};
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use crossterm::event::Event;
use rustix::time::{ClockId, clock_gettime};

use self::content::Content;
use self::navigation::{Action, Navigation, Page};
pub use self::screen::Screen;
use self::window::Window;
use crate::model::Measure;
use crate::model::Profile;
use crate::output::closing;
use crate::query::{Query, Show};

/// How often slices are taken in, and the end of the run is looked for.
const TICK: Duration = Duration::from_millis(100);
/// A little less than a slice, so that none has to wait.
const REFRESH: Duration = Duration::from_millis(800);
/// A refresh is followed by this many times its CPU time. Of the 2% of a core that the screen may
/// take, that leaves two thirds for taking in slices.
const REST_PER_WORK: u32 = 150;
const ONCE_ROWS: usize = 20;
const ONCE_WAITS: usize = 5;

/// What the command line does for the screen.
pub trait Run {
    fn progress(&mut self) -> Progress;
    /// Writes a recording, and returns a line that says how that went.
    fn save(&mut self, recording: &[u8]) -> String;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Progress {
    Recording,
    /// The target has ended, and its last seconds stay on the screen.
    Ended,
    /// The time is up, or a signal has come.
    Over,
}

pub struct Top {
    window: Window,
    slices: Receiver<Profile>,
    navigation: Navigation,
    content: Content,
    next_refresh: Instant,
    /// For the line above the keys.
    message: String,
}

impl Top {
    pub fn new(slices: Receiver<Profile>, length: Duration, show: Show) -> Self {
        Self {
            window: Window::new(length.into(), show),
            slices,
            navigation: Navigation::default(),
            content: Content::default(),
            next_refresh: Instant::now(),
            message: String::new(),
        }
    }

    /// Returns when the user quits, or the run is [`Progress::Over`].
    pub fn run(mut self, screen: &mut Screen, run: &mut impl Run) -> io::Result<()> {
        let (mut progress, mut needs_drawing, mut has_news) = (Progress::Recording, true, false);
        loop {
            let earlier = std::mem::replace(&mut progress, run.progress());
            if progress == Progress::Over || screen.must_close() {
                return Ok(());
            }
            for slice in self.slices.try_iter() {
                self.window.append(slice);
                has_news = true;
            }
            let is_due = Instant::now() >= self.next_refresh || progress != earlier;
            if has_news && is_due && !self.window.is_paused() {
                self.refresh(screen.size().width);
                (has_news, needs_drawing) = (false, true);
            }
            if let Some(line) = screen.newest_held_line() {
                (self.message, needs_drawing) = (line, true);
            }
            if std::mem::take(&mut needs_drawing) || progress != earlier {
                let state = match progress {
                    _ if self.window.is_paused() => "paused",
                    Progress::Ended => "ended",
                    _ => "",
                };
                screen.draw(|buffer| {
                    draw::all(buffer, &mut self.content, &self.navigation, state, &self.message);
                })?;
            }

            let Some(event) = screen.next_event(TICK)? else { continue };
            needs_drawing = true;
            let action = match event {
                Event::Key(key) => {
                    self.message.clear();
                    self.navigation.press(key, &mut self.content)
                }
                Event::Resize(..) => Action::Refresh,
                _ => Action::Draw,
            };
            match action {
                Action::Draw => {}
                Action::Refresh => self.refresh(screen.size().width),
                Action::Pause => self.window.toggle_pause(),
                Action::Save => {
                    self.message = match self.window.recording() {
                        Ok(bytes) => run.save(&bytes),
                        Err(why) => format!("cannot save: {why}"),
                    };
                }
                Action::Quit => return Ok(()),
            }
        }
    }

    fn refresh(&mut self, width: u16) {
        let used = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default();
        let (before, navigation) = (used(), &self.navigation);
        let build =
            |query: &mut Query| Content::of(query, navigation.page(), &navigation.search, width);
        let mut content =
            self.window.look(&navigation.page().scope, build).unwrap_or_else(Content::failed);
        content.take_selection_from(&self.content);
        self.content = content;
        self.next_refresh = Instant::now() + REFRESH.max((used() - before) * REST_PER_WORK);
    }
}

/// What `--once` prints: the hottest processes in a line, and the hottest functions in a table.
pub fn write_once(query: &mut Query, width: u16, out: &mut dyn Write) -> io::Result<()> {
    let content = Content::of(query, &Page::default(), "", width);
    content.lines(ONCE_ROWS, width.into()).iter().try_for_each(|line| writeln!(out, "{line}"))?;
    if query.measures.has(Measure::Wait) {
        writeln!(out)?;
        closing::write_waits(query, ONCE_WAITS, Some(width.into()), out)?;
    }
    Ok(())
}
