//! Makes one stack of a sample's native, generated, interpreted and kernel frames.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::host::Host;
use super::naming::{Namer, Place};
use super::processes::{Process, Processes};
use super::recent_stacks::RecentStacks;
use super::rule_store::RuleStore;
use super::runtimes::Runtimes;
use super::unwind::{self, UserFrame, UserStack};
use crate::binary::FileKey;
use crate::binary::rules::fibers;
use crate::binary::symbols::DebugSources;
use crate::capture::RawSample;
use crate::capture::bpf::StackMaps;
use crate::model::{
    ANONYMOUS_CODE, Copier, Frame, FrameId, ModuleId, Pid, Profile, StackId, Truncation,
};

pub struct Stacks {
    pub rules: RuleStore,
    pub runtimes: Runtimes,
    pub namer: Namer,
    /// The frames of the last stack of this batch, for [`unwind::complete`].
    pub spare: Vec<UserFrame>,
    modules: FxHashMap<FileKey, ModuleId>,
    recent: RecentStacks,
    most_kernel_frames: usize,
    host: Arc<dyn Host>,
}

impl Stacks {
    pub fn new(
        host: &Arc<dyn Host>,
        maps: StackMaps,
        debug_sources: DebugSources,
        chunks_are_final: bool,
    ) -> Self {
        Self {
            rules: RuleStore::new(maps.native),
            runtimes: Runtimes::new(Arc::clone(host), maps.walkers, chunks_are_final),
            namer: Namer::start(Arc::clone(host), debug_sources),
            spare: Vec::new(),
            modules: FxHashMap::default(),
            recent: RecentStacks::default(),
            most_kernel_frames: host.most_kernel_frames(),
            host: Arc::clone(host),
        }
    }

    pub fn unwind(&mut self, sample: &RawSample, processes: &mut Processes) -> UserStack {
        let pid = Pid(sample.header.task.pid);
        if processes.check_mappings(&sample.header).kernel_is_outdated {
            self.rules.withdraw(pid);
        }
        let mut user = unwind::complete(
            sample,
            processes.get_mut(pid),
            &mut self.rules,
            &mut self.runtimes,
            &*self.host,
            &mut self.spare,
        );
        if let Some(process) = processes.get(pid) {
            self.runtimes.notice_stack(process, &sample.header, &mut user);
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
        let interpreted = self.runtimes.interpreted_frames(sample, user, profile);
        let kernel = sample.kernel_and_user_addresses().0;
        let is_at_limit = kernel.len() >= self.most_kernel_frames;
        let native_cut = user.cut.filter(|_| !interpreted.bridges_cut);
        let cut =
            native_cut.or(interpreted.cut).or(is_at_limit.then_some(Truncation::KernelTooDeep));
        let mut frames = Vec::with_capacity(1 + user.frames.len() + kernel.len());
        frames.extend(cut.map(|why| profile.frames.intern(Frame::Truncated(why))));

        let mut runs = interpreted.runs.into_iter().peekable();
        while let Some(run) = runs.next_if(|run| run.native_frame.is_none()) {
            frames.extend(run.frames);
        }
        for (depth, frame) in user.frames.iter().enumerate().rev() {
            frames.extend(
                runs.next_if(|run| run.native_frame > Some(depth))
                    .into_iter()
                    .flat_map(|it| it.frames),
            );
            if let Some(run) =
                runs.next_if(|run| run.replaces_it && run.native_frame == Some(depth))
            {
                frames.extend(run.frames);
                continue;
            }
            if frame.managed.is_some() {
                frames.extend(frame.is_guessed.then(|| profile.guess_frame()));
                self.runtimes.name_managed(
                    &sample.header,
                    (frame, depth == 0),
                    profile,
                    &mut frames,
                );
                // One of V8's built-in functions may be running in the frame of a script's.
                if frame.file.is_none() {
                    continue;
                }
            }
            let named = self.user_frame(process, frame, profile);
            // A runtime that names its code for profilers keeps frame pointers for them too.
            // Nameless code gets one mark for a whole stretch of it.
            let is_doubtful = |caller: &UserFrame| {
                frame.file.is_some()
                    || frame.is_frameless
                    || named.is_none() && caller.file.is_some()
            };
            if frame.is_guessed && user.frames.get(depth + 1).is_some_and(is_doubtful) {
                frames.push(profile.guess_frame());
            }
            frames.push(named.unwrap_or_else(|| profile.generated_frame(ANONYMOUS_CODE)));
        }
        frames.extend(runs.flat_map(|it| it.frames));
        for (depth, &address) in kernel.iter().enumerate().rev() {
            let address = if depth == 0 { address } else { address.wrapping_sub(1) };
            let place = || Place::Kernel(address);
            frames.push(self.frame_to_name(Frame::Kernel { address }, place, profile));
        }
        (self.recent.intern(Pid(sample.header.task.tid), &frames, profile), cut)
    }

    /// Returns the frame for an address, or `None` unless that is in a file.
    pub fn frame_at(
        &mut self,
        process: &Process,
        address: u64,
        profile: &mut Profile,
    ) -> Option<FrameId> {
        let mapping = process.space.find(address)?;
        let (file, offset) = (Some(mapping.file.clone()?), mapping.offset_of(address));
        let frame = UserFrame {
            file,
            offset,
            address,
            stack_pointer: 0,
            is_guessed: false,
            is_frameless: false,
            managed: None,
        };
        self.user_frame(Some(process), &frame, profile)
    }

    /// Interns a user frame. Returns `None` for generated code that no runtime names.
    fn user_frame(
        &mut self,
        process: Option<&Process>,
        frame: &UserFrame,
        profile: &mut Profile,
    ) -> Option<FrameId> {
        let UserFrame { file: Some(file), offset, .. } = frame else {
            return self.runtimes.generated_frame(process?, frame.address, profile);
        };
        let is_it = |known: &(FileKey, _, _)| (known.0, known.1) == (file.key, *offset);
        if let Some((.., id)) = self.recent.slot(file.key, *offset).filter(is_it) {
            return Some(id);
        }
        let intern = || profile.modules.intern(file.module());
        let module = *self.modules.entry(file.key).or_insert_with(intern);
        let place = || Place::File(Arc::clone(file), fibers::offset_to_name(file, *offset));
        let id = self.frame_to_name(Frame::Native { module, offset: *offset }, place, profile);
        *self.recent.slot(file.key, *offset) = Some((file.key, *offset, id));
        Some(id)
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
        self.recent = RecentStacks::default();
        self.runtimes.forget_frames();
    }
}
