//! Finds HotSpot in processes. One that cannot be read from outside is left to its flags.

mod dumps;
mod flags;
mod hotspot;

use std::sync::Arc;

use profiler_common::arch::IS_ARM;
use profiler_common::records::{SampleHeader, managed};
use profiler_common::threads::TaskName;
use profiler_common::unwind::{Cursor, StackMemory};
use profiler_common::walkers::hotspot::Jvm;
use rustc_hash::FxHashMap;
use tracing::debug;

use self::flags::FlaggedJvms;
use self::hotspot::{Exports, HotSpot, KernelSteps, Unread};
use super::looks::Looks;
use super::perf_map::has_mapped;
use super::target::Target;
use super::{Left, Notices, Runtime, Setup};
use crate::capture::bpf::ProcessMap;
use crate::model::{FrameId, Nanos, Pid, Profile, Truncation};
use crate::resolve::address_space::Mapping;
use crate::resolve::host::Host;
use crate::resolve::processes::Process;
use crate::resolve::tracks::NamedBy;
use crate::resolve::unwind::{UserFrame, UserStack};

const LIBRARY: &str = "libjvm.so";
/// A JVM that has run generated code for this long is not starting any more.
const LONGEST_START: Nanos = Nanos::from_millis(200);

enum State {
    Starting {
        exports: Exports,
        /// When it may next be read.
        retry_at: Nanos,
        /// Whether it was there before the recording, and so has long since started.
        is_old: bool,
        /// When it was first seen in generated code.
        running_since: Option<Nanos>,
    },
    Read {
        hotspot: Box<HotSpot>,
        /// The kernel has walked its frames since this time.
        since: Nanos,
        looks: Looks,
    },
    Unreadable,
}

struct Jvms {
    host: Arc<dyn Host>,
    kernel: ProcessMap<Jvm>,
    steps: KernelSteps,
    by_pid: FxHashMap<Pid, State>,
    last_id: u32,
    flagged: FlaggedJvms,
    notices: Notices,
}

pub(super) fn start(setup: &mut Setup) -> Box<dyn Runtime> {
    Box::new(Jvms {
        host: Arc::clone(&setup.host),
        kernel: setup.maps.take("WALK_HOTSPOT"),
        steps: setup.maps.take("WALK_HOTSPOT_STEPS"),
        by_pid: FxHashMap::default(),
        last_id: 0,
        flagged: FlaggedJvms::new(setup),
        notices: Notices::default(),
    })
}

fn hotspot_of(by_pid: &mut FxHashMap<Pid, State>, pid: Pid) -> Option<&mut HotSpot> {
    if let State::Read { hotspot, .. } = by_pid.get_mut(&pid)? { Some(hotspot) } else { None }
}

impl Jvms {
    fn give_up(&mut self, pid: Pid, why: &'static str) {
        self.notices.tell(|| format!("the JVM of pid {pid}"), why);
        self.by_pid.insert(pid, State::Unreadable);
    }

    fn try_to_read(&mut self, pid: Pid) {
        let now = self.host.now();
        let Some(State::Starting { exports, retry_at, running_since, .. }) =
            self.by_pid.get_mut(&pid)
        else {
            return;
        };
        if now < *retry_at {
            return;
        }
        let tids =
            [pid].into_iter().chain(std::iter::once_with(|| self.host.live_threads(pid)).flatten());
        let memory = tids.take(3).find_map(|it| self.host.memory(it));
        self.last_id += 1;
        let outcome = memory.map_or(Err(Unread::NotYet), |it| {
            HotSpot::read(exports, self.last_id, Target::new(it))
        });
        match outcome {
            Ok(hotspot) => {
                debug!("pid {pid} runs Java {}", hotspot.release());
                if !self.kernel.insert(pid, *hotspot.jvm()) && !self.kernel.is_absent() {
                    return self.give_up(pid, "is not read: rprof reads 1,024 JVMs at a time");
                }
                let (hotspot, since) = (hotspot.into(), self.host.now());
                self.by_pid.insert(pid, State::Read { hotspot, since, looks: Looks::default() });
            }
            Err(Unread::Lacks(name)) => {
                debug!("the tables of the JVM of pid {pid} lack {name}");
                self.give_up(pid, "is not read: its layout is one that rprof does not know");
            }
            Err(Unread::NotYet)
                if self.host.age(pid).is_some()
                    && running_since.is_some_and(|it| now - it > LONGEST_START) =>
            {
                self.give_up(
                    pid,
                    "is not read: its memory is closed to rprof, or its tables are damaged",
                );
            }
            // At most half of the time goes into trying.
            Err(Unread::NotYet) => *retry_at = self.host.now() + (self.host.now() - now),
        }
    }
}

