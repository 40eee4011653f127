//! `/tmp/perf-PID.map`, in which a runtime lists its code: `START SIZE NAME`, in hexadecimal.

use crate::model::{Profile, Symbol};
use crate::resolve::runtimes::code_ranges::CodeRanges;
use crate::text;

const MAX_LINE_BYTES: usize = 8192;

#[derive(Default)]
pub struct PerfMap {
    names: CodeRanges<Box<str>>,
    unfinished_line: Vec<u8>,
}

impl PerfMap {
    /// Parses the next bytes of the file.
    pub fn extend(&mut self, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            let room = MAX_LINE_BYTES - self.unfinished_line.len();
            self.unfinished_line.extend(&piece[..piece.len().min(room)]);
            if piece.ends_with(b"\n") {
                let line = text::from_bytes(&std::mem::take(&mut self.unfinished_line));
                self.add(&if line.ends_with('\n') { line } else { line + "…" });
            }
        }
    }

    fn add(&mut self, line: &str) -> Option<()> {
        let hex = |text: &str| u64::from_str_radix(text.trim_start_matches("0x"), 16).ok();
        let (start, rest) = line.trim().split_once([' ', '\t'])?;
        let (size, name) = rest.trim_start().split_once([' ', '\t'])?;
        let (start, name) = (hex(start)?, name.trim_start());
        let end = start.checked_add(hex(size).filter(|&size| size > 0)?)?;
        self.names.insert(start..end, name.into(), name.len());
        Some(())
    }

    pub fn is_full(&self) -> bool {
        self.names.is_full()
    }

    pub fn name_at(&self, address: u64) -> Option<&str> {
        Some(self.names.at(address)?.0)
    }
}

/// Erlang lists the jump with which a function begins, before it has a frame, under this ending.
pub const ERLANG_ENTRY: &str = "-CodeInfoPrologue";

/// A function's name and place, which are the same for each tier so that those make one frame.
#[derive(Debug, PartialEq, Eq)]
pub struct Function<'a> {
    pub name: String,
    /// A file and the line at which the function begins.
    pub place: Option<(&'a str, u32)>,
}

/// Parses an entry's name, which V8 writes as `JS:*name FILE:LINE:COLUMN`.
pub fn parse_name<'a>(entry: &'a str) -> Function<'a> {
    const TAGS: [&str; 6] =
        ["JS:", "LazyCompile:", "Function:", "InterpretedFunction:", "Script:", "Eval:"];
    let of_v8 = || {
        let rest = TAGS.iter().find_map(|tag| entry.strip_prefix(tag))?;
        let rest = rest.trim_start_matches(['~', '^', '+', '*', '\'', '?']);
        let with_line = |text: &'a str| {
            text.rsplit_once(':').and_then(|(rest, line)| Some((rest, line.parse().ok()?)))
        };
        // Node 18 has no column.
        let (rest, line) = with_line(rest).map(|it| with_line(it.0).unwrap_or(it))?;
        // A getter's name has a space in it, and so may a path.
        let starts = [" /", " file://", " node:"].into_iter().filter_map(|start| rest.find(start));
        let (name, file) = rest.split_at(starts.min().or_else(|| rest.rfind(' '))?);
        let file = file[1..].trim_start_matches("file://");
        let name = match name {
            "" => crate::model::anonymous_function(file, line),
            _ => name.into(),
        };
        Some(Function { name, place: Some((file, line)) })
    };
    // `TYPE [Assembly] Class::Method(TYPES)[Tier]`
    let of_dotnet = || {
        let (rest, _tier) = entry.strip_suffix(']')?.rsplit_once(")[")?;
        let class = rest[..rest.find("::")?].rfind("] ")? + 2;
        Some(format!("{})", &rest[class..]))
    };
    // Erlang's map has this before each name.
    let bare = entry.strip_prefix('$').filter(|it| it.contains(':')).unwrap_or(entry);
    let plain = || bare.trim_end_matches(ERLANG_ENTRY).into();
    of_v8().unwrap_or_else(|| Function { name: of_dotnet().unwrap_or_else(plain), place: None })
}

impl Function<'_> {
    pub fn symbol(&self, profile: &mut Profile) -> Symbol {
        Symbol {
            name: profile.strings.intern_str(&self.name),
            file: self.place.map(|(file, _)| profile.strings.intern_str(file)),
            line: self.place.map_or(0, |(_, line)| line),
            aliases: None,
        }
    }
}

/// Drops the return type from an entry, which the JVM writes as `TYPE package.Class.method(TYPES)`.
pub fn without_return_type(entry: &str) -> &str {
    let is_method = |rest: &&str| {
        rest.split_once('(').is_some_and(|it| it.0.contains('.') && !it.0.contains(' '))
    };
    entry.split_once(' ').map(|it| it.1).filter(is_method).unwrap_or(entry)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded())]
        #[test]
        fn an_address_has_its_last_entry_unless_that_was_overwritten(
            entries in prop::collection::vec((0..40_u64, 1..9_u64), 1..12),
            piece in 1..20_usize,
        ) {
            let (mut text, mut truth) = (String::new(), [None; 48]);
            for (number, &(start, size)) in entries.iter().enumerate() {
                text += &format!("0x{start:x}  {size:x} f {number}\r\nnoise\n");
                let range = start as usize..(start + size) as usize;
                let freed = truth[range.clone()].to_vec();
                truth.iter_mut().filter(|it| freed.contains(it)).for_each(|it| *it = None);
                truth[range].fill(Some(number));
            }
            let mut map = PerfMap::default();
            text.as_bytes().chunks(piece).for_each(|bytes| map.extend(bytes));
            for (address, number) in (0..).zip(truth) {
                let expected = number.map(|it| format!("f {it}"));
                prop_assert_eq!(map.name_at(address), expected.as_deref());
            }
        }
    }

    #[test]
    fn a_name_that_is_cut_says_so() {
        let mut map = PerfMap::default();
        map.extend(format!("10 1 {}\n20 1 short\n", "x".repeat(MAX_LINE_BYTES)).as_bytes());
        assert!(map.name_at(0x10).unwrap().ends_with("xx…"));
        assert_eq!(map.name_at(0x20), Some("short"));
    }

    #[test]
    fn names_lose_their_tiers_and_return_types() {
        let function = |name: &str, place| Function { name: name.into(), place };
        let cases = [
            ("JS:*get size /my app/a.js:3:9", function("get size", Some(("/my app/a.js", 3)))),
            ("JS:~ node:fs:12:1", function("<anonymous node:fs:12>", Some(("node:fs", 12)))),
            (
                "int32[] [shop] Shop.Orders::Burn(int32[])[OptimizedTier1]",
                function("Shop.Orders::Burn(int32[])", None),
            ),
            ("$lists:map/2", function("lists:map/2", None)),
            ("LazyCompile:*f file:///a.js:58", function("f", Some(("/a.js", 58)))),
            ("RegExp:a:1:2", function("RegExp:a:1:2", None)),
        ];
        cases.into_iter().for_each(|(entry, expected)| assert_eq!(parse_name(entry), expected));
        assert_eq!(without_return_type("int[] a.B.c(int, long)"), "a.B.c(int, long)");
        assert_eq!(without_return_type("StubRoutines (1)"), "StubRoutines (1)");
    }
}
