//! Finds the compiled code around an address.
//!
//! A function may have been compiled again since, so its own pointer to its code is no guide. The
//! header of the code itself lies before the address. Other code may have taken that address since
//! the sample, which the sample's fingerprint shows.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use profiler_common::walkers::v8::{BLOCK_BYTES, fingerprint, object};
use rustc_hash::FxHashSet;

use super::functions::{Function, Functions};
use super::heap::Heap;
use super::optimised::Optimised;
use super::positions::bytecode_offset;
use crate::model::Pid;

const ALIGNMENT: u64 = 32;
const MAX_CODE_BYTES: u64 = 1 << 20;
const MAX_KEPT_BYTES: usize = 8 << 20;
/// In an `InstructionStream`, its `Code`.
const CODE: u64 = 8;
const KIND: u32 = 15;
const REGULAR_EXPRESSION: u32 = 3;

pub enum Contents {
    Optimised(Optimised),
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
    /// Of each of its blocks, as they were when it was read.
    fingerprints: Box<[u8]>,
}

/// An address in compiled code, with its fingerprint if the kernel took one.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Spot {
    pub address: u64,
    fingerprint: Option<u8>,
}

impl Spot {
    /// `fingerprint` is 0 if there is none.
    pub fn new(address: u64, fingerprint: u8) -> Self {
        Self { address, fingerprint: Some(fingerprint).filter(|&it| it != 0) }
    }
}

impl Code {
    fn may_be_at(&self, spot: Spot) -> bool {
        let block = spot.address / BLOCK_BYTES - self.addresses.start / BLOCK_BYTES;
        spot.fingerprint.is_none_or(|it| self.fingerprints.get(block as usize) == Some(&it))
    }

    pub fn optimised(&self) -> Option<&Optimised> {
        if let Contents::Optimised(it) = &self.contents { Some(it) } else { None }
    }

    pub fn function(&self) -> Option<&Arc<Function>> {
        Some(&self.optimised()?.function)
    }

    pub fn is_baseline(&self) -> bool {
        matches!(self.contents, Contents::Baseline)
    }

    /// The offset in the bytecode of the function at `shared`, if this is its baseline code.
    pub fn bytecode_offset(&self, address: u64, shared: u64, heap: Heap) -> Option<u64> {
        let (layout, [code, bytecode, table]) = (heap.layout, self.witness);
        (heap.field(shared, 8 * u64::from(layout.walk.bytecode_word))? == code).then_some(())?;
        let (bytecode, table) = (object(bytecode)?, heap.bytes(object(table)?)?);
        let (start, length) =
            (bytecode.checked_add(layout.bytecode_start)?, heap.integer(bytecode, 8)?);
        let bytecode = heap.target.list(start, length.into(), MAX_CODE_BYTES)?;
        bytecode_offset(&table, address - self.addresses.start, &bytecode, &layout.bytecode_sizes)
    }
}

#[derive(Default)]
pub struct Codes {
    /// By start, with the batch in which each was last seen to be there.
    known: BTreeMap<u64, (Arc<Code>, u64)>,
    bytes: usize,
    serial: u64,
    batch: u64,
    /// The spots at which, in this batch, no code was found.
    barren: FxHashSet<Spot>,
    /// The first word of every `InstructionStream`, once one has been seen.
    stream_map: Option<u64>,
}

fn witness(stream: u64, heap: Heap) -> Option<[u64; 3]> {
    let code = heap
        .field(stream, CODE)
        .filter(|&it| heap.field(it, heap.layout.code_stream) == Some(stream))?;
    let [data, positions] = [heap.layout.walk.code_data.into(), heap.layout.code_positions]
        .map(|it| heap.target.word(code, it));
    heap.is(stream, heap.layout.stream_type).then_some([code, data?, positions?])
}

impl Codes {
    pub fn begin_batch(&mut self) {
        self.batch += 1;
        self.barren.clear();
    }

    pub fn around(
        &mut self,
        tid: Pid,
        spot: Spot,
        functions: &mut Functions,
        heap: Heap,
    ) -> Option<Arc<Code>> {
        let address = spot.address;
        let (before, mut lately) = (self.known.range_mut(..=address).next_back(), None);
        if let Some((&start, (code, seen))) =
            before.filter(|it| it.1.0.addresses.contains(&address) && it.1.0.may_be_at(spot))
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
            // A sample comes a little late, so it may be from before the collector took the code away.
            lately =
                (spot.fingerprint.is_some() || *seen + 2 >= self.batch).then(|| Arc::clone(code));
        }
        if self.barren.contains(&spot) {
            return lately;
        }
        let Some(code) = self.read(tid, spot, functions, heap).map(Arc::new) else {
            self.barren.insert(spot);
            return lately;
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
        spot: Spot,
        functions: &mut Functions,
        heap: Heap,
    ) -> Option<Code> {
        let (layout, address) = (heap.layout, spot.address);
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
        let first_block = (start / BLOCK_BYTES).checked_sub(1)?;
        let blocks: Vec<[u64; 4]> = heap.target.list(
            first_block * BLOCK_BYTES,
            end.div_ceil(BLOCK_BYTES) - first_block,
            MAX_CODE_BYTES / BLOCK_BYTES,
        )?;
        let fingerprints = blocks.as_flattened().array_windows().step_by(4).map(fingerprint);
        let (serial, fingerprints) = (self.serial + 1, fingerprints.collect());
        let mut found = Code {
            serial,
            addresses: start..end,
            contents: Contents::Other,
            witness,
            fingerprints,
        };
        found.may_be_at(spot).then_some(())?;
        found.contents = match heap.target.get::<u32>(code, layout.code_flags)? & KIND {
            kind if kind > layout.baseline_kind => {
                let is_maglevs = kind == layout.baseline_kind + 1;
                Contents::Optimised(Optimised::read(
                    tid,
                    (code, &(start..end)),
                    is_maglevs,
                    functions,
                    heap,
                )?)
            }
            kind if kind == layout.baseline_kind => Contents::Baseline,
            REGULAR_EXPRESSION => Contents::RegularExpression,
            _ => Contents::Other,
        };
        self.serial = serial;
        self.bytes += size_of::<Code>()
            + size_of_val(&*found.fingerprints)
            + found.optimised().map_or(0, Optimised::bytes);
        Some(found)
    }
}
