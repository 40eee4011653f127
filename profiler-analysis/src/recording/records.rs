//! The container: a header, then compressed and checksummed records.

use std::io::{self, Read, Write};

use super::RecordingError;

/// The last three bytes show a file that was mangled as text.
pub const MAGIC: &[u8; 8] = b"RPROF\r\n\x1a";
pub const VERSION: u32 = 1;
/// Before compression. The writer stays far below it.
const MAX_PAYLOAD_BYTES: u64 = 256 << 20;
const COMPRESSION_LEVEL: i32 = 3;

pub mod kind {
    pub const INFO: u32 = 1;
    pub const DEFINITIONS: u32 = 2;
    pub const CHUNK: u32 = 3;
    pub const END: u32 = 4;
}

/// Why reading stopped before the last record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Ending {
    #[error("cut short at byte {0}")]
    CutShort(u64),
    #[error("damaged at byte {0}")]
    Damaged(u64),
}

pub struct Record {
    pub kind: u32,
    pub payload: Vec<u8>,
}

pub fn write_header(out: &mut dyn Write) -> io::Result<()> {
    out.write_all(&[MAGIC.as_slice(), &VERSION.to_le_bytes()].concat())
}

fn checksum(kind: u32, compressed: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(&kind.to_le_bytes());
    hasher.update(compressed);
    hasher.finalize()
}

impl Record {
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        if self.payload.len() as u64 > MAX_PAYLOAD_BYTES {
            return Err(io::Error::other("a record is larger than the format allows"));
        }
        let compressed = zstd::bulk::compress(&self.payload, COMPRESSION_LEVEL)?;
        let head = [self.kind, compressed.len() as u32, checksum(self.kind, &compressed)];
        out.write_all(&[head.map(u32::to_le_bytes).as_flattened(), &compressed].concat())
    }
}

pub struct Reader<'a> {
    input: &'a mut dyn Read,
    offset: u64,
    decompressor: zstd::bulk::Decompressor<'static>,
}

impl<'a> Reader<'a> {
    pub fn open(input: &'a mut dyn Read) -> Result<Self, RecordingError> {
        let mut reader = Self { input, offset: 0, decompressor: zstd::bulk::Decompressor::new()? };
        let [_, _, version] = reader.words()?.ok_or(RecordingError::Empty(Ending::CutShort(0)))?;
        if version > VERSION {
            return Err(RecordingError::NewerVersion(version));
        }
        Ok(reader)
    }

    pub fn offset(&self) -> u64 {
        self.offset
    }

    pub fn next(&mut self) -> io::Result<Result<Record, Ending>> {
        let start = self.offset;
        let Some([kind, length, expected]) = self.words()? else {
            return Ok(Err(Ending::CutShort(start)));
        };
        let Some(compressed) = self.bytes(length.into())? else {
            return Ok(Err(Ending::CutShort(start)));
        };
        let size = zstd::zstd_safe::get_frame_content_size(&compressed).ok().flatten();
        let payload = size
            .filter(|&size| size <= MAX_PAYLOAD_BYTES && checksum(kind, &compressed) == expected)
            .and_then(|size| self.decompressor.decompress(&compressed, size as usize).ok());
        Ok(payload.map(|payload| Record { kind, payload }).ok_or(Ending::Damaged(start)))
    }

    fn words(&mut self) -> io::Result<Option<[u32; 3]>> {
        let word = |bytes: &[u8], index: usize| u32::from_le_bytes(bytes.as_chunks().0[index]);
        Ok(self.bytes(12)?.map(|bytes| [0, 1, 2].map(|index| word(&bytes, index))))
    }

    /// The buffer grows with what is really there, whatever length a damaged record claims.
    fn bytes(&mut self, count: u64) -> io::Result<Option<Vec<u8>>> {
        let mut bytes = Vec::new();
        self.offset += self.input.take(count).read_to_end(&mut bytes)? as u64;
        Ok((bytes.len() as u64 == count).then_some(bytes))
    }
}
