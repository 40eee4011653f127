//! Finds a Ruby frame's label, file, line and class, a few reads at a time.

use super::{Layout, RubyFrames, classes, frame};
use crate::walkers::script::{Description, LONGEST_TEXT, Progress, Text, detail, words};
use crate::walkers::{Memory, part, word};

const BODY_WORDS: usize = 19;
const BODY_PATH: usize = 8;
const BODY_LABEL: usize = 10;
const BODY_FIRST_LINE: usize = 11;
const LINE_ENTRY_BYTES: u64 = 12;
const DEFINITION_FUNCTION: u16 = 8;
const DEFINITION_ID: u16 = 32;
/// A string has its text elsewhere if this is set, and an array its items in itself.
const STORAGE_FLAG: u64 = 0x2000;
/// These bits of an ID are 0 unless its name has a sigil or a capital, as `@size` has.
const ID_SCOPE: u64 = 0xe;

/// The low bits of an object's flags.
mod kind {
    pub const MASK: u64 = 0x1f;
    pub const CLASS: u64 = 2;
    pub const MODULE: u64 = 3;
    pub const STRING: u64 = 5;
    pub const ARRAY: u64 = 7;
    /// The VM's own objects have four more bits.
    pub const INTERNAL_MASK: u64 = 0xf01f;
    pub const SPECIAL_VARIABLES: u64 = 0x201a;
    pub const METHOD_ENTRY: u64 = 0x601a;
    pub const INSTRUCTIONS: u64 = 0x701a;
}

mod stage {
    pub const BODY: u64 = 0;
    pub const PATH: u64 = 1;
    pub const LINE: u64 = 2;
    pub const ENVIRONMENT: u64 = 3;
    pub const ENTRY: u64 = 4;
    pub const METHOD_NAME: u64 = 5;
    pub const CLASS: u64 = 6;
    pub const NEXT_VARIABLE: u64 = 7;
    pub const VARIABLE_NAME: u64 = 8;
    pub const FOUND: u64 = 9;
    pub const DONE: u64 = 10;
}

shared! {
    pub struct Naming {
        stage: u64,
        /// The method's name is in its entry, and not in a label.
        is_named_by_id: u64,
        /// What the stage is about: a method's definition, or the value of a class's variable.
        object: u64,
        class: u64,
        /// The class is a singleton, so its object is sought. Otherwise its name is.
        seeks_attached: u64,
        /// The next of the class's variables: an entry in its table, or one of its shapes.
        cursor: u64,
        /// The end of that table, or the start of all shapes.
        bound: u64,
        id: u64,
        pub(super) body: [u64; BODY_WORDS],
    }
}

impl Naming {
    #[inline(always)]
    pub fn begin(&mut self) {
        self.stage = stage::BODY;
    }
}

