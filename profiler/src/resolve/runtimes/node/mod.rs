//! Finds V8 in processes. One that cannot be read from outside is left to Node's flags.

mod flags;
mod v8;

use std::sync::Arc;

use profiler_common::arch::IS_ARM;
use profiler_common::records::{ManagedFrame, SampleHeader, managed};
use profiler_common::unwind::{Cursor, Rule, StackMemory};
use profiler_common::walkers;
use rustc_hash::FxHashMap;
use tracing::debug;

use self::flags::FlaggedNodes;
use self::v8::{Layout, V8};
use super::target::Target;
use super::{Runtime, Setup};
use crate::binary::rules::has_v8;
use crate::binary::{CodeFile, FileKey};
use crate::capture::bpf::ProcessMap;
use crate::model::{FrameId, Nanos, Pid, Profile};
use crate::resolve::address_space::Mapping;
use crate::resolve::host::Host;
use crate::resolve::processes::Process;
use crate::resolve::unwind::{UserFrame, UserStack};

const MAX_REMEMBERED_FILES: usize = 1 << 14;

#[derive(Clone)]
enum InFile {
    Nothing,
    Unknown,
    Known(Arc<Layout>),
}

struct Nodes {
    host: Arc<dyn Host>,
    kernel: ProcessMap<walkers::v8::Layout>,
    files: FxHashMap<FileKey, InFile>,
    /// Each V8, and since when the kernel has known it. Or else why it cannot be read.
    by_pid: FxHashMap<Pid, Result<(V8, Nanos), &'static str>>,
    flagged: FlaggedNodes,
}

pub(super) fn start(setup: &mut Setup) -> Box<dyn Runtime> {
    let (files, by_pid) = Default::default();
    let (host, kernel) = (Arc::clone(&setup.host), setup.maps.take("WALK_V8"));
    Box::new(Nodes { flagged: FlaggedNodes::new(Arc::clone(&host)), host, kernel, files, by_pid })
}

impl Nodes {
    fn v8(&mut self, pid: Pid) -> Option<&mut V8> {
        Some(&mut self.by_pid.get_mut(&pid)?.as_mut().ok()?.0)
    }

    fn examine(&mut self, pid: Pid, file: &CodeFile) {
        if self.by_pid.contains_key(&pid) {
            return;
        } else if self.files.len() >= MAX_REMEMBERED_FILES {
            self.files.clear();
        }
        let found = self.files.entry(file.key).or_insert_with(|| {
            match file.image().filter(|it| has_v8(it)) {
                Some(image) => {
                    Layout::of(image).map_or(InFile::Unknown, |it| InFile::Known(it.into()))
                }
                None => InFile::Nothing,
            }
        });
        let v8 = match found.clone() {
            InFile::Nothing => return,
            _ if IS_ARM => Err("is not read: that needs x86-64"),
            InFile::Unknown => Err("is not read: rprof reads Node 20, 22 and 24"),
            InFile::Known(layout) => match self.host.memory(pid) {
                None => return,
                Some(_) if !self.kernel.insert(pid, layout.walk) && !self.kernel.is_absent() => {
                    Err("is not read: rprof reads 4,096 at a time")
                }
                Some(memory) => Ok((V8::new(layout, Target::new(memory)), self.host.now())),
            },
        };
        debug!("pid {pid} runs V8, from {}", file.path.display());
        self.by_pid.insert(pid, v8);
    }
}

impl Runtime for Nodes {
    fn notice_mapping(&mut self, pid: Pid, mapping: &Mapping) {
        let name = mapping.file.as_ref().and_then(|file| file.path.file_name()).unwrap_or_default();
        let is_node =
            [&b"node"[..], b"libnode"].iter().any(|it| name.as_encoded_bytes().starts_with(it));
        mapping.file.iter().filter(|_| is_node).for_each(|file| self.examine(pid, file));
    }

    /// Its frames are found by their frame pointers, whatever a jitdump says.
    fn rule_at(&mut self, pid: Pid, _: u64, _: Nanos) -> Option<Rule> {
        self.v8(pid).map(|_| Rule::FRAME_POINTER)
    }

    fn describe_frame(
        &mut self,
        pid: Pid,
        frame: &UserFrame,
        cursor: &Cursor,
        stack: &mut dyn StackMemory,
    ) -> Option<ManagedFrame> {
        // A program of any name may have V8 built in.
        frame.file.iter().for_each(|file| self.examine(pid, file));
        self.v8(pid)?.describe(cursor, stack)
    }

    fn notice_stack(&mut self, process: &Process, sample: &SampleHeader, stack: &mut UserStack) {
        let Some(v8) = self.by_pid.get_mut(&process.pid) else { return };
        // V8 keeps frame pointers in its built-in functions and in all that it generates.
        stack.frames.iter_mut().for_each(|it| it.is_guessed = false);
        match v8 {
            Ok((v8, _)) => v8.notice_stack(&process.space, sample, stack),
            Err(why) if stack.first_generated().is_some() => {
                self.flagged.tell_what_it_lacks(process, why)
            }
            Err(_) => {}
        }
    }

    fn name_managed(
        &mut self,
        sample: &SampleHeader,
        frame: (&UserFrame, bool),
        profile: &mut Profile,
        into: &mut Vec<FrameId>,
    ) -> bool {
        let is_script = frame.0.managed.is_some_and(|it| managed::is_script(it.kind));
        let v8 = self.v8(Pid(sample.task.pid)).filter(|_| is_script);
        v8.map(|it| it.name(frame, profile, into)).is_some()
    }

    fn generated_frame(
        &mut self,
        process: &Process,
        address: u64,
        profile: &mut Profile,
    ) -> Option<FrameId> {
        self.v8(process.pid)?.generated_frame(address, profile)
    }

    fn was_unknown_at(&self, pid: Pid, time: Nanos) -> bool {
        self.by_pid.get(&pid).is_some_and(|it| it.as_ref().is_ok_and(|it| time < it.1))
    }

    fn begin_batch(&mut self, _: &mut Profile) {
        self.by_pid.values_mut().flatten().for_each(|it| it.0.begin_batch());
    }

    fn forget_frames(&mut self) {
        self.by_pid.values_mut().flatten().for_each(|it| it.0.forget_frames());
    }

    fn end_process(&mut self, pid: Pid, _: &mut Profile) {
        if self.by_pid.remove(&pid).is_some() {
            self.kernel.remove(pid);
            self.flagged.end_process(pid);
        }
    }
}
