//! Writes a recording as it grows, so that a kill or a full disk costs only its last moments.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};

use super::destination::Destination;
use super::{Output, OutputError};
use crate::model::Profile;
use crate::recording::{self, Encoder, Record, write_header};
use crate::system::credentials::act_as;

/// Where a recording grows while an earlier one is at `path`. It takes that place when complete.
pub fn partial_path(path: &Path, attempt: u32) -> PathBuf {
    path.with_added_extension(if attempt == 1 {
        "partial".into()
    } else {
        format!("partial{attempt}")
    })
}

pub struct Appender<'a> {
    output: &'a Output,
    encoder: Arc<Mutex<Encoder>>,
    records: Sender<Record>,
    /// It returns the file that has grown, unless that is a stream.
    writer: JoinHandle<io::Result<Option<PathBuf>>>,
}

impl<'a> Appender<'a> {
    /// The file appears with the first chunk, so a recording that fails to start leaves none.
    pub fn start(output: &'a Output) -> Self {
        let (records, received) = mpsc::channel();
        let destination = output.destination.clone();
        let writer = thread::spawn(move || {
            act_as(destination.owner.as_ref(), || append(&destination, received))
        });
        Self { output, encoder: Arc::default(), records, writer }
    }

    /// Passes on what is new in the profile, without waiting for the disk.
    pub fn feeder(&self) -> impl Fn(&Profile) + Send + use<> {
        let (encoder, records) = (Arc::clone(&self.encoder), self.records.clone());
        move |profile| {
            let mut encoder = encoder.lock().unwrap_or_else(PoisonError::into_inner);
            // If the writer has failed, `finish` says why.
            let _ = encoder.catch_up(profile).try_for_each(|record| records.send(record));
        }
    }

    /// The feeders must have been dropped.
    pub fn finish(self, profile: &Profile) -> Result<(), OutputError> {
        let (output, destination) = (self.output, &self.output.destination);
        let put_in_place = |grown: PathBuf| {
            act_as(destination.owner.as_ref(), || fs::rename(grown, &destination.path))
        };
        match self.close(profile).and_then(|grown| grown.map_or(Ok(()), put_in_place)) {
            // A profiled `make clean` can remove the file while it grows.
            Err(error) if error.kind() == ErrorKind::NotFound => {
                output.replace_with(|out| recording::write(profile, out))
            }
            other => other.map_err(|cause| output.failure(cause)),
        }
    }

    /// In place of [`Appender::finish`]: leaves the earlier file as it is.
    pub fn discard(self, profile: &Profile) {
        let destination = &self.output.destination;
        if let Ok(Some(grown)) = self.close(profile)
            && grown != destination.path
        {
            let _ = act_as(destination.owner.as_ref(), || fs::remove_file(grown));
        }
    }

    fn close(self, profile: &Profile) -> io::Result<Option<PathBuf>> {
        let encoder =
            std::mem::take(&mut *self.encoder.lock().unwrap_or_else(PoisonError::into_inner));
        let _ = encoder.finish(profile).try_for_each(|record| self.records.send(record));
        drop(self.records);
        crate::system::join(self.writer)
    }
}

fn append(destination: &Destination, records: Receiver<Record>) -> io::Result<Option<PathBuf>> {
    let mut records = records.into_iter().peekable();
    if records.peek().is_none() {
        return Ok(None);
    }
    let mut write_all = |out: &mut dyn Write| {
        write_header(out).and_then(|()| records.try_for_each(|it| it.write(out)))
    };
    if destination.is_stream {
        return destination.write_stream(write_all).map(|()| None);
    }
    let (path, mut file) = create(destination)?;
    match write_all(&mut file) {
        Ok(()) => file.sync_data().map(|()| Some(path)),
        Err(error) if file.metadata()?.len() == 0 => fs::remove_file(&path).and(Err(error)),
        Err(error) => {
            Err(io::Error::other(format!("{error}; what fitted is in {}", path.display())))
        }
    }
}

fn create(destination: &Destination) -> io::Result<(PathBuf, File)> {
    let mut path = destination.path.clone();
    for attempt in 1.. {
        match File::create_new(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                path = partial_path(&destination.path, attempt)
            }
            created => {
                let file = created?;
                destination.copy_permissions_to(&file)?;
                return Ok((path, file));
            }
        }
    }
    Err(ErrorKind::AlreadyExists.into())
}
