//! Runs the targets of `fuzz/` under libFuzzer.

use std::fs;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::shell::{Run, target_dir, workspace};
use crate::tools;

/// An input of at most this many bytes is a finding if it takes longer, or more memory.
const LIMITS: [&str; 3] = ["-max_len=20000", "-timeout=10", "-rss_limit_mb=1024"];

#[derive(clap::Args)]
pub struct Options {
    /// One of fuzz/targets; by default each in turn
    target: Option<String>,
    /// For each target
    #[arg(long, default_value_t = 60, value_parser = clap::value_parser!(u32).range(1..))]
    seconds: u32,
}

fn cargo_fuzz(task: &str) -> Result<Command> {
    let mut command = Command::new(tools::cargo_fuzz()?);
    command.arg(task).current_dir(workspace());
    Ok(command)
}

pub fn run(options: &Options) -> Result<()> {
    let (folder, all) = (workspace().join("fuzz"), cargo_fuzz("list")?.read()?);
    let is_chosen = |name: &&str| options.target.as_ref().is_none_or(|it| it == name);
    let chosen = Vec::from_iter(all.lines().filter(is_chosen));
    ensure!(!chosen.is_empty(), "no such target; there are {}", all.replace('\n', ", "));
    // libFuzzer is C++.
    tools::install_debian_packages(&["g++"])?;
    // So that the dependencies are those that rprof is built with.
    fs::copy(workspace().join("Cargo.lock"), folder.join("Cargo.lock"))?;

    let mut failed = Vec::new();
    for name in chosen {
        let corpus = folder.join("corpus").join(name);
        fs::create_dir_all(&corpus)?;
        let mut fuzzer = cargo_fuzz("run")?;
        // Sanitizers need nightly, and the parsers are safe Rust.
        fuzzer.args([name, "--dev", "--sanitizer", "none", "--codegen-units", "16"]);
        fuzzer.arg("--target-dir").arg(target_dir().join("fuzz")).env("RPROF_FUZZ_SEEDS", corpus);
        fuzzer.arg("--").args(LIMITS).arg(format!("-max_total_time={}", options.seconds));
        // Some views take a hundred times as long as the parser, and would get all the time.
        fuzzer.args(["-entropic_scale_per_exec_time=1", "-print_final_stats=1"]);
        failed.extend(fuzzer.run().is_err().then_some(name));
    }
    ensure!(failed.is_empty(), "{} failed; findings are in fuzz/artifacts", failed.join(", "));
    Ok(())
}
