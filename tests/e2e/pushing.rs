//! The agent, beside a stand-in for Pyroscope.

use std::collections::BTreeSet;
use std::fs;
use std::net::TcpListener;

use serde_json::{Value, json};

use crate::support::{Agent, Finished, Store, Workspace, assert_near, received, wait_until};

/// Go merges their payloads.
fn total(work: &Workspace, requests: &[Value], options: &str, function: &str) -> f64 {
    let files = requests.iter().map(|it| format!(" {}.pb.gz", it["id"].as_str().unwrap()));
    work.pprof_total(&format!("{options}{}", String::from_iter(files)), function)
}

fn spooled_bytes(work: &Workspace) -> u64 {
    let files = fs::read_dir(work.path("spool")).unwrap().flatten();
    files.filter_map(|it| it.metadata().ok()).map(|it| it.len()).sum()
}

fn with_chain() -> Workspace {
    let work = Workspace::new();
    work.compile("chain", &[]);
    work
}

fn with_certificate() -> Workspace {
    let work = with_chain();
    work.shell(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=store \
         -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE \
         -keyout key.pem -out certificate.pem",
    );
    work
}

#[test]
fn go_reads_each_services_cpu_time_from_what_came_over_tls() {
    let work = with_certificate();
    let store = Store::start(&work, "https");
    work.write("login", "\u{feff}me:hunter2\r\n");
    let options = "--ca-file certificate.pem --basic-file login --tenant shop --label zone=é";
    let agent = Agent::start(&mut store.agent(&work, options));

    let cgroup = work.cgroup();
    let container = format!("docker-{}.scope", "5c".repeat(32));
    let cpu_seconds = ["cart@7.service", &container].map(|name| {
        let place = cgroup.path.join(name);
        let script = format!(
            "cd '{}'; echo $$ > cgroup.procs; cd -; ./chain 1000; sleep 0.6",
            place.display()
        );
        fs::create_dir(&place).unwrap();
        let seconds = work.shell(&script).seconds("cpu_ns");
        fs::remove_dir(place).map(|()| seconds).unwrap()
    });
    let outcome = agent.stop();
    assert_eq!(
        ["sent", "spooled", "dropped"].map(|it| outcome.count(it)),
        [outcome.count("samples"), 0, 0]
    );

    let (all, host) = (received(&work, 200), work.shell("uname -n").stdout);
    assert!(
        all.iter()
            .all(|it| it["authorization"] == "Basic bWU6aHVudGVyMg==" && it["tenant"] == "shop")
    );
    let common = json!({"__name__": "process_cpu", "__delta__": "false", "host": host.trim(), "zone": "é", "process": "chain"});
    let own = [
        json!({"service_name": "cart"}),
        json!({"service_name": "chain", "container": "5c5c5c5c5c5c"}),
    ];
    for (mut labels, cpu_seconds) in own.into_iter().zip(cpu_seconds) {
        labels.as_object_mut().unwrap().extend(common.as_object().unwrap().clone());
        let series = Vec::from_iter(all.iter().filter(|it| it["labels"] == labels).cloned());
        assert!(series.len() > 1, "{labels}");
        assert_near(
            total(&work, &series, "-unit=ns -focus=outer", "burn") / 1e9,
            cpu_seconds,
            0.05,
            "CPU time",
        );
    }
}

#[test]
fn a_store_that_is_not_trusted_gets_nothing() {
    let work = with_certificate();
    let store = Store::start(&work, "https");
    let mut agent = Agent::start(store.agent(&work, "").env("RPROF_PUSH_TOKEN", "hunter2"));
    work.shell("./chain 200");
    assert!(agent.rprof.find_message("rprof: cannot send").contains("certificate"));
    let outcome = agent.stop();
    assert!(outcome.count("spooled") > 0 && work.read("received.jsonl").is_empty());
}

