//! What a program and its recorders agree on. `docs/marks.md` describes it.

mod decoder;
pub mod gpu;
pub mod layout;
pub mod record;
pub mod ring;

pub use decoder::{Decoder, Item};

/// The test of the ring's ordering puts loom's in their place.
mod sync {
    pub use std::sync::atomic::{AtomicU64, fence};
}
