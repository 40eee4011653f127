use blazesym::MaybeDefault;
use blazesym::symbolize::source::{Kernel, Source};
use blazesym::symbolize::{Input, Symbolizer};

use super::Function;
use crate::capture::machine;

/// Names from kallsyms, which covers modules and eBPF programs too.
pub struct KernelNames {
    symbolizer: Symbolizer,
    /// `None` if it hides their addresses.
    source: Option<Source<'static>>,
}

impl KernelNames {
    pub fn new(say: fn(&str)) -> Self {
        let kernel = Kernel { vmlinux: MaybeDefault::None, debug_syms: false, ..Kernel::default() };
        let source = machine::shows_kernel_addresses().then_some(Source::Kernel(kernel));
        if source.is_none() {
            say(
                "kernel frames read [kernel]: names need CAP_SYSLOG, and kernel.kptr_restrict below 2",
            );
        }
        Self { symbolizer: Symbolizer::builder().enable_auto_reload(false).build(), source }
    }

    pub fn name(&self, address: u64) -> Option<Function> {
        let found =
            self.symbolizer.symbolize_single(self.source.as_ref()?, Input::AbsAddr(address));
        Some(Function::named(found.ok()?.into_sym()?.name.into()))
    }
}
