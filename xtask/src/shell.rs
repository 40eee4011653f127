//! Running other programs, and the places where the tasks work.

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

/// The packages of the libraries that programs link, or that rprof loads into them.
pub const LIBRARY_PACKAGES: [&str; 4] =
    ["rprof-marks-c", "rprof-libremotery", "rprof-cuda", "rprof-heap"];

pub fn workspace() -> &'static Path {
    let xtask = Path::new(env!("CARGO_MANIFEST_DIR"));
    xtask.parent().unwrap_or(xtask)
}

pub fn target_dir() -> PathBuf {
    workspace().join(env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()))
}

/// Downloads and tools that outlive `cargo clean`.
pub fn cache_dir() -> Result<PathBuf> {
    let base = env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    let base = base.or_else(|| Some(env::home_dir()?.join(".cache"))).context("HOME is not set")?;
    Ok(base.join("rprof"))
}

pub fn cargo() -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    command.current_dir(workspace());
    // These describe xtask. ring's build script watches them, and would have rprof built again.
    for (name, _) in env::vars_os() {
        let starts = |start| name.as_encoded_bytes().starts_with(start);
        if starts(b"CARGO_PKG_".as_slice()) || starts(b"CARGO_MANIFEST_") {
            command.env_remove(name);
        }
    }
    command
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

pub fn as_root(program: impl AsRef<OsStr>) -> Command {
    if is_root() {
        return Command::new(program);
    }
    let mut command = Command::new("sudo");
    command.arg(program);
    command
}

pub fn on_path(program: &str) -> bool {
    env::var_os("PATH")
        .is_some_and(|path| env::split_paths(&path).any(|dir| dir.join(program).is_file()))
}

/// Builds the release binary and returns its path.
pub fn build_rprof() -> Result<PathBuf> {
    cargo().args(["build", "--release", "--locked", "--package", "rprof"]).run()?;
    Ok(target_dir().join("release/rprof"))
}

/// Builds the four libraries and the examples of `rprof-marks`, beside the release binary.
pub fn build_mark_libraries() -> Result<()> {
    let build = ["build", "--release", "--locked", "--package"];
    cargo()
        .args(&build[..3])
        .args(LIBRARY_PACKAGES.iter().flat_map(|it| ["--package", it]))
        .run()?;
    // Cargo builds loom for the examples too, which do not use it.
    let of_loom = ["loom", "regex-automata", "regex-syntax"];
    let unoptimised =
        of_loom.map(|name| format!("--config=profile.release.package.{name}.opt-level=0"));
    cargo()
        .args(build)
        .args(["rprof-marks", "--examples", "--all-features"])
        .args(unoptimised)
        .run()
}

/// After [`build_mark_libraries`].
pub fn compile_marked_program(name: &str, into: &Path) -> Result<PathBuf> {
    let include = format!("-I{}", workspace().join("marks/include").display());
    let library = target_dir().join("release/librprof_marks.a").display().to_string();
    compile_program(name, &[&include, &library], into)
}

/// What `rprof report --json` prints for a view.
pub fn report_rows(rprof: &Path, recording: &Path, view: &str) -> Result<Vec<Value>> {
    let mut report = Command::new(rprof);
    let text = report.arg("report").arg(recording).args(["--json", "--view", view]).read()?;
    Ok(serde_json::from_value(serde_json::from_str::<Value>(&text)?["rows"].take())?)
}

/// Builds one of `tests/programs`, optimised.
pub fn compile_program(name: &str, flags: &[&str], into: &Path) -> Result<PathBuf> {
    let (source, output) = (workspace().join(format!("tests/programs/{name}.c")), into.join(name));
    Command::new("gcc")
        .args(["-O2", "-pthread"])
        .arg(source)
        .args(flags)
        .arg("-o")
        .arg(&output)
        .run()?;
    Ok(output)
}

pub trait Run {
    fn run(&mut self) -> Result<()>;
    /// Runs the command and returns its trimmed standard output.
    fn read(&mut self) -> Result<String>;
}

impl Run for Command {
    fn run(&mut self) -> Result<()> {
        let status = self.status().with_context(|| format!("cannot start {self:?}"))?;
        ensure!(status.success(), "{self:?} failed with {status}");
        Ok(())
    }

    fn read(&mut self) -> Result<String> {
        self.stderr(Stdio::inherit());
        let output = self.output().with_context(|| format!("cannot start {self:?}"))?;
        ensure!(output.status.success(), "{self:?} failed with {}", output.status);
        Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
    }
}
