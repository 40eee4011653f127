//! What each of Ruby, PHP and Perl must say of itself, and how its functions become frames.

use profiler_common::unwind::Rule;
use profiler_common::walkers::script::{Frames, detail};
use profiler_common::walkers::{part, word};
use zerocopy::{FromBytes, FromZeros, IntoBytes};

use super::splice::{Native, Placed};
use crate::binary::CodeFile;
use crate::capture::Code;
use crate::model::{BUILT_IN_MODULE, CodeKind, Frame, FrameId, Module, Profile, Symbol};
use crate::resolve::runtimes::exports::Exports;
use crate::text::from_bytes;

pub type Interpreter<L> = <<L as Language>::Frames as Frames>::Interpreter;

/// One build of an interpreter.
pub trait Language: Send + Sync + Sized + 'static {
    type Frames: Frames<Interpreter: FromBytes + IntoBytes + Send> + FromZeros;
    /// What it learns of other files than its own.
    type Libraries: Default + Send;
    const NAME: &str;
    const WALKER: u32;
    /// How the names of its files usually start.
    const FILE_NAMES: &[&str];
    /// A function that every build exports, and no other file.
    const EXPORT: &str;
    /// Leaves what a stub of the JIT's has pushed beyond [`Self::jit_rule`].
    const REST_OF_STUB: Option<Rule> = None;

    fn version(file: Exports) -> Option<String>;

    /// An error says why its frames cannot be read.
    fn read(file: Exports) -> Result<Self, &'static str>;

    /// `shift` is how far the file's addresses are moved in the process.
    fn interpreter(&self, shift: u64) -> Interpreter<Self>;

    /// The rule for the code that its JIT makes.
    fn jit_rule(&self) -> Option<Rule> {
        None
    }

    /// Whether the native frame runs one run of frames.
    fn is_loop(&self, native: &Native, depth: usize) -> bool;

    /// Whether the outermost run stands for nothing that this stack does.
    fn has_idle_top(&self, _: &Native) -> bool {
        false
    }

    fn name(function: &Function) -> String;

    /// Adds what only the native frames show, and moves frames to better places. `state` has the bits
    /// of the walk's anchor that ends no run.
    fn refine(
        &self,
        _: &Native,
        _state: u64,
        _: &mut Vec<Placed>,
        _: &mut Self::Libraries,
        _: &mut Profile,
    ) {
    }
}

/// A frame's function, as the walk describes it. A text that it lacks is empty.
pub struct Function {
    pub name: String,
    pub scope: String,
    pub file: String,
    pub detail: u32,
}

impl Function {
    fn of(code: &Code) -> Self {
        let [name, scope, file] =
            [part::NAME, part::SCOPE, part::FILE].map(|part| from_bytes(&code.parts[part]));
        // RubyGems wraps the path of a file that it wants left out of warnings.
        let wrapped = file.strip_prefix("<internal:/").and_then(|it| it.strip_suffix('>'));
        let file = wrapped.map(|it| format!("/{it}")).unwrap_or(file);
        Self { name, scope, file, detail: code.detail }
    }

    pub fn is(&self, flag: u32) -> bool {
        self.detail & flag != 0
    }

    pub fn first_line(&self) -> u32 {
        self.detail >> detail::FLAG_BITS
    }

    /// The name for code that is in no function.
    pub fn top_level(&self) -> String {
        format!("<top {}>", self.file.rsplit('/').next().unwrap_or_default())
    }
}

/// Interns a frame of the language's. `line` is `None` if there is no source.
pub fn frame_of<L: Language>(
    name: &str,
    path: &str,
    line: Option<u32>,
    profile: &mut Profile,
) -> FrameId {
    let file = line.map(|_| profile.strings.intern_str(path));
    let name = profile.strings.intern_str(name);
    let symbol = Symbol { name, file, line: line.unwrap_or(0), aliases: None };
    let module = Module::script(path, &L::NAME.to_lowercase());
    let module = Some(profile.modules.intern(module));
    profile.frames.intern(Frame::Named { symbol, kind: CodeKind::Jit, module })
}

/// Stands for native frames of the interpreter's, and is hidden as they are.
pub fn engine_frame(name: &str, interpreter: &CodeFile, profile: &mut Profile) -> FrameId {
    let module = Some(profile.modules.intern(interpreter.module()));
    let symbol = Symbol::without_line(profile.strings.intern_str(name));
    profile.frames.intern(Frame::Named { symbol, kind: CodeKind::Jit, module })
}

pub fn named_frame<L: Language>(code: &Code, word: u64, profile: &mut Profile) -> FrameId {
    let function = Function::of(code);
    if function.is(detail::IS_NATIVE) {
        return frame_of::<L>(&L::name(&function), BUILT_IN_MODULE, None, profile);
    }
    let line = (word & word::NO_POSITION) % word::NO_POSITION;
    frame_of::<L>(&L::name(&function), &function.file, Some(line as u32), profile)
}
