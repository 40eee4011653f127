//! Finds the name by which people call a C function that has several.
//!
//! glibc defines `__libc_malloc` and exports it as `malloc`. Debug information has only the first
//! name, and a symbol table offers both in no useful order. A linker that folds identical code also
//! leaves several names at one address, but those belong to different functions.

use std::fs::File;
use std::sync::Arc;

use object::read::elf::{Sym, SymbolTable};
use object::{LittleEndian as LE, SymbolIndex, elf};
use rustc_hash::FxHashMap;

use super::demangle::{demangle, is_mangled};
use crate::binary::elf::{Elf, Image, map_file, parse_elf};

/// More names at one address come from folding, for example of all the functions that do nothing.
const MAX_NAMES: usize = 16;
const MAX_NAME_BYTES: usize = 256;

type Table<'a> = SymbolTable<'a, elf::FileHeader64<LE>>;

#[derive(Clone)]
pub struct PublicName {
    pub name: Arc<str>,
    /// The function's other names, separated by spaces.
    pub aliases: Arc<str>,
}

/// A function that is to be named, and what is known of it.
#[derive(Clone, Copy)]
pub struct Known<'a> {
    /// The symbol as it stands in the debug information or in a symbol table.
    pub symbol: &'a str,
    /// The function's first address, which is unknown for an inlined copy.
    pub start: Option<u64>,
    /// `symbol` is any one of the symbols at `start`, and need not be the function's own.
    pub is_arbitrary: bool,
}

/// The public names in one file. Nothing is read until a name that is not mangled is asked for.
pub struct PublicNames {
    /// The file with the fullest symbol table.
    symbols: Option<Arc<File>>,
    /// The addresses of the exported functions in order, each with its symbol's index.
    exports: Option<Vec<(u64, u32)>>,
    /// The addresses of exported functions, by their names that start with `_`.
    internal: Option<FxHashMap<Box<str>, u64>>,
    answers: FxHashMap<(u64, Box<str>), Option<PublicName>>,
}

struct Export<'a> {
    name: &'a str,
    /// Its version is kept only for programs that were linked long ago.
    is_obsolete: bool,
    is_glibc: bool,
}

impl PublicNames {
    pub fn new(symbols: Option<Arc<File>>) -> Self {
        Self { symbols, exports: None, internal: None, answers: FxHashMap::default() }
    }

    /// Returns the function's public name and aliases, or `None` if it has only one name.
    pub fn find(&mut self, image: &Image, known: Known) -> Option<PublicName> {
        if is_mangled(known.symbol) {
            return None;
        }
        let start = known.start.filter(|&it| !self.exports_at(image, it).is_empty());
        // An inlined copy and a part that was split off are somewhere else than their function.
        let is_elsewhere = start.is_none() && !known.is_arbitrary;
        let start = if is_elsewhere { self.start_of(image, known.symbol) } else { start }?;
        let key = (start, Box::from(known.symbol));
        if let Some(answer) = self.answers.get(&key) {
            return answer.clone();
        }
        let elf = image.elf()?;
        let indices = self.exports_at(image, start).iter().take(MAX_NAMES);
        let answer = choose(known, indices.filter_map(|it| export(&elf, it.1)).collect());
        self.answers.entry(key).or_insert(answer).clone()
    }

    fn exports_at(&mut self, image: &Image, address: u64) -> &[(u64, u32)] {
        // Reading no names here leaves the pages of a large library's strings untouched.
        let exports = self.exports.get_or_insert_with(|| {
            let Some(elf) = image.elf() else { return Vec::new() };
            let all = exporting_table(&elf).iter().zip(0..);
            let exported = all.filter(|(it, _)| is_function(it) && !it.is_local());
            let mut exports = Vec::from_iter(exported.map(|(it, index)| (it.st_value(LE), index)));
            exports.sort_unstable();
            exports
        });
        let rest = &exports[exports.partition_point(|it| it.0 < address)..];
        &rest[..rest.partition_point(|it| it.0 == address)]
    }

    fn start_of(&mut self, image: &Image, symbol: &str) -> Option<u64> {
        if !symbol.starts_with('_') {
            return None;
        }
        if self.internal.is_none() {
            self.internal = Some(self.read_internal(image).unwrap_or_default());
        }
        self.internal.as_ref()?.get(symbol).copied()
    }

    fn read_internal(&mut self, image: &Image) -> Option<FxHashMap<Box<str>, u64>> {
        let bytes = map_file(self.symbols.as_ref()?)?;
        let elf = parse_elf(&bytes)?;
        let table = elf.elf_symbol_table();
        let functions = table.iter().filter(|it| is_function(it));
        let exported = functions.filter(|it| !self.exports_at(image, it.st_value(LE)).is_empty());
        let mut exported = Vec::from_iter(exported);
        exported.sort_unstable_by_key(|it| it.st_value(LE));
        // Only these names are read: all of a large library's take tens of megabytes.
        let aliased = exported.chunk_by(|a, b| a.st_value == b.st_value).filter(|it| it.len() > 1);
        let named = aliased.flatten().filter_map(|it| Some((name_of(table, it)?, it.st_value(LE))));
        Some(named.filter(|it| it.0.starts_with('_')).map(|it| (it.0.into(), it.1)).collect())
    }
}

