//! Builds for glibc 2.31. A program asks for the newest version of each function that it was linked
//! with, so it is compiled and linked against Debian 11's headers and libraries.

use std::env::consts::ARCH;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::debian::OLDEST_RELEASE;
use crate::shell::{LIBRARY_PACKAGES, Run, cargo, target_dir};
use crate::vm::Processor;

const PACKAGES: [&str; 5] = ["libc6", "libc6-dev", "libgcc-10-dev", "libgcc-s1", "linux-libc-dev"];

/// The flags with which gcc compiles and links for it.
pub fn compiler_flags() -> Result<Vec<String>> {
    let archive = Processor::of_host().archive(Some(OLDEST_RELEASE));
    let root = archive.unpacked("sysroot", ".", || Ok(PACKAGES.map(Into::into).into()))?;
    // These would lead to the machine's own libraries.
    let relink = r#"find . -lname '/*' | while read -r link; do ln -sfnr ".$(readlink "$link")" "$link"; done"#;
    Command::new("sh").args(["-ec", relink]).current_dir(&root).run()?;
    // Whatever the root, gcc looks first among the machine's libraries, which are beside its own.
    let directory = |parent: &str| root.join(format!("{parent}/{ARCH}-linux-gnu"));
    let flag = |name: &str, path: &Path| format!("{name}{}", path.display());
    let (libraries, others) = (directory("usr/lib"), directory("lib"));
    Ok(vec![
        flag("--sysroot=", &root),
        flag("-B", &libraries),
        flag("-L", &libraries),
        flag("-L", &others),
        // The heap library links libgcc's unwinder in, and a newer one calls glibc 2.35.
        flag("-L", &directory("usr/lib/gcc").join("10")),
    ])
}

/// Builds rprof and its libraries, and returns their directory.
pub fn build() -> Result<PathBuf> {
    let (flags, triple) = (compiler_flags()?, format!("{ARCH}-unknown-linux-gnu"));
    let link_flags = Vec::from_iter(flags.iter().map(|it| format!("-Clink-arg={it}")));
    // Apart, so that the libraries do not get the features that rprof asks of what they share.
    for packages in [&["rprof"][..], &LIBRARY_PACKAGES] {
        // With a target named, build scripts are left to the machine's own library.
        cargo()
            .args(["build", "--release", "--locked", "--target", &triple])
            .args(packages.iter().flat_map(|it| ["--package", it]))
            .env("CARGO_ENCODED_RUSTFLAGS", link_flags.join("\x1f"))
            .env(format!("CFLAGS_{}", triple.replace('-', "_")), &flags[0])
            .env("LZMA_API_STATIC", "1")
            .run()?;
    }
    Ok(target_dir().join(triple).join("release"))
}
