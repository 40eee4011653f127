//! The vDSO is an ELF image in memory, the same in every 64-bit process, rprof included.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use rustix::fs::{MemfdFlags, memfd_create};

use crate::binary::CodeFile;
use crate::capture::snapshot;
use crate::model::Pid;
use crate::system::root::Root;

pub fn own_copy() -> CodeFile {
    let name = Path::new("vdso");
    let copy = || {
        let mut file = File::from(memfd_create("vdso", MemfdFlags::CLOEXEC).ok()?);
        file.write_all(image()?).ok()?;
        CodeFile::if_elf(name, file, Root::of_rprof()?)
    };
    copy().unwrap_or_else(|| CodeFile::unreadable(name))
}

#[expect(unsafe_code, reason = "the image has no file")]
fn image() -> Option<&'static [u8]> {
    let own = snapshot::process(Pid(std::process::id())).ok()?;
    let vdso = own.mappings.iter().find(|mapping| mapping.path == Path::new("[vdso]"))?;
    // SAFETY: the kernel keeps this range mapped, readable and constant in this process.
    Some(unsafe { std::slice::from_raw_parts(vdso.start as _, (vdso.end - vdso.start) as usize) })
}
