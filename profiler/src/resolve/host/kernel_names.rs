//! Names from kallsyms, which covers modules and eBPF programs too.

use std::time::{Duration, Instant};

use tracing::warn;

use super::KernelNames;
use crate::binary::symbols::KernelSymbols;
use crate::capture::machine;

const CHECK_INTERVAL: Duration = Duration::from_secs(5);

pub struct Kallsyms {
    /// This is `None` if the kernel hides its symbols' addresses.
    symbols: Option<KernelSymbols>,
    modules: Vec<String>,
    checked_at: Instant,
}

/// Returns the name and address of each kernel module.
fn loaded_modules() -> Vec<String> {
    let list = std::fs::read_to_string("/proc/modules").unwrap_or_default();
    list.lines().map(|line| line.split(' ').step_by(5).collect()).collect()
}

impl Kallsyms {
    pub fn new() -> Self {
        let symbols = machine::shows_kernel_addresses().then(KernelSymbols::running).flatten();
        if symbols.is_none() {
            warn!(
                "kernel frames read [kernel]: names need CAP_SYSLOG, and kernel.kptr_restrict below 2"
            );
        }
        Self { symbols, modules: loaded_modules(), checked_at: Instant::now() }
    }
}

impl KernelNames for Kallsyms {
    /// Reloads the names if modules have changed. Otherwise a new module's code would get the name
    /// of whatever symbol lies below it.
    fn refresh(&mut self) {
        if self.checked_at.elapsed() > CHECK_INTERVAL {
            self.checked_at = Instant::now();
            if std::mem::replace(&mut self.modules, loaded_modules()) != self.modules {
                self.symbols = self.symbols.take().and_then(|_| KernelSymbols::running());
            }
        }
    }

    fn name(&self, address: u64) -> Option<String> {
        let (_, name, module) = self.symbols.as_ref()?.before(address)?;
        // An eBPF program is listed as `bpf_prog_HASH_NAME`.
        let program = name.strip_prefix("bpf_prog_").filter(|_| module == Some("bpf"));
        Some(program.and_then(|it| it.split_once('_')).map_or(name, |it| it.1).into())
    }
}
