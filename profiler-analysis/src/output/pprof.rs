//! pprof's gzipped protocol buffer.

use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;

use crate::model::{
    CodeKind, ContainerNames, Frame, FrameId, Id, LossKind, Measure, Measures, ModuleId, Nanos,
    Profile, StackId, StackTotal, StringId, Table, Unit, id_type,
};
use crate::pprof_schema::{self as schema, KERNEL_MAPPING, MANAGED_BUILD_ID, comment, label};
use crate::query::{FunctionKind, Query};
use crate::text;

pub fn write(query: &mut Query, out: &mut dyn Write) -> io::Result<()> {
    let mut writer = Writer::new(&query.measures);
    // pprof takes the first mapping for the program's own.
    let busiest = query
        .costs
        .iter()
        .max_by_key(|entry| (entry.cost.samples(), entry.cost.get(Measure::Wall)));
    let stacks = &query.profile.stacks;
    let root = query.profile.stack_and_callers(busiest.and_then(|entry| entry.stack)).last();
    if let Some(root) = root {
        writer.locations.intern(Location { frame: stacks[root].frame, level: None, inlined: None });
    }
    let mut gzip = GzEncoder::new(out, Compression::fast());
    // Messages that follow one another merge, so samples need not all be held at once.
    for start in (0..query.costs.len()).step_by(1024) {
        let entries = Vec::from_iter(query.costs[start..].iter().take(1024).copied());
        let sample = entries.iter().map(|entry| writer.sample(query, entry)).collect();
        gzip.write_all(&schema::Profile { sample, ..Default::default() }.encode_to_vec())?;
    }
    gzip.write_all(&writer.tables(query).encode_to_vec())?;
    gzip.finish().map(drop)
}

/// Some stacks alone, with nothing about their threads, and not compressed.
pub fn unlabelled(query: &mut Query, entries: &[StackTotal], unix_start: Nanos) -> Vec<u8> {
    let mut writer = Writer::new(&query.measures);
    let sample = entries.iter().map(|entry| writer.unlabelled_sample(query, entry)).collect();
    schema::Profile { sample, time_nanos: unix_start.0 as i64, ..writer.tables(query) }
        .encode_to_vec()
}

/// With their host, this is as many lines as rprof reads in a location.
const MAX_INLINED: usize = 1023;

id_type!(LocationId);

/// An import has a frame for each inlined call, where pprof has them all in one location.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Location {
    frame: FrameId,
    /// Where frames are hidden, each function that is shown is a location of its own.
    level: Option<u32>,
    inlined: Option<LocationId>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Mapping {
    Kernel,
    Native(ModuleId),
    Managed(Option<ModuleId>),
}

/// Each table's ids are pprof's, less one.
#[derive(Default)]
struct Writer {
    /// Those that have a sample type, in order.
    measures: Vec<Measure>,
    strings: Table<StringId, Box<str>>,
    locations: Table<LocationId, Location>,
    mappings: Table<ModuleId, Mapping>,
    /// Name and file.
    functions: Table<StringId, (i64, i64)>,
}

fn number(id: impl Id) -> u64 {
    id.index() as u64 + 1
}

impl Writer {
    fn new(measures: &Measures) -> Self {
        let has_type = |&it: &Measure| match it {
            Measure::Samples => measures.has_real_samples(),
            _ => it == Measure::Foreign || !it.definition().pprof_types.is_empty(),
        };
        let mut writer =
            Self { measures: measures.all().filter(has_type).collect(), ..Self::default() };
        writer.strings.intern_str("");
        writer
    }

    fn string(&mut self, text: &str) -> i64 {
        self.strings.intern_str(&text::printable(text)).index() as i64
    }

    fn unlabelled_sample(&mut self, query: &mut Query, entry: &StackTotal) -> schema::Sample {
        let value = self
            .measures
            .iter()
            .map(|&it| entry.cost.get(it).min(i64::MAX as u64) as i64)
            .collect();
        schema::Sample { location_id: self.stack(query, entry.stack), value, label: Vec::new() }
    }

