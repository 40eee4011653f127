//! Sums blocks by thread, stack and cause.

use rustc_hash::FxHashMap;

use crate::model::{Block, BlockKind, Cause, Profile, TrackId, Waker};
use crate::query::show::MOST_WAKEUPS;
use crate::query::stack_costs::with_wakers;

/// The blocks of the first `count` chunks. `causes` has one for each block of the profile.
pub fn sum(profile: &Profile, count: usize, causes: Vec<Cause>) -> Vec<Block> {
    let mut sums = Vec::<Block>::new();
    // For each kind of block, how many are in `sums` and where the last is.
    let mut kinds = FxHashMap::<_, (u32, usize)>::default();
    let mut unfinished = Vec::new();
    for block in joined(profile, count, causes) {
        let Block { track, marks, stack, kind, waker, cause, .. } = block;
        if waker == Waker::Later {
            unfinished.push(block);
            continue;
        }
        let (kept, last) =
            kinds.entry((track, marks, stack, kind as u8, waker, cause)).or_default();
        // A thread that was woken only a few times may be idle, so the first few stay apart.
        if *kept <= MOST_WAKEUPS {
            (*kept, *last) = (*kept + 1, sums.len());
            sums.push(block);
        } else {
            (sums[*last].length, sums[*last].is_estimate) =
                (sums[*last].length + block.length, true);
        }
    }
    // Each must stay its thread's last, for its next piece to be found.
    sums.extend(unfinished);
    sums
}

/// Joins the pieces of each block. One that has ended has its waker and its cause written in.
fn joined(profile: &Profile, count: usize, causes: Vec<Cause>) -> Vec<Block> {
    let wakers = Vec::from_iter(with_wakers(profile.blocks()).map(|it| it.waker));
    let old = profile.chunks[..count].iter().flat_map(|chunk| &chunk.blocks);
    // By thread, where the block is whose next piece is still to come.
    let (mut blocks, mut open) = (Vec::<Block>::new(), FxHashMap::<TrackId, usize>::default());
    for ((&piece, cause), &waker) in old.zip(causes).zip(wakers.iter().rev()) {
        let goes_on = piece.waker == Waker::Later;
        // Only a wait's waker counts, and only that of its last piece as a wakeup.
        let waker = if goes_on && piece.kind != BlockKind::Wait { Waker::Unknown } else { waker };
        let known = if goes_on && waker == Waker::Unknown {
            piece
        } else {
            Block { waker, cause, ..piece }
        };
        let can_be_joined = !piece.is_estimate && piece.kind != BlockKind::Runnable;
        let is_before = |&at: &usize| {
            let before = &blocks[at];
            (before.times().end, before.marks, before.stack, before.kind)
                == (piece.start, piece.marks, piece.stack, piece.kind)
        };
        let at = can_be_joined.then(|| open.remove(&piece.track)).flatten().filter(is_before);
        let at = at.unwrap_or(blocks.len());
        match blocks.get_mut(at) {
            Some(it) => *it = Block { start: it.start, length: it.length + piece.length, ..known },
            None => blocks.push(known),
        }
        open.extend((can_be_joined && goes_on).then_some((piece.track, at)));
    }
    blocks
}
