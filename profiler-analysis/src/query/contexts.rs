//! Calling-context trees: a node for each distinct chain of calls.

use super::{CallId, FunctionId, FunctionKind, Group, NodeId, Query, Tree};
use crate::model::{ContainerNames, Cost, Id, MarkId, StackId, Track, TrackId, Waker};

pub type CallTree = Tree<FunctionId, Cost>;

/// What a tree shows besides processes.
#[derive(Clone, Copy)]
pub(super) struct Roots {
    /// A container, pod or namespace stands above its processes.
    pub by: Group,
    pub threads: bool,
}

impl Query<'_> {
    /// Each thread's tree, under its process's name. Without `threads`, those of all processes of
    /// one name are merged. Open marks come between a thread and its stack. A wait ends in a
    /// node for whoever ended it.
    pub(super) fn call_tree(&mut self, roots: Roots) -> CallTree {
        let profile = self.profile;
        let mut tree = CallTree::with_capacity(profile.stacks.len().min(16 * self.costs.len()));
        // By call: its node, below the root that last used it.
        let mut placed: Vec<Option<(Option<NodeId>, NodeId)>> = Vec::new();
        let mut unplaced: Vec<CallId> = Vec::new();
        let costs = std::mem::take(&mut self.costs);
        for of_track in costs.chunk_by(|a, b| (a.track, a.marks) == (b.track, b.marks)) {
            let marks = of_track[0].marks.filter(|_| !self.is_focused());
            let root = self.place_marks(&mut tree, of_track[0].track, marks, roots);
            for entry in of_track {
                let mut node = root;
                let innermost = self.innermost_call(entry.stack);
                placed.resize(placed.len().max(innermost.map_or(0, |it| it.index() + 1)), None);
                for id in self.call_and_callers(innermost) {
                    match placed[id.index()] {
                        Some((below, known)) if below == root => {
                            node = Some(known);
                            break;
                        }
                        _ => unplaced.push(id),
                    }
                }
                while let Some(id) = unplaced.pop() {
                    node = Some(tree.child(node, self.call(id).function));
                    placed[id.index()] = node.map(|node| (root, node));
                }
                if entry.stack.is_none() {
                    node = Some(tree.child(node, self.functions.no_stack()));
                }
                if let Some(label) = self.end_of_wait(entry, roots.threads) {
                    node = Some(tree.child(node, label));
                }
                if let Some(node) = node {
                    tree.add(node, entry.cost);
                }
            }
        }
        self.costs = costs;
        tree
    }

    /// The node of the innermost mark, or of the track if there is none.
    pub(super) fn place_marks(
        &mut self,
        tree: &mut CallTree,
        track: TrackId,
        marks: Option<MarkId>,
        roots: Roots,
    ) -> Option<NodeId> {
        let profile = self.profile;
        let marks: Vec<FunctionId> = profile
            .mark_and_outer(marks)
            .map(|id| self.functions.mark(profile.mark_name(id)))
            .collect();
        let labels = self.track_labels(track, roots).chain(marks.into_iter().rev());
        labels.fold(None, |parent, label| Some(tree.child(parent, label)))
    }

    /// Outermost first, whether or not they are shown.
    pub fn all_functions_of(&mut self, stack: Option<StackId>) -> Vec<FunctionId> {
        let (profile, mut functions) = (self.profile, Vec::new());
        for id in profile.stack_and_callers(stack) {
            functions
                .extend(self.functions.at_frame(profile, profile.stacks[id].frame).iter().rev());
        }
        functions.reverse();
        functions
    }

    /// What is shown of a stack that was taken inside the marks library, without that library's part.
    pub fn stack_of_mark(&mut self, stack: Option<StackId>) -> Vec<FunctionId> {
        const LIBRARIES: [&str; 4] = ["rprof_", "<rprof_", "rprof::", "_rmt_"];
        let mut functions = self.functions_of(stack);
        let is_library =
            |&id: &FunctionId| LIBRARIES.iter().any(|it| self.functions.name(id).starts_with(it));
        functions.truncate(functions.iter().position(is_library).unwrap_or(usize::MAX));
        functions
    }

    fn track_labels(
        &mut self,
        id: TrackId,
        Roots { by, threads }: Roots,
    ) -> impl Iterator<Item = FunctionId> + use<> {
        let track = self.profile.track(id);
        let (process, thread) =
            (&self.profile.strings[track.process_name], self.thread_name(id, true));
        let process =
            (!process.is_empty()).then(|| self.functions.label(process, FunctionKind::Process));
        let thread = (threads && !thread.is_empty())
            .then(|| self.functions.label(&thread, FunctionKind::Thread));
        let container = self.container_group(track, by);
        let container = container.map(|it| self.functions.label(&it, FunctionKind::Container));
        [container, process, thread].into_iter().flatten()
    }

    /// `None` unless `by` is one of the groups that hold processes.
    fn container_group(&self, track: &Track, by: Group) -> Option<String> {
        let names = self.profile.container_names(track);
        let (name, otherwise) = match by {
            Group::Container if self.showing().is_for_people => {
                (self.profile.container_title(track), "[no container]")
            }
            // Programs pass it on to other tools, as an id.
            Group::Container => {
                (track.container.map(|it| self.profile.strings[it].to_string()), "[no container]")
            }
            Group::Pod => (ContainerNames { name: None, ..names }.path(), "[no pod]"),
            Group::Namespace => (names.namespace.map(String::from), "[no namespace]"),
            _ => return None,
        };
        Some(name.unwrap_or(otherwise.into()))
    }

    pub fn thread_name(&self, id: TrackId, with_tid: bool) -> String {
        let track = self.profile.track(id);
        let name = &self.profile.strings[track.thread_name];
        if with_tid && track.tid.0 != 0 && !track.tid.is_stream() {
            format!("{name} ({})", track.tid)
        } else {
            name.to_string()
        }
    }

    pub fn waker_name(&self, waker: Waker, with_tid: bool) -> Option<String> {
        match waker {
            Waker::Thread(track) => Some(self.thread_name(track, with_tid)),
            Waker::Interrupt => Some(Waker::INTERRUPT_NAME.into()),
            Waker::Unknown | Waker::Later => None,
        }
    }
}
