//! Folded stacks: `process;outermost;...;innermost COUNT`, one line for each distinct stack.

use std::io::{self, Write};
use std::ops::{AddAssign, SubAssign};

use rustc_hash::FxHashMap;

use super::Shape;
use crate::model::{CodeKind, Cost, Id, Measure, StringId, Table, Unit};
use crate::query::{FunctionId, FunctionKind, Query, Tree};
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

impl SubAssign for Counts {
    fn sub_assign(&mut self, other: Self) {
        self.before = self.before.saturating_sub(other.before);
        self.width = self.width.saturating_sub(other.width);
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

    pub fn tree(&self) -> &Tree<StringId, Counts> {
        &self.tree
    }

    /// Its name is without the ending that tells its kind.
    pub fn label(&self, id: StringId) -> (&str, FunctionKind) {
        let (label, kind) = (&*self.labels[id], self.kinds[id.index()]);
        let endings = CodeKind::ALL.into_iter().filter(|&code| code != CodeKind::Native);
        let mut named = endings.filter_map(|code| label.strip_suffix(code.suffix()));
        (named.next().unwrap_or(label), kind)
    }

    /// In order of frame names.
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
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
                writeln!(out, "{line}")?;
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
