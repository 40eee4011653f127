//! A uretprobe replaces a return address until the call returns. This gives the walk the true one.

use profiler_common::arch::IS_ARM;
use profiler_common::unwind::Cursor;

use crate::field::field;
use crate::maps::config;
use crate::task::Task;

#[repr(C)]
pub struct PendingReturns {
    /// The innermost `return_instance` that the walk has not passed, or 0.
    next: u64,
}

#[inline(always)]
fn is_needed() -> bool {
    config!(heap_interval) != 0 && config!(layout.uprobe_returns) != 0
}

impl PendingReturns {
    #[inline(always)]
    pub fn begin(&mut self, task: Task) {
        if is_needed() {
            let state: u64 = field(task.address(), config!(layout.task_uprobe_state));
            self.next = if state == 0 { 0 } else { field(state, config!(layout.uprobe_returns)) };
        }
    }

    /// Call it after each step.
    #[inline(always)]
    pub fn restore(&mut self, cursor: &mut Cursor) {
        if !is_needed() || self.next == 0 {
            return;
        }
        let stack: u64 = field(self.next, config!(layout.return_stack));
        let callers = stack.wrapping_add(if IS_ARM { 0 } else { 8 });
        if callers == cursor.stack_pointer() {
            cursor.returning_to(field(self.next, config!(layout.return_address)));
        }
        if callers <= cursor.stack_pointer() {
            self.next = field(self.next, config!(layout.return_next));
        }
    }
}
