//! What people are shown first: their own code, in tables that fit.

use std::fs;

use serde_json::json;

use crate::support::{Folded, Running, Workspace, assert_near, program_source, svg_frames};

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

    let [every, shown] = ["all", "auto"].map(|it| work.report(&format!("a.rprof --show {it}")));
    for row in &shown.rows {
        let same = every.rows.iter().find(|it| it.0["label"] == row.0["label"]).unwrap();
        assert_eq!(row.0["samples"], same.0["samples"], "{}", row.0["label"]);
    }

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
        let of_it = own.rows.iter().filter(|row| row.0["name"].as_str().unwrap().starts_with(name));
        let with_closures = of_it.map(|row| row.number("self_samples")).sum::<f64>();
        assert_eq!(with_closures, totals.row(name).number("samples"));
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
        let command = format!("stty cols {width}; $RPROF report a.rprof --top 0 --view {view}");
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

/// The rows under the first heading of wait paths.
fn wait_rows(text: &str) -> Vec<&str> {
    let rows = text.lines().skip_while(|line| !line.ends_with("Waiting in")).skip(1);
    rows.take_while(|line| !line.is_empty()).collect()
}

#[test]
fn a_wait_in_the_middle_of_work_comes_before_a_longer_wait_for_work_and_idle_threads_are_counted() {
    let work = Workspace::new();
    work.compile("event_loop", &["-g", "-pthread", "-w"]);
    let summary = work.shell("$RPROF record --off-cpu -o a.rprof -- ./event_loop").stderr;
    for text in [summary, work.shell("$RPROF report a.rprof --view wait-paths").stdout] {
        let rows = wait_rows(&text);
        assert!(rows[0].ends_with("ask_backend (event_loop.c:17) ← handle ← main"), "{text}");
        let place = |name| rows.iter().position(|it| it.contains(name));
        assert!(
            place("ledger_lock").is_some() && place("ledger_lock") < place("next_request"),
            "{text}"
        );
        // A spare thread may be sampled as it starts, and is then among the functions.
        assert!(text.contains("4 idle threads") && place("spare").is_none(), "{text}");
    }
    assert!(work.shell("$RPROF report a.rprof --view wait-paths --idle").stdout.contains("spare"));
    let for_programs = work.report("a.rprof --view wait-paths");
    assert_eq!(
        [&for_programs.rows[0].0["path"], &for_programs.rows[0].0["threads"]],
        [&json!("spare"), &json!(4)]
    );
}

#[test]
fn pythons_idle_pools_come_after_the_lock_that_its_own_function_waits_for() {
    let work = Workspace::new();
    work.write(
        "app.py",
        "import concurrent.futures, queue, threading, time
pool, lock = concurrent.futures.ThreadPoolExecutor(4), threading.Lock()
threading.Thread(target=queue.Queue().get, daemon=True).start()
def checkout():
    with lock: pass
for _ in range(8):
    list(pool.map(abs, range(8)))
    with lock: waiter = pool.submit(checkout); time.sleep(0.05)
    waiter.result(); time.sleep(0.05)
",
    );
    let summary =
        work.shell("$RPROF record --off-cpu -o a.rprof -- /usr/bin/python3 app.py").stderr;
    let first = wait_rows(&summary)[0];
    assert!(first.contains(" lock ") && first.ends_with("checkout (app.py:5)"), "{summary}");
    let paths = work.report("a.rprof --view wait-paths");
    let mut of_pool = paths.rows.iter().filter(|it| it.0["stack"][0] == "_worker");
    assert!(of_pool.all(|it| it.0["kind"] != "lock" || it.seconds("wait_ns") < 0.05));
}

#[test]
fn the_report_of_a_hung_process_says_where_it_hangs() {
    let work = Workspace::new();
    work.compile("event_loop", &["-g", "-pthread", "-w"]);
    let hung = Running::ready(&mut work.command(&["./event_loop", "hang"]));
    let pid = hung.pid();
    work.shell(&format!("$RPROF record --off-cpu -o a.rprof -d 0.3 -p {pid}; $RPROF record -o b.rprof -d 0.2 -p {pid}"));
    let text = work.shell("$RPROF report a.rprof").stdout;
    let first = wait_rows(&text)[0];
    assert!(first.contains(" lock ") && first.contains("lock_twice (event_loop.c:"), "{text}");
    assert!(text.lines().any(|it| it.contains("100.0%") && it.ends_with("lock_twice")), "{text}");
    assert!(work.shell("$RPROF report b.rprof").stdout.contains("--off-cpu"));
}

