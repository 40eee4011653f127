//! Ruby's frames: their names, and what the collector, the GVL and YJIT add to a stack.

mod layout;

use profiler_common::unwind::Rule;
use profiler_common::walkers::ruby::{Interpreter, RubyFrames, state};
use profiler_common::walkers::script::detail;
use profiler_common::walkers::{self, word};
use rustc_hash::FxHashMap;

use super::exports::{Exports, Parts};
use super::script::{Function, Language, Native, Placed, frame_of};
use crate::binary::FileKey;
use crate::model::{BUILT_IN_MODULE, Frame, Profile, WAITING_FOR_GVL, WAITING_THEN_FOR_GVL};
use crate::resolve::unwind::UserFrame;

const COLLECTING: &str = "[garbage collection]";
const COMPILING: &str = "[YJIT compiling]";
/// YJIT saves three registers on entry, and calls between Ruby's methods use no native stack.
const JIT_FRAME_BYTES: i16 = 32;
/// From 3.3, the stub that has a branch compiled saves six more.
const STUB_BYTES: i32 = 48;
const MAX_REMEMBERED_FILES: usize = 1 << 10;
/// All that a thread waits in while another has the GVL.
const WAITS: [&str; 3] = ["pthread_cond_wait", "pthread_cond_timedwait", "pthread_mutex_lock"];

pub struct Ruby {
    interpreter: Interpreter,
    evaluation_loop: Parts,
    /// From 3.3, a thread that is released from a wait sleeps on until it has the GVL.
    wakes_in_turn: bool,
}

impl Language for Ruby {
    type Frames = RubyFrames;
    /// Where each file has the [`WAITS`].
    type Libraries = FxHashMap<FileKey, Parts>;
    const NAME: &str = "Ruby";
    const WALKER: u32 = walkers::RUBY;
    const FILE_NAMES: &[&str] = &["libruby", "ruby"];
    const EXPORT: &str = "rb_thread_current";
    const REST_OF_STUB: Option<Rule> =
        Some(Rule { bx_slot: -JIT_FRAME_BYTES, ..Rule::from_sp(STUB_BYTES) });

    fn version(file: Exports) -> Option<String> {
        file.text(file.address("ruby_version")?).map(Into::into)
    }

    fn read(file: Exports) -> Result<Self, &'static str> {
        let layout = layout::of_version(file).ok_or(layout::UNKNOWN_VERSION)?;
        let found = layout::interpreter(file, layout).zip(layout::evaluation_loop(file));
        let (interpreter, evaluation_loop) = found.ok_or(layout::UNKNOWN_BUILD)?;
        let is_older = |version: String| ["3.1.", "3.2."].iter().any(|it| version.starts_with(it));
        let wakes_in_turn = !Self::version(file).is_some_and(is_older);
        Ok(Self { interpreter, evaluation_loop: file.parts(evaluation_loop), wakes_in_turn })
    }

    fn interpreter(&self, shift: u64) -> Interpreter {
        let mut moved = self.interpreter;
        for address in [&mut moved.context.address, &mut moved.vm, &mut moved.symbols] {
            *address = address.wrapping_add(shift);
        }
        moved
    }

    fn jit_rule(&self) -> Option<Rule> {
        Some(Rule { bx_slot: -JIT_FRAME_BYTES, ..Rule::from_sp(JIT_FRAME_BYTES.into()) })
    }

    fn is_loop(&self, native: &Native, depth: usize) -> bool {
        native.offset_at(depth).is_some_and(|it| self.evaluation_loop.contain(it))
    }

    /// As Ruby 3.4's backtraces have it: `Set#each`, `File.open`, `block in Set#each`.
    fn name(function: &Function) -> String {
        let Function { name, scope, .. } = function;
        let (outer, own) = name.split_at(name.rfind(" in ").map_or(0, |at| at + " in ".len()));
        let separator = if function.is(detail::IS_SINGLETON) { '.' } else { '#' };
        match own {
            "<top (required)>" => format!("{outer}{}", function.top_level()),
            _ if scope.is_empty()
                || ["<main>", "<class:", "<module:"].iter().any(|it| own.starts_with(it)) =>
            {
                name.clone()
            }
            _ => format!("{outer}{scope}{separator}{own}"),
        }
    }

    fn refine(
        &self,
        native: &Native,
        state: u64,
        placed: &mut Vec<Placed>,
        waits: &mut Self::Libraries,
        profile: &mut Profile,
    ) {
        self.spread_c_methods(native, placed);
        if let Some(last) = placed.last_mut().filter(|_| native.is_generated(0)) {
            move_to_first_line(last, profile);
        }
        let frame_bytes =
            |pair: &[UserFrame]| pair[1].stack_pointer.wrapping_sub(pair[0].stack_pointer);
        let is_stub = |pair: &[UserFrame]| {
            pair[0].file.is_none()
                && frame_bytes(pair) == JIT_FRAME_BYTES as u64 + STUB_BYTES as u64
        };
        if let Some(depth) = native.stack.frames.windows(2).position(is_stub) {
            Placed::after(Some(depth), frame_of::<Self>(COMPILING, BUILT_IN_MODULE, None, profile))
                .insert(placed);
        }
        let (name, native_frame) = match wait_in(native, waits) {
            Some(depth) if state & state::IS_AWAKE != 0 => (WAITING_FOR_GVL, Some(depth + 1)),
            Some(depth) if self.wakes_in_turn && !is_in_sleep(placed, profile) => {
                (WAITING_THEN_FOR_GVL, Some(depth + 1))
            }
            None if state & state::IS_COLLECTING != 0 && !placed.is_empty() => {
                (COLLECTING, placed.last().and_then(|it| it.native_frame))
            }
            _ => return,
        };
        Placed::after(native_frame, frame_of::<Self>(name, BUILT_IN_MODULE, None, profile))
            .insert(placed);
    }
}

