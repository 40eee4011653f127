//! pprof's protocol buffer.

use std::cell::Cell;
use std::io::Read;

use prost::Message;
use rustc_hash::FxHashMap;

use super::builder::Builder;
use super::{Loaded, Options, Problem};
use crate::model::{Chunk, CodeKind, Cost, FileOffset, FrameId, Nanos, Pid, StringId, Symbol};
use crate::pprof_schema::{self as schema, KERNEL_MAPPING};
use crate::{protobuf, text};

const MAX_BYTES: u64 = 256 << 20;
/// Empty entries grow 36 times, and real ones less than half as much.
const MAX_DECODED_BYTES: u64 = 4 << 30;
const STRINGS_TAG: u32 = 6;
/// In one location, which a sample can name with one byte.
const MAX_INLINED: usize = 1024;

/// The format has no magic number. It starts with the tag of one of its fields, and unlike text
/// it is full of control characters.
pub fn is_plausible(start: &[u8]) -> bool {
    let is_tag = |tag: &u8| matches!((tag >> 3, tag & 7), (1..=6 | 11 | 13, 2) | (7..=15, 0));
    let controls = start.iter().filter(|byte| matches!(byte, 1..=8 | 0x0e..=0x1a)).count();
    start.first().is_some_and(is_tag) && controls >= 3
}

pub fn read(input: &mut dyn Read, options: &Options) -> Result<Loaded, Problem> {
    let mut bytes = Vec::new();
    if input.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BYTES {
        return Err(Problem::Whole("it is larger than the limit of 256 MiB for pprof".into()));
    }
    read_unpacked(&bytes, MAX_DECODED_BYTES, options)
}

pub fn read_unpacked(bytes: &[u8], room: u64, options: &Options) -> Result<Loaded, Problem> {
    if protobuf::decoded_bytes(bytes, Some(STRINGS_TAG)) > room {
        return Err(Problem::Whole(
            "decoded, it is larger than the limit of 4 GiB for pprof".into(),
        ));
    }
    let decoded = schema::Profile::decode(bytes).map_err(|error| error.to_string());
    decoded
        .and_then(|source| convert(&source, options))
        .map_err(|cause| Problem::Whole(format!("as pprof: {cause}")))
}

/// Each with its id once it has one, because a few bytes can refer to a long string.
struct Strings(Vec<(Box<str>, Cell<Option<StringId>>)>);

impl Strings {
    fn get(&self, index: i64) -> Result<&str, String> {
        self.0.get(index as usize).map(|it| &*it.0).ok_or_else(|| format!("no string {index}"))
    }

    fn id(&self, index: i64, builder: &mut Builder) -> Result<StringId, String> {
        let (text, known) = (self.get(index)?, &self.0[index as usize].1);
        let id = known.get().map_or_else(|| builder.symbol(text).map(|it| it.name), Ok)?;
        known.set(Some(id));
        Ok(id)
    }
}

fn convert(source: &schema::Profile, options: &Options) -> Result<Loaded, String> {
    let texts = source.string_table.iter().map(|it| text::from_bytes(it).into());
    let strings = Strings(texts.map(|text| (text, Cell::default())).collect());
    let (values, notice) = Values::choose(source, &strings, options)?;
    let mut builder = Builder::new("pprof", options);
    let locations = frames_by_location(source, &strings, &mut builder)?;

    for (number, sample) in (1..).zip(&source.sample) {
        let mut add = || {
            let label = |key: &str| sample.label.iter().find(|it| strings.get(it.key) == Ok(key));
            let id = |key| Pid(label(key).map_or(0, |label| label.number as u32));
            let mut name = |key| strings.id(label(key).map_or(0, |it| it.text), &mut builder);
            let names = [name("process")?, name("thread")?];
            let track = builder.track_named(id("pid"), id("tid"), names);
            if let Some(id) = sample.location_id.iter().find(|id| !locations.contains_key(id)) {
                return Err(format!("no location {id}"));
            }
            let stack = builder
                .stack(sample.location_id.iter().rev().flat_map(|id| &locations[id]).copied())?;
            let mut cost = values.cost(&sample.value, source)?;
            if values.cpu.is_none() {
                cost.cpu = builder.time_of(cost.samples);
            }
            builder.add_total(track, stack, cost)
        };
        add().map_err(|cause| format!("sample {number}: {cause}"))?;
    }

    let mut profile = builder.profile;
    let info = &mut profile.info;
    info.has_cpu_time |= values.cpu.is_some();
    info.has_off_cpu = values.sleep.is_some() || values.wait.is_some();
    info.event = values.event.clone();
    info.unix_start = Nanos(source.time_nanos.max(0) as u64);
    if values.period > 0 {
        info.frequency = (1e9 / values.period as f64).round() as u32;
    }
    profile
        .chunks
        .push(Chunk { end: Nanos(source.duration_nanos.max(0) as u64), ..Chunk::default() });
    Ok(Loaded::whole(profile, notice))
}

/// Which of a sample's values is which: its position, and for a time the nanoseconds in its unit.
#[derive(Default)]
struct Values {
    samples: Option<usize>,
    cpu: Option<(usize, u64)>,
    sleep: Option<(usize, u64)>,
    wait: Option<(usize, u64)>,
    /// Nanoseconds of CPU for each sample, or 0.
    period: u64,
    /// What the counts are of, unless they are plain samples.
    event: String,
}

