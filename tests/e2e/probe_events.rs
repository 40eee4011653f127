//! `--exceptions`, `--usdt` and `--remotery`.

use serde_json::json;

use crate::support::{Finished, Folded, Row, Running, Workspace};

#[test]
fn throws_count_by_type_and_for_each_base_once() {
    let work = Workspace::new();
    for flags in [&["-g"][..], &["-g", "-static"]] {
        work.compile_as("throwing.cpp", "throwing", flags);
        let record =
            ["record", "-o", "a.rprof", "--exceptions", "--", "./throwing", "0", "and abort"];
        assert_eq!(Finished::run(&mut work.rprof(&record)).code, Some(128 + libc::SIGABRT));
        let report = work.report("a.rprof --view exceptions");
        let counts = |name| {
            ["throws", "throws_with_subclasses", "rethrows"].map(|it| report.row(name).number(it))
        };
        assert_eq!(counts("shop::LateAndLost"), [10.0, 10.0, 0.0]);
        assert_eq!(counts("shop::Late"), [10.0, 20.0, 0.0]);
        assert_eq!(counts("shop::Trouble"), [0.0, 20.0, 0.0], "the top of a diamond");
        assert_eq!(counts("int"), [5.0, 5.0, 0.0]);
        assert_eq!(counts("std::out_of_range"), [4.0, 4.0, 8.0]);
        assert_eq!(counts("std::exception"), [0.0, 15.0, 0.0]);
        assert_eq!(counts("std::domain_error")[0], 1.0, "nobody caught it");

        let stacks = &report.row("shop::Late").0["stacks"];
        let stack = stacks[0]["stack"].as_array().unwrap();
        assert_eq!((&stacks[0]["throws"], &stack[0]), (&json!(10), &json!("_start")));
        assert_eq!(stack[stack.len() - 3..], ["main", "shop::ship(int)", "shop::pack(int)"]);
    }
}

#[test]
fn usdt_probes_raise_their_semaphores_and_give_their_arguments() {
    let work = Workspace::new();
    for flags in [&[][..], &["-O0", "-no-pie"]] {
        work.compile("static_probes", flags);
        let options = ["--usdt", "shop:sale", "--usdt", "shop:order-start..order-done"];
        let probed = work.probe(&options, &["./static_probes", "0"]);
        assert_eq!(
            ["shop:sale", "shop:order"].map(|it| probed.probes.row(it).number("calls")),
            [20.0; 2]
        );
        assert!(probed.probes.row("shop:order").number("p50_ns") >= 5e5);

        let spans = work.report("a.rprof --view spans").rows;
        let tags = |name: &str, first: i64| {
            let is_it = |row: &&Row| row.0["name"] == name && row.0["tags"]["arg0"] == first;
            spans.iter().find(is_it).unwrap().0["tags"].clone()
        };
        assert_eq!(tags("shop:order", 7), json!({"arg0": 7, "end_arg0": 70}));
        let sale = tags("shop:sale", -2);
        assert_eq!(
            json!([sale["arg1_text"], sale["arg2"], sale["arg3"], sale["arg4"]]),
            json!(["<b>", 200, 6, 7])
        );
    }
}

#[test]
fn debians_python_gives_its_collections_and_audits_while_it_runs() {
    let work = Workspace::new();
    let script = "import gc, sys; gc.disable(); print('ready', flush=True); sys.stdin.read()\n\
                  for _ in range(25): gc.collect(1); sys.audit('shop.sale')";
    let python = Running::ready(&mut work.command(&["/usr/bin/python3", "-c", script]));
    let mut record = work.rprof(&["record", "-o", "a.rprof", "-p", &python.pid()]);
    record.args(["--usdt", "python:gc__start..gc__done", "--usdt", "python:audit"]);
    let rprof = Running::recording(&mut record);
    python.finish().succeeded();
    rprof.finish().succeeded();
    let spans = work.report("a.rprof --view spans").rows;
    let count = |name: &str, key: &str, value| {
        spans.iter().filter(|row| row.0["name"] == name && row.0["tags"][key] == value).count()
    };
    assert_eq!(count("python:gc", "arg0", json!(1)), 25);
    assert_eq!(count("python:audit", "arg0_text", json!("shop.sale")), 25);
}

#[test]
fn remoterys_own_functions_give_samples_frames_and_log_text() {
    let work = Workspace::new();
    work.compile("remotery_inside", &[]);
    work.probe(&["--remotery"], &["./remotery_inside", "0"]);
    let marks = work.report("a.rprof --view marks");
    assert_eq!(
        ["update", "physics", "frame"].map(|it| marks.row(it).number("calls")),
        [30.0, 60.0, 29.0]
    );
    let line = &work.report("a.rprof --view logs").rows[0].0;
    assert_eq!([&line["thread"], &line["text"]], [&json!("Game"), &json!(format!("{:0500}", 42))]);
    work.shell("$RPROF export a.rprof -o a.folded");
    Folded::read(&work.path("a.folded"))
        .assert_share(0.8, |stack| stack.has_chain(&["[mark] update", "[mark] physics"]));
}
