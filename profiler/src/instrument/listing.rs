//! What `rprof probes` lists.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

use super::diagnosis::explain;
use super::loader_paths::Surroundings;
use super::pattern::Glob;
use super::plan::{self, ProbeSpec};
use super::symbols::Symbols;
use super::{FunctionPattern, usdt};
use crate::binary::CodeFile;
use crate::capture::snapshot;
use crate::ctl::{Error, ErrorKind};
use crate::model::Pid;
use crate::resolve::files::Files;
use crate::resolve::host::{Live, Witness};
use crate::system::root::Root;

/// With more matches than this, the functions are listed without reading their code.
const MAX_EXAMINED: usize = 1000;

pub struct Listed {
    pub name: String,
    pub kind: &'static str,
    pub module: String,
    pub address: u64,
    pub symbol: Option<String>,
    /// Whether the kernel emulates its probed instruction, or why it cannot be probed.
    pub entry: Option<Result<bool, &'static str>>,
    pub arguments: Option<usize>,
}

/// Opens the file to list. A name without a slash is also looked for among programs and libraries.
pub fn file_at(path: &Path) -> Result<Arc<CodeFile>, Error> {
    let refuse = |cause: &dyn std::fmt::Display| {
        Error::new(ErrorKind::NotSupported, format!("cannot read {}: {cause}", path.display()))
    };
    let file = match std::fs::metadata(path) {
        Ok(meta) if !meta.is_file() => return Err(refuse(&"it is not a regular file")),
        Ok(_) => File::open(path).map_err(|cause| refuse(&cause))?,
        Err(cause) => {
            let own = Surroundings::of(Pid(std::process::id()));
            let found = own.and_then(|it| it.program(path).or_else(|| it.library(path, None)));
            return found.map(Arc::new).ok_or_else(|| refuse(&cause));
        }
    };
    let code =
        Root::of_rprof().and_then(|root| CodeFile::if_elf(&path.canonicalize().ok()?, file, root));
    let is_readable = |code: &CodeFile| code.image().is_some_and(|image| image.elf().is_some());
    code.filter(is_readable)
        .map(Arc::new)
        .ok_or_else(|| refuse(&"it is not a whole 64-bit ELF file"))
}

pub fn files_of_process(pid: Pid) -> Result<Vec<Arc<CodeFile>>, Error> {
    let process = snapshot::process(pid).map_err(|cause| {
        let cause = match cause.kind() {
            io::ErrorKind::NotFound => "no such process".into(),
            _ => format!("{cause}; try sudo"),
        };
        Error::new(ErrorKind::NotSupported, format!("cannot read pid {pid}: {cause}"))
    })?;
    let witness = Witness::of(&process);
    let (mut files, mut seen) = (Files::new(Arc::new(Live)), rustc_hash::FxHashSet::default());
    let of_files = process.mappings.iter().filter(|mapping| mapping.inode != 0);
    Ok(of_files
        .filter_map(|it| files.behind(it, witness))
        .filter(|it| seen.insert(it.key))
        .collect())
}

/// Functions and USDT probes, by file and then by name. It is an error if there are none.
pub fn list(files: &[Arc<CodeFile>], glob: &str) -> Result<Vec<Listed>, Error> {
    let pattern: FunctionPattern =
        glob.parse().map_err(|it: String| Error::new(ErrorKind::BadCommand, it))?;
    let (spec, glob, mut all) = (ProbeSpec::Count(pattern.clone()), Glob::new(glob), Vec::new());
    for (file, symbols) in files.iter().filter_map(|file| Some((file, Symbols::of(file)?))) {
        let (module, mut rows) = (file.module().path, Vec::new());
        let mut add = |name, kind, address, (symbol, entry, arguments)| {
            rows.push(Listed {
                name,
                kind,
                module: module.clone(),
                address,
                symbol,
                entry,
                arguments,
            });
        };
        let plan = plan::plan(&spec, &symbols, pattern.is_for(&file.path), MAX_EXAMINED);
        for function in symbols.matching(&pattern).into_iter().filter(|_| plan.matches > 0) {
            let refusal = plan.refused.iter().find(|(name, _)| *name == function.name);
            let planned = plan.planned.iter().find(|it| it.address == function.addresses.start);
            let entry = planned
                .map(|it| Ok(it.points[0].place.is_emulated))
                .or(refusal.map(|it| Err(it.1)));
            let kind = if function.is_indirect { "ifunc" } else { "function" };
            add(
                function.name,
                kind,
                function.addresses.start,
                (Some(function.symbol), entry, None),
            );
        }
        for note in usdt::notes(symbols.image) {
            if glob.matches(&note.full_name()) || glob.matches(&note.name) {
                let arguments = Some(note.arguments.split_whitespace().count());
                add(note.full_name(), "usdt", note.address, (None, Some(Ok(true)), arguments));
            }
        }
        rows.sort_by(|a, b| (a.kind != "usdt", &a.name).cmp(&(b.kind != "usdt", &b.name)));
        all.append(&mut rows);
    }
    let searched = Vec::from_iter(files.iter().filter(|it| pattern.is_for(&it.path)).cloned());
    if all.is_empty() {
        Err(explain(&spec, &format!("list `{pattern}`"), &searched))
    } else {
        Ok(all)
    }
}
