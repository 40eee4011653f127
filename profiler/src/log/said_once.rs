//! Warnings that targets cause, and could otherwise repeat without end.

use rustc_hash::FxHashSet;
use tracing::warn;

const MOST_SAID: usize = 20;

#[derive(Default)]
pub struct SaidOnce {
    said: FxHashSet<String>,
}

impl SaidOnce {
    pub fn warn(&mut self, note: String) {
        if self.said.len() < MOST_SAID && !self.said.contains(&note) {
            warn!("{note}");
            self.said.insert(note);
            if self.said.len() == MOST_SAID {
                warn!("that is {MOST_SAID} warnings of this kind, so no more are shown");
            }
        }
    }
}
