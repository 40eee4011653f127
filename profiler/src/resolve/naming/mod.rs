//! Names frames on a thread of its own, while the recording runs.

mod late;
mod worker;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use rustc_hash::FxHashSet;
use tracing::warn;

pub use self::late::name_unnamed;
use self::worker::{Answers, Requests, Worker};
use super::host::Host;
use crate::binary::symbols::{Artifact, DebugSources, Function};
use crate::binary::{CodeFile, FileKey};
use crate::model::{Copier, FileOffset, Frame, FrameId, Profile, Symbol};

/// How long downloads may go on after the recording.
const LAST_DOWNLOADS: Duration = Duration::from_secs(10);
/// The longest wait for one name. A file system can stop answering.
const PATIENCE: Duration = Duration::from_secs(60);
/// This many requests are sent without delay, as each holds its file open and brings in pages.
const MANY_REQUESTS: usize = 64;

pub enum Place {
    File(Arc<CodeFile>, FileOffset),
    Kernel(u64),
}

/// Each frame is asked for once, and again if its debug file is downloaded. So the queues never
/// outgrow the profile's table of frames.
pub struct Namer {
    unsent: Vec<(FrameId, Place)>,
    /// The frames of each batch that has not been answered, oldest first.
    awaited: VecDeque<Vec<FrameId>>,
    requests: Sender<Requests>,
    answers: Receiver<Answers>,
    /// How many frames the thread has looked up in files.
    progress: Arc<AtomicU64>,
    is_stalled: bool,
    downloads: Option<Downloads>,
}

struct Downloads {
    asked: FxHashSet<FileKey>,
    unfinished: usize,
    wanted: Sender<Arc<CodeFile>>,
    /// Each file whose download has ended, or `None` if that brought nothing new.
    finished: Receiver<Option<Arc<CodeFile>>>,
}

impl Downloads {
    fn start(sources: &DebugSources) -> Option<Self> {
        let servers = sources.servers.clone()?;
        let ((wanted, to_fetch), (done, finished)) =
            (mpsc::channel::<Arc<CodeFile>>(), mpsc::channel());
        thread::spawn(move || {
            let is_new = |id: &[u8]| {
                servers.cached(id, Artifact::DebugInfo).is_none()
                    && servers.fetch(id, Artifact::DebugInfo)
            };
            to_fetch
                .iter()
                .try_for_each(|file| done.send(is_new(&file.module().build_id).then_some(file)))
        });
        Some(Self { asked: FxHashSet::default(), unfinished: 0, wanted, finished })
    }
}

impl Namer {
    pub fn start(host: Arc<dyn Host>, sources: DebugSources) -> Self {
        let (requests, to_name) = mpsc::channel::<Requests>();
        let (named, answers) = mpsc::channel();
        let downloads = Downloads::start(&sources);
        let progress = Arc::<AtomicU64>::default();
        let counted = Arc::clone(&progress);
        thread::spawn(move || {
            let mut worker = Worker::new(host, sources, counted);
            for batch in to_name {
                if named.send(worker.name_all(batch)).is_err() {
                    break;
                }
            }
        });
        let (unsent, awaited, is_stalled) = Default::default();
        Self { unsent, awaited, requests, answers, progress, is_stalled, downloads }
    }

    pub fn request(&mut self, frame: FrameId, place: Place) {
        self.unsent.push((frame, place));
    }

    pub fn has_many_unsent(&self) -> bool {
        self.unsent.len() >= MANY_REQUESTS
    }

    /// Sends the new requests and stores the answers so far, without waiting.
    pub fn exchange(&mut self, profile: &mut Profile) {
        while self.take_download(profile, Duration::ZERO) {}
        self.send(None);
        while let Ok(answers) = self.answers.try_recv() {
            self.store(answers, profile);
        }
    }

    fn send(&mut self, outdated: Option<FileKey>) {
        if self.is_stalled {
            self.unsent.clear();
        } else if !self.unsent.is_empty() || outdated.is_some() {
            let (frames, places) = self.unsent.drain(..).unzip();
            // Without the thread, frames keep their offsets for names.
            if self.requests.send(Requests { outdated, places }).is_ok() {
                self.awaited.push_back(frames);
            }
        }
    }

    /// Has the thread drop the symbols of the files that have been closed.
    pub fn close_unused(&mut self) {
        if !self.is_stalled && self.requests.send(Requests::default()).is_ok() {
            self.awaited.push_back(Vec::new());
        }
    }

