//! The names of a kernel's code, from kallsyms or from its vmlinux.

use std::fs::File;
use std::io::{BufRead, BufReader};

use object::{Object, ObjectSymbol, SymbolKind};

use crate::binary::elf::{map_file, parse_elf};

/// The symbols after which there is no code.
const ENDS: [&str; 2] = ["_etext", "_einittext"];

#[derive(Default)]
pub struct KernelSymbols {
    /// Lines as kallsyms has them after the type: a name, and after a tab its module in brackets.
    text: String,
    /// Each address of code, with where its line starts. They are sorted.
    starts: Vec<(u64, usize)>,
}

impl KernelSymbols {
    pub fn running() -> Option<Self> {
        Self::listed(File::open("/proc/kallsyms").ok()?)
    }

    /// Reads a file in the form of kallsyms.
    pub fn listed(file: File) -> Option<Self> {
        let (mut lines, mut line) = (BufReader::with_capacity(1 << 16, file), String::new());
        let mut all = Self::default();
        while lines.read_line(&mut line).ok()? > 0 {
            all.add_line(&line);
            line.clear();
        }
        Some(all.sorted())
    }

    fn add_line(&mut self, line: &str) -> Option<()> {
        let (address, rest) = line.split_once(' ')?;
        let name = rest.strip_prefix(['t', 'T', 'w', 'W'])?.strip_prefix(' ')?;
        self.add(u64::from_str_radix(address, 16).ok().filter(|&it| it != 0)?, name.trim_end());
        Some(())
    }

    pub fn of_vmlinux(file: &File) -> Option<Self> {
        let (bytes, mut all) = (map_file(file)?, Self::default());
        for symbol in parse_elf(&bytes)?.symbols() {
            let Ok(name) = symbol.name() else { continue };
            if symbol.kind() == SymbolKind::Text || ["_text", "_stext", "_etext"].contains(&name) {
                all.add(symbol.address(), name);
            }
        }
        Some(all.sorted())
    }

    fn add(&mut self, address: u64, name: &str) {
        self.starts.push((address, self.text.len()));
        self.text.extend([name, "\n"]);
    }

    fn sorted(mut self) -> Self {
        self.starts.sort_unstable();
        self
    }

    fn line(&self, start: usize) -> (&str, Option<&str>) {
        let line = self.text[start..].lines().next().unwrap_or_default();
        line.split_once('\t')
            .map_or((line, None), |(name, module)| (name, Some(module.trim_matches(['[', ']']))))
    }

    pub fn address_of(&self, name: &str) -> Option<u64> {
        self.starts.iter().find(|it| self.line(it.1) == (name, None)).map(|it| it.0)
    }

    /// The start, name and module of the code at an address. Of several names, the last is the one
    /// that perf shows.
    pub fn before(&self, address: u64) -> Option<(u64, &str, Option<&str>)> {
        let (start, line) =
            self.starts[self.starts.partition_point(|it| it.0 <= address).checked_sub(1)?];
        let (name, module) = self.line(line);
        (!ENDS.contains(&name)).then_some((start, name, module))
    }
}
