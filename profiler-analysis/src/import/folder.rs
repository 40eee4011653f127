//! Reads an agent's folder as one profile.

use std::fs::File;
use std::io::{BufReader, ErrorKind};
use std::path::{Path, PathBuf};

use super::{Loaded, Problem};
use crate::model::{Nanos, Period, Profile, RunInfo, SampleSums, Samples};
use crate::recording::folder::{self, Member};
use crate::recording::{self, Ending, RecordingError};
use crate::text::local_time;

/// Of compressed files, which take some thirty times as much in memory.
const MOST_READ: u64 = 64 << 20;
/// If their samples are summed: more than the agent keeps by default.
const MOST_SUMMED: u64 = 2 << 30;

/// Returns `period` too, as times that mean the same in the part that was read.
pub fn read(path: &Path, period: Period, samples: Samples) -> Result<(Loaded, Period), Problem> {
    let all = folder::members(path)?;
    let (Some(first), Some(last)) = (all.first(), all.last()) else {
        return Err(Problem::EmptyFolder);
    };
    // Not by the file's time, which copying changes.
    let newest = read_member(last).map(|(it, _)| it.info.unix_start + it.duration());
    let covered = first.start..newest.unwrap_or(last.start);
    let period = period.pinned(&covered);
    let wanted = period.range(&covered);
    // A file ends where the next begins, at the latest.
    let begin = all.partition_point(|it| it.start <= wanted.start).saturating_sub(1);
    let chosen = &all[begin..all.partition_point(|it| it.start < wanted.end).max(begin)];

    let (mut flaws, mut room) =
        (Vec::new(), if samples == Samples::Timed { MOST_READ } else { MOST_SUMMED });
    let fits = |it: &&Member| {
        let has_room = room > 0;
        room = room.saturating_sub(it.metadata.len());
        has_room
    };
    let kept = &chosen[chosen.len() - chosen.iter().rev().take_while(fits).count()..];
    if kept.len() < chosen.len() {
        let since = local_time(kept[0].start);
        flaws.push(format!(
            "that is too much at once, so it begins at {since}; narrow it with --from and --to"
        ));
    }
    let (mut whole, mut sums) = (None, SampleSums::new(samples));
    for member in kept {
        let name = member.path.file_name().unwrap_or_default().display();
        match read_member(member) {
            // The newest is still being written, and one that a kill cut short holds all that there was.
            Ok((part, ending)) => {
                let damage = ending.filter(|it| matches!(it, Ending::Damaged(_)));
                flaws.extend(damage.map(|it| format!("{name} is {it}")));
                join(&mut whole, part);
                whole.iter_mut().for_each(|it| _ = sums.catch_up(it));
            }
            Err(RecordingError::Empty(Ending::CutShort(_))) => {}
            Err(RecordingError::Io(cause)) if cause.kind() == ErrorKind::NotFound => {}
            Err(RecordingError::Io(cause)) if cause.kind() == ErrorKind::PermissionDenied => {
                return Err(cause.into());
            }
            Err(cause) => flaws.push(format!("{name} is left out: {cause}")),
        }
    }
    let reaches = |it: &Profile| it.info.unix_start + it.duration() > wanted.start;
    let outside = || Problem::OutsideFolder([covered.start, covered.end].map(local_time));
    let mut profile = whole.filter(reaches).ok_or_else(outside)?;
    sums.finish(&mut profile);
    profile.info.flaws.extend(flaws);
    Ok((Loaded::new(profile, None), period))
}

fn read_member(member: &Member) -> Result<(Profile, Option<Ending>), RecordingError> {
    recording::read(&mut BufReader::new(File::open(&member.path)?))
}

/// Reads what an agent adds to its folder after a profile of it was read.
pub struct Follower {
    folder: PathBuf,
    info: RunInfo,
    /// Of what has been read, on that profile's clock.
    end: Nanos,
    /// The start and the size of the last file that was read.
    last_read: (Nanos, u64),
}

impl Follower {
    pub fn new(folder: &Path, profile: &Profile) -> Self {
        let (info, end) = (profile.info.clone(), profile.info.start + profile.duration());
        let members = folder::members(folder).unwrap_or_default();
        let current = members.iter().rfind(|it| it.start < info.unix_start + profile.duration());
        Self {
            folder: folder.into(),
            info,
            end,
            last_read: (current.map_or(Nanos(0), |it| it.start), 0),
        }
    }

    /// Later excerpts of that profile. A file that cannot be read yet is tried again once it has grown.
    pub fn news(&mut self) -> Vec<Profile> {
        let mut news = Vec::new();
        for member in folder::members(&self.folder).unwrap_or_default() {
            let version = (member.start, member.metadata.len());
            if version <= self.last_read {
                continue;
            }
            self.last_read = version;
            let Ok((mut part, _)) = read_member(&member) else { continue };
            let by = part.info.wall_clock_lead().wrapping_sub(self.info.wall_clock_lead());
            part.chunks.iter_mut().for_each(|chunk| chunk.shift(by));
            part.chunks.retain(|chunk| chunk.end > self.end);
            if let Some(last) = part.chunks.last() {
                (self.end, part.info) = (last.end, self.info.clone());
                news.push(part.compacted());
            }
        }
        news
    }
}

/// The clocks of two boots have nothing in common but the wall's.
fn join(whole: &mut Option<Profile>, mut part: Profile) {
    let Some(whole) = whole else { return *whole = Some(part) };
    let by = part.info.wall_clock_lead().wrapping_sub(whole.info.wall_clock_lead());
    part.chunks.iter_mut().for_each(|chunk| chunk.shift(by));
    whole.absorb(part);
}
