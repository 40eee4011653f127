//! What people are shown first: their own code, in tables that fit.

use std::fs;

use crate::support::{Folded, Workspace, assert_near, program_source, svg_frames};

const SCRIPT: &str = "import threading, time, zlib
def pack(data):
    return zlib.compress(data, 9)
def serve():
    data, end = bytes(range(256)) * 4000, time.process_time() + 0.5
    while time.process_time() < end: pack(data)
worker = threading.Thread(target=serve)
worker.start(); worker.join()
";

/// The words of the first row under a closing summary's first heading.
fn first_function(summary: &str) -> Vec<&str> {
    let mut lines = summary.lines().skip_while(|line| !line.starts_with("  Self   Total"));
    lines.nth(1).unwrap_or_else(|| panic!("{summary}")).split_whitespace().collect()
}

#[test]
fn a_python_stack_is_its_python_frames_and_the_native_leaf() {
    let work = Workspace::new();
    work.write("app.py", SCRIPT);
    let run =
        work.shell("$RPROF record -o a.rprof -o a.svg -o all.folded -- /usr/bin/python3 app.py");
    assert_eq!(first_function(&run.stderr)[2..], ["pack", "(app.py:3)"], "{}", run.stderr);

    work.shell("$RPROF export a.rprof --show auto -o auto.folded");
    work.shell("$RPROF export a.rprof --show own -o own.folded");
    let [all, auto, own] =
        ["all", "auto", "own"].map(|it| Folded::read(&work.path(&format!("{it}.folded"))));
    assert_eq!([auto.total(), own.total()], [all.total(); 2]);
    all.assert_share(0.9, |stack| stack.has("_PyEval_EvalFrameDefault"));
    let packing = all.count(|stack| stack.has("pack_[j]"));
    let starts_with_own =
        |frames: &[String]| frames[1..].starts_with(&["serve_[j]", "pack_[j]"].map(String::from));
    assert_eq!(auto.count(|stack| starts_with_own(&stack.frames)), packing);
    auto.assert_share(0.8, |stack| stack.frames.get(3).is_some_and(|it| it == "deflate"));
    assert_eq!(own.count(|stack| stack.frames[1..] == ["serve_[j]", "pack_[j]"]), packing);

    let svg = work.read("a.svg");
    assert!(svg_frames(&svg).iter().all(|it| it.0 != "_bootstrap" && it.0 != "Thread.run"));
    assert!(svg.contains("--show all") && run.stderr.contains("--show all"));
    // A function that is asked for by name is not hidden.
    let asked = work.shell("$RPROF report a.rprof --function _PyEval_EvalFrameDefault").stdout;
    assert!(asked.lines().last().unwrap().ends_with("_PyEval_EvalFrameDefault"), "{asked}");
}

#[test]
fn time_in_the_standard_library_is_blamed_on_the_line_that_called_it() {
    let work = Workspace::new();
    work.compile_rust("prices", &["-g"]);
    let summary = work.shell("$RPROF record -o a.rprof -- ./prices").stderr;
    let source = fs::read_to_string(program_source("prices.rs")).unwrap();
    let line = source.lines().position(|it| it.contains("The hot line")).unwrap() + 1;
    let first = first_function(&summary);
    assert_eq!(first[2..], ["prices::price_list", &format!("(prices.rs:{line})")], "{summary}");

    let own = work.report("a.rprof --show own");
    let share = own.row("prices::price_list").number("self_percent");
    assert_near(first[0].trim_end_matches('%').parse().unwrap(), share, 0.01, "the summary");
    let totals = work.report("a.rprof");
    for name in ["prices::price_list", "prices::checksum"] {
        assert_eq!(own.row(name).number("self_samples"), totals.row(name).number("samples"));
    }

    let table = work.shell("$RPROF report a.rprof").stdout;
    assert!(table.contains("(--show own): prices::price_list"), "{table}");
    let tree = work.shell("$RPROF report a.rprof --view tree").stdout;
    for scaffolding in ["start_thread", "call_once", "catch_unwind", "lang_start", "rotate_left"] {
        assert!(!tree.contains(scaffolding), "{tree}");
    }
}

#[test]
fn a_hot_module_without_symbols_is_named_with_the_way_to_get_them() {
    let work = Workspace::new();
    work.compile("chain", &[]);
    let named = work.shell("$RPROF record -o a.rprof -- ./chain 200; strip chain").stderr;
    assert!(!named.contains("Symbols are missing"), "{named}");
    let summary = work.shell("$RPROF record -o a.rprof -- ./chain 200").stderr;
    for text in [summary, work.shell("$RPROF report a.rprof").stdout] {
        assert!(
            text.contains("Symbols are missing for chain (") && text.contains("--debug-dir"),
            "{text}"
        );
    }
}

#[test]
fn tables_fit_the_terminal_and_keep_the_name() {
    let work = Workspace::new();
    work.compile_rust("prices", &["-g"]);
    work.shell("$RPROF record --off-cpu -o a.rprof -- ./prices");
    let views = ["flat", "tree", "tree --show all", "lines", "threads", "waits", "wait-paths"];
    for (view, width) in views.into_iter().flat_map(|view| [(view, 80), (view, 120)]) {
        let command = format!("stty cols {width}; $RPROF report a.rprof --view {view}");
        let text = work.shell(&format!("script -qec '{command}' /dev/null")).stdout;
        let table = text.split_once("\r\n\r\n").unwrap().1;
        assert!(text.lines().all(|line| line.chars().count() <= width), "{text}");
        assert!(
            !["flat", "tree"].contains(&view) || table.contains("prices::price_list"),
            "{text}"
        );
    }
    let [narrow, unlimited] =
        ["COLUMNS=80", ""].map(|it| work.shell(&format!("{it} $RPROF report a.rprof")).stdout);
    assert!(narrow.contains("No room for") && !unlimited.contains("No room for"), "{narrow}");
}
