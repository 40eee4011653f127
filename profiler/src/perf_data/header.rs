//! What a file says of itself. One that was piped says it in records, and any other in sections
//! before and after them.

use rustc_hash::FxHashMap;

use super::attributes::Events;
use super::framing::{Framed, HEADER_BYTES, Records, kind, u32_at, u64_at, until_nul};
use crate::import::Problem;
use crate::text;

pub const MAGIC: &[u8; 8] = b"PERFILE2";
const PIPED_HEADER_BYTES: u64 = 16;
/// No machine has as many, and each is looked at again and again.
const MAX_EVENTS: usize = 4096;

mod feature {
    pub const BUILD_IDS: u64 = 2;
    pub const KERNEL_RELEASE: u64 = 4;
    pub const PROCESSOR: u64 = 6;
    pub const EVENT_NAMES: u64 = 12;
    pub const WALL_CLOCK: u64 = 29;
}

#[derive(Default)]
pub struct Header<'a> {
    pub data: &'a [u8],
    /// There is at least one.
    pub events: Events,
    /// By path. It is `None` for a path that had several, as in different containers.
    pub build_ids: FxHashMap<Vec<u8>, Option<Vec<u8>>>,
    pub kernel_release: Option<String>,
    /// As `uname -m` prints it.
    pub processor: Option<String>,
    /// How far the wall clock was ahead of the samples' clock.
    pub wall_clock_lead: Option<u64>,
    pub is_cut_short: bool,
}

/// The bytes that an offset and a size at `at` stand for.
fn section(file: &[u8], at: usize) -> Option<&[u8]> {
    file.get(u64_at(file, at)? as usize..)?.get(..u64_at(file, at + 8)? as usize)
}

/// Takes a length, and a text that is padded to it.
fn take_text(bytes: &mut &[u8]) -> Option<String> {
    let length = u32_at(bytes.split_off(..4)?, 0)?;
    Some(text::from_bytes(until_nul(bytes.split_off(..length as usize)?)))
}

impl<'a> Header<'a> {
    pub fn read(file: &'a [u8]) -> Result<Self, Problem> {
        let mut header = Self::default();
        match u64_at(file, MAGIC.len()) {
            Some(PIPED_HEADER_BYTES) => header.read_records(&file[PIPED_HEADER_BYTES as usize..]),
            _ => _ = header.read_sections(file),
        }
        match header.events.all.len() {
            0 => Err(Problem::OtherFormat(
                "it is perf's data, cut short or damaged before its first record",
            )),
            1..=MAX_EVENTS => Ok(header),
            _ => Err(Problem::OtherFormat("it has more than the limit of 4,096 events")),
        }
    }

    fn read_sections(&mut self, file: &'a [u8]) -> Option<()> {
        // Each entry is an event's attributes, and then the section of its ids.
        let (entry_bytes, first) = (u64_at(file, 16)? as usize, u64_at(file, 24)? as usize);
        let (own_bytes, entries) = (entry_bytes.checked_sub(16)?, section(file, 24)?);
        let mut unread_ids = file.len();
        for (number, entry) in entries.chunks_exact(entry_bytes).enumerate().take(MAX_EVENTS + 1) {
            let ids = section(file, first + number * entry_bytes + own_bytes).unwrap_or_default();
            unread_ids = unread_ids.checked_sub(ids.len())?;
            self.events.add(&entry[..own_bytes], ids);
        }
        // A perf that is killed leaves the size at 0.
        let whole = section(file, 40).filter(|it| !it.is_empty());
        self.is_cut_short = whole.is_none();
        let start = u64_at(file, 40)? as usize;
        self.data = whole.or(file.get(start..))?;

        // A section for each bit that is set follows the records.
        let (table, bits) = (start + whole?.len(), u64_at(file, 72)?);
        let features = (0..64).filter(|bit| bits >> bit & 1 == 1);
        for (number, feature) in features.enumerate() {
            match section(file, table + 16 * number) {
                Some(bytes) => _ = self.read_feature(feature, bytes),
                None => self.is_cut_short = true,
            }
        }
        Some(())
    }

    fn read_records(&mut self, records: &'a [u8]) {
        self.data = records;
        Records::new(records).for_each(|it| _ = self.read_record(it));
    }

    fn read_record(&mut self, record: Framed) -> Option<()> {
        const NEW_NAME: u64 = 2;
        let body = record.body();
        match record.kind() {
            kind::ATTRIBUTES if self.events.all.len() <= MAX_EVENTS => {
                let (attributes, ids) = body.split_at_checked(u32_at(body, 4)? as usize)?;
                self.events.add(attributes, ids);
            }
            kind::FEATURE => self.read_feature(u64_at(body, 0)?, &body[8..])?,
            kind::BUILD_ID => self.add_build_id(record)?,
            kind::EVENT_UPDATE if u64_at(body, 0)? == NEW_NAME => {
                let event = self.events.with_id(u64_at(body, 8)?)?;
                self.events.all[event].name = text::from_bytes(until_nul(&body[16..]));
            }
            _ => {}
        }
        Some(())
    }

    fn read_feature(&mut self, feature: u64, mut bytes: &[u8]) -> Option<()> {
        match feature {
            feature::BUILD_IDS => loop {
                // These are framed as records, with a type of 0.
                let length = (u32_at(bytes, 4)? >> 16) as usize;
                self.add_build_id(Framed(bytes.split_off(..length.max(HEADER_BYTES))?))?;
            },
            feature::KERNEL_RELEASE => self.kernel_release = take_text(&mut bytes),
            feature::PROCESSOR => self.processor = take_text(&mut bytes),
            feature::EVENT_NAMES => {
                let attribute_bytes = u32_at(bytes.split_off(..8)?, 4)? as usize;
                for event in &mut self.events.all {
                    let ids = u32_at(bytes.split_off(..attribute_bytes + 4)?, attribute_bytes)?;
                    event.name = take_text(&mut bytes)?;
                    bytes.split_off(..8 * ids as usize)?;
                }
            }
            feature::WALL_CLOCK => {
                self.wall_clock_lead = Some(u64_at(bytes, 8)?.wrapping_sub(u64_at(bytes, 16)?));
            }
            _ => {}
        }
        Some(())
    }

    /// The record has a pid, 24 bytes for the id, and a path.
    fn add_build_id(&mut self, record: Framed) -> Option<()> {
        const HAS_LENGTH: u16 = 1 << 15;
        let (id, path) = record.body().get(4..)?.split_at_checked(24)?;
        let length = if record.misc() & HAS_LENGTH == 0 { 20 } else { id[20].min(20) };
        let id = &id[..length.into()];
        let known = self.build_ids.entry(until_nul(path).into()).or_insert(Some(id.into()));
        known.take_if(|it| it != id);
        Some(())
    }
}
