//! OpenTelemetry's profiles signal, as versions 1.10 and 1.11 of its schema have it.

use std::collections::BTreeMap;
use std::hash::Hash;

use opentelemetry_proto::tonic::collector::profiles::v1development::{
    ExportProfilesServiceRequest, ExportProfilesServiceResponse,
};
use opentelemetry_proto::tonic::common::v1::{AnyValue, InstrumentationScope, KeyValue, any_value};
use opentelemetry_proto::tonic::profiles::v1development as schema;
use opentelemetry_proto::tonic::resource::v1::Resource;
use prost::Message;
use rustc_hash::FxHashMap;

use crate::model::{
    CodeKind, Frame, FrameId, Id, Measure, ModuleId, Nanos, StackId, StringId, Track, TrackId,
};
use crate::query::{FunctionKind, Language, Query};
use crate::text;

/// What a process is known by, such as `service.name`.
pub type Attributes = BTreeMap<String, String>;

/// All that the threads of one name in one resource did in one stack.
#[derive(Default)]
pub struct Entry {
    /// Its place in [`Export::resources`].
    resource: usize,
    thread: Option<StringId>,
    stack: Option<StackId>,
    /// When each sample was taken, from the Unix epoch.
    pub times: Vec<u64>,
    off_cpu: u64,
}

/// A profile's entries, any run of which can be made into a request.
pub struct Export {
    resources: Vec<Attributes>,
    /// Sorted by resource.
    pub entries: Vec<Entry>,
    /// From the Unix epoch. Receivers refuse a sample from outside it.
    interval: std::ops::Range<u64>,
}

impl Export {
    pub fn new(query: &Query, describe: impl Fn(&Track) -> Attributes) -> Self {
        let (profile, mut resources) = (query.profile, Numbered::<Attributes>::default());
        let of_track = |it: &Track| (resources.number(describe(it)) as usize, Some(it.thread_name));
        let tracks = Vec::from_iter(profile.tracks.iter().map(of_track));
        let unix = |time: Nanos| time.0.saturating_add_signed(profile.info.wall_clock_lead());
        let mut interval = unix(profile.info.start)..unix(profile.info.start + profile.duration());

        let mut entries = BTreeMap::<_, Entry>::new();
        let key = |track: TrackId, stack| (tracks[track.index()], stack);
        for sample in profile.samples() {
            let time = unix(sample.time);
            interval = interval.start.min(time)..interval.end.max(time + 1);
            entries.entry(key(sample.track, sample.stack)).or_default().times.push(time);
        }
        for total in query.costs.iter().filter(|it| it.cost.get(Measure::OffCpu) > 0) {
            let entry = entries.entry(key(total.track, total.stack)).or_default();
            entry.off_cpu += total.cost.get(Measure::OffCpu);
        }
        let placed = |(((resource, thread), stack), it)| Entry { resource, thread, stack, ..it };
        let entries = entries.into_iter().map(placed).collect();
        Self { resources: resources.all, entries, interval }
    }

    /// An `ExportProfilesServiceRequest`.
    pub fn request(&self, query: &mut Query, entries: &[Entry]) -> Vec<u8> {
        let mut dictionary = Dictionary::default();
        let resource_profiles = Vec::from_iter(
            (entries.chunk_by(|a, b| a.resource == b.resource))
                .map(|it| self.resource(query, it, &mut dictionary)),
        );
        let dictionary = Some(dictionary.finish());
        ExportProfilesServiceRequest { resource_profiles, dictionary }.encode_to_vec()
    }

