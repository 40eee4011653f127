//! Names come from profiled programs, so they may hold anything.

use std::borrow::Cow;
use std::fmt::Write;
use std::time::Duration;

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// Decodes a name, keeping invalid UTF-8 visible and distinct as `\xNN`.
pub fn from_bytes(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        for byte in chunk.invalid() {
            let _ = write!(text, "\\x{byte:02x}");
        }
    }
    text
}

pub fn local_time(since_epoch: impl Into<Duration>) -> String {
    chrono::TimeZone::timestamp_nanos(&chrono::Local, since_epoch.into().as_nanos() as i64)
        .format("%F %T")
        .to_string()
}

/// Escapes what would break a line, drive a terminal, reorder text or be illegal in XML.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_unsafe = |c: char| {
        c.is_control()
            || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    };
    if !text.contains(is_unsafe) {
        return text.into();
    }
    let mut safe = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if is_unsafe(c) { safe.extend(c.escape_default()) } else { safe.push(c) }
    }
    safe.into()
}

pub fn shortened(text: &str, max_chars: usize) -> String {
    match text.char_indices().nth(max_chars) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// To at most `width` of a terminal's columns, of which a character may take two.
pub fn cut_to_width(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.to_owned();
    }
    let mut used = 0;
    let fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used < width
    };
    text.chars().take_while(fits).chain(['…']).collect()
}

/// Keeps both ends, since names tend to differ at one or the other.
pub fn cut_in_middle(text: &str, max_chars: usize) -> String {
    let Some(excess @ 1..) = text.chars().count().checked_sub(max_chars) else {
        return text.to_owned();
    };
    let head = max_chars.saturating_sub(1) / 2;
    text.chars().take(head).chain(['…']).chain(text.chars().skip(head + excess + 1)).collect()
}

/// `1234567` as `1,234,567`.
pub fn grouped(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

/// To three significant digits or more, as in `1.25 s` and `340 ms`.
pub fn duration(time: impl Into<Duration>) -> String {
    let nanos = time.into().as_nanos();
    let (size, unit) = match nanos {
        0 => return "0".into(),
        1..999_500 => (1e3, "µs"),
        999_500..999_500_000 => (1e6, "ms"),
        999_500_000..9_999_500_000_000 => (1e9, "s"),
        _ => (3600e9, "h"),
    };
    three_digits(nanos as f64 / size, unit)
}

/// In powers of 1,000, as in `54.3 MB`.
pub fn bytes(count: u64) -> String {
    let (size, unit) = match count {
        0..1000 => return format!("{count} B"),
        1000..999_500 => (1e3, "kB"),
        999_500..999_500_000 => (1e6, "MB"),
        _ => (1e9, "GB"),
    };
    three_digits(count as f64 / size, unit)
}

fn three_digits(value: f64, unit: &str) -> String {
    let decimals = usize::from(value < 9.995) + usize::from(value < 99.95);
    format!("{value:.decimals$} {unit}")
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// `part` as a percentage, which reads 100 or 0 only when it is exactly that.
pub fn percent(part: u64, whole: u64) -> String {
    let share = 100.0 * part as f64 / whole.max(1) as f64;
    let is_exact = part == 0 || part >= whole;
    format!("{:.1}%", if is_exact { share } else { share.clamp(0.1, 99.9) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn invalid_bytes_stay_distinct() {
        assert_eq!(from_bytes(b"caf\xc3\xa9\xff\xfe"), "café\\xff\\xfe");
    }

    #[test]
    fn terminal_escapes_and_line_breaks_become_text() {
        assert_eq!(printable("a\n\x1b[2J\u{202e}é<"), "a\\n\\u{1b}[2J\\u{202e}é<");
    }
}
