//! Finds separate debug files. A binary can name any path, so the search stays inside its
//! process's root, has its owner's rights and opens only regular files.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use object::Object;

use super::sources::{DebugSources, build_id_path, has_build_id};
use crate::credentials::act_as;
use crate::resolve::elf::{Elf, map_file};
use crate::resolve::files::{CodeFile, Root, open_regular};

const DEBUG_DIRECTORY: &str = "/usr/lib/debug";
/// Larger files are matched by build id only, as a checksum means reading all of them.
const MAX_CHECKSUMMED_BYTES: usize = 2 << 30;

pub fn find(file: &CodeFile, sources: &DebugSources) -> Option<File> {
    let (image, (_, root)) = (file.image()?, file.source()?);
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
        let mirrored = Path::new(DEBUG_DIRECTORY).join(beside.strip_prefix("/").unwrap_or(beside));
        let directories = [beside.to_owned(), beside.join(".debug"), mirrored];
        paths.extend(directories.map(|directory| directory.join(OsStr::from_bytes(name))));
    }
    paths.retain(|path| *path != file.path);

    let search = || Ok(paths.iter().filter_map(|path| root.open(path)).find(matches));
    // The host's packages may describe a container's binaries.
    let on_host = || Root::of_rprof()?.open(&by_id?).filter(matches);
    let by_name = || {
        let name = Path::new(OsStr::from_bytes(link?.0)).file_name()?;
        sources.directories.iter().filter_map(|it| open_regular(&it.join(name))).find(matches)
    };
    let found = act_as(root.owner.as_ref(), search).ok().flatten().or_else(on_host);
    found.or_else(|| sources.at_hand(&image.build_id)).or_else(by_name)
}

/// blazesym follows a file's links itself, as root and on the host. That is safe only if there
/// are none, or one into the system's debug directory, as `dwz` leaves in distribution packages.
pub fn has_only_safe_links(elf: &Elf) -> bool {
    let is_in_system_directory =
        |path: &Path| path.starts_with(DEBUG_DIRECTORY) && !path.iter().any(|part| part == "..");
    let alternate_is_safe = match elf.gnu_debugaltlink() {
        Ok(Some((path, _))) => is_in_system_directory(Path::new(OsStr::from_bytes(path))),
        other => other.is_ok(),
    };
    alternate_is_safe
        && [".gnu_debuglink", ".debug_sup"].iter().all(|name| elf.section_by_name(name).is_none())
}