impl Values {
    fn choose(
        source: &schema::Profile,
        strings: &Strings,
        options: &Options,
    ) -> Result<(Self, Option<String>), String> {
        let named = |it: &schema::ValueType| Ok((strings.get(it.name)?, strings.get(it.unit)?));
        let types = source.sample_type.iter().map(named).collect::<Result<Vec<_>, String>>()?;
        let position = |wanted: &str| types.iter().position(|(name, _)| *name == wanted);
        let time = |name| position(name).and_then(|at| Some((at, nanos_in(types[at].1)?)));
        let all = types.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ");

        let (samples, cpu) = (position("samples"), time("cpu"));
        if cpu.is_some() && options.event.as_ref().is_none_or(|event| event == "cpu") {
            let unit =
                source.period_type.as_ref().map(named).transpose()?.and_then(|it| nanos_in(it.1));
            let period = (source.period.max(0) as u64).saturating_mul(unit.unwrap_or(0));
            return Ok((
                Self {
                    samples,
                    cpu,
                    sleep: time("sleep"),
                    wait: time("wait"),
                    period,
                    event: String::new(),
                },
                None,
            ));
        }
        // Go's block and mutex profiles.
        if let (Some(wait), None) = (time("delay"), &options.event) {
            let (samples, event) = (position("contentions"), "contentions".into());
            return Ok((Self { samples, wait: Some(wait), event, ..Self::default() }, None));
        }
        // A heap or other profile: one of its values is read as the count.
        let chosen = match &options.event {
            Some(name) => {
                position(name).ok_or_else(|| format!("no sample type `{name}`, only {all}"))?
            }
            None => position(strings.get(source.default_sample_type)?)
                .or(types.len().checked_sub(1))
                .ok_or("it has no sample types")?,
        };
        let (name, unit) = types[chosen];
        let notice = format!("counts are {name}, in {unit}; choose among {all} with --event");
        let is_obvious = types.len() == 1 && name == "samples";
        let event = if name == "samples" { String::new() } else { format!("{name} ({unit})") };
        Ok((
            Self { samples: Some(chosen), event, ..Self::default() },
            (!is_obvious).then_some(notice),
        ))
    }

    fn cost(&self, values: &[i64], source: &schema::Profile) -> Result<Cost, String> {
        if values.len() != source.sample_type.len() {
            return Err(format!(
                "{} values for {} sample types",
                values.len(),
                source.sample_type.len()
            ));
        }
        let value = |at: usize| {
            u64::try_from(values[at]).map_err(|_| "a negative value, as in a differential profile")
        };
        let time = |found: Option<(usize, u64)>| {
            found.map_or(Ok(Nanos(0)), |(at, unit)| {
                value(at).map(|it| Nanos(it.saturating_mul(unit)))
            })
        };
        let cpu = time(self.cpu)?;
        let samples = match self.samples {
            Some(at) => value(at)?,
            None => (cpu + Nanos(self.period / 2)).0.checked_div(self.period).unwrap_or(1),
        };
        Ok(Cost {
            samples,
            cpu,
            sleep: time(self.sleep)?,
            wait: time(self.wait)?,
            ..Cost::default()
        })
    }
}

fn nanos_in(unit: &str) -> Option<u64> {
    match unit {
        "nanoseconds" | "nanosecond" | "ns" => Some(1),
        "microseconds" | "microsecond" | "us" => Some(1_000),
        "milliseconds" | "millisecond" | "ms" => Some(1_000_000),
        "seconds" | "second" | "s" => Some(1_000_000_000),
        _ => None,
    }
}

/// Each location's frames, outermost first.
fn frames_by_location(
    source: &schema::Profile,
    strings: &Strings,
    builder: &mut Builder,
) -> Result<FxHashMap<u64, Vec<FrameId>>, String> {
    let functions: FxHashMap<_, _> = source.function.iter().map(|it| (it.id, it)).collect();
    let mappings: FxHashMap<_, _> = source.mapping.iter().map(|it| (it.id, it)).collect();
    let mut locations = FxHashMap::default();
    for location in &source.location {
        if location.line.len() > MAX_INLINED {
            let id = location.id;
            return Err(format!("location {id} has more than the limit of 1,024 inlined frames"));
        }
        let mapping = mappings.get(&location.mapping_id);
        let path = strings.get(mapping.map_or(0, |mapping| mapping.filename))?;
        let is_kernel = path.starts_with(KERNEL_MAPPING);
        let module = (!is_kernel && !path.is_empty()).then(|| builder.module(path)).transpose()?;
        let mut kind = if is_kernel { CodeKind::Kernel } else { CodeKind::Native };

        let mut frames = Vec::new();
        for line in location.line.iter().rev() {
            let function = functions.get(&line.function_id);
            let function = function.ok_or_else(|| format!("no function {}", line.function_id))?;
            let name = if function.name == 0 { function.system_name } else { function.name };
            let has_file = !strings.get(function.filename)?.is_empty();
            let file = has_file.then(|| strings.id(function.filename, builder)).transpose()?;
            let symbol = Symbol { name: strings.id(name, builder)?, file, line: line.line as u32 };
            frames.push(builder.frame(symbol, kind, module));
            kind = if is_kernel { kind } else { CodeKind::Inlined };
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
