//! What the nodes of a tree stand for. Many frames share one function, and one frame holds
//! several when calls were inlined.

use crate::model::{Frame, FrameId, Id, ModuleId, Profile, StringId, Table, id_type};

id_type!(FunctionId);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum FunctionKind {
    Process,
    Thread,
    Truncation,
    Native,
    Inlined,
    Kernel,
}

impl FunctionKind {
    /// Whether it is code, as opposed to a label that rprof adds.
    pub fn is_code(self) -> bool {
        self >= Self::Native
    }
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

    pub fn iter(&self) -> impl Iterator<Item = (FunctionId, &Function)> {
        self.table.iter()
    }

    pub fn add(&mut self, name: &str, kind: FunctionKind, module: Option<ModuleId>) -> FunctionId {
        let name = self.names.intern_str(name);
        self.intern(Function { name, kind, module })
    }

    pub fn intern(&mut self, function: Function) -> FunctionId {
        self.table.intern(function)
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
        use FunctionKind::{Inlined, Kernel, Native, Truncation};
        let mut names = profile.symbols(frame).iter().map(|symbol| &*profile.strings[symbol.name]);
        match profile.frames[frame] {
            Frame::Native { module, offset } => {
                let outermost = match names.next() {
                    Some(name) => self.add(name, Native, Some(module)),
                    None => {
                        let name = profile.modules[module].name_for_offset(offset);
                        self.add(&name, Native, Some(module))
                    }
                };
                let inlined = names.map(|name| self.add(name, Inlined, Some(module)));
                std::iter::once(outermost).chain(inlined).collect()
            }
            Frame::Kernel { .. } => {
                let name = names.next().unwrap_or("[kernel]");
                let label = is_interrupt_entry(name).then_some("[interrupt]");
                label.into_iter().chain([name]).map(|name| self.add(name, Kernel, None)).collect()
            }
            Frame::Named { name } => vec![self.add(&profile.strings[name], Native, None)],
            Frame::Truncated(why) => {
                vec![self.add(&format!("[truncated: {}]", why.reason()), Truncation, None)]
            }
        }
    }
}

/// What follows such a frame is not the interrupted thread's own work.
fn is_interrupt_entry(kernel_function: &str) -> bool {
    kernel_function == "asm_common_interrupt" || kernel_function.starts_with("asm_sysvec_")
}