    /// Innermost first.
    fn stack(&mut self, query: &mut Query, stack: Option<StackId>) -> Vec<u64> {
        if !query.showing().keeps_every_frame() {
            let innermost = query.innermost_call(stack);
            let calls = query.call_and_callers(innermost).map(|id| query.call(id));
            let locations =
                calls.map(|it| Location { frame: it.frame, level: Some(it.level), inlined: None });
            return locations.map(|it| number(self.locations.intern(it))).collect();
        }
        let profile = query.profile;
        let module_of = |frame, is_inlined: bool| match profile.frames[frame] {
            Frame::Named { kind: CodeKind::Inlined, module, .. } => Some(module),
            Frame::Named { kind: CodeKind::Native, module, .. } if !is_inlined => Some(module),
            _ => None,
        };
        let (mut ids, mut inlined, mut depth) = (Vec::new(), None, 0);
        for node in profile.stack_and_callers(stack).map(|id| profile.stacks[id]) {
            let location =
                self.locations.intern(Location { frame: node.frame, level: None, inlined });
            let host = || module_of(profile.stacks[node.caller?].frame, false);
            let is_inlined = depth < MAX_INLINED
                && module_of(node.frame, true).is_some_and(|it| host() == Some(it));
            (inlined, depth) = if is_inlined { (Some(location), depth + 1) } else { (None, 0) };
            ids.extend((!is_inlined).then(|| number(location)));
        }
        ids
    }

    fn sample(&mut self, query: &mut Query, entry: &StackTotal) -> schema::Sample {
        let (profile, unlabelled) = (query.profile, self.unlabelled_sample(query, entry));
        let track = profile.track(entry.track);
        let waker = query.waker_name(entry.waker, true).unwrap_or_default();
        let (process, thread) =
            (&*profile.strings[track.process_name], &*profile.strings[track.thread_name]);
        let mut marks: Vec<&str> =
            profile.mark_and_outer(entry.marks).map(|id| profile.mark_name(id)).collect();
        marks.reverse();
        let marks = marks.join(";");
        let labels = [
            (label::PROCESS, process, 0),
            (label::THREAD, thread, 0),
            (label::CONTAINER, track.container.map_or("", |it| &profile.strings[it]), 0),
            (label::MARKS, &marks, 0),
            (label::WAKER, &waker, 0),
            (label::PID, "", track.pid.0),
            (label::TID, "", track.tid.0),
        ];
        let names = profile.container_names(track);
        let names = ContainerNames::KEYS.into_iter().zip(names.to_array());
        let labels = labels.into_iter().chain(names.filter_map(|(key, it)| Some((key, *it?, 0))));
        let label = labels.filter(|(_, text, number)| !text.is_empty() || *number != 0);
        schema::Sample {
            label: label
                .map(|(key, text, number)| schema::Label {
                    key: self.string(key),
                    text: self.string(text),
                    number: number.into(),
                })
                .collect(),
            ..unlabelled
        }
    }

    fn location(
        &mut self,
        query: &mut Query,
        all: &Table<LocationId, Location>,
        id: LocationId,
    ) -> schema::Location {
        let (profile, frame) = (query.profile, all[id].frame);
        let frames = std::iter::successors(Some(id), |&id| all[id].inlined).map(|id| all[id].frame);
        let mut lines = Vec::from_iter(frames.flat_map(|frame| query.lines_at(frame)));
        if let Some(level) = all[id].level {
            lines = vec![lines[level as usize]];
        }
        let function = query.functions.get(lines[0].function);
        let mapping = match function.kind {
            FunctionKind::Code(CodeKind::Kernel) => Some(Mapping::Kernel),
            FunctionKind::Code(CodeKind::Jit) => Some(Mapping::Managed(function.module)),
            _ => function.module.map(Mapping::Native),
        };
        let line = lines.iter().rev().map(|line| {
            let name = self.string(query.functions.name(line.function));
            let file = self.string(line.file.map_or("", |file| &profile.strings[file]));
            schema::Line {
                function_id: number(self.functions.intern((name, file))),
                line: line.number.into(),
            }
        });
        schema::Location {
            id: number(id),
            line: line.collect(),
            mapping_id: mapping.map_or(0, |it| number(self.mappings.intern(it))),
            address: match profile.frames[frame] {
                Frame::Native { offset, .. } => offset.0,
                Frame::Kernel { address } | Frame::Generated { key: address, .. } => address,
                Frame::Named { .. } | Frame::Truncated(_) => 0,
            },
        }
    }

