//! The profiles that are JSON, told apart by their keys.

mod cpuprofile;
mod speedscope;

use std::io::Read;

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde_json::Value;

use super::builder::Builder;
use super::{JsonError, Limit, Loaded, Options, Problem};
use crate::model::{CodeKind, FrameId, Symbol};

/// Parsed, it takes up to sixteen times as much.
const MAX_BYTES: u64 = 256 << 20;

/// Up to `most` bytes of it, as UTF-8.
fn decoded(input: impl Read, most: u64) -> std::io::Result<Vec<u8>> {
    let mut text = Vec::new();
    DecodeReaderBytesBuilder::new()
        .strip_bom(true)
        .build(input)
        .take(most)
        .read_to_end(&mut text)?;
    Ok(text)
}

/// A folded stack can start with a brace too, as in `{main}`.
pub fn is_object(start: &[u8]) -> bool {
    let text = decoded(start, MAX_BYTES).unwrap_or_default();
    text.iter().filter(|it| !it.is_ascii_whitespace()).take(2).eq(b"{\"")
}

pub fn read(input: &mut dyn Read, options: &Options) -> Result<Loaded, Problem> {
    let text = decoded(input, MAX_BYTES + 1)?;
    if text.len() as u64 > MAX_BYTES {
        return Err(Limit::Json.into());
    }
    let file: Value = serde_json::from_slice(&text).map_err(JsonError::from)?;
    drop(text);
    let profile = match () {
        () if file["nodes"].is_array() => cpuprofile::read(&file, options)?,
        () if file["profiles"].is_array() => speedscope::read(&file, options)?,
        () => return Err(JsonError::OtherKind.into()),
    };
    if profile.samples().next().is_none() && profile.totals().next().is_none() {
        return Err(Problem::NoStacks);
    }
    Ok(Loaded::new(profile, None))
}

fn list<'a>(object: &'a Value, key: &'static str) -> Result<&'a [Value], JsonError> {
    object[key].as_array().map(Vec::as_slice).ok_or(JsonError::Field(key))
}

fn number(value: &Value, key: &'static str) -> Result<f64, JsonError> {
    value.as_f64().ok_or(JsonError::Field(key))
}

/// `file` is empty, and `line` is 0, if it is not known.
fn frame(
    builder: &mut Builder,
    name: &str,
    file: &str,
    line: u32,
    kind: CodeKind,
) -> Result<FrameId, Limit> {
    let mut symbol = builder.symbol(name)?;
    let module = (!file.is_empty()).then(|| builder.module(file)).transpose()?;
    if module.is_some() {
        symbol = Symbol { file: Some(builder.symbol(file)?.name), line, ..symbol };
    }
    Ok(builder.frame(symbol, kind, module))
}
