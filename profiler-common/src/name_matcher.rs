//! Matches a process's name against a glob, in the kernel.
//!
//! The glob is an automaton with a bit for each number of its characters that may have been matched
//! so far. A step is then a few operations with no branch, which is cheap to verify.

/// The kernel keeps this many bytes of a name.
pub const LONGEST_NAME: usize = 15;

shared! {
    /// A compiled glob. It is all zeros if processes are not picked by name.
    #[derive(Clone, Copy, Debug)]
    pub struct NameMatcher {
        /// For each byte, the states that it leads to from the state before.
        pub advances: [u16; 256],
        /// The states that a `*` follows, which any byte keeps.
        pub loops: u16,
        /// The state in which all has been matched.
        pub accepts: u16,
        pub padding: [u16; 2],
    }
}

impl NameMatcher {
    /// Compiles `glob`. Returns `None` if it needs a longer name than the kernel keeps.
    pub fn of(glob: &[u8]) -> Option<Self> {
        let mut matcher = Self { advances: [0; 256], loops: 0, accepts: 1, padding: [0; 2] };
        for &byte in glob {
            if byte == b'*' {
                matcher.loops |= matcher.accepts;
                continue;
            }
            let next = matcher.accepts.checked_mul(2)?;
            match byte {
                b'?' => matcher.advances.iter_mut().for_each(|states| *states |= next),
                _ => matcher.advances[usize::from(byte)] |= next,
            }
            matcher.accepts = next;
        }
        Some(matcher)
    }

    /// `name` ends at a NUL, or after [`LONGEST_NAME`] bytes.
    #[inline(always)]
    pub fn matches(&self, name: &[u8]) -> bool {
        let mut states = 1;
        for &byte in name.iter().take(LONGEST_NAME).take_while(|&&byte| byte != 0) {
            states = (states << 1) & self.advances[usize::from(byte)] | states & self.loops;
        }
        states & self.accepts != 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn by_backtracking(glob: &[u8], name: &[u8]) -> bool {
        match glob.split_first() {
            None => name.is_empty(),
            Some((b'*', rest)) => (0..=name.len()).any(|at| by_backtracking(rest, &name[at..])),
            Some((&byte, rest)) => name.split_first().is_some_and(|(&first, others)| {
                (byte == b'?' || byte == first) && by_backtracking(rest, others)
            }),
        }
    }

    /// Returns every word of up to five of these letters.
    fn all_words(letters: &[u8]) -> Vec<Vec<u8>> {
        let longer = |words: &Vec<Vec<u8>>| {
            let pairs = words.iter().flat_map(|word| letters.iter().map(move |it| (word, *it)));
            Some(pairs.map(|(word, letter)| [word, &[letter][..]].concat()).collect())
        };
        std::iter::successors(Some(vec![Vec::new()]), longer).take(6).flatten().collect()
    }

    #[test]
    fn every_short_glob_agrees_with_backtracking() {
        let names = all_words(b"ab");
        for glob in all_words(b"ab*?") {
            let matcher = NameMatcher::of(&glob).unwrap();
            for name in &names {
                assert_eq!(
                    matcher.matches(name),
                    by_backtracking(&glob, name),
                    "{glob:?} {name:?}"
                );
            }
        }
    }

    #[test]
    fn the_longest_name_fits_and_no_longer_one() {
        assert!(NameMatcher::of(b"*fifteen-letters*").unwrap().matches(b"fifteen-letters\0"));
        assert!(NameMatcher::of(b"sixteen-letters!").is_none());
    }
}
