//! Opens a folder that is too large to hold: all of it as an overview, and a short range in full.

use std::ops::Range;
use std::path::{Path, PathBuf};

use super::{Choice, MOST_READ, bytes, join, reaching, read_each, read_member};
use crate::import::{ImportError, Loaded, Problem};
use crate::model::{Chunk, Nanos, Period, Profile, RunInfo};
use crate::order::SortRows;
use crate::recording::folder::{self, Member};

/// Of compressed files. This much is read in about a second.
const MOST_IN_FULL: u64 = 16 << 20;

pub struct Archive {
    path: PathBuf,
    /// That of the oldest file. Every profile that is given out is on its clock.
    info: RunInfo,
    chosen: Vec<Member>,
    /// The period that was asked for, as times that mean the same in those profiles.
    pub period: Period,
}

impl Archive {
    /// `None` if the files that `period` needs are few enough to be read in full.
    pub fn open(path: &Path, period: Period) -> Option<Self> {
        // Without the agent's overview, making one takes as long as reading everything.
        let most = if path.join(folder::OVERVIEW).is_dir() { 2 * MOST_IN_FULL } else { MOST_READ };
        let Choice { members: chosen, period, .. } =
            Choice::of(path, period).ok().filter(|it| bytes(&it.members) > most)?;
        let info = chosen.iter().find_map(|it| read_member(it).ok())?.0.info;
        Some(Self { path: path.into(), info, chosen, period })
    }

    /// Roughly the longest range that is read in full.
    pub fn longest_in_full(&self) -> Nanos {
        let length = self.chosen.last().map_or(Nanos(0), |it| it.start - self.info.unix_start);
        length.part(Nanos(MOST_IN_FULL), Nanos(bytes(&self.chosen)))
    }

    /// Takes what the agent has written, and thins the files for which it has written none.
    /// `on_thinning` is first told how many bytes those are.
    pub fn overview(&self, on_thinning: impl FnOnce(u64)) -> Result<Loaded, ImportError> {
        self.read_overview(on_thinning)
            .map_err(|cause| ImportError { path: self.path.clone(), cause })
    }

    fn read_overview(&self, on_thinning: impl FnOnce(u64)) -> Result<Loaded, Problem> {
        let (mut whole, mut flaws) = (Profile::new(self.info.clone()).overview(), Vec::new());
        let mut is_covered = vec![false; self.chosen.len()];
        let written = folder::members(&self.path.join(folder::OVERVIEW)).unwrap_or_default();
        let wanted = self.info.unix_start..self.period.range(&Range::default()).end;
        // Whatever is wrong with these is made up for from the full files.
        let _ = read_each(&reaching(written, &wanted), &mut Vec::new(), |mut part| {
            let lead = part.info.wall_clock_lead();
            let mut is_wanted = |chunk: &Chunk| {
                let middle = Nanos(chunk.start.0.midpoint(chunk.end.0).saturating_add_signed(lead));
                let member = self.chosen.partition_point(|it| it.start <= middle).checked_sub(1);
                member.inspect(|&at| is_covered[at] = true).is_some()
            };
            part.chunks.retain(&mut is_wanted);
            join(&mut whole, part);
        });
        let others = self.chosen.iter().zip(is_covered).filter(|it| !it.1).map(|it| it.0);
        on_thinning(others.clone().map(|it| it.metadata.len()).sum());
        read_each(others, &mut flaws, |part| join(&mut whole, part.overview()))?;
        whole.chunks.sort_rows_by_key(|it| it.start);
        whole.info.flaws.extend(flaws);
        Ok(Loaded::new(whole, None))
    }

    /// The files that have a range of time from the oldest's start. `None` if they are too large
    /// to read, unless they are no more than a short range can reach into.
    pub fn files_of(&self, range: &Range<Nanos>) -> Option<Vec<Member>> {
        let range = self.info.unix_start + range.start..self.info.unix_start + range.end;
        let members = reaching(folder::members(&self.path).ok()?, &range);
        (members.len() <= 2 || bytes(&members) <= MOST_IN_FULL).then_some(members)
    }

    /// What cannot be read is among the profile's flaws.
    pub fn read(&self, members: &[Member]) -> Profile {
        let (mut whole, mut flaws) = (Profile::new(self.info.clone()), Vec::new());
        let read = read_each(members, &mut flaws, |part| {
            part.info.measures.all().for_each(|it| whole.info.measures.add(it));
            join(&mut whole, part);
        });
        whole.info.flaws.extend(flaws.into_iter().chain(read.err().map(|it| it.to_string())));
        whole
    }

    /// The newest file, which shows what the agent records.
    pub fn newest(&self) -> Profile {
        self.read(&self.chosen[self.chosen.len() - 1..])
    }
}
