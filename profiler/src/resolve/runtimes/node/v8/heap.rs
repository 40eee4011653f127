//! Reads V8's objects: their types, their fields, arrays and strings.

use profiler_common::walkers::v8::object;

use super::layout::Layout;
use crate::resolve::runtimes::target::Target;

/// Every array and string has its length in the high half of its second word, and then its items.
const LENGTH: u64 = 12;
const ITEMS: u64 = 16;
const MAX_ARRAY_BYTES: u64 = 4 << 20;
/// The parts of a string's type.
const FORM: u16 = 7;
const HAS_BYTES: u16 = 8;
const IS_UNCACHED: u16 = 16;
const MAX_PIECES: usize = 1 << 16;

#[derive(Clone, Copy)]
pub struct Heap<'a> {
    pub target: &'a Target,
    pub layout: &'a Layout,
}

impl Heap<'_> {
    /// `None` also for an object that has been moved, whose first word is then no tagged pointer.
    pub fn type_of(&self, object: u64) -> Option<u16> {
        self.target.get(self.field(object, 0)?, self.layout.map_type)
    }

    pub fn is(&self, object: u64, kind: u16) -> bool {
        self.type_of(object) == Some(kind)
    }

    /// The object that a field points to.
    pub fn field(&self, of: u64, offset: u64) -> Option<u64> {
        object(self.target.word(of, offset)?)
    }

    pub fn integer(&self, of: u64, offset: u64) -> Option<u32> {
        self.target.word(of, offset).filter(|&it| it as u32 == 0).map(|it| (it >> 32) as u32)
    }

    fn place_of_item(&self, array: u64, index: u64) -> Option<u64> {
        (index < self.target.get::<u32>(array, LENGTH)?.into()).then(|| ITEMS + 8 * index)
    }

    pub fn item(&self, array: u64, index: u64) -> Option<u64> {
        self.field(array, self.place_of_item(array, index)?)
    }

    pub fn integer_item(&self, array: u64, index: u64) -> Option<u32> {
        self.integer(array, self.place_of_item(array, index)?)
    }

    pub fn bytes(&self, array: u64) -> Option<Vec<u8>> {
        let length = self.integer(array, 8).filter(|_| self.type_of(array).is_some())?;
        self.target.list(array.checked_add(ITEMS)?, length.into(), MAX_ARRAY_BYTES)
    }

    /// Visits up to `most` characters of a string, in order. `None` if it is no string.
    pub fn characters(&self, string: u64, most: u32, mut visit: impl FnMut(u16)) -> Option<()> {
        const PAGE: u32 = 4096;
        let length = |string| self.target.get::<u32>(string, LENGTH);
        // The parts of strings that are still to come, the next one last.
        let mut pieces = vec![(string, 0..length(string)?.min(most))];
        for _ in 0..MAX_PIECES {
            let Some((string, part)) = pieces.pop() else { return Some(()) };
            let kind = self.type_of(string).filter(|&it| it < self.layout.first_non_string)?;
            let first = || self.field(string, ITEMS);
            let start = match kind & FORM {
                0 => string.checked_add(ITEMS)?,
                // Two strings joined.
                1 => {
                    let middle = length(first()?)?;
                    pieces.push((
                        self.field(string, ITEMS + 8)?,
                        part.start.saturating_sub(middle)..part.end.saturating_sub(middle),
                    ));
                    pieces.push((first()?, part.start.min(middle)..part.end.min(middle)));
                    pieces.retain(|it| !it.1.is_empty());
                    continue;
                }
                // The characters are outside the heap.
                2 if kind & IS_UNCACHED == 0 => self.target.word(string, ITEMS + 8)?,
                // A part of another string, or another name for all of one.
                form @ (3 | 5) => {
                    let skipped = if form == 3 { self.integer(string, ITEMS + 8)? } else { 0 };
                    pieces.push((
                        first()?,
                        part.start.checked_add(skipped)?..part.end.checked_add(skipped)?,
                    ));
                    continue;
                }
                _ => return None,
            };
            for from in part.clone().step_by(PAGE as usize) {
                let count = (part.end - from).min(PAGE).into();
                if kind & HAS_BYTES != 0 {
                    let bytes =
                        self.target.list::<u8>(start.checked_add(from.into())?, count, count)?;
                    bytes.into_iter().for_each(|it| visit(it.into()));
                } else {
                    self.target
                        .list(start.checked_add(2 * u64::from(from))?, count, count)?
                        .into_iter()
                        .for_each(&mut visit);
                }
            }
        }
        None
    }

    /// A name or a path, or its first 1,024 characters.
    pub fn text(&self, string: u64) -> Option<String> {
        let mut units = Vec::new();
        self.characters(string, 1024, |it| units.push(it))?;
        Some(String::from_utf16_lossy(&units))
    }
}
