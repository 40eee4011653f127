//! Programs whose inlined functions are described in `.dwo` files or a `.dwp` package.

use crate::support::{Finished, Running, Workspace, program_source, tool};

const CHAIN: [&str; 3] =
    ["main", "shop::Cart<double>::check_out(int)", "shop::Cart<double>::add_up()_[i]"];
const WARNING: &str = "lacks inlined functions";

/// Builds `shop`, changes it with `script` and records it. Returns how much of [`CHAIN`] it
/// has, and whether rprof warned.
fn record(flags: &[&str], script: &str, options: &[&str]) -> (usize, bool) {
    let work = Workspace::new();
    work.compile_as("shop.cpp", "shop", &[&["-g", "-gsplit-dwarf"], flags].concat());
    work.shell(script);
    let run = work.record_running(Running::ready(&mut work.command(&["./shop", "300"])), options);
    let length = if run.folded.count(|it| it.has_part("add_up")) > 0 { 3 } else { 2 };
    run.folded.assert_chain(&CHAIN[..length]);
    let lines = run.stderr.lines().filter(|it| it.contains("(workload.h:")).count();
    assert!(lines > 0, "{}", run.stderr);
    (length, run.stderr.contains(WARNING))
}

#[test]
fn units_are_found_where_they_were_built_in_a_package_or_in_a_debug_directory() {
    for (flags, script, options) in [
        (&["-gdwarf-5"][..], "test -f *.dwo", &[][..]),
        (&["-gdwarf-4", "-gz"], "test -f *.dwo", &[]),
        (&["-gdwarf-5", "-fdebug-types-section"], "test -f *.dwo", &[]),
        (&["-gdwarf-4"], "dwp -e shop; rm *.dwo", &[]),
        (&[], "mkdir symbols; mv *.dwo symbols", &["--debug-dir", "symbols"]),
        (
            &[],
            "objcopy --only-keep-debug shop shop.debug; objcopy -S --add-gnu-debuglink=shop.debug shop",
            &[],
        ),
    ] {
        assert_eq!(record(flags, script, options), (3, false), "{flags:?} {script}");
    }
}

#[test]
fn a_unit_that_is_missing_damaged_or_from_another_build_is_said_and_names_nothing() {
    let other_build = "echo 'int other(void) { return 1; }' | gcc -g -gsplit-dwarf -xc -c - -o o.o; mv o.dwo shop*.dwo";
    for script in ["rm *.dwo", "truncate -s 200 *.dwo", other_build] {
        assert_eq!(record(&[], script, &[]), (2, true), "{script}");
    }
}

#[test]
fn rusts_packed_and_unpacked_debug_information_has_inlined_functions() {
    for kind in ["packed", "unpacked"] {
        let work = Workspace::new();
        let mut rustc = work.command(&[
            &tool("RPROF_TEST_RUSTC"),
            "-O",
            "-g",
            &format!("-Csplit-debuginfo={kind}"),
        ]);
        Finished::run(rustc.arg(program_source("inlining.rs"))).succeeded();
        let run = work.recorded(
            Finished::run(&mut work.rprof(&["record", "-o", "out.folded", "--", "./inlining"])),
            0.0,
        );
        run.folded.assert_share(0.97, |it| {
            it.has_chain(&["inlining::check_out", "inlining::add_up_[i]"])
        });
        assert!(!run.stderr.contains(WARNING), "{}", run.stderr);
    }
}
