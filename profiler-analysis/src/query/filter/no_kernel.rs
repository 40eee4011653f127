//! Charges time in the kernel to the user code that entered it.

use crate::model::{CodeKind, Frame, Id, Profile, StackId};

/// A stack with no user code, as a kernel thread's, stays as it is. In folded stacks the
/// process is a frame, and so counts as user code.
pub fn fold(profile: &mut Profile) {
    let mut user_ends: Vec<Option<StackId>> = Vec::with_capacity(profile.stacks.len());
    for (id, node) in profile.stacks.iter() {
        user_ends.push(match profile.frames[node.frame] {
            Frame::Kernel { .. } | Frame::Named { kind: CodeKind::Kernel, .. } => {
                node.caller.and_then(|caller| user_ends[caller.index()])
            }
            Frame::Truncated(_) => None,
            _ => Some(id),
        });
    }
    for chunk in &mut profile.chunks {
        let stacks = (chunk.samples.iter_mut().map(|it| &mut it.stack))
            .chain(chunk.blocks.iter_mut().map(|it| &mut it.stack))
            .chain(chunk.totals.iter_mut().map(|it| &mut it.stack));
        for stack in stacks.flatten() {
            *stack = user_ends[stack.index()].unwrap_or(*stack);
        }
    }
}
