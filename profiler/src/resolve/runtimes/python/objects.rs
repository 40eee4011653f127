//! Reads dictionaries and attributes out of a running CPython.
//!
//! The program goes on meanwhile, so any read may find rubbish. Each is bounded, and a value is
//! returned only from under a key with the right text.

use profiler_common::walkers::python::Layout;
use rustc_hash::FxHashMap;
use zerocopy::IntoBytes;

use super::code;
use crate::resolve::host::TargetMemory;

/// A dictionary with more entries is not read.
const MOST_ENTRIES: u64 = 1 << 15;
/// The most that is read of a string, with its header. A longer one is cut short.
const STRING_BYTES: usize = 256;

// Byte offsets that are the same from 3.8 to 3.14.
const OBJECT_TYPE: u64 = 8;
const MODULE_DICT: u64 = 16;
const INTEGER_SIZE: u64 = 16;
const DICT_KEYS: u64 = 32;
const TYPE_BASIC_SIZE: u64 = 32;
const TYPE_FLAGS: u64 = 168;
const TYPE_DICT_OFFSET: u64 = 288;

/// Bits of a type's flags.
const INLINE_VALUES: u64 = 1 << 2;
const MANAGED_DICT: u64 = 1 << 4;

#[derive(Clone, Copy, Debug)]
pub struct ObjectLayout {
    minor: u8,
    /// Where an interpreter has `sys.modules`.
    interpreter_modules: u64,
    /// Where a class has the keys that its instances share.
    type_shared_keys: u64,
}

impl ObjectLayout {
    /// `published` gives a word of `_Py_DebugOffsets` by its number.
    pub fn of(minor: u8, published: impl Fn(u64) -> Option<u64>) -> Option<Self> {
        let (interpreter_modules, type_shared_keys) = match minor {
            8 => (56, 0),
            9 => (856, 0),
            10 => (856, 872),
            11 => (888, 872),
            12 => (944, 880),
            // Every object of a free-threaded build has a longer header.
            _ if published(2)? != 0 => return None,
            13 => (published(11)?, 880),
            14 => (published(12)?, 880),
            _ => return None,
        };
        Some(Self { minor, interpreter_modules, type_shared_keys })
    }
}

/// What is kept from one visit to a process to the next.
#[derive(Default)]
pub struct Memo {
    /// Attribute names are interned, so the address that one had is where to look first.
    keys: FxHashMap<&'static str, u64>,
    /// A process must not be able to keep the resolver busy.
    pub reads_left: u32,
}

pub struct Objects<'a> {
    pub memory: Box<dyn TargetMemory>,
    pub strings: &'a Layout,
    pub layout: ObjectLayout,
    pub memo: &'a mut Memo,
}

/// The addresses of a key and its value.
pub type Entry = (u64, u64);

