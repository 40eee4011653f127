//! Outputs that are pipes, standard output, or an earlier recording.

use rustix::process::Signal;

use crate::support::{Finished, Folded, Running, Workspace, wait_until};

#[test]
fn a_fifo_with_no_reader_says_so_costs_no_other_output_and_yields_to_a_signal() {
    let work = Workspace::new();
    work.compile("chain", &[]);
    for (fifo, signal) in
        [("p.folded", Signal::TERM), ("p.rprof", Signal::TERM), ("q.folded", Signal::INT)]
    {
        work.shell(&format!("mkfifo {fifo}; rm -f a.svg"));
        let mut rprof = Running::start(
            &mut work.rprof(&["record", "-o", fifo, "-o", "a.svg", "--", "./chain", "100"]),
        );
        rprof.release();
        rprof.await_message(&format!("rprof: {fifo} is a pipe with no reader"));
        wait_until("the file is written", || work.path("a.svg").exists());
        rprof.signal(signal);
        let run = rprof.finish();
        assert!(
            run.code == Some(128 + signal.as_raw())
                && run.stderr.contains("nothing was reading it"),
            "{}",
            run.stderr
        );
    }
}

#[test]
fn a_late_reader_gets_everything_and_one_that_never_reads_yields_to_a_signal() {
    let work = Workspace::new();
    work.write("in", String::from_iter((0..30_000).map(|it| format!("f{it:05} 1\n"))));
    work.shell(
        "mkfifo p.folded; (sleep 1; cat p.folded > out) & $RPROF export in -o p.folded; wait",
    );
    assert_eq!(work.read("out"), work.read("in"));

    work.compile("recursion", &[]);
    let script = "exec 3<>p.folded; head -c 65536 /dev/zero >&3; exec $RPROF record -o p.folded -- ./recursion 100";
    let mut rprof = Running::start(&mut work.script(script));
    rprof.release();
    rprof.await_message("  Self");
    rprof.signal(Signal::TERM);
    assert_eq!(rprof.finish().code, Some(128 + 15));
}

#[test]
fn folded_stacks_and_pprof_go_to_standard_output() {
    let work = Workspace::new();
    work.compile("chain", &[]);
    let run = work.shell("$RPROF record -o - -o a.rprof -- ./chain 200");
    assert!(run.stderr.contains("cpu_ns"), "the command's own output is lost: {}", run.stderr);
    Folded::parse(&run.stdout).assert_share(0.9, |it| it.has("burn"));
    assert_eq!(
        work.shell("$RPROF export a.rprof -o - --format pprof | $RPROF export - -o -").stdout,
        run.stdout
    );
    assert_eq!(
        work.shell(
            "$RPROF diff a.rprof a.rprof -o - > both; $RPROF export both -o - --event before"
        )
        .stdout
        .lines()
        .count(),
        run.stdout.lines().count()
    );
    assert!(work.shell("$RPROF diff both").stdout.contains("+0.0%"));

    let on_terminal =
        work.command(&["script", "-qec", "$RPROF export a.rprof -o - --format pprof", "/dev/null"]);
    assert!(Finished::run(&mut { on_terminal }).stdout.contains("to a terminal"));
    assert_eq!(work.files(), ["a.rprof", "both", "chain"]);
}

#[test]
fn an_empty_recording_leaves_the_earlier_one() {
    let work = Workspace::new();
    work.compile("chain", &[]);
    work.shell("$RPROF record -- ./chain 200; cat flamegraph.svg profile.rprof > earlier");
    let asleep = Running::ready(&mut work.command(&["./chain", "1"]));
    let run = work.shell(&format!("sleep 0.1; $RPROF record -d 0.6 -p {}", asleep.pid()));
    assert!(
        run.stderr.contains("Kept the earlier profile.rprof") && !run.stderr.contains("Wrote"),
        "{}",
        run.stderr
    );
    let emptied = Finished::run(
        &mut work.script("$RPROF export profile.rprof --thread typo -o profile.rprof"),
    );
    assert_eq!(emptied.code, Some(1));
    work.shell("cat flamegraph.svg profile.rprof | cmp - earlier");
    assert_eq!(work.files(), ["chain", "earlier", "flamegraph.svg", "profile.rprof"]);
}
