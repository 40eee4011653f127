//! Finds separate debug files. A binary can name any path, so the search stays inside its
//! process's root, has its owner's rights and opens only regular files.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use object::Object;
use tracing::debug;

use super::sources::{DebugSources, build_id_path, has_build_id};
use crate::binary::CodeFile;
use crate::binary::elf::map_file;
use crate::system::credentials::act_as;
use crate::system::root::{Root, open_regular};

pub(super) const DEBUG_DIRECTORY: &str = "/usr/lib/debug";
/// Larger files are matched by build id only, as a checksum means reading all of them.
const MAX_CHECKSUMMED_BYTES: usize = 2 << 30;

/// Where distributions keep the debug files of what is at `path`.
pub(super) fn mirrored(path: &Path) -> PathBuf {
    Path::new(DEBUG_DIRECTORY).join(path.strip_prefix("/").unwrap_or(path))
}

pub fn find(file: &CodeFile, sources: &DebugSources) -> Option<File> {
    let (image, root) = (file.image()?, file.root()?);
    let elf = image.elf()?;
    let link = elf.gnu_debuglink().ok().flatten();
    let matches = |candidate: &File| {
        if !image.build_id.is_empty() {
            return has_build_id(candidate, &image.build_id);
        }
        let Some(bytes) = map_file(candidate) else { return false };
        bytes.len() <= MAX_CHECKSUMMED_BYTES
            && link.is_some_and(|(_, checksum)| checksum == crc32fast::hash(&bytes))
    };

    let by_id = build_id_path(&image.build_id).map(|it| Path::new(DEBUG_DIRECTORY).join(it));
    let mut paths = Vec::from_iter(by_id.clone());
    if let (Some((name, _)), Some(beside)) = (link, file.path.parent()) {
        let directories = [beside.to_owned(), beside.join(".debug"), mirrored(beside)];
        paths.extend(directories.map(|directory| directory.join(OsStr::from_bytes(name))));
    }
    paths.retain(|path| *path != file.path);

    // The host's packages may describe a container's binaries.
    let on_host = || Root::of_rprof()?.open(&by_id?).filter(matches);
    let search =
        || Ok(paths.iter().filter_map(|path| root.open(path)).find(matches).or_else(on_host));
    let by_name = || {
        let name = Path::new(OsStr::from_bytes(link?.0)).file_name()?;
        sources.directories.iter().filter_map(|it| open_regular(&it.join(name))).find(matches)
    };
    let found = act_as(root.owner.as_ref(), search).ok().flatten();
    let found = found.or_else(|| sources.at_hand(&image.build_id)).or_else(by_name);
    if found.is_none() {
        let tried = || Vec::from_iter(paths.iter().map(|it| it.display().to_string())).join(", ");
        match paths.is_empty() {
            true => {
                debug!("{} has no build id or link to find a debug file by", file.path.display())
            }
            false => debug!("{} has no matching debug file at {}", file.path.display(), tried()),
        }
    }
    found
}
