//! One record, in words: a header, a time, up to three operands, a name and a value.

pub const MAX_TEXT_BYTES: usize = 1024;
pub const MAX_OPERANDS: usize = 3;
pub const MAX_RECORD_WORDS: usize = 2 + MAX_OPERANDS + 2 * MAX_TEXT_BYTES / 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum Op {
    /// Says whose records follow. Operands: tid, generation, sequence. Name: the thread's.
    Context = 1,
    /// Its flags are those of [`crate::Flags`].
    Begin,
    End,
    Instant,
    /// Name: the key. Value: the text. Operands: 0, task. Its flags are one of [`tag_for`].
    TextTag,
    /// Name: the key. Operands: the integer, task.
    IntegerTag,
    /// Operand: the link.
    LinkOut,
    LinkIn,
    Frame,
    Log,
    /// Name: the property's path. Operand: the bits of an `f64`.
    Reading,
    /// Operand: the task. All four have its name, so that any of them may be the first seen.
    TaskBegin,
    TaskEnter,
    TaskExit,
    TaskEnd,
}

impl Op {
    fn from_number(number: u8) -> Option<Self> {
        use Op::*;
        const ALL: [Op; 15] = [
            Context, Begin, End, Instant, TextTag, IntegerTag, LinkOut, LinkIn, Frame, Log,
            Reading, TaskBegin, TaskEnter, TaskExit, TaskEnd,
        ];
        ALL.get(usize::from(number).checked_sub(1)?).copied()
    }
}

pub mod tag_for {
    pub const INNERMOST_SPAN: u8 = 0;
    pub const NEXT_INSTANT: u8 = 1;
    pub const TASK: u8 = 2;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record<'a> {
    pub op: Op,
    pub flags: u8,
    /// Those that were not written read as 0.
    pub operands: [u64; MAX_OPERANDS],
    operand_count: u8,
    pub name: &'a [u8],
    pub value: &'a [u8],
}

impl<'a> Record<'a> {
    #[inline(always)]
    pub fn new(op: Op, name: &'a [u8]) -> Self {
        let name = cut(name, MAX_TEXT_BYTES);
        Self { op, flags: 0, operands: [0; _], operand_count: 0, name, value: &[] }
    }

    #[inline(always)]
    pub fn with_flags(self, flags: u8) -> Self {
        Self { flags, ..self }
    }

    #[inline(always)]
    pub fn with_operands<const N: usize>(mut self, operands: [u64; N]) -> Self {
        self.operands[..N].copy_from_slice(&operands);
        Self { operand_count: N as u8, ..self }
    }

    #[inline(always)]
    pub fn with_value(self, value: &'a [u8]) -> Self {
        Self { value: cut(value, MAX_TEXT_BYTES), ..self }
    }

    #[inline(always)]
    pub fn operand_count(&self) -> usize {
        self.operand_count.into()
    }

    #[inline(always)]
    pub fn words(&self) -> usize {
        2 + self.operand_count() + self.name.len().div_ceil(8) + self.value.len().div_ceil(8)
    }

    #[inline(always)]
    pub fn encode(&self, time: u64, mut put: impl FnMut(u64)) {
        let kind =
            self.op as u64 | u64::from(self.flags) << 8 | u64::from(self.operand_count) << 16;
        put(kind | (self.name.len() as u64) << 32 | (self.value.len() as u64) << 48);
        put(time);
        self.operands.iter().take(self.operand_count()).for_each(|&operand| put(operand));
        encode_text(self.name, &mut put);
        encode_text(self.value, &mut put);
    }

    /// The record that `bytes` begin with, and its time.
    #[inline]
    pub fn decode(bytes: &'a [u8]) -> Option<(u64, Self)> {
        let word = |index: usize| Some(u64::from_le_bytes(*bytes.get(8 * index..)?.first_chunk()?));
        let header = word(0)?;
        let [op, flags, operand_count, ..] = header.to_le_bytes();
        let mut operands = [0; MAX_OPERANDS];
        for (index, operand) in operands.get_mut(..operand_count.into())?.iter_mut().enumerate() {
            *operand = word(2 + index)?;
        }
        let mut rest = bytes.get(8 * (2 + usize::from(operand_count))..)?;
        let mut text = |length: u16| {
            let length = Some(usize::from(length)).filter(|&it| it <= MAX_TEXT_BYTES)?;
            Some(&rest.split_off(..length.next_multiple_of(8))?[..length])
        };
        let (name, value) = (text((header >> 32) as u16)?, text((header >> 48) as u16)?);
        let op = Op::from_number(op)?;
        Some((word(1)?, Self { op, flags, operands, operand_count, name, value }))
    }
}

/// The longest start of `text` that fits, without splitting a character of UTF-8.
#[inline(always)]
pub fn cut(text: &[u8], limit: usize) -> &[u8] {
    if text.len() <= limit { text } else { cut_long(text, limit) }
}

#[cold]
fn cut_long(text: &[u8], limit: usize) -> &[u8] {
    let starts_character = |&end: &usize| text[end] & 0xc0 != 0x80;
    &text[..(limit.saturating_sub(3)..=limit).rfind(starts_character).unwrap_or(limit)]
}

/// The last word is read in overlapping pieces, as a loop or a `memcpy` would cost more.
#[inline(always)]
fn encode_text(text: &[u8], put: &mut impl FnMut(u64)) {
    let (words, tail) = text.as_chunks();
    words.iter().for_each(|&word| put(u64::from_le_bytes(word)));
    let length = tail.len();
    if length == 0 {
        return;
    }
    put(if let Some(&last) = text.last_chunk() {
        u64::from_le_bytes(last) >> (8 * (8 - length))
    } else if let (Some(&first), Some(&last)) = (tail.first_chunk(), tail.last_chunk()) {
        u64::from(u32::from_le_bytes(first))
            | u64::from(u32::from_le_bytes(last)) << (8 * (length - 4))
    } else {
        let byte = |index: usize| u64::from(tail[index]) << (8 * index);
        byte(0) | byte(length / 2) | byte(length - 1)
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn texts_of_every_length_come_back() {
        let text: Vec<u8> = (1..=40).collect();
        for length in 0..=text.len() {
            let (name, value) = text.split_at(length);
            let record = Record::new(Op::TextTag, name).with_value(value).with_operands([7, 9]);
            let mut bytes = Vec::new();
            record.encode(5, |word| bytes.extend(word.to_le_bytes()));
            assert_eq!(bytes.len(), 8 * record.words());
            assert_eq!(Record::decode(&bytes), Some((5, record)));
            assert_eq!(Record::decode(&bytes[..bytes.len() - 1]), None);
        }
    }

    #[test]
    fn a_long_name_is_cut_between_characters() {
        assert_eq!(cut("aé€".as_bytes(), 5), "aé".as_bytes());
    }
}
