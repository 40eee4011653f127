//! Inlined functions from split DWARF, which blazesym does not follow.
//!
//! Under `-gsplit-dwarf` or Rust's `split-debuginfo`, a program keeps only its line tables and a
//! skeleton of each unit. The rest is in a `.dwo` file for each unit, or in one `.dwp` package.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::fmt;
use std::fs::File;
use std::ops::Deref;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use addr2line::{Context, LookupContinuation, LookupResult, SplitDwarfLoad};
use gimli::{Dwarf, DwarfPackage, EndianReader, LittleEndian, SectionId};
use object::{CompressionFormat, Object, ObjectSection};
use tracing::debug;

use super::debug_file::mirrored;
use super::split_functions::Level;
use super::{DebugSources, elf_limits};
use crate::binary::CodeFile;
use crate::binary::elf::{map_file, parse_elf, unpacked};
use crate::system::credentials::act_as;
use crate::system::root::{Root, open_regular};

/// A mapped file, or a section that has been unpacked.
#[derive(Clone)]
struct Bytes(Arc<dyn Deref<Target = [u8]> + Send + Sync>);

impl Deref for Bytes {
    type Target = [u8];
    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Debug for Bytes {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} bytes", self.len())
    }
}

#[expect(unsafe_code, reason = "gimli keeps pointers into what it shares")]
// SAFETY: a mapping and a vector that is never changed both stay where they are.
unsafe impl gimli::StableDeref for Bytes {}
#[expect(unsafe_code, reason = "gimli keeps pointers into what it shares")]
// SAFETY: a clone shares the same bytes.
unsafe impl gimli::CloneStableDeref for Bytes {}

type Reader = EndianReader<LittleEndian, Bytes>;

fn reader(bytes: impl Deref<Target = [u8]> + Send + Sync + 'static) -> Reader {
    Reader::new(Bytes(Arc::new(bytes)), LittleEndian)
}

/// Gives the sections of a file by name. One that is absent or damaged is empty.
fn sections_of(file: &File) -> Option<impl Fn(Option<&str>) -> gimli::Result<Reader> + use<>> {
    let whole = reader(map_file(file)?);
    Some(move |name: Option<&str>| {
        let read = || {
            let elf = parse_elf(whole.bytes()).filter(|_| name.is_some())?;
            // GCC gives each unit of types a section of its own, and they all have one name.
            let sections = Vec::from_iter(elf.sections().filter(|it| it.name().ok() == name));
            if let [only] = &sections[..]
                && let stored = only.compressed_file_range().ok()?
                && stored.format == CompressionFormat::None
            {
                let (start, length) = (stored.offset as usize, only.data().ok()?.len());
                return (length > 0).then(|| whole.range(start..start + length));
            }
            let parts: Vec<_> = sections.iter().map(unpacked).collect::<Option<_>>()?;
            Some(reader(parts.concat()))
        };
        Ok(read().unwrap_or_else(|| whole.range(0..0)))
    })
}

pub struct SplitDwarf {
    context: Context<Reader>,
    parts: Parts,
}

impl SplitDwarf {
    /// `None` unless `dwarf`, which is `program` or its debug file, has split units.
    pub fn open(program: &CodeFile, dwarf: &File, sources: &DebugSources) -> Option<Self> {
        let section = sections_of(dwarf)?;
        // Every split unit has its addresses there, and this spares most files the next step.
        section(Some(".debug_addr")).ok().filter(|it| !it.is_empty())?;
        let [info, abbreviations] =
            [SectionId::DebugInfo, SectionId::DebugAbbrev].map(|it| section(Some(it.name())).ok());
        let (info, abbreviations) = (info?, abbreviations?);
        has_skeleton(&info.clone().into(), &abbreviations.clone().into()).then_some(())?;

        let load = |id| match id {
            SectionId::DebugInfo => Ok(info.clone()),
            SectionId::DebugAbbrev => Ok(abbreviations.clone()),
            _ => section(Some(id.name())),
        };
        let context = Context::from_dwarf(Dwarf::load(load).ok()?).ok()?;
        let mut parts = Parts {
            root: program.root()?.clone(),
            program: program.path.clone(),
            directories: sources.directories.clone(),
            packages: Vec::new(),
            has_package_file: false,
            missing: None,
        };
        parts.open_packages();
        Some(Self { context, parts })
    }

    /// The name of a unit's file that was wanted and not found.
    pub fn missing(&self) -> Option<&Path> {
        self.parts.missing.as_deref()
    }

