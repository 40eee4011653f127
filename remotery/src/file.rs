//! `.rbin`: [`MAGIC`], and then messages back to back.

use std::io::{self, Read};

use crate::{DecodeError, Message};

pub const MAGIC: &[u8; 8] = b"RMTBLOGF";
const HEADER_BYTES: u32 = 8;
const MAX_MESSAGE_BYTES: u32 = 64 << 20;

#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("it is not a Remotery trace")]
    NotATrace,
    /// What came before is sound: Remotery buffers its output, so a crash ends a file this way.
    #[error("it is cut short at byte {0}")]
    CutShort(u64),
    #[error("the message at byte {offset} has an impossible length of {length}")]
    Length { offset: u64, length: u32 },
    #[error("the message at byte {offset} is invalid: {cause}")]
    Invalid { offset: u64, cause: DecodeError },
    #[error(transparent)]
    Io(#[from] io::Error),
}

pub struct Reader<R> {
    input: R,
    offset: u64,
}

impl<R: Read> Reader<R> {
    pub fn new(input: R) -> Result<Self, FileError> {
        let mut reader = Self { input, offset: 0 };
        if reader.up_to(MAGIC.len() as u32)? == MAGIC {
            Ok(reader)
        } else {
            Err(FileError::NotATrace)
        }
    }

    /// `None` at the end of the file.
    pub fn next_message(&mut self) -> Result<Option<Message>, FileError> {
        loop {
            let offset = self.offset;
            let header = self.up_to(HEADER_BYTES)?;
            let (&[id, length], _) = header.as_chunks::<4>() else {
                return if header.is_empty() { Ok(None) } else { Err(FileError::CutShort(offset)) };
            };
            let length = u32::from_le_bytes(length);
            if !(HEADER_BYTES..=MAX_MESSAGE_BYTES).contains(&length) || length % 4 != 0 {
                return Err(FileError::Length { offset, length });
            }
            let body = self.up_to(length - HEADER_BYTES)?;
            if self.offset - offset < length.into() {
                return Err(FileError::CutShort(offset));
            }
            let decoded =
                Message::decode(id, &body).map_err(|cause| FileError::Invalid { offset, cause })?;
            if decoded.is_some() {
                return Ok(decoded);
            }
        }
    }

    fn up_to(&mut self, count: u32) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.offset += self.input.by_ref().take(count.into()).read_to_end(&mut bytes)? as u64;
        Ok(bytes)
    }
}
