//! The messages that are waiting for one viewer, and the names that it has been given.

use rprof_remotery::Message;
use rprof_remotery::viewer::{self, NAME_BYTES, Names};

use crate::model::Nanos;

/// A program that makes up a name for each request leaves the rest of the room to functions.
const OWN_NAME_BYTES: usize = 3000;

pub struct Outbox {
    origin: Nanos,
    names: Names,
    own_name_bytes: usize,
    /// Stands for every name that found no room.
    pub other: u32,
    messages: Vec<Message>,
    trees: Vec<(f64, Message)>,
}

impl Outbox {
    pub fn new(origin: Nanos) -> Self {
        let mut names = Names::default();
        let (messages, trees) = (Vec::from_iter(names.admit_root("rprof")), Vec::new());
        let mut outbox = Self { origin, names, own_name_bytes: 0, other: 0, messages, trees };
        outbox.other = outbox.name("other", NAME_BYTES).unwrap_or_default();
        outbox
    }

    pub fn origin(&self) -> Nanos {
        self.origin
    }

    pub fn name_bytes(&self) -> usize {
        self.names.bytes()
    }

    pub fn known(&self, text: &str) -> Option<u32> {
        self.names.known(text)
    }

    /// A new name is refused once `limit` bytes are in use.
    pub fn name(&mut self, text: &str, limit: usize) -> Option<u32> {
        if self.names.bytes() >= limit {
            return self.known(text);
        }
        let (hash, definition) = self.names.admit(text)?;
        self.messages.extend(definition);
        Some(hash)
    }

    /// For a name that a program gave to a mark or a property.
    pub fn own_name(&mut self, text: &str) -> Option<u32> {
        let before = self.names.bytes();
        let hash = self.name(text, before + OWN_NAME_BYTES.saturating_sub(self.own_name_bytes));
        self.own_name_bytes += self.names.bytes() - before;
        hash
    }

    pub fn repeat_name(&mut self, hash: u32) {
        self.messages.extend(self.names.definition(hash));
    }

    pub fn log(&mut self, line: &str) {
        self.messages.push(viewer::log_line(line));
    }

    pub fn send(&mut self, message: Message) {
        self.messages.push(message);
    }

    pub fn tree(
        &mut self,
        thread: Vec<u8>,
        is_partial: bool,
        samples: Vec<rprof_remotery::Sample>,
    ) {
        let end = samples.first().map_or(0.0, |root| root.start + root.length);
        self.trees.push((end, Message::Tree { thread, is_partial, samples }));
    }

    /// Each tree moves the viewer's right edge to its own end, so they go in the order of those.
    pub fn take(&mut self) -> Vec<Message> {
        self.trees.sort_by(|a, b| a.0.total_cmp(&b.0));
        self.messages.extend(self.trees.drain(..).map(|(_, tree)| tree));
        std::mem::take(&mut self.messages)
    }
}

pub fn micros(time: Nanos) -> f64 {
    time.0 as f64 / 1000.0
}
