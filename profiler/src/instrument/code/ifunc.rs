//! The functions among which an indirect function's resolver chooses.

use std::collections::BTreeSet;
use std::ops::Range;

use iced_x86::{Instruction, Mnemonic, OpKind};
use object::{Object, ObjectSymbol};
use profiler_common::arch::IS_ARM;

use super::x86::decode;
use crate::binary::a64::{self, Mention};
use crate::binary::elf::Image;
use crate::binary::elf::plt::{self, Callee};

/// Finds every function that a resolver may pick. All get probes, so its choice does not matter.
pub fn implementations(
    image: &Image,
    resolver: &Range<u64>,
) -> Result<Vec<Range<u64>>, &'static str> {
    let mentions: Vec<Mention> = match IS_ARM {
        true => a64::mentions(a64::decode(image, resolver)).collect(),
        false => decode(image, resolver).filter_map(|it| mention_in(&it)).collect(),
    };
    let mentioned: BTreeSet<u64> =
        mentions.into_iter().filter_map(|it| address_of(image, it)).collect();
    let prefix: &[u8] = if IS_ARM { b"__kernel_" } else { b"__vdso_" };
    let names_vdso = |&at: &u64| image.code(&(at..at.saturating_add(16))).starts_with(prefix);
    if mentioned.iter().any(names_vdso) {
        return Err("it runs in the vDSO, which takes no probes");
    }
    let function_at = |at: u64| {
        let addresses = image.fde_around(at).filter(|_| image.is_code(at))?.addresses;
        Some(addresses).filter(|it| it.start == at && at != resolver.start)
    };
    Some(Vec::from_iter(mentioned.into_iter().filter_map(function_at)))
        .filter(|found| !found.is_empty())
        .ok_or("it is an indirect function whose resolver names no code")
}

fn mention_in(it: &Instruction) -> Option<Mention> {
    if !it.is_ip_rel_memory_operand() {
        let is_constant = matches!(it.op1_kind(), OpKind::Immediate32 | OpKind::Immediate32to64);
        return (it.mnemonic() == Mnemonic::Mov && is_constant)
            .then(|| Mention::Address(it.immediate(1)));
    }
    let form = if it.mnemonic() == Mnemonic::Lea { Mention::Address } else { Mention::LoadFrom };
    Some(form(it.ip_rel_memory_address()))
}

fn address_of(image: &Image, mention: Mention) -> Option<u64> {
    let slot = match mention {
        Mention::Address(address) => return Some(address),
        Mention::LoadFrom(slot) => slot,
    };
    match plt::in_slot(image, slot)? {
        Callee::Resolver(address) => Some(address),
        Callee::Named(name) => {
            let elf = image.elf()?;
            elf.dynamic_symbols().find(|it| it.name_bytes() == Ok(name)).map(|it| it.address())
        }
    }
}
