//! Whether rprof's own time and memory grow faster than what it records.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};

use super::Bench;
use super::attached::{self, Attached};
use super::measure::{Cost, Measured};
use super::table::{Goal, Table};
use crate::shell::{Run, compile_program, workspace};
use crate::tools;

const FACTOR: u32 = 10;
const MOST_RUNS: u32 = 3;

/// What there is more of, rprof's options, and a shell's command for a size.
type Case = (&'static str, &'static str, fn(u32) -> String);

/// Each runtime runs a thousand different functions for each unit of size.
const RECORDINGS: [Case; 11] = [
    ("duration", "--off-cpu", |size| format!("./crowd {} 2", 6000 * size)),
    ("threads", "--off-cpu", |size| format!("./crowd {} {}", 1000 * size, 1000 * size)),
    ("processes", "--off-cpu", |size| {
        format!("./spawner 500 {} 1000 plain ./spawner", 2000 * size)
    }),
    ("live blocks", "--heap --heap-force --heap-interval 1", |size| {
        format!("./heap hoard {}", 20_000 * size)
    }),
    ("functions of Python", "", |size| {
        format!(
            "python3 -c 'for n in range({size}000): exec(f\"def f{{n}}(): sum(range(50000))\\nf{{n}}()\")'"
        )
    }),
    ("functions of Ruby", "", |size| {
        format!(
            "ruby -e '{size}000.times {{ |n| eval \"def f#{{n}} = 20000.times {{}}; f#{{n}}\" }}'"
        )
    }),
    ("functions of PHP", "", |size| {
        format!(
            "php -r 'for ($n = 0; $n < {size}000; $n++) eval(\"function f$n() {{ for (\\$i = 0; \\$i < 200000; \\$i++); }} f$n();\");'"
        )
    }),
    ("functions of Perl", "", |size| {
        format!("perl -e 'eval \"sub f$_ {{ 1 for 1 .. 40000 }} f$_()\" for 1 .. {size}000'")
    }),
    ("functions of Node", "", |size| {
        format!(
            "./node -e 'for (let n = 0; n < {size}000; n++) eval(`(function f${{n}}() {{ for (let i = 0; i < 3e5; i++); }})()`)'"
        )
    }),
    ("classes of Java", "", |size| format!("java graph.CallGraph unload {size}000")),
    ("records of a jitdump", "", |size| format!("./jitdump {size}000 flushed")),
];

/// What there is more of, a shell's command that makes a file of a size, and rprof's arguments.
type Reading = (&'static str, fn(u32) -> String, &'static str);

const READINGS: [Reading; 3] = [
    (
        "samples in perf.data",
        |size| {
            format!(
                "perf record -q -N -F 9973 --call-graph dwarf -o input ./crowd {} 2",
                300 * size
            )
        },
        "report input",
    ),
    ("stacks, for a page", many_stacks, "export input -o out.html"),
    ("stacks, for a table of lines", many_stacks, "report input --view lines"),
];

fn many_stacks(size: u32) -> String {
    format!(
        "seq {} | sed -E 's/(.*)(..)/app;main;f\\2;g\\1;h& 1/' | tail -n +100 > input",
        20_000 * size
    )
}

pub fn run(bench: &Bench, table: &mut Table) -> Result<()> {
    tools::install_debian_packages(&["default-jdk-headless", "php-cli", "python3", "ruby"])?;
    for program in ["crowd", "spawner", "jitdump", "heap"] {
        compile_program(program, &["-fno-builtin"], bench.scratch.path())?;
    }
    let shell = |script: &str| {
        let mut shell = Command::new("sh");
        shell.args(["-ec", script]).env("RPROF", &bench.rprof).current_dir(&bench.scratch);
        shell.stdin(Stdio::null()).stdout(Stdio::null());
        shell
    };
    shell("ln -sf \"$NODE\" node; javac -d . \"$SOURCE\"")
        .env("NODE", tools::node_release("24")?.join("bin/node"))
        .env("SOURCE", workspace().join("tests/programs/CallGraph.java"))
        .run()?;
    for (name, options, command) in RECORDINGS {
        compare(bench, table, name, |size| record(bench, options, &command(size)))?;
    }
    for (name, make, arguments) in READINGS {
        compare(bench, table, name, |size| {
            shell(&make(size)).run()?;
            Measured::start(shell(&format!("exec \"$RPROF\" {arguments}")).stderr(Stdio::null()))?
                .finish()
        })?;
    }
    Ok(())
}

fn compare(
    bench: &Bench,
    table: &mut Table,
    name: &str,
    cost_at: impl Fn(u32) -> Result<Cost>,
) -> Result<()> {
    let mut costs = [Vec::new(), Vec::new()];
    for _ in 0..bench.runs.min(MOST_RUNS) {
        for (size, runs) in [FACTOR, 1].into_iter().zip(&mut costs) {
            runs.push(cost_at(size)?);
        }
    }
    let mut add = |measure: &str, unit, pick: fn(&Cost) -> f64| {
        let [large, small] = costs.each_ref().map(|it| Vec::from_iter(it.iter().map(pick)));
        let goal = Goal::WithinTimesPeer(FACTOR.into());
        table.add(&format!("Ten times the {name}: {measure}"), unit, &large, &small, goal);
    };
    add("own CPU", "s", |it| it.cpu_seconds);
    add("peak memory", "MB", |it| it.peak_megabytes);
    Ok(())
}

fn record(bench: &Bench, options: &str, command: &str) -> Result<Cost> {
    // These columns are the CPU time of the shell's children, in ticks of 10 ms.
    let cpu = "awk '{ printf \"cpu_ns %.0f\\n\", ($16 + $17) * 1e7 }' /proc/$$/stat";
    fs::write(
        bench.path("work"),
        format!("#!/bin/sh\necho ready; read _\n{command} >/dev/null || exit\n{cpu}"),
    )?;
    fs::set_permissions(bench.path("work"), fs::Permissions::from_mode(0o755))?;
    let Attached { cost, cpu_nanos, summary, said } =
        attached::record(bench, &format!("exec \"$RPROF\" record {options}"), "work", |_| Ok(()))?;
    ensure!(summary["lost"] == 0, "lost samples cost nothing: {said}");
    let is_whole = summary["cpu_ns"].as_f64().is_some_and(|seen| seen > 0.8 * cpu_nanos);
    ensure!(is_whole, "it has missed part of {command}: {said}");
    Ok(cost)
}
