//! Names generated code from each process's perf map.
//!
//! Most runtimes append to theirs before new code runs. The JVM writes all of its own at once, when
//! it is asked to or exits, so its frames are kept by address and named by the nearest dump.

use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use rustc_hash::FxHashMap;
use rustix::fs::{SeekFrom, seek};

use super::Notices;
use super::perf_map::{PerfMap, parse_name, without_return_type};
use crate::capture::{now, snapshot};
use crate::credentials::act_as;
use crate::model::{
    ANONYMOUS_CODE, CodeKind, FileOffset, Frame, FrameId, Module, Nanos, Pid, Profile, Symbol,
};
use crate::resolve::files::Root;
use crate::resolve::processes::Process;

const REOPEN_INTERVAL: Nanos = Nanos::from_millis(500);
/// A dump that is younger than this may be unfinished.
const DUMP_TIME: Duration = Duration::from_millis(50);
/// At a time, and of a whole dump.
const MOST_READ: u64 = 64 << 20;
/// The frames of each dump are kept apart by its number, above their addresses.
const ADDRESS_BITS: u32 = 48;

const NO_DUMP: &str = "has unnamed methods: run `jcmd PID Compiler.perfmap` before the recording \
    ends, or start it with -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit";

const NO_DUMP_YET: &str = "has unnamed methods: run `jcmd PID Compiler.perfmap` every few minutes";

pub struct Jits {
    /// Frames are sent away before a dump at exit could name them.
    is_endless: bool,
    by_pid: FxHashMap<Pid, Jit>,
    batch: u64,
}

pub struct Jit {
    subject: String,
    module: Module,
    /// Its `/tmp`.
    root: Option<Root>,
    /// An older map is that of an earlier process with the same pid.
    started: SystemTime,
    file: Option<File>,
    opened_at: Option<Nanos>,
    read_in_batch: Option<u64>,
    map: PerfMap,
    dumps: Option<Dumps>,
    /// A frame pointer in its generated code is any old number.
    pub lacks_frame_pointers: bool,
}

#[derive(Default)]
struct Dumps {
    count: u64,
    last: Option<SystemTime>,
    /// The addresses sampled since then, each with when it first was.
    sampled: FxHashMap<u64, SystemTime>,
}

impl Jits {
    pub fn new(is_endless: bool) -> Self {
        Self { is_endless, by_pid: FxHashMap::default(), batch: 0 }
    }

    /// With its map as it was when the batch was read, or later.
    pub fn of(&mut self, pid: Pid, process: &Process, notices: &mut Notices) -> &mut Jit {
        let jit = self
            .by_pid
            .entry(pid)
            .or_insert_with(|| Jit::new(pid, process, self.is_endless, notices));
        if jit.dumps.is_none() && jit.read_in_batch.replace(self.batch) != Some(self.batch) {
            jit.read_additions();
        }
        jit
    }

    /// Before each batch.
    pub fn look_for_dumps(&mut self, profile: &mut Profile) {
        self.batch += 1;
        self.by_pid.values_mut().for_each(|jit| _ = jit.read_dump(DUMP_TIME, profile));
    }

    pub fn end(&mut self, pid: Pid, profile: &mut Profile, notices: &mut Notices) {
        let advice = self.advice();
        self.by_pid.remove(&pid).into_iter().for_each(|jit| jit.end(profile, notices, advice));
    }

    pub fn end_all(&mut self, profile: &mut Profile, notices: &mut Notices) {
        let advice = self.advice();
        self.by_pid.drain().for_each(|(_, jit)| jit.end(profile, notices, advice));
    }

    fn advice(&self) -> &'static str {
        if self.is_endless { NO_DUMP_YET } else { NO_DUMP }
    }
}

