//! Sums a profile's events by thread and stack.

use rustc_hash::FxHashMap;

use super::causes;
use super::wait_kind::WaitKinds;
use crate::model::{
    Block, BlockKind, Context, Cost, Frame, Id, Measure, Profile, StackId, StackTotal, Table,
    TrackId, Waker, id_type,
};

id_type!(SumId);

pub fn sum(profile: &Profile) -> Vec<StackTotal> {
    let mut kinds = WaitKinds::new(profile);
    let mut costs = sum_blocks(profile, &mut kinds);
    let mut found = FxHashMap::<Context, Cost>::default();
    for &measure in Measure::ALL {
        for (context, amount) in
            measure.definition().from_events.into_iter().flat_map(|it| it(profile))
        {
            let sum = &mut found.entry(context).or_default()[measure];
            *sum = sum.saturating_add(amount);
        }
    }

    let unwoken = |(context, cost)| StackTotal::unwoken(context, cost);
    costs.extend(sum_samples(profile).chain(found).map(unwoken));
    costs.extend(profile.totals().map(|&total| match total.cost[Measure::Wait] {
        0 => total,
        _ => {
            StackTotal { cause: causes::direct(kinds.of(total.stack), total.waker, None), ..total }
        }
    }));
    // Sorting the keys alone moves far fewer bytes.
    costs.sort_by_cached_key(|it| (it.track, it.marks, it.stack, it.waker, it.cause));
    costs
}

fn sum_blocks(profile: &Profile, kinds: &mut WaitKinds) -> Vec<StackTotal> {
    // The table has only positions, since a sum is several times the size of its key.
    let (mut keys, mut sums) = (Table::<SumId, _>::default(), Vec::<StackTotal>::new());
    let causes = causes::of_blocks(profile, kinds);
    for (block, cause) in with_wakers(profile.blocks()).zip(causes.into_iter().rev()) {
        let Block { track, marks, stack, .. } = block;
        let waker = if block.kind == BlockKind::Wait { block.waker } else { Waker::Unknown };
        match sums.get_mut(keys.intern((track, marks, stack, waker, cause)).index()) {
            Some(sum) => sum.cost += (&block).into(),
            None => {
                let (stack, cost) = (without_scheduler_hook(profile, stack), (&block).into());
                sums.push(StackTotal { track, marks, stack, waker, cause, cost });
            }
        }
    }
    sums
}

/// Backwards, and each with the waker that only the last piece of a block knows.
pub fn with_wakers<'a>(
    blocks: impl DoubleEndedIterator<Item = &'a Block>,
) -> impl Iterator<Item = Block> {
    let mut next_piece = FxHashMap::<TrackId, Block>::default();
    blocks.rev().copied().map(move |mut block| {
        if block.waker == Waker::Later {
            let next =
                next_piece.get(&block.track).filter(|it| it.start == block.start + block.length);
            block.waker = next.map_or(Waker::Unknown, |next| next.waker);
        }
        if !block.is_estimate && block.kind != BlockKind::Runnable {
            next_piece.insert(block.track, block);
        }
        block
    })
}

fn sum_samples(profile: &Profile) -> impl Iterator<Item = (Context, Cost)> {
    // Most stacks belong to one track, and an array is several times faster than a map.
    let mut first_track: Vec<Option<(TrackId, u32, u64)>> = vec![None; profile.stacks.len()];
    let mut others = FxHashMap::<Context, (u64, u64)>::default();
    for sample in profile.samples() {
        let slot = sample
            .stack
            .filter(|_| sample.marks.is_none())
            .map(|stack| &mut first_track[stack.index()]);
        match slot.map(|slot| slot.get_or_insert((sample.track, 0, 0))) {
            Some((track, samples, weight)) if *track == sample.track && *samples < u32::MAX => {
                (*samples, *weight) = (*samples + 1, weight.saturating_add(sample.weight));
            }
            _ => {
                let (samples, weight) =
                    others.entry((sample.track, sample.marks, sample.stack)).or_default();
                (*samples, *weight) = (*samples + 1, weight.saturating_add(sample.weight));
            }
        }
    }
    let firsts = first_track.into_iter().enumerate().filter_map(|(stack, slot)| {
        let (track, samples, weight) = slot?;
        Some(((track, None, Some(StackId::from_index(stack))), (samples.into(), weight)))
    });
    firsts.chain(others).map(|(context, sum)| (context, profile.info.measures.cost_of_samples(sum)))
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
