//! Frames that are in no file: those of interpreters, and of code that is compiled as it runs.
//!
//! Each runtime is a folder that implements [`Runtime`], and a line in [`ALL`]. The rest of the
//! resolver talks only to [`Runtimes`], which tells every one of them of forks, execs and exits.

mod code_ranges;
mod exports;
pub mod jitdump;
mod jvm;
mod looks;
mod node;
pub mod perf_map;
mod perl;
mod php;
mod python;
mod ruby;
mod script;
mod switches;
mod target;

use std::sync::Arc;

use profiler_common::records::{
    MAX_INTERPRETER_FRAMES, MAX_USER_FRAMES, ManagedFrame, SampleHeader,
};
use profiler_common::threads::TaskName;
use profiler_common::unwind::{Cursor, Rule, StackMemory};
use rustc_hash::FxHashSet;
use tracing::warn;

use super::address_space::Mapping;
use super::host::Host;
use super::processes::Process;
use super::tracks::NamedBy;
use super::unwind::{UserFrame, UserStack};
use crate::capture::RawSample;
use crate::capture::bpf::WalkerMaps;
use crate::model::{ANONYMOUS_CODE, FrameId, Nanos, Pid, Profile, Truncation};

type Start = fn(&mut Setup) -> Box<dyn Runtime>;

/// Where several could name a frame, the first does. The last three serve any process.
const ALL: [Start; 9] = [
    python::start,
    script::start::<ruby::Ruby>,
    script::start::<php::Php>,
    script::start::<perl::Perl>,
    jvm::start,
    node::start,
    jitdump::start,
    perf_map::start,
    switches::start,
];

struct Setup {
    host: Arc<dyn Host>,
    maps: WalkerMaps,
    /// Frames are sent away before anything that a process writes at its exit could name them.
    chunks_are_final: bool,
}

/// One kind of runtime, in all the processes that have it.
trait Runtime: Send {
    /// A process has mapped some code. Reading the file is too slow here, so go by its name.
    fn notice_mapping(&mut self, _pid: Pid, _mapping: &Mapping) {}

    /// User space is about to walk on where the kernel stopped, and then to give it the mappings.
    fn prepare_walk(&mut self, _process: &Process) {}

    /// Takes a step of that walk, if the cursor is in the runtime's own code.
    fn leave_frame(&mut self, _: Pid, _: &mut Cursor, _: &mut dyn StackMemory) -> Option<Left> {
        None
    }

    /// The rule for generated code, if the runtime knows one.
    fn rule_at(&mut self, _pid: Pid, _address: u64, _time: Nanos) -> Option<Rule> {
        None
    }

    /// The one rule for all the generated code of a process, if that keeps no frame pointer.
    fn rule_for_all_generated(&self, _pid: Pid) -> Option<Rule> {
        None
    }

    /// Where that rule has led to no code, the frame may have been a stub's. This one leaves the rest of it.
    fn rule_for_rest_of_stub(&self, _pid: Pid) -> Option<Rule> {
        None
    }

    fn has_side_walk(&self, _pid: Pid) -> bool {
        false
    }

    /// Looks into a frame that this walk is about to leave by its frame pointer.
    fn describe_frame(
        &mut self,
        _: Pid,
        _: &UserFrame,
        _: &Cursor,
        _: &mut dyn StackMemory,
    ) -> Option<ManagedFrame> {
        None
    }

    /// Appends what a managed frame stands for, outermost first. It comes with whether it is the
    /// innermost frame. Returns false if it is another runtime's.
    fn name_managed(
        &mut self,
        _sample: &SampleHeader,
        _frame: (&UserFrame, bool),
        _profile: &mut Profile,
        _into: &mut Vec<FrameId>,
    ) -> bool {
        false
    }

    /// Sees each native stack first. The runtime may find itself there, cut off frames that are
    /// wrong, or vouch for steps that were guessed.
    fn notice_stack(&mut self, _process: &Process, _sample: &SampleHeader, _stack: &mut UserStack) {
    }