#[inline(always)]
pub fn take_step(
    frames: &mut RubyFrames,
    into: &mut Description,
    memory: &mut impl Memory,
) -> Option<Progress> {
    let RubyFrames { interpreter, frame: [pc, _, code, ..], environment, naming, .. } = frames;
    let layout = &interpreter.layout;
    naming.stage = match naming.stage {
        stage::BODY if environment[2] & frame::KIND == frame::C_METHOD => {
            (into.detail, naming.is_named_by_id) = (detail::IS_NATIVE, 1);
            stage::ENTRY
        }
        stage::BODY => {
            let [flags, _, body] = words(*code, memory)?;
            (flags & kind::INTERNAL_MASK == kind::INSTRUCTIONS).then_some(())?;
            memory.read(body, &mut naming.body).then_some(())?;
            into.texts[part::NAME] = string(naming.body[BODY_LABEL], layout, memory)?;
            naming.is_named_by_id = environment[2] & frame::IS_BLOCK_METHOD;
            stage::PATH
        }
        stage::PATH => {
            into.texts[part::FILE] = string(path(naming.body[BODY_PATH], memory), layout, memory)?;
            stage::LINE
        }
        stage::LINE => {
            let first = naming.body[BODY_FIRST_LINE] as u32 >> (layout.is_oldest & 1);
            into.detail = first << detail::FLAG_BITS;
            into.position = line(&naming.body, *pc, layout, memory).unwrap_or(first);
            if naming.is_named_by_id == 0 { stage::ENVIRONMENT } else { stage::ENTRY }
        }
        // A block's class is that of the method that it was written in.
        stage::ENVIRONMENT if environment[2] & frame::IS_LOCAL == 0 => {
            memory.read((environment[1] & !3).wrapping_sub(16), environment).then_some(())?;
            stage::ENVIRONMENT
        }
        stage::ENVIRONMENT | stage::ENTRY => {
            let [flags, inner, definition, _, owner] =
                words(environment[0], memory).unwrap_or([0; 5]);
            (environment[0], naming.object, naming.class) = (inner, definition, owner);
            match flags & kind::INTERNAL_MASK {
                kind::SPECIAL_VARIABLES => stage::ENTRY,
                kind::METHOD_ENTRY if naming.is_named_by_id == 0 => stage::CLASS,
                kind::METHOD_ENTRY => stage::METHOD_NAME,
                _ => (into.detail & detail::IS_NATIVE == 0).then_some(stage::DONE)?,
            }
        }
        stage::METHOD_NAME => {
            if into.detail & detail::IS_NATIVE != 0 {
                let function = memory.field(naming.object, DEFINITION_FUNCTION);
                into.position = (function & word::NO_POSITION) as u32;
            }
            let id = memory.field(naming.object, DEFINITION_ID);
            into.texts[part::NAME] = id_name(id, interpreter.symbols, layout, memory)?;
            stage::CLASS
        }
        stage::CLASS => enter_class(naming, interpreter.vm, layout, memory).unwrap_or(stage::DONE),
        stage::NEXT_VARIABLE => next_variable(naming, layout, memory).unwrap_or(stage::DONE),
        stage::VARIABLE_NAME => {
            let name = id_name(naming.id, interpreter.symbols, layout, memory).unwrap_or_default();
            let wanted = if naming.seeks_attached == 0 { *b"__classp" } else { *b"__attach" };
            let is_it = memory.field(name.address, 0) == u64::from_le_bytes(wanted);
            if is_it { stage::FOUND } else { stage::NEXT_VARIABLE }
        }
        stage::FOUND if naming.seeks_attached == 0 => {
            into.texts[part::SCOPE] = string(naming.object, layout, memory).unwrap_or_default();
            stage::DONE
        }
        stage::FOUND if into.detail & detail::IS_SINGLETON == 0 => {
            (into.detail, naming.class) = (into.detail | detail::IS_SINGLETON, naming.object);
            stage::CLASS
        }
        _ => return Some(Progress::Done),
    };
    Some(Progress::More)
}

/// Returns the next stage, or `None` for what is no class, as the object of a singleton may be.
#[inline(always)]
fn enter_class(
    naming: &mut Naming,
    vm: u64,
    layout: &Layout,
    memory: &mut impl Memory,
) -> Option<u64> {
    let [flags, _, _, extension] = words(naming.class, memory)?;
    matches!(flags & kind::MASK, kind::CLASS | kind::MODULE).then_some(())?;
    // A module has another use for the bit.
    naming.seeks_attached = flags & u64::from(layout.singleton_flag) & (flags & 1).wrapping_sub(1);
    match layout.classes {
        classes::TABLE => {
            let table = memory.field(extension, 8);
            let [count, entries] = words(table.wrapping_add(40), memory)?;
            (naming.cursor, naming.bound) = (entries, entries.wrapping_add(count.wrapping_mul(24)));
        }
        classes::SHAPE => {
            let vm = memory.field(vm, 0);
            (naming.cursor, naming.bound) = (flags >> 32, memory.field(vm, layout.vm_shapes));
        }
        _ => {
            let field =
                if naming.seeks_attached == 0 { layout.class_name } else { layout.class_attached };
            naming.object = memory.field(naming.class, field);
            return Some(stage::FOUND);
        }
    }
    Some(stage::NEXT_VARIABLE)
}

/// Returns the next stage, or `None` after the class's last instance variable.
#[inline(always)]
fn next_variable(naming: &mut Naming, layout: &Layout, memory: &mut impl Memory) -> Option<u64> {
    const CLASS_VARIABLES: u16 = 32;
    if layout.classes == classes::TABLE {
        (naming.cursor < naming.bound).then_some(())?;
        [_, naming.id, naming.object] = words(naming.cursor, memory)?;
        naming.cursor += 24;
    } else {
        let [_, id, count, parent] = words(naming.bound.wrapping_add(naming.cursor << 5), memory)?;
        let index = (count as u32).checked_sub(1)?;
        (naming.id, naming.cursor) = (id, parent >> 32);
        if id & ID_SCOPE == 0 {
            let variables = memory.field(naming.class, CLASS_VARIABLES);
            naming.object = memory.field(variables.wrapping_add(8 * u64::from(index)), 0);
        }
    }
    Some(if naming.id & ID_SCOPE == 0 { stage::VARIABLE_NAME } else { stage::NEXT_VARIABLE })
}

