//! Finds code that has moved or been replaced without an event.
//!
//! The kernel reports no `mremap`, and reports an `mmap` only for the process that made it, although
//! others may share its address space. Reading `/proc/PID/maps` at every sample would cost too much.
//! So each sample says how many pages of code its process has, and `/proc` is read when that is not
//! what the events add up to. Code that only changes places leaves that number as it was, so `/proc` is
//! also read when a process that has left its mappings alone touches any, and now and then if it keeps on.

use std::ops::Range;
use std::sync::Arc;

use profiler_common::records::SampleHeader;
use rustix::param::page_size;
use tracing::{debug, warn};

use super::address_space::{AddressSpace, Change, Mapping};
use super::files::Files;
use super::host::Witness;
use super::moved_text;
use crate::capture::marks::hello_in;
use crate::capture::{CodeMapping, snapshot};
use crate::model::{Nanos, Pid};

/// A compiler of generated code keeps the count of pages moving. So each look that finds nothing
/// doubles the pause before the next, within these bounds.
const SHORTEST_PAUSE: Nanos = Nanos::from_millis(10);
const LONGEST_PAUSE: Nanos = Nanos::from_millis(1000);

/// After so many samples with no change to any mapping, the next change is worth a look.
const QUIET_SAMPLES: u32 = 50;
/// A process whose mappings keep changing, or whose kernel does not say, is looked at this often.
const SAMPLES_BETWEEN_LOOKS: u32 = 500;

/// The reasons to distrust what is known of one process's mappings.
#[derive(Clone, Debug, Default)]
pub struct Doubts {
    /// How much code it should have, going by the events.
    expected_bytes: u64,
    is_suspected: bool,
    /// Another process has mapped code here, where this one had some.
    maybe_shared: Option<Range<u64>>,
    next_look: Nanos,
    pause: Nanos,
    /// The last sample's count of changes, and how many samples in a row have had it.
    last_changes: (u32, u32),
    /// How many samples have come since the first that may have seen other mappings than the last look.
    unchecked: u32,
    has_warned: bool,
}

impl Doubts {
    pub fn expect(&mut self, mapping: &CodeMapping) {
        // `[vsyscall]` is listed for every process, and belongs to none.
        if mapping.start < 1 << 63 {
            self.expected_bytes = self.expected_bytes.wrapping_add(mapping.end - mapping.start);
        }
    }

    /// Calls for a look at the next sample.
    pub fn suspect(&mut self) {
        self.is_suspected = true;
    }

    pub fn suspect_sharing(&mut self, range: &Range<u64>) {
        let old = self.maybe_shared.take().unwrap_or(range.clone());
        self.maybe_shared = Some(old.start.min(range.start)..old.end.max(range.end));
        self.is_suspected = true;
    }

    /// Returns whether the sample calls for a look.
    fn notice(&mut self, sample: &SampleHeader, code_bytes: u64) -> bool {
        let (changes, quiet) = self.last_changes;
        let has_changed = sample.map_changes != changes;
        self.last_changes =
            (sample.map_changes, if has_changed { 0 } else { quiet.saturating_add(1) });
        if has_changed || sample.map_changes == 0 || self.unchecked > 0 {
            self.unchecked = self.unchecked.saturating_add(1);
        }
        self.is_suspected |= has_changed && quiet >= QUIET_SAMPLES;
        // The perf engine cannot count the pages.
        let is_unexpected = code_bytes != 0 && code_bytes != self.expected_bytes;
        self.is_suspected || is_unexpected || self.unchecked >= SAMPLES_BETWEEN_LOOKS
    }
}

/// Brings `space` up to date for the sample, if there is reason to.
pub fn check(
    sample: &SampleHeader,
    doubts: &mut Doubts,
    space: &mut AddressSpace,
    files: &mut Files,
) -> Change {
    let (time, bytes) = (Nanos(sample.time), u64::from(sample.code_pages) * page_size() as u64);
    if !doubts.notice(sample, bytes) || time < doubts.next_look {
        return Change::default();
    }
    let tid = Pid(sample.task.tid);
    let listed = list(tid, time, space, files);
    let look = Look {
        listed,
        wanted_at: time,
        read_at: files.host.now(),
        shared: doubts.maybe_shared.take(),
    };
    let (change, has_moved_unseen) = look.apply(space);
    // With the count of pages as expected, the look may have come long after the change.
    let is_late = doubts.unchecked > 1 && (bytes == 0 || bytes == doubts.expected_bytes);
    if has_moved_unseen && is_late && !std::mem::replace(&mut doubts.has_warned, true) {
        warn!(
            "warning: pid {} moves code with mremap, so some samples may have the name of the code that was there before",
            sample.task.pid
        );
    }
    if change.replaced_code {
        debug!("code in pid {} has moved or been replaced with no event", sample.task.pid);
    }
    let pause = match change.replaced_code || time > doubts.next_look + LONGEST_PAUSE {
        true => SHORTEST_PAUSE,
        false => (doubts.pause + doubts.pause).clamp(SHORTEST_PAUSE, LONGEST_PAUSE),
    };
    (doubts.expected_bytes, doubts.is_suspected, doubts.unchecked) = (bytes, false, 0);
    (doubts.next_look, doubts.pause) = (time + pause, pause);
    change
}

