//! The table by which Go's runtime unwinds and names its own code, and which stripping leaves.

use std::ops::Range;

use object::{Object, ObjectSection};

use super::{Image, MAX_FUNCTIONS_WALKED};

const MAGIC_1_18: u32 = 0xffff_fff0;
const MAGIC_1_20: u32 = 0xffff_fff1;
const MAX_INLINING: usize = 64;
/// The most values that are read from a function's table. Each lookup reads from its start.
const MAX_VALUES: usize = 1 << 18;
/// Few candidate headers are tried, as each has the whole file searched for a pointer to it.
const MAX_HEADERS_TRIED: usize = 4;
/// Which of a function's tables of values, and which of its pieces of data, describe inlining.
const INDEX_TABLE: u64 = 2;
const TREE: u64 = 3;
const MODULE_WORDS: usize = 44;
/// How many functions must have sound records of inlining for any to be believed.
const FUNCTIONS_CHECKED: usize = 128;

pub mod flag {
    /// The runtime's own tracebacks end here.
    pub const TOP_FRAME: u8 = 1;
    /// The function loads the stack pointer, so the table does not know where its frame is.
    pub const WRITES_SP: u8 = 2;
}

/// Where Go's tables are in the file's address space, and how many functions they describe.
#[derive(Debug)]
pub struct Tables {
    pub text: Range<u64>,
    is_1_18: bool,
    instruction_bytes: u64,
    count: u64,
    names: u64,
    units: u64,
    files: u64,
    values: u64,
    functions: u64,
    function_data: Option<u64>,
}

#[derive(Clone)]
pub struct Function<'a> {
    image: &'a Image,
    tables: &'a Tables,
    pub addresses: Range<u64>,
    record: u64,
}

impl Image {
    fn number<const N: usize>(&self, address: u64) -> Option<u64> {
        let bytes: &[u8; N] = self.data_at(address).first_chunk()?;
        Some(bytes.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    fn data_at(&self, address: u64) -> &[u8] {
        self.code(&(address..u64::MAX))
    }

    pub fn go(&self) -> Option<&Tables> {
        self.go.get_or_init(|| Tables::find(self)).as_ref()
    }

    /// Returns Go's functions in address order, from the last that starts at or before `address`.
    pub fn go_functions_from(&self, address: u64) -> impl Iterator<Item = Function<'_>> {
        let functions = self.go().into_iter().flat_map(move |it| it.functions_from(self, address));
        functions.take(MAX_FUNCTIONS_WALKED)
    }
}

impl Tables {
    fn find(image: &Image) -> Option<Self> {
        let elf = image.elf()?;
        [".gopclntab", ".go.buildinfo"].into_iter().find_map(|name| elf.section_by_name(name))?;
        // An outside linker may have merged the table's section into another.
        let homes = [".gopclntab", ".data.rel.ro.gopclntab", ".data.rel.ro"];
        homes.into_iter().filter_map(|name| elf.section_by_name(name)).find_map(|section| {
            let headers = memchr::memmem::find_iter(section.data().ok()?, b"\xff\xff\xff\0\0");
            let headers = headers.take(4096).map(|at| section.address().wrapping_add(at as u64));
            let headers = headers.map(|second_byte| second_byte.wrapping_sub(1));
            let headers = headers.filter(|&header| Self::has_magic(image, header));
            headers.take(MAX_HEADERS_TRIED).find_map(|header| Self::at(image, header))
        })
    }

    fn has_magic(image: &Image, header: u64) -> bool {
        let is_known = |magic| [MAGIC_1_18, MAGIC_1_20].contains(&(magic as u32));
        header < 1 << 48
            && image.number::<4>(header).is_some_and(is_known)
            && image.number::<1>(header + 7) == Some(8)
    }

