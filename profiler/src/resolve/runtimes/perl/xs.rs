//! Names the subs that a module has in C.
//!
//! Their functions are static, so a stripped library has no names for them. But its `boot_` function
//! passes each, with its name in Perl, to a call that defines it.

use std::collections::BTreeMap;

use iced_x86::{Mnemonic, OpKind, Register};
use rustc_hash::FxHashMap;

use crate::binary::{CodeFile, FileKey};
use crate::model::FileOffset;
use crate::resolve::runtimes::exports::{Exports, Parts};

const MAX_REMEMBERED_FILES: usize = 1 << 12;
/// Subs may share one function. Its name lists this many of them.
const MOST_ALIASES: usize = 4;
const SAVED_BY_CALLEES: [Register; 6] =
    [Register::RBX, Register::RBP, Register::R12, Register::R13, Register::R14, Register::R15];

#[derive(Default)]
pub struct Modules(FxHashMap<FileKey, Vec<(Parts, String)>>);

impl Modules {
    pub fn sub_at(&mut self, file: &CodeFile, offset: FileOffset) -> Option<&str> {
        if self.0.len() >= MAX_REMEMBERED_FILES {
            self.0.clear();
        }
        let read = || file.image().map(|it| subs(Exports(it))).unwrap_or_default();
        let subs = self.0.entry(file.key).or_insert_with(read);
        subs.iter().find(|it| it.0.contain(offset)).map(|it| &*it.1)
    }
}

fn subs(file: Exports) -> Vec<(Parts, String)> {
    let mut names = BTreeMap::<u64, Vec<&str>>::new();
    // The addresses that are known to be in registers.
    let mut known = FxHashMap::<Register, u64>::default();
    for instruction in file
        .addresses(|it| it.starts_with("boot_"))
        .into_iter()
        .flat_map(|it| file.instructions(it))
    {
        if instruction.mnemonic() == Mnemonic::Call {
            // With threads, the interpreter is the first argument.
            for pair in [[Register::RSI, Register::RDX], [Register::RDI, Register::RSI]] {
                if let [Some(&name), Some(&function)] = pair.map(|it| known.get(&it))
                    && file.extent(function).is_some_and(|it| it.start == function)
                    && let Some(name) = file.text(name).filter(|it| it.contains("::"))
                {
                    names.entry(function).or_default().push(name);
                }
            }
            known.retain(|register, _| SAVED_BY_CALLEES.contains(register));
        } else if instruction.op0_kind() == OpKind::Register {
            let value = match instruction.mnemonic() {
                Mnemonic::Lea if instruction.is_ip_rel_memory_operand() => {
                    Some(instruction.ip_rel_memory_address())
                }
                Mnemonic::Mov => known.get(&instruction.op1_register()).copied(),
                _ => None,
            };
            let register = instruction.op0_register().full_register();
            known.remove(&register);
            known.extend(value.map(|it| (register, it)));
        }
    }
    names.into_iter().map(|(function, names)| (file.parts(function), one_name(&names))).collect()
}

/// `List::Util::max|min`.
fn one_name(names: &[&str]) -> String {
    let package = names[0].rsplit_once("::").map_or("", |it| it.0);
    let others = names[1..]
        .iter()
        .map(|it| it.strip_prefix(package).and_then(|it| it.strip_prefix("::")).unwrap_or(it));
    let more = (names.len() > MOST_ALIASES).then_some("…");
    Vec::from_iter([names[0]].into_iter().chain(others).take(MOST_ALIASES).chain(more)).join("|")
}