    /// Addresses are file offsets, so every mapping starts at 0. All names are given, so pprof
    /// looks for no binaries.
    fn mapping(&mut self, profile: &Profile, id: u64, mapping: Mapping) -> schema::Mapping {
        let path = |module: ModuleId| &*profile.modules[module].path;
        let (path, build_id) = match mapping {
            Mapping::Kernel => (KERNEL_MAPPING, String::new()),
            Mapping::Native(module) => (path(module), text::hex(&profile.modules[module].build_id)),
            Mapping::Managed(module) => (module.map_or("", path), MANAGED_BUILD_ID.into()),
        };
        schema::Mapping {
            id,
            memory_limit: u64::MAX,
            filename: self.string(path),
            build_id: self.string(&build_id),
            has_functions: true,
            has_filenames: true,
            has_line_numbers: true,
            has_inline_frames: true,
            ..Default::default()
        }
    }

    fn sample_type(&mut self, measures: &Measures, measure: Measure) -> schema::ValueType {
        let name = match (measure, &measures.foreign) {
            (Measure::Foreign, Some(foreign)) => &foreign.name,
            (Measure::Samples, None) if !measures.event.is_empty() => &*measures.event,
            _ => measure.definition().pprof_types.first().copied().unwrap_or(measure.name()),
        };
        schema::ValueType {
            name: self.string(name),
            unit: self.string(measures.unit(measure).name()),
        }
    }

    /// What a sample stands for, and how much of that.
    fn period(&mut self, query: &Query) -> (Option<schema::ValueType>, i64) {
        let measures = &query.measures;
        if measures.bytes_per_sample > 0 {
            let of = schema::ValueType {
                name: self.string("space"),
                unit: self.string(Unit::Bytes.name()),
            };
            return (Some(of), measures.bytes_per_sample as i64);
        }
        let time = [Measure::Cpu, measures.main]
            .into_iter()
            .find(|&it| measures.has(it) && measures.unit(it) == Unit::Nanoseconds);
        let nanos = 1_000_000_000_i64.checked_div(query.profile.info.frequency.into());
        (time.map(|it| self.sample_type(measures, it)), nanos.unwrap_or(0))
    }

    /// They say what is missing, which would otherwise be lost with the export.
    fn comments(&mut self, profile: &Profile) -> Vec<i64> {
        let info = &profile.info;
        let lost = profile.lost(LossKind::Samples);
        let counts = [(comment::LOST, lost), (comment::LEFT_OUT, info.samples_left_out)];
        let counts =
            counts.into_iter().filter(|_| lost > 0).map(|(start, count)| format!("{start}{count}"));
        let flaws = info.flaws.iter().map(|it| format!("{}{it}", comment::FLAW));
        let all = counts.chain(flaws).chain(info.is_cut_short.then(|| comment::CUT_SHORT.into()));
        all.map(|it| self.string(&it)).collect()
    }

    fn tables(mut self, query: &mut Query) -> schema::Profile {
        let locations = std::mem::take(&mut self.locations);
        let location =
            locations.iter().map(|(id, _)| self.location(query, &locations, id)).collect();
        let (mappings, measures) = (std::mem::take(&mut self.mappings), &query.measures);
        let mapping =
            mappings.iter().map(|(id, &it)| self.mapping(query.profile, number(id), it)).collect();
        let sample_type =
            self.measures.clone().into_iter().map(|it| self.sample_type(measures, it)).collect();
        let ((period_type, period), info) = (self.period(query), &query.profile.info);
        // Its period is then in bytes, and Go's heap profiles open on this.
        let default = if measures.has_recorded_heap() {
            Measure::LiveBytes
        } else {
            measures.weight_of_tree(None)
        };
        schema::Profile {
            period_type,
            period,
            default_sample_type: self.sample_type(measures, default).name,
            comment: self.comments(query.profile),
            sample_type,
            location,
            mapping,
            // With no system name, pprof takes a name as it is and does not simplify it again.
            function: (self.functions.iter())
                .map(|(id, &(name, filename))| schema::Function {
                    id: number(id),
                    name,
                    filename,
                    system_name: 0,
                })
                .collect(),
            string_table: self.strings.iter().map(|(_, text)| text.as_bytes().to_vec()).collect(),
            time_nanos: info.unix_start.0 as i64,
            duration_nanos: query.profile.duration().0 as i64,
            sample: Vec::new(),
        }
    }
}
