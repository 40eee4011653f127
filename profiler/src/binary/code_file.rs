//! A file of code that a process has mapped: its identity, and its contents when they are needed.

use std::fs::File;
use std::hash::BuildHasher;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use ring::digest::{Context, SHA256};
use rustc_hash::FxBuildHasher;

use super::elf::Image;
use super::held::Held;
use crate::model::Module;
use crate::system::root::Root;
use crate::text;

/// Identifies a [`CodeFile`]. Unlike the file's address in memory, a key is never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FileKey(u64);

/// A mapped ELF file. It is parsed only if a sample lands in it.
#[derive(Debug)]
pub struct CodeFile {
    pub key: FileKey,
    /// The path under which the first process mapped the file.
    pub path: PathBuf,
    opened: Option<Opened>,
    image: OnceLock<Option<Image>>,
    module: OnceLock<Module>,
}

#[derive(Debug)]
struct Opened {
    file: Held,
    root: Root,
    version: Version,
    /// A hash of the first page, if that holds a build id.
    header: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Version {
    inode: (u64, u64),
    bytes: u64,
    modified: (i64, i64),
}

impl Version {
    fn of(file: &File) -> Option<Self> {
        let meta = file.metadata().ok()?;
        let modified = (meta.mtime(), meta.mtime_nsec());
        Some(Self { inode: (meta.dev(), meta.ino()), bytes: meta.len(), modified })
    }
}

impl CodeFile {
    pub fn unreadable(path: &Path) -> Self {
        static NEXT_KEY: AtomicU64 = AtomicU64::new(0);
        Self {
            key: FileKey(NEXT_KEY.fetch_add(1, Ordering::Relaxed)),
            path: path.to_owned(),
            opened: None,
            image: OnceLock::new(),
            module: OnceLock::new(),
        }
    }

    /// A file that is gone, and of which enough is known to name its code from a debug file.
    pub fn known_only_as(module: Module) -> Self {
        let file = Self::unreadable(module.path.as_ref());
        Self { module: module.into(), ..file }
    }

    /// Returns `None` unless the file is ELF. JIT compilers map shared memory, which is a file too.
    pub fn if_elf(path: &Path, file: File, root: Root) -> Option<Self> {
        let mut magic = [0; 4];
        file.read_exact_at(&mut magic, 0).ok().filter(|()| magic == object::elf::ELFMAG)?;
        Self::of(path, file, root)
    }

    pub fn of(path: &Path, file: File, root: Root) -> Option<Self> {
        let version = Version::of(&file)?;
        let header = identifying_header(&file);
        Some(Self {
            opened: Some(Opened { file: Held::new(file), root, version, header }),
            ..Self::unreadable(path)
        })
    }

    /// Returns false once the file has been written in place: its bytes are no longer what ran.
    pub fn is_unchanged(&self) -> bool {
        self.opened.as_ref().is_some_and(|Opened { version, header, .. }| {
            let Some(file) = &self.file() else { return false };
            let Some(now) = Version::of(file) else { return false };
            // `touch` moves the time and nothing else.
            now == *version
                || (now.bytes == version.bytes
                    && header.is_some()
                    && identifying_header(file) == *header)
        })
    }

    /// Whether both are the same inode. If one could not be opened, their paths are compared.
    pub fn may_be(&self, other: &Self) -> bool {
        match (&self.opened, &other.opened) {
            (Some(mine), Some(theirs)) => mine.version.inode == theirs.version.inode,
            _ => self.path == other.path,
        }
    }

    pub fn bytes(&self) -> Option<u64> {
        self.opened.as_ref().map(|opened| opened.version.bytes)
    }

    pub fn file(&self) -> Option<Arc<File>> {
        let Opened { file, root, version, .. } = self.opened.as_ref()?;
        let is_same = |file: &File| Version::of(file).is_some_and(|it| it.inode == version.inode);
        file.file().or_else(|| root.open(&self.path).filter(is_same).map(Arc::new))
    }

    pub fn root(&self) -> Option<&Root> {
        self.opened.as_ref().map(|opened| &opened.root)
    }

    pub fn image(&self) -> Option<&Image> {
        self.image.get_or_init(|| Image::parse(&*self.file()?)).as_ref()
    }

    pub fn module(&self) -> Module {
        let describe = || {
            let build_id = self.image().map(|image| image.build_id.clone()).unwrap_or_default();
            let unidentified = self.file().filter(|_| build_id.is_empty());
            Module {
                language: String::new(),
                path: text::from_bytes(self.path.as_os_str().as_bytes()),
                build_id,
                content_hash: unidentified
                    .and_then(|it| head_and_tail_hash(&it))
                    .unwrap_or_default(),
                fingerprint: FxBuildHasher.hash_one(self.opened.as_ref().map(|it| it.version)),
                address_shift: self.image().and_then(Image::address_shift),
            }
        };
        self.module.get_or_init(describe).clone()
    }
}

/// OpenTelemetry's `htlhash`: half a SHA-256 of the first and last 4,096 bytes and the length.
fn head_and_tail_hash(file: &File) -> Option<Vec<u8>> {
    let length = file.metadata().ok()?.len();
    let (mut hash, mut part) = (Context::new(&SHA256), vec![0; length.min(4096) as usize]);
    for start in [0, length - part.len() as u64] {
        file.read_exact_at(&mut part, start).ok()?;
        hash.update(&part);
    }
    hash.update(&length.to_be_bytes());
    Some(hash.finish().as_ref()[..16].into())
}

fn identifying_header(file: &File) -> Option<u64> {
    // The type and owner of a build id's note.
    const NOTE: &[u8] = b"\x03\0\0\0GNU\0";
    let mut page = [0; 4096];
    file.read_at(&mut page, 0).ok()?;
    memchr::memmem::find(&page, NOTE).map(|_| FxBuildHasher.hash_one(page))
}
