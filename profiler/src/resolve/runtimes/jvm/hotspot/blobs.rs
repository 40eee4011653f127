//! Walks a JVM's frames in user space, and checks the kernel's guesses.

use std::sync::Arc;

use profiler_common::records::{ManagedFrame, managed};
use profiler_common::unwind::register::SP;
use profiler_common::unwind::{Cursor, StackMemory};
use profiler_common::walkers::hotspot::{Blob, HEADER_WORDS, Jvm, Step, Walker, block_around};
use rustc_hash::FxHashMap;

use super::compiled::{Compiled, Layout};
use super::lookahead;
use crate::capture::bpf::ProcessMap;
use crate::resolve::runtimes::target::Target;

const MAX_COMPILED_BYTES: usize = 12 << 20;
const MAX_STEPS: usize = 1 << 16;
/// `mov rsp, [r15 + ...]`, with which a virtual thread goes to fetch more of its frames from the heap.
const RETURN_BARRIER: [u8; 3] = [0x49, 0x8b, 0xa7];
/// Between that and its carrier's return address are a few arguments and the JVM's own record.
const MOST_WORDS_TO_CARRIER: u64 = 64;

/// The kernel's table of exact steps.
pub type KernelSteps = ProcessMap<Step, u64>;

pub struct Blobs {
    pub jvm: Jvm,
    pub layout: Layout,
    release: u32,
    /// By compile id.
    compiled: FxHashMap<u32, Arc<Compiled>>,
    compiled_bytes: usize,
    /// By [`Jvm::key`].
    steps: FxHashMap<u64, Option<Step>>,
    /// The blob that was last found at each address, for when the process has gone.
    last_found: FxHashMap<u64, Blob>,
}

impl Blobs {
    pub fn new(jvm: Jvm, layout: Layout, release: u32) -> Self {
        let (compiled, steps, last_found) = Default::default();
        Self { jvm, layout, release, compiled, compiled_bytes: 0, steps, last_found }
    }

    fn load(&self, block: u64, address: u64, target: &Target) -> Option<Blob> {
        let (header, mut blob) = (target.get::<[u64; HEADER_WORDS]>(block, 0)?, Blob::default());
        blob.load((block, address), &header, &self.jvm.layout).then_some(blob)
    }

    fn around(&mut self, address: u64, mut target: &Target) -> Option<Blob> {
        let Some(block) = block_around(&self.jvm, address, &mut target) else {
            let is_gone = target.word(self.jvm.interpreter_start, 0).is_none();
            let is_it = |it: &&Blob| is_gone && (it.code_start..it.code_end).contains(&address);
            return self.last_found.values().filter(is_it).max_by_key(|it| it.compile_id).copied();
        };
        self.load(block, address, target).inspect(|&it| self.remember(it))
    }

    fn remember(&mut self, blob: Blob) {
        if self.last_found.len() >= MAX_STEPS {
            self.last_found.clear();
        }
        self.last_found.insert(blob.block, blob);
    }

    /// `None` if the frame's code has been freed before it could be read.
    pub fn compiled(
        &mut self,
        frame: &ManagedFrame,
        address: u64,
        target: &Target,
    ) -> Option<Arc<Compiled>> {
        if let Some(known) =
            self.compiled.get(&frame.check).filter(|it| it.blob.block == frame.code)
        {
            return Some(Arc::clone(known));
        }
        let blob = self
            .load(frame.code, address, target)
            .filter(|it| it.is_method != 0 && it.compile_id == frame.check)?;
        let compiled = Arc::new(self.layout.read(blob, self.release, target)?);
        self.remember(blob);
        if self.compiled_bytes > MAX_COMPILED_BYTES {
            (self.compiled, self.compiled_bytes) = Default::default();
        }
        self.compiled_bytes += compiled.bytes();
        self.compiled.insert(frame.check, Arc::clone(&compiled));
        Some(compiled)
    }

