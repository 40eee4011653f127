//! Which functions are inlined at each place in optimised code.
//!
//! TurboFan lists that for every instruction. Maglev does not, so its code goes by the next place
//! at which it could be deoptimised.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::deopt::{self, Call};
use super::functions::{Function, Functions, place_in_script};
use super::heap::Heap;
use super::positions::{Position, position_at};
use crate::model::Pid;

const MAX_BYTES: u64 = 1 << 20;
/// Indices in the deoptimisation data. The second counts from that of the inlined calls.
const TRANSLATIONS: u64 = 0;
const FIRST_ENTRY: u64 = 4;
/// An entry is an offset in bytecode, one in the translations, and for Maglev that of its exit.
const ENTRY_ITEMS: u64 = 3;

pub struct Optimised {
    pub function: Arc<Function>,
    /// The address of its deoptimisation data.
    data: u64,
    is_maglevs: bool,
    positions: Vec<u8>,
    /// Each inlined call's position in its caller, and the function that it calls.
    inlinings: Vec<(Position, Arc<Function>)>,
    calls: Vec<Call>,
    /// Maglev's calls and checks in order: where each ends, and the number of its entry.
    points: Vec<(u32, u32)>,
}

pub struct Chain {
    /// Outermost first, each with the offset in its script.
    pub functions: Vec<(Arc<Function>, Option<u32>)>,
    /// A function that is called from here may have been called by an inlined one that is not known.
    pub may_hide_callers: bool,
}

impl Optimised {
    /// `code` is its `Code`, and `addresses` are those of its instructions.
    pub fn read(
        tid: Pid,
        (code, addresses): (u64, &Range<u64>),
        is_maglevs: bool,
        functions: &mut Functions,
        heap: Heap,
    ) -> Option<Self> {
        let (layout, data) = (heap.layout, heap.field(code, heap.layout.walk.code_data.into())?);
        // Newer releases put it in a wrapper.
        let own = heap.item(data, layout.optimised_function)?;
        let own = if heap.is(own, layout.shared_type) { own } else { heap.field(own, 8)? };
        let (function, literals) =
            (functions.at(tid, own, heap)?, heap.item(data, layout.literals)?);
        let inlinings = heap.bytes(heap.item(data, layout.inlinings)?)?;
        let inlinings = inlinings.as_chunks::<16>().0.iter().map(|entry| {
            let (position, rest) = entry.split_first_chunk()?;
            let callee = match u64::try_from(i32::from_le_bytes(*rest.first_chunk()?)) {
                Ok(literal) => functions.at(tid, heap.item(literals, literal)?, heap)?,
                Err(_) => Arc::clone(&function),
            };
            Some((Position(u64::from_le_bytes(*position)), callee))
        });
        let inlinings = inlinings.collect::<Option<_>>()?;
        let positions = heap.bytes(heap.field(code, layout.code_positions)?)?;

        let after_code = heap.target.get::<u32>(code, layout.code_bytes + 4)?;
        let safepoints = heap.target.list(addresses.end, after_code.into(), MAX_BYTES)?;
        let has_points = is_maglevs && layout.is_of_node_24;
        // The table starts with the size of the frame from that release on.
        let safepoints = safepoints.get(if layout.is_of_node_24 { 4.. } else { 0.. });
        let calls = safepoints
            .filter(|_| has_points || !is_maglevs)
            .and_then(|it| deopt::calls(it, is_maglevs));
        let mut found = Self {
            function,
            data,
            is_maglevs,
            positions,
            inlinings,
            calls: calls.unwrap_or_default(),
            points: Vec::new(),
        };
        if has_points {
            found.find_points(
                &heap.target.list(addresses.start, addresses.end - addresses.start, MAX_BYTES)?,
                heap,
            );
        }
        Some(found)
    }