#[test]
fn start_up_is_hidden_where_it_has_no_names() {
    let work = Workspace::new();
    work.compile("event_loop", &["-pthread", "-w"]);
    // No debug file describes a copy of the library that has lost its build id.
    work.shell(
        "objcopy -R .note.gnu.build-id -R .gnu_debuglink $(gcc -print-file-name=libc.so.6) libc.so.6
         strip -N _start event_loop
         $RPROF record --off-cpu -o a.rprof -- env LD_LIBRARY_PATH=. ./event_loop
         for show in all auto; do
             $RPROF export a.rprof --show $show --weight wall --focus '^(handle|spare)$' -o $show.folded
         done",
    );
    let [all, auto] = ["all.folded", "auto.folded"].map(|it| Folded::read(&work.path(it)));
    all.assert_share(1.0, |stack| stack.has_part("[libc.so.6+0x"));
    auto.assert_share(1.0, |stack| ["main", "spare"].contains(&&*stack.frames[1]));
}

#[test]
fn namesakes_at_the_same_line_of_files_of_one_name_are_apart_in_the_summary() {
    let work = Workspace::new();
    work.shell(
        "mkdir db cfg; echo 'def load(): sum(range(5_000_000))' | tee db/util.py > cfg/util.py",
    );
    work.write("app.py", "import db.util, cfg.util\ndb.util.load(); cfg.util.load()");
    let summary = work.shell("$RPROF record -o a.rprof -- /usr/bin/python3 app.py").stderr;
    assert!(
        summary.contains("load (db/util.py)") && summary.contains("load (cfg/util.py)"),
        "{summary}"
    );
}

#[test]
fn a_stuck_holder_is_not_taken_for_idle_and_an_exit_is_not_blamed() {
    let work = Workspace::new();
    work.write(
        "held.c",
        "#include <pthread.h>
#include <unistd.h>
pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
void *culprit(void *unused) { pthread_mutex_lock(&lock); pause(); return unused; }
void *victim(void *unused) { pthread_mutex_lock(&lock); return unused; }
int main(void) {
    pthread_t thread;
    pthread_create(&thread, 0, culprit, 0);
    usleep(50000);
    pthread_create(&thread, 0, victim, 0);
    usleep(500000);
}",
    );
    let summary =
        work.shell("gcc -g -pthread held.c; $RPROF record --off-cpu -o a.rprof -- ./a.out").stderr;
    let rows = wait_rows(&summary);
    assert!(
        rows[0].contains("victim (held.c:5)") && rows.iter().any(|it| it.contains("culprit")),
        "{summary}"
    );
    assert!(
        summary.find("Waiting in") < summary.find("Self") && summary.contains("rprof stacks"),
        "{summary}"
    );
    assert!(work.report("a.rprof --view wait-paths --focus victim").rows[0].0["blamed"].is_null());
}

#[test]
fn a_main_thread_that_hangs_on_a_socket_is_shown_beside_a_thread_that_works() {
    let work = Workspace::new();
    work.write(
        "app.py",
        "import socket, threading, time
def metrics():
    while True: sum(range(100_000)); time.sleep(0.02)
def fetch_reply(): mine.recv(1)
mine, other = socket.socketpair()
threading.Thread(target=metrics, daemon=True).start()
threading.Thread(target=threading.Event().wait, daemon=True).start()
print('ready', flush=True); fetch_reply()
",
    );
    let app = Running::ready(&mut work.command(&["/usr/bin/python3", "app.py"]));
    let summary = work
        .shell(&format!("sleep 0.2; $RPROF record --off-cpu -o a.rprof -d 0.5 -p {}", app.pid()))
        .stderr;
    assert!(wait_rows(&summary)[0].contains("fetch_reply (app.py:4)"), "{summary}");
    let with_idle = work.shell("$RPROF report a.rprof --idle").stdout;
    let all_threads =
        |text: &str| text.lines().find(|it| it.starts_with("All threads")).map(String::from);
    assert!(
        summary.contains("1 idle thread") && all_threads(&summary) == all_threads(&with_idle),
        "{summary}"
    );
}
