//! The tables by which V8 turns an optimised frame back into interpreted ones. They say which
//! functions are running at each call and each check, where nothing else does.

use iced_x86::{Decoder, Mnemonic};

use super::positions::number;

/// The number of operands of each instruction in a translation, as of V8 13.6. A higher byte stands
/// for a run of instructions, as the last does.
const OPERANDS: &[u8; 45] = b"643321343331003311101111111111111111101111121";
const INTERPRETED_FRAMES: [u8; 2] = [0, 1];
const BEGINNINGS: [u8; 2] = [14, 15];
const SAME_AS_EARLIER: u8 = OPERANDS.len() as u8 - 1;
const MAX_INSTRUCTIONS: usize = 1 << 16;

/// A call after which the code can be deoptimised. Its places are offsets in the code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call {
    pub returns_to: u32,
    /// Where it returns instead once the code is deoptimised.
    pub exit: u32,
    /// The number of its entry in the deoptimisation data.
    pub entry: u32,
}

/// Reads a table of safepoints, from its length on. Maglev's has a word and a byte more.
pub fn calls(table: &[u8], is_maglevs: bool) -> Option<Vec<Call>> {
    let field = |bytes: &[u8]| bytes.iter().rev().fold(0_u32, |sum, &it| sum << 8 | u32::from(it));
    let (length, sizes) = (field(table.get(..4)?), field(table.get(4..8)?));
    let [registers, place, number] = [1, 4, 7].map(|bit| (sizes >> bit & 7) as usize);
    let size = 2 * place + number + registers + usize::from(is_maglevs);
    let entries = table.get(if is_maglevs { 12.. } else { 8.. })?;
    let entries =
        entries.chunks_exact(size.max(1)).take(if sizes & 1 == 1 { length as usize } else { 0 });
    Some(Vec::from_iter(entries.filter_map(|it| {
        let (entry, exit) = (field(&it[place..][..number]), field(&it[place + number..][..place]));
        Some(Call {
            returns_to: field(&it[..place]),
            exit: exit.checked_sub(1)?,
            entry: entry.checked_sub(1)?,
        })
    })))
}

/// The end and the target of all that looks like a conditional jump.
pub fn jumps(code: &[u8]) -> impl Iterator<Item = (u32, u32)> {
    (6_u32..).zip(code.windows(6)).filter_map(|(end, it)| {
        let distance = u32::from_le_bytes(*it.last_chunk()?);
        (it[0] == 0x0f && it[1] >> 4 == 8).then_some((end, end.wrapping_add(distance)))
    })
}

/// The end and the target of each jump that closes a loop. Those after the return are left out,
/// since they only come back from rare paths.
pub fn loop_ends(code: &[u8]) -> impl Iterator<Item = (u32, u32)> {
    let body =
        Decoder::new(64, code, 0).into_iter().take_while(|it| it.mnemonic() != Mnemonic::Ret);
    body.filter(|it| it.is_jmp_short_or_near() && it.near_branch_target() < it.ip())
        .map(|it| (it.next_ip() as u32, it.near_branch_target() as u32))
}

/// An opcode, and its first two operands.
type Instruction = (u8, [u64; 2]);

/// The instructions of the translation at `start`, from its beginning to the next one's.
fn instructions(translations: &[u8], start: usize) -> Option<Vec<Instruction>> {
    let (mut bytes, mut all) = (translations.get(start..)?.iter(), Vec::new());
    while let Some(&opcode) = bytes.next().filter(|it| all.is_empty() || !BEGINNINGS.contains(it))
        && all.len() < MAX_INSTRUCTIONS
    {
        let Some(count) = OPERANDS.get(usize::from(opcode)) else {
            all.push((SAME_AS_EARLIER, [u64::from(opcode) - OPERANDS.len() as u64, 0]));
            continue;
        };
        let mut operands = [0; 9];
        for operand in &mut operands[..usize::from(count - b'0')] {
            *operand = number(&mut bytes)?;
        }
        all.push((opcode, [operands[0], operands[1]]));
    }
    BEGINNINGS.contains(&all.first()?.0).then_some(all)
}

/// The frames of a translation, outermost first: each function's literal, and the offset in its bytecode.
pub fn frames(translations: &[u8], start: usize) -> Option<Vec<(u64, Option<u64>)>> {
    let own = instructions(translations, start)?;
    let earlier = instructions(translations, start.checked_sub(own[0].1[0].try_into().ok()?)?)?;
    let mut whole = Vec::new();
    for instruction @ (opcode, [count, _]) in own {
        match opcode {
            SAME_AS_EARLIER => {
                whole.extend(earlier.get(whole.len()..)?.get(..count.try_into().ok()?)?)
            }
            _ => whole.push(instruction),
        }
    }
    whole.retain(|it| INTERPRETED_FRAMES.contains(&it.0));
    // The lowest bit of each is its sign.
    Some(Vec::from_iter(
        whole
            .iter()
            .map(|(_, [offset, literal])| (literal >> 1, (offset & 1 == 0).then_some(offset >> 1))),
    ))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    #[test]
    fn a_translation_takes_frames_from_the_one_that_it_is_like() {
        let first = [14, 0, 4, 4, 1, 6, 2, 0, 0, 37, 1, 32, 4, 0, 0];
        let second = [14, 15, 4, 4, 45 + 2, 1, 3, 6, 0, 0];
        let both = [&first[..], &second].concat();
        assert_eq!(frames(&both, 0), Some(vec![(1, Some(3)), (2, Some(16))]));
        assert_eq!(frames(&both, first.len()), Some(vec![(1, Some(3)), (3, None)]));
        assert_eq!(frames(&both, 4), None);
    }

    proptest! {
        #![proptest_config(seeded())]
        #[test]
        fn a_scribbled_table_gives_no_more_than_it_could_hold(bytes in prop::collection::vec(any::<u8>(), 0..60)) {
            let translation = [&[14, 0, 0, 0], &bytes[..]].concat();
            prop_assert!(frames(&translation, 0).unwrap_or_default().len() <= bytes.len());
            for is_maglevs in [false, true] {
                prop_assert!(calls(&bytes, is_maglevs).unwrap_or_default().len() <= bytes.len());
            }
        }
    }
}
