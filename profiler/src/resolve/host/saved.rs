//! A host that writes the machine's answers into a folder, or gives them again from there.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use serde_json::Value;

use super::{Host, KernelNames, Live, TargetMemory, Witness};
use crate::capture::saved::Saved;
use crate::capture::snapshot::ProcessSnapshot;
use crate::capture::{CodeMapping, Container};
use crate::model::{Nanos, Pid};
use crate::system::root::Root;

/// The answers to each question, in the order in which it was asked.
type Answers = BTreeMap<String, Vec<Value>>;
/// Changes the bytes that a read of memory gives, by a seed.
type Scribble = fn(&mut [u8], u64);

#[derive(Clone, Debug)]
pub struct SavedHost {
    folder: PathBuf,
    is_saving: bool,
    answers: Arc<Mutex<Answers>>,
    /// How often each question has been asked in this replay.
    asked: Arc<Mutex<BTreeMap<String, usize>>>,
    /// A question that was never asked before goes to the machine, and is no error.
    is_lenient: bool,
    /// With its seed.
    pub scribble: Option<(Scribble, u64)>,
    /// The files to copy at the end, by their names in the folder. Copying at once would hold up the resolver.
    files: Arc<Mutex<BTreeMap<String, File>>>,
    /// The perf maps to copy at the end, each with its process's `/tmp`.
    perf_maps: Arc<Mutex<Vec<(String, Root)>>>,
}

impl SavedHost {
    pub fn saving_to(folder: &Path) -> Self {
        let (answers, asked, is_lenient, scribble, files, perf_maps) = Default::default();
        Self {
            folder: folder.into(),
            is_saving: true,
            answers,
            asked,
            is_lenient,
            scribble,
            files,
            perf_maps,
        }
    }

    /// Replays what has been saved from its start, for events that have been changed. The saved
    /// processes must have ended.
    pub fn again(&self) -> Self {
        Self { is_saving: false, is_lenient: true, asked: Arc::default(), ..self.clone() }
    }

    pub fn finish_saving(&self) {
        fs::write(
            self.folder.join("host.json"),
            serde_json::to_vec(&*self.answers.lock().unwrap()).unwrap(),
        )
        .unwrap();
        self.files.lock().unwrap().iter().for_each(|(name, file)| self.copy(file, name));
        for (name, tmp) in self.perf_maps.lock().unwrap().iter() {
            tmp.open(name.as_ref()).iter().for_each(|map| self.copy(map, name));
        }
    }

    pub fn replaying(folder: &Path) -> Self {
        let answers = serde_json::from_slice(&fs::read(folder.join("host.json")).unwrap()).unwrap();
        Self { is_saving: false, answers: Arc::new(Mutex::new(answers)), ..Self::saving_to(folder) }
    }

    /// A resolver that has changed since may ask more often, and then gets the last answer again.
    fn answer<T: Saved>(&self, question: String, ask: impl FnOnce() -> T) -> T {
        if self.is_saving {
            let answer = ask();
            self.answers.lock().unwrap().entry(question).or_default().push(answer.save());
            return answer;
        }
        let earlier = |answers: &Vec<Value>| {
            let mut asked = self.asked.lock().unwrap();
            let count = asked.entry(question.clone()).or_default();
            T::load(&answers[std::mem::replace(count, *count + 1).min(answers.len() - 1)])
        };
        let saved = self.answers.lock().unwrap().get(&question).map(earlier);
        assert!(saved.is_some() || self.is_lenient, "no answer was saved for {question}");
        saved.unwrap_or_else(ask)
    }

    fn copy(&self, mut file: &File, name: &str) {
        io::Seek::rewind(&mut file).unwrap();
        io::copy(&mut file, &mut File::create(self.folder.join(name)).unwrap()).unwrap();
    }

    fn file(&self, question: String, open: impl FnOnce() -> Option<File>) -> Option<File> {
        let name = self.answer(question, || {
            let (file, mut files) = (open()?, self.files.lock().unwrap());
            let name = files.len().to_string();
            files.insert(name.clone(), file);
            Some(name)
        })?;
        let kept = self.files.lock().unwrap().get(&name).map(File::try_clone);
        Some(kept.unwrap_or_else(|| File::open(self.folder.join(name))).unwrap())
    }
}

