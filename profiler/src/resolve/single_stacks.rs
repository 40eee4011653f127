//! Resolves stacks one at a time, for `rprof stacks`, which keeps one for each thread and no events.

use std::sync::{Arc, mpsc};

use profiler_common::records::{BlockInfo, rest};

use super::host::Live;
use super::{Family, Marks, Resolver, Run};
use crate::binary::symbols::DebugSources;
use crate::capture::bpf::StackMaps;
use crate::capture::marks::Carrier;
use crate::capture::snapshot::ProcessSnapshot;
use crate::capture::{Event, EventKind, RawSample};
use crate::model::{Frame, Nanos, Pid, Profile, RunInfo, StackId, TrackId, Truncation};

pub struct SingleStacks(Resolver);

#[derive(Clone, Copy)]
pub struct SingleStack {
    pub track: TrackId,
    pub stack: Option<StackId>,
    /// The stack is incomplete for a reason that may not hold at the next attempt.
    pub is_worth_retrying: bool,
}

impl SingleStacks {
    pub fn new(maps: StackMaps, info: RunInfo, debug_sources: DebugSources) -> Self {
        let run = Run {
            host: Arc::new(Live),
            info,
            family: Family::Adopted,
            period: Nanos(1),
            opens_files_lazily: false,
            chunks_are_final: false,
            command_lines: false,
            debug_sources,
        };
        let marks = Marks::new(Carrier::Off, None, Box::new(|_| true));
        Self(Resolver::new(maps, marks, mpsc::channel().1, mpsc::channel().1, run))
    }

    pub fn add_running_process(&mut self, snapshot: ProcessSnapshot) {
        self.0.add_running_process(snapshot);
    }

    /// Follows mappings, forks and exits, and passes over all other events.
    pub fn follow_processes(&mut self, event: &Event) {
        use EventKind::{Executed, Exited, Forked, Lost, Mapped};
        if let Mapped { .. } | Forked { .. } | Executed { .. } | Exited { .. } | Lost { .. } =
            event.kind
        {
            self.0.handle_event(event);
        }
    }

    pub fn single_stack(&mut self, sample: &mut RawSample) -> Option<SingleStack> {
        let pid = Pid(sample.header.task.pid);
        let voluntary_switches = sample.header.block.voluntary_switches;
        sample.header.block = BlockInfo { voluntary_switches, ..BlockInfo::default() };
        self.0.add_sample(Nanos(sample.header.time), sample);
        let (stacks, draft) = (&mut self.0.stacks, &mut self.0.world.draft);
        let (added, profile) = (draft.chunk.samples.pop()?, &mut draft.profile);
        stacks.namer.exchange(profile);

        let root = profile.stack_and_callers(added.stack).last();
        let is_cut_by_chance = matches!(
            root.map(|it| profile.frames[profile.stacks[it].frame]),
            Some(Frame::Truncated(Truncation::StackNotCopied | Truncation::MappingsChanged))
        );
        // Sampling starts before processes are read, and an embedded runtime is found by a sample.
        let lacks_frames = sample.header.rest != rest::IN_THREAD
            && stacks.runtimes.was_unknown_at(pid, Nanos(sample.header.time));
        let is_worth_retrying = is_cut_by_chance || lacks_frames;
        Some(SingleStack { track: added.track, stack: added.stack, is_worth_retrying })
    }

    /// Returns a stand-in for a thread whose stack could not be had.
    pub fn missing_stack(&mut self, sample: &RawSample) -> Option<SingleStack> {
        let track = self.0.world.scene().track_of(&sample.header.task)?;
        let stack = self.0.world.draft.profile.stack_not_copied();
        Some(SingleStack { track, stack, is_worth_retrying: true })
    }

    /// The profile has the stacks' tables, with names, and no events.
    pub fn finish(self) -> Profile {
        let mut resolver = self.0;
        resolver.stacks.runtimes.finish(&mut resolver.world.draft.profile);
        resolver.finish(None::<fn(Profile)>)
    }
}
