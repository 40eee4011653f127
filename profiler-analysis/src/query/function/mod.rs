//! What the nodes of a tree stand for. Many frames share one function, and one frame holds
//! several when calls were inlined.
//!
//! A function is an identity: its kind of code, its module, its file and its whole name. Views group
//! by that, and ask [`Labels`] what to call it.

mod abbreviate;
mod find;
mod labels;
mod language;
mod matching;
mod places;
mod python;
mod scope;
pub(super) mod scripts;
mod sources;
mod syntax;

use rustc_hash::FxHashMap;

pub use self::abbreviate::{abbreviated, abbreviated_apart};
pub use self::labels::Labels;
pub use self::language::Language;
pub use self::matching::match_functions;
pub use self::scope::Scopes;
use self::sources::Sources;
pub use self::syntax::short_name;
use crate::model::{
    ANONYMOUS_CODE, CodeKind, Frame, FrameId, GUESSED_STEP, Id, ModuleId, Profile, StringId,
    Symbol, Table, id_type,
};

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
    /// Tells apart the functions of one name that a module has from different source files.
    namesake: u32,
}

#[derive(Default)]
pub struct Functions {
    names: Table<StringId, Box<str>>,
    table: Table<FunctionId, Function>,
    /// Filled as frames are first asked for.
    by_frame: Vec<Box<[FunctionId]>>,
    /// By name and module.
    sources: FxHashMap<(StringId, Option<ModuleId>), Sources>,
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

    /// The source file, if it is known.
    pub fn file<'a>(&self, profile: &'a Profile, id: FunctionId) -> Option<&'a str> {
        Some(&profile.strings[self.sources_of(id)?.file(self.table[id].namesake)?])
    }

    /// The same, but only if it is part of the function's identity, and so can never change.
    pub fn defining_file<'a>(&self, profile: &'a Profile, id: FunctionId) -> Option<&'a str> {
        self.file(profile, id)
            .filter(|it| self.table[id].namesake > 0 || sources::defines_functions(it))
    }

    /// The path of its executable or library, or of a script.
    pub fn module<'a>(&self, profile: &'a Profile, id: FunctionId) -> Option<&'a str> {
        Some(&profile.modules[self.table[id].module?].path)
    }

    pub fn language(&self, profile: &Profile, id: FunctionId) -> Option<Language> {
        let FunctionKind::Code(kind) = self.table[id].kind else { return None };
        let of_module =
            self.table[id].module.and_then(|it| Language::named(&profile.modules[it].language));
        of_module.or_else(|| Language::of(self.name(id), self.file(profile, id), kind))
    }

    pub fn aliases<'a>(
        &self,
        profile: &'a Profile,
        id: FunctionId,
    ) -> impl Iterator<Item = &'a str> + use<'a> {
        let aliases = self.sources_of(id).and_then(|it| it.aliases);
        aliases.map_or("", |it| &profile.strings[it]).split_whitespace()
    }

    fn sources_of(&self, id: FunctionId) -> Option<&Sources> {
        let Function { name, module, kind, .. } = self.table[id];
        self.sources.get(&(name, module)).filter(|_| matches!(kind, FunctionKind::Code(_)))
    }

    fn add(&mut self, name: &str, kind: FunctionKind, module: Option<ModuleId>) -> FunctionId {
        let name = self.names.intern_str(name);
        self.table.intern(Function { name, kind, module, namesake: 0 })
    }

    fn add_symbol(
        &mut self,
        profile: &Profile,
        symbol: Symbol,
        kind: CodeKind,
        module: Option<ModuleId>,
    ) -> FunctionId {
        let name = self.names.intern_str(&profile.strings[symbol.name]);
        let namesake = match symbol.file.or(symbol.aliases) {
            Some(_) => self.sources.entry((name, module)).or_default().add(profile, symbol, kind),
            None => 0,
        };
        self.table.intern(Function { name, kind: FunctionKind::Code(kind), module, namesake })
    }

    /// A node that is in no module.
    pub fn label(&mut self, name: &str, kind: FunctionKind) -> FunctionId {
        self.add(name, kind, None)
    }

    /// Stands in for the code of a cost that has no stack.
    pub fn no_stack(&mut self) -> FunctionId {
        self.label("[no stack]", FunctionKind::Truncation)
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

    /// Whether or not either is inlined.
    pub fn are_same(&self, one: FunctionId, other: FunctionId) -> bool {
        self.as_called(one).unwrap_or(one) == self.as_called(other).unwrap_or(other)
    }

    /// As [`Functions::not_inlined`] has given it before.
    pub fn as_called(&self, id: FunctionId) -> Option<FunctionId> {
        match self.table[id] {
            inlined @ Function { kind: FunctionKind::Code(CodeKind::Inlined), .. } => {
                self.table.get(&Function { kind: FunctionKind::Code(CodeKind::Native), ..inlined })
            }
            _ => Some(id),
        }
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

    /// As [`Functions::at_frame`] has given them before.
    pub fn known_at_frame(&self, frame: FrameId) -> &[FunctionId] {
        &self.by_frame[frame.index()]
    }

    fn name_frame(&mut self, profile: &Profile, frame: FrameId) -> Vec<FunctionId> {
        let symbols = profile.symbols(frame);
        let name = symbols.first().map(|symbol| &*profile.strings[symbol.name]);
        match profile.frames[frame] {
            Frame::Generated { .. } => vec![match symbols.first() {
                Some(&symbol) => self.add_symbol(profile, symbol, CodeKind::Jit, None),
                None => self.label(ANONYMOUS_CODE, FunctionKind::Code(CodeKind::Jit)),
            }],
            Frame::Native { module, offset } if symbols.is_empty() => {
                let name = profile.modules[module].name_for_offset(offset);
                vec![self.add(&name, FunctionKind::Code(CodeKind::Native), Some(module))]
            }
            Frame::Native { module, .. } => {
                let kinds =
                    std::iter::once(CodeKind::Native).chain(std::iter::repeat(CodeKind::Inlined));
                let add = |(&symbol, kind)| self.add_symbol(profile, symbol, kind, Some(module));
                symbols.iter().zip(kinds).map(add).collect()
            }
            Frame::Kernel { .. } => {
                let (name, kernel) =
                    (name.unwrap_or("[kernel]"), FunctionKind::Code(CodeKind::Kernel));
                let label = is_interrupt_entry(name).then_some("[interrupt]");
                label.into_iter().chain([name]).map(|name| self.label(name, kernel)).collect()
            }
            Frame::Named { .. } if name == Some(GUESSED_STEP) => {
                vec![self.label(GUESSED_STEP, FunctionKind::Truncation)]
            }
            Frame::Named { symbol, kind, module } => {
                vec![self.add_symbol(profile, symbol, kind, module)]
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
