//! Resolves stacks one at a time, for `rprof stacks`, which keeps one for each thread and no events.

use profiler_common::records::{BlockInfo, rest};

use super::Resolver;
use crate::capture::{Event, EventKind, RawSample};
use crate::model::{Frame, Nanos, Pid, Profile, StackId, TrackId, Truncation};

#[derive(Clone, Copy)]
pub struct SingleStack {
    pub track: TrackId,
    pub stack: Option<StackId>,
    /// It is incomplete for a reason that may not hold at the next attempt.
    pub is_worth_retrying: bool,
}

impl Resolver {
    /// Follows mappings, forks and exits, and passes over all other events.
    pub fn follow_processes(&mut self, event: &Event) {
        use EventKind::{Executed, Exited, Forked, Lost, Mapped};
        if let Mapped { .. } | Forked { .. } | Executed { .. } | Exited { .. } | Lost { .. } =
            event.kind
        {
            self.handle_event(event);
        }
    }

    pub fn single_stack(&mut self, sample: &mut RawSample) -> Option<SingleStack> {
        let pid = Pid(sample.header.task.pid);
        let voluntary_switches = sample.header.block.voluntary_switches;
        sample.header.block = BlockInfo { voluntary_switches, ..BlockInfo::default() };
        self.add_sample(Nanos(sample.header.time), sample);
        let added = self.chunk.samples.pop()?;
        self.namer.exchange(&mut self.profile);

        let root = self.profile.stack_and_callers(added.stack).last();
        let is_cut_by_chance = matches!(
            root.map(|it| self.profile.frames[self.profile.stacks[it].frame]),
            Some(Frame::Truncated(Truncation::StackNotCopied | Truncation::MappingsChanged))
        );
        // Sampling starts before processes are read, and an embedded Python is found by a sample.
        let lacks_python = sample.header.rest != rest::IN_THREAD
            && self.pythons.was_unknown_at(pid, Nanos(sample.header.time));
        let is_worth_retrying = is_cut_by_chance || lacks_python;
        Some(SingleStack { track: added.track, stack: added.stack, is_worth_retrying })
    }

    /// For a thread whose stack could not be had.
    pub fn missing_stack(&mut self, sample: &RawSample) -> Option<SingleStack> {
        let track = self.track_of(&sample.header.task)?;
        Some(SingleStack { track, stack: self.profile.stack_not_copied(), is_worth_retrying: true })
    }

    /// The profile has the stacks' tables, with names, and no events.
    pub fn finish_single_stacks(mut self) -> Profile {
        self.jits.look_for_dumps(&mut self.profile);
        self.jits.end_all(&mut self.profile, &mut self.notices);
        self.finish(None::<fn(Profile)>)
    }
}
