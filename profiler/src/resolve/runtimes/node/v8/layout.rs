//! Where V8 keeps things, from the constants that it exports for debuggers.
//!
//! Those have gaps, which grow with each release. A field that is not listed is found from a
//! neighbour that is, so the gaps are filled only for the releases in [`RELEASES`].

use object::{Object, ObjectSymbol};
use profiler_common::walkers::v8;
use rustc_hash::FxHashMap;

use crate::binary::elf::Image;

const PREFIX: &str = "v8dbg_";
const VERSION: [&str; 2] = ["_ZN2v88internal7Version6major_E", "_ZN2v88internal7Version6minor_E"];
const BYTECODE_SIZES: &str = "_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE";
/// Those of Node 20, 22 and 24.
const RELEASES: [[u64; 2]; 3] = [[11, 3], [12, 4], [13, 6]];

/// Offsets of fields, and numbers of types.
#[derive(Debug)]
pub struct Layout {
    pub walk: v8::Layout,
    pub is_of_node_24: bool,
    pub map_type: u64,
    pub first_non_string: u16,
    pub shared_type: u16,
    pub script_type: u16,
    pub scope_type: u16,
    pub bytecode_type: u16,
    pub stream_type: u16,
    /// In a `SharedFunctionInfo`.
    pub name_or_scope: u64,
    /// The index in a `ScopeInfo` of its first variable. From 5 on, its positions come before that.
    pub first_variable: u64,
    /// In a `Script`.
    pub source: u64,
    pub script_name: u64,
    pub first_line: u64,
    /// In a `BytecodeArray`.
    pub bytecode_start: u64,
    pub bytecode_positions: u64,
    /// The size of each instruction, with narrow, wide and extra wide operands. It may be empty.
    pub bytecode_sizes: Vec<u8>,
    /// The size of an `InstructionStream`'s header.
    pub stream_header: u64,
    /// In a `Code`.
    pub code_positions: u64,
    pub code_stream: u64,
    pub code_flags: u64,
    pub code_bytes: u64,
    pub baseline_kind: u32,
    /// Indices in an optimised function's data: its literals, itself, and what is inlined in it.
    pub literals: u64,
    pub optimised_function: u64,
    pub inlinings: u64,
}

impl Layout {
    /// `None` for a build that rprof does not know.
    pub fn of(image: &Image) -> Option<Self> {
        let elf = image.elf()?;
        let constants = FxHashMap::from_iter(elf.dynamic_symbols().filter_map(|symbol| {
            let name = symbol.name().ok().filter(|_| symbol.is_definition())?;
            let name = name.strip_prefix(PREFIX).or(VERSION.contains(&name).then_some(name))?;
            // A field's name ends in its type, which changes.
            let name =
                if name.matches("__").count() == 2 { name.rsplit_once("__")?.0 } else { name };
            let bytes = image.code(&(symbol.address()..symbol.address().saturating_add(4)));
            Some((name, u64::from(bytes.first_chunk().map_or(0, |it| u32::from_le_bytes(*it)))))
        }));
        let get = |names: &str| names.split(' ').find_map(|it| constants.get(it)).copied();
        let field = |names: &str| get(&format!("class_{}", names.replace(' ', " class_")));
        let kind = |name: &str| {
            let mut all = constants.iter().filter(|it| {
                it.0.strip_prefix("type_").and_then(|it| it.split("__").next()) == Some(name)
            });
            u16::try_from(*all.next()?.1).ok()
        };
        let release = [get(VERSION[0])?, get(VERSION[1])?];
        // Chromium's own builds compress their pointers.
        (RELEASES.contains(&release) && get("TaggedSize")? == 8).then_some(())?;

        let word = |offset: u64| {
            u16::try_from(offset / 8).ok().filter(|&it| usize::from(it) < v8::SHARED_WORDS)
        };
        let code_data = field("Code__deoptimization_data").unwrap_or(8);
        let walk = v8::Layout {
            shared: field("JSFunction__shared")?.try_into().ok()?,
            bytecode_word: 1,
            script_word: word(field(
                "SharedFunctionInfo__script SharedFunctionInfo__script_or_debug_info",
            )?)?,
            place_word: word(field("SharedFunctionInfo__flags")?)?,
            script_id: (field("Script__line_ends")? + 8).try_into().ok()?,
            code_data: code_data.try_into().ok()?,
        };
        let code_flags = field("Code__flags").unwrap_or(48);
        let sizes =
            elf.dynamic_symbols().chain(elf.symbols()).find(|it| it.name() == Ok(BYTECODE_SIZES));
        let sizes = sizes
            .map(|it| image.code(&(it.address()..it.address().saturating_add(it.size()))).to_vec());
        Some(Self {
            walk,
            is_of_node_24: release == RELEASES[2],
            map_type: field("Map__instance_type")?,
            first_non_string: get("FirstNonstringType")?.try_into().ok()?,
            shared_type: kind("SharedFunctionInfo")?,
            script_type: kind("Script")?,
            scope_type: kind("ScopeInfo")?,
            bytecode_type: kind("BytecodeArray")?,
            stream_type: kind("InstructionStream")?,
            name_or_scope: field("SharedFunctionInfo__name_or_scope_info")?,
            first_variable: get("scopeinfo_idx_first_vars")?,
            source: field("Script__source")?,
            script_name: field("Script__name")?,
            first_line: field("Script__name")? + 8,
            bytecode_start: field("BytecodeArray__data")?,
            bytecode_positions: field("BytecodeArray__wrapper").map_or(32, |it| it + 8),
            bytecode_sizes: sizes.unwrap_or_default(),
            stream_header: field("InstructionStream__instruction_start")?,
            code_positions: code_data + 8,
            code_stream: field("Code__instruction_stream").unwrap_or(code_data + 16),
            code_flags,
            code_bytes: field("Code__instruction_size").unwrap_or(code_flags + 8),
            baseline_kind: get("CodeKindBaseline")?.try_into().ok()?,
            literals: get("DeoptimizationDataLiteralArrayIndex")?,
            optimised_function: get(
                "DeoptimizationDataSharedFunctionInfoIndex DeoptimizationDataWrappedSharedFunctionInfoIndex",
            )?,
            inlinings: get("DeoptimizationDataInliningPositionsIndex")?,
        })
    }
}
