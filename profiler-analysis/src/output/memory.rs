//! What a recording of the heap says in words.

use crate::model::{Cost, LossKind, Measure, Reading, memory_series};
use crate::query::{Language, Query};
use crate::text::{bytes, grouped};

/// Less than this is a program's code, its stacks and its allocator's slack.
const NOTABLE_BYTES: u64 = 16 << 20;
/// An amount that rests on fewer has a standard error of over a quarter.
const FEWEST_SAMPLES: u64 = 16;

pub fn totals(query: &Query, cost: Cost) -> Option<String> {
    query.measures.has_recorded_heap().then_some(())?;
    let [allocated, peak, live] =
        [Measure::AllocBytes, Measure::PeakBytes, Measure::LiveBytes].map(|it| bytes(cost[it]));
    let mut line = format!(
        "Heap: {allocated} allocated in {} blocks, {peak} at the peak, {live} live at the end",
        grouped(cost[Measure::AllocObjects])
    );
    if let lost @ 1.. = query.profile.lost(LossKind::Frees) {
        line += &format!(" or less, as {} frees were lost", grouped(lost));
    } else if cost[Measure::LiveBytes] > cost[Measure::PeakBytes] {
        line += " of their processes";
    }
    if cost[Measure::MappedBytes] > NOTABLE_BYTES.max(2 * cost[Measure::PeakBytes]) {
        line += &format!("; {} mapped (--weight mapped)", bytes(cost[Measure::MappedBytes]));
    }
    let interval = query.measures.bytes_per_sample;
    if interval > 1 && cost[Measure::LiveBytes] < FEWEST_SAMPLES * interval {
        let least = bytes(FEWEST_SAMPLES * interval);
        line += &format!(". Amounts under {least} are rough: --heap-interval 1 sees every block");
    }
    Some(line)
}

/// How to see the objects of each sampled interpreter that does not take them from `malloc`.
pub fn own_allocators<'a>(query: &'a Query) -> impl Iterator<Item = String> + use<'a> {
    let switches = [
        (Language::Php, "PHP", "USE_ZEND_ALLOC=0"),
        (Language::Python, "Python", "PYTHONMALLOC=malloc"),
    ];
    let is_there = |language: Language| {
        query.profile.modules.iter().any(|(_, it)| it.language == language.name())
    };
    switches.into_iter().filter(move |it| is_there(it.0)).map(|(_, name, switch)| {
        format!("{name}'s objects are blocks only if it starts with {switch} in its environment.")
    })
}

/// How far resident memory and live blocks each grew. Their highest points are compared, because a
/// program frees much as it ends, and between two readings.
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
        let highest = readings.map(|it| it.value).reduce(f64::max)?;
        Some(Self { resident: (highest - first) as u64, live: query.whole()[Measure::PeakBytes] })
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
                format!(
                    "Resident memory grew by up to {resident}, and live blocks explain all of that."
                )
            }
            _ => format!(
                "Resident memory grew by up to {resident}: live blocks explain {live}, and {rest} is not explained."
            ),
        }
    }
}
