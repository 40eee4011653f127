//! Names from kallsyms, which covers modules and eBPF programs too.

use std::time::{Duration, Instant};

use blazesym::MaybeDefault;
use blazesym::symbolize::source::{Kernel, Source};
use blazesym::symbolize::{Input, Symbolizer};
use tracing::warn;

use super::KernelNames;
use crate::capture::machine;

const CHECK_INTERVAL: Duration = Duration::from_secs(5);

pub struct Kallsyms {
    symbolizer: Symbolizer,
    /// This is `None` if the kernel hides its symbols' addresses.
    source: Option<Source<'static>>,
    modules: Vec<String>,
    checked_at: Instant,
}

fn new_symbolizer() -> Symbolizer {
    Symbolizer::builder().enable_auto_reload(false).build()
}

/// Returns the name and address of each kernel module.
fn loaded_modules() -> Vec<String> {
    let list = std::fs::read_to_string("/proc/modules").unwrap_or_default();
    list.lines().map(|line| line.split(' ').step_by(5).collect()).collect()
}

impl Kallsyms {
    pub fn new() -> Self {
        let kernel = Kernel { vmlinux: MaybeDefault::None, debug_syms: false, ..Kernel::default() };
        let source = machine::shows_kernel_addresses().then_some(Source::Kernel(kernel));
        if source.is_none() {
            warn!(
                "kernel frames read [kernel]: names need CAP_SYSLOG, and kernel.kptr_restrict below 2"
            );
        }
        Self {
            symbolizer: new_symbolizer(),
            source,
            modules: loaded_modules(),
            checked_at: Instant::now(),
        }
    }
}

impl KernelNames for Kallsyms {
    /// Reloads the names if modules have changed. Otherwise a new module's code would get the name
    /// of whatever symbol lies below it.
    fn refresh(&mut self) {
        if self.checked_at.elapsed() > CHECK_INTERVAL {
            self.checked_at = Instant::now();
            if std::mem::replace(&mut self.modules, loaded_modules()) != self.modules {
                self.symbolizer = new_symbolizer();
            }
        }
    }

    fn name(&self, address: u64) -> Option<String> {
        let found =
            self.symbolizer.symbolize_single(self.source.as_ref()?, Input::AbsAddr(address));
        Some(found.ok()?.into_sym()?.name.into())
    }
}