    fn at(image: &Image, header: u64) -> Option<Self> {
        let magic = image.number::<4>(header)? as u32;
        let word = |index: u64| image.number::<8>(header + 8 * index).filter(|&it| it < 1 << 32);
        let table = |index| Some(header + word(index)?);
        let (is_1_18, names) = (magic == MAGIC_1_18, table(4)?);
        let module = module_words(image, header, names)?;
        let (text, function_data) = (module[22], module[function_data_word(&module, is_1_18)]);
        let mut tables = Self {
            text: text..text,
            is_1_18,
            instruction_bytes: image.number::<1>(header + 6)?,
            count: word(1)?,
            names,
            units: table(5)?,
            files: table(6)?,
            values: table(7)?,
            functions: table(8)?,
            function_data: image.offset_of(function_data).map(|_| function_data),
        };
        image.is_code(text).then_some(())?;
        tables.text.end = tables.start(image, tables.count)?;
        // A later release may move the pointer again, under the same magic number.
        if !tables
            .functions_from(image, 0)
            .take(FUNCTIONS_CHECKED)
            .all(|it| it.has_sound_inlining())
        {
            tables.function_data = None;
        }
        Some(tables)
    }

    /// Returns the functions in address order, from the last that starts at or before `address`.
    pub fn functions_from<'a>(
        &'a self,
        image: &'a Image,
        address: u64,
    ) -> impl Iterator<Item = Function<'a>> {
        let (mut low, mut high) = (0, self.count);
        while high - low > 1 {
            let middle = low + (high - low) / 2;
            if self.start(image, middle).is_some_and(|start| start <= address) {
                low = middle;
            } else {
                high = middle;
            }
        }
        (low..self.count).map_while(move |index| {
            let addresses = self.start(image, index)?..self.start(image, index + 1)?;
            (addresses.start <= addresses.end).then_some(())?;
            let record = self.functions + image.number::<4>(self.functions + 8 * index + 4)?;
            Some(Function { image, tables: self, addresses, record })
        })
    }

    fn start(&self, image: &Image, index: u64) -> Option<u64> {
        self.text.start.checked_add(image.number::<4>(self.functions + 8 * index)?)
    }
}

/// Which word of `moduledata` is `gofunc`. In 1.27 the end of the types came to be followed by an
/// offset and a length within them, and their start by a length too.
fn function_data_word(module: &[u64; MODULE_WORDS], is_1_18: bool) -> usize {
    let type_bytes = module[39].saturating_sub(module[37]);
    match [38, 40, 41].iter().all(|&at| module[at] <= type_bytes) {
        _ if is_1_18 => 38,
        true => 43,
        false => 40,
    }
}

/// The first words of the runtime's `moduledata`, which begins with the addresses of `header` and `names`.
fn module_words(image: &Image, header: u64, names: u64) -> Option<[u64; MODULE_WORDS]> {
    let wanted: [u64; MODULE_WORDS] = std::array::from_fn(|index| index as u64);
    let start = [header, names].map(u64::to_le_bytes).concat();
    let in_place = image.segments.iter().rev().find_map(|(segment, _)| {
        let module = segment.address + memchr::memmem::find(image.bytes(segment), &start)? as u64;
        Some(wanted.map(|index| image.number::<8>(module.wrapping_add(8 * index)).unwrap_or(0)))
    });
    // lld leaves a position-independent program's pointers to its relocations.
    in_place.or_else(|| {
        let elf = image.elf()?;
        let pointers = || {
            elf.dynamic_relocations().into_iter().flatten().map(|(at, it)| (at, it.addend() as u64))
        };
        let (module, _) = pointers().find(|&(_, target)| target == header)?;
        let mut words = [0; MODULE_WORDS];
        for (at, target) in pointers() {
            words
                .get_mut((at.wrapping_sub(module) / 8) as usize)
                .into_iter()
                .for_each(|it| *it = target);
        }
        Some(words)
    })
}

/// A function, and the place in it.
pub struct Line<'a> {
    pub name: &'a [u8],
    pub file: Option<&'a [u8]>,
    pub number: u32,
}

impl<'a> Function<'a> {
    fn field(&self, index: u64) -> Option<u64> {
        self.image.number::<4>(self.record + 4 * index)
    }

    /// The index of the record's last fixed field. The offsets of the function's tables follow it.
    fn last_field(&self) -> u64 {
        if self.tables.is_1_18 { 9 } else { 10 }
    }