    fn fork(&mut self, _parent: Pid, _child: Pid) {}

    /// The process has gone, or has become another program.
    fn end_process(&mut self, pid: Pid, profile: &mut Profile);

    /// Events were lost, so nothing that was learnt from mappings can be trusted.
    fn forget_mappings(&mut self) {}

    /// The profile has been renumbered, so no [`FrameId`] is valid any more.
    fn forget_frames(&mut self) {}

    /// A batch begins. All its events happened before this call.
    fn begin_batch(&mut self, _profile: &mut Profile) {}

    /// The recording has ended.
    fn finish(&mut self, _profile: &mut Profile) {}

    /// Returns the frames of the sample's side walk, or `None` if the process lacks this runtime.
    fn interpreted_frames(
        &mut self,
        _sample: &RawSample,
        _native: &UserStack,
        _profile: &mut Profile,
    ) -> Option<Interpreted> {
        None
    }

    /// The frame of an address in generated code. `None` leaves that to the runtimes after it.
    fn generated_frame(
        &mut self,
        _process: &Process,
        _address: u64,
        _profile: &mut Profile,
    ) -> Option<FrameId> {
        None
    }

    /// Returns the runtime's name for a sampled thread. It need only say so now and then.
    fn thread_name(
        &mut self,
        _process: &Process,
        _task: &TaskName,
        _time: Nanos,
    ) -> Option<(String, NamedBy)> {
        None
    }

    /// Whether the process has this runtime, but the kernel's walker did not know it at `time`.
    fn was_unknown_at(&self, _pid: Pid, _time: Nanos) -> bool {
        false
    }
}

/// A frame that a runtime has tried to step out of.
pub struct Left {
    pub frame: ManagedFrame,
    pub address: u64,
    /// `None` if it found no caller.
    pub may_lack_callers: Option<bool>,
}

#[derive(Default)]
pub struct Interpreted {
    /// The runs of interpreted frames, outermost first.
    pub runs: Vec<Run>,
    /// Why the runs stop short of the root, if they do.
    pub cut: Option<Truncation>,
    /// The native stack is cut, but the runs reach the root. A frame among them says what is missing.
    pub bridges_cut: bool,
}

/// The frames that one call of an interpreter's evaluation loop runs.
pub struct Run {
    /// The depth of that call in the native stack, unless the stack is cut short of it.
    pub native_frame: Option<usize>,
    /// The frames begin with one for that call. Otherwise they come after its native frame.
    pub replaces_it: bool,
    /// The frames, outermost first.
    pub frames: Vec<FrameId>,
}

pub struct Runtimes(Vec<Box<dyn Runtime>>);

impl Runtimes {
    pub fn new(host: Arc<dyn Host>, maps: WalkerMaps, chunks_are_final: bool) -> Self {
        // Only a perf map can be read without its process.
        let starts = if host.has_processes() { &ALL[..] } else { &[perf_map::start as Start] };
        let mut setup = Setup { host, maps, chunks_are_final };
        Self(starts.iter().map(|start| start(&mut setup)).collect())
    }

    pub fn notice_mapping(&mut self, pid: Pid, mapping: &Mapping) {
        self.0.iter_mut().for_each(|it| it.notice_mapping(pid, mapping));
    }

    pub fn prepare_walk(&mut self, process: &Process) {
        self.0.iter_mut().for_each(|it| it.prepare_walk(process));
    }

    pub fn leave_frame(
        &mut self,
        pid: Pid,
        cursor: &mut Cursor,
        stack: &mut dyn StackMemory,
    ) -> Option<Left> {
        self.0.iter_mut().find_map(|it| it.leave_frame(pid, cursor, stack))
    }

    pub fn rule_at(&mut self, pid: Pid, address: u64, time: Nanos) -> Option<Rule> {
        self.0.iter_mut().find_map(|it| it.rule_at(pid, address, time))
    }

