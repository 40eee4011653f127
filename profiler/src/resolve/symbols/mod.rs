//! Names frames on a thread of its own, while the recording runs.

mod debug_file;
mod demangle;
mod file;
mod kernel;

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;

use self::file::FileNames;
use self::kernel::KernelNames;
use super::files::{CodeFile, FileKey};
use crate::model::{FileOffset, FrameId, Profile, Symbol};

/// Files whose symbols stay parsed. The one used longest ago makes room.
const MAX_OPEN_FILES: usize = 48;

pub enum Place {
    File(Arc<CodeFile>, FileOffset),
    Kernel(u64),
}

#[derive(Debug)]
struct Function {
    name: String,
    file: Option<String>,
    line: u32,
}

impl Function {
    fn named(name: String) -> Self {
        Self { name, file: None, line: 0 }
    }
}

type Requests = Vec<(FrameId, Place)>;
type Answers = Vec<(FrameId, Vec<Function>)>;

/// Each frame is asked for once, so the queues never outgrow the profile's table of frames.
pub struct Namer {
    unsent: Requests,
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
                let answers = batch.into_iter().map(|(id, place)| (id, worker.name(&place)));
                if named.send(answers.collect()).is_err() {
                    break;
                }
            }
            // Hang up before the worker's caches are freed, which takes a while.
            drop(named);
        });
        Self { unsent: Vec::new(), requests, answers }
    }

    pub fn request(&mut self, frame: FrameId, place: Place) {
        self.unsent.push((frame, place));
    }

    /// Sends the new requests and stores the answers so far, without waiting.
    pub fn exchange(&mut self, profile: &mut Profile) {
        if !self.unsent.is_empty() {
            // Without the thread, frames keep their offsets for names.
            let _ = self.requests.send(std::mem::take(&mut self.unsent));
        }
        self.answers.try_iter().for_each(|answers| store(answers, profile));
    }

    pub fn finish(mut self, profile: &mut Profile) {
        self.exchange(profile);
        drop(self.requests);
        self.answers.iter().for_each(|answers| store(answers, profile));
    }
}

fn store(answers: Answers, profile: &mut Profile) {
    for (frame, functions) in answers {
        let symbols = functions.iter().map(|function| Symbol {
            name: profile.strings.intern_str(&function.name),
            file: function.file.as_ref().map(|file| profile.strings.intern_str(file)),
            line: function.line,
        });
        let symbols = symbols.collect();
        profile.name_frame(frame, symbols);
    }
}

#[derive(Default)]
struct Worker {
    /// The most recently used is last. `None` marks a file that broke its parser.
    files: Vec<(FileKey, Option<FileNames>)>,
    kernel: KernelNames,
}

impl Worker {
    fn name(&mut self, place: &Place) -> Vec<Function> {
        let (file, offset) = match place {
            Place::Kernel(address) => return self.kernel.name(*address).into_iter().collect(),
            Place::File(file, offset) => (file, *offset),
        };
        let cached = self.files.iter().rposition(|(key, _)| *key == file.key);
        let cached = cached.map(|index| self.files.remove(index).1);
        // A damaged file must cost only its own names, even if it makes a parser panic.
        let attempt = panic::catch_unwind(AssertUnwindSafe(|| {
            let mut names = cached.unwrap_or_else(|| Some(FileNames::open(file)))?;
            Some((names.functions_at(file, offset), names))
        }));
        let (functions, names) = attempt.ok().flatten().unzip();
        if self.files.len() == MAX_OPEN_FILES {
            self.files.remove(0);
        }
        self.files.push((file.key, names));
        // Bytes that were rewritten in place describe another program.
        functions.filter(|_| file.is_unchanged()).unwrap_or_default()
    }
}
