//! Programs that were built for the release's C libraries work with today's, and with today's rprof.

use std::fs;

use serde_json::json;

use super::sections;
use crate::support::{Workspace, built, repository};

/// Compiles against the release's headers, links with today's `library`, and records the program.
fn record(source: &str, library: &str) -> (Workspace, String) {
    let work = Workspace::new();
    fs::copy(built(library), work.path(library)).unwrap();
    let headers = format!("-I{}", repository("tests/e2e/released/include").display());
    work.compile_as(source, "program", &["-Wall", "-Werror", &headers, &format!("./{library}")]);
    let printed = work.shell("LD_LIBRARY_PATH=. $RPROF record -o a.rprof -- ./program").stdout;
    (work, printed)
}

/// Each mark's name and its calls, in order of name. None may have needed a repair.
fn calls(work: &Workspace) -> String {
    let marks = work.report("a.rprof --view marks");
    assert_eq!(marks.sum("repaired"), 0.0);
    let describe = |name| format!("{name}*{}", marks.row(name).number("calls"));
    let mut all = Vec::from_iter(marks.names().into_iter().map(describe));
    all.sort();
    all.join(" ")
}

#[track_caller]
fn assert_log_and_property(work: &Workspace, property: &str, value: f64) {
    let line = &work.report("a.rprof --view logs").rows[0].0;
    assert_eq!([&line["thread"], &line["text"]], ["cashier", "closed"]);
    assert_eq!(work.report("a.rprof --view counters").row(property).number("last"), value);
}

#[test]
fn every_symbol_is_still_exported() {
    let work = Workspace::new();
    for (library, symbols) in sections(include_str!("symbols.txt")) {
        let archive = (library != "librprof_cuda").then_some(("a", "--extern-only"));
        for (extension, option) in archive.into_iter().chain([("so", "--dynamic")]) {
            let path = built(&format!("{library}.{extension}"));
            // With a target, nm does not try a plugin on the bitcode that Rust's objects carry.
            let nm = format!("nm --target=elf64-little --defined-only -j {option}");
            let listed = work.shell(&format!("{nm} '{}'", path.display())).stdout;
            let missing = symbols.split_whitespace().filter(|&it| !listed.lines().any(|l| l == it));
            assert_eq!(Vec::from_iter(missing), [""; 0], "missing from {}", path.display());
        }
    }
}

#[test]
fn a_program_for_librprof_marks_is_recorded_and_reads_its_own_marks() {
    for library in ["librprof_marks.a", "librprof_marks.so"] {
        let (work, printed) = record("released_marks.c", library);
        assert_eq!(calls(&work), "day*2 delivery*3 last*1 order*3 paid*3 pay*3", "{library}");
        let spans = work.report("a.rprof --view spans");
        assert_eq!(spans.row("order").0["tags"], json!({"id": -7, "user": "ann"}));
        assert_log_and_property(&work, "till/sales", 6.0);
        assert_eq!(printed, "6 0 0.75\n2:last::0:4 5:user:bob:0:0 6:id::9:0 3:::0:0 ");
    }
}

#[test]
fn a_program_for_libremotery_is_recorded_and_gets_its_callbacks() {
    for library in ["libremotery.a", "libremotery.so"] {
        let (work, printed) = record("released_remotery.c", library);
        let marks = work.report("a.rprof --view marks");
        assert_eq!(["order", "pay"].map(|it| marks.row(it).number("calls")), [1.0, 3.0]);
        assert_log_and_property(&work, "Till/Sales", 6.0);
        let mut lines = Vec::from_iter(printed.lines());
        lines.sort();
        assert_eq!(lines, ["Till: Sales=6", "cashier: order pay*3", "port 17815"], "{library}");
    }
}

/// A program that has the release's static library inside writes version 1 for good.
#[test]
fn version_1_of_the_shared_file_is_recorded() {
    let work = Workspace::new();
    work.compile("released_marks_file", &["-Wall", "-Werror"]);
    work.shell("$RPROF record -o a.rprof -o a.trace.json -- ./released_marks_file");
    assert_eq!(calls(&work), "day*99 delivery*100 order*100 paid*100");
    let order = work.report("a.rprof --view spans").row("order").clone();
    assert_eq!(order.0["tags"], json!({"id": -7, "user": "ann"}));
    assert_eq!(order.number("wall_ns"), 6000.0);
    assert_log_and_property(&work, "till/sales", 2.5);
    let trace = work.read("a.trace.json");
    assert_eq!(["s", "t"].map(|it| trace.matches(&format!("\"ph\":\"{it}\"")).count()), [100; 2]);
    assert_eq!(work.report("a.rprof --view summary").sum("marks_lost"), 3.0);
}
