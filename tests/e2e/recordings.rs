//! The `.rprof` file.

use std::fs;
use std::path::Path;

use rustix::process::Signal;

use crate::support::{Finished, HZ, Running, Workspace, wait_until};

#[test]
fn a_recording_opens_without_its_binaries_or_root_and_gives_the_same_stacks() {
    let work = Workspace::new();
    work.compile_as("shop.cpp", "shop", &["-g"]);
    work.shell("$RPROF record -o live.folded -o out.rprof -- ./shop 1000; rm shop; cp $RPROF rprof; mkdir -m 777 home");
    work.shell(
        "unshare --mount sh -ec 'mount -t tmpfs none /usr/lib/debug; mount -t tmpfs none /proc
         setpriv --reuid=65534 --regid=65534 --clear-groups ./rprof export out.rprof -o home/later.folded'",
    );
    assert!(work.read("live.folded").contains("shop::Cart<double>::add_up()_[i]"));
    assert_eq!(work.read("home/later.folded"), work.read("live.folded"));
}

#[test]
fn after_kill_9_all_but_the_last_second_opens_and_an_earlier_recording_survives() {
    let work = Workspace::new();
    work.compile("chain", &[]);
    let mut program = Running::ready(&mut work.command(&["./chain", "60000"]));
    program.release();
    let mut earlier = None;
    for file in ["out.rprof", "out.rprof.partial"] {
        let rprof = work.start_recording(&["-o", "out.rprof", "-p", &program.pid()]);
        let before = program.cpu_seconds();
        wait_until("it has worked", || program.cpu_seconds() - before > 2.5);
        rprof.signal(Signal::KILL);
        rprof.finish();

        let flat = work.report(file);
        assert!(flat.stderr.contains("cut short"), "{}", flat.stderr);
        assert!(flat.row("burn").number("samples") > 1.5 * HZ);
        let now = fs::read(work.path("out.rprof")).unwrap();
        assert_eq!(earlier.get_or_insert(now.clone()), &now);
    }
    assert!(
        work.report("out.rprof").stderr.contains("unfinished recording is in out.rprof.partial")
    );
}

#[test]
fn after_a_full_disk_what_fitted_opens() {
    let work = Workspace::new();
    work.compile("chain", &[]);
    let script = "mkdir small; mount -t tmpfs -o size=12k none small
                  $RPROF record -F 2000 -o small/a.rprof -o b.folded -- ./chain 5000 || echo status $?
                  cp small/a.rprof .";
    let run = Finished::run(&mut work.command(&["unshare", "--mount", "sh", "-ec", script]));
    assert!(
        run.stdout.ends_with("status 1\n") && run.stderr.contains("No space left"),
        "{}",
        run.stderr
    );
    let flat = work.report("a.rprof");
    assert!(flat.stderr.contains("cut short") && flat.row("burn").number("samples") > 700.0);
    assert!(work.read("b.folded").contains("burn"));
}

fn version_1() -> Vec<u8> {
    fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/recordings/version-1.rprof"))
        .unwrap()
}

#[test]
fn a_newer_version_is_refused_by_name() {
    let work = Workspace::new();
    let mut bytes = version_1();
    bytes[8] = 7;
    work.write("new.rprof", bytes);
    let run = Finished::run(&mut work.rprof(&["report", "new.rprof"]));
    assert_eq!(run.code, Some(1));
    assert!(
        run.stderr.contains("format version 7") && run.stderr.contains("upgrade"),
        "{}",
        run.stderr
    );
}

/// A recording of `contended.c`. Every later release must read the same from it.
#[test]
fn version_1_opens_whole() {
    let work = Workspace::new();
    work.write("old.rprof", version_1());
    let summary = work.report("old.rprof --view summary");
    assert_eq!(summary.stderr, "");
    let keys = ["duration_ns", "samples", "truncated", "lost", "cpu_ns", "wait_ns"];
    assert_eq!(
        keys.map(|key| summary.sum(key) as u64),
        [800_816_419, 122, 0, 0, 613_065_250, 1_987_079_312]
    );

    let threads = work.report("old.rprof --view threads");
    let keys = ["cpu_ns", "wait_ns", "runnable_ns"];
    assert_eq!(
        keys.map(|key| threads.row("left").number(key) as u64),
        [205_887_648, 407_494_624, 180_015_360]
    );
    let wait = &work.report("old.rprof --view waits --thread left").rows[0];
    assert!(wait.0["name"] == "take_lock" && wait.0["waker"] == "middle");
    let line = &work.report("old.rprof --view lines --function work_for").rows[0];
    assert!(line.0["file"].as_str().unwrap().ends_with("stopwatch.h") && line.0["line"] == 22);
}

#[test]
fn a_recording_that_its_command_deletes_is_written_again() {
    let work = Workspace::new();
    work.compile("chain", &[]);
    work.shell("$RPROF record -o a.rprof -- sh -ec './chain 1000; rm a.rprof'");
    assert!(work.report("a.rprof").row("burn").number("samples") > 0.95 * HZ);
}
