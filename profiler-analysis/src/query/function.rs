//! What the nodes of a tree stand for. Many frames share one function, and one frame holds
//! several when calls were inlined.

use rustc_hash::FxHashSet;

use super::QueryError;
use super::names::plain_name;
use crate::model::{
    ANONYMOUS_CODE, CodeKind, Frame, FrameId, Id, ModuleId, Profile, StringId, Table, id_type,
};
use crate::text::shortened;

id_type!(FunctionId);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum FunctionKind {
    Container,
    Process,
    Thread,
    Truncation,
    Waker,
    Mark,
    Code(CodeKind),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Function {
    pub name: StringId,
    pub kind: FunctionKind,
    pub module: Option<ModuleId>,
}

#[derive(Default)]
pub struct Functions {
    names: Table<StringId, Box<str>>,
    table: Table<FunctionId, Function>,
    /// Filled as frames are first asked for.
    by_frame: Vec<Box<[FunctionId]>>,
}

impl Functions {
    pub fn get(&self, id: FunctionId) -> Function {
        self.table[id]
    }

    pub fn name(&self, id: FunctionId) -> &str {
        &self.names[self.table[id].name]
    }

    /// It goes by its file and offset.
    pub fn is_unnamed(&self, profile: &Profile, id: FunctionId) -> bool {
        self.get(id).module.is_some_and(|it| profile.modules[it].is_offset_name(self.name(id)))
    }

    fn add(&mut self, name: &str, kind: FunctionKind, module: Option<ModuleId>) -> FunctionId {
        let name = self.names.intern_str(name);
        self.table.intern(Function { name, kind, module })
    }

    /// A node that is in no module.
    pub fn label(&mut self, name: &str, kind: FunctionKind) -> FunctionId {
        self.add(name, kind, None)
    }

    pub fn mark(&mut self, name: &str) -> FunctionId {
        self.label(&mark_label(name), FunctionKind::Mark)
    }

    pub fn not_inlined(&mut self, id: FunctionId) -> FunctionId {
        match self.table[id] {
            inlined @ Function { kind: FunctionKind::Code(CodeKind::Inlined), .. } => self
                .table
                .intern(Function { kind: FunctionKind::Code(CodeKind::Native), ..inlined }),
            _ => id,
        }
    }

    pub fn name_alone(&mut self, id: FunctionId) -> FunctionId {
        let kind = FunctionKind::Code(CodeKind::Native);
        self.table.intern(Function { kind, module: None, ..self.table[id] })
    }

    /// Those of `among` that a person means by `name`: its exact bearers, else every overload,
    /// else those that it names without their scope.
    pub fn find(
        &self,
        name: &str,
        among: impl Iterator<Item = FunctionId>,
    ) -> Result<FxHashSet<FunctionId>, QueryError> {
        let among: FxHashSet<FunctionId> = among.collect();
        let is_unscoped = |full: &str| {
            plain_name(full).strip_suffix(name).is_some_and(|scope| scope.ends_with([':', '.']))
        };
        let tests: [&dyn Fn(&str) -> bool; 3] =
            [&|full| full == name, &|full| plain_name(full) == name, &is_unscoped];
        for test in tests {
            let found: FxHashSet<_> =
                among.iter().copied().filter(|&id| test(self.name(id))).collect();
            if !found.is_empty() {
                return Ok(found);
            }
        }
        let lowered = name.to_lowercase();
        let mut near: Vec<&str> = among.iter().map(|&id| self.name(id)).collect();
        near.retain(|full| full.to_lowercase().contains(&lowered));
        near.sort_by_key(|full| (full.len(), *full));
        near.dedup();
        let near: Vec<String> = near.iter().take(5).map(|full| shortened(full, 60)).collect();
        let hint =
            if near.is_empty() { String::new() } else { format!("; near it: {}", near.join(", ")) };
        Err(QueryError::NoSuchFunction { name: name.into(), hint })
    }

    /// For a frame that has been named since it was last asked for.
    pub fn forget(&mut self, frame: FrameId) {
        self.by_frame.get_mut(frame.index()).map(std::mem::take);
    }

    /// Outermost first.
    pub fn at_frame(&mut self, profile: &Profile, frame: FrameId) -> &[FunctionId] {
        self.by_frame.resize(profile.frames.len(), Box::default());
        if self.by_frame[frame.index()].is_empty() {
            self.by_frame[frame.index()] = self.name_frame(profile, frame).into();
        }
        &self.by_frame[frame.index()]
    }

    fn name_frame(&mut self, profile: &Profile, frame: FrameId) -> Vec<FunctionId> {
        let [native, inlined, kernel] =
            [CodeKind::Native, CodeKind::Inlined, CodeKind::Kernel].map(FunctionKind::Code);
        let mut names = profile.symbols(frame).iter().map(|symbol| &*profile.strings[symbol.name]);
        match profile.frames[frame] {
            Frame::Native { module, .. } if profile.modules[module].is_perf_map() => {
                let name = names.next().unwrap_or(ANONYMOUS_CODE);
                vec![self.label(name, FunctionKind::Code(CodeKind::Jit))]
            }
            Frame::Native { module, offset } => {
                let outermost = match names.next() {
                    Some(name) => self.add(name, native, Some(module)),
                    None => {
                        let name = profile.modules[module].name_for_offset(offset);
                        self.add(&name, native, Some(module))
                    }
                };
                let inner = names.map(|name| self.add(name, inlined, Some(module)));
                std::iter::once(outermost).chain(inner).collect()
            }
            Frame::Kernel { .. } => {
                let name = names.next().unwrap_or("[kernel]");
                let label = is_interrupt_entry(name).then_some("[interrupt]");
                label.into_iter().chain([name]).map(|name| self.add(name, kernel, None)).collect()
            }
            Frame::Named { symbol, kind, module } => {
                vec![self.add(&profile.strings[symbol.name], FunctionKind::Code(kind), module)]
            }
            Frame::Truncated(why) => vec![self.label(&why.label(), FunctionKind::Truncation)],
        }
    }
}

pub fn mark_label(name: &str) -> String {
    format!("[mark] {name}")
}

/// What follows such a frame is not the interrupted thread's own work.
fn is_interrupt_entry(kernel_function: &str) -> bool {
    ["asm_common_interrupt", "el0t_64_irq", "el1h_64_irq"].contains(&kernel_function)
        || kernel_function.starts_with("asm_sysvec_")
}
