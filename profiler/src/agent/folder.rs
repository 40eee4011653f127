//! A folder of recordings, of which the newest grows and the oldest are deleted.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::Duration;

use tracing::warn;

use super::claim::Claim;
use crate::model::{Chunk, Nanos, Profile};
use crate::recording::{Encoder, folder, write_header};
use crate::system::credentials::{Credentials, act_as};
use crate::text::grouped;

const LONGEST_FILE: Duration = Duration::from_secs(300);
/// Deleting a file takes about this share of what the folder may hold, at most.
const FILES_WHEN_FULL: u32 = 8;
const MAX_TABLE_BYTES: usize = 8 << 20;
/// A file has one reading of the wall clock, so a larger step in that begins another.
const CLOCK_STEP: u64 = 500_000_000;

pub struct Folder {
    claim: Claim,
    max_bytes: u64,
    max_age: Duration,
    owner: Option<Credentials>,
    newest: Option<Growing>,
    written: u64,
    dropped: u64,
    is_failing: bool,
}

struct Growing {
    file: File,
    encoder: Encoder,
    /// The tables of what has been written. Its chunks are empty.
    profile: Profile,
}

impl Folder {
    pub fn open(
        path: &Path,
        max_bytes: u64,
        max_age: Duration,
        owner: Option<Credentials>,
    ) -> io::Result<Self> {
        // Under sudo the files are the caller's, unless the place is one that only root can use.
        let (owner, claim) = match act_as(owner.as_ref(), || Claim::new(path)) {
            Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => {
                (None, Claim::new(path)?)
            }
            claimed => (owner, claimed?),
        };
        let (newest, written, dropped, is_failing) = (None, 0, 0, false);
        Ok(Self { claim, max_bytes, max_age, owner, newest, written, dropped, is_failing })
    }

    pub fn add(&mut self, slice: Profile) {
        let (samples, owner) = (slice.samples().count() as u64, self.owner.clone());
        let outcome = act_as(owner.as_ref(), || {
            let appended = self.append(slice);
            if let Err(cause) = self.prune() {
                warn!("cannot delete old recordings in {}: {cause}", self.claim.path.display());
            }
            appended
        });
        match &outcome {
            Ok(()) => self.written += samples,
            Err(_) => (self.newest, self.dropped) = (None, self.dropped + samples),
        }
        if std::mem::replace(&mut self.is_failing, outcome.is_err()) != outcome.is_err() {
            let (path, dropped) = (self.claim.path.display(), grouped(self.dropped));
            warn!(
                "{}",
                match outcome {
                    Ok(()) =>
                        format!("writing to {path} again; {dropped} samples have been dropped"),
                    Err(cause) =>
                        format!("cannot write to {path}, so samples are dropped: {cause}"),
                }
            );
        }
    }

    fn append(&mut self, slice: Profile) -> io::Result<()> {
        if self.claim.renew()? {
            self.newest = None;
        }
        let longest = Nanos::from(LONGEST_FILE.min(self.max_age / FILES_WHEN_FULL));
        let is_done = |Growing { file, profile, .. }: &mut Growing| {
            slice.info.start - profile.info.start >= longest
                || slice.info.wall_clock_lead().abs_diff(profile.info.wall_clock_lead())
                    > CLOCK_STEP
                || profile.table_bytes() > MAX_TABLE_BYTES
                || file.metadata().is_ok_and(|it| {
                    it.nlink() == 0 || it.len() >= self.max_bytes / u64::from(FILES_WHEN_FULL)
                })
        };
        // A reader does not need the ending.
        let _ = self.newest.take_if(is_done).map(Growing::end);

        let mut bytes = Vec::new();
        let Growing { file, encoder, profile } = match &mut self.newest {
            Some(growing) => growing,
            none => {
                let path = self.claim.path.join(folder::name_for(slice.info.unix_start));
                let file = File::options().write(true).create_new(true).mode(0o640).open(path)?;
                write_header(&mut bytes)?;
                none.insert(Growing {
                    file,
                    encoder: Encoder::default(),
                    profile: Profile::new(slice.info.clone()),
                })
            }
        };
        profile.absorb(slice);
        encoder.catch_up(profile).try_for_each(|record| record.write(&mut bytes))?;
        profile.chunks.fill_with(Chunk::default);
        file.write_all(&bytes)
    }

    fn prune(&self) -> io::Result<()> {
        let mut bytes = 0;
        for (rank, member) in folder::members(&self.claim.path)?.iter().rev().enumerate() {
            bytes += member.metadata.len();
            let is_old = member.metadata.modified()?.elapsed().is_ok_and(|age| age > self.max_age);
            if member.metadata.len() == 0 || rank > 0 && (is_old || bytes > self.max_bytes) {
                fs::remove_file(&member.path)?;
            }
        }
        Ok(())
    }

    pub fn finish(self) -> String {
        let _ = self.newest.map(Growing::end);
        format!("{} written, {} dropped", grouped(self.written), grouped(self.dropped))
    }
}

impl Growing {
    fn end(mut self) -> io::Result<()> {
        self.encoder.finish(&self.profile).try_for_each(|record| record.write(&mut self.file))
    }
}