    fn exact_step(
        &mut self,
        (address, is_interrupted): (u64, bool),
        (blob, compiled): (&Blob, Option<&Compiled>),
        target: &Target,
    ) -> Option<Step> {
        let (pc, whole) = (address + u64::from(!is_interrupted), Step::of_frame(blob.frame_bytes));
        // Wherever the JVM may walk a frame itself, the frame has the size that its blob says.
        let is_whole_at = |pc| compiled.is_some_and(|it| it.is_return_address(pc));
        if !is_interrupted && (is_whole_at(pc) || blob.is_method == 0 && blob.frame_bytes > 0) {
            return Some(whole);
        }
        // A method's ways into the interpreter only jump there.
        if compiled.is_some() && address >= blob.stubs {
            return Some(Step::BARE);
        }
        if self.steps.len() >= MAX_STEPS {
            self.steps.clear();
        }
        *self.steps.entry(self.jvm.key(address, blob.compile_id)).or_insert_with(|| {
            target.get::<u8>(address, 0)?;
            // A loop without calls or an end leads nowhere.
            let is_complete = blob.frame_bytes > 0 && address >= blob.frame_complete;
            let found =
                lookahead::step_from(pc, blob, |at, into| target.fill(at, into), is_whole_at);
            found.or(is_complete.then_some(whole))
        })
    }

    /// Whether the kernel guessed the right size for a frame. If not, it is told the right one.
    pub fn check_guess(
        &mut self,
        frame: &ManagedFrame,
        place: (u64, bool),
        target: &Target,
        kernel: &mut KernelSteps,
    ) -> bool {
        // If the code has gone, the guess stands: it did lead to a return address.
        let Some(compiled) = self.compiled(frame, place.0, target) else { return true };
        let Some(exact) = self.exact_step(place, (&compiled.blob, Some(&compiled)), target) else {
            return true;
        };
        let words = u8::try_from(exact.sp.offset / 8).unwrap_or(u8::MAX);
        let is_right = exact.sp.register != u16::from(SP) || words == frame.detail;
        if !is_right {
            kernel.insert_key(self.jvm.key(place.0, frame.check), exact);
        }
        is_right
    }

    /// Describes the cursor's frame in `walker`, as far as it can, and moves the cursor to the caller.
    /// The result is true if callers were passed over.
    pub fn leave(
        &mut self,
        walker: &mut Walker,
        cursor: &mut Cursor,
        mut stack: &mut dyn StackMemory,
        (target, kernel): (&Target, &mut KernelSteps),
    ) -> Option<bool> {
        let (address, stack) = (cursor.address(), &mut stack);
        if walker.is_interpreted(address) {
            walker.enter_interpreted(cursor, stack)?;
            return walker.leave(cursor, stack).map(|()| false);
        }
        walker.blob = self.around(address, target)?;
        let is_certain = walker.enter_blob(cursor, stack)?;
        let compiled = match walker.frame.kind {
            managed::COMPILED | managed::RUNNING => {
                Some(self.compiled(&walker.frame, address, target)?)
            }
            _ => None,
        };
        if let Some(compiled) = compiled.as_ref().filter(|_| is_certain) {
            // Otherwise other code has taken the place of that which was on the stack.
            if compiled.has_places() && !compiled.is_return_address(walker.address + 1) {
                walker.frame = ManagedFrame::default();
                return None;
            }
        } else if cursor.has_managed_callee() && target.get(address, 1) == Some(RETURN_BARRIER) {
            let sp = cursor.stack_pointer();
            let has_return_address =
                |at: &u64| stack.read(sp.wrapping_add(8 * at)).is_some_and(|it| self.jvm.has(it));
            let words = (1..MOST_WORDS_TO_CARRIER).find(has_return_address)? + 1;
            (walker.step, walker.frame.kind) = (Step::of_frame(8 * words as u32), managed::UNSHOWN);
            return walker.leave(cursor, stack).map(|()| true);
        } else {
            let place = (address, cursor.is_interrupted());
            walker.step = self.exact_step(place, (&walker.blob, compiled.as_deref()), target)?;
            walker.leave(cursor, stack)?;
            kernel.insert_key(self.jvm.key(address, walker.blob.compile_id), walker.step);
            return Some(false);
        }
        walker.leave(cursor, stack).map(|()| false)
    }
}
