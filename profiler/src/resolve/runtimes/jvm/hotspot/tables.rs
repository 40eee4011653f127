//! The tables in which HotSpot describes its own structures, for debuggers.

use object::{Object, ObjectSymbol};
use rustc_hash::FxHashMap;

use crate::resolve::address_space::Mapping;
use crate::resolve::runtimes::target::Target;

const PREFIX: &str = "gHotSpotVM";
const MAX_ENTRIES: u64 = 10_000;

/// The address in the process of each variable that leads to the tables, without its prefix.
#[derive(Clone)]
pub struct Exports(FxHashMap<String, u64>);

impl Exports {
    /// `mapping` is the code of `libjvm.so`.
    pub fn of(mapping: &Mapping) -> Option<Self> {
        let image = mapping.file.as_ref()?.image()?;
        let code = image.code_segments().find_map(|it| {
            let offset = it.offsets.start.max(mapping.file_offset);
            Some(crate::model::FileOffset(offset)).filter(|_| it.offsets.contains(&offset))
        })?;
        let shift = mapping.address_at(code)?.wrapping_sub(image.address_of(code)?);
        let elf = image.elf()?;
        let symbols = elf.dynamic_symbols().filter_map(|it| {
            Some((it.name().ok()?.strip_prefix(PREFIX)?.into(), it.address().wrapping_add(shift)))
        });
        Some(Self(symbols.collect())).filter(|it| it.0.contains_key("Structs"))
    }
}

pub struct Tables {
    /// By `Type::field`: a field's offset, or a static one's address. By `Type`: its size.
    numbers: FxHashMap<String, u64>,
}

impl Tables {
    pub fn read(exports: &Exports, target: &Target) -> Option<Self> {
        let export = |name: &str| target.word(*exports.0.get(name)?, 0);
        let mut numbers = FxHashMap::default();
        let entries = |table: &str, stride: &str| {
            let (first, stride) = (export(table)?, export(stride)?);
            Some((0..MAX_ENTRIES).map(move |at| first.wrapping_add(at.wrapping_mul(stride))))
        };
        let [kind, field, is_static, offset, address] =
            ["TypeName", "FieldName", "IsStatic", "Offset", "Address"]
                .map(|it| export(&format!("StructEntry{it}Offset")));
        for entry in entries("Structs", "StructEntryArrayStride")? {
            let Some(kind) = target.c_string(entry, kind?) else { break };
            let place = if target.get::<u32>(entry, is_static?)? != 0 { address } else { offset };
            numbers.insert(
                format!("{kind}::{}", target.c_string(entry, field?)?),
                target.word(entry, place?)?,
            );
        }
        let [kind, size] = ["TypeName", "Size"].map(|it| export(&format!("TypeEntry{it}Offset")));
        for entry in entries("Types", "TypeEntryArrayStride")? {
            let Some(kind) = target.c_string(entry, kind?) else { break };
            numbers.insert(kind, target.word(entry, size?)?);
        }
        Some(Self { numbers })
    }

    /// `names` has the names that a field has had in different releases, with a space between them.
    /// The error is the first of them.
    pub fn get(&self, names: &'static str) -> Result<u64, &'static str> {
        let found = names.split(' ').find_map(|it| self.numbers.get(it));
        found.copied().ok_or(names.split(' ').next().unwrap_or(names))
    }
}
