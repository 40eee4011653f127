//! Sums a profile's events by thread and stack.

use rustc_hash::FxHashMap;

use crate::model::{
    Block, BlockKind, Cost, Frame, Id, MarkId, Nanos, Profile, StackId, TrackId, Waker,
};

#[derive(Clone, Copy, Debug)]
pub struct StackCost {
    pub track: TrackId,
    pub marks: Option<MarkId>,
    pub stack: Option<StackId>,
    /// Known only for waits.
    pub waker: Waker,
    pub cost: Cost,
}

type Context = (TrackId, Option<MarkId>, Option<StackId>);

pub fn sum(profile: &Profile) -> Vec<StackCost> {
    let mut blocked = FxHashMap::<(Context, Waker), Cost>::default();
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
        *blocked.entry(((block.track, block.marks, block.stack), waker)).or_default() +=
            (&block).into();
    }

    let totals = profile.totals().map(|total| ((total.track, None, total.stack), total.cost));
    let unwoken = |((track, marks, stack), cost)| StackCost {
        track,
        marks,
        stack,
        waker: Waker::Unknown,
        cost,
    };
    let mut costs: Vec<StackCost> =
        sum_samples(profile).chain(totals).chain(sum_gpu_work(profile)).map(unwoken).collect();
    costs.extend(blocked.into_iter().map(|(((track, marks, stack), waker), cost)| StackCost {
        track,
        marks,
        stack: without_scheduler_hook(profile, stack),
        waker,
        cost,
    }));
    costs.sort_unstable_by_key(|it| (it.track, it.marks, it.stack, it.waker));
    costs
}

fn sum_samples(profile: &Profile) -> impl Iterator<Item = (Context, Cost)> {
    // Most stacks belong to one track, and an array is several times faster than a map.
    let mut first_track: Vec<Option<(TrackId, u32, Nanos)>> = vec![None; profile.stacks.len()];
    let mut others = FxHashMap::<Context, Cost>::default();
    for sample in profile.samples() {
        let slot = sample
            .stack
            .filter(|_| sample.marks.is_none())
            .map(|stack| &mut first_track[stack.index()]);
        match slot.map(|slot| slot.get_or_insert((sample.track, 0, Nanos(0)))) {
            Some((track, samples, cpu)) if *track == sample.track && *samples < u32::MAX => {
                (*samples, *cpu) = (*samples + 1, *cpu + sample.weight);
            }
            _ => {
                *others.entry((sample.track, sample.marks, sample.stack)).or_default() +=
                    sample.into()
            }
        }
    }
    let firsts = first_track.into_iter().enumerate().filter_map(|(stack, slot)| {
        let (track, samples, cpu) = slot?;
        let cost = Cost { samples: samples.into(), cpu, ..Cost::default() };
        Some(((track, None, Some(StackId::from_index(stack))), cost))
    });
    firsts.chain(others)
}

fn sum_gpu_work(profile: &Profile) -> impl Iterator<Item = (Context, Cost)> {
    let mut sums = FxHashMap::<Context, Cost>::default();
    for span in profile.spans().filter(|span| span.kind.is_on_gpu()) {
        let marks = profile.marks[span.mark].outer;
        sums.entry((span.track, marks, span.stack)).or_default().gpu += span.length;
    }
    sums.into_iter()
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
