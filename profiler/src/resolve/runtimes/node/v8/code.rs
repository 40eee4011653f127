//! Finds the compiled code around an address, and what is inlined at each place in it.
//!
//! A function may have been compiled again since, so its own pointer to its code is no guide. The
//! header of the code itself lies before the address.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::functions::{Function, Functions};
use super::heap::Heap;
use super::positions::{Position, position_at};
use crate::model::Pid;

const ALIGNMENT: u64 = 32;
const MAX_CODE_BYTES: u64 = 1 << 20;
const MAX_KEPT_BYTES: usize = 8 << 20;
const PAGE_BITS: u32 = 12;
/// In an `InstructionStream`, its `Code`.
const CODE: u64 = 8;
const KIND: u32 = 15;
const REGULAR_EXPRESSION: u32 = 3;

pub enum Contents {
    Optimised {
        function: Arc<Function>,
        positions: Vec<u8>,
        /// Each inlined call's position in its caller, and the function that it calls.
        inlinings: Vec<(Position, Arc<Function>)>,
    },
    /// It goes by its function's bytecode, and does not say whose that is.
    Baseline,
    RegularExpression,
    Other,
}

pub struct Code {
    /// No other has the same in this process.
    pub serial: u64,
    pub addresses: Range<u64>,
    pub contents: Contents,
    /// What changes if other code takes its place: its `Code`, and where that has its tables.
    witness: [u64; 3],
}

impl Code {
    pub fn function(&self) -> Option<&Arc<Function>> {
        if let Contents::Optimised { function, .. } = &self.contents {
            Some(function)
        } else {
            None
        }
    }

    /// Outermost first: each function that `address` is in, and the offset in its script.
    pub fn functions_at(&self, address: u64) -> Vec<(&Function, Option<u32>)> {
        let Contents::Optimised { function, positions, inlinings } = &self.contents else {
            return Vec::new();
        };
        let (mut position, mut chain) =
            (position_at(positions, address - self.addresses.start), Vec::new());
        while let Some((call, callee)) = position.and_then(|it| inlinings.get(it.inlining()?))
            && chain.len() < inlinings.len()
        {
            chain.push((&**callee, position.replace(*call).and_then(Position::offset)));
        }
        chain.push((function, position.and_then(Position::offset)));
        chain.reverse();
        chain
    }
}

#[derive(Default)]
pub struct Codes {
    /// By start, with the batch in which each was last seen to be there.
    known: BTreeMap<u64, (Arc<Code>, u64)>,
    bytes: usize,
    serial: u64,
    batch: u64,
    /// The pages in which, in this batch, no code was found.
    barren: FxHashSet<u64>,
    /// The first word of every `InstructionStream`, once one has been seen.
    stream_map: Option<u64>,
}

fn witness(stream: u64, heap: Heap) -> Option<[u64; 3]> {
    let code = heap
        .field(stream, CODE)
        .filter(|&it| heap.field(it, heap.layout.code_stream) == Some(stream))?;
    let [data, positions] =
        [heap.layout.code_data, heap.layout.code_positions].map(|it| heap.target.word(code, it));
    heap.is(stream, heap.layout.stream_type).then_some([code, data?, positions?])
}

impl Codes {
    pub fn begin_batch(&mut self) {
        self.batch += 1;
        self.barren.clear();
    }

    /// Whether an address is near known code. V8 keeps an isolate's in one range.
    pub fn may_hold(&self, address: u64) -> bool {
        const RANGE: u64 = 512 << 20;
        self.known.is_empty()
            || self
                .known
                .range(address.saturating_sub(RANGE)..address.saturating_add(RANGE))
                .next()
                .is_some()
    }

