//! Builds the kernel programs into the objects that rprof embeds.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};
use object::build::elf::{Builder, SectionData};

use crate::shell::{Run, cargo, target_dir, workspace};
use crate::tools;

const TARGET: &str = "bpfel-unknown-none";

const PROCESSORS: [&str; 2] = ["x86_64", "aarch64"];

fn committed_object(processor: &str) -> PathBuf {
    workspace().join(format!("profiler/src/capture/bpf/{processor}.bpf.o"))
}

pub fn update_committed_objects() -> Result<()> {
    PROCESSORS.into_iter().try_for_each(|processor| {
        fs::write(committed_object(processor), build(processor)?)
            .context("cannot write the eBPF object")
    })
}

pub fn clippy() -> Result<()> {
    cargo_for_bpf("clippy")?.args(["--", "-D", "warnings"]).run()
}

fn build(processor: &str) -> Result<Vec<u8>> {
    let choice = (processor == "aarch64").then_some(("RPROF_BPF_AARCH64", "1"));
    cargo_for_bpf("build")?.envs(choice).run()?;
    let linked = fs::read(target_dir().join("ebpf").join(TARGET).join("release/rprof-ebpf"))?;
    without_dwarf(&linked)
}

fn cargo_for_bpf(subcommand: &str) -> Result<Command> {
    let library = tools::rust_library_sources()?;
    let flags = [
        // aya wants one, but nothing that the programs use of aya depends on it.
        "--cfg=bpf_target_arch=\"x86_64\"".to_owned(),
        format!("-Clinker={}", tools::bpf_linker()?.display()),
        "-Clink-arg=--btf".to_owned(),
        // BTF names source files, and the object must not depend on where they are.
        format!("--remap-path-prefix={}=rprof", workspace().display()),
        format!("--remap-path-prefix={}=library", library.display()),
    ];
    // bpf-linker borrows the toolchain's LLVM, which it finds through this path.
    let mut library_path = vec![tools::sysroot()?.join("lib")];
    library_path.extend(env::var_os("LD_LIBRARY_PATH").iter().flat_map(env::split_paths));

    let mut command = cargo();
    command
        .current_dir(workspace().join("profiler-ebpf"))
        .args([subcommand, "--release", "--locked", "--target", TARGET])
        .args(["-Zbuild-std=core", "-Ztrim-paths", "--config=profile.release.trim-paths='all'"])
        .env("CARGO_TARGET_DIR", target_dir().join("ebpf"))
        .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"))
        // It would change the code.
        .env("CARGO_INCREMENTAL", "0")
        .env("LD_LIBRARY_PATH", env::join_paths(library_path)?)
        .env("RUSTC_BOOTSTRAP", "1")
        .env("__CARGO_TESTS_ONLY_SRC_ROOT", library);
    Ok(command)
}

/// The linker needs DWARF to make BTF; the kernel needs only the BTF.
fn without_dwarf(elf: &[u8]) -> Result<Vec<u8>> {
    let mut builder = Builder::read(elf)?;
    for section in &mut builder.sections {
        section.delete =
            section.name.starts_with(b".debug") || section.name.starts_with(b".rel.debug");
    }
    builder.delete_orphans();
    // LLVM keeps section names in `.strtab`; this writer wants a table for them.
    let names = builder.sections.add();
    names.name = ".shstrtab".into();
    names.sh_type = object::elf::SHT_STRTAB;
    names.data = SectionData::SectionString;
    let mut stripped = Vec::new();
    builder.write(&mut stripped)?;
    Ok(stripped)
}

#[cfg(test)]
mod tests {
    use object::{Object, ObjectSection};

    use super::*;

    /// Symbol names hold a hash of where `core`'s sources lie, so their tables are left out.
    fn sections(elf: &[u8]) -> Vec<(String, Vec<u8>)> {
        let file = object::File::parse(elf).unwrap();
        file.sections()
            .map(|section| (section.name().unwrap().to_owned(), section.data().unwrap().to_vec()))
            .filter(|(name, _)| !name.ends_with("symtab") && !name.ends_with("strtab"))
            .collect()
    }

    #[test]
    fn the_committed_objects_are_not_stale() {
        for processor in PROCESSORS {
            let committed = sections(&fs::read(committed_object(processor)).unwrap());
            assert!(committed.iter().any(|(name, _)| name == ".BTF"));
            assert!(
                committed == sections(&build(processor).unwrap()),
                "{processor}'s eBPF object differs from its sources: run `cargo xtask build-ebpf`"
            );
        }
    }
}
