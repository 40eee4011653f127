//! Installs what the tasks need, when it is missing.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::shell::{Run, as_root, cache_dir, cargo, on_path, workspace};

/// The last release that links with rustc's own LLVM and needs no system one.
const BPF_LINKER_VERSION: &str = "0.10.4";
const CARGO_FUZZ_VERSION: &str = "0.13.2";
const INFERNO_VERSION: &str = "0.12.8";
const CUDA_VERSION: &str = "13.2";
/// The software drivers of OpenGL and Vulkan, and their headers.
pub const MESA: [&str; 5] =
    ["libegl-dev", "libgl-dev", "libgl1-mesa-dri", "libvulkan-dev", "mesa-vulkan-drivers"];
const OLDEST_NODE: u32 = 20;

/// Nothing on this machine can supply a tool. It says which, and what would.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unavailable(pub String);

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

fn crate_binary(name: &str, version: &str, binary: &str, profile: &str) -> Result<PathBuf> {
    let root = cache_dir()?.join(format!("{name}-{version}"));
    let path = root.join("bin").join(binary);
    if !path.exists() {
        let install =
            ["install", name, "--locked", "--version", version, "--bin", binary, "--root"];
        cargo().args(install).arg(&root).args(["--profile", profile]).run()?;
    }
    Ok(path)
}

pub fn bpf_linker() -> Result<PathBuf> {
    // LLVM does its work, so optimising it would only add a minute to a fresh machine's tests.
    crate_binary("bpf-linker", BPF_LINKER_VERSION, "bpf-linker", "dev")
}

pub fn cargo_fuzz() -> Result<PathBuf> {
    crate_binary("cargo-fuzz", CARGO_FUZZ_VERSION, "cargo-fuzz", "dev")
}

pub fn inferno_flamegraph() -> Result<PathBuf> {
    crate_binary("inferno", INFERNO_VERSION, "inferno-flamegraph", "release")
}

/// `what` is the tool, for someone who has no micromamba.
fn conda_package(what: &str, specification: &str, prefix: &Path, options: &[&str]) -> Result<()> {
    let reason = format!("there is no micromamba on the path to fetch {what}");
    ensure!(on_path("micromamba"), Unavailable(reason));
    Command::new("micromamba")
        .args(["create", "--yes", "--channel", "conda-forge"])
        .args(options)
        .arg("--prefix")
        .arg(prefix)
        .arg(specification)
        .stdout(Stdio::null())
        .run()
}

fn pypi_packages(packages: &[String], directory: &Path) -> Result<()> {
    install_debian_packages(&["python3-pip"])?;
    let install = ["-m", "pip", "install", "--quiet", "--only-binary=:all:", "--no-deps"];
    Command::new("python3").args(install).args(packages).arg("--target").arg(directory).run()
}

pub fn current_go() -> Result<PathBuf> {
    let prefix = cache_dir()?.join("go");
    if !prefix.join("bin/go").exists() {
        conda_package("a newer Go than Debian's", "go-nocgo", &prefix, &[])?;
    }
    Ok(prefix.join("bin/go"))
}

/// A current one if it can be had, or else Debian's.
pub fn go() -> Result<PathBuf> {
    match current_go() {
        Err(error) if error.is::<Unavailable>() => {
            install_debian_packages(&["golang-go"]).map(|()| "/usr/bin/go".into())
        }
        outcome => outcome,
    }
}

/// The directory of NVIDIA's own headers, which the test doubles are compiled against.
pub fn cuda_headers() -> Result<PathBuf> {
    let directory = cache_dir()?.join(format!("cuda-wheels-{CUDA_VERSION}"));
    let major = CUDA_VERSION.split('.').next().unwrap_or_default();
    let headers = directory.join(format!("nvidia/cu{major}/include"));
    if !headers.join("cupti.h").exists() {
        let parts = ["cuda-crt", "cuda-cupti", "cuda-runtime", "nvml-dev", "nvtx"];
        pypi_packages(&parts.map(|part| format!("nvidia-{part}=={CUDA_VERSION}.*")), &directory)?;
    }
    Ok(headers)
}

/// The directory of the CUPTI that PyTorch's wheels for CUDA 12 bring.
pub fn older_cupti() -> Result<PathBuf> {
    let directory = cache_dir()?.join("cupti-12");
    let libraries = directory.join("nvidia/cuda_cupti/lib");
    if !libraries.exists() {
        pypi_packages(&["nvidia-cuda-cupti-cu12==12.8.*".into()], &directory)?;
    }
    Ok(libraries)
}

/// The prefix of conda-forge's build, which is `python-VERSION` in the cache. `3.14t` is free-threaded.
pub fn python(version: &str) -> Result<PathBuf> {
    let prefix = cache_dir()?.join(format!("python-{version}"));
    if !prefix.join("bin/python3").exists() {
        let specification = match version.strip_suffix('t') {
            Some(number) => format!("python={number}.*=*_cp{}", version.replace('.', "")),
            None => format!("python={version}"),
        };
        conda_package("other Pythons than Debian's", &specification, &prefix, &["--no-deps"])?;
    }
    Ok(prefix)
}

