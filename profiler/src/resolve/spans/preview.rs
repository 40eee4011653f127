//! Chooses the open spans that a live view gets. They are copied for it again with each chunk, so
//! one process's may take only so much. Each comes whole once it has ended.

use rustc_hash::FxHashSet;

use super::Spans;
use crate::model::{Nanos, Profile, Span, StringId, TagValue};

/// For the spans with their names, and as much again for their tags.
const MOST_BYTES: usize = 512 << 10;

struct Room<'a> {
    profile: &'a Profile,
    texts: FxHashSet<StringId>,
    left: usize,
}

impl Room<'_> {
    /// Returns whether there was room for one more entry, with these texts.
    fn take(&mut self, texts: impl IntoIterator<Item = StringId>) -> bool {
        let new = texts.into_iter().filter(|&it| self.texts.insert(it));
        let bytes = new.map(|it| self.profile.strings[it].len()).sum::<usize>();
        self.left = self.left.saturating_sub(Profile::ENTRY_BYTES + bytes);
        self.left > 0
    }
}

impl Spans {
    /// As [`Spans::open`]. Beyond the limit, the innermost lose their tags and then are left out.
    pub fn preview(&self, time: Nanos, profile: &Profile) -> Vec<Span> {
        let mut spans = Vec::from_iter(self.open(time));
        spans.reverse();
        let mut room = Room { profile, texts: FxHashSet::default(), left: MOST_BYTES };
        spans.retain(|it| room.left > 0 && room.take([profile.marks[it.mark].name]));
        room.left = MOST_BYTES;
        for span in &mut spans {
            let mut tags = std::iter::successors(span.tags, |&it| profile.tags[it].previous);
            let has_room = tags.all(|id| {
                let tag = profile.tags[id];
                let value = if let TagValue::Text(text) = tag.value { Some(text) } else { None };
                room.take(tag.key.into_iter().chain(value))
            });
            span.tags = span.tags.filter(|_| has_room);
        }
        spans.reverse();
        spans
    }
}
