//! A host that writes the machine's answers into a folder, or gives them again from there.

use std::collections::{BTreeMap, VecDeque};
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
type Answers = BTreeMap<String, VecDeque<Value>>;

#[derive(Clone, Debug)]
pub struct SavedHost {
    folder: PathBuf,
    is_saving: bool,
    answers: Arc<Mutex<Answers>>,
    /// The perf maps to copy at the end, each with its process's `/tmp`.
    perf_maps: Arc<Mutex<Vec<(String, Root)>>>,
}

impl SavedHost {
    pub fn saving_to(folder: &Path) -> Self {
        let (answers, perf_maps) = Default::default();
        Self { folder: folder.into(), is_saving: true, answers, perf_maps }
    }

    pub fn finish_saving(&self) {
        fs::write(
            self.folder.join("host.json"),
            serde_json::to_vec(&*self.answers.lock().unwrap()).unwrap(),
        )
        .unwrap();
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
            self.answers.lock().unwrap().entry(question).or_default().push_back(answer.save());
            return answer;
        }
        let mut all = self.answers.lock().unwrap();
        let answers =
            all.get_mut(&question).unwrap_or_else(|| panic!("no answer was saved for {question}"));
        let answer = T::load(&answers[0]);
        answers.drain(..usize::from(answers.len() > 1));
        answer
    }

    fn copy(&self, mut file: &File, name: &str) {
        io::copy(&mut file, &mut File::create(self.folder.join(name)).unwrap()).unwrap();
    }

    fn file(&self, question: String, open: impl FnOnce() -> Option<File>) -> Option<File> {
        let name = self.answer(question, || {
            let (mut file, name) =
                (open()?, fs::read_dir(&self.folder).unwrap().count().to_string());
            io::Seek::rewind(&mut file).unwrap();
            self.copy(&file, &name);
            Some(name)
        })?;
        Some(File::open(self.folder.join(name)).unwrap())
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
                let count = self.live.as_ref().unwrap().read(address, into);
                Box::<[u8]>::from(&into[..count])
            });
        into[..bytes.len()].copy_from_slice(&bytes);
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
