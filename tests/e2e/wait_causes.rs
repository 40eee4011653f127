//! The kind of each wait, and the thread that is blamed for it.

use serde_json::Value;

use crate::support::{Report, Row, Workspace, program_source};

/// The share of the waiting time that is in rows like this.
fn share(report: &Report, is_wanted: impl Fn(&Value) -> bool) -> f64 {
    let wanted = report.rows.iter().filter(|row| is_wanted(&row.0));
    wanted.map(|row| row.number("wait_ns")).sum::<f64>() / report.sum("wait_ns")
}

#[track_caller]
fn assert_share(report: &Report, at_least: f64, is_wanted: impl Fn(&Value) -> bool) {
    let share = share(report, is_wanted);
    assert!(share >= at_least, "only {share} of {:#?}", report.rows);
}

fn was_in(row: &Value, function: &str) -> bool {
    row["blamed_stack"].as_array().is_some_and(|stack| stack.iter().any(|it| it == function))
}

#[test]
fn each_wait_has_its_kind_and_a_disk_is_never_an_interrupt() {
    let work = Workspace::new();
    work.compile("wait_kinds", &[]);
    // The workspace may be in memory, and the build's directory is not.
    let disk = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let disk = disk.path().display();
    work.shell(&format!("$RPROF record --off-cpu -o out.rprof -- env -C '{disk}' $PWD/wait_kinds"));
    for (thread, call, kind, blamed) in [
        ("mutex", "pthread_mutex_lock", "lock", Some("wait_kinds")),
        ("flock", "flock", "lock", Some("wait_kinds")),
        ("condition", "pthread_cond_wait", "condition", Some("wait_kinds")),
        ("pipe", "read", "pipe", Some("wait_kinds")),
        ("socket", "read", "network", Some("wait_kinds")),
        ("poll", "poll", "poll", Some("wait_kinds")),
        ("child", "wait4", "child", Some("wait_kinds")),
        ("timer", "read", "timer", None),
        ("fsync", ".*sys_fsync", "disk", None),
        ("fault", "filemap_fault", "page fault", None),
    ] {
        // Without kernel frames, an export must still know what they said.
        let filters = format!("--thread {thread} --focus '^{call}$'");
        work.shell(&format!("$RPROF export out.rprof {filters} --no-kernel -o part.rprof"));
        for source in [&format!("out.rprof {filters}"), "part.rprof"] {
            let waits = work.report(&format!("{source} --view wait-paths"));
            assert_share(&waits, 0.95, |it| it["kind"] == kind && it["blamed"].as_str() == blamed);
        }
    }
    let read = work.shell(
        "only='out.rprof --thread fsync --focus ^fsync$ --idle'
         for view in tree waits wait-paths; do $RPROF report $only --view $view; done
         $RPROF export $only -o out.svg; cat out.svg",
    );
    assert!(read.stdout.contains("[disk wait]") && !read.stdout.contains("an interrupt"));
}

#[test]
fn a_convoy_blames_the_holder_and_a_pipeline_its_source() {
    let work = Workspace::new();
    work.compile("convoy", &[]);
    let run = work.shell("$RPROF record --off-cpu -o out.rprof -- ./convoy 1480");
    assert!(run.stderr.contains("hold ← rebuild ← holder"), "{}", run.stderr);

    // The holder's own events are not in these selections.
    for range in ["", "--from 600ms --to 900ms"] {
        let waits = work.report(&format!("out.rprof --view waits --thread reader {range}"));
        assert!(share(&waits, |it| it["waker"] == "reader") > 0.5);
        assert_share(&waits, 0.9, |it| {
            it["kind"] == "lock" && it["blamed"] == "holder" && was_in(it, "rebuild")
        });
    }
    let paths = work.report("out.rprof --view wait-paths --thread reader");
    let longest: &Row = &paths.rows[0];
    assert!(longest.number("blamed_ns") > 0.9 * longest.number("wait_ns"), "{longest:?}");
    let tree = work.shell("$RPROF report out.rprof --view tree --thread reader").stdout;
    assert!(tree.contains("[lock wait, held by holder]"), "{tree}");

    let waits = work.report("out.rprof --view waits --thread consumer");
    assert_share(&waits, 0.9, |it| {
        it["waker"] == "relay" && it["blamed"] == "producer" && was_in(it, "put")
    });
}

#[test]
fn the_gil_of_a_stripped_python_is_named_with_its_holder() {
    let work = Workspace::new();
    let script = program_source("gil.py");
    work.shell("strip -R .note.gnu.build-id -R .gnu_debuglink -o python3 /usr/bin/python3");
    // On one CPU the holder wakes the waiter, and on several it often need not.
    for python in ["./python3", "taskset -c 0 ./python3"] {
        work.shell(&format!(
            "$RPROF record --off-cpu -o out.rprof -- {python} {}",
            script.display()
        ));
        let waits = work.report("out.rprof --view wait-paths --thread server");
        assert!(waits.sum("wait_ns") > 0.4e9);
        assert_share(&waits, 0.9, |it| {
            it["kind"] == "GIL" && it["blamed"] == "hog" && was_in(it, "crunch")
        });
        let locked = work.report("out.rprof --view wait-paths --thread locked");
        assert_share(&locked, 0.85, |it| it["kind"] == "lock");
    }
}
