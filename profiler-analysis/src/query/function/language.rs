//! The language that a function was written in, as far as its file and its name tell.

use crate::model::CodeKind;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    Assembly,
    C,
    Cpp,
    Rust,
    Go,
    Python,
    Java,
    JavaScript,
    Ruby,
    Php,
    Perl,
}

/// Each with its name in JSON and the endings of its files.
const LANGUAGES: [(Language, &str, &[&str]); 11] = [
    (Language::Assembly, "assembly", &["S", "s", "asm"]),
    (Language::C, "c", &["c"]),
    (Language::Cpp, "c++", &["cc", "cpp", "cxx", "c++", "C", "hh", "hpp", "hxx", "tcc", "cu"]),
    (Language::Rust, "rust", &["rs"]),
    (Language::Go, "go", &["go"]),
    (Language::Python, "python", &["py", "pyw"]),
    (Language::Java, "java", &["java"]),
    (Language::JavaScript, "javascript", &["js", "mjs", "cjs", "ts"]),
    (Language::Ruby, "ruby", &["rb"]),
    (Language::Php, "php", &["php"]),
    (Language::Perl, "perl", &["pl", "pm"]),
];

impl Language {
    pub fn name(self) -> &'static str {
        LANGUAGES.iter().find(|it| it.0 == self).map_or("", |it| it.1)
    }

    pub fn named(name: &str) -> Option<Self> {
        LANGUAGES.iter().find(|it| it.1 == name).map(|it| it.0)
    }

    /// An interpreter or a virtual machine runs it.
    pub fn is_managed(self) -> bool {
        !matches!(self, Self::Assembly | Self::C | Self::Cpp | Self::Rust | Self::Go)
    }

    pub fn of_file(path: &str) -> Option<Self> {
        // Modules that are built into their runtime have no file.
        if path.starts_with("<frozen ") {
            return Some(Self::Python);
        } else if path.starts_with("node:") {
            return Some(Self::JavaScript);
        }
        let (_, ending) = path.rsplit_once('.')?;
        LANGUAGES.iter().find(|it| it.2.contains(&ending)).map(|it| it.0)
    }

    pub fn of(name: &str, file: Option<&str>, kind: CodeKind) -> Option<Self> {
        // Only C++ puts parameters in a native name, and it shares `.h` with C.
        let has_parameters = name.trim_end_matches(" const").ends_with(')') && !name.contains(" (");
        file.and_then(Self::of_file).or(match (kind, file) {
            (CodeKind::Kernel, _) => None,
            (CodeKind::Jit, _) => name.starts_with("<module ").then_some(Self::Python),
            _ if name.starts_with('<') => Some(Self::Rust),
            _ if has_parameters => Some(Self::Cpp),
            (_, Some(file)) if file.ends_with(".h") => {
                Some(if name.contains("::") { Self::Cpp } else { Self::C })
            }
            _ => None,
        })
    }
}
