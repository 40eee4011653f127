//! The V8 of one process, read from outside.

mod code;
mod deopt;
mod functions;
mod heap;
mod layout;
mod optimised;
mod positions;

use std::sync::Arc;

use profiler_common::records::{ManagedFrame, SampleHeader, managed};
use profiler_common::unwind::{Cursor, StackMemory};
use profiler_common::walkers::v8::{ADDRESS_BITS, top_of_stack};
use rustc_hash::FxHashMap;

use self::code::{Code, Codes, Contents, Spot};
use self::functions::{Function, Functions, place_in_script};
use self::heap::Heap;
pub use self::layout::Layout;
use crate::model::{BUILT_IN_MODULE, CodeKind, Frame, FrameId, Module, Pid, Profile, Symbol};
use crate::resolve::address_space::AddressSpace;
use crate::resolve::runtimes::target::Target;
use crate::resolve::unwind::{UserFrame, UserStack};

/// Stands for a function that was moved or freed, or whose process had gone, before it could be read.
const GONE: &str = "[JavaScript function that has gone]";
/// Past this a function has its frame, so a sample without one was of code that has since moved.
const PROLOGUE_BYTES: u64 = 128;
const MAX_PLACES: usize = 1 << 17;

#[derive(PartialEq, Eq, Hash)]
enum Place {
    /// The code's serial number, and an address in it.
    Compiled(u64, u64),
    /// A frame's code and check, and its place in baseline code.
    Plain(Pid, u64, u32, Option<(u64, u64)>),
}

pub struct V8 {
    layout: Arc<Layout>,
    target: Target,
    functions: Functions,
    codes: Codes,
    /// The frames of each place, and whether they may hide the caller of what is called there.
    places: FxHashMap<Place, (Box<[FrameId]>, bool)>,
    /// [`top_of_stack`] of the sample that user space last walked from its start.
    top_of_stack: u64,
    /// The thread of the stack that is being named.
    tid: Pid,
    /// The call that the top of that stack would return to, and whether it is in generated code.
    call: Option<(Spot, bool)>,
    /// Its innermost code.
    leaf: Option<Spot>,
    /// Where in its frames callers may be missing, if another function follows.
    gap: Option<usize>,
}

impl V8 {
    pub fn new(layout: Arc<Layout>, target: Target) -> Self {
        let (functions, codes, places) = Default::default();
        Self {
            layout,
            target,
            functions,
            codes,
            places,
            top_of_stack: 0,
            tid: Pid(0),
            call: None,
            leaf: None,
            gap: None,
        }
    }

    pub fn begin_batch(&mut self) {
        self.target.forget();
        self.codes.begin_batch();
    }

    pub fn forget_frames(&mut self) {
        self.places.clear();
    }

    pub fn describe(
        &mut self,
        cursor: &Cursor,
        mut stack: &mut dyn StackMemory,
    ) -> Option<ManagedFrame> {
        if cursor.is_interrupted() {
            self.top_of_stack = top_of_stack(cursor, &mut stack).unwrap_or(0);
        }
        self.layout.walk.describe_copy(cursor, &mut stack, &mut &self.target)
    }

    fn code_around(&mut self, spot: Spot) -> Option<Arc<Code>> {
        self.codes.around(
            self.tid,
            spot,
            &mut self.functions,
            Heap { target: &self.target, layout: &self.layout },
        )
    }

    fn remembered(
        &mut self,
        place: Place,
        into: &mut Vec<FrameId>,
        make: impl FnOnce(&mut Functions, Heap) -> (Box<[FrameId]>, bool),
    ) -> bool {
        if self.places.len() >= MAX_PLACES {
            self.places.clear();
        }
        let heap = Heap { target: &self.target, layout: &self.layout };
        let (frames, may_hide_callers) =
            self.places.entry(place).or_insert_with(|| make(&mut self.functions, heap));
        into.extend(&**frames);
        *may_hide_callers
    }

    /// Returns whether the frames may hide the caller of what is called at `address`.
    fn name_compiled(
        &mut self,
        code: &Code,
        address: u64,
        profile: &mut Profile,
        into: &mut Vec<FrameId>,
    ) -> bool {
        let (tid, Some(optimised)) = (self.tid, code.optimised()) else { return true };
        self.remembered(Place::Compiled(code.serial, address), into, |functions, heap| {
            let chain = optimised.chain_at(tid, address - code.addresses.start, functions, heap);
            let frames =
                chain.functions.iter().map(|(it, offset)| script_frame(it, *offset, profile));
            (frames.collect(), chain.may_hide_callers)
        })
    }

    /// Comes before the frames of each stack are named.
    pub fn notice_stack(&mut self, space: &AddressSpace, sample: &SampleHeader, stack: &UserStack) {
        let leaf = stack.frames.first().and_then(|it| it.managed);
        let is_from_kernel = leaf.is_some_and(|it| it.kind == managed::SCRIPT);
        let call =
            if is_from_kernel { sample.top_of_stack } else { self.top_of_stack }.wrapping_sub(1);
        (self.tid, self.gap) = (Pid(sample.task.tid), None);
        let spot = |address, at: usize| Spot::new(address, sample.fingerprints[at] as u8);
        self.leaf = stack.frames.first().map(|it| spot(it.address, 0));
        self.call = space.find(call).map(|it| (spot(call, 1), it.file.is_none()));
    }

