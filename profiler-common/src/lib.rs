//! What the kernel programs and user space must agree on: record layouts, the rule tables and the
//! unwind step. Both sides compile this code, so the kernel's unwinder is tested on the host.

#![cfg_attr(not(test), no_std)]

/// Declares a struct that crosses the kernel boundary as bytes.
macro_rules! shared {
    ($(#[$meta:meta])* pub struct $($rest:tt)*) => {
        $(#[$meta])*
        #[repr(C)]
        #[cfg_attr(
            feature = "user",
            derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable, zerocopy::KnownLayout)
        )]
        pub struct $($rest)*
    };
}

pub mod arch;
pub mod config;
pub mod heap;
pub mod name_matcher;
pub mod probes;
pub mod records;
pub mod threads;
pub mod unwind;
pub mod walkers;
