//! Where each version of Ruby keeps its frames.
//!
//! What a version's headers fix is in a table. The variables are hidden, and large structures change
//! between patch releases, so those places are read from the code of small exported functions.

use iced_x86::{FlowControl, Instruction, Mnemonic, OpKind};
use profiler_common::walkers::ruby::{Interpreter, Layout, classes};

use crate::binary::elf::plt;
use crate::resolve::runtimes::exports::Exports;
use crate::resolve::runtimes::script::thread_local::{self, field_offset};

pub const UNKNOWN_VERSION: &str = "rprof reads 3.1 to 3.4 and 4.0";
pub const UNKNOWN_BUILD: &str = "rprof cannot find its way in this build of Ruby";

const V3_1: Layout = Layout {
    frame_bytes: 64,
    body_lines: 120,
    is_oldest: 1,
    singleton_flag: 0x1000,
    classes: classes::TABLE,
    class_name: 0,
    class_attached: 0,
    last_operator: 0xa9,
    thread_blocking_region: 0,
    vm_shapes: 0,
    vm_collector: 0,
    collector_flags: 0,
    collector_count: 0,
    padding: 0,
};
const V3_2: Layout = Layout { body_lines: 112, is_oldest: 0, classes: classes::SHAPE, ..V3_1 };
const V3_3: Layout = Layout {
    frame_bytes: 56,
    classes: classes::FIELDS,
    class_name: 152,
    class_attached: 128,
    ..V3_2
};
const V3_4: Layout = Layout { singleton_flag: 0x2000, last_operator: 0xaa, ..V3_3 };
const V4_0: Layout = Layout { class_attached: 136, last_operator: 0xab, ..V3_4 };

pub fn of_version(file: Exports) -> Option<Layout> {
    let description = file.text(file.address("ruby_description")?)?;
    let version = description.strip_prefix("ruby ")?.split(' ').next()?;
    match Vec::from_iter(version.splitn(3, '.'))[..] {
        [.., rest] if ["dev", "preview", "rc"].iter().any(|it| rest.contains(it)) => None,
        ["3", "1", _] => Some(V3_1),
        ["3", "2", _] => Some(V3_2),
        ["3", "3", _] => Some(V3_3),
        ["3", "4", _] => Some(V3_4),
        ["4", "0", _] => Some(V4_0),
        _ => None,
    }
}

/// The addresses in it are the file's.
pub fn interpreter(file: Exports, mut layout: Layout) -> Option<Interpreter> {
    let context = thread_local::first_read_by(file, file.address("rb_thread_current")?)?;
    let last_offset = |name| offsets_in(file, name).last().copied().unwrap_or(0);
    layout.thread_blocking_region = last_offset("ruby_thread_has_gvl_p");
    if layout.classes == classes::SHAPE {
        layout.vm_shapes = last_offset("rb_shape_get_shape_by_id");
    }
    // This function tests a bit of `ruby_current_vm_ptr->objspace->flags`, unless the collector is a plug-in.
    let mut during_gc = file.instructions(file.address("rb_during_gc")?);
    let vm = file.address("ruby_current_vm_ptr").or_else(|| during_gc.find_map(global));
    if let (Some(_), &[collector, flags], count @ 1..) =
        (vm, &offsets_in(file, "rb_during_gc")[..], last_offset("rb_gc_count"))
    {
        (layout.vm_collector, layout.collector_flags) = (collector, flags);
        layout.collector_count = count.into();
    }
    Some(Interpreter { context, vm: vm.unwrap_or(0), symbols: symbols(file)?, layout })
}

/// The address of `vm_exec`, which `rb_iseq_eval` ends with.
pub fn evaluation_loop(file: Exports) -> Option<u64> {
    file.address("rb_vm_exec").or_else(|| {
        // The others that both call only push a frame, and are far smaller.
        let called = callees(file, file.address("rb_iseq_eval")?);
        let also_called = callees(file, file.address("rb_iseq_eval_main")?);
        let size = |it: &u64| file.extent(*it).map_or(0, |it| it.end - it.start);
        called.into_iter().filter(|it| also_called.contains(it)).max_by_key(size)
    })
}

/// The offsets other than 0 at which a function reads objects, up to its first return.
fn offsets_in(file: Exports, name: &str) -> Vec<u16> {
    let code = file.address(name).into_iter().flat_map(|it| file.instructions(it));
    let offsets =
        code.take_while(|it| it.mnemonic() != Mnemonic::Ret).filter_map(|it| field_offset(&it));
    offsets.filter_map(|it| u16::try_from(it).ok()).filter(|&it| it != 0).collect()
}

fn global(instruction: Instruction) -> Option<u64> {
    instruction.is_ip_rel_memory_operand().then(|| instruction.ip_rel_memory_address())
}

/// The functions of the same file that one calls or jumps to directly.
fn callees(file: Exports, function: u64) -> Vec<u64> {
    let leaves = |it: &Instruction| {
        matches!(it.flow_control(), FlowControl::Call | FlowControl::UnconditionalBranch)
            && it.op0_kind() == OpKind::NearBranch64
    };
    let is_function = |&it: &u64| {
        plt::entry_at(file.0, it).is_none()
            && file.extent(it).is_some_and(|extent| extent.start == it)
    };
    file.instructions(function)
        .filter(leaves)
        .map(|it| it.near_branch_target())
        .filter(is_function)
        .collect()
}

/// `rb_id2str` checks an ID against the 32 bits at the start of `ruby_global_symbols`, and then looks
/// it up in the array that is two words further on. It may leave that to another function.
fn symbols(file: Exports) -> Option<u64> {
    let in_function = |function| {
        let globals = |bytes| {
            let code = file.instructions(function);
            code.filter(move |it| it.memory_size().size() == bytes).filter_map(global)
        };
        globals(8).find(|array| globals(4).any(|count| count.wrapping_add(16) == *array))
    };
    let first = file.address("rb_id2str")?;
    let next = callees(file, first);
    let last = next.iter().flat_map(|&it| callees(file, it));
    [first].into_iter().chain(next.iter().copied()).chain(last).find_map(in_function)
}
