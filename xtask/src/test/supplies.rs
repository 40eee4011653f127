//! Installs what the tests need, and works out what this machine cannot run.

use std::ffi::OsString;

use anyhow::Result;

use super::left_out::{self, LeftOut, Reason};
use crate::shell::{cache_dir, on_path, workspace};
use crate::tools::{self, Unavailable};
use crate::vm;

const PACKAGES: &[&str] = &[
    "binutils",
    "bpftrace",
    "bsdutils",
    "chromium",
    "curl",
    "dpkg-dev",
    "g++",
    "gcc",
    "gdb",
    "git",
    "glmark2-es2-x11",
    "glmark2-x11",
    "libc6-dbg",
    "libc6-dev",
    "libimage-exiftool-perl",
    "libjemalloc2",
    "libmimalloc2.0",
    "librocm-smi64-1",
    "libtcmalloc-minimal4",
    "linux-perf",
    "lld",
    "man-db",
    "mount",
    "musl-tools",
    "nginx-light",
    "openssl",
    "perl-doc",
    "php-cli",
    "php-fpm",
    "php-parsedown",
    "php-twig",
    "pkg-config",
    "python3",
    "python3-greenlet",
    "python3-pip",
    "ruby",
    "sqlite3",
    "sudo",
    "systemd",
    "systemtap-sdt-dev",
    "util-linux",
    "vulkan-tools",
    "vulkan-validationlayers",
    "xvfb",
    "xz-utils",
];

/// The oldest and the newest that rprof reads. Debian's is between them.
const USUAL_PYTHONS: [&str; 2] = ["3.8", "3.14"];
/// A `t` marks a free-threaded build. rprof does not read 3.7, and must say so.
const OTHER_PYTHONS: [&str; 8] = ["3.7", "3.9", "3.10", "3.11", "3.12", "3.13", "3.13t", "3.14t"];
/// Debian's is 17.
const OTHER_JAVAS: [&str; 2] = ["21", "25"];
/// rprof cannot read 18 without flags.
const USUAL_NODES: [&str; 2] = ["18", "24"];
const OTHER_NODES: [&str; 2] = ["20", "22"];
/// Debian's are Ruby 3.1, PHP 8.2 and Perl 5.36.
const OTHER_INTERPRETERS: [&str; 9] = [
    "ruby-3.2",
    "ruby-3.3",
    "ruby-3.4",
    "ruby-4.0",
    "php-8.0",
    "php-8.1",
    "php-8.5",
    "perl-5.32",
    "perl-5.44",
];

/// The variables that tell the tests where their tools are.
pub type Variables = Vec<(&'static str, OsString)>;

pub struct Supplies {
    pub variables: Variables,
    pub left_out: LeftOut,
    /// A `PATH` with a Node that can run the packages of `package.json`.
    pub new_node: Option<OsString>,
    pub has_rust_sources: bool,
}

pub fn install(wants_all: bool) -> Result<Supplies> {
    tools::install_debian_packages(&[PACKAGES, &tools::MESA].concat())?;
    if !on_path("javac") {
        tools::install_debian_packages(&["default-jdk-headless"])?;
    }
    vm::install()?;

    let mut left_out = LeftOut::default();
    let mut pythons = USUAL_PYTHONS.to_vec();
    let mut need_pythons = vec![left_out::NEED_CONDA_PYTHONS];
    let mut need_sources = vec![left_out::NEED_RUST_SOURCES];
    if wants_all {
        tools::install_debian_packages(&[
            "firefox-esr",
            "heaptrack",
            "iproute2",
            "postgresql",
            "python3-numpy",
            "redis-server",
        ])?;
        pythons.extend(OTHER_PYTHONS);
        need_pythons.push(left_out::OTHER_PYTHONS);
        need_sources.push(left_out::ARM64);
        let javas = OTHER_JAVAS.into_iter().map(tools::java);
        let mut others = javas
            .chain(OTHER_NODES.into_iter().map(tools::node_release))
            .chain(OTHER_INTERPRETERS.into_iter().map(tools::stripped_interpreter));
        let installed =
            others.try_for_each(|it| it.map(drop)).and_then(|()| tools::dotnet_and_erlang());
        let installed = installed.and_then(|()| debian_13s_interpreters());
        or_leave_out(installed, &[left_out::OTHER_RUNTIMES], &mut left_out)?;
    } else {
        let slow = [
            left_out::OTHER_PYTHONS,
            left_out::OTHER_RUNTIMES,
            left_out::CARGO_INSTALL,
            left_out::SLOW_BREADTH,
            left_out::FIREFOX,
            left_out::ARM64,
        ];
        left_out.add(&slow, Reason::OnlyWithAll);
    }
    if !["fixtures", "tools"].iter().all(|it| workspace().join("../shared").join(it).exists()) {
        left_out.add(&[left_out::NEED_SHARED_FILES], Reason::NoSharedFiles);
    }

    let installed = pythons.into_iter().try_for_each(|version| tools::python(version).map(drop));
    or_leave_out(installed, &need_pythons, &mut left_out)?;
    let installed = USUAL_NODES.into_iter().try_for_each(|it| tools::node_release(it).map(drop));
    or_leave_out(installed, &[left_out::NEED_CONDA_NODES], &mut left_out)?;
    or_leave_out(tools::current_go(), &[left_out::NEED_CURRENT_GO], &mut left_out)?;
    let rust_sources = or_leave_out(tools::rust_library_sources(), &need_sources, &mut left_out)?;
    let new_node = or_leave_out(tools::node(), &[left_out::NEED_NEW_NODE], &mut left_out)?;
    // Debian's is too old for npm's packages, and will do for the stand-in for Pyroscope.
    if new_node.is_none() && !on_path("node") {
        tools::install_debian_packages(&["nodejs"])?;
    }

    let path = new_node.clone().or_else(|| std::env::var_os("PATH")).unwrap_or_default();
    let variables = vec![
        ("RPROF_TEST_RUSTC", tools::sysroot()?.join("bin/rustc").into()),
        ("RPROF_TEST_GO", tools::go()?.into()),
        ("RPROF_TEST_PATH", path),
        ("RPROF_TEST_CUDA_INCLUDE", tools::cuda_headers()?.into()),
        ("RPROF_TEST_CUPTI_12", tools::older_cupti()?.into()),
        ("RPROF_TEST_NVTX", tools::python_nvtx()?.into()),
        ("RPROF_TEST_OTLP", tools::otlp_messages()?.into()),
        ("RPROF_TEST_RUNTIMES", cache_dir()?.into()),
    ];
    Ok(Supplies { variables, left_out, new_node, has_rust_sources: rust_sources.is_some() })
}

/// Ruby 3.3, PHP 8.4 and Perl 5.40, with all that they need to run in a root of their own.
fn debian_13s_interpreters() -> Result<()> {
    let archive = vm::Processor::of_host().archive(Some("trixie"));
    let packages = ["base-files", "libc6-dbg", "perl", "php8.4-cli", "php8.4-opcache", "ruby3.3"];
    archive.unpacked("scripts", ".", || archive.with_dependencies(&packages)).map(drop)
}

/// Only a tool that has no source here is done without. An installation that fails is an error.
fn or_leave_out<T>(
    tool: Result<T>,
    checks: &[left_out::Checks],
    left_out: &mut LeftOut,
) -> Result<Option<T>> {
    tool.map(Some).or_else(|error| {
        let Unavailable(reason) = error.downcast()?;
        left_out.add(checks, Reason::MissingTool(reason));
        Ok(None)
    })
}
