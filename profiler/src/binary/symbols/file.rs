//! The names of one file's code, from the best source that has them.

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use blazesym::symbolize::source::{Elf as ElfSource, Source};
use blazesym::symbolize::{CodeInfo, Input, Sym, Symbolizer};
use iced_x86::{Mnemonic, OpKind};
use object::{Object, ObjectSymbol, SymbolKind};
use profiler_common::arch::IS_ARM;
use rustc_hash::FxHashMap;
use tracing::debug;

use super::demangle::{demangle, is_mangled};
use super::public_names::{Known, PublicNames};
use super::split_dwarf::SplitDwarf;
use super::split_functions::{Level, SplitFunctions};
use super::symbol_table::{Symbol, SymbolTable};
use super::{DebugSources, Function, debug_file, elf_limits};
use crate::binary::CodeFile;
use crate::binary::elf::plt::{self, Callee};
use crate::binary::elf::{Image, go, unmapping};
use crate::model::{FileOffset, Module};
use crate::system::credentials::open_files_as;
use crate::system::descriptors::descriptor_path;
use crate::text;

pub struct FileNames {
    is_refused: bool,
    symbolizer: Symbolizer,
    dwarf: Option<Source<'static>>,
    /// If the file has split DWARF, that is asked in place of `dwarf`.
    split_dwarf: Option<SplitDwarf>,
    /// The debug file's symbol table comes before the stripped file's.
    symbol_tables: Vec<SymbolTable>,
    /// Keeps the descriptors that `dwarf` names.
    _files: Vec<Arc<File>>,
    module: Module,
    demangled: FxHashMap<Box<str>, Arc<str>>,
    /// Functions without line information, by start: their end and name. Most frames are in a
    /// function that has been seen before.
    plain_functions: BTreeMap<u64, (u64, Function)>,
    public_names: PublicNames,
    split_functions: SplitFunctions,
}

impl FileNames {
    pub fn open(file: &CodeFile, sources: &DebugSources) -> Self {
        let source = |opened: &File| Source::Elf(ElfSource::new(descriptor_path(opened)));
        let has_dwarf =
            file.image().and_then(Image::elf).is_some_and(|it| elf_limits::has_dwarf(&it));
        let debug_file = (!has_dwarf).then(|| debug_file::find(file, sources)).flatten();
        let has_debug_file = debug_file.is_some();
        let files = Vec::from_iter(debug_file.map(Arc::new).into_iter().chain(file.file()));
        let checked = Vec::from_iter(
            files.iter().map(|it| (it, elf_limits::check(it, !sources.skips_dwarf))),
        );
        let is_refused = checked.iter().any(|it| it.1.is_refused);
        let symbolizer = Symbolizer::builder().enable_auto_reload(false).enable_demangling(false);
        let symbolizer = symbolizer.build();
        let dwarf = checked.iter().find(|it| it.1.dwarf).and_then(|&(opened, _)| {
            // The owner may have added a link since, which blazesym follows at the first lookup.
            let (owner, dwarf) = (opened.metadata().ok()?, source(opened));
            let load = || symbol(&symbolizer, &dwarf, 0, &None).is_ok();
            (owner.uid() == 0 || open_files_as(owner.uid(), owner.gid(), load)).then_some(dwarf)
        });
        let with_dwarf = checked.iter().find(|it| it.1.dwarf);
        let split_dwarf = with_dwarf.and_then(|it| SplitDwarf::open(file, it.0, sources));
        let symbol_tables =
            checked.iter().flat_map(|it| SymbolTable::all_in(it.0, it.1.symbols)).collect();
        let origin = || match (dwarf.is_some(), has_debug_file) {
            _ if file.image().is_none() => "has no names: it could not be read as ELF",
            _ if file.image().is_some_and(|it| it.go_functions_from(0).next().is_some()) => {
                "has names and lines from Go's tables"
            }
            _ if split_dwarf.is_some() => "has split DWARF, and lines of its own",
            (true, true) => "has names and lines from its debug file",
            (true, false) => "has names and lines from its own DWARF",
            (false, true) => "has names, and no lines, from its debug file",
            _ if file
                .image()
                .and_then(Image::elf)
                .is_some_and(|it| it.symbols().next().is_some()) =>
            {
                "has names, and no lines, from its symbol table"
            }
            _ => "has only the names that it exports: it is stripped, and has no debug file",
        };
        debug!("{} {}", file.path.display(), origin());
        Self {
            is_refused: is_refused && dwarf.is_none(),
            symbolizer,
            dwarf,
            split_dwarf,
            symbol_tables,
            public_names: PublicNames::new(files.first().cloned()),
            split_functions: SplitFunctions::default(),
            _files: files,
            module: file.module(),
            demangled: FxHashMap::default(),
            plain_functions: BTreeMap::new(),
        }
    }

