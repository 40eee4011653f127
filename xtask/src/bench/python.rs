//! What Python's frames add to a sample, and how much rprof and py-spy slow a script.

use std::fs;

use anyhow::Result;

use super::Bench;
use super::pauses::microseconds_a_sample;
use super::table::{Goal, Table};
use crate::shell::{Run, workspace};
use crate::tools;

pub fn run(bench: &Bench, table: &mut Table) -> Result<()> {
    fs::copy(workspace().join("tests/programs/pauses.py"), bench.path("pauses.py"))?;
    let py_spy = tools::py_spy()?;
    for version in ["3.10", "3.11", "3.13"] {
        let home = tools::python(version)?;
        // Without this symbol's name rprof does not know the program for Python, and nothing else changes.
        let copy = "cp \"$0/bin/python3\" python; LC_ALL=C sed s/_PyRuntime/_PyRuntimX/g python > native; chmod +x native";
        std::process::Command::new("sh")
            .args(["-ec", copy])
            .arg(&home)
            .current_dir(&bench.scratch)
            .run()?;
        let under = |profiler: &str| format!("env PYTHONHOME='{}' {profiler}", home.display());
        let rprof = under("\"$RPROF\" record -o out.rprof --");
        let mut added = Vec::new();
        for _ in 0..bench.runs {
            let pause = |program| microseconds_a_sample(bench, &rprof, program);
            added.push(pause("python pauses.py gaps")? - pause("native pauses.py gaps")?);
        }
        let measure = format!("Python {version}: added to a sample at 30 frames");
        table.add(&measure, "µs", &added, &[], Goal::AtMost(5.0));
        if version == "3.13" {
            let spy = under(&format!(
                "'{}' record -r 997 -s -f raw -o out.txt -- sh -c '\"$@\"; sleep 0.2' -",
                py_spy.display()
            ));
            let (mut own, mut peer) = (Vec::new(), Vec::new());
            for _ in 0..bench.runs {
                let time = |profiler: &str| {
                    bench.microseconds(profiler, "python pauses.py work", "work_ns")
                };
                let alone = time(&under(""))?;
                own.push(time(&rprof)? / alone);
                peer.push(time(&spy)? / alone);
            }
            table.add(
                "A script's time at 997 Hz, beside py-spy",
                "×",
                &own,
                &peer,
                Goal::WithinTimesPeer(1.0),
            );
        }
    }
    Ok(())
}
