//! Stands in for the machine on which perf ran. It finds each mapped file by its build id, and takes
//! one that has none only if nothing suggests that it has changed.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use object::read::elf::ProgramHeader;
use object::{LittleEndian as LE, Object, ObjectSection, elf};
use rustc_hash::FxHashMap;

use super::header::Header;
use super::kernel::RecordedKernel;
use crate::binary::elf::{map_file, parse_elf};
use crate::binary::symbols::{DebugSources, in_perfs_cache};
use crate::capture::CodeMapping;
use crate::capture::marks::hello_in;
use crate::model::{Module, Nanos, Pid, Profile};
use crate::resolve::host::{Host, KernelNames, Live, Witness};
use crate::system::credentials::Credentials;
use crate::system::root::{Root, open_regular};
use crate::text;

const NAMED_IN_NOTICE: usize = 3;

/// What the file system says of the recording itself.
#[derive(Clone, Copy, Debug, Default)]
pub struct Origin {
    /// When it was last written, in seconds and nanoseconds.
    ended: Option<(i64, i64)>,
    /// Its user and group.
    owner: Option<(u32, u32)>,
}

impl Origin {
    pub fn of(file: &Metadata) -> Self {
        let ended = file.is_file().then(|| (file.mtime(), file.mtime_nsec()));
        Self { ended, owner: Some((file.uid(), file.gid())) }
    }
}

pub struct RecordedMapping<'a> {
    pub path: &'a [u8],
    pub range: Range<u64>,
    pub offset: u64,
    pub inode: Option<u64>,
    pub build_id: Option<&'a [u8]>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Identity {
    path: Vec<u8>,
    inode: Option<u64>,
    build_id: Option<Vec<u8>>,
}

#[derive(Default)]
struct Seen {
    /// The resolver tells files apart by inode, which not every record has. It is given a place in
    /// this list instead, counted from 1.
    files: Vec<Identity>,
    numbers: FxHashMap<Identity, u64>,
    missing: BTreeSet<String>,
}

pub struct RecordedFiles {
    build_ids: FxHashMap<Vec<u8>, Option<Vec<u8>>>,
    origin: Origin,
    sources: DebugSources,
    seen: Mutex<Seen>,
    pub kernel: RecordedKernel,
}

impl std::fmt::Debug for RecordedFiles {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("the files of a perf.data")
    }
}

/// Whether the file has this build id and its code, which a debug file has not.
fn is_program(file: &File, build_id: &[u8]) -> bool {
    let check = || {
        let bytes = map_file(file)?;
        let elf = parse_elf(&bytes)?;
        // perf pads a short id with zeros, or cuts a long one to 20 bytes.
        let own = elf.build_id().ok()??;
        let (shared, padding) = build_id.split_at(own.len().min(build_id.len()));
        let lacks_code = elf.section_by_name(".text").is_some_and(|it| it.file_range().is_none());
        Some(own.starts_with(shared) && padding.iter().all(|&it| it == 0) && !lacks_code)
    };
    check().unwrap_or(false)
}

impl RecordedFiles {
    pub fn new(header: &Header, origin: Origin, sources: DebugSources) -> Self {
        let kernel = RecordedKernel::new(header, sources.clone());
        Self {
            build_ids: header.build_ids.clone(),
            origin,
            sources,
            seen: Mutex::default(),
            kernel,
        }
    }

    fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn listed_id(&self, path: &[u8]) -> Option<&[u8]> {
        self.build_ids.get(path)?.as_deref()
    }

    /// The mapping as the resolver takes it, or `None` if it is of no use there.
    pub fn number(&self, recorded: &RecordedMapping) -> Option<CodeMapping> {
        let RecordedMapping { path, ref range, offset, inode, build_id } = *recorded;
        let is_file =
            path.starts_with(b"/") && !path.starts_with(b"//") && !path.starts_with(b"/memfd:");
        let number = || {
            let build_id =
                build_id.filter(|it| !it.is_empty()).or(self.listed_id(path)).map(Vec::from);
            let Seen { files, numbers, .. } = &mut *self.seen();
            *numbers.entry(Identity { path: path.into(), inode, build_id }).or_insert_with_key(
                |it| {
                    files.push(it.clone());
                    files.len() as u64
                },
            )
        };
        let mapping = CodeMapping {
            start: range.start,
            end: range.end,
            file_offset: offset,
            device: 0,
            inode: if is_file { number() } else { 0 },
            path: OsStr::from_bytes(path).into(),
        };
        let is_sound = !range.is_empty() && offset.checked_add(range.end).is_some();
        (is_sound && hello_in(&mapping).is_none()).then_some(mapping)
    }

