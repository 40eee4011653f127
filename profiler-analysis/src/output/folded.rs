//! Folded stacks: `process;outermost;...;innermost COUNT`, one line for each distinct stack.

use std::io::{self, Write};
use std::ops::AddAssign;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Shape;
use crate::model::{Cost, Id, Measure, StringId, Table, Unit};
use crate::query::{FunctionId, FunctionKind, NodeId, Query, Tree, abbreviated_apart};
use crate::text;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Counts {
    /// Only in a comparison.
    pub before: u64,
    pub width: u64,
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.before = self.before.saturating_add(other.before);
        self.width = self.width.saturating_add(other.width);
    }
}

/// A tree of frames as they are written, in which functions that read alike are one.
#[derive(Default)]
pub struct Folded {
    tree: Tree<StringId, Counts>,
    labels: Table<StringId, Box<str>>,
    /// By label.
    kinds: Vec<FunctionKind>,
    /// Each line then has the count before, and the count after.
    pub is_comparison: bool,
    /// The counts are millionths, and are written with their fractions.
    pub has_fractions: bool,
}

/// An amount as a line counts it: times are in microseconds.
pub fn count_of(amount: u64, unit: Unit) -> u64 {
    if unit == Unit::Nanoseconds { amount.saturating_add(500) / 1000 } else { amount }
}

impl Folded {
    pub fn of(query: &mut Query, shape: Shape, measure: Measure) -> Self {
        let unit = query.measures.unit(measure);
        let mut folded = Self { has_fractions: unit == Unit::Millionths, ..Self::default() };
        folded.add(query, shape, |cost| Counts {
            before: 0,
            width: count_of(cost.get(measure), unit),
        });
        folded
    }

    pub fn add(&mut self, query: &mut Query, shape: Shape, count: impl Fn(Cost) -> Counts) {
        let tree = query.grouped_tree(shape.threads, shape.by);
        let tree = if shape.reverse { tree.reversed() } else { tree };
        let mut known = FxHashMap::<FunctionId, StringId>::default();
        let label_of = |node, _| {
            let function = tree.key(node);
            Some(*known.entry(function).or_insert_with(|| {
                let kind = query.functions.get(function).kind;
                let suffix = if let FunctionKind::Code(code) = kind { code.suffix() } else { "" };
                let label =
                    self.labels.intern_str(&(as_one_frame(&query.label(function)) + suffix));
                self.kinds.resize(self.labels.len(), kind);
                label
            }))
        };
        self.tree.graft(&tree, label_of, count);
    }

    pub fn labels(&self) -> impl Iterator<Item = (&str, FunctionKind)> {
        self.labels.iter().map(|(id, label)| (&**label, self.kinds[id.index()]))
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        self.for_each_line(|line| writeln!(out, "{line}"))
    }

    /// Makes each frame that is too narrow to see part of its parent, and more of them if the rest
    /// would be too many to draw.
    pub fn pruned(self, resolution: u64, max_frames: usize) -> Self {
        let (totals, tree) = (self.tree.totals(), &self.tree);
        let roots = tree.nodes().filter(|&node| tree.parent(node).is_none());
        let whole = roots.fold(0, |sum: u64, root| sum.saturating_add(totals[root.index()].width));
        let mut narrowest = (whole / resolution).max(1);
        while narrowest < whole
            && totals.iter().filter(|it| it.width >= narrowest).count() > max_frames
        {
            narrowest = narrowest.saturating_mul(2).min(whole);
        }
        let is_shown =
            |node: NodeId| totals[node.index()].width >= narrowest || tree.parent(node).is_none();
        Self { tree: tree.map(|node, _| is_shown(node).then(|| tree.key(node))), ..self }
    }

    /// Abbreviates the labels that are longer than `longest`, to `max_chars`.
    pub fn abbreviated(self, longest: usize, max_chars: usize) -> Self {
        let is_long = |(id, label): (StringId, &str)| {
            label.len() > longest && matches!(self.kinds[id.index()], FunctionKind::Code(_))
        };
        let used = FxHashSet::from_iter(self.tree.nodes().map(|node| self.tree.key(node)));
        let long = Vec::from_iter(
            self.labels
                .iter()
                .map(|(id, it)| (id, &**it))
                .filter(|&it| used.contains(&it.0) && is_long(it)),
        );
        let suffix = |id: StringId| {
            if let FunctionKind::Code(code) = self.kinds[id.index()] { code.suffix() } else { "" }
        };
        let names = Vec::from_iter(
            long.iter().map(|&(id, label)| label.strip_suffix(suffix(id)).unwrap_or(label)),
        );
        let shown = long
            .iter()
            .zip(abbreviated_apart(&names, max_chars))
            .map(|(&(id, _), name)| (id, name + suffix(id)));
        let shown = Vec::from_iter(shown);
        let Self { tree, mut labels, mut kinds, .. } = self;
        let mut replaced = FxHashMap::default();
        for (id, label) in shown {
            replaced.insert(id, labels.intern_str(&label));
            kinds.resize(labels.len(), kinds[id.index()]);
        }
        let tree =
            tree.map(|node, _| Some(*replaced.get(&tree.key(node)).unwrap_or(&tree.key(node))));
        Self { tree, labels, kinds, ..self }
    }

    /// In order of frame names.
    pub fn for_each_line(&self, mut visit: impl FnMut(&str) -> io::Result<()>) -> io::Result<()> {
        let tree = &self.tree;
        let mut line = String::new();
        let mut ends = vec![0];
        for (node, depth) in tree.depth_first(|node| &self.labels[tree.key(node)]) {
            ends.truncate(depth as usize + 1);
            line.truncate(ends[depth as usize]);
            if depth > 0 {
                line.push(';');
            }
            line.push_str(&self.labels[tree.key(node)]);
            ends.push(line.len());
            let counts = tree.own(node);
            if counts != Counts::default() {
                for count in
                    self.is_comparison.then_some(counts.before).into_iter().chain([counts.width])
                {
                    line += &match self.has_fractions {
                        true => format!(" {}{}", count / 1_000_000, Unit::fraction(count)),
                        false => format!(" {count}"),
                    };
                }
                visit(&line)?;
            }
        }
        Ok(())
    }
}

/// The format has no quoting, so whatever its readers would take for syntax is changed.
fn as_one_frame(name: &str) -> String {
    const NO_BREAK_SPACE: &str = "\u{a0}";
    let mut frame = text::printable(name).trim().replace(';', ":");
    // A last word that is a number would read as a second count.
    if let Some((before, last)) = frame.rsplit_once(' ')
        && last.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.')
    {
        frame = [before, NO_BREAK_SPACE, last].concat();
    }
    match frame.as_bytes() {
        [] => "[unnamed]".into(),
        // A line that starts with it would read as a comment.
        [b'#', ..] => format!("\\{frame}"),
        _ => frame,
    }
}

#[cfg(test)]
mod tests {
    use super::as_one_frame;

    #[test]
    fn names_cannot_add_frames_lines_counts_or_comments() {
        let frames = ["a;b\nc", "worker 12", "# x", " ", "<T as U>::f"].map(as_one_frame);
        assert_eq!(frames, ["a:b\\nc", "worker\u{a0}12", "\\# x", "[unnamed]", "<T as U>::f"]);
    }
}
