//! A machine whose clock and processes a test sets by hand.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard, mpsc};
use std::time::Duration;

use object::{Object, ObjectSymbol};
use profiler_common::records::{SampleHeader, kind};
use profiler_common::threads::TaskName;
use profiler_common::unwind::{Outcome, register};

use crate::binary::elf::parse_elf;
use crate::capture::bpf::StackMaps;
use crate::capture::snapshot::{self, ProcessSnapshot};
use crate::capture::{Batch, CodeMapping, Event, EventKind, RawSample, StackCopy};
use crate::model::{Nanos, Pid};
use crate::resolve::host::{Host, TargetMemory, Witness};
use crate::resolve::{ProbeNews, Resolver};
use crate::system::root::Root;

/// Each event is resolved this long after it happened.
pub const DELAY: Nanos = Nanos::from_millis(25);

#[derive(Clone, Debug, Default)]
pub struct Process {
    pub started: Nanos,
    /// The lines of its `maps`.
    pub maps: Vec<String>,
    /// The only memory that can be read, and its address.
    pub memory: (u64, Vec<u8>),
}

#[derive(Debug, Default)]
pub struct Machine {
    pub now: Nanos,
    pub processes: BTreeMap<Pid, Process>,
    /// How often `maps` has been read.
    pub looks: usize,
}

#[derive(Debug, Default)]
struct Scripted(Mutex<Machine>);

impl Scripted {
    fn get(&self, pid: Pid) -> Option<Process> {
        self.0.lock().unwrap().processes.get(&pid).cloned()
    }
}

fn code_of(process: &Process) -> impl Iterator<Item = CodeMapping> {
    let lines = process.maps.iter().filter_map(|line| snapshot::any_mapping(line.as_bytes()));
    lines.filter_map(|(mapping, is_code)| is_code.then_some(mapping))
}

impl Host for Scripted {
    fn now(&self) -> Nanos {
        self.0.lock().unwrap().now
    }

    fn process(&self, pid: Pid) -> Option<ProcessSnapshot> {
        let mappings = code_of(&self.get(pid)?).collect();
        Some(ProcessSnapshot { pid, name: "app".into(), threads: vec![pid], mappings })
    }

    fn maps(&self, tid: Pid) -> Option<Vec<u8>> {
        self.0.lock().unwrap().looks += 1;
        Some(self.get(tid)?.maps.join("\n").into())
    }

    fn live_threads(&self, pid: Pid) -> Vec<Pid> {
        self.get(pid).map(|_| pid).into_iter().collect()
    }

    fn age(&self, pid: Pid) -> Option<Duration> {
        Some((self.now() - self.get(pid)?.started).into())
    }

    fn memory(&self, tid: Pid) -> Option<Box<dyn TargetMemory>> {
        Some(Box::new(self.get(tid)?))
    }

    fn mapped_file(&self, _: &CodeMapping, path: &Path, _: Witness) -> Option<(File, Root)> {
        File::open(path).ok().zip(Root::of_rprof())
    }
}

impl TargetMemory for Process {
    fn read(&self, address: u64, into: &mut [u8]) -> usize {
        let (start, bytes) = &self.memory;
        let mut rest = bytes.get(address.wrapping_sub(*start) as usize..).unwrap_or_default();
        std::io::Read::read(&mut rest, into).unwrap()
    }
}

/// A library with one function, which is the root of its stacks.
pub struct Library {
    pub bytes: Vec<u8>,
    /// The function's address, which is also its offset.
    pub function: u64,
    file: tempfile::TempPath,
}

impl Library {
    /// The offset and the size of its code. Its headers lie before that.
    pub const TEXT: u64 = 0x1_0000;

    pub fn with(name: &str) -> Self {
        let file = tempfile::NamedTempFile::new().unwrap().into_temp_path();
        let link = if cfg!(target_arch = "aarch64") { "x30" } else { "rip" };
        let source = format!(
            ".globl {name}; .type {name}, %function; {name}: .cfi_startproc; .cfi_undefined {link}
            .ascii \"{name:16}\"; .cfi_endproc; .size {name}, 16"
        );
        let build = "echo \"$0\" | gcc -shared -nostdlib -Wl,-z,separate-code,-z,max-page-size=65536 -xassembler - -o $1";
        assert!(
            Command::new("sh").args(["-c", build, &source]).arg(&file).status().unwrap().success()
        );
        let bytes = std::fs::read(&file).unwrap();
        let function = parse_elf(&bytes).unwrap().symbol_by_name(name).unwrap().address();
        assert_eq!(function, Self::TEXT);
        Self { bytes, function, file }
    }

