//! Finds the binary that was recorded, and lists a function's instructions in it.

use std::fs::File;
use std::ops::Range;
use std::path::Path;
use std::time::SystemTime;

use object::{Object, ObjectSymbol, ObjectSymbolTable, Relocation, RelocationTarget};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Search;
use crate::binary::CodeFile;
use crate::binary::disassemble::{Decoded, disassemble};
use crate::binary::symbols::demangle;
use crate::binary::symbols::file::FileNames;
use crate::binary::symbols::{Artifact, DebugSources, Function, in_perfs_cache};
use crate::model::{FileOffset, Module};
use crate::output::listing::Instruction;
use crate::query::{abbreviated, short_name};
use crate::system::root::{Root, open_regular};
use crate::text::hex;

/// Of a function's code. Only a damaged or made-up file has more.
const MOST_BYTES: u64 = 1 << 20;
/// Listed after a sample in code whose extent is unknown.
const BYTES_WITHOUT_EXTENT: u64 = 16;
const NAME_CHARS: usize = 50;

pub struct Binary {
    file: CodeFile,
    /// `None` unless it is still where it was recorded.
    pub modified: Option<SystemTime>,
}

impl Binary {
    pub fn find(module: &Module, Search { debug, .. }: &Search) -> Result<Self, String> {
        let (path, build_id) = (Path::new(&module.path), &module.build_id);
        let check = |file: File| {
            let file = CodeFile::if_elf(path, file, Root::of_rprof()?)?;
            let (found, image) = (file.module(), file.image()?);
            let has_code = image.code_segments().any(|it| !it.offsets.is_empty());
            let is_it = found.build_id == *build_id
                && (!build_id.is_empty() || found.fingerprint == module.fingerprint);
            (is_it && has_code).then_some(file)
        };
        let in_place = open_regular(path).filter(|_| path.is_absolute());
        let (is_there, modified) = (
            in_place.is_some(),
            in_place.as_ref().and_then(|it| it.metadata().ok()?.modified().ok()),
        );
        if let Some(file) = in_place.and_then(check) {
            return Ok(Self { file, modified });
        }
        let by_name =
            debug.directories.iter().filter_map(|it| open_regular(&it.join(module.file_name())));
        let servers = debug.servers.as_ref().filter(|_| !build_id.is_empty());
        let elsewhere = by_name.into_iter().find_map(check);
        let elsewhere = elsewhere.or_else(|| check(in_perfs_cache(build_id, "elf")?));
        let elsewhere = elsewhere.or_else(|| debug.at_hand(build_id).and_then(check));
        let elsewhere = elsewhere.or_else(|| check(servers?.get(build_id, Artifact::Executable)?));
        let path = &module.path;
        let cure = match &build_id[..] {
            [] => String::new(),
            id => format!("; --debug-dir or debuginfod can supply build id {}", hex(id)),
        };
        elsewhere.map(|file| Self { file, modified: None }).ok_or_else(|| match is_there {
            true => format!("{path} is not the build that was recorded, and its source may have changed too{cure}"),
            false => format!("{path} is missing or unreadable, so it has no instructions and its source is unchecked{cure}"),
        })
    }

    /// Also returns what is in doubt.
    pub fn instructions(
        &self,
        name: &str,
        offsets: &[FileOffset],
        debug: &DebugSources,
    ) -> (Vec<Instruction>, Vec<String>) {
        let (mut all, mut notes) = (Vec::new(), Vec::new());
        let Some((image, elf)) = self.file.image().and_then(|it| Some((it, it.elf()?))) else {
            return (all, notes);
        };
        let (mut names, mut extents) =
            (FileNames::open(&self.file, debug), Vec::<Range<u64>>::new());
        for address in offsets.iter().filter_map(|&it| image.address_of(it)) {
            if extents.last().is_none_or(|it| !it.contains(&address)) {
                let known = names.extent_at(image, address);
                if known.is_none() && notes.is_empty() {
                    notes
                        .push("its extent is unknown, so the listing starts at its samples".into());
                }
                extents
                    .push(known.unwrap_or(address..address.saturating_add(BYTES_WITHOUT_EXTENT)));
            }
        }
        let mut room = MOST_BYTES;
        for extent in extents {
            let kept = extent.start..extent.end.min(extent.start.saturating_add(room));
            room -= kept.end - kept.start;
            let decoded = disassemble(elf.architecture(), image.code(&kept), kept.start);
            let slots =
                pointees(&elf, &FxHashSet::from_iter(decoded.iter().filter_map(|it| it.slot)));
            let mut functions_at = |address| match image.offset_of(address) {
                Some(offset) => names.at_address(image, address, offset),
                None => Vec::new(),
            };
            let chains = Vec::from_iter(decoded.iter().map(|it| functions_at(it.addresses.start)));
            let level = |chain: &[Function]| chain.iter().rposition(|it| *it.name == *name);
            // Where it was inlined, the other instructions are its caller's.
            let is_inlined = chains.iter().any(|it| level(it).is_some())
                && chains.iter().all(|it| it.first().is_none_or(|it| *it.name != *name));
            for (Decoded { addresses, mut text, target, is_call, slot }, chain) in
                decoded.into_iter().zip(chains)
            {
                let own = level(&chain).or((!is_inlined).then_some(0));
                let (Some(own), Some(offset)) = (own, image.offset_of(addresses.start)) else {
                    continue;
                };
                let pointee = slot.and_then(|it| slots.get(&it));
                let inside = pointee.and_then(|it| it.address);
                let callee = inside.or(target.filter(|it| is_call || !extent.contains(it)));
                let callee = callee.and_then(|it| Some(functions_at(it).first()?.name.to_string()));
                if let Some(callee) = callee.or_else(|| pointee?.name.clone()) {
                    text += &format!(" <{}>", abbreviated(&short_name(&callee), NAME_CHARS));
                }
                if let Some(inlined) = chain.get(own + 1) {
                    text +=
                        &format!("  ; in {}", abbreviated(&short_name(&inlined.name), NAME_CHARS));
                }
                let place = chain.get(own).and_then(|it| Some((it.file.clone()?, it.line)));
                all.push(Instruction {
                    address: addresses.start,
                    offsets: offset
                        ..FileOffset(offset.0 + addresses.end.saturating_sub(addresses.start)),
                    text,
                    target: target.filter(|_| !is_call),
                    place: place.filter(|it| it.1 > 0),
                });
            }
        }
        notes.extend((room == 0).then(|| "only the first MiB of its code is listed".into()));
        (all, notes)
    }
}

/// What the loader puts in a slot: a function of the same file, or one that it finds by name.
struct Pointee {
    address: Option<u64>,
    name: Option<String>,
}

fn pointees<'a>(elf: &impl Object<'a>, slots: &FxHashSet<u64>) -> FxHashMap<u64, Pointee> {
    let relocations = elf.dynamic_relocations().filter(|_| !slots.is_empty()).into_iter().flatten();
    let name = |index| {
        Some(demangle(elf.dynamic_symbol_table()?.symbol_by_index(index).ok()?.name().ok()?))
    };
    let pointee = |relocation: Relocation| match relocation.target() {
        RelocationTarget::Symbol(index) => Pointee { address: None, name: name(index) },
        _ => Pointee { address: Some(relocation.addend() as u64), name: None },
    };
    relocations.filter(|(at, _)| slots.contains(at)).map(|(at, it)| (at, pointee(it))).collect()
}
