//! The streams of numbers in which HotSpot keeps lines, scopes and fields.

/// A byte from this one up is followed by more, of which each counts for 64 times the one before.
const FIRST_HIGH: u8 = 192;

pub struct Numbers<'a> {
    bytes: std::slice::Iter<'a, u8>,
    /// From Java 20 no byte is 0, so each stands for one less than itself.
    least: u8,
}

impl<'a> Numbers<'a> {
    pub fn new(bytes: &'a [u8], release: u32) -> Self {
        Self { bytes: bytes.iter(), least: (release >= 20).into() }
    }

    pub fn unsigned(&mut self) -> Option<u32> {
        let mut sum = 0_u32;
        for at in 0..5 {
            let byte = *self.bytes.next()?;
            sum = sum.wrapping_add(u32::from(byte.checked_sub(self.least)?) << (6 * at));
            if byte < FIRST_HIGH {
                break;
            }
        }
        Some(sum)
    }

    fn signed(&mut self) -> Option<u32> {
        self.unsigned().map(|it| (it >> 1) ^ (it & 1).wrapping_neg())
    }

    /// A table of lines, as the index of a bytecode and the line that starts there.
    pub fn lines(mut self) -> Vec<(u32, u32)> {
        let (mut index, mut line) = (0_u32, 0_u32);
        let next = || {
            let steps = match *self.bytes.next()? {
                0 => return None,
                0xff => (self.signed()?, self.signed()?),
                both => ((both >> 3).into(), (both & 7).into()),
            };
            (index, line) = (index.wrapping_add(steps.0), line.wrapping_add(steps.1));
            Some((index, line))
        };
        std::iter::from_fn(next).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_encodings_are_read_and_lines_may_go_back() {
        // The first entry is bytecode 0 and line 100, and the last goes back by 3 lines.
        let old = [0xff, 0, 200, 0, 4 << 3 | 1, 0xff, 80, 5, 0];
        let new = [0xff, 1, 201, 1, 4 << 3 | 1, 0xff, 81, 6, 0];
        for (bytes, release) in [(old, 17), (new, 21)] {
            assert_eq!(Numbers::new(&bytes, release).lines(), [(0, 100), (4, 101), (44, 98)]);
        }
    }
}
