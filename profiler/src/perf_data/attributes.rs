//! The events that a file was recorded on, and which of them a record is of.

use perf_event::SampleFlag;
use perf_event::data::Record;
use perf_event::data::endian::Native;
use perf_event::data::parse::{ParseConfig, Parser};
use perf_event_open_sys::bindings::perf_event_attr;
use rustc_hash::FxHashMap;

use super::framing::{Framed, kind, u32_at, u64_at};
use crate::capture::without_user_state;
use crate::import::perf_events::is_clock;

/// The fields that a sample starts with, in order. Each is one word.
const LEADING: [SampleFlag; 6] = [
    SampleFlag::IDENTIFIER,
    SampleFlag::IP,
    SampleFlag::TID,
    SampleFlag::TIME,
    SampleFlag::ADDR,
    SampleFlag::ID,
];
/// The fields that any other record ends with, from the last.
const TRAILING: [SampleFlag; 5] = [
    SampleFlag::IDENTIFIER,
    SampleFlag::CPU,
    SampleFlag::STREAM_ID,
    SampleFlag::ID,
    SampleFlag::TIME,
];
/// The kernel's default for `perf_event_max_stack`.
const USUAL_DEPTH: usize = 127;

pub struct RecordedEvent {
    pub name: String,
    pub attributes: perf_event_attr,
    /// Or the frequency, if the attributes say so.
    period: u64,
    config: ParseConfig<Native>,
}

impl RecordedEvent {
    /// Older files have a shorter structure, whose missing fields are zero.
    fn new(bytes: &[u8]) -> Self {
        let word = |at| u64_at(bytes, at).unwrap_or(0);
        let mut attributes = perf_event_attr::default();
        (attributes.type_, attributes.config) = (word(0) as u32, word(8));
        (attributes.sample_type, attributes.read_format) = (word(24), word(32));
        attributes.set_freq(word(40) >> 10 & 1);
        attributes.set_sample_id_all(word(40) >> 18 & 1);
        (attributes.branch_sample_type, attributes.sample_regs_user) = (word(72), word(80));
        attributes.sample_regs_intr = word(96);
        attributes.sample_max_stack = u32_at(bytes, 108).unwrap_or(0) as u16;
        // A file that is cut short has lost its names.
        let name = match (attributes.type_, attributes.config) {
            (0, 0) => "cycles".into(),
            (0, 1) => "instructions".into(),
            (1, 0) => "cpu-clock".into(),
            (1, 1) => "task-clock".into(),
            (1, 2) => "page-faults".into(),
            (1, 3) => "context-switches".into(),
            (kind, config) => format!("event {kind}/{config:#x}"),
        };
        Self { name, attributes, period: word(16), config: attributes.into() }
    }

    pub fn has(&self, field: SampleFlag) -> bool {
        self.attributes.sample_type & field.bits() != 0
    }

    /// What a sample counts for if it does not say.
    pub fn fixed_period(&self) -> u64 {
        match self.attributes.freq() {
            0 => self.period,
            _ if is_clock(&self.name) => 1_000_000_000 / self.period.max(1),
            _ => 1,
        }
    }

    /// Samples a second of CPU time, or 0 unless it is a clock.
    pub fn frequency(&self) -> u32 {
        let period = Some(self.fixed_period()).filter(|&it| it > 0 && is_clock(&self.name));
        period.map_or(0, |period| (1_000_000_000 / period) as u32)
    }

    pub fn longest_chain(&self) -> usize {
        Some(self.attributes.sample_max_stack.into()).filter(|&it| it > 0).unwrap_or(USUAL_DEPTH)
    }

    pub fn parse<'a>(&self, record: Framed<'a>) -> Option<Record<'a>> {
        Parser::new(record.0, self.config.clone()).parse().ok().or_else(|| {
            let sample = without_user_state(record.body(), &self.config);
            sample
                .filter(|_| record.kind() == kind::SAMPLE && record.is_of_kernel())
                .map(Record::from)
        })
    }

    /// Reads one of the fields by which records are told apart and ordered.
    fn field(&self, record: Framed, wanted: SampleFlag) -> Option<u64> {
        let words_before = |order: &[SampleFlag]| {
            order.iter().filter(|&&it| self.has(it)).position(|&it| it == wanted)
        };
        let body = record.body();
        if record.kind() == kind::SAMPLE {
            return u64_at(body, 8 * words_before(&LEADING)?);
        }
        let words = words_before(&TRAILING).filter(|_| self.attributes.sample_id_all() == 1)?;
        u64_at(body, body.len().checked_sub(8 * (words + 1))?)
    }

    pub fn time_of(&self, record: Framed) -> Option<u64> {
        self.field(record, SampleFlag::TIME)
    }
}

#[derive(Default)]
pub struct Events {
    pub all: Vec<RecordedEvent>,
    /// The kernel has an id for each event on each CPU.
    by_id: FxHashMap<u64, usize>,
}

impl Events {
    pub fn add(&mut self, attributes: &[u8], ids: &[u8]) {
        let ids = ids.as_chunks().0.iter().map(|&id| (u64::from_le_bytes(id), self.all.len()));
        self.by_id.extend(ids);
        self.all.push(RecordedEvent::new(attributes));
    }

    pub fn with_id(&self, id: u64) -> Option<usize> {
        self.by_id.get(&id).copied()
    }

    /// perf gives all events their id at the same place, and gives none to the records that it makes up.
    pub fn of(&self, record: Framed) -> usize {
        let id = |field| self.all[0].field(record, field);
        let found = || self.with_id(id(SampleFlag::IDENTIFIER).or_else(|| id(SampleFlag::ID))?);
        if self.all.len() > 1 { found().unwrap_or(0) } else { 0 }
    }
}