    pub fn rule_for_all_generated(&self, pid: Pid) -> Option<Rule> {
        self.0.iter().find_map(|it| it.rule_for_all_generated(pid))
    }

    pub fn rule_for_rest_of_stub(&self, pid: Pid) -> Option<Rule> {
        self.0.iter().find_map(|it| it.rule_for_rest_of_stub(pid))
    }

    /// The most native frames that a walk takes.
    pub fn most_frames(&self, pid: Pid) -> usize {
        if self.0.iter().any(|it| it.has_side_walk(pid)) {
            MAX_INTERPRETER_FRAMES
        } else {
            MAX_USER_FRAMES
        }
    }

    pub fn describe_frame(
        &mut self,
        pid: Pid,
        frame: &UserFrame,
        cursor: &Cursor,
        stack: &mut dyn StackMemory,
    ) -> Option<ManagedFrame> {
        self.0.iter_mut().find_map(|it| it.describe_frame(pid, frame, cursor, stack))
    }

    pub fn name_managed(
        &mut self,
        sample: &SampleHeader,
        frame: (&UserFrame, bool),
        profile: &mut Profile,
        into: &mut Vec<FrameId>,
    ) {
        if !self.0.iter_mut().any(|it| it.name_managed(sample, frame, profile, into)) {
            into.push(profile.generated_frame(ANONYMOUS_CODE));
        }
    }

    pub fn notice_stack(
        &mut self,
        process: &Process,
        sample: &SampleHeader,
        stack: &mut UserStack,
    ) {
        self.0.iter_mut().for_each(|it| it.notice_stack(process, sample, stack));
    }

    pub fn fork(&mut self, parent: Pid, child: Pid) {
        self.0.iter_mut().for_each(|it| it.fork(parent, child));
    }

    pub fn end_process(&mut self, pid: Pid, profile: &mut Profile) {
        self.0.iter_mut().for_each(|it| it.end_process(pid, profile));
    }

    pub fn forget_mappings(&mut self) {
        self.0.iter_mut().for_each(|it| it.forget_mappings());
    }

    pub fn forget_frames(&mut self) {
        self.0.iter_mut().for_each(|it| it.forget_frames());
    }

    pub fn begin_batch(&mut self, profile: &mut Profile) {
        self.0.iter_mut().for_each(|it| it.begin_batch(profile));
    }

    pub fn finish(&mut self, profile: &mut Profile) {
        self.0.iter_mut().for_each(|it| it.finish(profile));
    }

    pub fn interpreted_frames(
        &mut self,
        sample: &RawSample,
        native: &UserStack,
        profile: &mut Profile,
    ) -> Interpreted {
        self.0
            .iter_mut()
            .find_map(|it| it.interpreted_frames(sample, native, profile))
            .unwrap_or_default()
    }

    pub fn generated_frame(
        &mut self,
        process: &Process,
        address: u64,
        profile: &mut Profile,
    ) -> Option<FrameId> {
        self.0.iter_mut().find_map(|it| it.generated_frame(process, address, profile))
    }

    pub fn thread_name(
        &mut self,
        process: &Process,
        task: &TaskName,
        time: Nanos,
    ) -> Option<(String, NamedBy)> {
        self.0.iter_mut().find_map(|it| it.thread_name(process, task, time))
    }

    pub fn was_unknown_at(&self, pid: Pid, time: Nanos) -> bool {
        self.0.iter().any(|it| it.was_unknown_at(pid, time))
    }
}

/// Says each kind of thing once, because a machine may run a thousand such processes.
#[derive(Default)]
struct Notices(FxHashSet<&'static str>);

impl Notices {
    fn tell(&mut self, subject: impl FnOnce() -> String, text: &'static str) {
        if self.0.insert(text) {
            warn!("{} {text}", subject());
        }
    }
}
