//! Runs the kernel's walker on the host, on memory that was saved from a real interpreter.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use profiler_common::records::SampleHeader;
use profiler_common::walkers::Memory;
use profiler_common::walkers::python::Loops;
use zerocopy::IntoBytes;

use super::blocked::Copyable;
use super::*;
use crate::capture::{SideWalk, snapshot};
use crate::resolve::host::Live;
use crate::resolve::processes::{Family, Processes};

/// A thread prints its id and its own traceback, and stays where it is: in a method, below a
/// generator and a call from C. Another prints for it once it has stopped.
const SCRIPT: &str = "
import sys, threading, time, traceback
class Cart:
    def größe(self, depth):
        if depth:
            return list(map(self.größe, [depth - 1]))
        time.sleep(60)
def items():
    yield Cart().größe(3)
thread = threading.Thread(target=lambda: next(items()), daemon=True)
thread.start()
while True:
    frames = traceback.extract_stack(sys._current_frames()[thread.ident])
    if frames[-1].lineno == 7: break
time.sleep(0.1)
print(thread.ident, *(f'{it.name}:{it.lineno}' for it in reversed(frames)), flush=True)
time.sleep(60)
";

/// The readable parts of an address space, by their starts.
struct Saved(BTreeMap<u64, Vec<u8>>);

impl Saved {
    fn of(pid: Pid) -> Self {
        let memory = File::open(format!("/proc/{pid}/mem")).unwrap();
        let copy = |line: &str| {
            let (range, rights) = line.split_once(' ')?;
            let (start, end) = range.split_once('-').filter(|_| rights.starts_with('r'))?;
            let [start, end] = [start, end].map(|it| u64::from_str_radix(it, 16).unwrap());
            let mut bytes = vec![0; (end - start) as usize];
            memory.read_exact_at(&mut bytes, start).ok().map(|()| (start, bytes))
        };
        Self(
            fs::read_to_string(format!("/proc/{pid}/maps"))
                .unwrap()
                .lines()
                .filter_map(copy)
                .collect(),
        )
    }
}

impl Copyable for Saved {
    fn bytes_at(&self, address: u64, count: usize) -> Box<[u8]> {
        let byte = |address: u64| {
            let (start, bytes) = self.0.range(..=address).next_back()?;
            bytes.get((address - start) as usize).copied()
        };
        (0..count as u64).map_while(|at| byte(address.checked_add(at)?)).collect()
    }
}

impl Memory for Saved {
    fn read(&mut self, address: u64, into: &mut [u64]) -> bool {
        let (bytes, into) = (self.bytes_at(address, size_of_val(into)), into.as_mut_bytes());
        into[..bytes.len()].copy_from_slice(&bytes);
        bytes.len() == into.len()
    }
}

impl Loops for Saved {}

struct Stopped {
    memory: Saved,
    interpreter: Interpreter,
    thread_pointer: u64,
    /// The thread's own traceback, as `name:line` for each frame, innermost first.
    traceback: Vec<String>,
}

impl Stopped {
    fn of(python: &Path) -> Self {
        let mut child = Command::new(python)
            .args(["-Xutf8", "-c", SCRIPT])
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let (pid, printed) =
            (Pid(child.id()), BufReader::new(child.stdout.take().unwrap()).lines().next());
        let (memory, mut processes) =
            (Saved::of(pid), Processes::new(Arc::new(Live), Family::Adopted, false));
        processes.adopt(snapshot::process(pid).unwrap(), Nanos(0));
        child.kill().and_then(|()| child.wait()).unwrap();

        let interpreter = processes.get(pid).unwrap().space.mappings().iter().find_map(|mapping| {
            PythonFile::of(mapping.file.as_ref()?.image()?)?.interpreter_in(mapping)
        });
        let mut words = Vec::from_iter(printed.unwrap().unwrap().split(' ').map(String::from));
        let thread_pointer = words.remove(0).parse().unwrap();
        Self { memory, interpreter: interpreter.unwrap(), thread_pointer, traceback: words }
    }

    fn walk(&mut self) -> SideWalk {
        let header =
            SampleHeader { thread_pointer: self.thread_pointer, ..SampleHeader::default() };
        blocked::walk(
            &mut self.memory,
            &self.interpreter,
            &header,
            &mut ThreadStates::default(),
            Nanos(1),
        )
    }

    /// Names a walk's frames without their classes, which names lack before 3.11.
    fn frames(&self, walk: &SideWalk) -> Vec<String> {
        let frames = walk.words.iter().filter(|(word, _)| word & word::ANCHOR == 0);
        let name = |(word, code): &(u64, Option<Arc<Code>>)| {
            let line = code::source_line(
                code.as_ref()?,
                &self.interpreter.layout,
                word & word::NO_POSITION,
            )?;
            Some(format!("{}:{}", line.name.rsplit('.').next()?, line.line))
        };
        frames.map(|it| name(it).unwrap_or_else(|| UNKNOWN.into())).collect()
    }
}

/// Lists Debian's Python, and those from conda-forge that `cargo xtask test` has installed.
fn pythons() -> impl Iterator<Item = PathBuf> {
    let folder = std::env::var_os("RPROF_TEST_RUNTIMES").map(PathBuf::from).unwrap_or_default();
    let others = ["8", "9", "10", "11", "12", "13", "13t", "14", "14t"]
        .into_iter()
        .map(move |minor| folder.join(format!("python-3.{minor}/bin/python3")));
    others.filter(|it| it.exists()).chain(["/usr/bin/python3".into()])
}

#[test]
fn the_walk_of_saved_memory_is_the_threads_own_traceback() {
    for python in pythons() {
        let mut stopped = Stopped::of(&python);
        let walk = stopped.walk();
        assert_eq!(stopped.frames(&walk), stopped.traceback, "{}", python.display());
        assert_eq!(walk.outcome, Outcome::Whole as u32);
    }
}

#[test]
fn a_thread_that_is_not_pythons_has_no_frames() {
    let mut stopped = Stopped::of("/usr/bin/python3".as_ref());
    stopped.thread_pointer += 1 << 20;
    assert!(stopped.walk().words.is_empty());
}

#[test]
fn memory_that_has_gone_shortens_a_walk_and_never_changes_a_name() {
    let mut stopped = Stopped::of("/usr/bin/python3".as_ref());
    let mut shortened = 0;
    for start in Vec::from_iter(stopped.memory.0.keys().copied()) {
        let gone = stopped.memory.0.remove(&start).unwrap();
        let walk = stopped.walk();
        let frames = stopped.frames(&walk);
        for (found, true_frame) in frames.iter().zip(&stopped.traceback) {
            let lacks_line = found
                .strip_suffix('0')
                .is_some_and(|name| name.ends_with(':') && true_frame.starts_with(name));
            assert!(found == true_frame || found == UNKNOWN || lacks_line, "{frames:?}");
        }
        shortened += usize::from(frames.len() < stopped.traceback.len());
        stopped.memory.0.insert(start, gone);
    }
    assert!(shortened > 0);
}
