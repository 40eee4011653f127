//! What a recording of the heap says in words.

use crate::model::{Cost, HeapSum, LossKind, Measure, Reading, memory_series};
use crate::query::Query;
use crate::text::{bytes, grouped};

/// Less than this is a program's code, its stacks and its allocator's slack.
const NOTABLE_BYTES: u64 = 16 << 20;

pub fn totals(query: &Query, cost: Cost) -> Option<String> {
    query.measures.has_recorded_heap().then_some(())?;
    let [allocated, peak, live] =
        [Measure::AllocBytes, Measure::PeakBytes, Measure::LiveBytes].map(|it| bytes(cost[it]));
    let doubt = match query.profile.lost(LossKind::Frees) {
        0 => String::new(),
        lost => format!(" or less, as {} frees were lost", grouped(lost)),
    };
    let blocks = grouped(cost[Measure::AllocObjects]);
    Some(format!(
        "Heap: {allocated} allocated in {blocks} blocks, {peak} at the peak, {live} live at the end{doubt}"
    ))
}

/// How resident memory grew until its last reading, and how much the live blocks of that time were.
pub struct Growth {
    resident: u64,
    live: u64,
}

impl Growth {
    /// `None` if the run ended before the first reading.
    pub fn of(query: &Query) -> Option<Self> {
        let profile = query.profile;
        let is_resident = |it: &&Reading| {
            *profile.strings[profile.series[it.series].name] == *memory_series::RESIDENT
        };
        let mut readings =
            profile.readings().filter(is_resident).filter(|it| it.value.is_finite()).peekable();
        // A command starts with nothing.
        let first = if profile.info.is_fixed_length { readings.peek()?.value } else { 0.0 };
        let last = readings.last()?;
        let live = HeapSum::held_at(last.time)
            .amounts(profile)
            .fold(0, |sum: u64, it| sum.saturating_add(it.1));
        Some(Self { resident: (last.value - first) as u64, live })
    }

    fn unexplained(&self) -> u64 {
        self.resident.saturating_sub(self.live)
    }

    /// Whether so much is not explained that the mappings are worth a look.
    pub fn is_elsewhere(&self) -> bool {
        self.unexplained() > NOTABLE_BYTES.max(self.resident / 4)
    }

    pub fn in_words(&self) -> String {
        let [resident, live, rest] = [self.resident, self.live, self.unexplained()].map(bytes);
        match (self.resident, self.unexplained()) {
            (0, _) => "Resident memory did not grow.".into(),
            (_, 0) => {
                format!("Resident memory grew by {resident}, and live blocks explain all of that.")
            }
            _ => format!(
                "Resident memory grew by {resident}: live blocks explain {live}, and {rest} is not explained."
            ),
        }
    }
}
