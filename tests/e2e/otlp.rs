//! The agent, beside a receiver that decodes with OpenTelemetry's own package.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Agent, Finished, Store, Workspace, assert_near, received, wait_until};

fn with_receiver() -> (Workspace, Store) {
    let work = Workspace::new();
    work.compile("chain", &[]);
    let store = Store::of_otlp(&work);
    (work, store)
}

fn agent(work: &Workspace, store: &Store, options: &str) -> Command {
    work.agent(&format!("--otlp {} --spool spool {options}", store.url))
}

/// Those of the requests that were accepted.
pub fn samples(work: &Workspace) -> Vec<Value> {
    received(work, 200).iter().flat_map(|it| it["samples"].as_array().unwrap().clone()).collect()
}

fn frame<'a>(sample: &'a Value, name: &str) -> Option<&'a Value> {
    sample["frames"].as_array().unwrap().iter().find(|it| it["name"] == name)
}

fn seconds(samples: &[Value], kind: &str, process: &str) -> f64 {
    let own = samples
        .iter()
        .filter(|it| it["type"] == kind && it["resource"]["process.executable.name"] == process);
    own.map(|it| it["nanoseconds"].as_f64().unwrap() / 1e9).sum()
}

#[test]
fn frames_arrive_named_and_typed_with_build_ids_on_and_off_the_cpu() {
    let (work, store) = with_receiver();
    work.compile_as("chain.c", "anonymous", &["-Wl,--build-id=none"]);
    let agent = Agent::start(&mut agent(&work, &store, "--off-cpu"));
    let cpu_seconds = work.shell("./chain 1000").seconds("cpu_ns");
    work.shell(
        "cp /bin/sleep nap; ./nap 1 & ./anonymous 600; wait
         /usr/bin/python3 -c 'import os, time\ndef work():\n  while time.process_time() < 1: os.urandom(9999)\nwork()'",
    );
    let outcome = agent.stop();
    let all = samples(&work);
    let count = all.iter().map(|it| it["count"].as_u64().unwrap()).sum::<u64>();
    assert_eq!([outcome.count("sent"), count], [outcome.count("samples"); 2]);
    assert_near(seconds(&all, "samples", "chain"), cpu_seconds, 0.05, "CPU time");
    assert_near(seconds(&all, "off_cpu", "nap"), 1.0, 0.05, "blocked time");

    let of = |process: &str, function: &str| {
        let mut own = all
            .iter()
            .filter(|it| it["resource"]["service.name"] == process || it["thread"] == process);
        own.find(|it| it["frames"][0]["name"] == function).unwrap_or_else(|| panic!("no {process}"))
    };
    let names = of("chain", "burn")["frames"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["name"].as_str().unwrap());
    assert_eq!(Vec::from_iter(names.take(4)), ["burn", "inner", "outer", "main"]);
    let id = work.shell("readelf -n chain | sed -n 's/.*Build ID: //p'").stdout;
    let burn = &of("chain", "burn")["frames"][0];
    assert_eq!(
        [&burn["type"], &burn["ids"]],
        [&json!("native"), &json!({"process.executable.build_id.gnu": id.trim()})]
    );
    let hash = work.shell(
        "(head -c 4096 anonymous; tail -c 4096 anonymous; perl -e 'print pack \"Q>\", -s \"anonymous\"') | sha256sum",
    );
    let ids = &of("anonymous", "burn")["frames"][0]["ids"];
    assert_eq!(*ids, json!({"process.executable.build_id.htlhash": hash.stdout[..32]}));
    let in_python =
        all.iter().find(|it| frame(it, "work").is_some() && it["frames"][0]["type"] == "kernel");
    assert_eq!(frame(in_python.unwrap(), "work").unwrap()["type"], "cpython");
}

#[test]
fn the_usual_variables_apply_and_wrong_ones_are_named() {
    let (work, store) = with_receiver();
    let variables = [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", &*format!("{}/prefix/", store.url)),
        ("OTEL_EXPORTER_OTLP_HEADERS", "authorization=Bearer%20hunter2, x-team = shop"),
        ("OTEL_EXPORTER_OTLP_PROFILES_COMPRESSION", "none"),
        ("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip"),
        ("OTEL_RESOURCE_ATTRIBUTES", "host.name=web%2C1,service.name=loses"),
        ("OTEL_SERVICE_NAME", "shop"),
    ];
    let agent = Agent::start(work.agent("--spool spool --otlp").envs(variables));
    work.shell("./chain 300");
    agent.stop();
    let request = &received(&work, 200)[0];
    let headers =
        ["authorization", "x-team", "content-encoding"].map(|it| request["headers"][it].as_str());
    assert_eq!(headers, [Some("Bearer hunter2"), Some("shop"), None]);
    assert_eq!(request["path"], "/prefix/v1development/profiles");
    let resource = &request["samples"][0]["resource"];
    assert_eq!([&resource["host.name"], &resource["service.name"]], ["web,1", "shop"]);

    for (ending, value) in
        [("PROTOCOL", "grpc"), ("TIMEOUT", "1s"), ("HEADERS", "hunter2"), ("ENDPOINT", "4318")]
    {
        let name = format!("OTEL_EXPORTER_OTLP_{ending}");
        let said =
            Finished::run(work.agent("--spool spool --otlp").envs(variables).env(&name, value))
                .stderr;
        assert!(
            said.contains(&name) && !said.contains("hunter2") && !said.contains("Recording"),
            "{said}"
        );
    }
}

#[test]
fn only_what_otlp_allows_is_sent_again_and_it_arrives_once() {
    let (work, mut store) = with_receiver();
    for status in ["400", "401", "404", "500", "partly"] {
        store.answer(status);
        let agent = Agent::start(&mut agent(&work, &store, ""));
        work.shell("./chain 200");
        let outcome = agent.stop();
        let (word, said) =
            if status == "partly" { ("sent", "over the quota") } else { ("dropped", "not today") };
        assert_eq!([outcome.count(word), outcome.count("spooled")], [outcome.count("samples"), 0]);
        assert!(outcome.stderr.contains(said), "{}", outcome.stderr);
    }
    work.write("received.jsonl", "");
    let mut cpu_seconds = 0.0;
    for status in ["502", "503", "504"] {
        store.answer(status);
        let agent = Agent::start(&mut agent(&work, &store, ""));
        cpu_seconds += work.shell("./chain 300").seconds("cpu_ns");
        assert_eq!(agent.stop().count("dropped"), 0);
    }
    store.answer("429");
    let mut agent = Agent::start(&mut agent(&work, &store, ""));
    assert!(agent.rprof.find_message("rprof: cannot send").contains("429"));
    store.answer("200");
    agent.rprof.await_message("rprof: sending to");
    wait_until("the spool is empty", || work.shell("find spool -type f").stdout.is_empty());
    agent.stop();

    let (accepted, time) = (received(&work, 200), |it: &Value| it["seconds"].as_f64().unwrap());
    assert!(time(&accepted[0]) >= time(&received(&work, 429)[0]) + 2.0);
    assert_eq!(
        BTreeSet::from_iter(accepted.iter().map(|it| it["id"].to_string())).len(),
        accepted.len()
    );
    assert_near(seconds(&samples(&work), "samples", "chain"), cpu_seconds, 0.05, "CPU time");
}
