//! The names of one file's code, from the best source that has them.

use std::fs::File;

use blazesym::symbolize::source::{Elf as ElfSource, Source};
use blazesym::symbolize::{CodeInfo, Input, Sym, Symbolizer};
use iced_x86::{Mnemonic, OpKind};
use object::{Object, ObjectSymbol, SymbolKind};
use rustc_hash::FxHashMap;

use super::demangle::demangle;
use super::{Function, debug_file};
use crate::model::{FileOffset, Module};
use crate::resolve::elf::plt::{self, Callee};
use crate::resolve::elf::{Elf, Image, map_file};
use crate::resolve::files::{CodeFile, descriptor_path};
use crate::text;

pub struct FileNames {
    symbolizer: Symbolizer,
    /// DWARF before symbol tables, and the debug file before the stripped one.
    sources: Vec<Source<'static>>,
    /// Keeps the descriptor that a source names.
    _debug_file: Option<File>,
    module: Module,
    demangled: FxHashMap<Box<str>, String>,
}

impl FileNames {
    pub fn open(file: &CodeFile) -> Self {
        let has_dwarf = |elf: &Elf| elf.section_by_name(".debug_info").is_some();
        let is_usable = |elf: &Elf| has_dwarf(elf) && debug_file::has_only_safe_links(elf);
        let has_own_dwarf = file.image().and_then(Image::elf).is_some_and(|elf| is_usable(&elf));
        let debug_file = if has_own_dwarf { None } else { debug_file::find(file) };

        let mut sources = Vec::new();
        for opened in debug_file.iter().chain(file.source().map(|(opened, _)| opened)) {
            let source = |debug_syms| {
                Source::Elf(ElfSource { debug_syms, ..ElfSource::new(descriptor_path(opened)) })
            };
            if map_file(opened).is_some_and(|map| Elf::parse(&*map).is_ok_and(|it| is_usable(&it)))
            {
                sources.push(source(true));
            }
            sources.push(source(false));
        }
        let symbolizer = Symbolizer::builder().enable_auto_reload(false).enable_demangling(false);
        Self {
            symbolizer: symbolizer.build(),
            sources,
            _debug_file: debug_file,
            module: file.module(),
            demangled: FxHashMap::default(),
        }
    }

    /// The function at `offset` and those inlined into it, outermost first.
    pub fn functions_at(&mut self, file: &CodeFile, offset: FileOffset) -> Vec<Function> {
        let Some((image, address)) = file.image().and_then(|it| Some((it, it.address_of(offset)?)))
        else {
            return Vec::new();
        };
        let start = image.function_start(address);
        let mut functions = match plt::entry_at(image, address) {
            Some(entry) => self.plt_name(image, &entry).map(Function::named).into_iter().collect(),
            None => self.look_up(image, address, start),
        };
        if functions.is_empty() {
            let start = FileOffset(offset.0.saturating_sub(address - start.unwrap_or(address)));
            functions.push(Function::named(self.module.name_for_offset(start)));
        }
        functions
    }

    fn look_up(&mut self, image: &Image, address: u64, start: Option<u64>) -> Vec<Function> {
        // A symbol without a size claims all that follows it, other functions included.
        let covers = |symbol: &Sym| {
            symbol.size.is_some() || symbol.addr == 0 || start.is_none_or(|s| s <= symbol.addr)
        };
        let mut refused = false;
        let mut functions = self.sources.iter().find_map(|source| {
            let found = self.symbolizer.symbolize_single(source, Input::VirtOffset(address));
            refused |= found.is_err();
            found.ok()?.into_sym().filter(|it| !it.name.is_empty() && covers(it)).map(with_lines)
        });
        if functions.is_none() {
            let name = if refused { raw_symbol(image, address) } else { None };
            let name = name.or_else(|| self.exported_by_jump(image, start?));
            functions = name.map(|name| vec![Function::named(name)]);
        }
        let mut functions = functions.unwrap_or_default();
        for function in &mut functions {
            let raw = function.name.as_str();
            function.name =
                self.demangled.entry(raw.into()).or_insert_with(|| demangle(raw)).clone();
        }
        functions
    }

    fn plt_name(&mut self, image: &Image, entry: &plt::Entry) -> Option<String> {
        let callee = match plt::callee(image, entry)? {
            Callee::Named(raw) => demangle(&text::from_bytes(raw)),
            Callee::Resolver(address) => demangle(&raw_symbol(image, address)?),
        };
        Some(format!("{callee}@plt"))
    }

    /// The vDSO is stripped, and its exported functions are single jumps to their bodies.
    fn exported_by_jump(&self, image: &Image, body: u64) -> Option<String> {
        let elf = image.elf().filter(|_| self.module.path == "vdso")?;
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

fn with_lines(symbol: Sym) -> Vec<Function> {
    let function = |name: &str, place: Option<&CodeInfo>| Function {
        name: name.to_owned(),
        file: place.map(|place| place.to_path().to_string_lossy().into_owned()),
        line: place.and_then(|place| place.line).unwrap_or(0),
    };
    let inlined = symbol.inlined.iter().filter(|inlined| !inlined.name.is_empty());
    std::iter::once(function(&symbol.name, symbol.code_info.as_deref()))
        .chain(inlined.map(|inlined| function(&inlined.name, inlined.code_info.as_ref())))
        .collect()
}

/// A slow search of the symbol tables, for what blazesym refuses: names that are not UTF-8.
fn raw_symbol(image: &Image, address: u64) -> Option<String> {
    let elf = image.elf()?;
    let symbol = elf.dynamic_symbols().chain(elf.symbols()).find(|symbol| {
        symbol.kind() == SymbolKind::Text && address.wrapping_sub(symbol.address()) < symbol.size()
    })?;
    symbol.name_bytes().ok().map(text::from_bytes)
}
