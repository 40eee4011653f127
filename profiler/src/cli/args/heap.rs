//! The options about the heap.

use clap::Args;

use super::values::bytes;

#[derive(Debug, Args)]
pub struct HeapArgs {
    /// Also sample allocations, and follow which of them are freed
    #[arg(long, help_heading = "Memory")]
    pub heap: bool,

    /// The mean number of bytes between sampled allocations; 1 takes all
    #[arg(long, value_name = "BYTES", value_parser = interval, default_value = "512K")]
    #[arg(requires = "heap", allow_negative_numbers = true, help_heading = "Memory")]
    heap_interval: u32,

    /// Probe a running process's allocator even if that slows it by over 25%
    #[arg(long, requires = "heap", help_heading = "Memory")]
    pub heap_force: bool,
}

impl HeapArgs {
    /// 0 without `--heap`.
    pub fn interval(&self) -> u32 {
        if self.heap { self.heap_interval } else { 0 }
    }
}

fn interval(text: &str) -> Result<u32, &'static str> {
    let allowed = bytes(text).filter(|it| (1..=1 << 30).contains(it));
    allowed.map(|it| it as u32).ok_or("give a size from 1 to 1G, as in 4096 or 64K")
}
