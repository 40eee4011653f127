use blazesym::MaybeDefault;
use blazesym::symbolize::source::{Kernel, Source};
use blazesym::symbolize::{Input, Symbolizer};

use super::Function;

/// Names from kallsyms, which covers modules and eBPF programs too.
pub struct KernelNames {
    symbolizer: Symbolizer,
    source: Source<'static>,
}

impl Default for KernelNames {
    fn default() -> Self {
        Self {
            symbolizer: Symbolizer::builder().enable_auto_reload(false).build(),
            source: Source::Kernel(Kernel {
                vmlinux: MaybeDefault::None,
                debug_syms: false,
                ..Kernel::default()
            }),
        }
    }
}

impl KernelNames {
    pub fn name(&self, address: u64) -> Option<Function> {
        let found = self.symbolizer.symbolize_single(&self.source, Input::AbsAddr(address)).ok()?;
        Some(Function::named(found.into_sym()?.name.into()))
    }
}