    fn find_points(&mut self, code: &[u8], heap: Heap) {
        let exits =
            (0..code.len() as u32).map_while(|entry| Some((self.item_of(entry, 2, heap)?, entry)));
        let exits = FxHashMap::from_iter(exits);
        self.points
            .extend(deopt::jumps(code).filter_map(|(end, exit)| Some((end, *exits.get(&exit)?))));
        self.points.extend(self.calls.iter().map(|it| (it.returns_to, it.entry)));
        self.points.sort_unstable();
        // What follows a loop's last point runs before its first, and not before the next in the code.
        let wrapped = deopt::loop_ends(code).filter_map(|(end, start)| {
            let first = self.points.get(self.points.partition_point(|it| it.0 <= start))?;
            (first.0 < end).then_some((end, first.1))
        });
        self.points.extend(Vec::from_iter(wrapped));
        self.points.sort_unstable();
    }

    fn item_of(&self, entry: u32, item: u64, heap: Heap) -> Option<u32> {
        heap.integer_item(
            self.data,
            heap.layout.inlinings + FIRST_ENTRY + ENTRY_ITEMS * u64::from(entry) + item,
        )
    }

    pub fn bytes(&self) -> usize {
        self.positions.len()
            + size_of_val(&*self.inlinings)
            + size_of_val(&*self.calls)
            + size_of_val(&*self.points)
    }

    /// `offset` is in the instruction that runs, which for a caller is the last byte of its call.
    pub fn chain_at(&self, tid: Pid, offset: u64, functions: &mut Functions, heap: Heap) -> Chain {
        let call = self.calls.iter().find(|it| u64::from(it.exit) == offset + 1);
        let offset = call.map_or(offset, |it| u64::from(it.returns_to.saturating_sub(1)));
        // Every call of a function is listed. At any other, this may not be the code that was sampled.
        let is_call = self.calls.iter().any(|it| u64::from(it.returns_to) == offset + 1);
        if let Some(functions) = self.at_next_point(tid, offset, functions, heap) {
            return Chain { functions, may_hide_callers: !is_call };
        }
        let (mut position, mut functions) = (position_at(&self.positions, offset), Vec::new());
        // Maglev's code comes here if the collector has moved its tables since it was read.
        let is_vague = position.is_none() || self.is_maglevs;
        let may_hide_callers = !is_call || is_vague && !self.inlinings.is_empty();
        while let Some((call, callee)) = position.and_then(|it| self.inlinings.get(it.inlining()?))
            && functions.len() < self.inlinings.len()
        {
            functions
                .push((Arc::clone(callee), position.replace(*call).and_then(Position::offset)));
        }
        functions.push((Arc::clone(&self.function), position.and_then(Position::offset)));
        functions.reverse();
        Chain { functions, may_hide_callers }
    }

    fn at_next_point(
        &self,
        tid: Pid,
        offset: u64,
        functions: &mut Functions,
        heap: Heap,
    ) -> Option<Vec<(Arc<Function>, Option<u32>)>> {
        let next = self.points.partition_point(|it| u64::from(it.0) <= offset);
        // After the last one come the return, and calls that run no function.
        let Some(&(_, entry)) = self.points.get(next) else {
            return self.points.last().map(|_| vec![(Arc::clone(&self.function), None)]);
        };
        let (translations, literals) =
            (heap.item(self.data, TRANSLATIONS)?, heap.item(self.data, heap.layout.literals)?);
        let frames =
            deopt::frames(&heap.bytes(translations)?, self.item_of(entry, 1, heap)? as usize)?;
        let chain = frames.into_iter().map(|(literal, offset)| {
            let shared = heap.item(literals, literal)?;
            Some((
                functions.at(tid, shared, heap)?,
                offset.and_then(|it| place_in_script(shared, it, heap)),
            ))
        });
        chain
            .collect::<Option<Vec<_>>>()
            .filter(|it| it.first().is_some_and(|it| it.0.id == self.function.id))
    }
}
