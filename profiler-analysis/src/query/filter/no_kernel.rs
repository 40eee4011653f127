//! Charges time in the kernel to the user code that entered it.
//!
//! A stack with no user code, as a kernel thread's, stays as it is. In folded stacks the process is
//! a frame, and so counts as user code.

use super::{Filter, QueryError, Selection};
use crate::model::{CodeKind, Frame, Id, Profile, StackId};

#[derive(Clone, Debug, Default, clap::Args)]
pub struct NoKernel {
    /// Charge time in the kernel to the user code that entered it
    #[arg(long)]
    no_kernel: bool,
}

impl Filter for NoKernel {
    fn is_set(&self) -> bool {
        self.no_kernel
    }

    fn narrow(&self, profile: &Profile, selection: &mut Selection) -> Result<(), QueryError> {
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
        let ends = profile.stacks.iter().zip(user_ends).map(|((own, _), end)| end.unwrap_or(own));
        selection.replace_stacks(ends.collect());
        Ok(())
    }
}
