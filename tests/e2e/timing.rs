//! `--count` and `--time` on functions that end in every way, which must leave the program as it was.

use crate::support::{Folded, Running, Workspace, program_source, tool};

#[test]
fn calls_are_counted_exactly_wherever_the_probe_goes() {
    let work = Workspace::new();
    for flags in [&[][..], &["-O0", "-fcf-protection", "-no-pie"]] {
        work.compile("exits", flags);
        work.probe(&["--count", "f_*"], &["./exits", "0"]).assert_exact();
    }
    assert_eq!(work.report("a.rprof").row("f_deep").number("calls"), 1000.0);
    let main_thread = work.report("a.rprof --view threads").rows[0].0["pid"].to_string();
    let own = work.report(&format!("a.rprof --view probes --thread {main_thread}"));
    assert_eq!(["f_steady", "f_threaded"].map(|it| own.row(it).number("calls")), [100.0, 0.0]);
}

#[test]
fn timing_survives_longjmp_fibers_tail_calls_and_recursion() {
    let work = Workspace::new();
    work.compile("exits", &[]);
    // A function that two options name still counts once.
    let probed =
        work.probe(&["--time", "f_*", "--count", "f_deep", "--time", "f_tail"], &["./exits", "0"]);
    probed.assert_exact();
    let row = |name| probed.probes.row(name);
    // The thread can be preempted between two calls, so the truth lies between two of its clocks.
    let [inside, around] = ["inside_ns ", "steady_ns "].map(|name| {
        let printed = probed.run.stderr.lines().find_map(|it| it.strip_prefix(name));
        printed.unwrap().parse::<f64>().unwrap()
    });
    let steady = row("f_steady").number("gross_ns");
    assert!((inside..=around).contains(&steady), "{steady} is not from {inside} to {around}");
    let [gross, injected, net] =
        ["gross_ns", "injected_ns", "net_ns"].map(|it| row("f_deep").number(it));
    // What probes cost is measured once, and varies with the load of a virtual machine's host.
    let least = 20e6 - injected / 4.0;
    assert!(injected > 0.0 && gross - injected == net && net >= least, "{}", row("f_deep").0);
    assert_eq!(net, row("f_deep").number("max_ns"), "recursion counts once");

    for whole in [
        "f_steady",
        "f_deep",
        "f_tail",
        "f_loop",
        "f_empty",
        "f_threaded",
        "f_with_data",
        "f_split",
    ] {
        assert_eq!(probed.endings(whole), [0.0, 0.0], "{whole}");
    }
    assert!(work.shell("nm exits").stdout.contains("f_split.part"));
    assert!(probed.endings("f_even")[1] <= 1.0, "until its caller has been seen, once");
    assert!(row("f_even").number("net_ns") >= 48.0 * 4e5, "it goes on through `odd`");
    assert_eq!(probed.endings("f_jumper"), [20.0, 0.0]);
    assert_eq!(probed.endings("f_fiber"), [0.0, 2.0], "the last call of each fiber never ends");
    assert!(probed.endings("f_tail_by_pointer")[1] < 50.0, "its caller is found as it calls");
    for (name, at_least) in
        [("f_tail", 1e6), ("f_tail_by_pointer", 1e6), ("f_fiber", 4e5), ("f_jumper", 2e5)]
    {
        assert!(row(name).number("p50_ns") >= at_least, "{}", row(name).0);
    }

    work.shell("$RPROF export a.rprof -o a.folded a.rbin a.trace.json");
    work.check_remotery("--viewer-safe a.rbin");
    let folded = Folded::read(&work.path("a.folded"));
    let samples = |function: &str, mark: &str| {
        folded.count(|stack| stack.has(function) && stack.has_part(mark))
    };
    assert!(samples("f_steady", "[mark] f_steady") > 80);
    assert!(samples("after_the_calls", "") > 40);
    assert_eq!(samples("after_the_calls", "[mark]"), 0, "a call that was jumped out of is over");
}

