//! pprof's locations, as frames.

use rustc_hash::FxHashMap;

use super::strings::Strings;
use crate::import::PprofError;
use crate::import::builder::Builder;
use crate::model::{CodeKind, FileOffset, FrameId, Symbol};
use crate::pprof_schema::{self as schema, KERNEL_MAPPING, MANAGED_BUILD_ID};

/// In one location, which a sample can name with one byte.
const MAX_INLINED: usize = 1024;

/// Each location's frames, outermost first.
pub fn frames_by_location(
    source: &schema::Profile,
    strings: &Strings,
    builder: &mut Builder,
) -> Result<FxHashMap<u64, Vec<FrameId>>, PprofError> {
    let functions: FxHashMap<_, _> = source.function.iter().map(|it| (it.id, it)).collect();
    let mappings: FxHashMap<_, _> = source.mapping.iter().map(|it| (it.id, it)).collect();
    let mut locations = FxHashMap::default();
    for location in &source.location {
        if location.line.len() > MAX_INLINED {
            return Err(PprofError::TooManyInlined(location.id));
        }
        let mapping = mappings.get(&location.mapping_id);
        let path = strings.get(mapping.map_or(0, |mapping| mapping.filename))?;
        let is_kernel = path.starts_with(KERNEL_MAPPING);
        let module = (!is_kernel && !path.is_empty()).then(|| builder.module(path)).transpose()?;
        let mut kind = match strings.get(mapping.map_or(0, |mapping| mapping.build_id))? {
            _ if is_kernel => CodeKind::Kernel,
            MANAGED_BUILD_ID => CodeKind::Jit,
            _ => CodeKind::Native,
        };

        let mut frames = Vec::new();
        for line in location.line.iter().rev() {
            let function = functions.get(&line.function_id);
            let function =
                function.ok_or(PprofError::Undefined("function", line.function_id.into()))?;
            let name = if function.name == 0 { function.system_name } else { function.name };
            let has_file = !strings.get(function.filename)?.is_empty();
            let file = has_file.then(|| strings.id(function.filename, builder)).transpose()?;
            let symbol = Symbol {
                name: strings.id(name, builder)?,
                file,
                line: line.line as u32,
                aliases: None,
            };
            frames.push(builder.frame(symbol, kind, module));
            kind = if kind == CodeKind::Native { CodeKind::Inlined } else { kind };
        }
        if frames.is_empty() {
            let name = match mapping.zip(module) {
                Some((mapping, module)) => {
                    let offset = location
                        .address
                        .wrapping_sub(mapping.memory_start)
                        .wrapping_add(mapping.file_offset);
                    builder.profile.modules[module].name_for_offset(FileOffset(offset))
                }
                None => format!("[{:#x}]", location.address),
            };
            let symbol = builder.symbol(&name)?;
            frames.push(builder.frame(symbol, kind, module));
        }
        locations.insert(location.id, frames);
    }
    Ok(locations)
}
