//! The whole test suite, as CI runs it.

mod left_out;
mod supplies;

use std::panic::resume_unwind;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs, thread};

use anyhow::{Result, ensure};

use self::supplies::{Supplies, Variables};
use crate::shell::{Run, build_mark_libraries, cargo, is_root, target_dir, workspace};
use crate::{dist, ebpf, tools, vm};

#[derive(clap::Args)]
pub struct Options {
    /// Also run what is slow: every version of Python, large inputs, Firefox, `cargo install --git`, and more in QEMU
    #[arg(long)]
    all: bool,
    /// Install what the tests need, say what would be left out, and run nothing
    #[arg(long)]
    install_only: bool,
}

/// The end-to-end tests that need the packages, or a machine on which nothing else runs.
const LATER: [&str; 28] = [
    "agent_folder::",
    "browser::",
    "cgroup_v1::",
    "containers::",
    "faults::",
    "frames::",
    "graphics::",
    "heap::",
    "heaptrack::",
    "installing::",
    "java::",
    "kubernetes::",
    "manual::",
    "node::",
    "off_cpu::",
    "otlp::",
    "perf_data::",
    "pushing::",
    "run_queue::",
    "scripts::",
    "selections::",
    "serving::",
    "stream::",
    "stress::",
    "system_counters::",
    "targets::",
    "timing::",
    "wait_causes::",
];

/// Optimising the crate again would take minutes.
const UNOPTIMISED: &str = "profile.release.package.rprof.opt-level=0";

fn check_formats() -> Result<()> {
    tools::install_linters()?;
    for manifest in ["Cargo.toml", "fuzz/Cargo.toml", "profiler-ebpf/Cargo.toml"] {
        cargo().args(["fmt", "--all", "--check", "--manifest-path", manifest]).run()?;
    }
    // A macro declares the modules in these folders, and `cargo fmt` does not look inside macros.
    for folder in ["model/measure", "query/filter"] {
        let files = fs::read_dir(workspace().join("profiler-analysis/src").join(folder))?;
        let files = files.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
        Command::new("rustfmt").args(["--check", "--edition=2024"]).args(files).run()?;
    }
    Ok(())
}

fn lint(supplies: &Supplies) -> Result<()> {
    let everything = ["--quiet", "--locked", "--workspace", "--all-features", "--all-targets"];
    cargo().arg("clippy").args(everything).args(["--", "-D", "warnings"]).run()?;
    if supplies.has_rust_sources {
        ebpf::clippy()?;
    }
    let Some(path) = &supplies.new_node else { return Ok(()) };
    Command::new("npm").args(["run", "lint"]).env("PATH", path).current_dir(workspace()).run()
}

fn unit_tests() -> [Command; 2] {
    let mut others = cargo();
    others.args(["test", "--locked", "--workspace", "--all-features", "--exclude", "rprof"]);
    let checked = "profile.release.package.rprof.overflow-checks=true";
    [others, test_rprof(&["--lib", "--config", UNOPTIMISED, "--config", checked])]
}

/// Lints, and builds what later tests need, in the CPU time that nothing else wants.
fn prepare_when_idle(options: &Options, supplies: &Supplies) -> Result<Variables> {
    let thread = rustix::thread::gettid().as_raw_nonzero().to_string();
    Command::new("chrt").args(["--idle", "--pid", "0", &thread]).run()?;
    lint(supplies)?;
    unit_tests().iter_mut().try_for_each(|it| it.args(["--quiet", "--no-run"]).run())?;
    let mut variables =
        vec![("RPROF_TEST_DIST", dist::pack(&target_dir().join("release"))?.into())];
    if options.all {
        variables.push(("RPROF_TEST_INSTALLED", install_from_git()?.into()));
    }
    Ok(variables)
}

/// Installs the files as they are now, through a repository of their own.
fn install_from_git() -> Result<PathBuf> {
    let (root, work) = (target_dir().join("installed"), tempfile::tempdir()?);
    let snapshot = "git init -q .; git --work-tree=\"$0\" add --all
        git -c user.name=test -c user.email= -c commit.gpgsign=false commit -qm snapshot";
    Command::new("sh").args(["-ec", snapshot]).arg(workspace()).current_dir(&work).run()?;
    // Cargo takes a git checkout for unchanged, so the libraries that it shares must be up to date.
    let mut refresh = cargo();
    refresh.args(["build", "--quiet", "--release", "--locked", "--package", "rprof", "--lib"]);
    refresh.args(["--config", UNOPTIMISED]).run()?;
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

/// Does both at once. `background` has a thread of its own, whose priority it may lower.
fn beside<A: Send, B>(
    background: impl FnOnce() -> A + Send,
    foreground: impl FnOnce() -> B,
) -> (A, B) {
    thread::scope(|scope| {
        let (thread, outcome) = (scope.spawn(background), foreground());
        (thread.join().unwrap_or_else(|panic| resume_unwind(panic)), outcome)
    })
}

fn install(options: &Options) -> Result<Supplies> {
    let supplies = supplies::install(options.all)?;
    let is_ci = env::var("CI").is_ok_and(|it| !["", "0", "false"].contains(&it.as_str()));
    ensure!(
        !(is_ci && supplies.left_out.lacks_a_tool()),
        "CI is set, so no tool may be missing.\n{}",
        supplies.left_out
    );
    Ok(supplies)
}

pub fn run(options: &Options) -> Result<()> {
    if options.install_only {
        return install(options).map(|supplies| print!("{}", supplies.left_out));
    }
    check_formats()?;
    let list_tests = || test_rprof(&["--test", "e2e", "--", "--list"]).read();
    // The one mostly waits for downloads, and the other for the CPUs.
    let (supplies, listing) =
        beside(|| install(options), || build_mark_libraries().and_then(|()| list_tests()));
    let supplies = supplies?;
    left_out::check_names(&listing?)?;
    let outcome = lint_and_test(options, &supplies);
    print!("\n{}", supplies.left_out);
    outcome
}

fn lint_and_test(options: &Options, supplies: &Supplies) -> Result<()> {
    let skips = supplies.left_out.skips();
    // One at a time, because they compare samples with CPU time.
    let end_to_end = |selection: &[&str], more: Variables| {
        let mut tests = test_rprof(&["--test", "e2e", "--", "--test-threads=1"]);
        tests.args(selection).args(&skips).envs(supplies.variables.clone()).envs(more).run()
    };
    let (prepared, tested) = beside(
        || prepare_when_idle(options, supplies),
        || end_to_end(&LATER.map(|module| ["--skip", module]).concat(), Vec::new()),
    );
    let prepared = prepared?;
    tested?;
    for mut tests in unit_tests() {
        tests
            .args(["--", "--include-ignored"])
            .args(&skips)
            .envs(supplies.variables.clone())
            .run()?;
    }
    test_rprof(&["--doc"]).run()?;
    end_to_end(&LATER, prepared)?;

    // The tests have built it, and `cargo build` would do so again with other features.
    vm::run(if options.all { vm::Breadth::Full } else { vm::Breadth::Brief })?;
    if options.all {
        vm::old_server::run()?;
    }
    if options.all && supplies.has_rust_sources { vm::run_arm64() } else { Ok(()) }
}
