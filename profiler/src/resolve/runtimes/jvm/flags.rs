//! A JVM that cannot be read from outside, as far as its frame pointers and its dumps of a perf map go.

use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::dumps::Dumps;
use crate::model::{FrameId, Pid, Profile, Truncation};
use crate::resolve::host::Host;
use crate::resolve::processes::Process;
use crate::resolve::runtimes::perf_map::{MapFile, Options};
use crate::resolve::runtimes::{Notices, Setup};
use crate::resolve::unwind::UserStack;

/// A dump that is younger than this may be unfinished.
const DUMP_TIME: Duration = Duration::from_millis(50);

const NO_FRAME_POINTERS: &str =
    "has its stacks cut at compiled code: start it with -XX:+PreserveFramePointer";

const NO_DUMP: &str = "has unnamed methods: run `jcmd PID Compiler.perfmap` before the recording \
    ends, or start it with -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit";

const NO_DUMP_YET: &str = "has unnamed methods: run `jcmd PID Compiler.perfmap` every few minutes";

pub struct FlaggedJvms {
    host: Arc<dyn Host>,
    /// The processes that have been seen to run generated code.
    by_pid: FxHashMap<Pid, Jvm>,
    /// Chunks are sent away as they end, so a dump at exit would come too late.
    chunks_are_final: bool,
    notices: Notices,
}

struct Jvm {
    subject: String,
    dumps: Dumps,
    /// The JVM keeps no frame pointers, so that register holds any old number in generated code.
    lacks_frame_pointers: bool,
}

impl FlaggedJvms {
    pub(in crate::resolve::runtimes) fn new(setup: &Setup) -> Self {
        let (by_pid, notices) = Default::default();
        Self {
            host: Arc::clone(&setup.host),
            by_pid,
            chunks_are_final: setup.chunks_are_final,
            notices,
        }
    }

    fn examine(&mut self, process: &Process) -> Jvm {
        let pid = process.pid;
        let (mut file, options) = (MapFile::of(&self.host, pid), Options(self.host.options(pid)));
        let (subject, has_map) = (format!("{} (pid {pid})", process.name), file.open().is_some());
        let mut tell = |text| self.notices.tell(|| subject.clone(), text);
        let lacks_option = options.lack("-XX:+PreserveFramePointer");
        if lacks_option {
            tell(NO_FRAME_POINTERS);
        }
        if !has_map && self.chunks_are_final {
            tell(NO_DUMP_YET);
        } else if !has_map && options.lack("-XX:+DumpPerfMapAtExit") {
            tell(NO_DUMP);
        }
        let lacks_frame_pointers = lacks_option && !may_have_options_elsewhere(&options);
        Jvm { subject, dumps: Dumps::new(file), lacks_frame_pointers }
    }

    fn end(&mut self, Jvm { subject, mut dumps, .. }: Jvm, profile: &mut Profile) {
        dumps.file.look_again();
        dumps.read(Duration::ZERO, profile);
        if dumps.has_unnamed() {
            self.notices
                .tell(|| subject, if self.chunks_are_final { NO_DUMP_YET } else { NO_DUMP });
        }
    }

    pub fn notice_stack(&mut self, process: &Process, stack: &mut UserStack) {
        let Some(generated) = stack.first_generated() else { return };
        if !self.by_pid.contains_key(&process.pid) {
            let found = self.examine(process);
            self.by_pid.insert(process.pid, found);
        }
        if self.by_pid[&process.pid].lacks_frame_pointers {
            stack.frames.truncate(generated + 1);
            stack.cut = Some(Truncation::NoUnwindInfo);
        }
    }

    pub fn generated_frame(
        &mut self,
        process: &Process,
        address: u64,
        profile: &mut Profile,
    ) -> Option<FrameId> {
        Some(self.by_pid.get_mut(&process.pid)?.dumps.frame(address, profile))
    }

    pub fn begin_batch(&mut self, profile: &mut Profile) {
        self.by_pid.values_mut().for_each(|jvm| _ = jvm.dumps.read(DUMP_TIME, profile));
    }

    pub fn end_process(&mut self, pid: Pid, profile: &mut Profile) {
        if let Some(jvm) = self.by_pid.remove(&pid) {
            self.end(jvm, profile);
        }
    }

    pub fn finish(&mut self, profile: &mut Profile) {
        std::mem::take(&mut self.by_pid).into_values().for_each(|jvm| self.end(jvm, profile));
    }
}

/// Options can also be in files, and a program that embeds the JVM has its own way to give them.
fn may_have_options_elsewhere(options: &Options) -> bool {
    let all = options.0.as_deref().unwrap_or_default();
    !all.split('\0').next().unwrap_or_default().ends_with("java")
        || ["\0@", "=@", " @", "-XX:Flags=", "-XX:VMOptionsFile="].iter().any(|it| all.contains(it))
}
