//! The kinds of line that `perf script` prints.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::model::Nanos;

/// Starts the records that `--show-mmap-events` and the like add.
const SIDE_BAND: &str = "PERF_RECORD_";

/// A name may hold spaces and numbers, so it is whatever is left before the fields that follow.
static HEADER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r"(?x) ^\s* (?<name>\S.*?) \s+ (?:(?<pid>-?[0-9]+)/)? (?<tid>-?[0-9]+) \s+
          (?:\[(?<cpu>-?[0-9]+)\]\s+)? (?:[KUHGgMESp]{1,3}\s+)?
          (?:(?<time>[0-9]+\.[0-9]+):(?:\s+|$))? (?:(?<period>[0-9]+)(?:\s+|$))?
          (?:(?<event>[A-Za-z][-A-Za-z0-9_:./=,]*):(?:\s+(?<rest>.*))?)? $",
    )
    .expect("a valid pattern")
});

pub fn header(line: &str) -> Option<Captures<'_>> {
    // The test for a colon keeps most frames, and all folded lines, away from the slow one.
    let has_field_end = line.ends_with(':') || line.contains(": ") || line.contains(":\t");
    let fields = has_field_end.then(|| HEADER.captures(line))??;
    // Without a tid, the name would swallow the time, and the period would pass for the tid.
    let is_time = |word: &str| word.strip_suffix(':').and_then(nanos).is_some();
    let is_sound = !fields["name"].split(' ').any(is_time);
    (is_sound && (fields.name("time").is_some() || fields.name("event").is_some()))
        .then_some(fields)
}

pub fn is_header(line: &str) -> bool {
    // `f;step 2 done: x 7` is a folded line.
    header(line)
        .is_some_and(|fields| fields.name("time").is_some() || !fields["name"].contains(';'))
}

pub fn is_timed_header(line: &str) -> bool {
    header(line).is_some_and(|fields| fields.name("time").is_some())
}

/// It is no header that rprof reads, but has a sample's time, so frames may follow it.
pub fn has_time(line: &str) -> bool {
    line.split([' ', '\t']).any(|word| word.strip_suffix(':').and_then(nanos).is_some())
}

/// What follows `PERF_RECORD_`.
pub fn side_band(line: &str) -> Option<&str> {
    let (before, record) = line.split_once(SIDE_BAND)?;
    let is_frame = line.starts_with('\t') && line.ends_with(')');
    (!is_frame && (before.is_empty() || before.ends_with([' ', '\t']))).then_some(record)
}

pub fn is_side_band(line: &str) -> bool {
    side_band(line).is_some()
}

/// Without the fields that perf prints after a sample's last frame, or on a line of their own:
/// registers, branches, the instruction and its length, and instructions a cycle.
pub fn without_trailing_fields(line: &str) -> &str {
    static FIELDS: LazyLock<Regex> = LazyLock::new(|| {
        let starts = r"ABI:[0-9]+(\s|$)|ilen: [0-9]|insn: |IPC: [0-9]|0x[0-9a-f]+\S*/0x[0-9a-f]+";
        Regex::new(&format!(r"(^|\s)({starts})")).expect("a valid pattern")
    });
    // Nearly every frame ends with its module, and needs no search.
    let found =
        if line.ends_with(')') && !line.contains("IPC: ") { None } else { FIELDS.find(line) };
    line[..found.map_or(line.len(), |it| it.start())].trim_end()
}

/// What `-F +srccode` adds: `|12       return x;`.
pub fn is_source_code(line: &str) -> bool {
    line.trim_start().strip_prefix('|').is_some_and(|it| it.starts_with(char::is_numeric))
}

/// What `-F +srcline` adds under a frame: `  file.c:12` or `  libc.so.6[1a40]`.
pub fn is_source_line(line: &str) -> bool {
    let line = line.trim_end_matches(" (inlined)");
    let line = line.split(" (discriminator ").next().unwrap_or(line);
    let has_number = line.rsplit_once(':').is_some_and(|(_, number)| number.parse::<u32>().is_ok());
    line.starts_with("  ") && (has_number || line.ends_with(']'))
}

pub fn nanos(seconds: &str) -> Option<Nanos> {
    let (whole, fraction) = seconds.split_once('.')?;
    format!("{whole}{fraction:0<9.9}").parse().ok().map(Nanos)
}

/// The address of `ADDRESS NAME[+0xOFFSET] (MODULE)`, and the rest.
pub fn frame(line: &str) -> Option<(u64, &str)> {
    let line = line.trim_start();
    let (address, rest) = line.split_once([' ', '\t']).unwrap_or((line, ""));
    Some((u64::from_str_radix(address, 16).ok()?, rest.trim_start()))
}

/// Of what follows a frame's address. Either may be empty.
pub fn name_and_module(text: &str) -> (&str, &str) {
    let (name, path) = split_module(text);
    let is_offset = |digits: &str| digits.bytes().all(|digit| digit.is_ascii_hexdigit());
    (name.rsplit_once("+0x").filter(|(_, hex)| is_offset(hex)).map_or(name, |it| it.0), path)
}

/// Both a name and a path may hold parentheses, as in `f(int) (/a.so (deleted))`.
fn split_module(text: &str) -> (&str, &str) {
    let mut depth = 0;
    let opening = text.bytes().rposition(|byte| {
        depth += i32::from(byte == b')') - i32::from(byte == b'(');
        depth == 0
    });
    match opening.filter(|_| text.ends_with(')')).map(|at| text.split_at(at)) {
        Some((name, path)) if name.is_empty() || name.ends_with([' ', '\t']) => {
            (name.trim_end(), path[1..path.len() - 1].trim_end_matches(" (deleted)"))
        }
        _ => (text, ""),
    }
}