    pub fn warning(&self) -> Option<String> {
        let path = text::printable(&self.module.path);
        if let Some(part) = self.split_dwarf.as_ref().and_then(SplitDwarf::missing) {
            return Some(format!(
                "warning: {path} lacks inlined functions: {} is missing or from another build. \
                 Put its .dwo files, or a .dwp that has them, beside it or in a --debug-dir",
                part.display()
            ));
        }
        let cause = "packed debug information, in it or in its debug file, is too large or damaged";
        self.is_refused.then(|| format!("warning: {path} lacks names or lines: {cause}"))
    }

    /// The function at `offset` and those inlined into it, outermost first.
    pub fn functions_at(&mut self, file: &CodeFile, offset: FileOffset) -> Vec<Function> {
        let found = file.image().and_then(|it| Some((it, it.address_of(offset)?)));
        found.map(|(image, address)| self.at_address(image, address, offset)).unwrap_or_default()
    }

    pub fn at_address(&mut self, image: &Image, address: u64, offset: FileOffset) -> Vec<Function> {
        if let Some(go) =
            image.go_functions_from(address).next().filter(|it| it.addresses.contains(&address))
        {
            let function = |line: go::Line| Function {
                name: text::from_bytes(line.name).into(),
                aliases: None,
                file: line.file.map(text::from_bytes),
                line: line.number,
            };
            return go.lines_at(address).into_iter().map(function).collect();
        }
        let seen = self.plain_functions.range(..=address).next_back();
        if let Some((_, (_, function))) = seen.filter(|(_, (end, _))| address < *end) {
            return vec![function.clone()];
        }

        let unnamed = |module: &Module, start: u64| {
            module.name_for_offset(FileOffset(offset.0.saturating_sub(address - start))).into()
        };
        if let Some(entry) = plt::entry_at(image, address) {
            let name = self.plt_name(image, &entry);
            let name = name.unwrap_or_else(|| unnamed(&self.module, entry.addresses.start));
            return self.remember(entry.addresses, Function::named(name));
        }
        // Such a symbol says all that is known, and spares a look at the unwind information.
        if self.dwarf.is_none()
            && self.split_dwarf.is_none()
            && let Some(Symbol { name, address: start, size: Some(size) }) =
                self.symbol_at(address, &None)
        {
            return self.remember_symbol(image, &name, start..start.saturating_add(size));
        }
        let fde = image.fde_around(address);
        // A handler returns to the trampoline's first byte, and its entry starts one before that.
        let is_trampoline = fde.as_ref().is_some_and(|fde| fde.entry.is_signal_trampoline());
        let (address, extent) = (address + u64::from(is_trampoline), fde.map(|fde| fde.addresses));

        let mut functions = self.in_dwarf(address, &extent);
        // With line tables alone, DWARF has `run` where the symbol says `server::Worker::run`.
        if functions.first().is_none_or(|outermost| !is_mangled(&outermost.name)) {
            match (self.in_symbol_tables(image, address, &extent), functions.first_mut()) {
                (Some((name, _)), Some(outermost))
                    if is_mangled(&name) || outermost.name.is_empty() =>
                {
                    outermost.name = name;
                }
                (None, Some(outermost)) if outermost.name.is_empty() => {
                    outermost.name =
                        unnamed(&self.module, extent.as_ref().map_or(address, |it| it.start));
                }
                (_, Some(_)) => {}
                (Some((name, range)), None) => return self.remember_symbol(image, &name, range),
                (None, None) if is_trampoline => return vec![Function::named("[signal]".into())],
                (None, None) => {
                    let start = extent.map_or(address, |extent| extent.start);
                    return vec![Function::named(unnamed(&self.module, start))];
                }
            }
        }
        let mut start = extent.map(|it| it.start);
        for function in &mut functions {
            let known = Known { symbol: &function.name, start: start.take(), is_arbitrary: false };
            (function.name, function.aliases) = self.shown_names(image, known);
        }
        // glibc has functions whose whole body is the same function under another of its names.
        functions.dedup_by(|inner, outer| {
            let is_same = inner.name == outer.name && inner.aliases != outer.aliases;
            if is_same {
                (outer.file, outer.line) = (inner.file.take(), inner.line);
            }
            is_same
        });
        functions
    }

