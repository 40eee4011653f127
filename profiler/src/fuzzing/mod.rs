//! An entry point and seeds for each parser. `fuzz/` runs them under libFuzzer, and the tests here
//! with a few seeded mutations.

pub(crate) mod elf_file;
mod importers;
mod jitdump;
mod marks;
mod names;
mod perf_data;
mod perf_map;
mod recording;
mod remotery;
mod symbols;
#[cfg(test)]
mod tests;
pub(crate) mod unwind;
mod usdt;
mod views;
mod walkers;

use std::path::Path;

pub use self::importers::{FOLDED, JSON, PERF_SCRIPT, PPROF, RBIN};
pub use self::jitdump::JITDUMP;
pub use self::marks::MARKS;
pub use self::names::NAMES;
pub use self::perf_data::PERF_DATA;
pub use self::perf_map::PERF_MAP;
pub use self::recording::RECORDING;
pub use self::remotery::REMOTERY;
pub use self::symbols::SYMBOLS;
pub use self::unwind::UNWIND;
pub use self::usdt::USDT;
pub use self::walkers::WALKERS;

pub struct Target {
    /// Panics on a finding. Returns whether the parser got anything from the input.
    pub run: fn(&[u8]) -> bool,
    seeds: fn() -> Vec<Vec<u8>>,
}

impl Target {
    /// Into the folder that `RPROF_FUZZ_SEEDS` names, if it is set.
    pub fn write_seeds(&self) {
        let Some(folder) = std::env::var_os("RPROF_FUZZ_SEEDS") else { return };
        for (number, seed) in (self.seeds)().into_iter().enumerate() {
            let path = Path::new(&folder).join(format!("seed-{number}"));
            std::fs::write(path, seed).expect("the folder of seeds is writable");
        }
    }
}
