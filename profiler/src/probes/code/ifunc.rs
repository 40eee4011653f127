//! The functions among which an indirect function's resolver chooses.

use std::collections::BTreeSet;
use std::ops::Range;

use iced_x86::{Instruction, Mnemonic, OpKind};
use object::{Object, ObjectSymbol};

use super::decode;
use crate::resolve::elf::Image;
use crate::resolve::elf::plt::{self, Callee};

/// All of them get probes, so that it does not matter which one a process has picked, or when.
pub fn implementations(
    image: &Image,
    resolver: &Range<u64>,
) -> Result<Vec<Range<u64>>, &'static str> {
    let mentioned: BTreeSet<u64> =
        decode(image, resolver).filter_map(|it| address_in(image, &it)).collect();
    let names_vdso = |&at: &u64| image.code(&(at..at.saturating_add(7))) == b"__vdso_";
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

fn address_in(image: &Image, it: &Instruction) -> Option<u64> {
    if !it.is_ip_rel_memory_operand() {
        let is_constant = matches!(it.op1_kind(), OpKind::Immediate32 | OpKind::Immediate32to64);
        return (it.mnemonic() == Mnemonic::Mov && is_constant).then(|| it.immediate(1));
    } else if it.mnemonic() == Mnemonic::Lea {
        return Some(it.ip_rel_memory_address());
    }
    match plt::in_slot(image, it.ip_rel_memory_address())? {
        Callee::Resolver(address) => Some(address),
        Callee::Named(name) => {
            let elf = image.elf()?;
            elf.dynamic_symbols().find(|it| it.name_bytes() == Ok(name)).map(|it| it.address())
        }
    }
}