    /// The addresses of the function around `address`, or of its piece there.
    pub fn extent_at(&mut self, image: &Image, address: u64) -> Option<Range<u64>> {
        let go = image.go_functions_from(address).next().map(|it| it.addresses);
        let fde = || image.fde_around(address).map(|it| it.addresses);
        let symbol = || Some(self.in_symbol_tables(image, address, &None)?.1);
        let plt = || Some(plt::entry_at(image, address)?.addresses);
        let known = go.filter(|it| it.contains(&address)).or_else(plt).or_else(fde);
        known.or_else(symbol).filter(|it| it.end - it.start > 1)
    }

    fn remember_symbol(&mut self, image: &Image, raw: &str, range: Range<u64>) -> Vec<Function> {
        let known = Known { symbol: raw, start: Some(range.start), is_arbitrary: true };
        // The result is remembered by address, so the raw name need not be.
        let (name, aliases) = match self.public_names.find(image, known) {
            Some(public) => (public.name, Some(public.aliases)),
            None => (demangle(raw).into(), None),
        };
        self.remember(range, Function { aliases, ..Function::named(name) })
    }

    fn remember(&mut self, range: Range<u64>, function: Function) -> Vec<Function> {
        self.plain_functions.insert(range.start, (range.end, function.clone()));
        vec![function]
    }

    /// A function's name and its aliases.
    fn shown_names(&mut self, image: &Image, known: Known) -> (Arc<str>, Option<Arc<str>>) {
        match self.public_names.find(image, known) {
            Some(public) => (public.name, Some(public.aliases)),
            None => (self.demangle(known.symbol), None),
        }
    }

    fn demangle(&mut self, raw: &str) -> Arc<str> {
        if let Some(known) = self.demangled.get(raw) {
            return Arc::clone(known);
        }
        Arc::clone(self.demangled.entry(raw.into()).or_insert(demangle(raw).into()))
    }

    /// Returns the functions that DWARF has at `address`, or none if it does not describe it.
    fn in_dwarf(&mut self, address: u64, extent: &Option<Range<u64>>) -> Vec<Function> {
        let mut look_up = |address| match (&mut self.split_dwarf, &self.dwarf) {
            (Some(split), _) => split.levels(address),
            (None, Some(dwarf)) => {
                levels(symbol(&self.symbolizer, dwarf, address, extent).ok().flatten())
            }
            (None, None) => Vec::new(),
        };
        let mut found = look_up(address);
        if let Some(extent) = extent {
            self.split_functions.join(&mut found, extent, look_up);
        }
        let function = |level: Level| Function {
            file: level.file.map(|it| it.to_string_lossy().into_owned()),
            line: level.line,
            ..Function::named(level.name.into())
        };
        found.into_iter().map(function).collect()
    }

    /// The raw name, and the addresses that are known to share it.
    fn in_symbol_tables(
        &mut self,
        image: &Image,
        address: u64,
        extent: &Option<Range<u64>>,
    ) -> Option<(Arc<str>, Range<u64>)> {
        let here = address..address + 1;
        let Some(Symbol { name, address: start, size }) = self.symbol_at(address, extent) else {
            return Some((self.exported_by_jump(image, extent.clone()?.start)?.into(), here));
        };
        Some((name.into(), size.map_or(here, |size| start..start.saturating_add(size))))
    }

