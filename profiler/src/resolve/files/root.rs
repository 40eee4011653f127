//! Opening paths as a profiled process sees them, without trusting what they lead to.

use std::fs::{self, File};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use rustix::fs::{AtFlags, FileType, Mode, OFlags, ResolveFlags, StatxFlags};

use crate::capture::snapshot::Status;
use crate::credentials::Credentials;
use crate::model::Pid;

/// Opens without touching the file, so a FIFO cannot block and a device sees nothing.
const LOCATE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

/// The root directory of a process, and the user that it runs as.
#[derive(Clone, Debug)]
pub struct Root {
    directory: Arc<OwnedFd>,
    pub owner: Option<Credentials>,
}

impl Root {
    pub fn of_rprof() -> Option<Self> {
        static OWN: LazyLock<Option<Arc<OwnedFd>>> =
            LazyLock::new(|| rustix::fs::open("/", LOCATE, Mode::empty()).ok().map(Arc::new));
        Some(Self { directory: OWN.clone()?, owner: None })
    }

    pub fn of(tid: Pid) -> Option<Self> {
        let directory =
            rustix::fs::open(format!("/proc/{tid}/root"), LOCATE, Mode::empty()).ok()?;
        let process = fs::metadata(format!("/proc/{tid}")).ok()?;
        // A process that has changed its user has root for the owner of its entries.
        let status = (process.uid() == 0).then(|| Status::of(tid)).flatten();
        let id = |field| status.as_ref()?.field(field)?.split_whitespace().nth(1)?.parse().ok();
        let (uid, gid) = (id("Uid").unwrap_or(process.uid()), id("Gid").unwrap_or(process.gid()));
        let owner = Credentials { uid, gid, groups: Vec::new() };
        // Most processes share rprof's root, and so can share its descriptor.
        let shared = Self::of_rprof().filter(|own| place(&own.directory) == place(&directory));
        let directory = shared.map_or_else(|| Arc::new(directory), |own| own.directory);
        Some(Self { directory, owner: Some(owner) })
    }

    /// A directory as a root of its own, which stays in reach after its mount namespace has gone.
    pub fn narrowed_to(self, path: &Path) -> Option<Self> {
        Some(Self { directory: self.locate(path)?.into(), ..self })
    }

    pub fn open(&self, path: &Path) -> Option<File> {
        read_located(self.locate(path)?)
    }

    /// Symbolic links and `..` cannot lead out of the root.
    fn locate(&self, path: &Path) -> Option<OwnedFd> {
        let inside = ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS;
        rustix::fs::openat2(&self.directory, path, LOCATE, Mode::empty(), inside).ok()
    }
}

pub fn open_regular(path: &Path) -> Option<File> {
    read_located(rustix::fs::open(path, LOCATE, Mode::empty()).ok()?)
}

/// A path that opens the same file again, whatever has become of its name.
pub fn descriptor_path(descriptor: &impl AsRawFd) -> PathBuf {
    format!("/proc/self/fd/{}", descriptor.as_raw_fd()).into()
}

fn read_located(located: OwnedFd) -> Option<File> {
    let kind = FileType::from_raw_mode(rustix::fs::fstat(&located).ok()?.st_mode);
    kind.is_file().then(|| File::open(descriptor_path(&located)).ok())?
}

fn place(directory: &OwnedFd) -> Option<(u64, u64)> {
    let wanted = StatxFlags::MNT_ID | StatxFlags::INO;
    let status = rustix::fs::statx(directory, "", AtFlags::EMPTY_PATH, wanted).ok()?;
    Some((status.stx_mnt_id, status.stx_ino))
}
