//! Caches in front of the profile's large tables: the frames that were met lately, and the last stack
//! of each of many threads. The next one mostly has the same outer frames, and comparing those is far
//! quicker than looking each one up.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use crate::binary::FileKey;
use crate::model::{FileOffset, FrameId, Pid, Profile, StackId, StackNode};

/// Threads share the slots of stacks, and places in files those of frames. That costs only time.
const STACK_SLOTS: usize = 1024;
const FRAME_SLOTS: usize = 1 << 15;

pub type KnownFrame = Option<(FileKey, FileOffset, FrameId)>;

pub struct RecentStacks {
    /// Each is outermost first. An entry is true by itself, whatever stack it came from.
    stacks: Vec<Vec<(StackNode, StackId)>>,
    frames: Vec<KnownFrame>,
}

impl Default for RecentStacks {
    fn default() -> Self {
        Self { stacks: vec![Vec::new(); STACK_SLOTS], frames: vec![None; FRAME_SLOTS] }
    }
}

impl RecentStacks {
    /// Where the frame of a place is kept. It may have that of another.
    pub fn slot(&mut self, file: FileKey, offset: FileOffset) -> &mut KnownFrame {
        &mut self.frames[FxBuildHasher.hash_one((file, offset)) as usize % FRAME_SLOTS]
    }

    /// As [`Profile::intern_stack`].
    pub fn intern(
        &mut self,
        tid: Pid,
        frames: &[FrameId],
        profile: &mut Profile,
    ) -> Option<StackId> {
        let nodes = &mut self.stacks[tid.0 as usize % STACK_SLOTS];
        let mut caller = None;
        for (level, &frame) in frames.iter().enumerate() {
            let node = StackNode { caller, frame };
            if nodes.get(level).is_none_or(|known| known.0 != node) {
                nodes.truncate(level);
                nodes.push((node, profile.stacks.intern(node)));
            }
            caller = Some(nodes[level].1);
        }
        caller
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stack_is_the_one_that_the_profile_has_whatever_came_before() {
        let (mut profile, mut recent) = (Profile::default(), RecentStacks::default());
        for stack in ["abc", "ab", "abcd", "axcd", "", "bbcd", "abcd"] {
            let frames = stack.chars().map(|it| profile.generated_frame(&it.to_string()));
            let frames = Vec::from_iter(frames);
            assert_eq!(recent.intern(Pid(1), &frames, &mut profile), profile.intern_stack(frames));
        }
    }
}