    /// Waits up to `patience` for a download to end, and returns whether one did.
    fn take_download(&mut self, profile: &Profile, patience: Duration) -> bool {
        let Some(downloads) = self.downloads.as_mut().filter(|it| it.unfinished > 0) else {
            return false;
        };
        let Ok(fetched) = downloads.finished.recv_timeout(patience) else { return false };
        downloads.unfinished -= 1;
        if let Some(file) = fetched {
            let own = profile.modules.get(&file.module());
            for (id, frame) in profile.frames.iter() {
                if let Frame::Native { module, offset } = *frame
                    && Some(module) == own
                {
                    self.request(id, Place::File(Arc::clone(&file), offset));
                }
            }
            self.send(Some(file.key));
        }
        true
    }

    fn store(&mut self, answers: Answers, profile: &mut Profile) {
        self.is_stalled = false;
        let frames = self.awaited.pop_front().unwrap_or_default();
        for (position, functions) in answers.names {
            name_frame(profile, frames[position], &functions);
        }
        let Some(downloads) = &mut self.downloads else { return };
        for file in answers.stripped.into_iter().filter(|it| downloads.asked.insert(it.key)) {
            downloads.unfinished += usize::from(downloads.wanted.send(file).is_ok());
        }
    }

    pub fn renumber(&mut self, copy: &mut Copier) {
        let unsent = self.unsent.iter_mut().map(|(frame, _)| frame);
        unsent.chain(self.awaited.iter_mut().flatten()).for_each(|id| *id = copy.frame(*id));
        self.downloads.iter_mut().for_each(|it| it.asked.clear());
    }

    pub fn await_answers(&mut self, profile: &mut Profile) {
        self.await_within(PATIENCE, profile);
    }

    fn await_within(&mut self, patience: Duration, profile: &mut Profile) {
        while !self.awaited.is_empty() && !self.is_stalled {
            let before = self.progress.load(Relaxed);
            match self.answers.recv_timeout(patience) {
                Ok(answers) => self.store(answers, profile),
                Err(RecvTimeoutError::Disconnected) => break,
                Err(_) if self.progress.load(Relaxed) != before => {}
                Err(_) => {
                    self.is_stalled = true;
                    warn!(
                        "warning: reading a file's symbols has stalled; frames that have no name yet keep their offsets"
                    );
                }
            }
        }
    }

    pub fn finish(mut self, profile: &mut Profile) {
        self.exchange(profile);
        self.await_answers(profile);
        let deadline = Instant::now() + LAST_DOWNLOADS;
        while self.take_download(profile, deadline.saturating_duration_since(Instant::now())) {}
        if let Some(count @ 1..) = self.downloads.take().map(|it| it.unfinished) {
            warn!(
                "debuginfod has yet to send {count} of the debug files; `rprof report` and `export` ask again"
            );
        }
        self.await_answers(profile);
    }
}

fn name_frame(profile: &mut Profile, frame: FrameId, functions: &[Function]) {
    let symbols = functions.iter().map(|function| Symbol {
        name: profile.strings.intern_str(&function.name),
        file: function.file.as_ref().map(|file| profile.strings.intern_str(file)),
        line: function.line,
        aliases: function.aliases.as_ref().map(|aliases| profile.strings.intern_str(aliases)),
    });
    let symbols = symbols.collect();
    profile.name_frame(frame, symbols);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stalled_thread_is_not_waited_for_until_it_answers() {
        let (mut namer, mut profile) = (
            Namer::start(Arc::new(crate::resolve::host::Live), DebugSources::default()),
            Profile::default(),
        );
        let ((requests, asked), (answer, answers)) = (mpsc::channel(), mpsc::channel());
        (namer.requests, namer.answers) = (requests, answers);
        let frame = profile.frames.intern(Frame::Kernel { address: 1 });
        let mut ask = |namer: &mut Namer| {
            namer.request(frame, Place::Kernel(1));
            namer.exchange(&mut profile);
            namer.await_within(Duration::from_millis(1), &mut profile);
            asked.try_iter().count()
        };
        assert_eq!([ask(&mut namer), ask(&mut namer)], [1, 0]);
        answer.send(Answers { names: Vec::new(), stripped: Vec::new() }).unwrap();
        assert_eq!([ask(&mut namer), ask(&mut namer)], [0, 1]);
    }
}
