//! Notes that targets cause, and could otherwise repeat without end.

use rustc_hash::FxHashSet;

const MOST_SAID: usize = 20;

pub struct SaidOnce {
    said: FxHashSet<String>,
    say: fn(&str),
}

impl SaidOnce {
    pub fn new(say: fn(&str)) -> Self {
        Self { said: FxHashSet::default(), say }
    }

    pub fn say(&mut self, note: String) {
        if self.said.len() < MOST_SAID && !self.said.contains(&note) {
            (self.say)(&note);
            self.said.insert(note);
        }
    }
}
