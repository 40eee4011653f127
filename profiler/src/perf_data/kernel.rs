//! Names the code of the kernel that perf ran on, which is loaded at another address at each boot.

use std::collections::BTreeMap;
use std::fs;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::files::RecordedMapping;
use super::header::Header;
use crate::binary::symbols::{DebugSources, KernelSymbols, in_perfs_cache};
use crate::resolve::host::KernelNames;
use crate::text;

/// The name of the kernel's mapping ends in that of a symbol, whose address is its offset.
const KERNEL: &[u8] = b"[kernel.kallsyms]";

#[derive(Default)]
struct Layout {
    build_id: Option<Vec<u8>>,
    /// A symbol, and the address that it had.
    landmark: Option<(String, u64)>,
    /// By their starts, the ends and names of modules and of generated code such as eBPF programs.
    modules: BTreeMap<u64, (u64, String)>,
    generated: BTreeMap<u64, (u64, String)>,
    lacks_names: bool,
}

pub struct RecordedKernel {
    layout: Arc<Mutex<Layout>>,
    release: Option<String>,
    sources: DebugSources,
}

fn locked(layout: &Mutex<Layout>) -> MutexGuard<'_, Layout> {
    layout.lock().unwrap_or_else(PoisonError::into_inner)
}

impl RecordedKernel {
    pub fn new(header: &Header, sources: DebugSources) -> Self {
        let layout = Layout {
            build_id: header.build_ids.get(KERNEL).cloned().flatten(),
            ..Layout::default()
        };
        Self { layout: Arc::new(layout.into()), release: header.kernel_release.clone(), sources }
    }

    /// A file that is cut short does not say, and is most likely read where it was made.
    pub fn has_this_release(&self) -> bool {
        self.release
            .as_ref()
            .is_none_or(|it| it.as_bytes() == rustix::system::uname().release().to_bytes())
    }

    pub fn add_mapping(&self, mapping: &RecordedMapping) {
        let mut layout = locked(&self.layout);
        if let Some(symbol) = mapping.path.strip_prefix(KERNEL) {
            layout.landmark = Some((text::from_bytes(symbol), mapping.offset));
            layout.build_id = mapping.build_id.map(Vec::from).or(layout.build_id.take());
        } else {
            let file =
                text::from_bytes(mapping.path.rsplit(|&it| it == b'/').next().unwrap_or_default());
            let name = file.trim_matches(['[', ']']).split('.').next().unwrap_or_default();
            layout.modules.insert(mapping.range.start, (mapping.range.end, name.replace('-', "_")));
        }
    }

    pub fn add_symbol(&self, start: u64, length: u64, name: &[u8]) {
        locked(&self.layout)
            .generated
            .insert(start, (start.saturating_add(length), text::from_bytes(name)));
    }

    pub fn notice(&self) -> Option<String> {
        let notice = "kernel frames have no names: those come from the same kernel while it runs and shows its \
                      addresses, from perf's cache in ~/.debug, or from its vmlinux in --debug-dir";
        locked(&self.layout).lacks_names.then(|| notice.into())
    }

    pub fn names(&self) -> Box<dyn KernelNames> {
        let (build_id, landmark) = {
            let layout = locked(&self.layout);
            (layout.build_id.clone(), layout.landmark.clone())
        };
        let find = |(name, address): (String, u64)| {
            let placed = |symbols: KernelSymbols| {
                Some((symbols.address_of(&name)?.wrapping_sub(address), symbols))
            };
            let running = || placed(KernelSymbols::running()?);
            let Some(id) = &build_id else {
                // With no id to go by, only the same address shows that it is the same kernel.
                return running().filter(|(shift, _)| *shift == 0 && self.has_this_release());
            };
            let notes = fs::read("/sys/kernel/notes").unwrap_or_default();
            memchr::memmem::find(&notes, id)
                .and_then(|_| running())
                .or_else(|| placed(KernelSymbols::listed(in_perfs_cache(id, "kallsyms")?)?))
                .or_else(|| placed(KernelSymbols::of_vmlinux(&self.sources.at_hand(id)?)?))
        };
        let found = landmark.filter(|it| it.1 != 0).and_then(find);
        locked(&self.layout).lacks_names = found.is_none();
        let (shift, symbols) = found.unwrap_or_default();
        Box::new(Names { layout: Arc::clone(&self.layout), shift, symbols })
    }
}

struct Names {
    layout: Arc<Mutex<Layout>>,
    /// How far above the recorded addresses the symbols are.
    shift: u64,
    symbols: KernelSymbols,
}

fn around(ranges: &BTreeMap<u64, (u64, String)>, address: u64) -> Option<(u64, &str)> {
    let (start, (end, name)) = ranges.range(..=address).next_back()?;
    (address < *end).then_some((*start, name))
}

impl KernelNames for Names {
    fn name(&self, address: u64) -> Option<String> {
        let layout = locked(&self.layout);
        if let Some((_, name)) = around(&layout.generated, address) {
            return Some(name.into());
        } else if let Some((module_start, module)) = around(&layout.modules, address) {
            // Modules move apart from the kernel, so their symbols hold only if this one has not.
            let is_in_place = self
                .symbols
                .before(module_start)
                .is_some_and(|it| (it.0, it.2) == (module_start, Some(module)));
            let found =
                self.symbols.before(address).filter(|it| is_in_place && it.2 == Some(module));
            return Some(found.map_or_else(|| format!("[{module}]"), |it| it.1.into()));
        }
        let (_, name, module) = self.symbols.before(address.wrapping_add(self.shift))?;
        module.is_none().then(|| name.into())
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Seek, Write};

    use super::*;

    #[test]
    fn symbols_of_another_boot_name_the_kernel_and_no_module_that_has_moved() {
        let mut list = tempfile::tempfile().unwrap();
        let lines = "a000 T _text\na100 t read\na200 D data\na300 T _etext\n\
                     c000 t first\t[still]\nc040 t second\t[still]\nd000 t third\t[moved]\n";
        list.write_all(lines.as_bytes()).and_then(|()| list.rewind()).unwrap();
        let symbols = KernelSymbols::listed(list).unwrap();
        let modules =
            [(0xc000, (0xc800, "still".into())), (0xd020, (0xd800, "moved".into()))].into();
        let layout = Arc::new(Layout { modules, ..Layout::default() }.into());
        let names = Names { layout, shift: symbols.address_of("_text").unwrap() - 0x5000, symbols };
        let found = [0x5108, 0x5208, 0x5308, 0xc048, 0xd048, 0x8000].map(|it| names.name(it));
        assert_eq!(
            found.each_ref().map(Option::as_deref),
            [Some("read"), Some("read"), None, Some("second"), Some("[moved]"), None]
        );
    }
}
