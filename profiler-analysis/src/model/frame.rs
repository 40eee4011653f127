use super::{FileOffset, StringId, id_type};

/// Starts the name of the frame that stands for a kernel or a copy, above the code that launched it.
pub const GPU_FRAME: &str = "[gpu] ";

/// The innermost frame of a thread that stands in the run queue.
pub const WAITING_FOR_CPU: &str = "[waiting for a CPU]";

/// Generated code that no perf map names.
pub const ANONYMOUS_CODE: &str = "[anonymous code]";
/// The module of the functions that are part of JavaScript itself, such as `map`.
pub const BUILT_IN_MODULE: &str = "[built-in]";
/// The native frame of code that an interpreter has compiled. The script's own frames say what it is.
pub const JIT_CODE: &str = "[JIT code]";
/// Stands for the native frames from the root down to such code, if they could not be found.
pub const NATIVE_GAP: &str = "[native callers missing]";
pub const WAITING_FOR_GVL: &str = "[waiting for the GVL]";
/// A wait of a Ruby thread that ends only when the thread has the GVL again.
pub const WAITING_THEN_FOR_GVL: &str = "[waiting, and then for the GVL]";

/// Stands above a frame whose caller was found by a guess, which may have passed over others.
pub const GUESSED_STEP: &str = "[callers may be missing]";

id_type!(FrameId);
id_type!(ModuleId);

/// A file of code.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Module {
    pub path: String,
    pub build_id: Vec<u8>,
    /// For a file that has no build id, what OpenTelemetry calls its `htlhash`.
    pub content_hash: Vec<u8>,
    /// Tells apart files that had the same path and no build id.
    pub fingerprint: u64,
    /// What its symbols' addresses are above their code's offsets, for naming it without the file.
    pub address_shift: Option<u64>,
    /// A script's language as JSON names it, since its path may not tell. Otherwise it is empty.
    pub language: String,
}

/// What a JavaScript function without a name is called.
pub fn anonymous_function(file: &str, line: u32) -> String {
    format!("<anonymous {}:{line}>", file.rsplit('/').next().unwrap_or(file))
}

pub fn is_jitdump(path: &str) -> bool {
    path.strip_suffix(".dump")
        .and_then(|it| it.rsplit_once("/jit-"))
        .is_some_and(|it| it.1.parse::<u32>().is_ok())
}

impl Module {
    pub fn named(path: &str) -> Self {
        Self { path: path.into(), ..Self::default() }
    }

    /// The source file of a managed frame.
    pub fn script(path: &str, language: &str) -> Self {
        Self { language: language.into(), ..Self::named(path) }
    }

    /// Whether it stands for a process's generated code.
    pub fn is_perf_map(&self) -> bool {
        self.path.starts_with("/tmp/perf-") && self.path.ends_with(".map") || is_jitdump(&self.path)
    }

    pub fn file_name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    pub fn is_offset_name(&self, name: &str) -> bool {
        name.strip_prefix('[')
            .and_then(|it| it.strip_prefix(self.file_name()))
            .is_some_and(|it| it.starts_with("+0x"))
    }

    /// The name of code that has no symbol.
    pub fn name_for_offset(&self, offset: FileOffset) -> String {
        format!("[{}+{:#x}]", self.file_name(), offset.0)
    }
}

/// Where a thread was. Names are separate [`Symbol`]s, so capture never waits for them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Frame {
    /// An offset inside the instruction being executed.
    Native {
        module: ModuleId,
        offset: FileOffset,
    },
    Kernel {
        address: u64,
    },
    /// Generated code that is named later, from the perf map or jitdump that is its module.
    Generated {
        module: ModuleId,
        /// Its address, with whatever else tells it from other code that was there.
        key: u64,
    },
    /// Generated or imported code, which comes with its name.
    Named {
        symbol: Symbol,
        kind: CodeKind,
        module: Option<ModuleId>,
    },
    /// Stands at the root of a stack in place of the frames that are missing.
    Truncated(Truncation),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum CodeKind {
    Native,
    Inlined,
    Kernel,
    /// Compiled at run time, or interpreted.
    Jit,
}

impl CodeKind {
    /// In the order that recordings number them.
    pub const ALL: [Self; 4] = [Self::Native, Self::Inlined, Self::Kernel, Self::Jit];

    /// What folded stacks put after the name.
    pub fn suffix(self) -> &'static str {
        match self {
            Self::Native => "",
            Self::Inlined => "_[i]",
            Self::Kernel => "_[k]",
            Self::Jit => "_[j]",
        }
    }
}

/// One function at a frame. A frame has several when calls were inlined, outermost first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Symbol {
    pub name: StringId,
    pub file: Option<StringId>,
    /// 0 if unknown.
    pub line: u32,
    /// The function's other names, with spaces between them.
    pub aliases: Option<StringId>,
}

impl Symbol {
    pub fn without_line(name: StringId) -> Self {
        Self { name, file: None, line: 0, aliases: None }
    }
}

/// Why a stack does not reach its root.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Truncation {
    TooDeep,
    NoUnwindInfo,
    UnreadableFile,
    UnreadableStack,
    UnknownCode,
    MappingsChanged,
    StackNotCopied,
    Compat32,
    PythonNotRead,
    KernelTooDeep,
    JavaNotRead,
    ScriptNotRead,
    NoFramePointer,
}

impl Truncation {
    /// In the order that recordings number them.
    pub const ALL: [Self; 13] = [
        Self::TooDeep,
        Self::NoUnwindInfo,
        Self::UnreadableFile,
        Self::UnreadableStack,
        Self::UnknownCode,
        Self::MappingsChanged,
        Self::StackNotCopied,
        Self::Compat32,
        Self::PythonNotRead,
        Self::KernelTooDeep,
        Self::JavaNotRead,
        Self::ScriptNotRead,
        Self::NoFramePointer,
    ];

    pub fn label(self) -> String {
        format!("[truncated: {}]", self.reason())
    }

    pub fn from_label(label: &str) -> Option<Self> {
        let reason = label.strip_prefix("[truncated: ")?.strip_suffix(']')?;
        Self::ALL.into_iter().find(|why| why.reason() == reason)
    }

    pub fn reason(self) -> &'static str {
        match self {
            Self::TooDeep => "deeper than 1024 frames",
            Self::NoUnwindInfo => "no unwind info",
            Self::UnreadableFile => "file unreadable",
            Self::UnreadableStack => "stack unreadable",
            Self::UnknownCode => "address outside known code",
            Self::MappingsChanged => "mappings changed",
            Self::StackNotCopied => "stack not copied",
            Self::Compat32 => "32-bit process",
            Self::PythonNotRead => "Python frames not read",
            Self::JavaNotRead => "Java frames not read",
            Self::ScriptNotRead => "script's frames not read",
            Self::NoFramePointer => "no frame pointer",
            Self::KernelTooDeep => "kernel stack too deep",
        }
    }
}