impl Jit {
    fn new(pid: Pid, process: &Process, is_endless: bool, notices: &mut Notices) -> Self {
        let maps = |start: &str| {
            let names =
                process.space.mappings().iter().filter_map(|it| it.file.as_ref()?.path.file_name());
            names.into_iter().any(|name| name.as_encoded_bytes().starts_with(start.as_bytes()))
        };
        let number = snapshot::innermost_number(pid).map_or(pid.0, |it| it.0);
        let age = snapshot::age(pid).unwrap_or_default() + Duration::from_millis(50);
        let mut jit = Self {
            subject: format!("{} (pid {pid})", process.name),
            module: Module {
                fingerprint: now().0,
                ..Module::named(&format!("/tmp/perf-{number}.map"))
            },
            root: Root::of(pid).and_then(|root| root.narrowed_to("/tmp".as_ref())),
            started: SystemTime::now().checked_sub(age).unwrap_or(SystemTime::UNIX_EPOCH),
            file: None,
            opened_at: None,
            read_in_batch: None,
            map: PerfMap::default(),
            dumps: maps("libjvm.so").then(Dumps::default),
            lacks_frame_pointers: false,
        };
        let options = Options::of(pid);
        let has_map = jit.open().is_some();
        let mut tell = |text| notices.tell(|| jit.subject.clone(), text);
        if jit.dumps.is_some() {
            if options.lack("-XX:+PreserveFramePointer") {
                tell(
                    "has its stacks cut at compiled code: start it with -XX:+PreserveFramePointer",
                );
                jit.lacks_frame_pointers = !options.may_be_in_files();
            }
            if !has_map && is_endless {
                tell(NO_DUMP_YET);
            } else if !has_map && options.lack("-XX:+DumpPerfMapAtExit") {
                tell(NO_DUMP);
            }
        } else if maps("node") || maps("libnode.so") {
            if !has_map && jit.root.is_some() {
                tell(
                    "has unnamed functions: start it with --perf-basic-prof --interpreted-frames-native-stack",
                );
            } else if options.lack("--interpreted-frames-native-stack") {
                tell(
                    "names only its compiled functions: start it with --interpreted-frames-native-stack",
                );
            }
        }
        jit
    }

    fn open(&mut self) -> Option<&mut File> {
        self.file.take_if(|file| file.metadata().is_ok_and(|it| it.nlink() == 0));
        if self.file.is_none() && self.opened_at.is_none_or(|last| now() - last > REOPEN_INTERVAL) {
            self.opened_at = Some(now());
            let (root, path) = (self.root.as_ref()?, PathBuf::from(self.module.file_name()));
            // Anyone can put a file in /tmp.
            let is_its_own = |file: &File| {
                file.metadata().is_ok_and(|it| {
                    (it.uid() == 0
                        || root.owner.as_ref().is_some_and(|owner| owner.uid == it.uid()))
                        && it.modified().is_ok_and(|time| time >= self.started)
                })
            };
            self.file =
                act_as(root.owner.as_ref(), || Ok(root.open(&path))).ok()?.filter(is_its_own);
        }
        self.file.as_mut()
    }

    fn read_additions(&mut self) -> Option<()> {
        let file = self.open()?;
        let is_rewritten = file.metadata().ok()?.len() < file.stream_position().ok()?;
        if is_rewritten {
            file.rewind().ok()?;
        }
        let is_new = file.stream_position().ok()? == 0;
        let bytes = read_next_data(file).unwrap_or_default();
        if is_new {
            self.map = PerfMap::default();
        }
        self.map.extend(&bytes);
        Some(())
    }

    fn read_dump(&mut self, least_age: Duration, profile: &mut Profile) -> Option<()> {
        let last = self.dumps.as_ref()?.last;
        let file = self.open()?;
        let written = file.metadata().ok()?.modified().ok().filter(|&time| Some(time) != last)?;
        (written.elapsed().unwrap_or(least_age) >= least_age).then(|| file.rewind().ok())??;
        let older = std::mem::take(&mut self.map);
        self.read_additions();

        let dumps = self.dumps.as_mut()?;
        let next = Dumps { count: dumps.count + 1, last: Some(written), ..Dumps::default() };
        let Dumps { count, sampled, .. } = std::mem::replace(dumps, next);
        let distance =
            |a: SystemTime, b: SystemTime| a.duration_since(b).unwrap_or_else(|it| it.duration());
        let module = profile.modules.intern(self.module.clone());
        for (address, time) in sampled {
            let is_nearer = last.is_none_or(|last| distance(written, time) < distance(last, time));
            let offset = FileOffset(count << ADDRESS_BITS | address);
            if let Some(frame) = profile.frames.get(&Frame::Native { module, offset })
                && (is_nearer || older.name_at(address).is_none())
            {
                name_method(frame, self.map.name_at(address), profile);
            }
        }
        Some(())
    }

