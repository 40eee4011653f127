//! Where one record ends and the next begins.

/// The types of record that rprof looks at. The kernel's are below 64, and perf's own from there.
pub mod kind {
    pub const MMAP: u32 = 1;
    pub const LOST: u32 = 2;
    pub const COMM: u32 = 3;
    pub const EXIT: u32 = 4;
    pub const FORK: u32 = 7;
    pub const SAMPLE: u32 = 9;
    pub const MMAP2: u32 = 10;
    pub const KSYMBOL: u32 = 17;
    pub const ATTRIBUTES: u32 = 64;
    pub const TRACING_DATA: u32 = 66;
    pub const BUILD_ID: u32 = 67;
    pub const FINISHED_ROUND: u32 = 68;
    pub const AUXTRACE: u32 = 71;
    pub const EVENT_UPDATE: u32 = 78;
    pub const FEATURE: u32 = 80;
    pub const COMPRESSED: u32 = 81;
    pub const PADDED_COMPRESSED: u32 = 83;
}

pub const HEADER_BYTES: usize = 8;
/// Leaves room for the types that later releases will add.
const LAST_KIND: u32 = 127;
/// After damage, so many records in a row are taken to be no accident.
const CONVINCING_RUN: usize = 4;

pub fn u32_at(bytes: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?))
}

pub fn u64_at(bytes: &[u8], at: usize) -> Option<u64> {
    Some(u64::from_le_bytes(*bytes.get(at..)?.first_chunk()?))
}

pub fn until_nul(bytes: &[u8]) -> &[u8] {
    &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())]
}

/// A whole record, with its header.
#[derive(Clone, Copy)]
pub struct Framed<'a>(pub &'a [u8]);

impl<'a> Framed<'a> {
    pub fn kind(self) -> u32 {
        u32_at(self.0, 0).unwrap_or(0)
    }

    pub fn misc(self) -> u16 {
        u32_at(self.0, 4).unwrap_or(0) as u16
    }

    /// What was running: from 1, the kernel, user code, the hypervisor, and a guest's kernel and user code.
    fn processor_mode(self) -> u16 {
        self.misc() & 7
    }

    pub fn is_of_kernel(self) -> bool {
        self.processor_mode() == 1
    }

    pub fn body(self) -> &'a [u8] {
        &self.0[HEADER_BYTES..]
    }
}

/// The records of some bytes, which skips what is none.
pub struct Records<'a> {
    /// What is left. At the end, that is the start of a record that is cut short.
    pub rest: &'a [u8],
    pub skipped_bytes: u64,
}

impl<'a> Records<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes, skipped_bytes: 0 }
    }

    /// Moves on to where records seem to begin again, and returns whether they do.
    fn skip_damage(&mut self) -> bool {
        let is_convincing = |mut rest: &[u8]| {
            // Samples of one length repeat their bytes, so one false header would make a run. A small
            // number in a word can pass for the type, but then has zeros for what was running.
            let is_start = match Framed(rest).kind() {
                kind::SAMPLE => (1..=5).contains(&Framed(rest).processor_mode()),
                other => matches!(other, kind::COMPRESSED | kind::PADDED_COMPRESSED),
            };
            is_start
                && (0..CONVINCING_RUN).all(|_| {
                    rest.is_empty() || lengths(rest).and_then(|it| rest.split_off(..it.1)).is_some()
                })
        };
        let Some(start) = (1..self.rest.len()).find(|&at| is_convincing(&self.rest[at..])) else {
            return false;
        };
        (self.rest, self.skipped_bytes) = (&self.rest[start..], self.skipped_bytes + start as u64);
        true
    }
}

/// The length of the first record, and that with any data that follows it unframed.
fn lengths(bytes: &[u8]) -> Option<(usize, usize)> {
    let (kind, length) = (u32_at(bytes, 0)?, (u32_at(bytes, 4)? >> 16) as usize);
    let trailer = match kind {
        kind::TRACING_DATA => u32_at(bytes, HEADER_BYTES)?.into(),
        kind::AUXTRACE => u64_at(bytes, HEADER_BYTES)?,
        // Each of the kernel's records has some fields, and whole words of them.
        1..kind::ATTRIBUTES if length.is_multiple_of(4) && length > HEADER_BYTES => 0,
        kind::ATTRIBUTES..=LAST_KIND => 0,
        _ => return None,
    };
    (length >= HEADER_BYTES).then_some((length, length.saturating_add(trailer as usize)))
}

impl<'a> Iterator for Records<'a> {
    type Item = Framed<'a>;

    fn next(&mut self) -> Option<Framed<'a>> {
        while self.rest.len() >= HEADER_BYTES {
            match lengths(self.rest) {
                Some((length, whole)) => {
                    return Some(Framed(&self.rest.split_off(..whole)?[..length]));
                }
                None if self.skip_damage() => {}
                None => self.skipped_bytes += std::mem::take(&mut self.rest).len() as u64,
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As `--call-graph dwarf` ends a sample: with the bytes of stack in use, and the data's source.
    #[test]
    fn reading_resumes_at_a_true_header_however_much_stack_is_in_use() {
        for used in (0..=8192_u64).step_by(8) {
            let mut sample = [9, 0, 0, 0, 2, 0, 0, 0x21].to_vec();
            sample.resize(0x2100 - 16, 0);
            sample.extend([used, 0x1e_0508_0021].map(u64::to_le_bytes).concat());
            let mut file = sample.repeat(8);
            file[..100].fill(0xff);
            let mut records = Records::new(&file);
            assert_eq!(records.by_ref().filter(|it| it.0 == sample).count(), 7, "{used}");
            assert_eq!(records.skipped_bytes, 0x2100);
        }
    }
}