    fn identity(&self, mapping: &CodeMapping) -> Option<Identity> {
        self.seen().files.get((mapping.inode as usize).checked_sub(1)?).cloned()
    }

    fn find(&self, identity: &Identity, path: &Path) -> Option<File> {
        let Some(id) = &identity.build_id else {
            let is_unchanged = |it: Metadata| {
                identity.inode.is_none_or(|inode| inode == it.ino())
                    && self.origin.ended.is_none_or(|end| (it.mtime(), it.mtime_nsec()) <= end)
            };
            return open_regular(path).filter(|it| it.metadata().is_ok_and(is_unchanged));
        };
        let checked = |file: Option<File>| file.filter(|it| is_program(it, id));
        checked(open_regular(path))
            .or_else(|| checked(in_perfs_cache(id, "elf")))
            .or_else(|| checked(self.sources.at_hand(id)))
    }

    /// Says which of the files that have samples were not found.
    pub fn notices(&self, profile: &Profile) -> Vec<String> {
        let seen = self.seen();
        let paths =
            profile.modules.iter().map(|(_, it)| &*it.path).filter(|&it| seen.missing.contains(it));
        let paths = BTreeSet::from_iter(paths);
        let mut names = Vec::from_iter(
            paths.iter().take(NAMED_IN_NOTICE).map(|it| text::printable(it).into_owned()),
        );
        names.extend(
            (paths.len() > names.len()).then(|| format!("{} more", paths.len() - NAMED_IN_NOTICE)),
        );
        let cure = match seen.files.iter().any(|it| it.build_id.is_some()) {
            true => "--debug-dir finds a copy by its build id",
            false => "`perf record --buildid-mmap` keeps the build ids by which to find a copy",
        };
        let missing = format!(
            "code that is gone or has changed since was not unwound or named: {}; {cure}",
            names.join(", ")
        );
        (!names.is_empty()).then_some(missing).into_iter().chain(self.kernel.notice()).collect()
    }
}

impl Host for RecordedFiles {
    fn now(&self) -> Nanos {
        Nanos(0)
    }

    fn has_processes(&self) -> bool {
        false
    }

    fn mapped_file(&self, mapping: &CodeMapping, path: &Path, _: Witness) -> Option<(File, Root)> {
        let found = self.find(&self.identity(mapping)?, path);
        if found.is_none() {
            self.seen().missing.insert(text::from_bytes(path.as_os_str().as_bytes()));
        }
        found.zip(Root::of_rprof())
    }

    fn missing_file(&self, mapping: &CodeMapping, path: &Path) -> Option<Module> {
        let build_id = self.identity(mapping)?.build_id?;
        // A debug file has lost its offsets, but the mapping began at the first page of its code.
        let address_shift = self.sources.at_hand(&build_id).and_then(|file| {
            let bytes = map_file(&file)?;
            let is_code = |it: &&elf::ProgramHeader64<LE>| {
                it.p_type(LE) == elf::PT_LOAD && it.p_flags(LE) & elf::PF_X != 0
            };
            let start = parse_elf(&bytes)?.elf_program_headers().iter().find(is_code)?.p_vaddr(LE);
            Some((start & !0xfff).wrapping_sub(mapping.file_offset))
        });
        Some(Module {
            build_id,
            address_shift,
            ..Module::named(&text::from_bytes(path.as_os_str().as_bytes()))
        })
    }

    fn vdso(&self) -> Option<File> {
        let Some(id) = self.listed_id(b"[vdso]") else {
            return Live.vdso().filter(|_| self.kernel.has_this_release());
        };
        Live.vdso().filter(|it| is_program(it, id)).or_else(|| in_perfs_cache(id, "vdso"))
    }

    fn temporary_directory(&self, _: Pid) -> Option<Root> {
        let mut root = Root::of_rprof()?.narrowed_to("/tmp".as_ref())?;
        let own = || (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
        let (uid, gid) = self.origin.owner.filter(|_| own().0 == 0).unwrap_or_else(own);
        root.owner = Some(Credentials { uid, gid, groups: Vec::new() });
        Some(root)
    }

    fn kernel_names(&self) -> Option<Box<dyn KernelNames>> {
        Some(self.kernel.names())
    }
}
