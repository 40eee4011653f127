//! Functions that share a name, or most of one, in real programs.

use serde_json::Value;

use crate::support::{Folded, Workspace, assert_near, svg_frames};

const SPIN: &str = "import time
def load(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end: pass
";

/// The two modules `config` and `store.rows` each have a `load`, which takes so many seconds.
fn record_two_loads(work: &Workspace, folder: &str, [config, rows]: [f64; 2]) {
    work.shell(&format!("mkdir -p {folder}/store; touch {folder}/store/__init__.py"));
    work.write(&format!("{folder}/config.py"), SPIN);
    work.write(&format!("{folder}/store/rows.py"), SPIN);
    let main = format!(
        "import asyncio, config, store.rows
async def serve(): store.rows.load({rows})
config.load({config}); asyncio.run(serve())"
    );
    work.write(&format!("{folder}/app.py"), main);
    work.shell(&format!("$RPROF record -o {folder}.rprof -o {folder}.folded -o {folder}.svg -- /usr/bin/python3 {folder}/app.py"));
}

#[test]
fn pythons_namesakes_are_apart_and_are_matched_across_folders() {
    let work = Workspace::new();
    record_two_loads(&work, "old", [0.6, 0.2]);
    record_two_loads(&work, "new", [0.3, 0.7]);
    let (folded, boxes) =
        (Folded::read(&work.path("old.folded")), svg_frames(&work.read("old.svg")));
    for (label, seconds) in [("load (config.py)", 0.6), ("load (rows.py)", 0.2)] {
        let samples = folded.count(|it| it.has(&format!("{label}_[j]")));
        assert_near(samples as f64 / 997.0, seconds, 0.1, label);
        assert_eq!(boxes.iter().filter(|it| it.0 == label).map(|it| it.1).sum::<u64>(), samples);
        for view in ["flat", "callers", "lines"] {
            let mut report = work.report(&format!("old.rprof --view {view} --function '{label}'"));
            report.rows.retain(|row| row.0["name"] == "load");
            assert_eq!(report.sum("samples"), samples as f64, "{view}");
        }
    }
    let hidden = work.report(r"old.rprof --hide 'load \(config'");
    let labels =
        hidden.rows.iter().filter(|row| row.0["name"] == "load").map(|row| &row.0["label"]);
    assert_eq!(Vec::from_iter(labels), ["load (rows.py)"]);
    let with_export = work.shell("$RPROF diff old.rprof old.folded -F 997").stdout;
    assert!(!with_export.contains("Grew") && !with_export.contains("Shrank"), "{with_export}");
    let both = work.report("old.rprof --function load");
    assert!(both.stderr.contains("matches 2 functions") && both.rows.len() == 2, "{}", both.stderr);

    let diff: Value =
        serde_json::from_str(&work.shell("$RPROF diff --json old.rprof new.rprof").stdout).unwrap();
    let loads =
        Vec::from_iter(diff["rows"].as_array().unwrap().iter().filter(|it| it["name"] == "load"));
    assert_eq!(loads.len(), 2);
    for (label, change) in [("load (config.py)", -0.3), ("load (rows.py)", 0.5)] {
        let row = loads.iter().find(|it| it["label"] == label).unwrap();
        assert!((row["total_change"].as_f64().unwrap() / 1e9 - change).abs() < 0.06, "{row}");
    }

    let packages = work.report("new.rprof --by package");
    assert_near(packages.row("store").seconds("total_cpu_ns"), 0.7, 0.1, "store");
    assert!(
        packages.row("asyncio").seconds("total_cpu_ns") > 0.6
            && packages.names().contains(&"config")
    );
    let is_no_package = |it: &&str| it.ends_with(".py]") || it.starts_with(char::is_uppercase);
    assert_eq!(packages.names().into_iter().find(is_no_package), None);
}

#[test]
fn static_namesakes_are_apart() {
    let work = Workspace::new();
    let source = |name: &str, rounds: u32| {
        format!(
            "__attribute__((noipa)) static void helper(void) {{ for (long i = 0; i < {rounds}00000000; i++) asm volatile(\"\"); }}
             void {name}(void) {{ helper(); }}"
        )
    };
    work.write("a.c", source("a", 9));
    work.write("b.c", source("b", 3) + "void a(void); int main(void) { a(); b(); }");
    work.shell(
        "gcc -O2 -g -falign-loops=64 a.c b.c -o app; $RPROF record -o a.rprof -o a.folded -- ./app",
    );
    let folded = Folded::read(&work.path("a.folded"));
    folded.assert_share(0.6, |it| it.has_chain(&["main", "helper (a.c)"]));
    folded.assert_share(0.15, |it| it.has("helper (b.c)"));
}

#[test]
fn a_table_shows_the_methods_of_long_names() {
    let work = Workspace::new();
    work.compile_as("long_names.cpp", "long_names", &["-g"]);
    work.shell("$RPROF record -o a.rprof -o a.svg -- ./long_names 600");
    for view in ["flat", "tree"] {
        let table = work.shell(&format!("$RPROF report a.rprof --view {view}")).stdout;
        // The two instances of `parse` have a row each.
        for (method, rows) in [("::parse(int) #", 2), ("::validate()", 1), ("::emit()", 1)] {
            let shows = |line: &&str| line.contains(method) && line.chars().count() < 160;
            assert_eq!(table.lines().filter(shows).count(), rows, "{table}");
        }
    }
    assert!(
        svg_frames(&work.read("a.svg"))
            .iter()
            .any(|it| it.0.ends_with("::validate()") && it.0.len() < 100)
    );
}

#[test]
fn rusts_packages_are_crates() {
    let work = Workspace::new();
    work.write(
        "words.rs",
        "fn main() {
            let mut sum = 0;
            for n in 0..3_000_000_u64 {
                sum += n.pow(2).to_string().chars().filter(|it| it.is_numeric()).count();
            }
            std::hint::black_box(sum);
        }",
    );
    let rustc = crate::support::tool("RPROF_TEST_RUSTC");
    work.shell(&format!(
        "'{rustc}' -O -g -Csymbol-mangling-version=v0 words.rs; $RPROF record -o a.rprof -- ./words"
    ));
    assert!(work.report("a.rprof").names().iter().any(|it| it.starts_with("<u64")));
    let packages = work.report("a.rprof --by package");
    let is_odd = |it: &&str| {
        !it.starts_with('[') && !["words", "core", "alloc", "std", "__rustc"].contains(it)
    };
    assert_eq!(packages.names().into_iter().find(is_odd), None);
}
