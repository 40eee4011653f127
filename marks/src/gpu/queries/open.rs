//! The spans that one thread has open, in any number of contexts or queues.

use std::sync::Arc;

use super::LISTENER;
use super::timer::{Pending, Timer, Tree};
use crate::interop::{lock, now};
use crate::runtime::system;
use crate::wire::gpu::WorkKind;
use crate::wire::record::cut;

const MAX_NAME_BYTES: usize = 256;

/// `Owner` is a context or a queue, and `Place` is where in it a span's end must be written.
pub struct Open<Owner: AsRef<Timer>, Place> {
    /// Each with its innermost open span.
    trees: Vec<(Arc<Owner>, Tree, Option<usize>)>,
    /// Innermost last: each span's tree, or `None` for one that is not timed.
    spans: Vec<Option<(usize, Place)>>,
    thread: u32,
    /// The last tree's numbers of spans and of bytes, which the next is likely to have too.
    sizes: [usize; 2],
}

impl<Owner: AsRef<Timer>, Place> Open<Owner, Place> {
    pub const NEW: Self = Self { trees: Vec::new(), spans: Vec::new(), thread: 0, sizes: [0; 2] };

    #[cfg(feature = "opengl")]
    pub fn has(&self, owner: &Arc<Owner>) -> bool {
        self.trees.iter().any(|it| Arc::ptr_eq(&it.0, owner))
    }

    pub fn begin_untimed(&mut self) {
        self.spans.push(None);
    }

    /// Returns the query that the caller must write, if there is one to spare.
    pub fn begin(&mut self, owner: &Arc<Owner>, name: &[u8], place: Place) -> Option<u32> {
        let (timer, issued): (&Timer, _) = ((**owner).as_ref(), now());
        let Some(slot) = timer.take_slot(issued) else {
            self.begin_untimed();
            return None;
        };
        let known = self.trees.iter().position(|it| Arc::ptr_eq(&it.0, owner));
        let at = known.unwrap_or_else(|| self.add_tree(owner));
        let (_, tree, innermost) = &mut self.trees[at];
        let (first, outer) = (tree.names.len(), innermost.replace(tree.spans.len()));
        tree.names.extend_from_slice(cut(name, MAX_NAME_BYTES));
        let name = first..tree.names.len();
        tree.spans.push(Pending { name, outer, issued, slot, has_end: false, ticks: None });
        if known.is_none() {
            timer.record(WorkKind::Issued, tree).write();
        }
        self.spans.push(Some((at, place)));
        Some(2 * slot)
    }

    fn add_tree(&mut self, owner: &Arc<Owner>) -> usize {
        if self.thread == 0 {
            self.thread = system::thread_id();
        }
        let mut tree = Tree { thread: self.thread, ..Tree::default() };
        tree.thread_name = LISTENER.get().map_or(Vec::new(), |it| (it.thread_name)());
        tree.spans.reserve_exact(self.sizes[0]);
        tree.names.reserve_exact(self.sizes[1]);
        self.trees.push((Arc::clone(owner), tree, None));
        self.trees.len() - 1
    }

    /// `write` is given the query, and says whether it could write it.
    pub fn end(&mut self, write: impl FnOnce(&Owner, Place, u32) -> bool) {
        let Some(Some((at, place))) = self.spans.pop() else { return };
        let (owner, tree, innermost) = &mut self.trees[at];
        let Some(span) = innermost.map(|it| &mut tree.spans[it]) else { return };
        (span.has_end, *innermost) = (write(owner, place, 2 * span.slot + 1), span.outer);
        // Spans end in the reverse order of their begins, so a tree that is complete is the last.
        if let Some((owner, tree, _)) = self.trees.pop_if(|it| it.2.is_none()) {
            self.sizes = [tree.spans.len(), tree.names.len()];
            lock(&(*owner).as_ref().pool).ended.push_back(tree);
        }
    }
}

/// The spans that a thread leaves open are lost, and those inside them are not.
impl<Owner: AsRef<Timer>, Place> Drop for Open<Owner, Place> {
    fn drop(&mut self) {
        while !self.spans.is_empty() {
            self.end(|_, _, _| false);
        }
    }
}
