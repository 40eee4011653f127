//! Coarser trees: by class, package, module, process, container, pod or namespace.

use rustc_hash::FxHashMap;

use super::contexts::Roots;
use super::function::Scopes;
use super::{CallTree, Function, FunctionId, FunctionKind, Query};
use crate::model::{CodeKind, WAITING_FOR_CPU};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Group {
    Function,
    /// The type or module path that a function is in
    Class,
    /// The crate, the outermost namespace or the Java, Go or Python package
    Package,
    /// The executable or library
    Module,
    /// The name of the process
    Process,
    /// The container or systemd unit, with its processes below it in a tree
    Container,
    /// The Kubernetes pod, likewise
    Pod,
    /// The Kubernetes namespace, likewise
    Namespace,
}

impl Group {
    /// Its groups are of threads, and have no code in them.
    pub fn is_of_threads(self) -> bool {
        matches!(self, Self::Process | Self::Container | Self::Pod | Self::Namespace)
    }
}

impl<'a> Query<'a> {
    /// A call within a group is absorbed by the caller's node.
    pub fn grouped_tree(&mut self, threads: bool, by: Group) -> CallTree {
        let tree = self.call_tree(Roots { by, threads });
        match by {
            Group::Function => tree,
            // Where there is no process, as in folded stacks, the first frame stands for it.
            Group::Process => tree.map(|node, parent| {
                let is_thread = self.functions.get(tree.key(node)).kind == FunctionKind::Thread;
                (parent.is_none() || is_thread).then_some(tree.key(node))
            }),
            Group::Container | Group::Pod | Group::Namespace => tree.map(|node, _| {
                let kind = self.functions.get(tree.key(node)).kind;
                let is_root = matches!(
                    kind,
                    FunctionKind::Container | FunctionKind::Process | FunctionKind::Thread
                );
                is_root.then_some(tree.key(node))
            }),
            _ => {
                let (scopes, mut groups) = (Scopes::new(self), FxHashMap::default());
                tree.map(|node, parent| {
                    let function = tree.key(node);
                    let group = *groups
                        .entry(function)
                        .or_insert_with(|| self.group_of(&scopes, function, by));
                    let is_mark = self.functions.get(group).kind == FunctionKind::Mark;
                    Some(group).filter(|&group| is_mark || Some(group) != parent)
                })
            }
        }
    }

    pub(super) fn group_of(
        &mut self,
        scopes: &Scopes<'a>,
        id: FunctionId,
        by: Group,
    ) -> FunctionId {
        let Function { kind: FunctionKind::Code(kind), .. } = self.functions.get(id) else {
            return id;
        };
        if kind == CodeKind::Kernel {
            return self.functions.label("[kernel]", FunctionKind::Code(kind));
        }
        if self.functions.name(id) == WAITING_FOR_CPU {
            return id;
        }
        let module = scopes.module(self, id);
        let group = match by {
            Group::Module => Some(module.unwrap_or("[unknown]").to_owned()),
            Group::Class => scopes.class(self, id),
            _ => scopes.package(self, id),
        };
        // C has no scopes, so its module is the nearest thing.
        let group = group.unwrap_or_else(|| {
            format!("[{}]", module.unwrap_or("global").trim_matches(['[', ']']))
        });
        self.functions.label(&group, FunctionKind::Code(CodeKind::Native))
    }
}
