//! The large mappings of one process, and its data segment. A range may be unmapped in pieces.

use std::collections::BTreeMap;
use std::ops::Range;

use profiler_common::heap::{HeapRecord, op};

use super::{Held, Steps};
use crate::model::{Context, HeapStep, Pid};

#[derive(Default)]
pub struct Mappings {
    /// By start. Each has its length for its bytes.
    ranges: BTreeMap<u64, Held>,
    /// Where the data segment ends, once that has been seen.
    data_end: Option<u64>,
}

impl Mappings {
    pub fn apply(&mut self, record: &HeapRecord, context: Option<Context>, steps: &mut Steps) {
        let page = rustix::param::page_size() as u64;
        let range = |start: u64, size: u64| {
            start..start.saturating_add(size.div_ceil(page).saturating_mul(page))
        };
        let (pid, mut new) = (Pid(record.task.pid), range(record.address, record.size));
        let mut is_mapped = record.op != op::UNMAP;
        if record.op == op::BREAK {
            let before = self.data_end.replace(record.address).unwrap_or(record.address);
            (new, is_mapped) =
                (before.min(record.address)..before.max(record.address), before < record.address);
        } else if record.op == op::PROTECT && self.last_in(&new).is_some() {
            return;
        } else if record.op == op::REMAP {
            // What it moves may be a file's, or from before the recording.
            is_mapped = self.unmap(pid, range(record.old_address, record.old_size), steps);
        }
        self.unmap(pid, new.clone(), steps);
        if let Some(context) = context.filter(|_| is_mapped && !new.is_empty()) {
            let held =
                Held { context, born: steps.next_time(), bytes: new.end - new.start, blocks: 0 };
            steps.push((pid, new.start), HeapStep::Allocated, held, true);
            self.ranges.insert(new.start, held);
        }
    }

    fn last_in(&self, range: &Range<u64>) -> Option<(u64, Held)> {
        let (&start, &held) = self.ranges.range(..range.end).next_back()?;
        (start + held.bytes > range.start && !range.is_empty()).then_some((start, held))
    }

    /// Returns whether any of it was known.
    fn unmap(&mut self, pid: Pid, gone: Range<u64>, steps: &mut Steps) -> bool {
        let mut was_known = false;
        while let Some((start, held)) = self.last_in(&gone) {
            let end = start + held.bytes;
            self.ranges.remove(&start);
            let rest = [start..gone.start, gone.end..end].into_iter().filter(|it| !it.is_empty());
            self.ranges
                .extend(rest.map(|it| (it.start, Held { bytes: it.end - it.start, ..held })));
            let bytes = end.min(gone.end) - start.max(gone.start);
            steps.push((pid, start), HeapStep::Freed, Held { bytes, ..held }, true);
            was_known = true;
        }
        was_known
    }

    pub fn within(&mut self, start: u64, bytes: u64) -> impl Iterator<Item = &mut Held> {
        self.ranges.range_mut(start..start.saturating_add(bytes)).map(|it| it.1)
    }
}