impl Ruby {
    /// C methods call one another with no loop between them. Each after the first goes just before
    /// its own function or, if a tail call has taken that off the stack, just after its caller's.
    fn spread_c_methods(&self, native: &Native, placed: &mut [Placed]) {
        let starts_at = |depth: usize, position: u16| {
            let frame = &native.stack.frames[depth];
            let image = frame.file.as_ref()?.image()?;
            let address = image.address_of(frame.offset)?;
            let start =
                frame.address.wrapping_sub(address - image.fde_around(address)?.addresses.start);
            Some(start & word::NO_POSITION == u64::from(position))
        };
        for run in placed.chunk_by_mut(|a, b| a.native_frame == b.native_frame) {
            let first = run
                .iter()
                .rposition(|it| it.detail & detail::IS_NATIVE == 0)
                .map_or(0, |it| it + 1);
            let Some(mut after) = run[0].native_frame else { continue };
            for (at, method) in run.iter_mut().enumerate().skip(first) {
                let mut inside = (0..after).rev().take_while(|&it| !self.is_loop(native, it));
                let own = inside.find(|&it| starts_at(it, method.position) == Some(true));
                if at > first {
                    method.native_frame = Some(own.map_or(after, |it| it + 1));
                }
                after = own.unwrap_or(after);
            }
        }
    }
}

/// A timer ends that wait, and the thread then waits for the GVL by itself.
fn is_in_sleep(placed: &[Placed], profile: &Profile) -> bool {
    let symbol = placed.last().and_then(|it| profile.symbols(it.frame).first());
    symbol.is_some_and(|it| ["Kernel#sleep", "Kernel.sleep"].contains(&&*profile.strings[it.name]))
}

/// YJIT stores a frame's place only before it calls out, so the line would be that of an earlier call.
fn move_to_first_line(placed: &mut Placed, profile: &mut Profile) {
    if let Frame::Named { mut symbol, kind, module } = profile.frames[placed.frame] {
        symbol.line = placed.detail >> detail::FLAG_BITS;
        placed.frame = profile.frames.intern(Frame::Named { symbol, kind, module });
    }
}

/// The depth of the interpreter's own call of one of the [`WAITS`], if the stack ends in that.
fn wait_in(native: &Native, waits: &mut FxHashMap<FileKey, Parts>) -> Option<usize> {
    let depth = (0..native.stack.frames.len())
        .find(|&it| native.offset_at(it).is_some())?
        .checked_sub(1)?;
    let (frame, file) = (&native.stack.frames[depth], native.stack.frames[depth].file.as_ref()?);
    if waits.len() >= MAX_REMEMBERED_FILES {
        waits.clear();
    }
    let find = || file.image().map(|it| Exports(it).parts_of(&WAITS)).unwrap_or_default();
    waits.entry(file.key).or_insert_with(find).contain(frame.offset).then_some(depth)
}