#[inline(always)]
fn string(object: u64, layout: &Layout, memory: &mut impl Memory) -> Option<Text> {
    let [flags, _, length, elsewhere] = words(object, memory)?;
    (flags & kind::MASK == kind::STRING).then_some(())?;
    let (address, bytes) = match (flags & STORAGE_FLAG, layout.is_oldest) {
        (0, 0) => (object.wrapping_add(24), length),
        (0, _) => (object.wrapping_add(16), flags >> 14 & 31),
        _ => (elsewhere, length),
    };
    Some(Text {
        address,
        bytes: bytes & LONGEST_TEXT | ((bytes > LONGEST_TEXT) as u64 * LONGEST_TEXT),
    })
}

/// Returns the address of an array's items, or 0.
#[inline(always)]
fn items(array: u64, memory: &mut impl Memory) -> u64 {
    match words::<5>(array, memory) {
        Some([flags, ..]) if flags & kind::MASK != kind::ARRAY => 0,
        Some([flags, ..]) if flags & STORAGE_FLAG != 0 => array.wrapping_add(16),
        Some([_, _, _, _, elsewhere]) => elsewhere,
        None => 0,
    }
}

/// A path is a string, or a pair of the path as it was given and the real one, which may be `nil`.
#[inline(always)]
fn path(object: u64, memory: &mut impl Memory) -> u64 {
    const LARGEST_NIL: u64 = 8;
    let pair = items(object, memory);
    let [given, real] = words(pair, memory).unwrap_or([0, object]);
    if real > LARGEST_NIL { real } else { given }
}

/// The names of all IDs are in arrays of 512, each beside its symbol.
#[inline(always)]
fn id_name(id: u64, symbols: u64, layout: &Layout, memory: &mut impl Memory) -> Option<Text> {
    let serial = u64::from((if id > layout.last_operator.into() { id >> 4 } else { id }) as u32);
    let mut object = memory.field(symbols, 0);
    for index in [serial / 512, serial % 512 * 2] {
        let first = items(object, memory);
        object = memory.field(first.wrapping_add(8 * index), 0);
    }
    string(object, layout, memory)
}

/// `None` if `pc` is not in the code, as when YJIT has not yet stored one in a new frame.
#[inline(always)]
fn line(
    body: &[u64; BODY_WORDS],
    pc: u64,
    layout: &Layout,
    memory: &mut impl Memory,
) -> Option<u32> {
    // `pc` is past the instruction that is running.
    let position =
        (pc.wrapping_sub(body[1]) / 8).checked_sub(1).filter(|&it| it < body[0] >> 32)?;
    let &[entries, _, count, ranks] =
        body.get(usize::from(layout.body_lines) / 8..)?.first_chunk()?;
    let index =
        if count as u32 == 1 { 0 } else { rank(ranks, position, memory)?.checked_sub(1)? };
    Some(memory.field(entries.wrapping_add(index * LINE_ENTRY_BYTES), 0) as u32)
}

/// Returns how many entries start at or before `position`.
///
/// The table has that number for the first 54 positions, in 7 bits each. Then each 512 positions have
/// a block: the number before it, the numbers before each 64 in it, in 9 bits each, and a bit for each.
#[inline(always)]
fn rank(table: u64, position: u64, memory: &mut impl Memory) -> Option<u64> {
    let Some(later) = position.checked_sub(54) else {
        let [nine] = words(table.wrapping_add(position / 9 * 8), memory)?;
        return Some(nine >> (position % 9 * 7) & 0x7f);
    };
    let (block, group) = (table.wrapping_add(48 + later / 512 * 80), later % 512 / 64);
    let [before, groups] = words(block, memory)?;
    let [bits] = words(block.wrapping_add(16 + 8 * group), memory)?;
    let in_block = group.checked_sub(1).map_or(0, |it| groups >> (it * 9) & 0x1ff);
    Some(u64::from(before as u32) + in_block + u64::from((bits << (63 - later % 64)).count_ones()))
}
