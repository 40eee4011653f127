//! The functions of one file, and those of them that a pattern means.

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;
use std::sync::Arc;

use object::{Object, ObjectSymbol, elf};
use rustc_hash::FxHashSet;

use super::pattern::{FunctionPattern, without_parameters};
use crate::binary::CodeFile;
use crate::binary::elf::{Image, go, map_file, parse_elf};
use crate::binary::symbols::{debug_file, demangle};
use crate::text;

/// Compilers put these after the name of a function that they copy or split.
const CLONES: [&str; 8] =
    ["cold", "part", "isra", "constprop", "lto_priv", "llvm", "localalias", "__uniq"];

#[derive(Clone, Debug)]
pub struct Function {
    /// The demangled name, which is the same for all the function's clones.
    pub name: String,
    pub symbol: String,
    /// Every symbol at its address that matched.
    pub aliases: Vec<String>,
    /// The function's code. The range is empty if its end is unknown.
    pub addresses: Range<u64>,
    pub cold_parts: Vec<Range<u64>>,
    /// Whether this is an indirect function, whose addresses are then those of its resolver.
    pub is_indirect: bool,
}

impl Function {
    /// Whether the compiler split this off a function's head, which it then inlines into callers.
    pub fn is_part(&self) -> bool {
        split_clone(&self.symbol).1.contains(".part")
    }

    pub fn is_clone(&self) -> bool {
        !split_clone(&self.symbol).1.is_empty()
    }
}

pub struct Symbols<'a> {
    pub image: &'a Image,
    own: Arc<File>,
    debug_file: Option<File>,
}

/// Drops a symbol's version, and splits the rest into its stem and the suffixes of a clone.
fn split_clone(symbol: &str) -> (&str, &str) {
    let symbol = symbol.split('@').next().unwrap_or_default();
    let is_suffix = |&(at, _): &(usize, &str)| {
        let mut words = symbol[at + 1..].split('.');
        let is_number = |word: &str| word.bytes().all(|it| it.is_ascii_digit());
        words.next().is_some_and(|word| CLONES.contains(&word))
            && words.all(|word| CLONES.contains(&word) || is_number(word))
    };
    symbol.split_at(symbol.match_indices('.').find(is_suffix).map_or(symbol.len(), |(at, _)| at))
}

impl<'a> Symbols<'a> {
    pub fn of(file: &'a CodeFile) -> Option<Self> {
        let (image, own) = (file.image()?, file.file()?);
        let is_stripped = image.elf()?.symbol_table().is_none();
        Some(Self {
            image,
            own,
            debug_file: is_stripped.then(|| debug_file::find(file, &Default::default())).flatten(),
        })
    }

    /// Whether the file has only the names that it exports.
    pub fn is_stripped(&self) -> bool {
        self.lacks_symbol_table() && self.image.go().is_none()
    }

    fn lacks_symbol_table(&self) -> bool {
        self.debug_file.is_none() && self.image.elf().is_none_or(|it| it.symbol_table().is_none())
    }

    /// Returns the file that may have DWARF: the debug file, or else the file itself.
    pub fn fullest_file(&self) -> &File {
        self.debug_file.as_ref().unwrap_or(&self.own)
    }

    /// `visit` is given each symbol that `is_candidate`, its addresses, and whether it is indirect.
    fn for_each(
        &self,
        is_candidate: impl Fn(&[u8]) -> bool,
        mut visit: impl FnMut(&str, Range<u64>, bool),
    ) {
        let debug_bytes = self.debug_file.as_ref().and_then(map_file);
        let debug = debug_bytes.as_deref().and_then(parse_elf);
        for elf in self.image.elf().iter().chain(&debug) {
            for symbol in elf.symbols().chain(elf.dynamic_symbols()) {
                let (kind, start) = (symbol.elf_symbol().st_type(), symbol.address());
                if matches!(kind, elf::STT_FUNC | elf::STT_GNU_IFUNC)
                    && !symbol.is_undefined()
                    && let Ok(name) = symbol.name_bytes()
                    && is_candidate(name)
                    && self.image.is_code(start)
                {
                    let extent =
                        || self.image.fde_around(start).map_or(start, |it| it.addresses.end);
                    let end = if symbol.size() > 0 {
                        start.saturating_add(symbol.size())
                    } else {
                        extent()
                    };
                    visit(&text::from_bytes(name), start..end, kind == elf::STT_GNU_IFUNC);
                }
            }
        }
        for function in self.stripped_go_functions(is_candidate) {
            visit(&text::from_bytes(function.name()), function.code(), false);
        }
    }