#[test]
fn cpp_functions_are_timed_through_exceptions_under_the_names_in_the_source() {
    let work = Workspace::new();
    for flags in [&["-O2"][..], &["-O0"], &["-O2", "-static"]] {
        work.compile_as("throwing.cpp", "throwing", flags);
        let probed = work.probe(&["--time", "shop::*"], &["./throwing", "0"]);
        probed.assert_exact();
        for thrower in ["shop::ship(int)", "shop::pack(int)"] {
            assert_eq!(probed.endings(thrower), [25.0, 0.0], "{thrower} {flags:?}");
            assert!(probed.probes.row(thrower).number("net_ns") >= 50.0 * 2e5);
        }
    }
    let symbols = work.shell("nm throwing").stdout;
    assert!(symbols.contains("checkEi.cold") && symbols.contains("scaleEPKli."), "no clones");

    let options =
        ["--count", "shop::Cart::add", "--count", "shop::weigh", "--count", "_ZN4shop4packEi"];
    let mut names = work.probe(&options, &["./throwing", "0"]).probes.names().join(", ");
    names.retain(|it| it != ' ');
    assert_eq!(
        names.replace("shop::", ""),
        "Cart::add(int),pack(int),Cart::add(double),weigh<double>(double),weigh<int>(int)"
    );
}

#[test]
fn rust_generics_are_timed_through_panics() {
    let work = Workspace::new();
    work.compile_rust("panicking", &[]);
    let probed = work.probe(&["--time", "panicking::risky", "--exceptions"], &["./panicking"]);
    probed.assert_exact();
    assert_eq!(probed.endings("panicking::risky"), [10.0, 0.0]);
    let panics = work.report("a.rprof --view exceptions");
    assert_eq!(panics.row("Rust panic").number("throws"), 10.0);
    assert_eq!(panics.row("Rust panic").0["thrown_in"], "panicking::risky");

    work.shell("strip panicking");
    work.probe(&["--exceptions"], &["./panicking"]);
    assert_eq!(work.report("a.rprof --view exceptions").sum("throws"), 10.0);
}

#[test]
fn go_is_timed_stripped_or_not_while_its_stacks_move_and_never_gets_a_uretprobe() {
    let work = Workspace::new();
    let (go, source) = (tool("RPROF_TEST_GO"), program_source("goroutines.go"));
    for flags in ["", "-s -w"] {
        let source = source.display();
        work.shell(&format!(
            "CGO_ENABLED=0 '{go}' build -ldflags='{flags}' -o goroutines '{source}'"
        ));
        let probed =
            work.probe(&["--time", "main.*", "--time-via", "uretprobe"], &["./goroutines"]);
        assert!(probed.run.stderr.contains("a uretprobe would crash Go"));
        probed.assert_exact();
        assert_eq!(["main.descend", "main.nap"].map(|it| probed.endings(it)), [[0.0; 2]; 2]);
        assert!(probed.probes.row("main.nap").number("p50_ns") > 1e6);
    }
}

#[test]
fn two_names_for_one_function_are_both_timed() {
    let work = Workspace::new();
    work.compile("exits", &["-Wl,--defsym=other_name=f_steady"]);
    let probed = work.probe(&["--time", "f_steady", "--time", "other_name"], &["./exits", "0"]);
    assert!(probed.run.stderr.contains("`f_steady` has the same code as other_name"));
    for name in ["f_steady", "other_name"] {
        assert_eq!(
            (probed.probes.row(name).number("calls"), probed.endings(name)),
            (100.0, [0.0; 2])
        );
    }
}

#[test]
fn uretprobes_are_used_when_they_are_asked_for() {
    let work = Workspace::new();
    work.compile("exits", &[]);
    let probed = work.probe(&["--time", "f_tail*", "--time-via", "uretprobe"], &["./exits", "0"]);
    assert_eq!(probed.endings("f_tail_by_pointer"), [0.0, 0.0]);
    assert!(probed.probes.row("f_tail_by_pointer").number("net_ns") >= 100e6);
}

#[test]
fn heavy_probes_are_named_and_stacks_stay_whole_under_them() {
    let work = Workspace::new();
    work.compile("on_demand", &[]);
    let mut program = Running::ready(&mut work.command(&["./on_demand"]));
    let mut rprof =
        work.start_recording(&["-p", &program.pid(), "--time", "tick", "--time", "add_up"]);
    program.ask("busy 1400");
    assert!(rprof.await_message("rprof: warning: probes took ").contains("those of tick took"));
    program.finish().succeeded();
    let recording = work.recorded(rprof.finish(), 0.0);
    recording.folded.assert_share(0.98, |stack| stack.has_chain(&["main"]));
}
