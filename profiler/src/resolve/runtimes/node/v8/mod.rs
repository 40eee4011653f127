//! The V8 of one process, read from outside.

mod code;
mod functions;
mod heap;
mod layout;
mod positions;

use std::sync::Arc;

use profiler_common::records::{ManagedFrame, SampleHeader, managed};
use profiler_common::unwind::{Cursor, StackMemory};
use profiler_common::walkers::v8::{ADDRESS_BITS, SHARED_WORDS, top_of_stack};
use rustc_hash::FxHashMap;

use self::code::{Code, Codes, Contents};
use self::functions::{Function, Functions};
use self::heap::Heap;
pub use self::layout::Layout;
use self::positions::position_at;
use crate::model::{BUILT_IN_MODULE, CodeKind, Frame, FrameId, Module, Pid, Profile, Symbol};
use crate::resolve::runtimes::target::Target;
use crate::resolve::unwind::UserFrame;

/// Stands for a function that was moved or freed, or whose process had gone, before it could be read.
const GONE: &str = "[JavaScript function that has gone]";
const MAX_PLACES: usize = 1 << 17;

#[derive(PartialEq, Eq, Hash)]
enum Place {
    /// The code's serial number, and an address in it.
    Compiled(u64, u64),
    /// A frame's code and check.
    Other(Pid, u64, u32),
}

pub struct V8 {
    layout: Arc<Layout>,
    target: Target,
    functions: Functions,
    codes: Codes,
    places: FxHashMap<Place, Box<[FrameId]>>,
    /// [`top_of_stack`] of the sample that user space last walked from its start.
    top_of_stack: u64,
}

impl V8 {
    pub fn new(layout: Arc<Layout>, target: Target) -> Self {
        let (functions, codes, places) = Default::default();
        Self { layout, target, functions, codes, places, top_of_stack: 0 }
    }

    pub fn begin_batch(&mut self) {
        self.target.forget();
        self.codes.begin_batch();
    }

    pub fn forget_frames(&mut self) {
        self.places.clear();
    }

    /// As the kernel does it, but the closure may have moved since the stack was copied.
    pub fn describe(
        &mut self,
        cursor: &Cursor,
        mut stack: &mut dyn StackMemory,
    ) -> Option<ManagedFrame> {
        if cursor.is_interrupted() {
            self.top_of_stack = top_of_stack(cursor, &mut stack).unwrap_or(0);
        }
        let (layout, fields) = (&self.layout.walk, &mut [0; SHARED_WORDS]);
        let frame = layout.describe(cursor, fields, &mut stack, &mut &self.target)?;
        Some(ManagedFrame { kind: managed::COPIED_SCRIPT, ..frame })
    }

    fn code_around(&mut self, tid: Pid, address: u64) -> Option<Arc<Code>> {
        self.codes.around(
            tid,
            address,
            &mut self.functions,
            Heap { target: &self.target, layout: &self.layout },
        )
    }

    fn remembered(
        &mut self,
        place: Place,
        into: &mut Vec<FrameId>,
        make: impl FnOnce(Heap) -> Box<[FrameId]>,
    ) {
        if self.places.len() >= MAX_PLACES {
            self.places.clear();
        }
        let heap = Heap { target: &self.target, layout: &self.layout };
        into.extend(&*self.places.entry(place).or_insert_with(|| make(heap)));
    }

    fn name_compiled(
        &mut self,
        code: &Code,
        address: u64,
        profile: &mut Profile,
        into: &mut Vec<FrameId>,
    ) {
        self.remembered(Place::Compiled(code.serial, address), into, |_| {
            code.functions_at(address)
                .into_iter()
                .map(|(it, offset)| script_frame(it, offset, profile))
                .collect()
        });
    }

