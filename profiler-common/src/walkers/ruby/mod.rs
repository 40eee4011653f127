//! Walks the control frames of a Ruby thread's current fiber.

mod names;

use super::script::{Description, Frames, Next, Progress, Thread, take, words};
use super::thread_local::ThreadLocal;
use super::{Memory, mix, word};

/// The low bits of a walk's first word, which is an anchor that ends no run.
pub mod state {
    /// The thread is not in a sleep or a call that Ruby can interrupt. So if it waits for a
    /// condition variable, that is the GVL's.
    pub const IS_AWAKE: u64 = 1;
    /// The collector is at work, and on this thread unless that waits for the GVL.
    pub const IS_COLLECTING: u64 = 2;
}

/// Where a class keeps its name, and a singleton class its object.
pub mod classes {
    /// In 3.1 they are instance variables in a hash table.
    pub const TABLE: u16 = 0;
    /// In 3.2 they are instance variables, which the class's shape lists.
    pub const SHAPE: u16 = 1;
    /// From 3.3 they have fields.
    pub const FIELDS: u16 = 2;
}

/// The flags of a frame's environment.
mod frame {
    pub const KIND: u64 = 0x7fff_0001;
    pub const C_METHOD: u64 = 0x5555_0001;
    pub const C_BLOCK: u64 = 0x6666_0001;
    pub const DUMMY: u64 = 0x7999_0001;
    /// It is a method's or a file's own, and not a block's inside that.
    pub const IS_LOCAL: u64 = 2;
    /// `vm_exec` returns when the frame does.
    pub const IS_FINISH: u64 = 0x20;
    /// It is a block that `define_method` has made a method.
    pub const IS_BLOCK_METHOD: u64 = 0x40;
}

const CONTEXT_THREAD: u16 = 48;
/// In `rb_thread_t`, `unblock.func` is this many words after `blocking_region_buffer`.
const TO_UNBLOCK: usize = 10;
/// In the first byte of the collector's flags.
const DURING_GC: u64 = 1 << 5;
const GC_PHASE: u64 = 3;
const LOOKAHEAD_BYTES: u64 = 48;

shared! {
    /// Byte offsets and constants that differ between versions or builds.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Layout {
        pub frame_bytes: u16,
        /// Where an instruction sequence's body has its table of lines.
        pub body_lines: u16,
        /// Whether it is 3.1, whose first lines are tagged and whose short strings start earlier.
        pub is_oldest: u16,
        pub singleton_flag: u16,
        pub classes: u16,
        pub class_name: u16,
        pub class_attached: u16,
        /// The last ID that is its own serial number.
        pub last_operator: u16,
        /// Each of the rest is 0 if it is unknown.
        pub thread_blocking_region: u16,
        pub vm_shapes: u16,
        pub vm_collector: u16,
        pub collector_flags: u16,
        pub collector_count: u32,
        pub padding: u32,
    }
}

shared! {
    #[derive(Clone, Copy, Debug, Default)]
    pub struct Interpreter {
        /// `ruby_current_ec`.
        pub context: ThreadLocal,
        /// The address of `ruby_current_vm_ptr`.
        pub vm: u64,
        /// The address of the pointer to the array of all IDs' names.
        pub symbols: u64,
        pub layout: Layout,
    }
}

shared! {
    pub struct RubyFrames {
        interpreter: Interpreter,
        next_frame: u64,
        end: u64,
        /// No object is freed or moved while this stays the same. It is 0 if that cannot be told.
        epoch: u64,
        first_word: u64,
        /// How many bytes of the interrupted code are still to be searched.
        lookahead: u64,
        owes_anchor: u64,
        /// The last frame's `pc`, `sp`, `iseq`, `self` and `ep`.
        frame: [u64; 5],
        /// The method entry, the outer environment and the flags, which end at that `ep`.
        environment: [u64; 3],
        naming: names::Naming,
    }
}

impl RubyFrames {
    /// Sets the epoch, and returns the thread's [`state`].
    #[inline(always)]
    fn read_state(&mut self, context: u64, memory: &mut impl Memory) -> u64 {
        let Interpreter { vm, layout, .. } = &self.interpreter;
        let (vm, thread) = (memory.field(*vm, 0), memory.field(context, CONTEXT_THREAD));
        let collector = memory.field(vm, layout.vm_collector);
        let flags = memory.field(collector, layout.collector_flags);
        let count = memory.field(collector.wrapping_add(layout.collector_count.into()), 0);
        // What is marked in steps may die meanwhile, so the phase counts too.
        self.epoch = if layout.vm_collector == 0 { 0 } else { count << 3 | 4 | flags & GC_PHASE };

        let fields = &mut self.naming.body[..=TO_UNBLOCK];
        let offset = layout.thread_blocking_region;
        if offset == 0
            || !memory.read(thread.wrapping_add(offset.into()), fields)
            || fields[TO_UNBLOCK] != 0
        {
            return 0;
        }
        let is_collecting = self.epoch != 0 && flags & DURING_GC != 0 && fields[0] == 0;
        state::IS_AWAKE | if is_collecting { state::IS_COLLECTING } else { 0 }
    }

