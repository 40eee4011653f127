//! Coarser trees: by class, package, module, process or container.

use rustc_hash::FxHashMap;

use super::contexts::Roots;
use super::names::{class_of, package_of};
use super::{CallTree, Function, FunctionId, FunctionKind, Query};
use crate::model::CodeKind;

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
}

impl Group {
    /// Its groups are of threads, and have no code in them.
    pub fn is_of_threads(self) -> bool {
        matches!(self, Self::Process | Self::Container)
    }
}

impl Query<'_> {
    /// A call within a group is absorbed by the caller's node.
    pub fn grouped_tree(&mut self, threads: bool, by: Group) -> CallTree {
        let tree = self.call_tree(Roots { containers: by == Group::Container, threads });
        let mut groups = FxHashMap::<FunctionId, FunctionId>::default();
        match by {
            Group::Function => tree,
            // Where there is no process, as in folded stacks, the first frame stands for it.
            Group::Process => tree.map(|node, parent| {
                let is_thread = self.functions.get(tree.key(node)).kind == FunctionKind::Thread;
                (parent.is_none() || is_thread).then_some(tree.key(node))
            }),
            Group::Container => tree.map(|node, _| {
                let kind = self.functions.get(tree.key(node)).kind;
                let is_root = matches!(
                    kind,
                    FunctionKind::Container | FunctionKind::Process | FunctionKind::Thread
                );
                is_root.then_some(tree.key(node))
            }),
            _ => tree.map(|node, parent| {
                let function = tree.key(node);
                let group = *groups.entry(function).or_insert_with(|| self.group_of(function, by));
                let is_mark = self.functions.get(group).kind == FunctionKind::Mark;
                Some(group).filter(|&group| is_mark || Some(group) != parent)
            }),
        }
    }

    fn group_of(&mut self, id: FunctionId, by: Group) -> FunctionId {
        let Function { kind: FunctionKind::Code(kind), module, .. } = self.functions.get(id) else {
            return id;
        };
        if kind == CodeKind::Kernel {
            return self.functions.label("[kernel]", FunctionKind::Code(kind));
        }
        let file = module.map(|module| self.profile.modules[module].file_name());
        let name = self.functions.name(id);
        let group = match by {
            Group::Module => file.unwrap_or("[unknown]").to_owned(),
            _ => match if by == Group::Class { class_of(name) } else { package_of(name) } {
                Some(scope) => scope.to_owned(),
                // C has no scopes, so its file is the nearest thing.
                None => format!("[{}]", file.unwrap_or("global")),
            },
        };
        self.functions.label(&group, FunctionKind::Code(CodeKind::Native))
    }
}
