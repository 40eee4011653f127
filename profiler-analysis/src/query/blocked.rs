//! Single blocks, whole and with their causes.

use super::wait_kind::WaitKinds;
use super::{Query, causes, without_scheduler_hook};
use crate::model::{Block, BlockKind, Id, Waker};

impl Query<'_> {
    /// Those whose stacks were taken, each with its pieces joined.
    pub fn blocked_stretches(&self) -> Vec<Block> {
        let profile = self.profile;
        let causes = causes::of_blocks(profile, &mut WaitKinds::new(profile));
        let mut stretches = Vec::<Block>::new();
        // By track: its last block, and its last wait for a CPU.
        let mut latest = vec![[None::<usize>; 2]; profile.tracks.len()];
        for (&piece, cause) in profile.blocks().zip(causes).filter(|it| !it.0.is_estimate) {
            let is_queued = piece.kind == BlockKind::Runnable;
            let stack = without_scheduler_hook(profile, piece.stack);
            let last = &mut latest[piece.track.index()][usize::from(is_queued)];
            let goes_on = |it: &&mut Block| {
                it.times().end == piece.start && (is_queued || it.waker == Waker::Later)
            };
            match last.map(|at| &mut stretches[at]).filter(goes_on) {
                Some(it) => {
                    (it.length, it.waker, it.cause) = (it.length + piece.length, piece.waker, cause)
                }
                None => {
                    *last = Some(stretches.len());
                    stretches.push(Block { cause, stack, ..piece });
                }
            }
        }
        stretches
    }
}
