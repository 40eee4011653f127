//! Sums a profile's events by thread and stack.

use rustc_hash::FxHashMap;

use crate::model::{Block, BlockKind, Cost, Frame, Profile, StackId, TrackId, Waker};

#[derive(Clone, Copy, Debug)]
pub struct StackCost {
    pub track: TrackId,
    pub stack: Option<StackId>,
    /// Known only for waits.
    pub waker: Waker,
    pub cost: Cost,
}

pub fn sum(profile: &Profile) -> Vec<StackCost> {
    let mut on_cpu = FxHashMap::<(TrackId, Option<StackId>), Cost>::default();
    for sample in profile.samples() {
        *on_cpu.entry((sample.track, sample.stack)).or_default() += sample.into();
    }

    let mut blocked = FxHashMap::<(TrackId, Option<StackId>, Waker), Cost>::default();
    // Backwards, because only the last piece of a block knows who ended it.
    let mut next_piece = FxHashMap::<TrackId, Block>::default();
    for mut block in profile.blocks().rev().copied() {
        if block.waker == Waker::Later {
            let next =
                next_piece.get(&block.track).filter(|it| it.start == block.start + block.length);
            block.waker = next.map_or(Waker::Unknown, |next| next.waker);
        }
        if !block.is_estimate {
            next_piece.insert(block.track, block);
        }
        let waker = if block.kind == BlockKind::Wait { block.waker } else { Waker::Unknown };
        *blocked.entry((block.track, block.stack, waker)).or_default() += (&block).into();
    }

    let totals = profile.totals().map(|total| ((total.track, total.stack), total.cost));
    let unwoken = |((track, stack), cost)| StackCost { track, stack, waker: Waker::Unknown, cost };
    let mut costs: Vec<StackCost> = on_cpu.into_iter().chain(totals).map(unwoken).collect();
    costs.extend(blocked.into_iter().map(|((track, stack, waker), cost)| StackCost {
        track,
        stack: without_scheduler_hook(profile, stack),
        waker,
        cost,
    }));
    costs.sort_unstable_by_key(|it| (it.track, it.stack, it.waker));
    costs
}

/// A block's stack is taken from inside rprof's own hook, which is no part of the wait.
pub fn without_scheduler_hook(profile: &Profile, stack: Option<StackId>) -> Option<StackId> {
    const HOOK: [&str; 5] = ["bpf_", "__bpf_", "___bpf_", "__traceiter_", "rprof_"];
    profile.stack_and_callers(stack).find(|&id| {
        let frame = profile.stacks[id].frame;
        let name =
            profile.symbols(frame).first().map_or("", |symbol| &profile.strings[symbol.name]);
        !matches!(profile.frames[frame], Frame::Kernel { .. })
            || !HOOK.iter().any(|it| name.starts_with(it))
    })
}
