//! A flame graph in character cells, with its roots at the top.

use std::ops::Range;

use crate::model::{Id, Measure};
use crate::order::SortRows;
use crate::query::{FunctionKind, Group, NodeId, Query};

pub struct Flame {
    /// Parents first, and from left to right. Frames narrower than a cell are left out.
    pub frames: Vec<Frame>,
    pub selected: usize,
    /// The first level on the screen.
    pub scroll: usize,
    /// The path to the caller of the first frame.
    above: Vec<String>,
}

pub struct Frame {
    /// What it is searched by, and described as.
    pub label: String,
    pub short_label: String,
    pub kind: FunctionKind,
    pub level: usize,
    pub columns: Range<u16>,
    /// Of the whole graph, however it is zoomed.
    pub percent: f64,
    parent: Option<usize>,
}

impl Flame {
    /// `zoom` is a path of unique labels. The graph is zoomed as far along it as still has samples.
    pub fn new(query: &mut Query, zoom: &[String], width: u16) -> Self {
        let weight: Measure = query.measures.main;
        let tree = query.grouped_tree(false, Group::Function);
        let totals = tree.totals_of(|cost| cost.get(weight));
        let mut children = vec![Vec::new(); totals.len() + 1];
        let slot = |parent: Option<NodeId>| parent.map_or(0, |it| it.index() + 1);
        tree.nodes().for_each(|node| children[slot(tree.parent(node))].push(node));
        let sum = |nodes: &[NodeId]| nodes.iter().map(|it| totals[it.index()]).sum::<u64>().max(1);

        let (mut root, mut above) = (None, Vec::new());
        for label in zoom {
            let named = children[slot(root)]
                .iter()
                .filter(|&&it| query.unique_label(tree.key(it)) == **label);
            let Some(&next) = named.max_by_key(|it| totals[it.index()]) else { break };
            root = Some(next);
            above.push(label.clone());
        }
        above.pop();
        let roots = root.map_or_else(|| children[0].clone(), |it| vec![it]);
        let (whole, shown) = (sum(&children[0]), sum(&roots));
        let column = |offset: u64| (offset as f64 / shown as f64 * f64::from(width)).round() as u16;

        // By name, so that frames keep their places from one second to the next.
        let lay_out = |siblings: &[NodeId], mut start: u64, parent: Option<usize>| {
            let mut siblings = siblings.to_vec();
            siblings.sort_rows_by_key(|&it| query.functions.name(tree.key(it)));
            let place = |node: NodeId| {
                start += totals[node.index()];
                (node, start - totals[node.index()], parent)
            };
            Vec::from_iter(siblings.into_iter().map(place)).into_iter().rev()
        };
        let (mut frames, mut pending) =
            (Vec::<Frame>::new(), Vec::from_iter(lay_out(&roots, 0, None)));
        while let Some((node, start, parent)) = pending.pop() {
            let (function, total) = (tree.key(node), totals[node.index()]);
            let columns = column(start)..column(start + total);
            // Rounding alone would give a cell to some frames that are far narrower.
            if columns.is_empty() || u128::from(total) * 2 * u128::from(width) < shown.into() {
                continue;
            }
            pending.extend(lay_out(&children[slot(Some(node))], start, Some(frames.len())));
            frames.push(Frame {
                label: query.unique_label(function).into(),
                short_label: query.short_label(function).into(),
                kind: query.functions.get(function).kind,
                level: parent.map_or(0, |it| frames[it].level + 1),
                columns,
                percent: 100.0 * total as f64 / whole as f64,
                parent,
            });
        }
        let mut flame = Self { frames, selected: 0, scroll: 0, above };
        flame.selected = flame.widest_below(None).unwrap_or(0);
        flame
    }

    pub fn selected_function(&self) -> Option<String> {
        let frame = self.frames.get(self.selected)?;
        matches!(frame.kind, FunctionKind::Code(_) | FunctionKind::Mark)
            .then(|| frame.label.clone())
    }

    pub fn selected_path(&self) -> Vec<String> {
        let selected = Some(self.selected).filter(|&it| it < self.frames.len());
        let upwards = Vec::from_iter(std::iter::successors(selected, |&it| self.frames[it].parent));
        let below = upwards.into_iter().rev().map(|it| &self.frames[it].label);
        self.above.iter().chain(below).cloned().collect()
    }

    fn below(&self, parent: Option<usize>) -> impl Iterator<Item = usize> {
        (0..self.frames.len()).filter(move |&it| self.frames[it].parent == parent)
    }

    fn widest_below(&self, parent: Option<usize>) -> Option<usize> {
        self.below(parent)
            .max_by(|&a, &b| self.frames[a].percent.total_cmp(&self.frames[b].percent))
    }

    /// Downwards it follows the widest callee.
    pub fn move_down(&mut self, levels: isize) {
        let next = |&at: &usize| match levels {
            ..0 => self.frames.get(at)?.parent,
            _ => self.widest_below(Some(at)),
        };
        let path = std::iter::successors(Some(self.selected), next).skip(1);
        self.selected = path.take(levels.unsigned_abs()).last().unwrap_or(self.selected);
    }

    pub fn move_across(&mut self, is_rightwards: bool) {
        let is_level = |&at: &usize| self.frames[at].level == self.frames[self.selected].level;
        let next = match is_rightwards {
            true => (self.selected + 1..self.frames.len()).find(is_level),
            false => (0..self.selected).rfind(is_level),
        };
        self.selected = next.unwrap_or(self.selected);
    }

    pub fn take_selection_from(&mut self, earlier: &Self) {
        let mut found = None;
        for label in earlier.selected_path().iter().skip(self.above.len()) {
            let Some(next) = self.below(found).find(|&it| self.frames[it].label == *label) else {
                break;
            };
            found = Some(next);
        }
        (self.selected, self.scroll) = (found.unwrap_or(self.selected), earlier.scroll);
    }
}