    fn line(&self, start: u64, rights: &str, offset: u64) -> String {
        let inode = std::os::unix::fs::MetadataExt::ino(&self.file.metadata().unwrap());
        format!(
            "{start:x}-{:x} {rights} {offset:x} 00:01 {inode} {}",
            start + Self::TEXT,
            self.file.display()
        )
    }

    /// The line of `maps` for its code at `start`.
    pub fn code_at(&self, start: u64) -> String {
        self.line(start, "r-xp", self.function)
    }

    /// The line for its headers, if its code is at `start`.
    pub fn headers_before(&self, start: u64) -> String {
        self.line(start - Self::TEXT, "r--p", 0)
    }
}

pub fn anonymous_at(start: u64) -> String {
    format!("{start:x}-{:x} r-xp 0 00:00 0 ", start + Library::TEXT)
}

pub struct Script {
    host: Arc<Scripted>,
    pub resolver: Resolver,
    pub probes: mpsc::Sender<ProbeNews>,
    /// The time of the next event.
    pub time: Nanos,
    /// What the next sample has for its count of changes to mappings.
    pub map_changes: u32,
}

impl Script {
    pub fn new() -> Self {
        let (host, (probes, news), time) =
            (Arc::<Scripted>::default(), mpsc::channel(), Nanos::from_millis(1000));
        host.0.lock().unwrap().now = time;
        let mut resolver =
            super::resolver(host.clone(), StackMaps::without_kernel().unwrap(), news);
        resolver.begin_at(time);
        Self { host, resolver, probes, time, map_changes: 1 }
    }

    pub fn machine(&self) -> MutexGuard<'_, Machine> {
        self.host.0.lock().unwrap()
    }

    /// Starts a process before the recording.
    pub fn attach(&mut self, pid: Pid, process: Process) {
        self.machine().processes.insert(pid, process);
        self.resolver.add_running_process(self.host.process(pid).unwrap());
    }

    /// Changes what `/proc` lists, with no event.
    pub fn set_maps(&mut self, pid: Pid, maps: &[String]) {
        self.machine().processes.entry(pid).or_default().maps = maps.into();
    }

    /// Each event takes a millisecond.
    pub fn event(&mut self, kind: EventKind) {
        self.machine().now = self.time + DELAY;
        self.resolver.handle(&Batch::of(vec![Event { time: self.time, kind }], self.time));
        self.time += Nanos::from_millis(1);
    }

    pub fn mapped(&mut self, pid: Pid, line: &str) {
        self.event(EventKind::Mapped {
            pid,
            tid: pid,
            mapping: snapshot::any_mapping(line.as_bytes()).unwrap().0,
        });
    }

    /// A sample at `address`, of a process that then had so many mappings of code.
    pub fn sample(&mut self, pid: Pid, address: u64, mappings: u64) {
        let mut header = SampleHeader {
            kind: kind::SAMPLE,
            time: self.time.0,
            task: TaskName { pid: pid.0, tid: pid.0, ..TaskName::default() },
            user_frames: 1,
            outcome: Outcome::RuleNotInstalled as u32,
            code_pages: (mappings * Library::TEXT / rustix::param::page_size() as u64) as u32,
            map_changes: self.map_changes,
            ..SampleHeader::default()
        };
        header.cursor.interrupted_at(address);
        header.cursor.set(register::SP, Some(4096));
        let (addresses, stack, side_walk) =
            (vec![address], StackCopy::default(), Default::default());
        self.event(EventKind::Sample(
            RawSample { header, addresses, stack, side_walk, managed: Vec::new() }.into(),
        ));
    }

    /// The stack of each sample.
    pub fn stacks(self) -> Vec<String> {
        let profile = self.resolver.finish(None::<fn(_)>);
        super::folded(&profile, profile.chunks.iter().flat_map(|it| &it.samples).map(|it| it.stack))
    }
}
