//! The whole test suite, as CI runs it.

use std::process::Command;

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

pub fn run() -> Result<()> {
    tools::install_debian_packages(PACKAGES)?;
    if !on_path("javac") {
        tools::install_debian_packages(&["default-jdk-headless"])?;
    }
    tools::install_linters()?;

    for manifest in ["Cargo.toml", "profiler-ebpf/Cargo.toml"] {
        cargo().args(["fmt", "--all", "--check", "--manifest-path", manifest]).run()?;
    }
    cargo()
        .args([
            "clippy",
            "--workspace",
            "--all-targets",
            "--all-features",
            "--locked",
            "--",
            "-D",
            "warnings",
        ])
        .run()?;
    ebpf::clippy()?;
    let path = tools::node()?;
    Command::new("npm").args(["run", "lint"]).env("PATH", &path).current_dir(workspace()).run()?;

    cargo()
        .args(["test", "--locked", "--workspace", "--all-features", "--exclude", "rprof"])
        .run()?;
    build_mark_libraries()?;
    let mut tests = cargo();
    tests.args(["test", "--release", "--locked", "--no-fail-fast", "--package", "rprof"]);
    tests.env("RUSTC", tools::sysroot()?.join("bin/rustc"));
    tests.env("RPROF_TEST_GO", tools::go()?).env("RPROF_TEST_PATH", path);
    tests.env("RPROF_TEST_CUDA_INCLUDE", tools::cuda_headers()?);
    tests.env("RPROF_TEST_NVTX", tools::python_nvtx()?);
    tests.env("RPROF_TEST_PYTHONS", tools::pythons()?);
    if !is_root() {
        // Everything is built as the user, and only the test programs run as root.
        tests.args(["--config", "target.'cfg(all())'.runner='sudo --preserve-env'"]);
    }
    // The tests compare samples with CPU time, and some sample the whole machine.
    tests.args(["--", "--test-threads=1"]).run()?;

    // The tests have built it, and `cargo build` would do so again with other features.
    vm::run()
}