    /// The function at `address` and those inlined into it, outermost first. Without its unit's file
    /// there is only a line, of a function that has no name here.
    pub fn levels(&mut self, address: u64) -> Vec<Level<'static>> {
        let mut lookup = self.context.find_frames(address);
        let frames = loop {
            match lookup {
                LookupResult::Output(frames) => break frames,
                LookupResult::Load { load, continuation } => {
                    lookup = continuation.resume(self.parts.find(&load).map(Arc::new));
                }
            }
        };
        let Ok(mut frames) = frames else { return Vec::new() };
        let level = |frame: addr2line::Frame<Reader>| {
            let (name, place) = (frame.function.map(|it| it.name), frame.location);
            Level {
                name: name.map_or(Cow::default(), |it| crate::text::from_bytes(it.bytes()).into()),
                file: place.as_ref().and_then(|it| it.file).map(PathBuf::from),
                line: place.as_ref().and_then(|it| it.line).unwrap_or(0),
                column: place.and_then(|it| it.column).unwrap_or(0),
            }
        };
        let mut levels = Vec::from_iter(std::iter::from_fn(|| frames.next().ok()?).map(level));
        levels.reverse();
        levels
    }
}

fn has_skeleton(
    info: &gimli::DebugInfo<Reader>,
    abbreviations: &gimli::DebugAbbrev<Reader>,
) -> bool {
    let mut headers = info.units();
    std::iter::from_fn(|| headers.next().ok()?).any(|header| {
        // Before DWARF 5 a skeleton is a usual unit with an attribute of GNU's.
        let has_id = || {
            let abbreviations = header.abbreviations(abbreviations).ok()?;
            let root = header.entry(&abbreviations, header.root_offset()).ok()?;
            root.attr_value(gimli::DW_AT_GNU_dwo_id)
        };
        matches!(header.type_(), gimli::UnitType::Skeleton(_))
            || header.version() < 5 && has_id().is_some()
    })
}

/// Finds the files that hold the rest of the units. A program can name any path, so the search stays
/// inside its process's root and has its owner's rights.
struct Parts {
    root: Root,
    program: PathBuf,
    /// The user gave these with `--debug-dir`.
    directories: Vec<PathBuf>,
    packages: Vec<DwarfPackage<Reader>>,
    has_package_file: bool,
    missing: Option<PathBuf>,
}

impl Parts {
    /// The files at `paths` in the process's root, and those called `name` in the user's directories.
    fn open(&self, paths: &[PathBuf], name: &OsStr) -> impl Iterator<Item = File> + use<> {
        let inside = || Ok(Vec::from_iter(paths.iter().filter_map(|it| self.root.open(it))));
        let mut files = act_as(self.root.owner.as_ref(), inside).unwrap_or_default();
        files.extend(self.directories.iter().filter_map(|it| open_regular(&it.join(name))));
        files.into_iter().filter(elf_limits::may_unpack_dwarf)
    }

    fn open_packages(&mut self) {
        let beside = self.program.with_added_extension("dwp");
        let files =
            self.open(&[beside.clone(), mirrored(&beside)], beside.file_name().unwrap_or_default());
        let load = |file: File| {
            let section = sections_of(&file)?;
            DwarfPackage::load(|id| section(id.dwo_name()), section(None).ok()?).ok()
        };
        self.packages = files.inspect(|_| self.has_package_file = true).filter_map(load).collect();
    }

    /// Only a unit with the skeleton's id is taken, so a file of another build names nothing.
    fn find(&mut self, wanted: &SplitDwarfLoad<Reader>) -> Option<Dwarf<Reader>> {
        let in_package = |it: &DwarfPackage<_>| it.find_cu(wanted.dwo_id, &wanted.parent).ok()?;
        if let Some(unit) = self.packages.iter().find_map(in_package) {
            return Some(unit);
        }
        let [directory, path] = [&wanted.comp_dir, &wanted.path]
            .map(|it| Path::new(OsStr::from_bytes(it.as_ref().map_or(&[], Reader::bytes))));
        let (as_built, name) = (directory.join(path), path.file_name().unwrap_or_default());
        let load = |file: File| {
            let section = sections_of(&file)?;
            let mut dwarf = Dwarf::load(|id: SectionId| section(id.dwo_name())).ok()?;
            dwarf.make_dwo(&wanted.parent);
            // Units of types may come first, and addr2line takes the first that it is given.
            let mut headers = dwarf.units();
            let has_id = |it: &gimli::UnitHeader<_>| {
                dwarf.unit(it.clone()).is_ok_and(|it| it.dwo_id == Some(wanted.dwo_id))
            };
            let start = std::iter::from_fn(|| headers.next().ok()?).find(has_id)?.offset().0;
            dwarf.debug_info = gimli::Section::reader(&dwarf.debug_info).range_from(start..).into();
            Some(dwarf)
        };
        let found =
            self.open(&[as_built.clone(), self.program.with_file_name(name)], name).find_map(load);
        if found.is_none() {
            if self.has_package_file {
                debug!(
                    "the .dwp of {} is damaged, or lacks {}",
                    self.program.display(),
                    name.display()
                );
            }
            debug!(
                "{} has no matching split DWARF at {}",
                self.program.display(),
                as_built.display()
            );
            self.missing.get_or_insert(as_built);
        }
        found
    }
}
