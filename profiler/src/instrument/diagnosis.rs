//! Says why nothing matched a spec.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fmt::Display;
use std::sync::Arc;

use object::{Object, ObjectSymbol};

use super::inlining::inlined_calls;
use super::pattern::{FunctionPattern, without_parameters, without_type_arguments};
use super::plan::ProbeSpec;
use super::symbols::Symbols;
use super::usdt;
use crate::binary::CodeFile;
use crate::ctl::{Error, ErrorKind};
use crate::text::shortened;

const NEAR_MATCHES: usize = 5;
const NEAR_ENOUGH: f64 = 0.6;
/// A whole machine has too many symbols to compare.
const MAX_SEARCHED_FILES: usize = 64;
const LOADERS: [&str; 14] = [
    "dlopen",
    "dlmopen",
    "execl",
    "execle",
    "execlp",
    "execv",
    "execve",
    "execvp",
    "execvpe",
    "fexecve",
    "posix_spawn",
    "posix_spawnp",
    "popen",
    "system",
];

fn file_name(file: &CodeFile) -> String {
    file.path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// Whether any of the files asks the C library to load or run other code.
pub fn may_bring_more(files: &[Arc<CodeFile>]) -> bool {
    files.iter().filter_map(|file| file.image()?.elf()).any(|elf| {
        let mut imports = elf.dynamic_symbols().filter(|it| it.is_undefined());
        imports.any(|it| it.name().is_ok_and(|name| LOADERS.contains(&name)))
    })
}

/// Makes the error for a spec that matched nothing in `files`. `attempt` follows "cannot".
pub fn explain(spec: &ProbeSpec, attempt: &dyn Display, files: &[Arc<CodeFile>]) -> Error {
    let searched = files.iter().take(MAX_SEARCHED_FILES);
    let searched = Vec::from_iter(searched.filter_map(|file| Some((&**file, Symbols::of(file)?))));
    let is_named = spec.pattern().is_some_and(|it| it.library.is_some());
    let is_own = |it: &Symbols| is_named || it.image.entry.is_some() && !is_loader(it);
    let stripped = searched.iter().find(|(_, it)| it.is_stripped() && is_own(it));
    let stripped = stripped.map(|(file, _)| file_name(file));
    let missing = |what: &str| match &stripped {
        Some(name) => (
            ErrorKind::Stripped,
            format!("{name} is stripped, and does not export {what}; install its debug symbols"),
        ),
        None => (ErrorKind::NoSuchFunction, format!("the target does not have {what}")),
    };
    let (kind, cause) = match spec {
        ProbeSpec::Count(pattern) | ProbeSpec::Time(pattern, _) | ProbeSpec::FrameAt(pattern) => {
            match &pattern.library {
                Some(library) if searched.is_empty() => {
                    (ErrorKind::NoSuchFunction, format!("no such library: {library} is not loaded"))
                }
                _ if is_of_graphics(&pattern.name) => {
                    let cause = "no library of the target has it".into();
                    of_function(pattern, &searched, Some((ErrorKind::NoSuchFunction, cause)))
                }
                _ => of_function(pattern, &searched, stripped.is_some().then(|| missing("it"))),
            }
        }
        ProbeSpec::Usdt(pattern) => {
            let notes = searched.iter().flat_map(|(_, symbols)| usdt::notes(symbols.image));
            let names: BTreeSet<String> = notes.map(|note| note.full_name()).collect();
            let mut near = Near::to(&pattern.to_string(), 0.0);
            let hint = if names.is_empty() { ": the target has none" } else { "" };
            names.into_iter().for_each(|name| near.consider(name));
            (ErrorKind::NoSuchFunction, format!("no such USDT probe{hint}{}", near.hint()))
        }
        ProbeSpec::Remotery => missing("Remotery's `_rmt_` functions"),
        ProbeSpec::Cuda(_) => missing("CUDA's launch functions"),
        ProbeSpec::Heap(_) => missing("`malloc`"),
        ProbeSpec::Exceptions => missing("a C++ or Rust unwinder"),
    };
    Error::new(kind, format!("cannot {attempt}: {cause}"))
}

/// Such a function is exported by its library, so a stripped program is not why it is missing.
pub fn is_of_graphics(name: &str) -> bool {
    let rest = ["egl", "glX", "vk"].into_iter().find_map(|it| name.strip_prefix(it));
    rest.is_some_and(|it| it.starts_with(char::is_uppercase))
}

fn is_loader(symbols: &Symbols) -> bool {
    ["_rtld_global", "__libc_start_main", "__vdso_time"].iter().any(|it| {
        let elf = symbols.image.elf();
        elf.is_some_and(|elf| {
            elf.dynamic_symbols().any(|own| own.is_definition() && own.name() == Ok(it))
        })
    })
}

fn of_function(
    pattern: &FunctionPattern,
    searched: &[(&CodeFile, Symbols)],
    stripped: Option<(ErrorKind, String)>,
) -> (ErrorKind, String) {
    let (mut near, mut lacks_dwarf) = (Near::to(&pattern.name, NEAR_ENOUGH), false);
    for (file, symbols) in searched {
        // The C library inlines thousands of functions, which nobody means without naming it.
        if pattern.library.is_some() || !is_loader(symbols) {
            match inlined_calls(symbols, pattern) {
                Some(1..) => {
                    let cause = format!("it is inlined everywhere in {}", file_name(file));
                    return (
                        ErrorKind::Inlined,
                        cause + "; probe a caller, or build it with noinline",
                    );
                }
                found => lacks_dwarf |= found.is_none() && symbols.image.entry.is_some(),
            }
        }
        symbols.for_each_name(|name| near.consider(name));
    }
    let doubt = if lacks_dwarf {
        " (or it was inlined, which only debug information would show)"
    } else {
        ""
    };
    let (kind, cause) =
        stripped.unwrap_or((ErrorKind::NoSuchFunction, format!("no such function{doubt}")));
    (kind, cause + &near.hint())
}

/// The names most like one that was not found.
struct Near {
    wanted: String,
    least: f64,
    best: BTreeSet<(Reverse<u32>, usize, String)>,
}

impl Near {
    fn to(wanted: &str, least: f64) -> Self {
        let wanted = without_parameters(wanted).replace(['*', '?'], "").to_lowercase();
        Self { wanted, least, best: BTreeSet::new() }
    }

    fn consider(&mut self, name: String) {
        let plain = without_type_arguments(without_parameters(&name)).to_lowercase();
        let own = plain.rsplit([':', '.']).next().unwrap_or_default();
        let likeness = |text: &str| match text.len().abs_diff(self.wanted.len()) {
            gap if gap > self.wanted.len() => 0.0,
            _ => strsim::normalized_damerau_levenshtein(text, &self.wanted),
        };
        let holds_it =
            if self.wanted.len() > 2 && plain.contains(&self.wanted) { 0.7 } else { 0.0 };
        let score = likeness(&plain).max(likeness(own)).max(holds_it);
        if score >= self.least {
            self.best.insert((Reverse((1000.0 * score) as u32), name.len(), name));
        }
        if self.best.len() > NEAR_MATCHES {
            self.best.pop_last();
        }
    }

    fn hint(self) -> String {
        let names = Vec::from_iter(self.best.iter().map(|(.., name)| shortened(name, 80)));
        if names.is_empty() { String::new() } else { format!("; near it: {}", names.join(", ")) }
    }
}
