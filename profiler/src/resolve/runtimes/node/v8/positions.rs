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

/// Seven bits to a byte, the lowest first.
pub fn number(bytes: &mut std::slice::Iter<u8>) -> Option<u64> {
    let mut sum = 0;
    for shift in (0..64).step_by(7) {
        let byte = bytes.next()?;
        sum |= u64::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            break;
        }
    }
    Some(sum)
}

/// The offset of the instruction from which baseline code was made at `offset`.
///
/// The table has the length of the prologue, and then that of the code for each instruction.
pub fn bytecode_offset(table: &[u8], offset: u64, bytecode: &[u8], sizes: &[u8]) -> Option<u64> {
    let mut lengths = table.iter();
    let (mut end, mut at, mut next) = (number(&mut lengths)?, None, 0);
    while end <= offset {
        end = end.checked_add(number(&mut lengths)?)?;
        at = Some(next as u64);
        // The first four instructions are prefixes, which widen the operands of the next.
        let width =
            Some(usize::from(*bytecode.get(next)?)).filter(|&it| it < 4).map_or(0, |it| 1 + it % 2);
        next += usize::from(width != 0);
        next +=
            usize::from(*sizes.get(width * sizes.len() / 3 + usize::from(*bytecode.get(next)?))?);
    }
    at
}

/// The position of the last entry at or before `offset`.
pub fn position_at(table: &[u8], offset: u64) -> Option<Position> {
    let mut bytes = table.iter();
    // The lowest bit is the sign.
    let mut number = || number(&mut bytes).map(|it| (it >> 1, it & 1));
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
