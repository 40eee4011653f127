//! The server: who may read it, and what it keeps.

use std::net::TcpListener;

use rustix::process::Signal;

use crate::support::{Finished, Running, Server, Workspace, assert_near, wait_until};

const ROUTES: [&str; 7] = ["", "main.js", "style.css", "api/status", "api/tree", "api/save", "rmt"];

fn view(work: &Workspace, options: &[&str]) -> Server {
    work.write("a.folded", "app;main;work 3\n");
    Server::start(work.rprof(&["view", "a.folded"]).args(options))
}

#[test]
fn every_route_needs_the_token_our_own_host_and_our_own_origin() {
    let work = Workspace::new();
    let server = view(&work, &["--listen", "0"]);
    assert!(server.host.starts_with("127.0.0.1:") && server.root.len() == 34, "{}", server.root);
    let wrong = format!("/{}/", "0".repeat(32));
    for route in ROUTES {
        let path = format!("{}{route}", server.root);
        let own = format!("Origin: http://{}\r\n", server.host);
        assert_eq!(
            server.request(&path, &own).0,
            if route == "rmt" { 400 } else { 200 },
            "{route}"
        );
        for refused in [
            server.request(&format!("/{route}"), ""),
            server.request(&format!("{wrong}{route}"), ""),
            server.request(&path, "Host: rebound.example\r\n"),
            server.request(&path, "Origin: http://other.example\r\n"),
        ] {
            assert_eq!(refused.0, 403, "{route}");
        }
        assert_eq!(server.request(&path, "Origin: null\r\n").0 == 403, route != "rmt", "{route}");
    }
    assert_ne!(view(&work, &["--listen", "0"]).root, server.root);
}

#[test]
fn the_token_and_the_address_can_be_chosen_within_limits() {
    let work = Workspace::new();
    let open = view(&work, &["--listen", "0", "--no-token"]);
    assert!(open.root == "/" && open.stream().is_some());

    let command = |token: &str, options: &[&str]| {
        let mut command = work.rprof(&[&["view", "a.folded"], options].concat());
        command.env("RPROF_TOKEN", token);
        command
    };
    let mut everywhere = Server::start(&mut command("my-Key_1", &["--listen", "0.0.0.0:0"]));
    assert_eq!(everywhere.root, "/my-Key_1/");
    assert!(everywhere.rprof.await_message("rprof: warning:").contains("open to the network"));

    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    for (mut refused, cause) in [
        (command("a", &["--listen", &port]), &format!("port {port} is in use")[..]),
        (command("a", &["--listen", "0.0.0.0:0", "--no-token"]), "only on a loopback address"),
        (command("a/b", &["--listen", "0"]), "RPROF_TOKEN"),
        (work.rprof(&["record", "--serve", &port, "--", "touch", "ran"]), "is in use"),
    ] {
        let run = Finished::run(&mut refused);
        assert!(run.code == Some(1) && run.stderr.contains(cause), "{}", run.stderr);
    }
    assert_eq!(work.files(), ["a.folded"]);
}

#[test]
fn a_question_that_makes_no_sense_gets_a_reason_and_the_next_an_answer() {
    let work = Workspace::new();
    let server = view(&work, &["--listen", "0"]);
    for (question, status) in [
        ("tree?from=soon", 400),
        ("tree?by=colour", 400),
        ("callers", 400),
        ("callers?function=absent", 422),
        ("flat?from=1&to=2", 422),
        ("waits", 422),
        ("tree?mark=absent&slowest=NaN", 422),
        ("timeline?from=1e300&to=-1&buckets=0", 200),
        ("timeline?to=inf&buckets=99999999", 200),
        ("nothing", 404),
    ] {
        assert_eq!(
            server.request(&format!("{}api/{question}", server.root), "").0,
            status,
            "{question}"
        );
    }
    assert_eq!(server.ask("tree")["whole"], 3);
}

#[test]
fn live_keeps_only_its_window_and_saves_it_with_its_names() {
    let work = Workspace::new();
    work.compile("chain", &[]);
    let mut program = Running::ready(&mut work.command(&["./chain", "60000"]));
    program.release();
    let options = ["live", "-p", &program.pid(), "--listen", "0", "--window", "1s"];
    let mut server = Server::start(&mut work.rprof(&options));
    wait_until("the window has moved on", || {
        server.ask("status")["from"].as_f64().unwrap() > 2500.0
    });
    work.write("saved.rprof", server.get("api/save"));
    let summary = work.report("saved.rprof --view summary");
    assert_near(summary.sum("duration_ns") / 1e9, 1.05, 0.1, "the window");
    assert_near(summary.sum("cpu_ns"), summary.sum("duration_ns"), 0.15, "a busy thread");
    assert!(summary.stderr.is_empty() && summary.sum("truncated") == 0.0, "{}", summary.stderr);
    assert!(work.report("saved.rprof").row("inner").number("total_percent") > 99.0);

    drop(program);
    server.rprof.await_message("The target has ended");
    wait_until("the page knows", || server.ask("status")["isLive"] == false);
    assert!(server.ask("tree")["whole"].as_f64().unwrap() > 0.0);
    server.rprof.signal(Signal::INT);
    server.rprof.finish().succeeded();
    assert_eq!(work.files(), ["chain", "saved.rprof"]);
}

#[test]
fn a_served_recording_is_the_same_in_the_browser_and_on_disk() {
    let work = Workspace::new();
    work.compile("work_and_sleep", &[]);
    let script = "./work_and_sleep 1200 </dev/null; touch done; cat";
    let options =
        ["record", "--off-cpu", "--serve", "0", "-o", "a.rprof", "--", "sh", "-c", script];
    let server = Server::start(&mut work.rprof(&options));
    wait_until("the work is done", || work.path("done").exists());
    let now = || server.ask("status")["to"].as_f64().unwrap();
    let done = now();
    wait_until("its last block is in", || now() > done + 1000.0);
    let served = server.ask("tree?process=work_and_sleep&weight=wall")["whole"].as_f64().unwrap();
    server.rprof.finish().succeeded();
    let recorded = work.report("a.rprof --process work_and_sleep --view summary");
    assert_eq!(
        served,
        ["cpu_ns", "sleep_ns", "wait_ns", "runnable_ns"]
            .map(|key| recorded.sum(key))
            .iter()
            .sum::<f64>()
    );
    assert!(served > 1e9);
}