#[test]
fn each_sample_arrives_once_through_a_store_that_is_down_slow_and_busy_and_a_restart() {
    let work = with_chain();
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let agent = Agent::start(&mut work.agent(&format!("--push http://{closed} --spool spool")));
    let mut cpu_seconds = work.shell("./chain 700").seconds("cpu_ns");
    let down = agent.stop();
    assert_eq!(down.count("spooled"), down.count("samples"));

    let mut store = Store::start(&work, "http");
    store.answer("hang");
    let mut agent = Agent::start(store.agent(&work, "").env("RPROF_PUSH_TOKEN", "hunter2"));
    cpu_seconds += work.shell("./chain 1200").seconds("cpu_ns");
    store.answer("429");
    assert!(agent.rprof.find_message("rprof: cannot send").contains("429"));
    store.answer("200");
    agent.rprof.await_message("rprof: sending to");
    wait_until("the spool is empty", || spooled_bytes(&work) == 0);
    let back = agent.stop();
    assert_eq!(
        back.count("sent") + back.count("spooled"),
        down.count("samples") + back.count("samples")
    );
    assert!(
        !back.stderr.contains("hunter2") && back.stderr.contains("[secret]"),
        "{}",
        back.stderr
    );

    let (refused, mut all) = (received(&work, 429), received(&work, 200));
    let seconds = |it: &Value| it["seconds"].as_f64().unwrap();
    let retried = all.iter().filter(|it| refused.iter().any(|refused| refused["id"] == it["id"]));
    assert!(retried.map(seconds).reduce(f64::min).unwrap() >= seconds(&refused[0]) + 2.0);
    assert_eq!(BTreeSet::from_iter(all.iter().map(|it| it["id"].to_string())).len(), all.len());
    assert_eq!(all[0]["authorization"], "Bearer hunter2");
    all.retain(|it| it["labels"]["process"] == "chain");
    assert_near(total(&work, &all, "-unit=ns", "burn") / 1e9, cpu_seconds, 0.05, "CPU time");
}

#[test]
fn a_series_that_the_store_never_takes_holds_up_no_other() {
    let work = with_chain();
    let store = Store::start(&work, "http");
    let mut agent = Agent::start(&mut store.agent(&work, ""));
    work.shell("cp chain surplus; ./surplus 700");
    agent.rprof.find_message("rprof: cannot send");
    work.shell("./chain 700");
    let has_chain = || received(&work, 200).iter().any(|it| it["labels"]["process"] == "chain");
    wait_until("the other series arrives", has_chain);
    assert!(agent.stop().count("spooled") > 0);
}

#[test]
fn what_is_refused_for_good_or_does_not_fit_the_spool_is_counted() {
    let work = with_chain();
    let mut store = Store::start(&work, "http");
    for (status, cause) in [("400", "the store answers 400"), ("503", "the spool is full")] {
        store.answer(status);
        let agent = Agent::start(&mut store.agent(&work, "--spool-size 8K"));
        work.shell("./chain 1600");
        let outcome = agent.stop();
        let [all, spooled, dropped] = ["samples", "spooled", "dropped"].map(|it| outcome.count(it));
        assert!(
            dropped > 0 && all == spooled + dropped && (spooled > 0) == (status == "503"),
            "{status}: {}",
            outcome.stderr
        );
        assert!(
            outcome.stderr.contains(cause) && spooled_bytes(&work) <= 8192,
            "{}",
            outcome.stderr
        );
    }
}

#[test]
fn wrong_options_are_refused_at_once_without_repeating_a_secret() {
    let work = Workspace::new();
    work.write("login", "hunter2");
    let push = "--spool spool --push http://127.0.0.1:1";
    for (options, cause) in [
        (String::new(), "--dir"),
        ("--push http://me:hunter2@127.0.0.1:1".into(), "any user can read credentials"),
        ("--push 127.0.0.1:1".into(), "takes an address"),
        (format!("{push} --basic-file login"), "USER:PASSWORD"),
        (format!("{push} --bearer-file absent"), "cannot read absent"),
        (format!("{push} --ca-file login"), "no certificate"),
        (format!("{push} --tenant a/b"), "a tenant has"),
        (format!("{push} --label 1st=a"), "a name has letters"),
        (format!("{push} --dir spool"), "another option, uses it"),
        ("--dir login".into(), "cannot keep recordings in login"),
        ("--dir a --max-size much".into(), "give a size"),
    ] {
        let run = Finished::run(&mut work.agent(&options));
        let is_told = run.stderr.contains(cause) && !run.stderr.contains("hunter2");
        assert!(run.code > Some(0) && is_told, "{options}: {}", run.stderr);
    }
}
