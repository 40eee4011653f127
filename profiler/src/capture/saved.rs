//! Batches of events as JSON, for tests that save a capture and replay it. The form is not stable.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use profiler_common::heap::HeapRecord;
use profiler_common::probes::Hit;
use profiler_common::records::{ManagedFrame, MarkHeader, SampleHeader};
use profiler_common::threads::{QueueWait, ThreadState, Wakeup};
use serde_json::{Value, json};
use zerocopy::{FromBytes, IntoBytes};

use super::snapshot::ProcessSnapshot;
use super::{
    Batch, Code, CodeMapping, Container, Event, EventKind, ProbeHit, ProbedMark, RawSample,
    SideWalk, StackCopy,
};
use crate::model::{ContainerNames, LossKind, Nanos, Pid};

type Names = ContainerNames<String>;

/// `load` panics at anything that `save` did not write.
pub trait Saved {
    fn save(&self) -> Value;
    fn load(value: &Value) -> Self;
}

/// Implements [`Saved`] for types by converting them to another form that can be saved.
macro_rules! saved_as {
    ($($type:ty => $form:ty: $to:expr, $from:expr;)*) => {$(
        impl Saved for $type {
            fn save(&self) -> Value {
                let to: fn(&Self) -> $form = $to;
                to(self).save()
            }
            fn load(value: &Value) -> Self {
                let from: fn($form) -> Self = $from;
                from(Saved::load(value))
            }
        }
    )*};
}

macro_rules! saved_by_serde {
    ($($type:ty),*) => {$(
        impl Saved for $type {
            fn save(&self) -> Value {
                json!(self)
            }
            fn load(value: &Value) -> Self {
                serde_json::from_value(value.clone()).unwrap()
            }
        }
    )*};
}

macro_rules! saved_as_bytes {
    ($($type:ty),*) => {saved_as! {$(
        $type => Box<[u8]>: |it| it.as_bytes().into(), |it| Self::read_from_bytes(&it).unwrap();
    )*}};
}

macro_rules! saved_by_fields {
    ($($type:ident { $($field:ident),* })*) => {$(
        impl Saved for $type {
            fn save(&self) -> Value {
                json!({ $(stringify!($field): self.$field.save()),* })
            }
            fn load(value: &Value) -> Self {
                Self { $($field: Saved::load(&value[stringify!($field)])),* }
            }
        }
    )*};
}

/// A field is given by its name or position, and then by a name for its value.
macro_rules! saved_by_variants {
    ($type:ident: $($variant:ident { $($field:tt: $name:ident),* })*) => {
        impl Saved for $type {
            fn save(&self) -> Value {
                match self {$(
                    Self::$variant { $($field: $name),* } => {
                        json!({ "is": stringify!($variant), $(stringify!($name): $name.save()),* })
                    }
                )*}
            }
            fn load(value: &Value) -> Self {
                match value["is"].as_str().unwrap() {
                    $(stringify!($variant) => Self::$variant { $($field: Saved::load(&value[stringify!($name)])),* },)*
                    other => panic!("{other} is not a kind of event"),
                }
            }
        }
    };
}

saved_by_serde!(bool, u32, u64, usize, String, Duration, SystemTime);
saved_as_bytes!(
    HeapRecord,
    SampleHeader,
    ManagedFrame,
    MarkHeader,
    Hit,
    Wakeup,
    QueueWait,
    ThreadState
);
saved_as! {
    Box<[u8]> => String: |it| BASE64_STANDARD.encode(it), |it| BASE64_STANDARD.decode(it).unwrap().into();
    Pid => u32: |it| it.0, Pid;
    Nanos => u64: |it| it.0, Nanos;
    LossKind => usize: |&it| it as usize, |it| LossKind::ALL[it];
    std::path::PathBuf => Box<[u8]>: |it| it.as_os_str().as_bytes().into(), |it| OsString::from_vec(it.into()).into();
    Arc<Code> => (u32, Vec<Box<[u8]>>): |it| (it.detail, it.parts.to_vec()),
        |(detail, parts)| Code { detail, parts: parts.try_into().unwrap() }.into();
}
saved_by_fields! {
    Event { time, kind }
    Container { label, names }
    Names { id, name, pod, namespace }
    CodeMapping { start, end, file_offset, device, inode, path }
    ProbedMark { header, bytes }
    ProbeHit { header, arguments, texts }
    RawSample { header, addresses, stack, side_walk, managed }
    StackCopy { pieces }
    SideWalk { stack_pointers, words, outcome }
    ProcessSnapshot { pid, name, threads, mappings }
}
saved_by_variants! { EventKind:
    Sample { 0: sample }
    Mark { 0: mark }
    Hit { 0: hit }
    Woken { 0: wakeup }
    Dequeued { 0: wait }
    Accounted { state: state, is_last: is_last }
    Mapped { pid: pid, tid: tid, mapping: mapping }
    Forked { parent: parent, pid: pid, tid: tid }
    Executed { pid: pid, name: name }
    CommandLine { pid: pid, text: text }
    Renamed { pid: pid, tid: tid, name: name }
    Exited { pid: pid, tid: tid }
    Lost { kind: kind, count: count }
    Heap { 0: record }
}

impl Saved for Batch {
    fn save(&self) -> Value {
        json!([
            self.events.save(),
            self.time.0,
            self.complete_until.0,
            self.ends_chunk,
            self.is_last
        ])
    }

    fn load(value: &Value) -> Self {
        let mut batch = Self::of(Saved::load(&value[0]), Saved::load(&value[1]));
        batch.complete_until = Saved::load(&value[2]);
        (batch.ends_chunk, batch.is_last) = (Saved::load(&value[3]), Saved::load(&value[4]));
        batch
    }
}

impl<T: Saved> Saved for Box<T> {
    fn save(&self) -> Value {
        T::save(self)
    }

    fn load(value: &Value) -> Self {
        T::load(value).into()
    }
}

impl<T: Saved> Saved for Vec<T> {
    fn save(&self) -> Value {
        self.iter().map(T::save).collect()
    }

    fn load(value: &Value) -> Self {
        value.as_array().unwrap().iter().map(T::load).collect()
    }
}

/// An option is saved as a list, so that one option inside another is kept.
impl<T: Saved> Saved for Option<T> {
    fn save(&self) -> Value {
        self.iter().map(T::save).collect()
    }

    fn load(value: &Value) -> Self {
        Vec::load(value).pop()
    }
}

impl<A: Saved, B: Saved> Saved for (A, B) {
    fn save(&self) -> Value {
        json!([self.0.save(), self.1.save()])
    }

    fn load(value: &Value) -> Self {
        (A::load(&value[0]), B::load(&value[1]))
    }
}
