//! Times spans by timestamp queries, which is how both OpenGL and Vulkan do it.
//!
//! Each span takes a *slot* of its context's or queue's [`Timer`], which stands for two queries. A
//! thread's nested spans form a tree, which waits in the timer until the GPU has written all its
//! timestamps. The worker thread then puts them on the CPU's clock, reports them and frees the slots.

mod clock;
mod nesting;
mod open;
mod timer;
pub mod worker;

use std::sync::OnceLock;

pub use self::open::Open;
pub use self::timer::{SLOTS, Timer, Tree, finish};
use super::Timed;
use crate::wire::gpu::WorkKind;

/// Is told of every span, whether or not marks are on.
pub struct Listener {
    /// Is called on the thread that begins a tree.
    pub thread_name: fn() -> Vec<u8>,
    /// Is given that name and the tree, outermost first.
    pub tree: fn(WorkKind, &[u8], &[Timed]),
    pub lost: fn(WorkKind, u64),
}

static LISTENER: OnceLock<Listener> = OnceLock::new();

/// Only the first listener counts.
pub fn listen(listener: Listener) {
    let _ = LISTENER.set(listener);
}
