//! Marks at the edges: short lives, forks, floods, scribbles and recorders that die.

use rustix::process::Signal;

use crate::support::{Running, Workspace, wait_until};

const CARRIERS: [&str; 2] = ["ring", "uprobe"];

fn odd() -> Workspace {
    let work = Workspace::new();
    work.compile_with_library("odd_marks.c", "odd", "librprof_marks.a");
    work
}

fn calls(work: &Workspace, file: &str, name: &str) -> f64 {
    work.report(&format!("{file} --view marks")).row(name).number("calls")
}

fn lost(work: &Workspace) -> f64 {
    work.report("a.rprof --view summary").sum("marks_lost")
}

#[test]
fn one_mark_before_an_exit_and_those_of_forked_children_arrive() {
    let work = odd();
    for carrier in CARRIERS {
        let script = "for i in 1 2 3 4 5; do ./odd 0 once; done; ./odd 5 fork";
        work.shell(&format!("$RPROF record --marks-via {carrier} -o a.rprof -- sh -c '{script}'"));
        assert_eq!(
            ["only", "parent", "child"].map(|it| calls(&work, "a.rprof", it)),
            [5.0, 1.0, 5.0],
            "{carrier}"
        );
        assert_eq!(lost(&work) + work.report("a.rprof --view marks").sum("repaired"), 0.0);
    }
}

#[test]
fn under_a_flood_received_and_lost_add_up_to_what_was_sent() {
    let work = odd();
    for (carrier, each) in [("ring", 1_500_000), ("uprobe", 100_000)] {
        let mut program = Running::ready(&mut work.command(&["./odd", &each.to_string(), "flood"]));
        let options = ["record", "--marks-via", carrier, "-o", "a.rprof", "-p", &program.pid()];
        let rprof = Running::recording(&mut work.rprof(&options));
        program.release();
        assert_eq!(program.read_line(), "flooding\n");
        rprof.signal(Signal::STOP);
        assert_eq!(program.read_line(), "flooded\n");
        rprof.signal(Signal::CONT);
        assert!(rprof.finish().succeeded().stderr.contains("marks were lost"));
        let (received, lost) = (work.report("a.rprof --view marks").sum("calls"), lost(&work));
        assert!(
            received > 0.0 && received + lost == f64::from(1 + 2 * each),
            "{carrier}: {received} + {lost}"
        );
    }
}

#[test]
fn a_scribbled_or_shrunken_ring_costs_only_marks() {
    let work = odd();
    work.shell(
        "$RPROF record -o a.rprof -o a.rbin -o a.html -o a.trace.json -- ./odd 600 scribble",
    );
    assert!(calls(&work, "a.rprof", "sound") == 1.0 && lost(&work) > 0.0);
    work.shell("$RPROF record -o a.rprof -- ./odd 5 shrink");
    assert_eq!(lost(&work), 5.0);
}

#[test]
fn unmatched_begins_and_ends_are_repaired_and_flagged() {
    let work = odd();
    work.shell("$RPROF record -o a.rprof -- ./odd 0 unmatched");
    let spans = work.report("a.rprof --view spans");
    assert_eq!(
        [&spans.row("before").0["repair"], &spans.row("never ended").0["repair"]],
        ["unknownStart", "unfinished"]
    );
    let tree = work.report("a.rprof --view tree");
    assert_eq!(tree.names().iter().filter(|&&name| name == "[mark] fib").count(), 1);
    assert_eq!(tree.row("[mark] fib").number("calls"), 3.0);
}

#[test]
fn marks_are_on_only_while_a_recorder_lives_and_two_can_share_them() {
    let work = odd();
    let mut program = Running::start(&mut work.command(&["./odd", "0", "state"]));
    let pid = program.pid();
    let mut is_on = || program.ask("") == "on\n";
    let record = |carrier, file| {
        Running::recording(&mut work.rprof(&[
            "record",
            "--marks-via",
            carrier,
            "-o",
            file,
            "-p",
            &pid,
        ]))
    };
    assert!(!is_on());
    for carrier in CARRIERS {
        let recorders = [record("ring", "a.rprof"), record(carrier, "b.rprof")];
        for rprof in recorders {
            assert!(is_on());
            rprof.signal(Signal::INT);
            rprof.finish().succeeded();
        }
        assert!(!is_on());
        assert_eq!(
            ["a.rprof", "b.rprof"].map(|it| calls(&work, it, "asked")),
            [1000.0, 2000.0],
            "{carrier}"
        );

        drop(record(carrier, "killed.rprof"));
        wait_until("the program notices", || !is_on());
    }
}

#[test]
fn a_process_outside_the_target_is_left_off() {
    let work = odd();
    let (target, cgroup) = (Running::start(&mut work.command(&["cat"])), work.cgroup());
    for options in [["-p", &target.pid()], ["--cgroup", cgroup.path.to_str().unwrap()]] {
        let _rprof = work.start_recording(&options);
        assert_eq!(Running::start(&mut work.command(&["./odd", "0", "state"])).ask(""), "off\n");
    }
    let _rprof = work.start_recording(&["-a", "--marks-via", "off"]);
    assert_eq!(Running::start(&mut work.command(&["./odd", "0", "state"])).ask(""), "off\n");
}

#[test]
fn marks_go_on_after_a_program_closes_its_descriptors_or_its_main_thread_ends() {
    let work = odd();
    work.shell("$RPROF record -o a.rprof -- ./odd 800 daemon");
    assert_eq!((calls(&work, "a.rprof", "tick"), lost(&work)), (800.0, 0.0));
    work.shell("$RPROF record --marks-via uprobe -o a.rprof -- ./odd 200 orphan");
    assert!(calls(&work, "a.rprof", "tick") > 150.0 && lost(&work) > 0.0);
}

#[test]
fn no_program_waits_for_a_recorder_that_is_stopped() {
    const LONGEST_WAIT: f64 = 0.25;
    let work = odd();
    let target = Running::start(&mut work.command(&["cat"]));
    let rprof = work.start_recording(&["-p", &target.pid()]);
    rprof.signal(Signal::STOP);
    wait_until("its notice is stale", || {
        work.shell("./odd 0 start").seconds("start_ns") < LONGEST_WAIT
    });
}

#[test]
fn a_c_program_reads_its_own_marks() {
    assert_eq!(
        odd().shell("./odd 0 flight").stdout,
        "12:task: 13:task: 5:key:text 14:task: 15:task: "
    );
}

#[test]
fn bpftrace_sees_the_probe() {
    let work = odd();
    let script = r#"usdt:./odd:rprof:mark { printf("saw %d %s\n", arg0, str(arg1)); }"#;
    let traced = work.shell(&format!("bpftrace -e '{script}' -c './odd 0 once'"));
    assert!(traced.stdout.contains("saw 4 only"), "{}{}", traced.stdout, traced.stderr);
}