    /// `extent` is the function around `address`, according to its unwind information.
    fn symbol_at(&mut self, address: u64, extent: &Option<Range<u64>>) -> Option<Symbol> {
        // A symbol without a size claims all that follows it, other functions included.
        let covers = |it: &Symbol| {
            it.size.is_some() || extent.as_ref().is_none_or(|all| all.start <= it.address)
        };
        self.symbol_tables.iter_mut().find_map(|table| table.at(address).filter(covers))
    }

    fn plt_name(&mut self, image: &Image, entry: &plt::Entry) -> Option<Arc<str>> {
        let callee = match plt::callee(image, entry)? {
            Callee::Named(raw) => demangle(&text::from_bytes(raw)),
            Callee::Resolver(address) => demangle(&indirect_function_at(image, address)?),
        };
        Some(format!("{callee}@plt").into())
    }

    /// The vDSO is stripped, and its exported functions are single jumps to their bodies.
    fn exported_by_jump(&self, image: &Image, body: u64) -> Option<String> {
        let elf = image.elf().filter(|_| self.module.path == "vdso" && !IS_ARM)?;
        let stub =
            elf.dynamic_symbols().filter(|it| it.is_global() && !it.is_weak()).find(|it| {
                let code = it.address()..it.address().saturating_add(it.size());
                let first =
                    plt::instructions(image, &code).find(|it| it.mnemonic() != Mnemonic::Endbr64);
                first.is_some_and(|it| {
                    (it.mnemonic(), it.op0_kind()) == (Mnemonic::Jmp, OpKind::NearBranch64)
                        && it.near_branch64() == body
                })
            })?;
        stub.name().ok().map(str::to_owned)
    }
}

impl Drop for FileNames {
    fn drop(&mut self) {
        unmapping(|| drop(std::mem::take(&mut self.symbolizer)));
    }
}

/// Asks blazesym. `extent` is the function around `address`, according to its unwind information.
fn symbol<'a>(
    symbolizer: &'a Symbolizer,
    source: &Source,
    address: u64,
    extent: &Option<Range<u64>>,
) -> blazesym::Result<Option<Sym<'a>>> {
    // A symbol without a size claims all that follows it, other functions included. DWARF
    // gives neither size nor address for a function in several pieces.
    let covers = |symbol: &Sym| {
        let is_inside = extent.as_ref().is_none_or(|extent| extent.start <= symbol.addr);
        symbol.size.is_some() || symbol.addr == 0 || is_inside
    };
    // blazesym maps a file at its first lookup, and unmaps it if that fails.
    let found = unmapping(|| symbolizer.symbolize_single(source, Input::VirtOffset(address)))?;
    Ok(found.into_sym().filter(|symbol| !symbol.name.is_empty() && covers(symbol)))
}

/// Returns the function and those inlined in it, outermost first, or none if it has no line.
fn levels(symbol: Option<Sym<'_>>) -> Vec<Level<'_>> {
    let Some(Sym { name, code_info: Some(place), inlined, .. }) = symbol else { return Vec::new() };
    let inlined =
        inlined.into_iter().filter(|it| !it.name.is_empty()).map(|it| (it.name, it.code_info));
    let level = |(name, place): (_, Option<CodeInfo>)| Level {
        name,
        file: place.as_ref().map(|it| it.to_path().into_owned()),
        line: place.as_ref().and_then(|it| it.line).unwrap_or(0),
        column: place.and_then(|it| it.column).map_or(0, u32::from),
    };
    std::iter::once((name, Some(*place))).chain(inlined).map(level).collect()
}

/// The name of the function whose resolver is at `address`. An exported one is preferred to the
/// resolver's own.
fn indirect_function_at(image: &Image, address: u64) -> Option<String> {
    let elf = image.elf()?;
    let symbol = elf.dynamic_symbols().chain(elf.symbols()).find(|symbol| {
        symbol.kind() == SymbolKind::Text && address.wrapping_sub(symbol.address()) < symbol.size()
    })?;
    symbol.name_bytes().ok().map(text::from_bytes)
}