    fn resource(
        &self,
        query: &mut Query,
        entries: &[Entry],
        dictionary: &mut Dictionary,
    ) -> schema::ResourceProfiles {
        // Stacks that differ only in what is not sent, such as a kernel address, become one.
        let mut merged = BTreeMap::<_, (Vec<u64>, u64)>::new();
        for entry in entries {
            let thread =
                entry.thread.map(|it| &*query.profile.strings[it]).filter(|it| !it.is_empty());
            let thread = thread.map(|it| dictionary.attribute("thread.name", it));
            let (times, waited) =
                merged.entry((dictionary.stack(query, entry.stack), thread)).or_default();
            times.extend(&entry.times);
            *waited += entry.off_cpu;
        }
        let (mut on_cpu, mut off_cpu) = (Vec::new(), Vec::new());
        for ((stack_index, thread), (mut times, waited)) in merged {
            let attribute_indices = Vec::from_iter(thread);
            let sample = schema::Sample { stack_index, attribute_indices, ..Default::default() };
            // With a period, Pyroscope takes times alone or one total, and never both.
            if !times.is_empty() {
                times.sort_unstable();
                on_cpu.push(schema::Sample { timestamps_unix_nano: times, ..sample.clone() });
            }
            if waited > 0 {
                off_cpu.push(schema::Sample { values: vec![waited as i64], ..sample });
            }
        }
        let period =
            1_000_000_000_i64.checked_div(query.profile.info.frequency.into()).unwrap_or(0);
        // Pyroscope knows `off_cpu` only with no period, and Parca needs a period's type anyway.
        let kinds = [
            (on_cpu, ["samples", "count"], "cpu", period),
            (off_cpu, ["off_cpu", "nanoseconds"], "off_cpu", 0),
        ];
        let kinds = kinds.into_iter().filter(|(samples, ..)| !samples.is_empty());
        let profiles = kinds.map(|(samples, sample_type, period_type, period)| schema::Profile {
            sample_type: Some(dictionary.value_type(sample_type)),
            period_type: Some(dictionary.value_type([period_type, "nanoseconds"])),
            period,
            samples,
            time_unix_nano: self.interval.start,
            duration_nano: self.interval.end - self.interval.start,
            ..Default::default()
        });
        let (name, version) = ("rprof".into(), env!("CARGO_PKG_VERSION").into());
        let scope = Some(InstrumentationScope { name, version, ..Default::default() });
        // Pyroscope does not look up a resource's strings in the dictionary.
        let attributes = self.resources[entries[0].resource].iter().map(|(key, value)| KeyValue {
            key: key.clone(),
            value: Some(any_text(value)),
            ..Default::default()
        });
        schema::ResourceProfiles {
            resource: Some(Resource { attributes: attributes.collect(), ..Default::default() }),
            scope_profiles: vec![schema::ScopeProfiles {
                scope,
                profiles: profiles.collect(),
                ..Default::default()
            }],
            ..Default::default()
        }
    }
}

/// How many profiles a receiver has rejected of a request that it took, and what it says.
pub fn partial_success(response: &[u8]) -> Option<(u64, String)> {
    let partial = ExportProfilesServiceResponse::decode(response).ok()?.partial_success?;
    let rejected = partial.rejected_profiles.try_into().unwrap_or(0);
    (rejected > 0 || !partial.error_message.is_empty()).then_some((rejected, partial.error_message))
}

/// The text of the `google.rpc.Status` with which a receiver explains a failure.
pub fn failure_message(response: &[u8]) -> Option<String> {
    #[derive(Message)]
    struct Status {
        #[prost(string, tag = "2")]
        message: String,
    }
    Some(Status::decode(response).ok()?.message).filter(|it| !it.is_empty())
}

fn any_text(text: &str) -> AnyValue {
    AnyValue { value: Some(any_value::Value::StringValue(text::printable(text).into())) }
}

/// One of the dictionary's tables. Entry 0 is empty, and stands for none.
struct Numbered<T> {
    all: Vec<T>,
    numbers: FxHashMap<T, i32>,
}

impl<T: Clone + Default + Eq + Hash> Default for Numbered<T> {
    fn default() -> Self {
        Self { all: vec![T::default()], numbers: FxHashMap::from_iter([(T::default(), 0)]) }
    }
}

impl<T: Clone + Eq + Hash> Numbered<T> {
    fn number(&mut self, entry: T) -> i32 {
        *self.numbers.entry(entry).or_insert_with_key(|entry| {
            self.all.push(entry.clone());
            self.all.len() as i32 - 1
        })
    }
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Location {
    mapping: i32,
    address: u64,
    /// Functions and their lines, innermost first.
    lines: Vec<(i32, u32)>,
    frame_type: Option<i32>,
}

#[derive(Default)]
struct Dictionary {
    strings: Numbered<String>,
    /// Each is a key among the strings, and a text.
    attributes: Numbered<(i32, String)>,
    functions: Numbered<schema::Function>,
    mappings: Numbered<schema::Mapping>,
    locations: Numbered<Location>,
    stacks: Numbered<schema::Stack>,
    location_of_frame: FxHashMap<FrameId, i32>,
}

impl Dictionary {
    fn string(&mut self, text: &str) -> i32 {
        self.strings.number(text::printable(text).into())
    }

