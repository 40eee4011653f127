//! What `--heap` costs a command, beside heaptrack, and rprof's own memory under it.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use anyhow::Result;

use super::Bench;
use super::measure::Measured;
use super::table::{Goal, Table, median};
use crate::shell::{Run, build_mark_libraries, compile_program, workspace};
use crate::tools;

const RPROF: &str = "\"$RPROF\" record --heap -o out.rprof --";
/// Its library alone, without the program that names its stacks afterwards.
const HEAPTRACK: &str =
    "DUMP_HEAPTRACK_OUTPUT=raw LD_PRELOAD=/usr/lib/heaptrack/libheaptrack_preload.so";
const PROGRAMS: [(&str, &str); 3] = [
    ("sqlite3", "sqlite3 :memory: '.read heap.sql'"),
    ("a C++ compile", "$compiler -quiet -O2 -fpreprocessed a.ii -o a.s"),
    ("NumPy", "/usr/bin/python3 heap_arrays.py"),
];

pub fn run(bench: &Bench, table: &mut Table) -> Result<()> {
    tools::install_debian_packages(&["g++", "heaptrack", "python3-numpy", "sqlite3"])?;
    build_mark_libraries()?;
    compile_program("heap", &["-fno-builtin"], bench.scratch.path())?;
    for file in ["heap.sql", "heap_arrays.py", "heap_compiled.cpp"] {
        fs::copy(workspace().join("tests/programs").join(file), bench.path(file))?;
    }
    Command::new("g++")
        .args(["-E", "heap_compiled.cpp", "-o", "a.ii"])
        .current_dir(&bench.scratch)
        .run()?;

    let pair = |profiler| {
        bench.microseconds(profiler, "heap loop 100000000", "pair_ns").map(|it| 1e3 * it)
    };
    let added =
        (0..bench.runs).map(|_| Ok(pair(RPROF)? - pair("")?)).collect::<Result<Vec<f64>>>()?;
    table.add("Heap: added to a malloc and its free", "ns", &added, &[], Goal::AtMost(5.0));

    for (name, command) in PROGRAMS {
        compare(bench, table, name, command)?;
    }

    let peak = |options: &str| {
        let mut rprof = Command::new(&bench.rprof);
        rprof.args(["record", "--heap", "-o", "out.rprof"]).args(options.split(' '));
        let rprof = rprof.current_dir(&bench.scratch).stdin(Stdio::null()).stdout(Stdio::null());
        Ok::<_, anyhow::Error>([Measured::start(rprof)?.finish()?.peak_megabytes])
    };
    // The command's memory counts too, since rprof waits for it.
    let hoard = peak("--heap-interval 1 -- ./heap hoard 10000000")?;
    table.add(
        "Heap: peak memory at ten million live samples",
        "MB",
        &hoard,
        &[],
        Goal::AtMost(600.0),
    );
    let churn = |seconds| peak(&format!("-F 199 -- ./heap churn {seconds}"));
    table.add(
        "Heap: peak memory in 60 s of churn, against 6 s",
        "MB",
        &churn(60)?,
        &churn(6)?,
        Goal::WithinTimesPeer(1.1),
    );
    Ok(())
}

fn compare(bench: &Bench, table: &mut Table, name: &str, command: &str) -> Result<()> {
    let ways = [(RPROF, ""), ("", HEAPTRACK), ("", "")];
    let mut millis = ways.map(|_| Vec::new());
    for _ in 0..3 * bench.runs {
        for ((profiler, settings), millis) in ways.into_iter().zip(&mut millis) {
            let script = format!(
                "#!/bin/sh\ncompiler=$(g++ -print-prog-name=cc1plus); start=$(date +%s%N)\n\
                 {settings} {command} || exit\necho work_ns $(($(date +%s%N) - start))"
            );
            fs::write(bench.path("timed"), script)?;
            fs::set_permissions(bench.path("timed"), fs::Permissions::from_mode(0o755))?;
            millis.push(bench.microseconds(profiler, "timed", "work_ns")? / 1e3);
        }
    }
    let [own, peer, alone] = &millis;
    table.add(
        &format!("Heap: {name}, against no profiler"),
        "ms",
        own,
        alone,
        Goal::WithinTimesPeer(1.03),
    );
    let [own, peer] = [own, peer].map(|it| [median(it) - median(alone)]);
    table.add(
        &format!("Heap: added to {name}, against heaptrack"),
        "ms",
        &own,
        &peer,
        Goal::WithinTimesPeer(0.1),
    );
    Ok(())
}
