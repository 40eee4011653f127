//! A folder of recordings, of which the newest grows and the oldest are deleted.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::time::Duration;

use tracing::{debug, warn};

use super::claim::Claim;
use super::rotation::{Appended, FileLimits, Rotation};
use crate::model::Profile;
use crate::recording::folder::{self, Member};
use crate::system::credentials::{Credentials, act_as};
use crate::text::grouped;

const LONGEST_FILE: Duration = Duration::from_secs(300);
const LONGEST_OVERVIEW: Duration = Duration::from_secs(3600);
/// Deleting a file takes about this share of what the folder may hold, at most.
const FILES_WHEN_FULL: u32 = 8;

pub struct Folder {
    claim: Claim,
    max_bytes: u64,
    max_age: Duration,
    owner: Option<Credentials>,
    full: Rotation,
    overview: Rotation,
    /// The size of all the files, as last counted and with what has been written since.
    bytes: u64,
    written: u64,
    dropped: u64,
    is_failing: bool,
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
        let limits = |longest: Duration, files: u32, table_bytes| FileLimits {
            length: longest.min(max_age / FILES_WHEN_FULL).into(),
            bytes: max_bytes / u64::from(files),
            table_bytes,
        };
        let full = Rotation::new(path.into(), limits(LONGEST_FILE, FILES_WHEN_FULL, 8 << 20));
        let overview = limits(LONGEST_OVERVIEW, 8 * FILES_WHEN_FULL, 2 << 20);
        let overview = Rotation::new(path.join(folder::OVERVIEW), overview);
        let (bytes, written, dropped, is_failing) = Default::default();
        Ok(Self {
            claim,
            max_bytes,
            max_age,
            owner,
            full,
            overview,
            bytes,
            written,
            dropped,
            is_failing,
        })
    }

    pub fn add(&mut self, slice: Profile) {
        let (samples, owner) = (slice.samples().count() as u64, self.owner.clone());
        let outcome = act_as(owner.as_ref(), || {
            let appended = self.append(slice);
            // Listing thousands of files takes longer than all the rest.
            let is_due =
                !appended.as_ref().is_ok_and(|it| !it.is_new_file) || self.bytes > self.max_bytes;
            if is_due && let Err(cause) = self.prune() {
                warn!("cannot delete old recordings in {}: {cause}", self.claim.path.display());
            }
            appended.map(drop)
        });
        match &outcome {
            Ok(()) => self.written += samples,
            Err(_) => self.dropped += samples,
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

    fn append(&mut self, slice: Profile) -> io::Result<Appended> {
        if self.claim.renew()? {
            self.end_files();
        }
        let overview = slice.overview();
        let appended = self.full.append(slice)?;
        self.bytes += appended.bytes;
        let _ = DirBuilder::new().mode(0o750).create(&self.overview.directory);
        match self.overview.append(overview) {
            Ok(it) => self.bytes += it.bytes,
            // A reader makes up for it from the full files.
            Err(cause) => debug!("cannot write the overview: {cause}"),
        }
        Ok(appended)
    }

    fn prune(&mut self) -> io::Result<()> {
        let size = |it: &Member| it.metadata.len();
        let overviews = folder::members(&self.overview.directory).unwrap_or_default();
        // The overviews from this one on are kept, since the kept files' time needs them.
        let (mut first_kept, mut is_full) = (overviews.len(), false);
        self.bytes = 0;
        for (rank, member) in folder::members(&self.claim.path)?.iter().rev().enumerate() {
            let needed = overviews.partition_point(|it| it.start <= member.start).saturating_sub(1);
            let with_it =
                size(member) + overviews[needed..first_kept].iter().map(size).sum::<u64>();
            is_full |= self.bytes + with_it > self.max_bytes;
            let is_old = member.metadata.modified()?.elapsed().is_ok_and(|age| age > self.max_age);
            if size(member) == 0 || rank > 0 && (is_old || is_full) {
                fs::remove_file(&member.path)?;
            } else {
                (self.bytes, first_kept) = (self.bytes + with_it, needed);
            }
        }
        overviews[..first_kept].iter().try_for_each(|it| fs::remove_file(&it.path))
    }

    fn end_files(&mut self) {
        self.full.end_file();
        self.overview.end_file();
    }

    pub fn finish(mut self) -> String {
        self.end_files();
        format!("{} written, {} dropped", grouped(self.written), grouped(self.dropped))
    }
}
