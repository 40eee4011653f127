//! The resolver's share of samples: one stack from the native, generated, Python and kernel frames.

use std::sync::Arc;

use super::Resolver;
use super::rules::fibers;
use super::stack::{self, UserFrame};
use super::symbols::Place;
use crate::capture::{RawSample, machine};
use crate::model::{ANONYMOUS_CODE, Frame, FrameId, Nanos, Pid, Sample, StackId, Truncation};

impl Resolver {
    pub(super) fn add_sample(&mut self, time: Nanos, sample: &RawSample) {
        let header = &sample.header;
        let (pid, tid) = (Pid(header.task.pid), Pid(header.task.tid));
        if header.task.flags == 0 {
            self.processes.adopt_if_unknown(pid);
            self.processes.open_files(pid, tid);
        }
        let Some(track) = self.track_of(&header.task) else { return };
        self.tracks.notice_name(&mut self.profile, &header.task);

        let (mut user, mut cut) =
            stack::complete(sample, self.processes.get_mut(pid), &mut self.rules);
        self.notice_runtimes(sample, &mut user, &mut cut);
        if let Some(process) = self.processes.get(pid)
            && let Some((name, by)) = self.pythons.thread_name(&header.task, time, &process.name)
        {
            self.tracks.give_name(&mut self.profile, pid, tid, &name, by);
        }
        if cut.is_none() && !user.is_empty() && !self.ledger.probes.is_empty() {
            self.with_marks(|marks, scene| {
                marks.check_calls((pid, tid), time, &user, &mut scene.sink)
            });
        }
        let (stack, cut) = self.whole_stack(sample, &user, cut);
        let marks = self.marks.open_on(pid, tid);
        if sample.is_of_mark() {
            return self.marks.add_stack(pid, tid, time, stack);
        } else if sample.is_of_waker() {
            return self.blocks.add_waker_stack(time, header.block.thread_id, track, stack);
        } else if sample.is_preemption() {
            let (thread, site) = (header.block.thread_id, header.block.activity as usize);
            return self.run_queues.begin(thread, time, site, (track, marks, stack));
        } else if sample.is_block() {
            return self.blocks.begin(time, &header.block, (track, marks, stack));
        }
        let cpu = header.cpu as u16;
        self.chunk.samples.push(Sample { time, weight: self.period.0, track, stack, marks, cpu });
        self.tally.samples += 1;
        self.tally.truncated += u64::from(cut.is_some());
    }

    fn notice_runtimes(
        &mut self,
        sample: &RawSample,
        user: &mut Vec<UserFrame>,
        cut: &mut Option<Truncation>,
    ) {
        let pid = Pid(sample.header.task.pid);
        let Some(process) = self.processes.get(pid) else { return };
        // A program of any name may have Python built in.
        if !self.pythons.has(pid) {
            let in_python =
                user.iter().find(|it| it.file.as_ref().is_some_and(|it| it.python().is_some()));
            if let Some(mapping) = in_python.and_then(|it| process.space.find(it.address)) {
                self.pythons.examine(pid, mapping, &mut self.notices);
            }
        }
        if let Some(generated) = user.iter().position(|frame| frame.file.is_none())
            && self.jits.of(pid, process, &mut self.notices).lacks_frame_pointers
        {
            user.truncate(generated + 1);
            *cut = Some(Truncation::NoUnwindInfo);
        }
    }

    fn whole_stack(
        &mut self,
        sample: &RawSample,
        user: &[UserFrame],
        native_cut: Option<Truncation>,
    ) -> (Option<StackId>, Option<Truncation>) {
        let (runs, python_cut) = self.pythons.runs(sample, user, &mut self.profile);
        let kernel = sample.kernel_and_user_addresses().0;
        let is_at_limit = kernel.len() >= machine::most_kernel_frames();
        let cut = native_cut.or(python_cut).or(is_at_limit.then_some(Truncation::KernelTooDeep));
        let mut frames = Vec::with_capacity(1 + user.len() + kernel.len());
        frames.extend(cut.map(|why| self.profile.frames.intern(Frame::Truncated(why))));

        let mut runs = runs.into_iter().peekable();
        frames.extend(
            runs.next_if(|run| run.native_frame.is_none()).into_iter().flat_map(|it| it.frames),
        );
        for (depth, frame) in user.iter().enumerate().rev() {
            match runs.next_if(|run| run.native_frame == Some(depth)) {
                Some(run) => frames.extend(run.frames),
                None => frames.push(self.user_frame(Pid(sample.header.task.pid), frame)),
            }
        }
        for (depth, &address) in kernel.iter().enumerate().rev() {
            let address = if depth == 0 { address } else { address.wrapping_sub(1) };
            frames.push(self.frame_to_name(Frame::Kernel { address }, || Place::Kernel(address)));
        }
        (self.profile.intern_stack(frames), cut)
    }

    pub(super) fn user_frame(&mut self, pid: Pid, frame: &UserFrame) -> FrameId {
        let UserFrame { file: Some(file), offset, .. } = frame else {
            let Some(process) = self.processes.get(pid) else {
                return self.profile.generated_frame(ANONYMOUS_CODE);
            };
            return self
                .jits
                .of(pid, process, &mut self.notices)
                .frame(frame.address, &mut self.profile);
        };
        let intern = || self.profile.modules.intern(file.module());
        let module = *self.modules.entry(file.key).or_insert_with(intern);
        let place = || Place::File(Arc::clone(file), fibers::offset_to_name(file, *offset));
        self.frame_to_name(Frame::Native { module, offset: *offset }, place)
    }

    fn frame_to_name(&mut self, frame: Frame, place: impl FnOnce() -> Place) -> FrameId {
        let known = self.profile.frames.len();
        let id = self.profile.frames.intern(frame);
        if self.profile.frames.len() > known {
            self.namer.request(id, place());
        }
        id
    }
}
