//! Marks, from a program through either carrier into every output.

use std::collections::{BTreeMap, BTreeSet};

use rprof_remotery::Message;
use serde_json::json;

use crate::support::{
    Finished, Folded, Running, Server, Workspace, assert_near, built, wait_until,
};

const CARRIERS: [&str; 2] = ["ring", "uprobe"];

fn marked() -> Workspace {
    let work = Workspace::new();
    work.compile_with_library("marked.c", "marked", "librprof_marks.a");
    work
}

/// Every call is there with its own time, and every sample is under the marks that were open.
#[track_caller]
fn assert_served(work: &Workspace, requests: f64, truth: &Finished) {
    let marks = work.report("a.rprof --view marks");
    for name in ["accept", "request", "parse", "tick"] {
        assert_eq!(marks.row(name).number("calls"), requests, "{name}");
    }
    assert_eq!(
        marks.sum("repaired") + work.report("a.rprof --view summary").sum("marks_lost"),
        0.0
    );
    assert_near(
        marks.row("request").seconds("total_wall_ns"),
        truth.seconds("request_ns"),
        0.03,
        "requests",
    );
    work.shell("$RPROF export a.rprof -o a.folded");
    let folded = Folded::read(&work.path("a.folded"));
    for (function, marks) in
        [("parse", &["request", "parse"][..]), ("slow_path", &["request"]), ("unmarked", &[])]
    {
        let stacks = || {
            folded.stacks.iter().filter(|stack| stack.frames[0] == "marked" && stack.has(function))
        };
        assert!(stacks().count() > 0, "{function}");
        for stack in stacks() {
            let open: Vec<&str> =
                stack.frames[1..].iter().map_while(|it| it.strip_prefix("[mark] ")).collect();
            assert_eq!(open, marks, "{:?}", stack.frames);
        }
    }
    let threads = work.report("a.rprof --view threads --process marked");
    assert!(threads.row("a worker with a long name").number("samples") > 100.0);
}

#[test]
fn either_carrier_works_with_a_command_a_pid_and_the_whole_machine() {
    let work = marked();
    for carrier in CARRIERS {
        let record = format!("$RPROF record --marks-via {carrier} -o a.rprof");
        assert_served(&work, 100.0, &work.shell(&format!("{record} -- ./marked 100")));
        let begun_in = &work.report("a.rprof --view spans --mark parse").rows[0].0["begun_in"];
        assert_eq!(*begun_in, if carrier == "uprobe" { json!("serve") } else { json!(null) });

        let program = Running::ready(&mut work.command(&["./marked", "100"]));
        let rprof =
            Running::recording(&mut work.script(&format!("exec {record} -p {}", program.pid())));
        let truth = program.finish().succeeded();
        rprof.finish().succeeded();
        assert_served(&work, 100.0, &truth);

        let rprof = Running::recording(&mut work.script(&format!("exec {record} -a")));
        let truth = work.shell("./marked 100");
        rprof.signal(rustix::process::Signal::INT);
        rprof.finish().succeeded();
        assert_served(&work, 100.0, &truth);
    }
}

#[test]
fn either_carrier_works_in_a_container_with_its_own_clock_and_through_the_shared_library() {
    let work = Workspace::new();
    work.compile_with_library("marked.c", "marked", "librprof_marks.so");
    let contain =
        "unshare --pid --fork --mount-proc --time --monotonic 100000 setpriv --reuid 65534";
    for carrier in CARRIERS {
        let truth = work.shell(&format!(
            "$RPROF record --marks-via {carrier} -o a.rprof -- {contain} ./marked 100"
        ));
        assert_served(&work, 100.0, &truth);
    }
}

#[test]
fn reports_find_the_slow_requests_and_what_they_did() {
    let work = marked();
    work.shell("$RPROF record --off-cpu -o a.rprof -o a.trace.json -o a.rbin -- ./marked 200");
    let marks = work.report("a.rprof --view marks");
    let request = marks.row("request");
    assert!(request.seconds("p50_ns") < 0.02 && request.seconds("p99_ns") > 0.043, "{request:?}");
    assert_eq!(marks.row("cache miss").number("calls"), 4.0);
    for row in &work.report("a.rprof --view spans --top 4").rows {
        assert!(
            row.0["tags"]["id"].as_u64().unwrap() % 50 == 49 && row.0["tags"]["user"] == "<b>ann",
            "{row:?}"
        );
    }
    assert!(work.report("a.rprof --view frames").rows[3].seconds("wall_ns") > 0.044);

    let slowest = work.report("a.rprof --mark request --slowest 1");
    assert_near(slowest.row("slow_path").seconds("total_cpu_ns"), 0.08, 0.1, "two slow requests");
    assert!(!slowest.names().contains(&"unmarked"));
    let has_slow_path = |limit| {
        work.report(&format!("a.rprof --mark request {limit}")).names().contains(&"slow_path")
    };
    assert!(has_slow_path("--min-length 35ms") && !has_slow_path("--max-length 35ms"));
    let [slow, quick] =
        [49, 48].map(|id| work.report(&format!("a.rprof --mark request --tag id={id}")));
    assert_near(slow.row("slow_path").seconds("total_cpu_ns"), 0.04, 0.1, "one slow request");
    assert!(
        quick.row("[mark] request").number("calls") == 1.0 && !quick.names().contains(&"slow_path")
    );
    let span = &work.report("a.rprof --view spans --top 1").rows[0];
    assert_near(span.seconds("cpu_ns"), 0.042, 0.1, "the CPU time of a slow request");
    assert!(
        work.report("a.rprof --mark request --tag id=49 --tag user=bob")
            .stderr
            .contains("lists the tags")
    );
    let naps =
        |filter: &str| work.report(&format!("a.rprof {filter}")).row("nap").seconds("sleep_ns");
    assert!(naps("") > 0.19 && naps("--mark request") == naps(""));

    let counters = work.report("a.rprof --view counters");
    assert_eq!(
        [counters.row("queue/served").number("last"), counters.row("balance").number("max")],
        [200.0, -7.0]
    );
    let logs = work.report("a.rprof --view logs");
    assert_eq!(Vec::from_iter(logs.rows.iter().map(|row| &row.0["text"])), ["all served", "bye"]);

    let trace: serde_json::Value = serde_json::from_str(&work.read("a.trace.json")).unwrap();
    let count = |name: &str| {
        trace["traceEvents"].as_array().unwrap().iter().filter(|it| it["name"] == name).count()
    };
    assert_eq!(
        [count("link(accept -> request)"), count("cache miss"), count("all served")],
        [400, 4, 1]
    );
    work.check_remotery("--viewer-safe a.rbin");
    let micros = work.report("a.rbin").row("request").number("samples");
    assert_near(
        micros * 1e3,
        request.number("total_wall_ns"),
        0.001,
        "requests in Remotery's trace",
    );
}

