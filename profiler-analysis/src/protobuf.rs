//! Looks over a Protocol Buffers message before it is decoded.

use prost::encoding::{WireType, decode_key, decode_varint};

/// The tag, type and bytes of each outermost field, as far as they are sound.
pub fn fields(mut message: &[u8]) -> impl Iterator<Item = (u32, WireType, &[u8])> {
    std::iter::from_fn(move || {
        let (tag, wire_type) = decode_key(&mut message).ok()?;
        let length = match wire_type {
            WireType::Varint => message.iter().position(|byte| byte & 0x80 == 0)? + 1,
            WireType::LengthDelimited => decode_varint(&mut message).ok()? as usize,
            WireType::ThirtyTwoBit => 4,
            WireType::SixtyFourBit => 8,
            WireType::StartGroup | WireType::EndGroup => 0,
        };
        Some((tag, wire_type, message.split_off(..length)?))
    })
}

/// Roughly the most memory that a message takes once it is decoded. An entry of a list may be
/// empty in the message, and a number may be one byte. Fields of `text_tag` hold no numbers.
pub fn decoded_bytes(message: &[u8], text_tag: Option<u32>) -> u64 {
    const ENTRY_BYTES: usize = 72;
    let of_field = |(tag, _, bytes): (u32, WireType, &[u8])| match Some(tag) == text_tag {
        true => bytes.len(),
        false => 8 * bytes.iter().filter(|&byte| byte & 0x80 == 0).count(),
    };
    fields(message).map(|field| (ENTRY_BYTES + of_field(field)) as u64).sum()
}
