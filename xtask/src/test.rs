//! The whole test suite, as CI runs it.

use std::ffi::OsString;
use std::panic::resume_unwind;
use std::process::Command;
use std::thread;

use anyhow::Result;

use crate::shell::{Run, build_mark_libraries, cargo, is_root, on_path, workspace};
use crate::{ebpf, tools, vm};

const PACKAGES: &[&str] = &[
    "binutils",
    "bpftrace",
    "bsdutils",
    "chromium",
    "g++",
    "gcc",
    "libc6-dbg",
    "libc6-dev",
    "librocm-smi64-1",
    "linux-perf",
    "lld",
    "mount",
    "openssl",
    "python3",
    "python3-pip",
    "sqlite3",
    "sudo",
    "systemtap-sdt-dev",
    "util-linux",
    "xz-utils",
];

/// The variables that tell the tests where their tools are.
type Tools = [(&'static str, OsString); 6];

fn install_tools() -> Result<Tools> {
    tools::install_debian_packages(PACKAGES)?;
    if !on_path("javac") {
        tools::install_debian_packages(&["default-jdk-headless"])?;
    }
    vm::install()?;
    Ok([
        ("RUSTC", tools::sysroot()?.join("bin/rustc").into()),
        ("RPROF_TEST_GO", tools::go()?.into()),
        ("RPROF_TEST_PATH", tools::node()?),
        ("RPROF_TEST_CUDA_INCLUDE", tools::cuda_headers()?.into()),
        ("RPROF_TEST_NVTX", tools::python_nvtx()?.into()),
        ("RPROF_TEST_PYTHONS", tools::pythons()?.into()),
    ])
}

fn check_workspace() -> Result<()> {
    tools::install_linters()?;
    for manifest in ["Cargo.toml", "profiler-ebpf/Cargo.toml"] {
        cargo().args(["fmt", "--all", "--check", "--manifest-path", manifest]).run()?;
    }
    let everything = ["--locked", "--workspace", "--all-features"];
    cargo().arg("clippy").args(everything).args(["--all-targets", "--", "-D", "warnings"]).run()
}

pub fn run() -> Result<()> {
    // The one mostly waits for downloads, and the other for the CPUs.
    let installing = thread::spawn(install_tools);
    let checked = check_workspace();
    let variables = installing.join().unwrap_or_else(|panic| resume_unwind(panic))?;
    checked?;
    ebpf::clippy()?;
    let mut npm = Command::new("npm");
    npm.args(["run", "lint"]).env("PATH", tools::node()?).current_dir(workspace()).run()?;

    cargo()
        .args(["test", "--locked", "--workspace", "--all-features", "--exclude", "rprof"])
        .run()?;
    build_mark_libraries()?;
    let test_rprof = |selection: &[&str]| {
        let mut tests = cargo();
        tests.args(["test", "--release", "--locked", "--package", "rprof"]);
        if !is_root() {
            // Everything is built as the user, and only the test programs run as root.
            tests.args(["--config", "target.'cfg(all())'.runner='sudo --preserve-env'"]);
        }
        tests.envs(variables.clone()).args(selection).run()
    };
    // Optimising the crate a second time would take minutes.
    test_rprof(&["--lib", "--config", "profile.release.package.rprof.opt-level=0"])?;
    test_rprof(&["--doc"])?;
    // They compare samples with CPU time, and some sample the whole machine.
    test_rprof(&["--test", "e2e", "--", "--test-threads=1"])?;

    // The tests have built it, and `cargo build` would do so again with other features.
    vm::run()
}
