//! pprof's gzipped protocol buffer.

use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;

use crate::model::{CodeKind, Frame, FrameId, Id, ModuleId, Nanos, StringId, Table};
use crate::pprof_schema::{self as schema, KERNEL_MAPPING};
use crate::query::{FunctionKind, Query, StackCost};
use crate::text;

pub fn write(query: &mut Query, out: &mut dyn Write) -> io::Result<()> {
    let mut writer = Writer::new();
    // pprof takes the first mapping for the program's own.
    let busiest = query.costs.iter().max_by_key(|entry| (entry.cost.samples, entry.cost.wall()));
    let stacks = &query.profile.stacks;
    let root = query.profile.stack_and_callers(busiest.and_then(|entry| entry.stack)).last();
    if let Some(root) = root {
        writer.frames.intern(stacks[root].frame);
    }
    let mut gzip = GzEncoder::new(out, Compression::fast());
    // Messages that follow one another merge, so samples need not all be held at once.
    let on_cpus = query.costs.iter().filter(|it| !query.profile.track(it.track).tid.is_stream());
    for entries in Vec::from_iter(on_cpus.copied()).chunks(1024) {
        let sample = entries.iter().map(|entry| writer.sample(query, entry)).collect();
        gzip.write_all(&schema::Profile { sample, ..Default::default() }.encode_to_vec())?;
    }
    gzip.write_all(&writer.tables(query).encode_to_vec())?;
    gzip.finish().map(drop)
}

/// Some stacks alone, with nothing about their threads, and not compressed.
pub fn unlabelled(query: &mut Query, entries: &[StackCost], unix_start: Nanos) -> Vec<u8> {
    let mut writer = Writer::new();
    let sample = entries.iter().map(|entry| writer.unlabelled_sample(query, entry)).collect();
    schema::Profile { sample, time_nanos: unix_start.0 as i64, ..writer.tables(query) }
        .encode_to_vec()
}

/// Each table's ids are pprof's, less one.
#[derive(Default)]
struct Writer {
    strings: Table<StringId, Box<str>>,
    frames: Table<FrameId, FrameId>,
    /// `None` is the kernel.
    mappings: Table<ModuleId, Option<ModuleId>>,
    /// Name and file.
    functions: Table<StringId, (i64, i64)>,
}

fn number(id: impl Id) -> u64 {
    id.index() as u64 + 1
}

impl Writer {
    fn new() -> Self {
        let mut writer = Self::default();
        writer.strings.intern_str("");
        writer
    }

    fn string(&mut self, text: &str) -> i64 {
        self.strings.intern_str(&text::printable(text)).index() as i64
    }

    fn unlabelled_sample(&mut self, query: &Query, entry: &StackCost) -> schema::Sample {
        let (profile, cost) = (query.profile, entry.cost);
        let frames = profile.stack_and_callers(entry.stack).map(|id| profile.stacks[id].frame);
        let location_id = frames.map(|frame| number(self.frames.intern(frame))).collect();
        let values = [cost.samples, cost.cpu.0, cost.wall().0, cost.sleep.0, cost.wait.0];
        let value =
            values.into_iter().take(sample_types(query).len()).map(|it| it as i64).collect();
        schema::Sample { location_id, value, label: Vec::new() }
    }

    fn sample(&mut self, query: &Query, entry: &StackCost) -> schema::Sample {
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
            ("process", process, 0),
            ("thread", thread, 0),
            ("container", track.container.map_or("", |it| &profile.strings[it]), 0),
            ("marks", &marks, 0),
            ("waker", &waker, 0),
            ("pid", "", track.pid.0),
            ("tid", "", track.tid.0),
        ];
        let label = labels.into_iter().filter(|(_, text, number)| !text.is_empty() || *number != 0);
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

    fn location(&mut self, query: &mut Query, id: u64, frame: FrameId) -> schema::Location {
        let profile = query.profile;
        let lines = query.lines_at(frame);
        let function = query.functions.get(lines[0].function);
        let is_kernel = function.kind == FunctionKind::Code(CodeKind::Kernel);
        let has_mapping = is_kernel || function.module.is_some();
        let line = lines.iter().rev().map(|line| {
            let name = self.string(query.functions.name(line.function));
            let file = self.string(line.file.map_or("", |file| &profile.strings[file]));
            schema::Line {
                function_id: number(self.functions.intern((name, file))),
                line: line.number.into(),
            }
        });
        schema::Location {
            id,
            line: line.collect(),
            mapping_id: if has_mapping { number(self.mappings.intern(function.module)) } else { 0 },
            address: match profile.frames[frame] {
                Frame::Native { offset, .. } => offset.0,
                Frame::Kernel { address } => address,
                Frame::Named { .. } | Frame::Truncated(_) => 0,
            },
        }
    }

    /// Addresses are file offsets, so every mapping starts at 0. All names are given, so pprof
    /// looks for no binaries.
    fn mapping(&mut self, query: &Query, id: u64, module: Option<ModuleId>) -> schema::Mapping {
        let module = module.map(|module| &query.profile.modules[module]);
        schema::Mapping {
            id,
            memory_limit: u64::MAX,
            filename: self.string(module.map_or(KERNEL_MAPPING, |module| &module.path)),
            build_id: self.string(&module.map(|it| text::hex(&it.build_id)).unwrap_or_default()),
            has_functions: true,
            has_filenames: true,
            has_line_numbers: true,
            has_inline_frames: true,
            ..Default::default()
        }
    }

    fn tables(mut self, query: &mut Query) -> schema::Profile {
        let frames = std::mem::take(&mut self.frames);
        let location =
            frames.iter().map(|(id, &frame)| self.location(query, number(id), frame)).collect();
        let mappings = std::mem::take(&mut self.mappings);
        let mapping =
            mappings.iter().map(|(id, &module)| self.mapping(query, number(id), module)).collect();
        let mut value_type = |&(name, unit): &(&str, &str)| schema::ValueType {
            name: self.string(name),
            unit: self.string(unit),
        };
        let mut sample_type: Vec<_> = sample_types(query).iter().map(&mut value_type).collect();
        let info = &query.profile.info;
        if !info.event.is_empty() {
            sample_type[0].name = self.string(&info.event);
        }
        schema::Profile {
            period_type: sample_type.get(1).copied(),
            period: 1_000_000_000_i64.checked_div(info.frequency.into()).unwrap_or(0),
            // Wall time if there is any, else CPU time, else the count.
            default_sample_type: sample_type[(sample_type.len() - 1).min(2)].name,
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

fn sample_types(query: &Query) -> &'static [(&'static str, &'static str)] {
    const TIME: &str = "nanoseconds";
    const ALL: [(&str, &str); 5] =
        [("samples", "count"), ("cpu", TIME), ("wall", TIME), ("sleep", TIME), ("wait", TIME)];
    let info = &query.profile.info;
    &ALL[..if info.has_off_cpu { 5 } else { 1 + usize::from(info.has_cpu_time) }]
}
