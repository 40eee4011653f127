//! What the stock viewer can show. Past these limits it goes blank, with no error.

use std::collections::HashMap;

use crate::{Message, name_hash};

/// The viewer keeps these in textures, which are 8,192 wide under software rendering.
pub const NAME_BYTES: usize = 8192;
pub const MAX_RECORDS: usize = 585;
pub const MAX_PROPERTIES: usize = 819;
/// A property above this, or below 0, shows as wrong digits.
pub const MAX_VALUE: f64 = 9.999e9;
pub const MAX_DEPTH: u8 = 127;
/// Trees in a row, bars on a processor, and snapshots.
pub const HISTORY: u64 = 10_000;
/// About what a table has room for.
const MAX_NAME_CHARS: usize = 38;

/// Hands out the viewer's room for names, first come, first served.
#[derive(Default)]
pub struct Names {
    by_hash: HashMap<u32, String>,
    bytes: usize,
}

impl Names {
    /// The hash that shows `name`, and the message that must precede its first use. `None` once
    /// there is no room.
    pub fn admit(&mut self, name: &str) -> Option<(u32, Option<Message>)> {
        let text = drawable(name);
        let hash = self.hash_for(&text);
        if self.by_hash.contains_key(&hash) {
            return Some((hash, None));
        }
        self.define(hash, text).map(|message| (hash, Some(message)))
    }

    pub fn known(&self, name: &str) -> Option<u32> {
        Some(self.hash_for(&drawable(name))).filter(|hash| self.by_hash.contains_key(hash))
    }

    /// The answer to a viewer that asks for a name.
    pub fn definition(&self, hash: u32) -> Option<Message> {
        Some(Message::Name { hash, text: self.by_hash.get(&hash)?.clone().into_bytes() })
    }

    /// How much of [`NAME_BYTES`] is taken.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The viewer never computes a hash, so one that is taken can give way to the next.
    fn hash_for(&self, text: &str) -> u32 {
        let mut hash = name_hash(text.as_bytes());
        while hash == 0 || self.by_hash.get(&hash).is_some_and(|taken| taken != text) {
            hash = hash.wrapping_add(1);
        }
        hash
    }

    /// Names the root of the properties.
    pub fn admit_root(&mut self, name: &str) -> Option<Message> {
        self.define(0, drawable(name))
    }

    fn define(&mut self, hash: u32, text: String) -> Option<Message> {
        self.bytes = Some(self.bytes + text.len() + 1).filter(|&bytes| bytes < NAME_BYTES)?;
        self.by_hash.insert(hash, text.clone());
        Some(Message::Name { hash, text: text.into_bytes() })
    }
}

/// The end of the name, in the characters that the viewer's font has.
fn drawable(name: &str) -> String {
    // The viewer keys a plain object by name, so that object's own members draw blank.
    const MEMBERS: [&str; 7] = [
        "constructor",
        "toString",
        "toLocaleString",
        "valueOf",
        "hasOwnProperty",
        "isPrototypeOf",
        "propertyIsEnumerable",
    ];
    let glyph = |c: char| match c {
        ':' | '@' | '|' | '\\' | '`' => '.',
        ' '..='~' => c,
        _ => '?',
    };
    let text: String = name.replace("::", ".").chars().map(glyph).collect();
    match text.len() {
        0 => "?".into(),
        length if length > MAX_NAME_CHARS => {
            format!("..{}", &text[length - (MAX_NAME_CHARS - 2)..])
        }
        _ if MEMBERS.contains(&&*text) || text.starts_with("__") && text.ends_with("__") => {
            text + "()"
        }
        _ => text,
    }
}

/// The viewer escapes markup in its log itself, and decodes no UTF-8.
pub fn log_line(text: &str) -> Message {
    let mut line = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            ' '..='~' => line.push(c),
            'µ' => line.push('u'),
            '×' => line.push('x'),
            '…' => line += "...",
            '←' => line += "<-",
            _ => line.extend(c.escape_default()),
        }
    }
    Message::Log(line.into_bytes())
}

/// `id` keeps apart rows of one name.
pub fn row_name(name: &str, id: impl std::fmt::Display) -> Vec<u8> {
    format!("{} ({id})", escaped(name)).into_bytes()
}

/// The viewer puts a row's name into its page as markup, and decodes no UTF-8.
pub fn escaped(name: &str) -> String {
    let escape = |c: char| match c {
        '&' | '<' | '>' | '"' | '\'' | '\u{80}'.. => format!("&#{};", u32::from(c)),
        _ if c.is_control() => "?".into(),
        _ => c.into(),
    };
    name.chars().map(escape).collect()
}
