//! Folded stacks: `process;outermost;...;innermost COUNT`, one line for each distinct stack.

use std::io::{self, Write};

use super::Subject;
use crate::model::{Id, StringId, Table};
use crate::query::{CallTree, FunctionId, FunctionKind, Functions};
use crate::text;

pub fn write(subject: &Subject, out: &mut dyn Write) -> io::Result<()> {
    Folded::of(subject).for_each_stack(0, |stack, count| writeln!(out, "{stack} {count}"))
}

/// A tree in which functions that would be written alike are one.
pub struct Folded {
    tree: CallTree,
    /// By function.
    labels: Vec<String>,
}

impl Folded {
    pub fn of(Subject { tree, functions, .. }: &Subject) -> Self {
        let labels: Vec<String> = functions.iter().map(|(id, _)| label(functions, id)).collect();
        let mut distinct = Table::<StringId, &str>::default();
        let mut first_with_label = Vec::new();
        let mut representative = Vec::with_capacity(labels.len());
        for (id, _) in functions.iter() {
            let label = distinct.intern(&labels[id.index()]).index();
            if label == first_with_label.len() {
                first_with_label.push(id);
            }
            representative.push(first_with_label[label]);
        }
        Self { tree: tree.map(|id| Some(representative[id.index()])), labels }
    }

    pub fn label(&self, function: FunctionId) -> &str {
        &self.labels[function.index()]
    }

    /// In order of frame names. A subtree with fewer than `smallest` samples counts as its parent's.
    pub fn for_each_stack(
        &self,
        smallest: u64,
        mut visit: impl FnMut(&str, u64) -> io::Result<()>,
    ) -> io::Result<()> {
        let tree = &self.tree;
        let totals = tree.totals();
        let is_shown = |node, depth| totals[Id::index(node)] >= smallest || depth == 0;
        let mut counts = totals.clone();
        for (id, node) in tree.nodes.iter() {
            if let Some(parent) = node.parent.filter(|_| is_shown(id, 1)) {
                counts[parent.index()] -= totals[id.index()];
            }
        }

        let mut stack = String::new();
        let mut ends = vec![0];
        for (node, depth) in tree.depth_first(|node| self.label(tree.nodes[node].function)) {
            if !is_shown(node, depth) {
                continue;
            }
            ends.truncate(depth + 1);
            stack.truncate(ends[depth]);
            if depth > 0 {
                stack.push(';');
            }
            stack.push_str(self.label(tree.nodes[node].function));
            ends.push(stack.len());
            if counts[node.index()] > 0 {
                visit(&stack, counts[node.index()])?;
            }
        }
        Ok(())
    }
}

fn label(functions: &Functions, id: FunctionId) -> String {
    let suffix = match functions.get(id).kind {
        FunctionKind::Kernel => "_[k]",
        FunctionKind::Inlined => "_[i]",
        _ => "",
    };
    as_one_frame(functions.name(id)) + suffix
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
