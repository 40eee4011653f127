//! Reads an agent's folder as one profile.

mod archive;
mod follower;

use std::fs::File;
use std::io::{BufReader, ErrorKind};
use std::ops::Range;
use std::path::Path;

pub use self::archive::Archive;
pub use self::follower::Follower;
use super::{Loaded, Problem};
use crate::model::{Nanos, Period, Profile, RunInfo, SampleSums, Samples};
use crate::recording::folder::{self, Member};
use crate::recording::{self, Ending, RecordingError};
use crate::text::local_time;

/// Of compressed files, which take some thirty times as much in memory.
const MOST_READ: u64 = 64 << 20;
/// If their samples are summed: more than the agent keeps by default.
const MOST_SUMMED: u64 = 2 << 30;

/// The files that a period needs.
struct Choice {
    members: Vec<Member>,
    /// The period as times that mean the same in those files, and as a range of the wall clock.
    period: Period,
    wanted: Range<Nanos>,
    covered: Range<Nanos>,
}

impl Choice {
    fn of(path: &Path, period: Period) -> Result<Self, Problem> {
        let all = folder::members(path)?;
        let (Some(first), Some(last)) = (all.first(), all.last()) else {
            return Err(Problem::EmptyFolder);
        };
        // Not by the file's time, which copying changes.
        let newest = read_member(last).map(|(it, _)| it.info.unix_start + it.duration());
        let covered = first.start..newest.unwrap_or(last.start);
        let period = period.pinned(&covered);
        let wanted = period.range(&covered);
        Ok(Self { members: reaching(all, &wanted), period, wanted, covered })
    }
}

/// Those that may have some of a range of the wall clock. A file ends where the next begins, at the latest.
fn reaching(mut all: Vec<Member>, range: &Range<Nanos>) -> Vec<Member> {
    let begin = all.partition_point(|it| it.start <= range.start).saturating_sub(1);
    all.truncate(all.partition_point(|it| it.start < range.end).max(begin));
    all.split_off(begin)
}

fn bytes(members: &[Member]) -> u64 {
    members.iter().map(|it| it.metadata.len()).sum()
}

pub fn read(
    path: &Path,
    period: Period,
    mut samples: Samples,
    cut: impl Fn(&mut Profile, Period) -> bool,
) -> Result<(Loaded, Period), Problem> {
    let Choice { members: chosen, mut period, wanted, covered } = Choice::of(path, period)?;
    // Sums have no times, so a period is either applied before them or needs each sample.
    let mut applied = None;
    if period.from.or(period.to).is_some() {
        match !samples.are_timed() && bytes(&chosen) > MOST_READ {
            true => applied = Some(std::mem::take(&mut period)),
            false => samples = Samples::Timed,
        }
    }
    let most = if samples.are_timed() { MOST_READ } else { MOST_SUMMED };
    let (mut flaws, mut room) = (Vec::new(), most);
    let fits = |it: &&Member| {
        let has_room = room > 0;
        room = room.saturating_sub(it.metadata.len());
        has_room
    };
    let kept = &chosen[chosen.len() - chosen.iter().rev().take_while(fits).count()..];
    if kept.len() < chosen.len() {
        let since = local_time(kept[0].start);
        flaws.push(format!(
            "it begins at {since}, because only the newest {} MB of a range of the agent's folder are \
             read for such a use; the rest can be read with --to",
            most >> 20
        ));
    }
    let (mut whole, mut sums) = (None, SampleSums::new(samples));
    read_each(kept, &mut flaws, |mut part| {
        if applied.is_some_and(|period| !cut(&mut part, period)) {
            return;
        }
        match &mut whole {
            Some(whole) => join(whole, part),
            None => whole = Some(part),
        }
        whole.iter_mut().for_each(|it| _ = sums.catch_up(it));
    })?;
    let reaches = |it: &Profile| it.info.unix_start + it.duration() > wanted.start;
    let outside = || Problem::OutsideFolder([covered.start, covered.end].map(local_time));
    let mut profile = whole.filter(reaches).ok_or_else(outside)?;
    sums.finish(&mut profile);
    profile.info.flaws.extend(flaws);
    Ok((Loaded::new(profile, None), period))
}

/// Gives `take` each file that can be read, and notes what is wrong with the others.
fn read_each<'a>(
    members: impl IntoIterator<Item = &'a Member>,
    flaws: &mut Vec<String>,
    mut take: impl FnMut(Profile),
) -> Result<(), Problem> {
    for member in members {
        let name = member.path.file_name().unwrap_or_default().display();
        match read_member(member) {
            // The newest is still being written, and one that a kill cut short holds all that there was.
            Ok((part, ending)) => {
                let damage = ending.filter(|it| matches!(it, Ending::Damaged(_)));
                flaws.extend(damage.map(|it| format!("{name} is {it}")));
                take(part);
            }
            Err(RecordingError::Empty(Ending::CutShort(_))) => {}
            Err(RecordingError::Io(cause)) if cause.kind() == ErrorKind::NotFound => {}
            Err(RecordingError::Io(cause)) if cause.kind() == ErrorKind::PermissionDenied => {
                return Err(cause.into());
            }
            Err(cause) => flaws.push(format!("{name} is left out: {cause}")),
        }
    }
    Ok(())
}

fn read_member(member: &Member) -> Result<(Profile, Option<Ending>), RecordingError> {
    recording::read(&mut BufReader::new(File::open(&member.path)?))
}

/// The clocks of two boots have nothing in common but the wall's.
fn move_to_clock(part: &mut Profile, of: &RunInfo) {
    let by = part.info.wall_clock_lead().wrapping_sub(of.wall_clock_lead());
    part.chunks.iter_mut().for_each(|chunk| chunk.shift(by));
}

fn join(whole: &mut Profile, mut part: Profile) {
    move_to_clock(&mut part, &whole.info);
    whole.absorb(part);
}