    fn attribute(&mut self, key: &str, value: &str) -> i32 {
        let key = self.string(key);
        self.attributes.number((key, text::printable(value).into()))
    }

    fn value_type(&mut self, [name, unit]: [&str; 2]) -> schema::ValueType {
        schema::ValueType { type_strindex: self.string(name), unit_strindex: self.string(unit) }
    }

    fn stack(&mut self, query: &mut Query, stack: Option<StackId>) -> i32 {
        let profile = query.profile;
        let frames = profile.stack_and_callers(stack).map(|id| profile.stacks[id].frame);
        let location_indices = frames.map(|frame| self.location(query, frame)).collect();
        self.stacks.number(schema::Stack { location_indices })
    }

    fn location(&mut self, query: &mut Query, frame: FrameId) -> i32 {
        if let Some(&known) = self.location_of_frame.get(&frame) {
            return known;
        }
        let (profile, lines) = (query.profile, query.lines_at(frame));
        let outermost = lines[0].function;
        let frame_type = frame_type(
            query.functions.get(outermost).kind,
            query.functions.language(profile, outermost),
        );
        let lines = Vec::from_iter(lines.iter().rev().map(|line| {
            let function = schema::Function {
                name_strindex: self.string(query.functions.name(line.function)),
                filename_strindex: self.string(line.file.map_or("", |it| &profile.strings[it])),
                ..Default::default()
            };
            (self.functions.number(function), line.number)
        }));
        // The kernel's addresses stay on the machine, since they would give away where it is loaded.
        let (mapping, address) = match profile.frames[frame] {
            Frame::Native { module, offset } => {
                self.mapping(query, module).map(|it| (it, offset.0))
            }
            _ => None,
        }
        .unwrap_or_default();
        let frame_type = Some(self.attribute("profile.frame.type", frame_type));
        let number = self.locations.number(Location { mapping, address, lines, frame_type });
        *self.location_of_frame.entry(frame).or_insert(number)
    }

    /// A mapping must have a build id, so a file that could not be read has none. Addresses are
    /// file offsets, so each starts at 0.
    fn mapping(&mut self, query: &Query, module: ModuleId) -> Option<i32> {
        let module = &query.profile.modules[module];
        let ids = [("gnu", &module.build_id), ("htlhash", &module.content_hash)];
        let (kind, id) = ids.into_iter().find(|(_, id)| !id.is_empty())?;
        let id = self.attribute(&format!("process.executable.build_id.{kind}"), &text::hex(id));
        let mapping = schema::Mapping {
            memory_limit: i64::MAX as u64,
            filename_strindex: self.string(&module.path),
            attribute_indices: vec![id],
            ..Default::default()
        };
        Some(self.mappings.number(mapping))
    }

    fn finish(self) -> schema::ProfilesDictionary {
        let attribute = |(key_strindex, value): (i32, String)| schema::KeyValueAndUnit {
            key_strindex,
            value: (key_strindex != 0).then(|| any_text(&value)),
            unit_strindex: 0,
        };
        let line = |(function_index, line): (i32, u32)| schema::Line {
            function_index,
            line: line.into(),
            column: 0,
        };
        let location = |it: Location| schema::Location {
            mapping_index: it.mapping,
            address: it.address,
            lines: it.lines.into_iter().map(line).collect(),
            attribute_indices: it.frame_type.into_iter().collect(),
        };
        schema::ProfilesDictionary {
            mapping_table: self.mappings.all,
            location_table: self.locations.all.into_iter().map(location).collect(),
            function_table: self.functions.all,
            // Parca wants this entry's ids empty, and not filled with zeros.
            link_table: vec![schema::Link::default()],
            string_table: self.strings.all,
            attribute_table: self.attributes.all.into_iter().map(attribute).collect(),
            stack_table: self.stacks.all,
        }
    }
}

/// A value of `profile.frame.type`.
fn frame_type(kind: FunctionKind, language: Option<Language>) -> &'static str {
    match language {
        _ if kind == FunctionKind::Code(CodeKind::Kernel) => "kernel",
        Some(Language::Python) => "cpython",
        Some(Language::Java) => "jvm",
        Some(Language::JavaScript) => "v8js",
        Some(
            it @ (Language::Go | Language::Rust | Language::Ruby | Language::Php | Language::Perl),
        ) => it.name(),
        Some(Language::Assembly | Language::C | Language::Cpp) | None => "native",
    }
}
