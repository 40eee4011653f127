//! Perf maps, which must name the same code however the reads divide them.

use super::Target;
use crate::resolve::runtimes::perf_map::{PerfMap, parse_name, without_return_type};

pub const PERF_MAP: Target = Target { run, seeds };

fn run(input: &[u8]) -> bool {
    let (mut whole, mut in_pieces) = (PerfMap::default(), PerfMap::default());
    whole.extend(input);
    input.chunks(input.len() % 61 + 1).for_each(|piece| in_pieces.extend(piece));
    let text = String::from_utf8_lossy(input);
    let words = text.split(|it: char| !it.is_ascii_hexdigit());
    let names = words.filter_map(|it| u64::from_str_radix(it, 16).ok()).filter_map(|address| {
        assert_eq!(whole.name_at(address), in_pieces.name_at(address));
        whole.name_at(address)
    });
    names.inspect(|name| assert!(!parse_name(without_return_type(name)).name.is_empty())).count()
        > 0
}

fn seeds() -> Vec<Vec<u8>> {
    let lines = [
        "1000 40 JS:*get size /é app/a.js:3:9\n1020 8 Script:~ node:fs:12:1\r\n",
        "0x00007f00 0x0100 int[] a.B.c(int, long)\n",
        "fffffffffffffff0\tf\tEval: file:///b.js:1:1\n",
    ];
    lines.map(Into::into).into()
}
