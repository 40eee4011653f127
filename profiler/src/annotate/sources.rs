//! Finds and reads a source file.

use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use super::Search;
use crate::binary::symbols::Artifact;
use crate::system::descriptors::descriptor_path;
use crate::system::root::open_regular;
use crate::text;

const MOST_BYTES: u64 = 32 << 20;
const ENDINGS: &str = "c h cc cpp cxx c++ hh hpp hxx h++ ipp tcc tpp inl inc def cu cuh m mm y l \
    s asm rs go zig d f f90 f95 adb ads pas nim swift hs ml py pyx pxd pxi java kt scala groovy clj \
    cs js mjs cjs jsx ts tsx rb ru rake erb php phtml pl pm t psgi xs lua jl ex erl";

pub struct Source {
    pub path: PathBuf,
    pub lines: Arc<[String]>,
    /// `None` for a file from debuginfod, which is the one that was built.
    pub modified: Option<SystemTime>,
}

/// Tries each `--source-dir` with ever shorter ends of `path`, then `path`, then debuginfod.
/// Many files share a bare name, so that never beats a `path` that is no newer than `built`.
pub fn find(
    path: &str,
    build_id: &[u8],
    built: Option<SystemTime>,
    search: &Search,
) -> Result<Source, String> {
    let parts = plain_parts(Path::new(path));
    let modified = fs::metadata(path).and_then(|it| it.modified());
    let is_unchanged = modified.is_ok_and(|it| built.is_none_or(|built| it <= built));
    let count = parts.len() - usize::from(is_unchanged && parts.len() > 1);
    let ends = (0..count).map(|first| PathBuf::from_iter(&parts[first..]));
    let moved = ends.flat_map(|end| search.source_directories.iter().map(move |it| it.join(&end)));
    for candidate in moved.chain([path.into()]) {
        if let Some(file) = open_regular(&candidate) {
            // A link with a source's name may lead to anything.
            let real = fs::read_link(descriptor_path(&file)).unwrap_or_default();
            let modified = file.metadata().and_then(|it| it.modified()).ok();
            return Ok(Source { lines: read(file, &real, &candidate)?, path: candidate, modified });
        }
    }
    let servers = search.debug.servers.as_ref().filter(|_| !build_id.is_empty());
    let as_built = Path::new("/").join(PathBuf::from_iter(&parts));
    if let Some(file) =
        servers.and_then(|it| it.get(build_id, Artifact::Source(as_built.to_str()?)))
    {
        return Ok(Source {
            lines: read(file, &as_built, &as_built)?,
            path: as_built,
            modified: None,
        });
    }
    Err(match fs::metadata(path) {
        _ if path.starts_with("node:") => format!("{path} is built into Node"),
        Err(cause) if cause.kind() != ErrorKind::PermissionDenied => {
            let place =
                if path.starts_with('/') { "on this machine" } else { "below the current folder" };
            format!("{path} is not {place}; --source-dir says where the sources are now")
        }
        Ok(found) if !found.is_file() => format!("{path} is not a source file"),
        _ => format!("you may not read {path}"),
    })
}

/// The names in a path, with each `..` taken out together with the name before it.
fn plain_parts(path: &Path) -> Vec<&std::ffi::OsStr> {
    let mut parts = Vec::new();
    for part in path.components() {
        match part {
            Component::Normal(name) => parts.push(name),
            Component::ParentDir => _ = parts.pop(),
            _ => {}
        }
    }
    parts
}

fn read(file: File, real: &Path, shown: &Path) -> Result<Arc<[String]>, String> {
    let (shown, mut bytes) = (shown.display(), Vec::new());
    let ending = real.extension().map(|it| it.to_string_lossy().to_lowercase());
    let refusal = || format!("{shown} is not a source file");
    // C++'s own headers have no ending, and nor have many scripts.
    let is_header = real.components().any(|it| it.as_os_str() == "include");
    let must_be_script = match ending {
        Some(ending) if ENDINGS.split_whitespace().any(|it| it == ending) => false,
        Some(_) => return Err(refusal()),
        None => !is_header,
    };
    file.take(MOST_BYTES + 1)
        .read_to_end(&mut bytes)
        .map_err(|it| format!("cannot read {shown}: {it}"))?;
    if must_be_script && !bytes.starts_with(b"#!") {
        return Err(refusal());
    } else if bytes.len() as u64 > MOST_BYTES {
        return Err(format!("{shown} is over the limit of {} MiB", MOST_BYTES >> 20));
    }
    let text = text::from_bytes(&bytes);
    Ok(text.trim_start_matches('\u{feff}').lines().map(String::from).collect())
}