    /// Appends the functions that a frame runs, outermost first.
    pub fn name(
        &mut self,
        sample: &SampleHeader,
        (frame, is_leaf): (&UserFrame, bool),
        profile: &mut Profile,
        into: &mut Vec<FrameId>,
    ) {
        let (tid, Some(managed)) = (Pid(sample.task.tid), frame.managed) else { return };
        let (shared, offset) = (managed.code % (1 << ADDRESS_BITS), managed.code >> ADDRESS_BITS);
        let code = frame.file.is_none().then(|| self.code_around(tid, frame.address)).flatten();
        // Only a frame's own bytecode shows that a closure which was read late is still the same.
        let is_sure = managed.kind == managed::SCRIPT || offset != 0;
        let is_own = |code: &Code| code.function().is_some_and(|it| it.id == managed.check);
        let is_baseline = code.as_ref().is_some_and(|it| matches!(it.contents, Contents::Baseline));
        match &code {
            Some(code) if is_own(code) || !is_sure && !is_leaf && code.function().is_some() => {
                return self.name_compiled(code, frame.address, profile, into);
            }
            _ => {}
        }

        // The innermost code may have no frame, so that this one is its caller's.
        let top =
            if managed.kind == managed::SCRIPT { sample.top_of_stack } else { self.top_of_stack };
        let call = top.wrapping_sub(1);
        let may_be_optimised = is_leaf && offset == 0 && self.codes.may_hold(call);
        let caller =
            may_be_optimised.then(|| self.code_around(tid, call)).flatten().filter(|it| is_own(it));
        let callee = code.as_ref().and_then(|it| it.function()).filter(|_| is_leaf);
        let heap = Heap { target: &self.target, layout: &self.layout };
        let function = self.functions.with_id(tid, managed.check, shared, heap);
        let function =
            function.filter(|it| is_sure || is_baseline || it.script.is_none() || is_leaf);
        match (&caller, function) {
            (Some(caller), _) => self.name_compiled(caller, call, profile, into),
            (None, Some(function)) => {
                self.remembered(Place::Other(tid, managed.code, managed.check), into, |heap| {
                    [script_frame(&function, place_in_script(shared, offset, heap), profile)].into()
                });
            }
            (None, None) => into.push(profile.generated_frame(GONE)),
        }
        into.extend(callee.map(|it| script_frame(it, None, profile)));
    }

    /// For code that runs without a function's frame.
    pub fn generated_frame(
        &mut self,
        tid: Pid,
        address: u64,
        profile: &mut Profile,
    ) -> Option<FrameId> {
        match &self.code_around(tid, address)?.contents {
            Contents::Optimised { function, .. } => Some(script_frame(function, None, profile)),
            Contents::RegularExpression => Some(profile.generated_frame("[regular expression]")),
            Contents::Baseline | Contents::Other => Some(profile.generated_frame("[V8 stub]")),
        }
    }
}

/// V8 makes a function's table only once it is optimised, or has been in a stack trace.
fn place_in_script(shared: u64, offset: u64, heap: Heap) -> Option<u32> {
    let layout = heap.layout;
    let bytecode = heap.field(shared, 8 * u64::from(layout.walk.bytecode_word));
    let bytecode = bytecode.filter(|&it| heap.is(it, layout.bytecode_type))?;
    // The offset counts from the tagged pointer.
    let offset = (offset + 1).checked_sub(layout.bytecode_start)?;
    position_at(&heap.bytes(heap.field(bytecode, layout.bytecode_positions)?)?, offset)?.offset()
}

/// Without an offset it has the line at which the function starts.
fn script_frame(function: &Function, offset: Option<u32>, profile: &mut Profile) -> FrameId {
    let script = function.script.as_deref();
    let symbol = Symbol {
        name: profile.strings.intern_str(&function.name),
        file: script.map(|it| profile.strings.intern_str(&it.file)),
        line: script.map_or(0, |it| it.line_at(offset.unwrap_or(function.start))),
        aliases: None,
    };
    let module =
        Some(profile.modules.intern(Module::named(script.map_or(BUILT_IN_MODULE, |it| &it.file))));
    profile.frames.intern(Frame::Named { symbol, kind: CodeKind::Jit, module })
}