    /// Appends the functions that a frame runs, outermost first.
    pub fn name(
        &mut self,
        (frame, is_leaf): (&UserFrame, bool),
        profile: &mut Profile,
        into: &mut Vec<FrameId>,
    ) {
        let Some(managed) = frame.managed else { return };
        self.gap.take().inspect(|&at| into.insert(at, profile.guess_frame()));
        // Code that took over from the interpreter in the midst of a loop has such a frame too.
        let is_interpreted = managed.code >> ADDRESS_BITS != 0;
        let spot =
            self.leaf.filter(|_| is_leaf).unwrap_or(Spot::new(frame.address, managed.detail));
        let code = frame.file.is_none().then(|| self.code_around(spot)).flatten();
        let function = code.as_ref().and_then(|it| it.function());
        // Only a frame's own bytecode shows that a closure which was read late is still the same.
        let is_sure = managed.kind == managed::SCRIPT || is_interpreted;
        if let Some((code, function)) = code.as_ref().zip(function)
            && (function.id == managed.check || !is_sure && !is_leaf)
        {
            let may_hide_callers = self.name_compiled(code, frame.address, profile, into);
            self.gap = may_hide_callers.then_some(into.len());
            return;
        }

        // The innermost code may have no frame, so that this one is its caller's.
        let is_callee =
            is_leaf && (frame.file.is_some() || code.as_ref().is_some_and(|it| !it.is_baseline()));
        let call = self.call.filter(|_| is_callee);
        let (Spot { address: place, .. }, is_generated) =
            call.unwrap_or((spot, frame.file.is_none()));
        let running = if is_callee {
            call.filter(|it| it.1).and_then(|it| self.code_around(it.0))
        } else {
            code.clone()
        };
        let is_baseline = running.as_ref().is_some_and(|it| it.is_baseline());
        let may_hide_callers = match &running {
            Some(code) if code.function().is_some_and(|it| it.id == managed.check) => {
                self.name_compiled(code, place, profile, into)
            }
            _ => {
                let baseline = running.as_deref().filter(|_| is_baseline).map(|it| (it, place));
                self.name_plain(managed, baseline, is_sure, profile, into);
                let is_trampoline = running.as_ref().is_some_and(|it| it.optimised().is_none());
                // It ran optimised code, which was not found.
                is_generated && !is_baseline && !(is_interpreted && is_trampoline)
            }
        };
        // Without a return address on top, this is only what has since taken the place of the frame's code.
        let callee = function.filter(|_| is_leaf && self.call.is_some());
        self.gap = may_hide_callers.then_some(into.len());
        into.extend(callee.filter(|_| may_hide_callers).map(|_| profile.guess_frame()));
        into.extend(callee.map(|it| script_frame(it, None, profile)));
    }

    /// For a frame that has no inlined functions. `baseline` is its code, and the address in that.
    fn name_plain(
        &mut self,
        managed: ManagedFrame,
        baseline: Option<(&Code, u64)>,
        is_sure: bool,
        profile: &mut Profile,
        into: &mut Vec<FrameId>,
    ) {
        let (shared, offset) = (managed.code % (1 << ADDRESS_BITS), managed.code >> ADDRESS_BITS);
        let heap = Heap { target: &self.target, layout: &self.layout };
        let function = self.functions.with_id(self.tid, managed.check, shared, heap);
        let Some(function) = function.filter(|it| is_sure || it.script.is_none()) else {
            return into.push(profile.generated_frame(GONE));
        };
        // The built-in function that runs it has a better name than none.
        if function.name.is_empty() {
            return;
        }
        let place = Place::Plain(
            self.tid,
            managed.code,
            managed.check,
            baseline.map(|(code, address)| (code.serial, address)),
        );
        self.remembered(place, into, |_, heap| {
            let offset = match baseline {
                Some((code, address)) => code.bytecode_offset(address, shared, heap),
                // The interpreter counts from the tagged pointer.
                None => (offset + 1).checked_sub(heap.layout.bytecode_start),
            };
            let offset = offset.and_then(|it| place_in_script(shared, it, heap));
            ([script_frame(&function, offset, profile)].into(), false)
        });
    }

    /// For code that runs without a function's frame.
    pub fn generated_frame(&mut self, address: u64, profile: &mut Profile) -> Option<FrameId> {
        let leaf = self.leaf.filter(|it| it.address == address);
        let code = self.code_around(leaf.unwrap_or(Spot::new(address, 0)))?;
        match &code.contents {
            Contents::Optimised(_) if address - code.addresses.start > PROLOGUE_BYTES => None,
            Contents::Optimised(_) if self.gap.is_some() => Some(profile.guess_frame()),
            Contents::Optimised(code) => Some(script_frame(&code.function, None, profile)),
            Contents::RegularExpression => Some(profile.generated_frame("[regular expression]")),
            Contents::Baseline | Contents::Other => Some(profile.generated_frame("[V8 stub]")),
        }
    }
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
    let module = script.map(|it| Module::script(&it.file, "javascript"));
    let module =
        Some(profile.modules.intern(module.unwrap_or_else(|| Module::named(BUILT_IN_MODULE))));
    profile.frames.intern(Frame::Named { symbol, kind: CodeKind::Jit, module })
}
