//! Makes one stack of a sample's native, generated, interpreted and kernel frames.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::naming::{Namer, Place};
use super::processes::{Process, Processes};
use super::rule_store::RuleStore;
use super::runtimes::Runtimes;
use super::unwind::{self, UserFrame, UserStack};
use crate::binary::FileKey;
use crate::binary::rules::fibers;
use crate::binary::symbols::DebugSources;
use crate::capture::bpf::StackMaps;
use crate::capture::{RawSample, machine};
use crate::model::{
    ANONYMOUS_CODE, Copier, Frame, FrameId, ModuleId, Pid, Profile, StackId, Truncation,
};

pub struct Stacks {
    pub rules: RuleStore,
    pub runtimes: Runtimes,
    pub namer: Namer,
    modules: FxHashMap<FileKey, ModuleId>,
}

impl Stacks {
    pub fn new(maps: StackMaps, debug_sources: DebugSources, chunks_are_final: bool) -> Self {
        Self {
            rules: RuleStore::new(maps.native),
            runtimes: Runtimes::new(maps.walkers, chunks_are_final),
            namer: Namer::start(debug_sources),
            modules: FxHashMap::default(),
        }
    }

    pub fn unwind(&mut self, sample: &RawSample, processes: &mut Processes) -> UserStack {
        let pid = Pid(sample.header.task.pid);
        let mut user = unwind::complete(sample, processes.get_mut(pid), &mut self.rules);
        if let Some(process) = processes.get(pid) {
            self.runtimes.notice_stack(process, &mut user);
        }
        user
    }

    /// The stack, and why it stops short of the root if it does.
    pub fn intern(
        &mut self,
        sample: &RawSample,
        user: &UserStack,
        process: Option<&Process>,
        profile: &mut Profile,
    ) -> (Option<StackId>, Option<Truncation>) {
        let interpreted = self.runtimes.interpreted_frames(sample, &user.frames, profile);
        let kernel = sample.kernel_and_user_addresses().0;
        let is_at_limit = kernel.len() >= machine::most_kernel_frames();
        let cut = user.cut.or(interpreted.cut).or(is_at_limit.then_some(Truncation::KernelTooDeep));
        let mut frames = Vec::with_capacity(1 + user.frames.len() + kernel.len());
        frames.extend(cut.map(|why| profile.frames.intern(Frame::Truncated(why))));

        let mut runs = interpreted.runs.into_iter().peekable();
        while let Some(run) = runs.next_if(|run| run.native_frame.is_none()) {
            frames.extend(run.frames);
        }
        for (depth, frame) in user.frames.iter().enumerate().rev() {
            match runs.next_if(|run| run.native_frame == Some(depth)) {
                Some(run) => frames.extend(run.frames),
                None => frames.push(self.user_frame(process, frame, profile)),
            }
        }
        for (depth, &address) in kernel.iter().enumerate().rev() {
            let address = if depth == 0 { address } else { address.wrapping_sub(1) };
            let place = || Place::Kernel(address);
            frames.push(self.frame_to_name(Frame::Kernel { address }, place, profile));
        }
        (profile.intern_stack(frames), cut)
    }

    /// `None` unless the address is in a file.
    pub fn frame_at(
        &mut self,
        process: &Process,
        address: u64,
        profile: &mut Profile,
    ) -> Option<FrameId> {
        let mapping = process.space.find(address)?;
        let (file, offset) = (Some(mapping.file.clone()?), mapping.offset_of(address));
        let frame = UserFrame { file, offset, address, stack_pointer: 0 };
        Some(self.user_frame(Some(process), &frame, profile))
    }

    fn user_frame(
        &mut self,
        process: Option<&Process>,
        frame: &UserFrame,
        profile: &mut Profile,
    ) -> FrameId {
        let UserFrame { file: Some(file), offset, .. } = frame else {
            let named =
                process.and_then(|it| self.runtimes.generated_frame(it, frame.address, profile));
            return named.unwrap_or_else(|| profile.generated_frame(ANONYMOUS_CODE));
        };
        let intern = || profile.modules.intern(file.module());
        let module = *self.modules.entry(file.key).or_insert_with(intern);
        let place = || Place::File(Arc::clone(file), fibers::offset_to_name(file, *offset));
        self.frame_to_name(Frame::Native { module, offset: *offset }, place, profile)
    }

    fn frame_to_name(
        &mut self,
        frame: Frame,
        place: impl FnOnce() -> Place,
        profile: &mut Profile,
    ) -> FrameId {
        let known = profile.frames.len();
        let id = profile.frames.intern(frame);
        if profile.frames.len() > known {
            self.namer.request(id, place());
        }
        id
    }

    pub fn renumber(&mut self, copy: &mut Copier) {
        self.namer.renumber(copy);
        self.modules.clear();
        self.runtimes.forget_frames();
    }
}
