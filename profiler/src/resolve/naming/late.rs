//! Names the frames that a recording left unnamed, from debug files with their build ids.

use std::collections::BTreeMap;
use std::panic::{self, AssertUnwindSafe};

use tracing::warn;

use super::name_frame;
use crate::binary::CodeFile;
use crate::binary::symbols::file::FileNames;
use crate::binary::symbols::{Artifact, DebugSources, Function};
use crate::model::{FileOffset, Frame, FrameId, Module, ModuleId, Profile};
use crate::system::root::Root;

pub fn name_unnamed(profile: &mut Profile, sources: &DebugSources) {
    let mut by_module = BTreeMap::<ModuleId, Vec<(FrameId, FileOffset)>>::new();
    for (id, frame) in profile.frames.iter().filter(|_| !sources.is_empty()) {
        if let Frame::Native { module, offset } = *frame {
            by_module.entry(module).or_default().push((id, offset));
        }
    }
    for (module, frames) in by_module {
        let module = profile.modules[module].clone();
        let name = |frame| profile.symbols(frame).first().map(|it| &*profile.strings[it.name]);
        let is_unnamed = |&(frame, _): &_| name(frame).is_none_or(|it| module.is_offset_name(it));
        if module.build_id.is_empty() || !frames.iter().any(is_unnamed) {
            continue;
        }
        // A debug file does not describe PLT entries or signal trampolines.
        let frames = frames
            .into_iter()
            .filter(|it| name(it.0).is_none_or(|it| !it.ends_with("@plt") && it != "[signal]"));
        let attempt = AssertUnwindSafe(|| names(&module, frames, sources));
        for (frame, functions) in panic::catch_unwind(attempt).ok().flatten().unwrap_or_default() {
            name_frame(profile, frame, &functions);
        }
    }
}

fn names(
    module: &Module,
    frames: impl Iterator<Item = (FrameId, FileOffset)>,
    sources: &DebugSources,
) -> Option<Vec<(FrameId, Vec<Function>)>> {
    let build_id = &module.build_id;
    let fetch = || sources.servers.as_ref()?.get(build_id, Artifact::DebugInfo);
    let found = sources.at_hand(build_id).or_else(fetch)?;
    let file = CodeFile::if_elf(module.path.as_ref(), found, Root::of_rprof()?)?;
    let (image, mut names) = (file.image()?, FileNames::open(&file, &DebugSources::default()));
    names.warning().iter().for_each(|it| warn!("{it}"));
    let name = |(frame, offset): (FrameId, FileOffset)| {
        let shifted = module.address_shift.map(|shift| offset.0.wrapping_add(shift));
        let functions =
            names.at_address(image, shifted.or_else(|| image.address_of(offset))?, offset);
        functions
            .first()
            .is_some_and(|it| !module.is_offset_name(&it.name))
            .then_some((frame, functions))
    };
    Some(frames.filter_map(name).collect())
}
