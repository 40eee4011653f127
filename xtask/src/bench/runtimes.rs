//! What the frames of a JVM and of Node add to a sample, how much rprof slows each, and what the agent
//! keeps for two JVMs.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use anyhow::{Context, Result};

use super::Bench;
use super::agent::Agent;
use super::pauses::microseconds_a_sample;
use super::table::{Goal, Table};
use crate::shell::{Run, compile_program, workspace};
use crate::tools;

const RPROF: &str = "\"$RPROF\" record -o out.rprof --";
/// The JDK's own XML library, which takes javac about a quarter of a minute.
const COMPILE: &str =
    "javac -nowarn -Xlint:none --patch-module java.xml=java.xml -d classes @sources";

pub fn run(bench: &Bench, table: &mut Table) -> Result<()> {
    let (jdk, in_scratch) = (tools::java("21")?, |script: &str| {
        Command::new("sh").args(["-ec", script]).current_dir(&bench.scratch).read().map(drop)
    });
    ["java", "javac"]
        .iter()
        .try_for_each(|it| symlink(jdk.join("bin").join(it), bench.path(it)))?;
    fs::copy(workspace().join("tests/programs/Pauses.java"), bench.path("Pauses.java"))?;
    in_scratch("./javac Pauses.java")?;
    symlink(tools::node_release("24")?.join("bin/node"), bench.path("node"))?;
    fs::copy(workspace().join("tests/programs/pauses.js"), bench.path("pauses.mjs"))?;
    compile_program("pauses", &["-DDEPTH=60"], bench.scratch.path())?;

    let tiers = [
        (
            "Java",
            "compiled",
            "java -XX:CompileCommand=quiet -XX:CompileCommand=dontinline,Pauses::* Pauses gaps",
        ),
        ("Java", "interpreted", "java -Xint Pauses gaps"),
        ("Node", "optimised", "node --no-turbo-inlining --no-maglev-inlining pauses.mjs gaps"),
        ("Node", "interpreted", "node --no-opt --no-maglev --no-sparkplug pauses.mjs gaps"),
    ];
    for (runtime, tier, program) in tiers {
        let (mut own, mut native) = (Vec::new(), Vec::new());
        for _ in 0..bench.runs {
            own.push(microseconds_a_sample(bench, RPROF, program)?);
            native.push(microseconds_a_sample(bench, RPROF, "pauses 3000")?);
        }
        let measure = format!("{runtime}: pause at 60 {tier} frames, against 60 native ones");
        table.add(&measure, "µs", &own, &native, Goal::WithinTimesPeer(2.0));
    }

    for (runtime, program) in [("Java", "java Pauses work"), ("Node", "node pauses.mjs work")] {
        let (mut sampled, mut alone) = (Vec::new(), Vec::new());
        for _ in 0..bench.runs {
            sampled.push(bench.microseconds(RPROF, program, "work_ns")? / 1e3);
            alone.push(bench.microseconds("", program, "work_ns")? / 1e3);
        }
        let measure = format!("{runtime}: time at 997 Hz, against no profiler");
        table.add(&measure, "ms", &sampled, &alone, Goal::WithinTimesPeer(1.02));
    }

    let archive = jdk.join("lib/jvm/lib/src.zip");
    let archive = archive.to_str().context("the cache's path is not UTF-8")?;
    in_scratch(&format!(
        "python3 -m zipfile -e '{archive}' .; find java.xml -name '[A-Z]*.java' > sources"
    ))?;
    let agent = Agent::start(bench)?;
    in_scratch(&format!("./{COMPILE} 2>/dev/null & ./{COMPILE} 2>/dev/null; wait"))?;
    table.add(
        "Agent, beside two runs of javac: peak memory",
        "MB",
        &[agent.megabytes("VmHWM:")?],
        &[],
        Goal::AtMost(100.0),
    );
    Ok(())
}
