//! Names frames on a thread of its own, while the recording runs.

pub mod debug_file;
mod demangle;
mod file;
mod kernel;

use std::collections::VecDeque;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;

use rustc_hash::FxHashMap;

pub use self::demangle::{demangle, demangle_type};
use self::file::FileNames;
use self::kernel::KernelNames;
use super::elf::release_file_pages_if_many;
use super::files::{CodeFile, FileKey};
use crate::model::{Copier, FileOffset, FrameId, Profile, Symbol};

/// Files whose symbols stay parsed. The one used longest ago makes room.
const MAX_OPEN_FILES: usize = 48;

pub enum Place {
    File(Arc<CodeFile>, FileOffset),
    Kernel(u64),
}

#[derive(Debug)]
struct Function {
    name: Arc<str>,
    file: Option<String>,
    line: u32,
}

impl Function {
    fn named(name: Arc<str>) -> Self {
        Self { name, file: None, line: 0 }
    }
}

type Requests = Vec<Place>;
/// Each with the position of its request.
type Answers = Vec<(usize, Vec<Function>)>;

/// Each frame is asked for once, so the queues never outgrow the profile's table of frames.
pub struct Namer {
    unsent: Vec<(FrameId, Place)>,
    /// The frames of each batch that has not been answered, oldest first.
    awaited: VecDeque<Vec<FrameId>>,
    requests: Sender<Requests>,
    answers: Receiver<Answers>,
}

impl Namer {
    pub fn start() -> Self {
        let (requests, to_name) = mpsc::channel::<Requests>();
        let (named, answers) = mpsc::channel();
        thread::spawn(move || {
            let mut worker = Worker::default();
            for batch in to_name {
                if named.send(worker.name_all(batch)).is_err() {
                    break;
                }
                release_file_pages_if_many();
            }
            // Hang up before the worker's caches are freed, which takes a while.
            drop(named);
        });
        Self { unsent: Vec::new(), awaited: VecDeque::new(), requests, answers }
    }

    pub fn request(&mut self, frame: FrameId, place: Place) {
        self.unsent.push((frame, place));
    }

    /// Sends the new requests and stores the answers so far, without waiting.
    pub fn exchange(&mut self, profile: &mut Profile) {
        if !self.unsent.is_empty() {
            let (frames, places) = self.unsent.drain(..).unzip();
            // Without the thread, frames keep their offsets for names.
            if self.requests.send(places).is_ok() {
                self.awaited.push_back(frames);
            }
        }
        self.answers.try_iter().for_each(|answers| store(answers, &mut self.awaited, profile));
    }

    pub fn renumber(&mut self, copy: &mut Copier) {
        let unsent = self.unsent.iter_mut().map(|(frame, _)| frame);
        unsent.chain(self.awaited.iter_mut().flatten()).for_each(|id| *id = copy.frame(*id));
    }

    pub fn finish(mut self, profile: &mut Profile) {
        self.exchange(profile);
        drop(self.requests);
        self.answers.iter().for_each(|answers| store(answers, &mut self.awaited, profile));
    }
}

fn store(answers: Answers, awaited: &mut VecDeque<Vec<FrameId>>, profile: &mut Profile) {
    let frames = awaited.pop_front().unwrap_or_default();
    for (position, functions) in answers {
        let symbols = functions.iter().map(|function| Symbol {
            name: profile.strings.intern_str(&function.name),
            file: function.file.as_ref().map(|file| profile.strings.intern_str(file)),
            line: function.line,
        });
        let symbols = symbols.collect();
        profile.name_frame(frames[position], symbols);
    }
}

#[derive(Default)]
struct Worker {
    /// The most recently used is last. `None` marks a file that broke its parser.
    files: Vec<(FileKey, Option<FileNames>)>,
    kernel: KernelNames,
}

impl Worker {
    fn name_all(&mut self, requests: Requests) -> Answers {
        let mut answers = Vec::with_capacity(requests.len());
        let mut by_file = FxHashMap::<FileKey, (Arc<CodeFile>, Vec<_>)>::default();
        for (frame, place) in requests.into_iter().enumerate() {
            match place {
                Place::Kernel(address) => {
                    answers.push((frame, self.kernel.name(address).into_iter().collect()));
                }
                Place::File(file, offset) => {
                    by_file.entry(file.key).or_insert((file, Vec::new())).1.push((frame, offset));
                }
            }
        }
        for (file, frames) in by_file.values() {
            answers.extend(self.name_in_file(file, frames).unwrap_or_default());
        }
        answers
    }

    fn name_in_file(&mut self, file: &CodeFile, frames: &[(usize, FileOffset)]) -> Option<Answers> {
        let cached = self.files.iter().rposition(|(key, _)| *key == file.key);
        let cached = cached.map(|index| self.files.remove(index).1);
        // A damaged file must cost only its own names, even if it makes a parser panic.
        let attempt = panic::catch_unwind(AssertUnwindSafe(|| {
            let mut names = cached.unwrap_or_else(|| Some(FileNames::open(file)))?;
            let name = |&(frame, offset)| (frame, names.functions_at(file, offset));
            Some((frames.iter().map(name).collect(), names))
        }));
        let (answers, names) = attempt.ok().flatten().unzip();
        if self.files.len() == MAX_OPEN_FILES {
            self.files.remove(0);
        }
        self.files.push((file.key, names));
        // Bytes that were rewritten in place describe another program.
        answers.filter(|_| file.is_unchanged())
    }
}
