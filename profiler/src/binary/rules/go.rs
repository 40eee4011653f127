//! Rules for Go, from its runtime's own table.

use std::ops::Range;

use profiler_common::arch::IS_ARM;
use profiler_common::unwind::{Rule, register, rule_flag};

use super::block::Rows;
use crate::binary::elf::Image;
use crate::binary::elf::go::{Function, flag};

/// These functions leave a goroutine or begin a thread, and keep no frame by which to get back.
const ROOTS: [&str; 4] =
    ["runtime.mcall", "runtime.morestack", "runtime.clone", "runtime.systemstack"];
/// The bytes of code from where a frame is made to where bp points into it.
const FRAME_SETUP_BYTES: u64 = if IS_ARM { 8 } else { 3 };

pub fn push_rules(image: &Image, text: Range<u64>, rows: &mut Rows) {
    let end = text.end.min(rows.addresses.end);
    let functions = image.go_functions_from(text.start.max(rows.addresses.start));
    // A signal handler's return address, less one, is in the function before.
    functions.take_while(|it| it.addresses.start <= end).for_each(|it| push_function(&it, rows));
}

fn push_function(function: &Function, rows: &mut Rows) {
    let (start, name) =
        (function.addresses.start, str::from_utf8(function.name()).unwrap_or_default());
    let has_frame = || function.stack_depths().any(|(_, depth)| depth > 0);
    let switches_stack = function.has(flag::WRITES_SP);
    if name.starts_with("runtime.sigreturn") {
        return rows.push(start.saturating_sub(1), Rule::SIGNAL);
    } else if (function.has(flag::TOP_FRAME) && name != "runtime.sigtramp")
        || (ROOTS.contains(&name) && !(name == "runtime.systemstack" && has_frame()))
    {
        return rows.push(start, Rule::ROOT);
    }
    rows.push(start, Rule::UNUSABLE);
    if switches_stack && !has_frame() {
        return;
    }
    let mut is_in_frame = false;
    for (addresses, depth) in function.stack_depths().take_while(|(_, depth)| *depth >= 0) {
        let rule = at_depth(depth);
        let setup = if is_in_frame { 0 } else { FRAME_SETUP_BYTES };
        rows.push(addresses.start, rule);
        is_in_frame = depth > 0;
        // The frame pointer leads back to the other stack, wherever that is.
        if switches_stack && is_in_frame && setup < addresses.end - addresses.start {
            rows.push(addresses.start + setup, Rule { flags: 0, ..Rule::FRAME_POINTER });
        }
    }
}

fn at_depth(depth: i32) -> Rule {
    let plain = match (IS_ARM, depth) {
        (true, 0) => Rule::IN_LINK,
        // The link register is at the bottom of the frame, and bp just below that.
        (true, _) => Rule {
            flags: rule_flag::SAVED_FROM_BASE,
            bx_slot: 0,
            bp_slot: -8,
            ..Rule::from_sp(depth)
        },
        (false, 0) => Rule::from_sp(8),
        (false, _) => Rule { bp_slot: -16, ..Rule::from_sp(depth.saturating_add(8)) },
    };
    Rule { lost: !(1 << register::SP | 1 << register::BP), ..plain }
}