/// The prefix of one of conda-forge's packages, which is `name` in the cache.
fn runtime(name: &str, specification: &str, program: &str) -> Result<PathBuf> {
    let prefix = cache_dir()?.join(name);
    if !prefix.join(program).exists() {
        conda_package("runtimes that Debian lacks", specification, &prefix, &[])?;
    }
    Ok(prefix)
}

pub fn java(release: &str) -> Result<PathBuf> {
    runtime(&format!("java-{release}"), &format!("openjdk={release}"), "bin/java")
}

pub fn node_release(release: &str) -> Result<PathBuf> {
    runtime(&format!("node-{release}"), &format!("nodejs={release}"), "bin/node")
}

/// `name` is a language and a version, as `ruby-3.4`. Its files are stripped, as a distribution's are.
pub fn stripped_interpreter(name: &str) -> Result<PathBuf> {
    let language = name.split('-').next().unwrap_or(name);
    let prefix = runtime(name, &name.replace('-', "="), &format!("bin/{language}"))?;
    // The files may be links into micromamba's cache, so each is replaced and not changed.
    let strip = r#"[ -e stripped ] && exit
        find bin/php lib/libruby* lib/ruby lib/perl5 lib/php -type f '(' -name php -o -name '*.so*' ')' 2>/dev/null |
        while read -r file; do strip -o stripping "$file"; chmod +x stripping; mv stripping "$file"; done
        touch stripped"#;
    Command::new("sh").args(["-ec", strip]).current_dir(&prefix).run()?;
    Ok(prefix)
}

pub fn dotnet_and_erlang() -> Result<()> {
    runtime("dotnet", "dotnet-sdk=9", "lib/dotnet/dotnet")?;
    runtime("erlang", "erlang", "bin/erl").map(drop)
}

pub fn py_spy() -> Result<PathBuf> {
    let prefix = cache_dir()?.join("py-spy");
    if !prefix.join("bin/py-spy").exists() {
        conda_package("py-spy", "py-spy", &prefix, &[])?;
    }
    Ok(prefix.join("bin/py-spy"))
}

/// The directory that holds PyPI's `nvtx`.
pub fn python_nvtx() -> Result<PathBuf> {
    let directory = cache_dir()?.join("nvtx");
    if !directory.join("nvtx").exists() {
        pypi_packages(&["nvtx".into()], &directory)?;
    }
    Ok(directory)
}

/// The directory that holds OpenTelemetry's own messages for Python.
pub fn otlp_messages() -> Result<PathBuf> {
    let directory = cache_dir()?.join("otlp");
    if !directory.join("opentelemetry").exists() {
        pypi_packages(&["opentelemetry-proto==1.46.*".into(), "protobuf==6.*".into()], &directory)?;
    }
    Ok(directory)
}

/// Installs the packages of `package.json`. Returns a `PATH` on which `node` is new enough for them.
pub fn node() -> Result<OsString> {
    let mut path = env::var_os("PATH").unwrap_or_default();
    let version = Command::new("node").arg("--version").read().unwrap_or_default();
    let major = version.trim_start_matches('v').split('.').next().and_then(|it| it.parse().ok());
    if major < Some(OLDEST_NODE) || !on_path("npm") {
        let prefix = cache_dir()?.join("node");
        if !prefix.join("bin/npm").exists() {
            let what = format!("Node {OLDEST_NODE} or later and npm");
            conda_package(&what, "nodejs=22", &prefix, &[])?;
        }
        path = env::join_paths([prefix.join("bin")].into_iter().chain(env::split_paths(&path)))?;
    }
    let changed = |file: &str| workspace().join(file).metadata().and_then(|it| it.modified()).ok();
    // npm writes the first one last.
    if changed("node_modules/.package-lock.json") < changed("package-lock.json") {
        let mut npm = Command::new("npm");
        npm.args(["ci", "--ignore-scripts"]).env("PATH", &path).current_dir(workspace()).run()?;
    }
    Ok(path)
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
    let version = Command::new("rustc").arg("--version").read()?;
    let version = version.split(' ').nth(1).context("rustc gave no version")?;
    let prefix = cache_dir()?.join(format!("rust-src-{version}"));
    if library_in(&prefix).exists() {
        return Ok(library_in(&prefix));
    }
    let add_component = || Command::new("rustup").args(["component", "add", "rust-src"]).run();
    // The rustc on the path need not be rustup's.
    if !on_path("micromamba") && add_component().is_ok() && own.exists() {
        return Ok(own);
    }
    let what = "rust-src, which rustup could not add";
    conda_package(what, &format!("rust-src={version}"), &prefix, &["--no-deps"])?;
    Ok(library_in(&prefix))
}
