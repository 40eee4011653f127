//! Filters, on recordings of programs that say what they did.

use crate::support::{Running, Server, Workspace, assert_near};

#[test]
fn one_span_or_frame_is_selected_by_its_id_and_keeps_its_time() {
    let work = Workspace::new();
    work.compile_with_library("marked.c", "marked", "librprof_marks.a");
    work.shell("$RPROF record --off-cpu -o a.rprof -- ./marked 100");
    for view in ["spans", "frames"] {
        let slowest = &work.report(&format!("a.rprof --view {view}")).rows[0];
        let only = format!("a.rprof --span {}", slowest.0["id"]);
        let kept = work.report(&format!("{only} --view {view}"));
        assert_eq!(kept.names().iter().filter(|it| slowest.0["name"] == **it).count(), 1);
        assert_eq!(
            work.report(&format!("{only} --view summary")).sum("cpu_ns"),
            slowest.number("cpu_ns")
        );
        assert_near(work.report(&only).row("slow_path").seconds("total_cpu_ns"), 0.04, 0.25, view);

        let from = slowest.number("start_ns") + 1000.0;
        let in_range = work.report(&format!("a.rprof --view {view} --from {from}ns"));
        assert_eq!(
            ["id", "start_ns"].map(|key| &in_range.rows[0].0[key]),
            ["id", "start_ns"].map(|key| &slowest.0[key])
        );
    }
    let logged =
        |range: &str| work.report(&format!("a.rprof --view logs {range}")).rows.pop().unwrap();
    assert_eq!(logged("--from 100ms"), logged(""));
    let samples =
        |filter: &str| work.report(&format!("a.rprof --view summary {filter}")).sum("samples");
    assert!(
        samples("--drop slow_path") + samples("--focus slow_path") == samples("")
            && samples("--focus slow_path") > 0.0
    );
    assert!(!work.report("a.rprof --drop slow_path").names().contains(&"slow_path"));
}

#[test]
fn a_range_inside_a_long_wait_has_its_waker() {
    let work = Workspace::new();
    work.shell("$RPROF record --off-cpu -o a.rprof -- sh -c 'sleep 2; true'");
    let inside = "a.rprof --process sh --from 0.7 --to 0.9";
    let wait = &work.report(&format!("{inside} --view waits")).rows[0];
    assert!(wait.0["waker"] == "sleep" && wait.number("wait_ns") == 2e8, "{wait:?}");
    let thread = &work.report(&format!("{inside} --view threads")).rows[0];
    assert_near(thread.number("wait_ns"), 2e8, 0.001, "the thread's wait");
}

#[test]
fn calls_that_are_counted_and_then_also_timed_add_up() {
    let work = Workspace::new();
    work.compile("on_demand", &[]);
    let mut program = Running::ready(&mut work.command(&["./on_demand"]));
    let pid = program.pid();
    let rprof = Running::recording(&mut work.rprof(&["record", "-o", "a.rprof", "-p", &pid]));
    for kind in ["count", "time"] {
        work.shell(&format!("sleep 0.3; $RPROF ctl -p {pid} enable {kind} tick"));
        program.ask("tick 200");
    }
    program.finish().succeeded();
    let summary = rprof.finish().succeeded().stderr;
    assert!(!summary.contains("not seen to end"), "{summary}");
    for range in ["", "--from 1ms"] {
        let report = work.report(&format!("a.rprof --view probes {range}"));
        assert_eq!(
            ["calls", "untimed"].map(|key| report.row("tick").number(key)),
            [400.0, 0.0],
            "{range}"
        );
    }
}

#[test]
fn live_threads_are_named_for_their_programs_and_not_for_the_shell() {
    let work = Workspace::new();
    work.write("script.sh", "for run in $(seq 40); do sh -c 'i=0; while [ $i -lt 3000 ]; do i=$((i+1)); done; exec sleep 0.02'; done");
    let mut server = Server::start(&mut work.rprof(&[
        "live",
        "--listen",
        "0",
        "--off-cpu",
        "--",
        "bash",
        "script.sh",
    ]));
    server.rprof.await_message("The target has ended");
    work.write("a.rprof", server.get("api/save"));
    let threads = work.report("a.rprof --view threads");
    let count = |name| threads.names().into_iter().filter(|it| *it == name).count();
    assert_eq!([count("sleep"), count("sh"), count("bash")], [40, 0, 1]);
    let shown = server.ask("threads")["rows"].to_string();
    assert!(shown.contains(r#""sleep""#) && !shown.contains(r#""sh""#), "{shown}");
}
