//! Which frames of a flame graph are drawn, and where.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use crate::model::{Id, StringId};
use crate::output::folded::{Counts, Folded};

/// A frame narrower than the graph's width divided by this is drawn as part of its parent.
const RESOLUTION: u64 = 5000;
/// About what a browser can still open.
const MAX_FRAMES: usize = 150_000;
const MAX_THIN_NAMES: usize = 2000;

pub struct Placed {
    /// The root has none.
    pub label: Option<StringId>,
    pub depth: u32,
    /// In the unit of the counts.
    pub start: u64,
    pub total: Counts,
    /// What is not in a frame that is drawn below it.
    pub own: Counts,
}

pub struct Layout {
    /// Row by row from the root, and from left to right.
    pub frames: Vec<Placed>,
    /// The names whose frames that are not drawn would together be wide enough, with that width.
    pub too_thin: Vec<(StringId, u64)>,
}

impl Layout {
    pub fn of(folded: &Folded) -> Self {
        let (tree, totals) = (folded.tree(), folded.tree().totals());
        let mut whole = Counts::default();
        let roots = tree.nodes().filter(|&node| tree.parent(node).is_none());
        roots.for_each(|root| whole += totals[root.index()]);
        let narrowest = narrowest_drawn(&totals, whole.width);
        let mut drawn =
            Vec::from_iter(tree.nodes().filter(|node| totals[node.index()].width >= narrowest));
        // A parent's number is below its children's, so it is placed before them.
        drawn.sort_by_key(|&node| (tree.parent(node), folded.label(tree.key(node)).0));

        let mut frames = vec![Placed { label: None, depth: 0, start: 0, total: whole, own: whole }];
        let mut place_of = vec![0u32; totals.len()];
        for node in drawn {
            place_of[node.index()] = frames.len() as u32;
            let parent =
                &mut frames[tree.parent(node).map_or(0, |it| place_of[it.index()] as usize)];
            let (total, depth) = (totals[node.index()], parent.depth + 1);
            let start = parent.start.saturating_add(parent.total.width - parent.own.width);
            parent.own -= total;
            frames.push(Placed { label: Some(tree.key(node)), depth, start, total, own: total });
        }
        frames.sort_by_key(|it| (it.depth, it.start));
        let mut thin = FxHashMap::<StringId, u64>::default();
        for node in tree.nodes().filter(|node| totals[node.index()].width < narrowest) {
            let sum = thin.entry(tree.key(node)).or_default();
            *sum = sum.saturating_add(totals[node.index()].width);
        }
        let mut too_thin = Vec::from_iter(thin.into_iter().filter(|it| it.1 >= narrowest));
        too_thin.sort_unstable_by_key(|&(label, width)| (Reverse(width), label));
        too_thin.truncate(MAX_THIN_NAMES);
        Self { frames, too_thin }
    }
}

fn narrowest_drawn(totals: &[Counts], whole: u64) -> u64 {
    let mut narrowest = (whole / RESOLUTION).max(1);
    while narrowest < whole && totals.iter().filter(|it| it.width >= narrowest).count() > MAX_FRAMES
    {
        narrowest = narrowest.saturating_mul(2).min(whole);
    }
    narrowest
}
