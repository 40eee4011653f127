//! The whole test suite, as CI runs it.

use std::ffi::OsString;
use std::panic::resume_unwind;
use std::path::PathBuf;
use std::process::Command;
use std::thread::{self, JoinHandle};

use anyhow::Result;

use crate::shell::{Run, build_mark_libraries, cargo, is_root, on_path, target_dir, workspace};
use crate::{dist, ebpf, tools, vm};

const PACKAGES: &[&str] = &[
    "binutils",
    "bpftrace",
    "bsdutils",
    "chromium",
    "dpkg-dev",
    "g++",
    "gcc",
    "git",
    "libc6-dbg",
    "libc6-dev",
    "librocm-smi64-1",
    "linux-perf",
    "lld",
    "man-db",
    "mount",
    "openssl",
    "pkg-config",
    "python3",
    "python3-pip",
    "sqlite3",
    "sudo",
    "systemd",
    "systemtap-sdt-dev",
    "util-linux",
    "xz-utils",
];

/// The end-to-end tests that need the packages, or a machine on which nothing else runs.
const LATER: [&str; 13] = [
    "agent_folder::",
    "browser::",
    "containers::",
    "faults::",
    "installing::",
    "off_cpu::",
    "pushing::",
    "serving::",
    "stream::",
    "stress::",
    "system_counters::",
    "targets::",
    "timing::",
];

/// Optimising the crate again would take minutes.
const UNOPTIMISED: &str = "profile.release.package.rprof.opt-level=0";

/// The variables that tell the tests where their tools are.
type Tools = Vec<(&'static str, OsString)>;

fn install_tools() -> Result<Tools> {
    tools::install_debian_packages(PACKAGES)?;
    if !on_path("javac") {
        tools::install_debian_packages(&["default-jdk-headless"])?;
    }
    vm::install()?;
    Ok(vec![
        ("RPROF_TEST_RUSTC", tools::sysroot()?.join("bin/rustc").into()),
        ("RPROF_TEST_GO", tools::go()?.into()),
        ("RPROF_TEST_PATH", tools::node()?),
        ("RPROF_TEST_CUDA_INCLUDE", tools::cuda_headers()?.into()),
        ("RPROF_TEST_NVTX", tools::python_nvtx()?.into()),
        ("RPROF_TEST_PYTHONS", tools::pythons()?.into()),
    ])
}

fn check_formats() -> Result<()> {
    tools::install_linters()?;
    for manifest in ["Cargo.toml", "fuzz/Cargo.toml", "profiler-ebpf/Cargo.toml"] {
        cargo().args(["fmt", "--all", "--check", "--manifest-path", manifest]).run()?;
    }
    Ok(())
}

fn lint() -> Result<()> {
    let everything = ["--quiet", "--locked", "--workspace", "--all-features", "--all-targets"];
    cargo().arg("clippy").args(everything).args(["--", "-D", "warnings"]).run()?;
    ebpf::clippy()?;
    let mut npm = Command::new("npm");
    npm.args(["run", "lint"]).env("PATH", tools::node()?).current_dir(workspace()).run()
}

fn unit_tests() -> [Command; 2] {
    let mut others = cargo();
    others.args(["test", "--locked", "--workspace", "--all-features", "--exclude", "rprof"]);
    [others, test_rprof(&["--lib", "--config", UNOPTIMISED])]
}

/// Lints, and builds what later tests need, in the CPU time that nothing else wants.
fn prepare_when_idle() -> Result<Tools> {
    let thread = rustix::thread::gettid().as_raw_nonzero().to_string();
    Command::new("chrt").args(["--idle", "--pid", "0", &thread]).run()?;
    lint()?;
    unit_tests().iter_mut().try_for_each(|it| it.args(["--quiet", "--no-run"]).run())?;
    let (packages, installed) = (dist::pack()?, install_from_git()?);
    Ok(vec![("RPROF_TEST_DIST", packages.into()), ("RPROF_TEST_INSTALLED", installed.into())])
}

/// Installs the files as they are now, through a repository of their own.
fn install_from_git() -> Result<PathBuf> {
    let (root, work) = (target_dir().join("installed"), tempfile::tempdir()?);
    let snapshot = "git init -q .; git --work-tree=\"$0\" add --all
        git -c user.name=test -c user.email= -c commit.gpgsign=false commit -qm snapshot";
    Command::new("sh").args(["-ec", snapshot]).arg(workspace()).current_dir(&work).run()?;
    let mut install = cargo();
    install.args(["install", "--locked", "--force", "--config", UNOPTIMISED, "rprof", "--git"]);
    install.arg(format!("file://{}", work.path().display())).arg("--root").arg(&root);
    // It shares the dependencies that are built, and leaves the release binary alone.
    install.arg("--target-dir").arg(work.path().join("target"));
    install.env("CARGO_BUILD_BUILD_DIR", target_dir()).current_dir(&work).run()?;
    Ok(root.join("bin/rprof"))
}

fn test_rprof(selection: &[&str]) -> Command {
    let mut tests = cargo();
    tests.args(["test", "--release", "--locked", "--package", "rprof"]);
    if !is_root() {
        // Everything is built as the user, and only the test programs run as root.
        tests.args(["--config", "target.'cfg(all())'.runner='sudo --preserve-env'"]);
    }
    tests.args(selection);
    tests
}

fn finish<T>(thread: JoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| resume_unwind(panic))
}

pub fn run() -> Result<()> {
    check_formats()?;
    // The one mostly waits for downloads, and the other for the CPUs.
    let installing = thread::spawn(install_tools);
    let built =
        build_mark_libraries().and_then(|()| test_rprof(&["--test", "e2e", "--no-run"]).run());
    let mut variables = finish(installing)?;
    built?;

    // One at a time, because they compare samples with CPU time.
    let end_to_end = |selection: &[&str], variables: &Tools| {
        let mut tests = test_rprof(&["--test", "e2e", "--", "--test-threads=1"]);
        tests.args(selection).envs(variables.clone()).run()
    };
    let idling = thread::spawn(prepare_when_idle);
    let tested = end_to_end(&LATER.map(|module| ["--skip", module]).concat(), &variables);
    variables.extend(finish(idling)?);
    tested?;
    unit_tests().iter_mut().try_for_each(Run::run)?;
    test_rprof(&["--doc"]).run()?;
    end_to_end(&LATER, &variables)?;

    // The tests have built it, and `cargo build` would do so again with other features.
    vm::run()
}