/// A static program and a debug file have no dynamic symbols, so their global ones stand in.
fn exporting_table<'a, 'b>(elf: &'b Elf<'a>) -> &'b Table<'a> {
    let dynamic = elf.elf_dynamic_symbol_table();
    if dynamic.len() > 1 { dynamic } else { elf.elf_symbol_table() }
}

fn is_function(symbol: &elf::Sym64<LE>) -> bool {
    symbol.st_type() == elf::STT_FUNC && !symbol.is_undefined(LE)
}

/// Returns the symbol's name, or `None` if it is mangled or too long to be a C function's.
fn name_of<'a>(table: &Table<'a>, symbol: &elf::Sym64<LE>) -> Option<&'a str> {
    let name = str::from_utf8(table.symbol_name(LE, symbol).ok()?).ok()?;
    Some(name).filter(|it| (1..=MAX_NAME_BYTES).contains(&it.len()) && !is_mangled(it))
}

fn export<'a>(elf: &Elf<'a>, index: u32) -> Option<Export<'a>> {
    let (table, index) = (exporting_table(elf), SymbolIndex(index as usize));
    let name = name_of(table, table.symbol(index).ok()?)?;
    // A static symbol table has `name@@default` and `name@obsolete`.
    if let Some((name, version)) = name.split_once('@') {
        let is_glibc = version.trim_start_matches('@').starts_with("GLIBC_");
        return Some(Export { name, is_obsolete: !version.starts_with('@'), is_glibc });
    }
    let versions = elf.elf_section_table().versions(LE, elf.data()).ok().flatten();
    let number = versions.as_ref().map(|it| it.version_index(LE, index));
    let version = versions.as_ref().zip(number).and_then(|(all, it)| all.version(it).ok()?);
    Some(Export {
        name,
        is_obsolete: number.is_some_and(|it| it.is_hidden()),
        is_glibc: version.is_some_and(|it| it.name().starts_with(b"GLIBC_")),
    })
}

fn choose(known: Known, exports: Vec<Export>) -> Option<PublicName> {
    let own = demangle(known.symbol);
    // glibc is not linked with folding, so whatever shares an address there is one function.
    let is_any_right = exports.iter().any(|it| it.is_glibc || known.is_arbitrary && it.name == own);
    let candidates = exports.iter().filter(|it| is_any_right || is_internal_form(&own, it.name));
    let underscores = |name: &str| name.len() - name.trim_start_matches('_').len();
    let best = candidates.min_by_key(|&&Export { name, is_obsolete, .. }| {
        // Making a lock and releasing it can be the same code, which then mostly releases.
        let is_rare = is_obsolete || name.ends_with("_init");
        (underscores(name), is_rare, name.len(), name.contains(char::is_uppercase), name)
    });
    let name = best.map_or(&*own, |it| it.name);
    let mut others = Vec::from_iter(exports.iter().map(|it| it.name).chain([&*own]));
    others.retain(|it| *it != name && !it.contains(' '));
    others.sort_unstable();
    others.dedup();
    (!others.is_empty()).then(|| PublicName { name: name.into(), aliases: others.join(" ").into() })
}

/// Whether `internal` is `public` with underscores and other words around it, as `_IO_new_fclose`
/// and `__libc_open64` are.
fn is_internal_form(internal: &str, public: &str) -> bool {
    let words = |name: &str| format!("_{}_", name.trim_start_matches('_').replace("64", ""));
    internal.starts_with('_') && words(internal).contains(&words(public))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The name and then its aliases. An export that ends with `!` is obsolete.
    fn names(symbol: &str, exports: &'static str, is_glibc: bool) -> String {
        let export = |name: &'static str| Export {
            name: name.trim_end_matches('!'),
            is_obsolete: name.ends_with('!'),
            is_glibc,
        };
        let known = Known { symbol, start: None, is_arbitrary: false };
        let chosen = choose(known, exports.split(' ').map(export).collect()).unwrap();
        format!("{}: {}", chosen.name, chosen.aliases)
    }

    #[test]
    fn the_plainest_current_name_wins() {
        assert_eq!(names("__GI___libc_free", "cfree! free", true), "free: __libc_free cfree");
        assert_eq!(names("spin_init", "spin_init spin_unlock", true), "spin_unlock: spin_init");
        assert_eq!(names("_exit", "_Exit _exit", true), "_exit: _Exit");
        assert_eq!(names("__old", "old! newer", true), "newer: __old old");
        assert_eq!(
            names("__libc_open64", "open64 __open open", false),
            "open: __libc_open64 __open open64"
        );
    }

    #[test]
    fn folded_code_does_not_rename_a_function() {
        assert_eq!(names("get_count", "get get_count", false), "get_count: get");
        assert_eq!(names("_resize", "size", false), "_resize: size");
    }
}
