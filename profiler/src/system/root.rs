//! Opening paths as a profiled process sees them, without trusting what they lead to.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Arc, LazyLock, Mutex, PoisonError, Weak};

use rustix::fs::{AtFlags, FileType, Mode, OFlags, ResolveFlags, StatxFlags};

use super::credentials::Credentials;
use super::descriptors::descriptor_path;
use super::status::Status;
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
            LazyLock::new(|| rustix::fs::open("/", LOCATE, Mode::empty()).ok().map(shared));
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
        Some(Self { directory: shared(directory), owner: Some(owner) })
    }

    /// Makes a directory a root of its own, which stays in reach once its mount namespace is gone.
    pub fn narrowed_to(self, path: &Path) -> Option<Self> {
        Some(Self { directory: shared(self.locate(path)?), ..self })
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

/// Whoever holds a lease on the file could make a blocking open wait for 45 seconds.
fn read_located(located: OwnedFd) -> Option<File> {
    let kind = FileType::from_raw_mode(rustix::fs::fstat(&located).ok()?.st_mode);
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let open = || rustix::fs::open(descriptor_path(&located), flags, Mode::empty()).ok();
    kind.is_file().then(open)?.map(File::from)
}

/// The processes of a machine or a container have one root, and so need one descriptor.
fn shared(directory: OwnedFd) -> Arc<OwnedFd> {
    type Places = BTreeMap<[u64; 3], Weak<OwnedFd>>;
    static OPEN: Mutex<Places> = Mutex::new(BTreeMap::new());
    let Some(place) = place(&directory) else { return directory.into() };
    let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
    open.get(&place).and_then(Weak::upgrade).unwrap_or_else(|| {
        let directory = Arc::new(directory);
        open.retain(|_, it| it.strong_count() > 0);
        open.insert(place, Arc::downgrade(&directory));
        directory
    })
}

/// Identifies a directory. The subvolumes of a btrfs mount differ only in their device.
fn place(directory: &OwnedFd) -> Option<[u64; 3]> {
    let wanted = StatxFlags::MNT_ID | StatxFlags::INO;
    let status = rustix::fs::statx(directory, "", AtFlags::EMPTY_PATH, wanted).ok()?;
    let device = rustix::fs::makedev(status.stx_dev_major, status.stx_dev_minor);
    Some([status.stx_mnt_id, device, status.stx_ino])
}
