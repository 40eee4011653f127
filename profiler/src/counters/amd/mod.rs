//! AMD's GPUs: through ROCm SMI, and through the driver's files for whatever that does not give.

mod files;
mod helper;
pub mod library;

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use self::helper::Helper;
use super::gpu;
use super::reading_buffer::ReadingBuffer;
use crate::capture::{Metric, Subject};
use crate::model::Owner;

const AMD: &str = "0x1002";

/// The order of every list of values here.
const METRICS: [Metric; 9] = [
    gpu::UTILISATION,
    gpu::MEMORY_UTILISATION,
    gpu::MEMORY_USED,
    gpu::MEMORY_TOTAL,
    gpu::POWER,
    gpu::ENERGY,
    gpu::TEMPERATURE,
    gpu::CLOCK,
    gpu::MEMORY_CLOCK,
];
type Values = [Option<f64>; METRICS.len()];

/// The joules in one count of the energy counter, as ROCm SMI has it.
const ENERGY_STEP: f64 = 15.3e-6;

struct Card {
    directory: PathBuf,
    /// As in `0000:03:00.0`.
    address: String,
    subject: Arc<Subject>,
    has_been_read: bool,
}

pub struct Cards {
    cards: Vec<Card>,
    helper: Option<Helper>,
    buffer: ReadingBuffer,
}

impl Cards {
    pub fn find(buffer: ReadingBuffer) -> Option<Self> {
        let mut found = Vec::new();
        for entry in fs::read_dir("/sys/class/drm").ok()?.flatten() {
            let number = entry
                .file_name()
                .to_str()
                .and_then(|it| it.strip_prefix("card")?.parse::<u32>().ok());
            if let (Some(number), Ok(directory)) =
                (number, entry.path().join("device").canonicalize())
                && fs::read_to_string(directory.join("vendor")).is_ok_and(|it| it.trim() == AMD)
            {
                found.push((number, directory));
            }
        }
        found.sort();
        let card = |(index, (_, directory)): (usize, (u32, PathBuf))| {
            let address = directory.file_name().unwrap_or_default().to_string_lossy().into_owned();
            let subject = Subject::named(Owner::Device, format!("AMD GPU {index}: {address}"));
            Card { directory, address, subject, has_been_read: false }
        };
        let cards = Vec::from_iter(found.into_iter().enumerate().map(card));
        (!cards.is_empty()).then(|| Self { cards, helper: Helper::start().ok(), buffer })
    }

    /// Returns false if the recording has ended.
    pub fn poll(&mut self) -> bool {
        let Self { cards, helper, buffer } = self;
        for card in cards {
            // Reading a sensor would wake it.
            if files::is_suspended(&card.directory) {
                buffer.break_off(&card.subject);
                continue;
            }
            let answer = helper.as_mut().map(|helper| helper.ask(&card.address)).transpose();
            let from_library = answer.unwrap_or_else(|why| {
                buffer.mention(
                    "",
                    format_args!("reading AMD GPUs through the driver's files: {why}"),
                );
                *helper = None;
                None
            });
            let values = files::complete(&card.directory, from_library.unwrap_or_default());
            if values.iter().all(Option::is_none) {
                let message = format!("warning: the counters of {} have a gap", card.subject.group);
                buffer.mention(&card.address, message);
                buffer.break_off(&card.subject);
                continue;
            }
            let mut absent = Vec::new();
            for (metric, value) in METRICS.into_iter().zip(values) {
                match value {
                    Some(value) => buffer.put(&card.subject, metric, value),
                    None => absent.push(metric.name),
                }
            }
            if !std::mem::replace(&mut card.has_been_read, true) && !absent.is_empty() {
                let what = absent.join(", ");
                buffer.mention(&what, format_args!("{} gives no {what}", card.subject.group));
            }
        }
        buffer.send()
    }
}
