//! Which page is shown, and what each key does.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::content::{Content, Subject};

pub const KEYS: &str =
    "c:callers e:callees t:threads f:flame w:waits /:search p:pause s:save q:quit";
pub const HELP: &str = "\
Arrows, j k   Move. So do Page Up, Page Down, Home and End
Tab           Switch between processes and functions
Enter         Show this process or thread alone, or zoom to this frame
c  e          The callers, and the callees, of this function
t             Threads
f             Flame graph
w             Waits, with --off-cpu
/             Search
Esc           Clear the search, or go back
p             Pause, or go on
s             Save what is shown as a recording
q  Ctrl-C     Quit";
const PAGE_ROWS: isize = 10;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Page {
    pub kind: PageKind,
    pub scope: Scope,
}

/// Functions go by their unique labels, since their ids do not outlast the history's tables.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum PageKind {
    #[default]
    Overview,
    Callers(String),
    Callees(String),
    Threads,
    Waits,
    Help,
    /// Zoomed to the end of this path from a root.
    Flame(Vec<String>),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Scope {
    #[default]
    Everything,
    /// All processes of this name.
    Process(String),
    Thread(u32),
}

pub enum Action {
    Draw,
    /// The content has to be made again first.
    Refresh,
    Pause,
    Save,
    Quit,
}

#[derive(Default)]
pub struct Navigation {
    page: Page,
    /// Those that Escape goes back to.
    earlier: Vec<Page>,
    pub search: String,
    pub is_typing: bool,
}

impl Navigation {
    pub fn page(&self) -> &Page {
        &self.page
    }

    pub fn can_go_back(&self) -> bool {
        !self.earlier.is_empty()
    }

    pub fn press(&mut self, key: KeyEvent, content: &mut Content) -> Action {
        if key.modifiers.contains(KeyModifiers::CONTROL) {
            let quits = matches!(key.code, KeyCode::Char('c' | '\\' | '4'));
            return if quits { Action::Quit } else { Action::Draw };
        } else if self.is_typing {
            return self.type_key(key.code);
        }
        let scope = self.page.scope.clone();
        let beside = |kind| Page { kind, scope: scope.clone() };
        let overview = |scope| Page { kind: PageKind::Overview, scope };
        let next = match (key.code, content.subject()) {
            (KeyCode::Char('q'), _) => return Action::Quit,
            (KeyCode::Char('p' | ' '), _) => return Action::Pause,
            (KeyCode::Char('s'), _) => return Action::Save,
            (KeyCode::Char('/'), _) => {
                (self.is_typing, self.search) = (true, String::new());
                return Action::Refresh;
            }
            (KeyCode::Esc | KeyCode::Backspace, _) => return self.go_back(),
            (KeyCode::Char('t'), _) => beside(PageKind::Threads),
            (KeyCode::Char('?'), _) => beside(PageKind::Help),
            (KeyCode::Char('w'), _) => beside(PageKind::Waits),
            (KeyCode::Char('f'), _) => beside(PageKind::Flame(Vec::new())),
            (KeyCode::Enter, _) if let Some(path) = content.flame_path() => {
                beside(PageKind::Flame(path))
            }
            (KeyCode::Char('c') | KeyCode::Enter, Some(Subject::Function(name))) => {
                beside(PageKind::Callers(name))
            }
            (KeyCode::Char('e'), Some(Subject::Function(name))) => beside(PageKind::Callees(name)),
            (KeyCode::Enter, Some(Subject::Process(name))) => overview(Scope::Process(name)),
            (KeyCode::Enter, Some(Subject::Thread(tid))) => overview(Scope::Thread(tid)),
            (code, _) => {
                move_selection(code, content);
                return Action::Draw;
            }
        };
        if next != self.page {
            self.earlier.push(std::mem::replace(&mut self.page, next));
            self.search.clear();
        }
        Action::Refresh
    }

    fn go_back(&mut self) -> Action {
        if std::mem::take(&mut self.search).is_empty() {
            self.page = self.earlier.pop().unwrap_or_default();
        }
        Action::Refresh
    }

    fn type_key(&mut self, code: KeyCode) -> Action {
        match code {
            KeyCode::Char(letter) => self.search.push(letter),
            KeyCode::Backspace => _ = self.search.pop(),
            KeyCode::Enter => self.is_typing = false,
            KeyCode::Esc => (self.is_typing, self.search) = (false, String::new()),
            _ => return Action::Draw,
        }
        Action::Refresh
    }
}

fn move_selection(code: KeyCode, content: &mut Content) {
    match code {
        KeyCode::Up | KeyCode::Char('k') => content.move_down(-1),
        KeyCode::Down | KeyCode::Char('j') => content.move_down(1),
        KeyCode::PageUp => content.move_down(-PAGE_ROWS),
        KeyCode::PageDown => content.move_down(PAGE_ROWS),
        KeyCode::Home => content.move_down(isize::MIN),
        KeyCode::End => content.move_down(isize::MAX),
        KeyCode::Left | KeyCode::Char('h') => content.move_across(false),
        KeyCode::Right | KeyCode::Char('l') | KeyCode::Tab => content.move_across(true),
        _ => {}
    }
}
