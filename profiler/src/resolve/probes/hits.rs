//! What a hit means, by the role of its probe.

use profiler_common::probes::{Hit, MAX_ARGUMENTS, action, raised};
use rprof_marks::wire::record::{Op, Record};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::binary::symbols::demangle_type;
use crate::capture::ProbeHit;
use crate::model::{Nanos, Pid, StackId, Tag, TagId, TagValue, span_flag, throw_tag};
use crate::resolve::marks::process::Marked;
use crate::resolve::scene::Scene;
use crate::resolve::spans::Sink;
use crate::text;

const RUST_PANIC: &str = "Rust panic";
const UNKNOWN_TYPE: &str = "(unknown type)";
const MAX_TYPES: usize = 8192;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    Function,
    /// An instant, or with [`action::ENTER`] and [`action::LEAVE`] a span.
    Usdt,
    /// One of Remotery's functions, whose first two arguments are a name and flags.
    Remotery(Op),
    /// A function whose calls end frames. Each has a probe of its own, told apart by its address.
    Frame {
        function: u64,
    },
    Raise,
    Panic,
    /// This role and the next two tell timed calls that pass no exit from those that go on.
    Unwinder,
    /// A handler, or the end of a frame's cleanup.
    Landing,
    StackSwitch,
    /// The probe in rprof's CUDA library, whose argument is the id that CUPTI will give the work.
    Launched,
    /// One of CUDA's own functions. Some have the kernel's code on the host as an argument.
    LaunchCall {
        kernel_argument: Option<u8>,
    },
}

/// What is known of one process's exceptions.
#[derive(Default)]
pub struct Exceptions {
    /// Each thrown type's name and then those of its bases, by the address of its `type_info`.
    types: FxHashMap<u64, Vec<String>>,
    /// Threads whose next raise is of a panic that has been counted.
    panicking: FxHashSet<u32>,
}

impl Marked {
    pub fn add_hit(&mut self, hit: &ProbeHit, name: &str, role: Role, scene: &mut Scene) {
        let (header, tid) = (&hit.header, Pid(hit.header.tid));
        if !self.threads.take_in(tid, scene) {
            return;
        }
        let (spans, sink) = (&mut self.threads.spans, &mut scene.sink);
        spans.check_losses(header, sink.chunk);
        let mut intern = || sink.profile.strings.intern_str(name);
        match role {
            Role::Function => {
                if hit.does(action::ENTER) {
                    spans.enter(header, intern(), sink);
                }
                if hit.does(action::LEAVE | action::RETURNED) {
                    spans.leave(header, sink);
                }
            }
            Role::Usdt if hit.does(action::LEAVE) => {
                spans.end_pair(header, |tags, sink| arguments(hit, "end_arg", tags, sink), sink);
            }
            Role::Usdt => {
                let (name, tags) = (intern(), arguments(hit, "arg", None, sink));
                match hit.does(action::ENTER) {
                    true => spans.begin_pair(header, name, tags, sink),
                    false => spans.add_instant(header, name, (tags, None, span_flag::PROBED), sink),
                }
            }
            Role::Remotery(op) => {
                let usual: &[u8] = if op == Op::Frame { b"frame" } else { b"" };
                let record = Record::new(op, hit.text(0).unwrap_or(usual));
                let flags = if op == Op::Begin { hit.argument(1) as u8 } else { 0 };
                self.threads.apply(tid, Nanos(header.time), &record.with_flags(flags), None, scene);
            }
            Role::Frame { .. } => {
                let name =
                    name.strip_prefix('[').and_then(|it| it.strip_suffix(']')).unwrap_or(name);
                if hit.does(action::ENTER) && self.frame_calls.ends_frame(tid, name, header.probe) {
                    let record = Record::new(Op::Frame, name.as_bytes());
                    self.threads.apply(tid, Nanos(header.time), &record, None, scene);
                }
            }
            Role::Launched => {
                let (id, marks) = (hit.argument(0) as u32, spans.threads[&tid].marks());
                let stack = self.stack_of(header).or_else(|| sink.profile.stack_not_copied());
                self.threads.gpu.cuda.add_launch(header, id, stack, marks, sink.profile);
            }
            // `add_launch_call` handles this role, because it needs the address space.
            Role::LaunchCall { .. } => {}
            Role::Raise | Role::Panic => self.add_throw(hit, role, sink),
            Role::Unwinder => {
                spans.witness(header, sink);
                spans.note_unwinder(header);
            }
            Role::Landing => {
                spans.note_unwinder(header);
                spans.witness(header, sink);
            }
            Role::StackSwitch => {
                spans.witness(header, sink);
                spans.suspend_calls(tid, sink);
            }
        }
    }

