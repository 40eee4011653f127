//! Records under Debian's kernels in QEMU, whose verifiers refuse programs that newer ones accept.

mod cases;
mod guest;
pub mod old_server;

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

pub use self::cases::Breadth;
use self::cases::{Case, PRINTED};
use self::guest::AARCH64;
pub use self::guest::Processor;
use crate::shell::{build_mark_libraries, build_rprof, target_dir};
use crate::{folded, tools};

const KERNELS: [&str; 2] = ["6.1", "6.12"];
/// The verifier gives up at a million. Growth towards that should be noticed early.
const BASE_BUDGET: u64 = 20_000;
/// What a runtime's walker may add to a program.
const WALKER_BUDGET: u64 = 15_000;
const WHOLE_BUDGET: u64 = 250_000;
const FEWEST_SAMPLES: u64 = 50;
/// The guest's C library is stripped, and has no name for the start of a thread.
const ROOTS: [&str; 4] = [";_start;", ";worker;", ";runtime.goexit;", ";Thread._bootstrap_[j];"];

pub fn build_and_run(wants_arm: bool) -> Result<()> {
    if wants_arm && Processor::of_host() != AARCH64 {
        return run_arm64();
    }
    build_rprof()?;
    build_mark_libraries()?;
    run(Breadth::Full)
}

/// Once rprof and the mark libraries are built.
pub fn run(breadth: Breadth) -> Result<()> {
    run_on(Processor::of_host(), &target_dir().join("release"), breadth)
}

/// On aarch64 it has nothing to add to [`run`].
pub fn run_arm64() -> Result<()> {
    if Processor::of_host() == AARCH64 {
        return Ok(());
    }
    run_on(AARCH64, &AARCH64.cross_compile()?, Breadth::Full)
}

pub fn install() -> Result<()> {
    install_for(Processor::of_host())
}

fn install_for(processor: Processor) -> Result<()> {
    let emulator = processor.emulator_package;
    tools::install_debian_packages(&["cpio", "g++", "libc6-dev", emulator, "systemtap-sdt-dev"])?;
    KERNELS.into_iter().try_for_each(|series| processor.archive(None).kernel(series).map(drop))
}

fn run_on(processor: Processor, built: &Path, breadth: Breadth) -> Result<()> {
    install_for(processor)?;
    let work = tempfile::tempdir()?;
    let initramfs = processor.build_initramfs(built, work.path(), breadth)?;
    let images = KERNELS.map(|series| processor.archive(None).kernel(series));
    let consoles = std::thread::scope(|scope| {
        let initramfs = &initramfs;
        let machines = images.map(|image| scope.spawn(move || processor.boot(&image?, initramfs)));
        machines.map(|it| it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    });
    let judge = |(series, console): (&str, Result<String>)| {
        let (console, log) =
            (console?, target_dir().join(format!("vm-{}-{series}.log", processor.name)));
        fs::write(&log, &console)?;
        let verdict = check(series, &console, breadth);
        let lines = console.lines().filter(|line| verdict.is_err() && !line.starts_with("rprof;"));
        lines.for_each(|line| eprintln!("{line:.300}"));
        verdict.with_context(|| format!("see {}", log.display()))
    };
    Vec::from_iter(KERNELS.into_iter().zip(consoles).map(judge)).into_iter().collect()
}

fn check(series: &str, console: &str, breadth: Breadth) -> Result<()> {
    let between =
        |before: &str, after: &str| Some(console.split_once(before)?.1.split_once(after)?.0);
    ensure!(console.contains(&format!("Linux {series}.")), "Linux {series} did not run rprof");
    // The doctor runs twice, because the programs take another path in a pid namespace.
    let before_counts = console.split(" instructions verified)");
    let counts: Vec<u64> =
        before_counts.filter_map(|it| it.rsplit('(').next()?.parse().ok()).collect();
    ensure!(counts.len() == 4, "Linux {series} refused the programs");
    let before_bases = console.split(" without walkers");
    let bases: Vec<u64> =
        before_bases.filter_map(|it| it.rsplit(' ').next()?.parse().ok()).collect();
    ensure!(bases.len() == 2, "Linux {series} refused the programs without their walkers");
    for (&[all, probes], base) in counts.as_chunks().0.iter().zip(bases) {
        println!(
            "Linux {series}: {base} instructions verified, {all} with all walkers, {probes} for probes"
        );
        ensure!(base <= BASE_BUDGET, "that is over the budget of {BASE_BUDGET}");
        ensure!(all <= WHOLE_BUDGET, "all together are over the budget of {WHOLE_BUDGET}");
        ensure!(
            probes <= BASE_BUDGET + (all - base).max(WALKER_BUDGET),
            "probes are over their budget"
        );
    }
    let walkers =
        console.split("'s walker").filter_map(|it| it.rsplit(", ").next()?.split_once(" for "));
    let walkers = Vec::from_iter(
        walkers.filter_map(|(count, name)| Some((count.parse::<u64>().ok()?, name))),
    );
    ensure!(!walkers.is_empty(), "Linux {series} measured no walker");
    for (count, name) in walkers {
        ensure!(
            count <= WALKER_BUDGET,
            "{name} takes {count}, over a walker's budget of {WALKER_BUDGET}"
        );
    }

    check_instructions(between("<annotated>", "</annotated>").unwrap_or_default())
        .with_context(|| format!("Linux {series} failed on annotate"))?;

    let mut failures = Vec::from_iter(PRINTED.into_iter().filter(|it| !console.contains(it)));
    for Case { name, chain, share, .. } in breadth.cases() {
        let stacks = between(&format!("<{name}>"), &format!("</{name}>")).unwrap_or_default();
        let samples = folded::count(stacks, |_| true);
        let is_whole = |stack: &str| ROOTS.iter().any(|root| stack.contains(root));
        let found = folded::share(stacks, |stack| is_whole(stack) && stack.contains(chain));
        println!("Linux {series}: {name}: {:.1}% of {samples} show {chain}", 100.0 * found);
        failures.extend((samples < FEWEST_SAMPLES || found < *share).then_some(name));
    }
    ensure!(failures.is_empty(), "Linux {series} failed on {failures:?}");
    Ok(())
}

/// Nearly all of `burn`'s own samples are in its loop, which runs from a jump's target to that jump.
fn check_instructions(printed: &str) -> Result<()> {
    let listing: Value = serde_json::from_str(&printed[printed.find('{').context("no JSON")?..])?;
    let rows = listing["rows"].as_array().context("no rows")?;
    let is_product = |row: &Value| row["text"].as_str().is_some_and(|it| it.contains("mul "));
    let in_loop = |jump: &Value| {
        let addresses = jump["target"].as_u64()?..=jump["address"].as_u64()?;
        let is_inside =
            |it: &&Value| it["address"].as_u64().is_some_and(|it| addresses.contains(&it));
        let inside = Vec::from_iter(rows.iter().filter(is_inside));
        (inside.len() <= 4 && inside.iter().any(|it| is_product(it))).then_some(inside)
    };
    let inside = rows.iter().find_map(in_loop).context("no short loop multiplies")?;
    let samples = |row: &Value| row["self_samples"].as_u64().unwrap_or_default();
    let (all, own) =
        (rows.iter().map(samples).sum::<u64>(), inside.into_iter().map(samples).sum::<u64>());
    ensure!(all >= FEWEST_SAMPLES && 10 * own >= 9 * all, "its loop has {own} of {all} samples");
    Ok(())
}
