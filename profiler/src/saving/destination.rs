//! Replaces a file only once its new contents are safely on disk.

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};

use rustix::fs::{Access, AtFlags, CWD};
use tempfile::NamedTempFile;

use super::stream::{STANDARD_OUTPUT, Stream};
use crate::system::credentials::{Credentials, act_as};

#[derive(Clone)]
pub struct Destination {
    /// With symbolic links followed, so that they survive the replacement.
    pub path: PathBuf,
    pub owner: Option<Credentials>,
    /// A pipe or a device, which is written to and not replaced.
    pub is_stream: bool,
}

impl Destination {
    /// Every access is made with the rights of `owner`.
    pub fn check(path: &Path, owner: Option<&Credentials>) -> io::Result<Self> {
        act_as(owner, || {
            let is_stream = match fs::metadata(path) {
                _ if path == Path::new(STANDARD_OUTPUT) => true,
                Ok(existing) if existing.is_dir() => return Err(rustix::io::Errno::ISDIR.into()),
                Ok(existing) => {
                    rustix::fs::accessat(CWD, path, Access::WRITE_OK, AtFlags::EACCESS)?;
                    !existing.is_file()
                }
                Err(error) if error.kind() == ErrorKind::NotFound => false,
                Err(error) => return Err(error),
            };
            let path = if is_stream { path.to_owned() } else { follow_links(path) };
            let destination = Self { path, owner: owner.cloned(), is_stream };
            if !is_stream {
                destination.temporary()?;
            }
            Ok(destination)
        })
    }

    pub fn replace_with(
        &self,
        contents: impl FnOnce(&mut dyn Write) -> io::Result<()> + Send,
    ) -> io::Result<()> {
        let fill = |file: &mut dyn Write| {
            let mut out = BufWriter::with_capacity(1 << 16, file);
            contents(&mut out).and_then(|()| out.flush())
        };
        act_as(self.owner.as_ref(), || {
            if self.is_stream {
                return self.write_stream(fill);
            }
            let temporary = self.temporary()?;
            self.copy_permissions_to(temporary.as_file())?;
            fill(&mut temporary.as_file())?;
            temporary.as_file().sync_data()?;
            temporary.persist(&self.path).map(drop).map_err(|failed| failed.error)
        })
    }

    /// A reader of standard output that has seen enough, as `head` has, is no failure.
    pub fn write_stream(
        &self,
        contents: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<()> {
        match contents(&mut Stream::open(&self.path)?) {
            Err(error)
                if error.kind() == ErrorKind::BrokenPipe
                    && self.path == Path::new(STANDARD_OUTPUT) =>
            {
                Ok(())
            }
            other => other,
        }
    }

    /// A file that was private stays so when it is replaced.
    pub fn copy_permissions_to(&self, file: &File) -> io::Result<()> {
        fs::metadata(&self.path)
            .map_or(Ok(()), |earlier| file.set_permissions(earlier.permissions()))
    }

    fn temporary(&self) -> io::Result<NamedTempFile> {
        let directory = self.path.parent().filter(|parent| *parent != Path::new(""));
        let create = |path: &Path| File::options().write(true).create_new(true).open(path);
        // `make_in` leaves the mode to the umask and keeps the temporary name out of errors.
        tempfile::Builder::new()
            .prefix(".rprof-")
            .make_in(directory.unwrap_or(".".as_ref()), create)
    }
}

/// Unlike `canonicalize`, this also follows a link to a file that does not exist yet.
fn follow_links(path: &Path) -> PathBuf {
    let follow = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
    std::iter::successors(Some(path.to_owned()), follow).take(41).last().unwrap_or_default()
}
