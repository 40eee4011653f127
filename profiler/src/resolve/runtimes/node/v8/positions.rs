//! V8's tables from offsets in code, or in bytecode, to places in scripts.

/// A place in a script, and the inlined call that it is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position(pub u64);

impl Position {
    /// In characters. `None` for a place in V8's own sources.
    pub fn offset(self) -> Option<u32> {
        (self.0 as u32 >> 1 & 0x3fff_ffff).checked_sub(1).filter(|_| self.0 & 1 == 0)
    }

    pub fn inlining(self) -> Option<usize> {
        usize::from((self.0 >> 31) as u16).checked_sub(1)
    }
}

/// The position of the last entry at or before `offset`.
pub fn position_at(table: &[u8], offset: u64) -> Option<Position> {
    let mut bytes = table.iter();
    // Seven bits to a byte, the lowest first, with the sign in the lowest of all.
    let mut number = || {
        let mut sum = 0;
        for shift in (0..64).step_by(7) {
            let byte = bytes.next()?;
            sum |= u64::from(byte & 0x7f) << shift;
            if byte & 0x80 == 0 {
                break;
            }
        }
        Some((sum >> 1, sum & 1))
    };
    let (mut at, mut position, mut found) = (0_u64, 0_u64, None);
    // The sign of a step in the code only tells statements from expressions. The steps count from -1.
    while let Some(((step, _), (change, sign))) = number().zip(number()) {
        (at, position) =
            (at.wrapping_add(step), position.wrapping_add(change ^ sign.wrapping_neg()));
        if at > offset.saturating_add(1) {
            break;
        }
        found = Some(Position(position));
    }
    found
}