impl Objects<'_> {
    fn read(&mut self, address: u64, into: &mut [u8]) -> Option<usize> {
        self.memo.reads_left = self.memo.reads_left.checked_sub(1)?;
        Some(self.memory.read(address, into))
    }

    fn fill(&mut self, address: u64, into: &mut [u64]) -> Option<()> {
        (self.read(address, into.as_mut_bytes())? == size_of_val(into)).then_some(())
    }

    fn words<const N: usize>(&mut self, object: u64, offset: u64) -> Option<[u64; N]> {
        let mut words = [0; N];
        self.fill(object.wrapping_add(offset), &mut words).map(|()| words)
    }

    pub fn field(&mut self, object: u64, offset: u64) -> Option<u64> {
        self.words(object, offset).map(|[word]| word)
    }

    pub fn string(&mut self, object: u64) -> Option<String> {
        let mut bytes = [0; STRING_BYTES];
        let length = self.read(object, &mut bytes)?;
        code::string(&bytes[..length], self.strings)
    }

    /// Reads an integer. Returns `None` unless it is positive and has one digit, which is 30 bits.
    pub fn small_integer(&mut self, object: u64) -> Option<u32> {
        let [size, digit] = self.words(object, INTEGER_SIZE)?;
        // From 3.12 the sign and flags are in the three lowest bits.
        let is_one_digit = if self.layout.minor < 12 { size == 1 } else { size & !4 == 8 };
        is_one_digit.then_some(digit as u32)
    }

    /// A global variable of a module that the interpreter has imported.
    pub fn global(
        &mut self,
        interpreter: u64,
        module: &'static str,
        name: &'static str,
    ) -> Option<u64> {
        let modules = self.field(interpreter, self.layout.interpreter_modules)?;
        let modules = self.entries(modules)?;
        let module = self.find(&modules, module)?;
        let globals = self.field(module, MODULE_DICT)?;
        let globals = self.entries(globals)?;
        self.find(&globals, name)
    }

    pub fn find(&mut self, entries: &[Entry], name: &'static str) -> Option<u64> {
        let known = self.memo.keys.get(name);
        let found = entries.iter().find(|(key, _)| Some(key) == known);
        let &(key, value) = found
            .or_else(|| entries.iter().find(|it| self.string(it.0).as_deref() == Some(name)))?;
        self.memo.keys.insert(name, key);
        Some(value)
    }

    /// Returns a dictionary's entries, in the order in which they were added.
    pub fn entries(&mut self, dict: u64) -> Option<Vec<Entry>> {
        let [keys, values] = self.words(dict, DICT_KEYS)?;
        self.table(keys, values)
    }

    /// Returns an instance's attributes. From 3.11 it has no dictionary until one is asked for.
    pub fn attributes(&mut self, object: u64) -> Option<Vec<Entry>> {
        let class = self.field(object, OBJECT_TYPE)?;
        let flags = self.field(class, TYPE_FLAGS)?;
        if self.layout.minor <= 10 || flags & MANAGED_DICT == 0 {
            let offset = self.field(class, TYPE_DICT_OFFSET)?;
            let dict = self.field(object, offset)?;
            return self.entries(dict);
        }
        let [far, near] = self.words(object.wrapping_sub(32), 0)?;
        let values = match self.layout.minor {
            11 if far != 0 => far,
            12 if near & 1 != 0 => near.wrapping_add(1),
            13.. if near == 0 && flags & INLINE_VALUES != 0 => {
                object.wrapping_add(self.field(class, TYPE_BASIC_SIZE)?)
            }
            _ => return self.entries(near),
        };
        let keys = self.field(class, self.layout.type_shared_keys)?;
        self.table(keys, values)
    }

    /// Reads the entries of a dictionary's table. `values` is 0 if they lie beside their keys.
    fn table(&mut self, keys: u64, values: u64) -> Option<Vec<Entry>> {
        // A header, the indices of a hash table, and then entries that end in a key and a value.
        let [_, size, _, count, old_count] = self.words(keys, 0)?;
        let (offset, count, words_each) = if self.layout.minor <= 10 {
            let index_bytes = 1 << (u8::from(size > 0xff) + u8::from(size > 0xffff));
            (size.checked_mul(index_bytes)?.checked_add(40)?, old_count, 3)
        } else {
            let [_, index_bytes_log2, has_only_strings, ..] = size.to_le_bytes();
            let index_bytes = 1_u64.checked_shl(index_bytes_log2.into())?;
            (index_bytes + 32, count, if has_only_strings == 0 { 3 } else { 2 })
        };
        let count = Some(count).filter(|&it| it <= MOST_ENTRIES)? as usize;
        let mut words = vec![0; count * words_each];
        // A large read counts as one for each 256 bytes.
        self.memo.reads_left = self.memo.reads_left.saturating_sub(words.len() as u32 / 32);
        self.fill(keys.wrapping_add(offset), &mut words)?;
        let pairs = words.chunks_exact(words_each).filter_map(|it| it.last_chunk());
        let mut entries = Vec::from_iter(pairs.map(|&[key, value]| (key, value)));
        if values != 0 {
            let (header, mut apart) = (if self.layout.minor < 13 { 0 } else { 8 }, vec![0; count]);
            self.fill(values.wrapping_add(header), &mut apart)?;
            entries.iter_mut().zip(apart).for_each(|(entry, value)| entry.1 = value);
        }
        entries.retain(|&(key, value)| key != 0 && value != 0);
        Some(entries)
    }
}
