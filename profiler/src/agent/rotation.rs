//! A series of recordings in one directory, of which only the newest grows.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::PathBuf;

use crate::model::{Chunk, Nanos, Profile};
use crate::recording::{Encoder, folder, write_header};

/// A file has one reading of the wall clock, so a larger step in that begins another.
const CLOCK_STEP: u64 = 500_000_000;

/// A new file begins at any of these.
#[derive(Clone, Copy)]
pub struct FileLimits {
    pub length: Nanos,
    pub bytes: u64,
    pub table_bytes: usize,
}

pub struct Rotation {
    pub directory: PathBuf,
    limits: FileLimits,
    newest: Option<Growing>,
}

struct Growing {
    file: File,
    encoder: Encoder,
    /// The tables of what has been written. Its chunks are empty.
    profile: Profile,
}

pub struct Appended {
    pub bytes: u64,
    pub is_new_file: bool,
}

impl Rotation {
    pub fn new(directory: PathBuf, limits: FileLimits) -> Self {
        Self { directory, limits, newest: None }
    }

    /// After a failure, the next slice begins a new file.
    pub fn append(&mut self, slice: Profile) -> io::Result<Appended> {
        let FileLimits { length, bytes: most_bytes, table_bytes } = self.limits;
        let is_done = |Growing { file, profile, .. }: &Growing| {
            slice.info.start - profile.info.start >= length
                || slice.info.wall_clock_lead().abs_diff(profile.info.wall_clock_lead())
                    > CLOCK_STEP
                || profile.table_bytes() > table_bytes
                || file.metadata().is_ok_and(|it| it.nlink() == 0 || it.len() >= most_bytes)
        };
        if self.newest.as_ref().is_some_and(is_done) {
            self.end_file();
        }
        let (mut bytes, is_new_file) = (Vec::new(), self.newest.is_none());
        let mut growing = match self.newest.take() {
            Some(growing) => growing,
            None => {
                let path = self.directory.join(folder::name_for(slice.info.unix_start));
                let file = File::options().write(true).create_new(true).mode(0o640).open(path)?;
                write_header(&mut bytes)?;
                Growing {
                    file,
                    encoder: Encoder::default(),
                    profile: Profile::new(slice.info.clone()),
                }
            }
        };
        let Growing { file, encoder, profile } = &mut growing;
        profile.absorb(slice);
        encoder.catch_up(profile).try_for_each(|record| record.write(&mut bytes))?;
        profile.chunks.fill_with(Chunk::default);
        file.write_all(&bytes)?;
        self.newest = Some(growing);
        Ok(Appended { bytes: bytes.len() as u64, is_new_file })
    }

    pub fn end_file(&mut self) {
        if let Some(Growing { mut file, encoder, profile }) = self.newest.take() {
            // A reader does not need the ending.
            let _ = encoder.finish(&profile).try_for_each(|record| record.write(&mut file));
        }
    }
}