#[test]
fn the_live_stream_has_marks_properties_and_log_text() {
    let work = marked();
    let waiting = Running::start(&mut work.command(&["cat"]));
    let program = Running::ready(&mut work.command(&["./marked", "500"]));
    let pids = format!("{},{}", waiting.pid(), program.pid());
    let server = Server::start(
        &mut work.rprof(&["live", "-p", &pids, "--listen", "0", "--window", "500ms"]),
    );
    let mut stream = server.stream().unwrap();
    stream.until_logged("Type help");
    let truth = std::thread::spawn(|| program.finish().succeeded());
    work.check_remotery(&format!("{} 1 --viewer-safe", server.stream_url()));
    let mut messages = stream.until_logged(": bye");
    messages.extend(stream.until(|_, it| matches!(it, Message::Properties { .. })));

    let (mut requests, mut served) = (Vec::new(), 0.0);
    for message in &messages {
        match message {
            Message::Tree { samples, .. } if stream.names[&samples[0].name] == "request" => {
                assert_eq!(stream.names[&samples[1].name], "parse");
                requests.push(samples[0].length / 1e6);
            }
            Message::Properties { properties, .. } => {
                served = properties
                    .iter()
                    .find(|it| stream.names[&it.name] == "served")
                    .map_or(0.0, |it| it.value);
            }
            _ => {}
        }
    }
    assert_eq!((requests.len(), served), (500, 500.0));
    assert_near(
        requests.iter().sum(),
        truth.join().unwrap().seconds("request_ns"),
        0.03,
        "requests",
    );
    wait_until("the history has moved on", || server.ask("marks")["rows"] == json!([]));
}

#[test]
fn a_tracing_span_is_timed_across_its_await_and_its_threads() {
    let work = Workspace::new();
    for carrier in CARRIERS {
        let service = built("examples/tokio_service");
        work.shell(&format!(
            "$RPROF record --marks-via {carrier} -o a.rprof -- '{}'",
            service.display()
        ));
        let spans = work.report("a.rprof --view spans");
        let ids =
            BTreeSet::from_iter(spans.rows.iter().map(|row| row.0["tags"]["id"].as_u64().unwrap()));
        assert!(ids.into_iter().eq(0..100) && spans.rows.len() == 100);
        assert!(
            spans.rows[99].seconds("wall_ns") > 0.053 && spans.rows[50].seconds("wall_ns") < 0.075
        );

        // Of a request's 53 ms, 50 are spent awaiting.
        for row in &spans.rows {
            assert!(
                (0.003..row.seconds("wall_ns") - 0.049).contains(&row.seconds("polled_ns")),
                "{row:?}"
            );
        }
        let marked = work.report("a.rprof --view summary --mark request").sum("cpu_ns");
        assert_near(spans.sum("cpu_ns"), marked, 0.02, "the CPU time of all requests");
        // A filter may take some of a request's polls, so that their sum would be too small.
        let slowest = &spans.rows[0];
        let middle = slowest.seconds("start_ns") + 0.025;
        for filter in [format!("--from {middle}"), format!("--thread {}", slowest.number("tid"))] {
            let narrowed = work.report(&format!("a.rprof --view spans {filter}"));
            assert!(narrowed.rows[0].0["polled_ns"].is_null(), "{filter}");
        }

        let mut threads = BTreeMap::<String, BTreeSet<u64>>::new();
        for row in work.report("a.rprof --view logs").rows {
            let id = row.0["text"].as_str().unwrap().rsplit("id=").next().unwrap();
            threads.entry(id.into()).or_default().insert(row.number("tid") as u64);
        }
        assert!(threads.values().any(|tids| tids.len() == 2), "no request moved");
        let samples = |filter| {
            work.report(&format!("a.rprof {filter}")).row("tokio_service::render").number("samples")
        };
        assert!(samples("") > 100.0 && samples("--mark request") == samples(""));
    }
}

#[test]
fn the_examples_and_the_cpp_guards_work() {
    let work = Workspace::new();
    work.compile_with_library("../../marks/examples/frames.c", "frames", "librprof_marks.a");
    work.compile_with_library("scoped_marks.cpp", "scoped", "librprof_marks.a");
    let server = built("examples/server");
    work.shell(&format!(
        "$RPROF record -o a.rprof -- sh -c './scoped; ./frames & {}; wait'",
        server.display()
    ));
    let marks = work.report("a.rprof --view marks");
    let calls = ["request", "frame", "outer", "inner 1", "caught"]
        .map(|name| marks.row(name).number("calls"));
    assert_eq!((calls, marks.sum("repaired")), ([1000.0, 500.0, 1.0, 1.0, 1.0], 0.0));
}
