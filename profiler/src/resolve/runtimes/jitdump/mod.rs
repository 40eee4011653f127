//! Names and unwinds generated code from `jit-PID.dump`, which a runtime maps so that profilers find it.

mod dump;
mod records;

use std::sync::Arc;

use profiler_common::records::SampleHeader;
use profiler_common::unwind::Rule;
use rustc_hash::FxHashMap;

pub use self::dump::Dump;
use super::perf_map::ERLANG_ENTRY;
use super::{Runtime, Setup};
use crate::model::{FrameId, Nanos, Pid, Profile, Truncation, is_jitdump};
use crate::resolve::address_space::Mapping;
use crate::resolve::host::Host;
use crate::resolve::processes::Process;
use crate::resolve::unwind::UserStack;

/// Each Erlang process has a stack of its own, whose first function returns to this.
const ERLANG_ROOT: &str = "erts_beamasm:normal_exit/";

struct JitDumps {
    host: Arc<dyn Host>,
    by_pid: FxHashMap<Pid, Dump>,
    /// When the stack that is being named was taken.
    time: Nanos,
}

pub(super) fn start(setup: &mut Setup) -> Box<dyn Runtime> {
    Box::new(JitDumps {
        host: Arc::clone(&setup.host),
        by_pid: FxHashMap::default(),
        time: Nanos(0),
    })
}

impl Runtime for JitDumps {
    fn notice_mapping(&mut self, pid: Pid, mapping: &Mapping) {
        let Some(file) =
            mapping.file.as_ref().filter(|it| it.path.to_str().is_some_and(is_jitdump))
        else {
            return;
        };
        // A forked child has its parent's mapped, which goes on without it.
        let is_own = self
            .host
            .innermost_id(pid)
            .is_none_or(|it| file.path.ends_with(format!("jit-{it}.dump")));
        if is_own && !self.by_pid.get(&pid).is_some_and(|it| it.file.may_be(file)) {
            self.by_pid.insert(pid, Dump::new(Arc::clone(file), self.host.now()));
        }
    }

    fn rule_at(&mut self, pid: Pid, address: u64, time: Nanos) -> Option<Rule> {
        self.by_pid.get_mut(&pid)?.rule_at(address, time)
    }

    fn notice_stack(&mut self, process: &Process, sample: &SampleHeader, stack: &mut UserStack) {
        self.time = Nanos(sample.time);
        if let Some((dump, leaf)) = self.by_pid.get_mut(&process.pid).zip(stack.frames.first_mut())
        {
            leaf.is_frameless = leaf.file.is_none()
                && dump
                    .name_at(leaf.address, self.time)
                    .is_some_and(|it| it.ends_with(ERLANG_ENTRY));
        }
        if let Some((dump, last)) = self.by_pid.get_mut(&process.pid).zip(stack.frames.last())
            && stack.cut == Some(Truncation::NoUnwindInfo)
            && dump.name_at(last.address, self.time).is_some_and(|it| it.starts_with(ERLANG_ROOT))
        {
            stack.frames.pop();
            stack.cut = None;
        }
    }

    fn generated_frame(
        &mut self,
        process: &Process,
        address: u64,
        profile: &mut Profile,
    ) -> Option<FrameId> {
        self.by_pid.get_mut(&process.pid)?.frame(address, self.time, profile)
    }

    fn begin_batch(&mut self, profile: &mut Profile) {
        for dump in self.by_pid.values_mut() {
            dump.look_again(self.host.now());
            dump.name_waiting(false, profile);
        }
    }

    fn end_process(&mut self, pid: Pid, profile: &mut Profile) {
        if let Some(mut dump) = self.by_pid.remove(&pid) {
            dump.look_again(self.host.now());
            dump.name_waiting(true, profile);
        }
    }

    fn finish(&mut self, profile: &mut Profile) {
        Vec::from_iter(self.by_pid.keys().copied())
            .into_iter()
            .for_each(|it| self.end_process(it, profile));
    }
}