    pub fn frame(&mut self, address: u64, profile: &mut Profile) -> FrameId {
        if let Some(dumps) = &mut self.dumps {
            let module = profile.modules.get(&self.module);
            let module = module.unwrap_or_else(|| profile.modules.intern(self.module.clone()));
            let offset = FileOffset(dumps.count << ADDRESS_BITS | address);
            let known = profile.frames.len();
            let frame = profile.frames.intern(Frame::Native { module, offset });
            if profile.frames.len() > known {
                dumps.sampled.entry(address).or_insert_with(SystemTime::now);
                name_method(frame, self.map.name_at(address), profile);
            }
            return frame;
        }
        let Some(function) = self.map.name_at(address).map(parse_name) else {
            return profile.generated_frame(ANONYMOUS_CODE);
        };
        let symbol = Symbol {
            name: profile.strings.intern_str(&function.name),
            file: function.place.map(|(file, _)| profile.strings.intern_str(file)),
            line: function.place.map_or(0, |(_, line)| line),
            aliases: None,
        };
        let module = function.place.map(|(file, _)| profile.modules.intern(Module::named(file)));
        profile.frames.intern(Frame::Named { symbol, kind: CodeKind::Jit, module })
    }

    fn end(mut self, profile: &mut Profile, notices: &mut Notices, advice: &'static str) {
        self.opened_at = None;
        self.read_dump(Duration::ZERO, profile);
        let is_unnamed = |&address: &u64| self.map.name_at(address).is_none();
        if self.dumps.as_ref().is_some_and(|dumps| dumps.sampled.keys().any(is_unnamed)) {
            notices.tell(|| self.subject, advice);
        }
    }
}

/// A hole costs its maker nothing, and could take hours to read.
fn read_next_data(file: &mut File) -> io::Result<Vec<u8>> {
    let position = file.stream_position()?;
    let start = seek(&*file, SeekFrom::Data(position))?;
    let end = seek(&*file, SeekFrom::Hole(start))?;
    seek(&*file, SeekFrom::Start(start))?;
    let mut bytes = Vec::new();
    file.take(MOST_READ.min(end.saturating_sub(start))).read_to_end(&mut bytes).map(|_| bytes)
}

fn name_method(frame: FrameId, entry: Option<&str>, profile: &mut Profile) {
    if let Some(entry) = entry {
        let name = profile.strings.intern_str(without_return_type(entry));
        profile.name_frame(frame, [Symbol::without_line(name)].into());
    }
}

/// A process's arguments and environment. `None` once it has gone.
struct Options(Option<String>);

impl Options {
    fn of(pid: Pid) -> Self {
        let read = |name| fs::read(format!("/proc/{pid}/{name}")).ok();
        let both = read("cmdline").filter(|it| !it.is_empty()).zip(read("environ"));
        Self(both.map(|(arguments, variables)| {
            String::from_utf8_lossy(&[arguments, variables].concat()).into()
        }))
    }

    fn lack(&self, option: &str) -> bool {
        self.0.as_ref().is_some_and(|all| !all.contains(option))
    }

    /// A program that embeds the JVM has its own way to give them.
    fn may_be_in_files(&self) -> bool {
        let all = self.0.as_deref().unwrap_or_default();
        !all.split('\0').next().unwrap_or_default().ends_with("java")
            || ["\0@", "=@", " @", "-XX:Flags=", "-XX:VMOptionsFile="]
                .iter()
                .any(|it| all.contains(it))
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::FileExt;

    use super::*;

    #[test]
    fn the_holes_of_a_sparse_map_are_not_read() {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all_at(b"10 8 first\n", 0).unwrap();
        file.write_all_at(b"\n20 8 second\n", 1 << 38).unwrap();
        file.set_len(1 << 39).unwrap();
        let mut map = PerfMap::default();
        (0..2).for_each(|_| map.extend(&read_next_data(&mut file).unwrap()));
        assert_eq!([0x10, 0x20].map(|it| map.name_at(it)), [Some("first"), Some("second")]);
        assert!(read_next_data(&mut file).is_err());
    }
}