    /// 3.1's YJIT makes a frame current before it fills it in. Such a frame is passed over if the
    /// store of its `iseq` or `ep` comes sooner than the next store to `ec->cfp`.
    #[inline(always)]
    fn look_ahead(&mut self) {
        const TO_CURRENT_FRAME: [u8; 3] = [0x6c, 0x24, 0x10];
        const TO_ISEQ: [u8; 4] = [0x49, 0x89, 0x45, 0x10];
        const TO_EP: [u8; 4] = [0x48, 0x89, 0x41, 0x20];
        let (at, code) = (LOOKAHEAD_BYTES.wrapping_sub(self.lookahead), &self.naming.body);
        let (index, shift) = (at as usize / 8 % 8, at % 8 * 8);
        let bytes =
            ((code[index] >> shift | code[index + 1] << 1 << (63 - shift)) as u32).to_le_bytes();
        self.lookahead -= 1;
        if matches!(bytes, TO_ISEQ | TO_EP) {
            self.next_frame =
                self.next_frame.wrapping_add(self.interpreter.layout.frame_bytes.into());
            self.lookahead = 0;
        } else if matches!([bytes[0], bytes[1], bytes[2]], TO_CURRENT_FRAME) {
            self.lookahead = 0;
        }
    }
}

impl Frames for RubyFrames {
    type Interpreter = Interpreter;

    #[inline(always)]
    fn interpreter(&mut self) -> &mut Interpreter {
        &mut self.interpreter
    }

    #[inline(always)]
    fn begin(&mut self, thread: &Thread, memory: &mut impl Memory) -> bool {
        let context = self.interpreter.context.read(thread.pointer, memory);
        let Some([stack, size, frame]) = words(context, memory) else { return false };
        (self.next_frame, self.end) = (frame, stack.wrapping_add(size.wrapping_mul(8)));
        self.first_word = word::ANCHOR | self.read_state(context, memory);
        let layout = &self.interpreter.layout;
        // YJIT keeps the context and the frame in these registers.
        let may_be_pushing = layout.is_oldest != 0
            && thread.r12 == context
            && thread.r13.wrapping_sub(frame) <= layout.frame_bytes.into()
            && memory.read(thread.pc, &mut self.naming.body[..7]);
        (self.owes_anchor, self.lookahead) = (0, if may_be_pushing { LOOKAHEAD_BYTES } else { 0 });
        (stack..self.end).contains(&frame)
    }

    #[inline(always)]
    fn next(&mut self, memory: &mut impl Memory) -> Next {
        let address = self.next_frame;
        if self.first_word != 0 {
            return Next::Anchor(core::mem::take(&mut self.first_word));
        } else if self.lookahead != 0 {
            self.look_ahead();
            return Next::Skip;
        } else if take(&mut self.owes_anchor) {
            return Next::END_OF_RUN;
        } else if address >= self.end {
            return Next::End;
        }
        self.next_frame = address.wrapping_add(self.interpreter.layout.frame_bytes.into());
        if !memory.read_from_stack(address, &mut self.frame, 5)
            || !memory.read(self.frame[4].wrapping_sub(16), &mut self.environment)
        {
            return Next::Unreadable;
        }
        let ([pc, _, code, ..], [entry, _, flags]) = (self.frame, self.environment);
        let place = match flags & frame::KIND {
            frame::C_METHOD => 0,
            frame::C_BLOCK | frame::DUMMY => return Next::Skip,
            // Ruby pushes such a frame while it loads an extension.
            _ if pc == 0 && flags & frame::IS_FINISH != 0 => return Next::Skip,
            _ => {
                self.owes_anchor = flags & frame::IS_FINISH;
                mix(mix(0, &code), &pc)
            }
        };
        self.naming.begin();
        Next::Frame(if self.epoch == 0 { 0 } else { mix(mix(place, &entry), &self.epoch) })
    }

    #[inline(always)]
    fn describe(&mut self, into: &mut Description, memory: &mut impl Memory) -> Option<Progress> {
        names::take_step(self, into, memory)
    }
}
