//! The last stack of each of a few threads. The next one mostly has the same outer frames, and
//! comparing those is far quicker than looking each one up in the profile's large tables.

use crate::binary::FileKey;
use crate::model::{FileOffset, FrameId, Pid, Profile, StackId, StackNode};

/// Threads share the slots, which costs only time.
const SLOTS: usize = 64;

#[derive(Default)]
pub struct RecentStacks(Vec<RecentStack>);

/// Both lists are outermost first. Each entry is true by itself, whatever stack it came from.
#[derive(Default)]
pub struct RecentStack {
    frames: Vec<Option<(FileKey, FileOffset, FrameId)>>,
    nodes: Vec<(StackNode, StackId)>,
}

impl RecentStacks {
    pub fn of(&mut self, tid: Pid) -> &mut RecentStack {
        self.0.resize_with(SLOTS, RecentStack::default);
        &mut self.0[tid.0 as usize % SLOTS]
    }
}

impl RecentStack {
    /// The frame of a place in a file, if the same place was `level` frames from the root.
    pub fn frame(&self, level: usize, file: FileKey, offset: FileOffset) -> Option<FrameId> {
        let (known_file, known_offset, frame) = (*self.frames.get(level)?)?;
        (known_offset == offset && known_file == file).then_some(frame)
    }

    pub fn set_frame(&mut self, level: usize, file: FileKey, offset: FileOffset, frame: FrameId) {
        self.frames.resize(self.frames.len().max(level + 1), None);
        self.frames[level] = Some((file, offset, frame));
    }

    /// As [`Profile::intern_stack`].
    pub fn intern(&mut self, frames: &[FrameId], profile: &mut Profile) -> Option<StackId> {
        let mut caller = None;
        for (level, &frame) in frames.iter().enumerate() {
            let node = StackNode { caller, frame };
            if self.nodes.get(level).is_none_or(|known| known.0 != node) {
                self.nodes.truncate(level);
                self.nodes.push((node, profile.stacks.intern(node)));
            }
            caller = Some(self.nodes[level].1);
        }
        caller
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stack_is_the_one_that_the_profile_has_whatever_came_before() {
        let (mut profile, mut recent) = (Profile::default(), RecentStack::default());
        for stack in ["abc", "ab", "abcd", "axcd", "", "bbcd", "abcd"] {
            let frames = stack.chars().map(|it| profile.generated_frame(&it.to_string()));
            let frames = Vec::from_iter(frames);
            assert_eq!(recent.intern(&frames, &mut profile), profile.intern_stack(frames));
        }
    }
}