    /// Takes the stack that was sent just before this hit, if there is one.
    pub fn stack_of(&mut self, hit: &Hit) -> Option<StackId> {
        self.stacks.remove(&Pid(hit.tid)).filter(|(taken, _)| taken.0 == hit.since)?.1
    }

    fn add_throw(&mut self, hit: &ProbeHit, role: Role, sink: &mut Sink) {
        let (header, Exceptions { types, panicking }) = (&hit.header, &mut self.exceptions);
        let what = if role == Role::Panic { raised::PANIC } else { hit.argument(0) };
        if role == Role::Panic {
            panicking.insert(header.tid);
        } else if panicking.remove(&header.tid) && what == raised::PANIC {
            return;
        }
        if hit.text(0).is_some() && types.len() < MAX_TYPES {
            let mut seen = FxHashSet::default();
            let names = hit.texts.iter().map(|(_, raw)| demangle_type(&text::from_bytes(raw)));
            types.insert(hit.argument(1), names.filter(|it| seen.insert(it.clone())).collect());
        }
        let (name, bases) = match (what, types.get(&hit.argument(1))) {
            (raised::PANIC, _) => (RUST_PANIC, &[][..]),
            (raised::THROW | raised::RETHROW, Some(names)) => (names[0].as_str(), &names[1..]),
            _ => (UNKNOWN_TYPE, &[][..]),
        };

        let bases = bases.iter().map(|base| (throw_tag::BASE, base.as_str()));
        let mut tags = None;
        for (key, text) in [(throw_tag::TYPE, name)].into_iter().chain(bases) {
            let value = TagValue::Text(sink.profile.strings.intern_str(text));
            tags = tag(tags, key, value, sink);
        }
        let label = match what {
            raised::PANIC => "panic".into(),
            raised::RETHROW => {
                tags = tag(tags, throw_tag::AGAIN, TagValue::Integer(1), sink);
                format!("rethrow {name}")
            }
            _ => format!("throw {name}"),
        };
        let details = (tags, self.stack_of(header), span_flag::THROW);
        let label = sink.profile.strings.intern_str(&label);
        self.threads.spans.add_instant(header, label, details, sink);
    }
}

fn tag(previous: Option<TagId>, key: &str, value: TagValue, sink: &mut Sink) -> Option<TagId> {
    let key = Some(sink.profile.strings.intern_str(key));
    Some(sink.profile.tags.intern(Tag { previous, key, value }))
}

/// A probe does not say what its arguments are, so text stands beside a number and not in its place.
fn arguments(
    hit: &ProbeHit,
    prefix: &str,
    mut tags: Option<TagId>,
    sink: &mut Sink,
) -> Option<TagId> {
    let is_readable = |text: &&str| {
        !text.is_empty() && text.chars().all(|it| !it.is_control() || it.is_whitespace())
    };
    for at in (0..MAX_ARGUMENTS).filter(|at| hit.header.arguments >> at & 1 == 1) {
        let number = TagValue::Integer(hit.argument(at).cast_signed());
        tags = tag(tags, &format!("{prefix}{at}"), number, sink);
        if let Some(text) = hit.text(at).and_then(|it| str::from_utf8(it).ok()).filter(is_readable)
        {
            let text = TagValue::Text(sink.profile.strings.intern_str(text));
            tags = tag(tags, &format!("{prefix}{at}_text"), text, sink);
        }
    }
    tags
}
