//! Follows a folder to which an agent still writes.

use std::path::{Path, PathBuf};

use super::{move_to_clock, read_member};
use crate::model::{Nanos, Profile, RunInfo};
use crate::recording::folder;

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
            move_to_clock(&mut part, &self.info);
            part.chunks.retain(|chunk| chunk.end > self.end);
            if let Some(last) = part.chunks.last() {
                (self.end, part.info) = (last.end, self.info.clone());
                news.push(part.compacted());
            }
        }
        news
    }
}