macro_rules! saved_answers {
    ($($method:ident($($argument:ident: $type:ty),*) -> $answer:ty;)*) => {$(
        fn $method(&self, $($argument: $type),*) -> $answer {
            let question = format!("{} {:?}", stringify!($method), ($($argument,)*));
            self.answer(question, || Live.$method($($argument),*))
        }
    )*};
}

impl Host for SavedHost {
    saved_answers! {
        now() -> Nanos;
        wall_clock() -> SystemTime;
        process(pid: Pid) -> Option<ProcessSnapshot>;
        live_threads(pid: Pid) -> Vec<Pid>;
        name(pid: Pid) -> Option<String>;
        age(pid: Pid) -> Option<Duration>;
        has_not_executed(pid: Pid) -> bool;
        innermost_id(tid: Pid) -> Option<u32>;
        command_line(pid: Pid) -> Option<String>;
        options(pid: Pid) -> Option<String>;
        container(pid: Pid) -> Option<Option<Container>>;
        is_still_blocked(tid: Pid, switches: u64) -> bool;
        most_kernel_frames() -> usize;
    }

    fn maps(&self, tid: Pid) -> Option<Vec<u8>> {
        self.answer(format!("maps {tid}"), || Live.maps(tid).map(Vec::into_boxed_slice))
            .map(Vec::from)
    }

    fn memory(&self, tid: Pid) -> Option<Box<dyn TargetMemory>> {
        let live = self.is_saving.then(|| Live.memory(tid)).flatten();
        let is_open = self.answer(format!("memory {tid}"), || live.is_some());
        is_open.then(|| Box::new(Memory { host: self.clone(), tid, live }) as _)
    }

    fn mapped_file(
        &self,
        mapping: &CodeMapping,
        path: &Path,
        witness: Witness,
    ) -> Option<(File, Root)> {
        let open = || Some(Live.mapped_file(mapping, path, witness)?.0);
        self.file(format!("file {} {}", mapping.device, mapping.inode), open).zip(Root::of_rprof())
    }

    fn vdso(&self) -> Option<File> {
        self.file("vdso".into(), || Live.vdso())
    }

    fn temporary_directory(&self, pid: Pid) -> Option<Root> {
        if !self.is_saving {
            return Root::of(Pid(std::process::id()))?.narrowed_to(&self.folder);
        }
        let (name, tmp) =
            (format!("perf-{}.map", Live.innermost_id(pid)?), Live.temporary_directory(pid)?);
        self.perf_maps.lock().unwrap().push((name, tmp.clone()));
        Some(tmp)
    }

    fn kernel_names(&self) -> Option<Box<dyn KernelNames>> {
        Some(Box::new(Names {
            host: self.clone(),
            live: self.is_saving.then(|| Live.kernel_names()).flatten(),
        }))
    }
}

struct Memory {
    host: SavedHost,
    tid: Pid,
    live: Option<Box<dyn TargetMemory>>,
}

impl TargetMemory for Memory {
    fn read(&self, address: u64, into: &mut [u8]) -> usize {
        let bytes =
            self.host.answer(format!("read {} {address:x} {}", self.tid, into.len()), || {
                let count = self.live.as_ref().map_or(0, |it| it.read(address, into));
                Box::<[u8]>::from(&into[..count])
            });
        into[..bytes.len()].copy_from_slice(&bytes);
        self.host
            .scribble
            .inspect(|(change, seed)| change(&mut into[..bytes.len()], seed ^ address));
        bytes.len()
    }
}

struct Names {
    host: SavedHost,
    live: Option<Box<dyn KernelNames>>,
}

impl KernelNames for Names {
    fn name(&self, address: u64) -> Option<String> {
        self.host.answer(format!("kernel {address:x}"), || self.live.as_ref()?.name(address))
    }
}