    /// Stripping leaves the table from which Go's runtime names its functions.
    fn stripped_go_functions(&self, is_candidate: impl Fn(&[u8]) -> bool) -> Vec<go::Function<'a>> {
        let tables = self.image.go().filter(|_| self.lacks_symbol_table());
        let all = tables.into_iter().flat_map(|it| it.functions_from(self.image, 0));
        let mut found = Vec::from_iter(all.filter(|it| is_candidate(it.name())));
        // In that table, a wrapper between two calling conventions has the name of the function
        // that it calls, and would count each call again.
        let real = FxHashSet::from_iter(
            found.iter().filter(|it| !it.is_wrapper()).map(go::Function::name),
        );
        found.retain(|it| !(real.contains(it.name()) && it.is_wrapper()));
        found
    }

    pub fn has_name_with(&self, part: &str) -> bool {
        let (finder, mut is_found) = (memchr::memmem::Finder::new(part), false);
        self.for_each(|name| finder.find(name).is_some(), |_, _, _| is_found = true);
        is_found
    }

    pub fn for_each_name(&self, mut visit: impl FnMut(String)) {
        self.for_each(|_| true, |symbol, _, _| visit(demangle(split_clone(symbol).0)));
    }

    /// Another function that has the same code, and is no mere spelling of this one.
    pub fn twin_of(&self, function: &Function) -> Option<String> {
        let core = |name: &str| without_parameters(name).trim_start_matches('_').to_owned();
        let (own, mut twin) = (core(&function.name), None);
        self.for_each(
            |_| true,
            |symbol, addresses, _| {
                if addresses.start == function.addresses.start {
                    let name = demangle(split_clone(symbol).0);
                    let is_spelling = core(&name).contains(&own) || own.contains(&core(&name));
                    twin = twin.take().or((!is_spelling && !name.starts_with('_')).then_some(name));
                }
            },
        );
        twin
    }

    pub fn address_of(&self, name: &str) -> Option<u64> {
        let elf = self.image.elf()?;
        let mut symbols = elf.symbols().chain(elf.dynamic_symbols());
        symbols.find(|it| it.name() == Ok(name) && !it.is_undefined()).map(|it| it.address())
    }

    pub fn is_go(&self) -> bool {
        let sections = [".gopclntab", ".go.buildinfo"];
        self.image
            .elf()
            .is_some_and(|elf| sections.iter().any(|it| elf.section_by_name(it).is_some()))
    }

    /// Where the Go compiler's code is. The C of a cgo program is elsewhere.
    pub fn go_code(&self) -> Range<u64> {
        if let Some(tables) = self.image.go() {
            return tables.text.clone();
        }
        // Before Go 1.18 the tables have a form that rprof does not read.
        let bound = |name| self.is_go().then(|| self.address_of(name)).flatten().unwrap_or(0);
        bound("runtime.text")..bound("runtime.etext")
    }

    /// Returns each function that matches once, however many names it has.
    pub fn matching(&self, pattern: &FunctionPattern) -> Vec<Function> {
        let (mut found, mut cold_parts) = (Vec::new(), Vec::new());
        self.for_each(
            |symbol| pattern.may_match(symbol),
            |symbol, addresses, is_indirect| {
                let (stem, clone) = split_clone(symbol);
                let name = demangle(stem);
                if clone.contains(".cold") {
                    cold_parts.push((symbol.to_owned(), addresses));
                } else if pattern.matches(&name)
                    || [symbol, stem].iter().any(|it| pattern.matches_symbol(it))
                {
                    let (symbol, aliases, cold_parts) = (symbol.into(), Vec::new(), Vec::new());
                    found.push(Function {
                        name,
                        symbol,
                        aliases,
                        addresses,
                        cold_parts,
                        is_indirect,
                    });
                }
            },
        );
        // If a name matches literally, its `*` is a pointer or an operator, and not a wildcard.
        let is_literal = |it: &Function| {
            pattern.is_literally(&it.name) || pattern.is_literally(without_parameters(&it.name))
        };
        if pattern.is_glob() && found.iter().any(is_literal) {
            found.retain(is_literal);
        }
        found.sort_by_cached_key(|it| {
            (!pattern.is_literally(&it.name), it.name.len(), it.name.clone())
        });
        let mut by_address = BTreeMap::new();
        for function in found {
            let kept = by_address.entry(function.addresses.start).or_insert(function.clone());
            // Namesakes in other source files have cold parts too, which the caller sorts out.
            let is_own = |(symbol, _): &&(String, _)| {
                symbol.strip_prefix(&function.symbol).is_some_and(|it| it.starts_with(".cold"))
            };
            kept.cold_parts.extend(cold_parts.iter().filter(is_own).map(|(_, part)| part.clone()));
            kept.cold_parts.dedup();
            kept.aliases.push(function.symbol);
        }
        by_address.into_values().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::split_clone;

    #[test]
    fn only_a_compilers_suffixes_are_split_off() {
        assert_eq!(split_clone("f.part.0.isra.1"), ("f", ".part.0.isra.1"));
        assert_eq!(split_clone("memcpy@@GLIBC_2.14"), ("memcpy", ""));
        assert_eq!(split_clone("main.cold.run"), ("main.cold.run", ""));
        assert_eq!(split_clone("f.avx2.cold"), ("f.avx2", ".cold"));
    }
}
