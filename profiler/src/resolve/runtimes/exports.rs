//! Reads what an interpreter's file exports, which is all the names that a stripped one has.

use std::ops::Range;

use iced_x86::{FlowControl, Instruction};
use object::{Object, ObjectSection, ObjectSymbol};
use profiler_common::arch::IS_ARM;

use crate::binary::elf::{Image, plt};
use crate::model::FileOffset;

/// The largest evaluation loop has a twentieth of this.
const MOST_FUNCTION_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy)]
pub struct Exports<'a>(pub &'a Image);

impl<'a> Exports<'a> {
    /// A quick test, for every file that turns up in a stack.
    pub fn may_have(self, name: &str) -> bool {
        let names = self.0.elf().and_then(|it| it.section_by_name(".dynstr")?.data().ok());
        names.is_some_and(|it| memchr::memmem::find(it, name.as_bytes()).is_some())
    }

    /// The addresses of all whose names pass the test.
    pub fn addresses(self, is_wanted: impl Fn(&str) -> bool) -> Vec<u64> {
        let Some(elf) = self.0.elf() else { return Vec::new() };
        let defined = elf.dynamic_symbols().filter(|it| it.is_definition());
        defined.filter(|it| it.name().is_ok_and(&is_wanted)).map(|it| it.address()).collect()
    }

    pub fn address(self, name: &str) -> Option<u64> {
        self.addresses(|it| it == name).first().copied()
    }

    pub fn bytes<const N: usize>(self, address: u64) -> Option<[u8; N]> {
        self.0.code(&(address..address.saturating_add(N as u64))).first_chunk().copied()
    }

    /// `None` unless a NUL ends it within 200 bytes.
    pub fn text(self, address: u64) -> Option<&'a str> {
        let bytes = self.0.code(&(address..address.saturating_add(200)));
        std::ffi::CStr::from_bytes_until_nul(bytes).ok()?.to_str().ok()
    }

    /// The addresses of the function that is around `address`.
    pub fn extent(self, address: u64) -> Option<Range<u64>> {
        let addresses = self.0.fde_around(address)?.addresses;
        (addresses.end - addresses.start <= MOST_FUNCTION_BYTES).then_some(addresses)
    }

    /// A function's instructions, in the order of their addresses. There are none on Arm.
    pub fn instructions(self, function: u64) -> impl Iterator<Item = Instruction> + use<'a> {
        plt::instructions(self.0, &self.extent(function).filter(|_| !IS_ARM).unwrap_or_default())
    }

    /// A function's code, and the cold part that a compiler may have moved away from it. That has no
    /// name in a stripped file, and is known by the conditional jumps that lead there.
    pub fn parts(self, function: u64) -> Parts {
        let Some(main) = self.extent(function) else { return Parts::default() };
        let jumps = self
            .instructions(function)
            .filter(|it| it.flow_control() == FlowControl::ConditionalBranch);
        let cold = jumps.map(|it| it.near_branch_target()).find(|it| !main.contains(it));
        let offsets = |part: Range<u64>| {
            let start = self.0.offset_of(part.start)?;
            Some(start..FileOffset(start.0.checked_add(part.end - part.start)?))
        };
        let parts = [Some(main), cold.and_then(|it| self.extent(it))];
        Parts(parts.into_iter().flatten().filter_map(offsets).collect())
    }

    /// The parts of all the functions that have one of these names.
    pub fn parts_of(self, names: &[&str]) -> Parts {
        let functions = self.addresses(|it| names.contains(&it));
        Parts(functions.into_iter().flat_map(|it| self.parts(it).0).collect())
    }
}

/// Where some functions' code is in their file.
#[derive(Debug, Default)]
pub struct Parts(Vec<Range<FileOffset>>);

impl Parts {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contain(&self, offset: FileOffset) -> bool {
        self.0.iter().any(|it| it.contains(&offset))
    }
}