    fn text(&self, address: u64) -> &'a [u8] {
        let rest = self.image.data_at(address);
        &rest[..memchr::memchr(0, &rest[..rest.len().min(1 << 16)]).unwrap_or(0)]
    }

    pub fn name(&self) -> &'a [u8] {
        self.field(1).map_or(&[], |offset| self.text(self.tables.names + offset))
    }

    pub fn has(&self, flag: u8) -> bool {
        self.field(self.last_field()).is_some_and(|it| (it >> 8) as u8 & flag != 0)
    }

    /// Returns the function's addresses, without the padding that follows it.
    pub fn code(&self) -> Range<u64> {
        self.addresses.start..self.stack_depths().last().map_or(self.addresses.end, |it| it.0.end)
    }

    /// Whether the compiler made this function up, to pass a call on to another.
    pub fn is_wrapper(&self) -> bool {
        self.lines_at(self.addresses.start)[0].file == Some(b"<autogenerated>")
    }

    /// How far below its value on entry the stack pointer is.
    pub fn stack_depths(&self) -> impl Iterator<Item = (Range<u64>, i32)> {
        self.values(4)
    }

    /// Decodes the table that `field` points to. Each entry is the change in value, zigzagged, and
    /// then the number of instructions for which it holds.
    fn values(&self, field: u64) -> impl Iterator<Item = (Range<u64>, i32)> {
        let table = self.field(field).filter(|&offset| offset != 0);
        let mut bytes =
            table.map_or(&[][..], |offset| self.image.data_at(self.tables.values + offset));
        let mut next = move || prost::encoding::decode_varint(&mut bytes).ok().map(|it| it as u32);
        let (mut address, mut value) = (self.addresses.start, -1_i32);
        std::iter::from_fn(move || {
            let change = next().filter(|&it| it != 0 || address == self.addresses.start)?;
            value = value.wrapping_add((change >> 1) as i32 ^ -(change as i32 & 1));
            let length = u64::from(next()?) * self.tables.instruction_bytes;
            let start = address;
            address = self.addresses.end.min(start.saturating_add(length));
            (start < address).then_some((start..address, value))
        })
        .take(MAX_VALUES)
    }

    fn value_at(&self, field: u64, address: u64) -> Option<u64> {
        self.values(field).find(|(range, _)| range.contains(&address))?.1.try_into().ok()
    }

    /// The function and those inlined in it at `address`, outermost first.
    pub fn lines_at(&self, mut address: u64) -> Vec<Line<'a>> {
        let mut lines = Vec::new();
        loop {
            let file = || {
                let index = self.field(8)? + self.value_at(5, address)?;
                Some(self.text(
                    self.tables.files + self.image.number::<4>(self.tables.units + 4 * index)?,
                ))
            };
            let (file, number) = (file(), self.value_at(6, address).unwrap_or(0) as u32);
            let inlined = self.inlined_at(address).filter(|_| lines.len() < MAX_INLINING);
            lines.insert(0, Line { name: inlined.map_or(self.name(), |it| it.0), file, number });
            let Some((_, call)) = inlined else { return lines };
            address = call;
        }
    }

    /// Returns the field that points to the table of what is inlined where, if there is one.
    fn inlining_field(&self) -> Option<u64> {
        let first = self.last_field() + 1;
        let has_tree = self.field(7)? > INDEX_TABLE && self.field(first - 1)? >> 24 > TREE;
        has_tree.then_some(first + INDEX_TABLE)
    }

    fn has_sound_inlining(&self) -> bool {
        let first =
            self.inlining_field().and_then(|it| self.values(it).take(64).find(|it| it.1 >= 0));
        first.is_none_or(|(range, _)| self.inlined_at(range.start).is_some())
    }

    /// Returns the name of the function inlined at `address`, and an address on its call's line.
    fn inlined_at(&self, address: u64) -> Option<(&'a [u8], u64)> {
        let (first, value_tables) = (self.last_field() + 1, self.field(7)?);
        let index = self.value_at(self.inlining_field()?, address)?;
        let tree =
            self.field(first + value_tables + TREE).filter(|&it| it != u64::from(u32::MAX))?;
        let (bytes, name) = if self.tables.is_1_18 { (20, 12) } else { (16, 4) };
        let name = self.tables.function_data?.checked_add(tree + index * bytes + name)?;
        let (name, call) = (self.image.number::<4>(name)?, self.image.number::<4>(name + 4)?);
        let (at, call) = (self.tables.names + name, self.addresses.start.checked_add(call)?);
        let begins_name =
            at < self.tables.units && (name == 0 || self.image.number::<1>(at - 1) == Some(0));
        (begins_name && self.addresses.contains(&call)).then(|| (self.text(at), call))
    }
}
