//! Installs what the tasks need, when it is missing.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::shell::{Run, as_root, cache_dir, cargo, on_path};

/// The last release that links with rustc's own LLVM and needs no system one.
const BPF_LINKER_VERSION: &str = "0.10.4";

pub fn install_debian_packages(packages: &[&str]) -> Result<()> {
    ensure!(on_path("apt-get"), "this task installs Debian packages: {}", packages.join(" "));
    let missing: Vec<&str> = packages.iter().copied().filter(|name| !is_installed(name)).collect();
    if missing.is_empty() {
        return Ok(());
    }
    update_package_lists()?;
    as_root("env")
        .args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "install", "-qy"])
        .arg("--no-install-recommends")
        .args(missing)
        .run()
}

pub fn update_package_lists() -> Result<()> {
    // One unreachable third-party source fails the update, yet leaves Debian's lists usable.
    as_root("apt-get").args(["update", "-q"]).status().context("cannot start apt-get")?;
    Ok(())
}

fn is_installed(package: &str) -> bool {
    Command::new("dpkg-query")
        .args(["--show", "--showformat=${db:Status-Status}", package])
        .output()
        .is_ok_and(|output| output.stdout.starts_with(b"installed"))
}

pub fn install_linters() -> Result<()> {
    for (subcommand, component) in [("fmt", "rustfmt"), ("clippy", "clippy")] {
        if cargo().args([subcommand, "--version"]).read().is_err() {
            Command::new("rustup").args(["component", "add", component]).run()?;
        }
    }
    Ok(())
}

pub fn bpf_linker() -> Result<PathBuf> {
    let root = cache_dir()?.join(format!("bpf-linker-{BPF_LINKER_VERSION}"));
    let linker = root.join("bin/bpf-linker");
    if !linker.exists() {
        cargo()
            .args(["install", "bpf-linker", "--locked", "--version", BPF_LINKER_VERSION, "--root"])
            .arg(&root)
            .run()?;
    }
    Ok(linker)
}

pub fn sysroot() -> Result<PathBuf> {
    Ok(Command::new("rustc").args(["--print", "sysroot"]).read()?.into())
}

/// The sources of `core`, from the toolchain, conda-forge or rustup.
pub fn rust_library_sources() -> Result<PathBuf> {
    let library_in = |prefix: &Path| prefix.join("lib/rustlib/src/rust/library");
    let own = library_in(&sysroot()?);
    if own.exists() {
        return Ok(own);
    }
    if !on_path("micromamba") {
        Command::new("rustup").args(["component", "add", "rust-src"]).run()?;
        return Ok(own);
    }
    let version = Command::new("rustc").arg("--version").read()?;
    let version = version.split(' ').nth(1).context("rustc gave no version")?;
    let prefix = cache_dir()?.join(format!("rust-src-{version}"));
    if !library_in(&prefix).exists() {
        Command::new("micromamba")
            .args(["create", "--yes", "--no-deps", "--channel", "conda-forge", "--prefix"])
            .arg(&prefix)
            .arg(format!("rust-src={version}"))
            .stdout(Stdio::null())
            .run()?;
    }
    Ok(library_in(&prefix))
}
