//! Paths of files and modules, which are as long as it takes to tell them apart.

use rustc_hash::FxHashMap;

/// Last first, without `.` and `..`, which compilers leave in.
pub fn components(path: &str) -> impl Iterator<Item = &str> {
    let mut skipped = 0;
    path.rsplit('/').filter(|part| !["", "."].contains(part)).filter(move |&part| {
        let is_kept = part != ".." && skipped == 0;
        skipped = if part == ".." { skipped + 1 } else { skipped.max(1) - 1 };
        is_kept
    })
}

/// One of Node's own modules keeps its whole name, or it would look like a file of the user's.
pub fn file_name(path: &str) -> &str {
    if path.starts_with("node:") { path } else { path.rsplit('/').next().unwrap_or_default() }
}

pub fn same_file(one: &str, other: &str) -> bool {
    components(one).eq(components(other))
}

/// How many of their last components two paths share.
pub fn common_ending(one: &str, other: &str) -> usize {
    components(one).zip(components(other)).take_while(|(a, b)| a == b).count()
}

pub fn ends_with(path: &str, ending: &str) -> bool {
    common_ending(path, ending) == components(ending).count().max(1)
}

/// For each path, its shortest ending that no other has. `None` where there is none.
pub fn distinct_endings(paths: &[Option<&str>]) -> Vec<Option<String>> {
    let parts =
        Vec::from_iter(paths.iter().map(|it| Vec::from_iter(components(it.unwrap_or_default()))));
    let mut found = vec![None; paths.len()];
    let mut open = Vec::from_iter((0..paths.len()).filter(|&at| !parts[at].is_empty()));
    for length in 1.. {
        let ending = |at: usize| &parts[at][..length.min(parts[at].len())];
        let mut counts = FxHashMap::<&[&str], u32>::default();
        open.iter().for_each(|&at| *counts.entry(ending(at)).or_default() += 1);
        for at in open.extract_if(.., |at| counts[ending(*at)] == 1) {
            found[at] = Some(Vec::from_iter(ending(at).iter().rev().copied()).join("/"));
        }
        if open.iter().all(|&at| parts[at].len() <= length) {
            break;
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_ending_is_as_short_as_it_can_be() {
        let paths = ["/a/x/util.py", "/a/y/util.py", "./b/../main.py", "/same", "/same"].map(Some);
        let endings = distinct_endings(&paths);
        let expected = [Some("x/util.py"), Some("y/util.py"), Some("main.py"), None, None];
        assert_eq!(Vec::from_iter(endings.iter().map(Option::as_deref)), expected);
        assert!(same_file("./misc/../io/write.c", "io/write.c") && !ends_with("/xa.py", "a.py"));
    }
}