impl Runtime for Jvms {
    fn notice_mapping(&mut self, pid: Pid, mapping: &Mapping) {
        let name = mapping.file.as_ref().and_then(|file| file.path.file_name());
        if !name.is_some_and(|it| it.as_encoded_bytes().starts_with(LIBRARY.as_bytes()))
            || self.by_pid.contains_key(&pid)
        {
            return;
        } else if IS_ARM {
            return self.give_up(pid, "is not read: that needs x86-64");
        }
        let Some(exports) = Exports::of(mapping) else {
            return self
                .give_up(pid, "is not read: it is not HotSpot, or does not export its tables");
        };
        self.by_pid.insert(
            pid,
            State::Starting {
                exports,
                is_old: mapping.since == Nanos(0),
                retry_at: Nanos(0),
                running_since: None,
            },
        );
        self.try_to_read(pid);
    }

    fn prepare_walk(&mut self, process: &Process) {
        if !self.by_pid.contains_key(&process.pid) && has_mapped(process, LIBRARY) {
            process.space.mappings().iter().for_each(|it| self.notice_mapping(process.pid, it));
        }
        self.try_to_read(process.pid);
    }

    fn leave_frame(
        &mut self,
        pid: Pid,
        cursor: &mut Cursor,
        stack: &mut dyn StackMemory,
    ) -> Option<Left> {
        let hotspot =
            hotspot_of(&mut self.by_pid, pid).filter(|it| it.jvm().has(cursor.address()))?;
        Some(hotspot.leave_frame(cursor, stack, &mut self.steps))
    }

    fn notice_stack(&mut self, process: &Process, sample: &SampleHeader, stack: &mut UserStack) {
        let generated = stack.first_generated();
        if generated.is_some() {
            self.prepare_walk(process);
        }
        let is_unread = match self.by_pid.get_mut(&process.pid) {
            None => false,
            Some(State::Unreadable) => return self.flagged.notice_stack(process, stack),
            Some(State::Starting { running_since, is_old, .. }) => {
                *running_since = running_since
                    .or(generated.map(|_| if *is_old { Nanos(0) } else { self.host.now() }));
                true
            }
            Some(State::Read { hotspot, .. }) => {
                hotspot.check(stack, sample.runtime_epoch, &mut self.steps);
                generated
                    .and_then(|it| stack.frames.get(it))
                    .is_some_and(|it| hotspot.jvm().has(it.address))
            }
        };
        // The kernel did not know this JVM yet, and went by a frame pointer that it does not keep.
        if let Some(depth) = generated.filter(|_| is_unread) {
            stack.frames.truncate(depth);
            stack.cut = Some(Truncation::JavaNotRead);
        }
    }

    fn name_managed(
        &mut self,
        sample: &SampleHeader,
        (&UserFrame { managed, address, .. }, _): (&UserFrame, bool),
        profile: &mut Profile,
        into: &mut Vec<FrameId>,
    ) -> bool {
        let Some(frame) = managed.filter(|it| !managed::is_script(it.kind)) else { return false };
        let hotspot = hotspot_of(&mut self.by_pid, Pid(sample.task.pid));
        hotspot.map(|it| it.name(&frame, address, sample.runtime_epoch, profile, into)).is_some()
    }

    fn generated_frame(
        &mut self,
        process: &Process,
        address: u64,
        profile: &mut Profile,
    ) -> Option<FrameId> {
        self.flagged.generated_frame(process, address, profile)
    }

    fn thread_name(
        &mut self,
        process: &Process,
        task: &TaskName,
        time: Nanos,
    ) -> Option<(String, NamedBy)> {
        let State::Read { hotspot, looks, .. } = self.by_pid.get_mut(&process.pid)? else {
            return None;
        };
        let tid = Some(Pid(task.tid)).filter(|&it| looks.is_due(it, time))?;
        let name = hotspot.thread_name(self.host.innermost_id(tid)?, time)?;
        // The main thread takes this name once its work is done.
        (name != "DestroyJavaVM").then_some((name, NamedBy::Runtime))
    }

    fn was_unknown_at(&self, pid: Pid, time: Nanos) -> bool {
        matches!(self.by_pid.get(&pid), Some(State::Read { since, .. }) if time < *since)
    }

    fn begin_batch(&mut self, profile: &mut Profile) {
        let (now, mut starting) = (self.host.now(), Vec::new());
        for (&pid, state) in &mut self.by_pid {
            match state {
                State::Starting { .. } => starting.push(pid),
                State::Read { hotspot, .. } => hotspot.begin_batch(now),
                State::Unreadable => {}
            }
        }
        starting.into_iter().for_each(|pid| self.try_to_read(pid));
        self.flagged.begin_batch(profile);
    }

    fn forget_frames(&mut self) {
        for state in self.by_pid.values_mut() {
            if let State::Read { hotspot, .. } = state {
                hotspot.forget_frames();
            }
        }
    }

    fn end_process(&mut self, pid: Pid, profile: &mut Profile) {
        if self.by_pid.remove(&pid).is_some() {
            self.kernel.remove(pid);
        }
        self.flagged.end_process(pid, profile);
    }

    fn finish(&mut self, profile: &mut Profile) {
        self.flagged.finish(profile);
    }
}
