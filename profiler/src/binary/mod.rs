//! What a file of code says, whoever asks: its ELF structure, unwind rules, names and instructions.
//!
//! Nothing here knows of processes or samples. The resolver and the probes both build on it.

pub mod a64;
mod code_file;
pub mod disassemble;
pub mod elf;
mod held;
pub mod rules;
pub mod symbols;

pub use self::code_file::{CodeFile, FileKey};