/// The code that `/proc` shows now, in address order.
fn list(tid: Pid, time: Nanos, space: &AddressSpace, files: &mut Files) -> Vec<Mapping> {
    let text = files.host.maps(tid).unwrap_or_default();
    let lines = Vec::from_iter(text.split(|&byte| byte == b'\n').filter_map(snapshot::any_mapping));
    let (witness, mut listed) = (Witness { tid, parent: None, mapped_at: None }, Vec::new());
    for (at, (line, is_code)) in lines.iter().enumerate() {
        if !is_code || hello_in(line).is_some() {
            continue;
        }
        let mapping =
            Mapping::new(line.start..line.end, line.file_offset, files.behind(line, witness), time);
        let known = space.overlapping(&(line.start..line.end));
        let original = match &mapping.file {
            Some(_) => None,
            None => known
                .iter()
                .find(|it| it.is_copy)
                .and_then(|it| it.slice(line.start, line.end))
                .or_else(|| {
                    let mut neighbours =
                        [at.wrapping_sub(1), at + 1].into_iter().filter_map(|at| lines.get(at));
                    neighbours.find_map(|(beside, _)| {
                        moved_text::original(&mapping, beside, witness, files)
                    })
                }),
        };
        match original {
            Some(original) => {
                listed.extend(mapping.slice(0, original.start));
                let rest = mapping.slice(original.end, u64::MAX);
                listed.extend([with_known_file(original, known)].into_iter().chain(rest));
            }
            None => listed.push(with_known_file(mapping, known)),
        }
    }
    listed
}

/// A file that was opened a second time, or could not be, is not taken for new code.
fn with_known_file(mapping: Mapping, known: &[Mapping]) -> Mapping {
    let mut files = known.iter().filter_map(|it| it.file.as_ref());
    let same = files.find(|known| mapping.file.as_ref().is_some_and(|it| it.may_be(known)));
    Mapping { file: same.map(Arc::clone).or(mapping.file.clone()), ..mapping }
}

/// One reading of `/proc`. It is later than the sample that called for it, so it may show changes whose
/// events are still to come.
struct Look {
    listed: Vec<Mapping>,
    wanted_at: Nanos,
    read_at: Nanos,
    shared: Option<Range<u64>>,
}

impl Look {
    /// Also returns whether a file's code has been moved to where other code was.
    fn apply(&self, space: &mut AddressSpace) -> (Change, bool) {
        // A process that has exited lists nothing.
        if self.listed.is_empty() {
            return Default::default();
        }
        let vanished =
            Vec::from_iter(space.mappings().iter().filter(|it| !self.lists(it)).cloned());
        let (mut total, mut any_moved) = (Change::default(), false);
        for new in &self.listed {
            let known = space.overlapping(&(new.start..new.end));
            let is_same = |old: &&Mapping| {
                old.shows_same_code(new) && old.gone_at.is_none() && old.is_copy == new.is_copy
            };
            let same = known.iter().filter(is_same).filter_map(|it| it.slice(new.start, new.end));
            if same.map(|it| it.end - it.start).sum::<u64>() == new.end - new.start {
                continue;
            }
            let replaces =
                known.iter().any(|old| !old.shows_same_code(new) && old.gone_at.is_none());
            let is_moved = vanished.iter().any(|old| has_moved(old, new));
            any_moved |= replaces && is_moved && !new.is_copy;
            // Otherwise the time of the change is unknown, and samples until now are cut.
            let is_explained = !replaces
                || new.is_copy
                || is_moved
                || self.shared.as_ref().is_some_and(|it| it.start < new.end && new.start < it.end);
            let since = if is_explained { self.wanted_at } else { self.read_at };
            let change = space.insert(Mapping { since, ..new.clone() });
            total.kernel_is_outdated |= change.kernel_is_outdated;
            total.replaced_code |= change.replaced_code;
        }
        // Generated code may only have been made writable for a moment.
        for old in space.mappings_mut().iter_mut().filter(|it| it.file.is_some() && !self.lists(it))
        {
            old.gone_at.get_or_insert(self.read_at);
        }
        (total, any_moved)
    }

    /// Whether any part of the mapping is still in its place.
    fn lists(&self, old: &Mapping) -> bool {
        let later = &self.listed[self.listed.partition_point(|it| it.end <= old.start)..];
        later.iter().take_while(|it| it.start < old.end).any(|it| it.shows_same_code(old))
    }
}

/// Whether `new` is what `old` was, at another address.
fn has_moved(old: &Mapping, new: &Mapping) -> bool {
    match (&old.file, &new.file) {
        (Some(was), Some(is)) => {
            was.may_be(is) && old.address_at(new.offset_of(new.start)).is_some()
        }
        (was, is) => was.is_none() && is.is_none(),
    }
}