    pub fn around(
        &mut self,
        tid: Pid,
        address: u64,
        functions: &mut Functions,
        heap: Heap,
    ) -> Option<Arc<Code>> {
        let before = self.known.range_mut(..=address).next_back();
        if let Some((&start, (code, seen))) =
            before.filter(|it| it.1.0.addresses.contains(&address))
        {
            // If the process has gone, nothing has taken its place.
            let is_there = || {
                heap.target.word(start, 0).is_none()
                    || witness(start - heap.layout.stream_header, heap) == Some(code.witness)
            };
            if *seen == self.batch || is_there() {
                *seen = self.batch;
                return Some(Arc::clone(code));
            }
            self.known.remove(&start);
        }
        if self.barren.contains(&(address >> PAGE_BITS)) {
            return None;
        }
        let Some(code) = self.read(tid, address, functions, heap).map(Arc::new) else {
            self.barren.insert(address >> PAGE_BITS);
            return None;
        };
        if self.bytes > MAX_KEPT_BYTES {
            (self.known, self.bytes) = Default::default();
        }
        self.known.extract_if(code.addresses.clone(), |_, _| true).for_each(drop);
        self.known.insert(code.addresses.start, (Arc::clone(&code), self.batch));
        Some(code)
    }

    fn read(
        &mut self,
        tid: Pid,
        address: u64,
        functions: &mut Functions,
        heap: Heap,
    ) -> Option<Code> {
        let layout = heap.layout;
        let starts = (0..MAX_CODE_BYTES / ALIGNMENT)
            .map_while(|back| (address / ALIGNMENT).checked_sub(back));
        let streams = starts.map_while(|it| (it * ALIGNMENT).checked_sub(layout.stream_header));
        let (stream, map, witness) = streams
            .map_while(|it| Some((it, heap.target.word(it, 0)?)))
            .filter(|&(_, map)| self.stream_map.map_or(map & 7 == 1, |it| it == map))
            .find_map(|(it, map)| Some((it, map, witness(it, heap)?)))?;
        self.stream_map = Some(map);

        let (code, start) = (witness[0], stream + layout.stream_header);
        let end = start
            .checked_add(heap.target.get::<u32>(code, layout.code_bytes)?.into())
            .filter(|&it| it > address)?;
        let contents = match heap.target.get::<u32>(code, layout.code_flags)? & KIND {
            kind if kind > layout.baseline_kind => read_optimised(tid, code, functions, heap)?,
            kind if kind == layout.baseline_kind => Contents::Baseline,
            REGULAR_EXPRESSION => Contents::RegularExpression,
            _ => Contents::Other,
        };
        self.serial += 1;
        self.bytes += size_of::<Code>();
        if let Contents::Optimised { positions, inlinings, .. } = &contents {
            self.bytes += positions.len() + size_of_val(&**inlinings);
        }
        Some(Code { serial: self.serial, addresses: start..end, contents, witness })
    }
}

fn read_optimised(tid: Pid, code: u64, functions: &mut Functions, heap: Heap) -> Option<Contents> {
    let (layout, data) = (heap.layout, heap.field(code, heap.layout.code_data)?);
    // Newer releases put it in a wrapper.
    let own = heap.item(data, layout.optimised_function)?;
    let own = if heap.is(own, layout.shared_type) { own } else { heap.field(own, 8)? };
    let (function, literals) = (functions.at(tid, own, heap)?, heap.item(data, layout.literals)?);
    let calls = heap.bytes(heap.item(data, layout.inlinings)?)?;
    let inlinings = calls.as_chunks::<16>().0.iter().map(|entry| {
        let (position, rest) = entry.split_first_chunk()?;
        let callee = match u64::try_from(i32::from_le_bytes(*rest.first_chunk()?)) {
            Ok(literal) => functions.at(tid, heap.item(literals, literal)?, heap)?,
            Err(_) => Arc::clone(&function),
        };
        Some((Position(u64::from_le_bytes(*position)), callee))
    });
    let inlinings = inlinings.collect::<Option<_>>()?;
    Some(Contents::Optimised {
        function,
        positions: heap.bytes(heap.field(code, layout.code_positions)?)?,
        inlinings,
    })
}
