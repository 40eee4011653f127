//! CPython's frames, in every version that rprof reads.

use std::collections::BTreeSet;

use crate::support::{Finished, Folded, Running, Stack, Workspace, program_source, tool};

const THROUGH_C: [&str; 4] = ["through_c", "generate", "key", "spin"];

fn python(version: &str) -> String {
    format!("{}/python-{version}/bin/python3", tool("RPROF_TEST_RUNTIMES"))
}

fn script() -> String {
    program_source("layers.py").display().to_string()
}

/// Without their classes, which are not kept before 3.11.
fn python_frames(stack: &Stack) -> Vec<&str> {
    let names = stack.frames.iter().filter_map(|it| it.strip_suffix("_[j]"));
    names
        .map(|name| name.strip_prefix("Schätzer.").or(name.strip_prefix("Event.")).unwrap_or(name))
        .collect()
}

fn record(work: &Workspace, python: &str, action: &str, options: &[&str]) -> Folded {
    let program = Running::ready(&mut work.command(&[python, &script(), "400", action]));
    work.record_running(program, &[&["-o", "a.rprof"], options].concat()).folded
}

/// Everything, for one build. The `main` thread's frames start with these three.
fn check(python: &str) {
    let work = Workspace::new();
    let start = ["<module layers.py>", "main", "<module <string>>"];
    let folded = record(&work, python, "through_c()", &[]);
    folded.assert_share(0.95, |stack| {
        // C calls these, so each follows a call of the evaluation loop.
        let follows_loop = |name| stack.has_chain(&["_PyEval_EvalFrameDefault", name]);
        stack.is_whole()
            && python_frames(stack).starts_with(&[&start[..], &THROUGH_C].concat())
            && ["generate_[j]", "key_[j]"].into_iter().all(follows_loop)
    });
    let lines = work.report("a.rprof --view lines --function spin");
    assert_eq!(
        (lines.rows[0].0["file"].as_str(), lines.rows[0].number("line")),
        (Some(&*script()), 17.0)
    );

    // The threads that are parked have not run since before the recording.
    let folded = record(&work, python, "nap()", &["--off-cpu", "--weight", "off-cpu"]);
    let is_parked = |it: &Stack| python_frames(it).windows(2).any(|it| it == ["parked", "wait"]);
    let is_napping =
        |it: &Stack| python_frames(it).last() == Some(&"nap") && it.has("do_syscall_64_[k]");
    folded.assert_share(0.7, |it| it.is_whole() && is_parked(it));
    folded.assert_share(0.1, |it| it.is_whole() && is_napping(it));

    let folded = record(&work, python, "regenerate()", &[]);
    let pair = |it: &Stack, caller, callee| {
        python_frames(it).windows(2).any(|it| it[0].starts_with(caller) && it[1] == callee)
    };
    folded.assert_share(0.9, |it| pair(it, "odd_", "odd") || pair(it, "eve_", "even"));
    assert_eq!(folded.count(|it| pair(it, "odd_", "even") || pair(it, "eve_", "odd")), 0);
}

fn check_thread_names(python: &str) {
    let (work, source) = (Workspace::new(), program_source("named_threads.py"));
    let program = Running::ready(&mut work.command(&[python, source.to_str().unwrap()]));
    let pid = program.pid();
    let rprof = Running::recording(&mut work.rprof(&["record", "--off-cpu", "-p", &pid]));
    let printed = program.finish().succeeded().stdout + &format!("{pid} python3");
    rprof.finish().succeeded();
    let rows = work.report("--view threads").rows;
    let seen = rows.iter().map(|it| format!("{} {}", it.0["tid"], it.0["name"].as_str().unwrap()));
    assert_eq!(printed.lines().count(), 13);
    assert_eq!(BTreeSet::from_iter(seen), printed.lines().map(Into::into).collect(), "{python}");
}

#[test]
fn threads_go_by_their_python_names() {
    check_thread_names("/usr/bin/python3");
}

#[test]
fn debians() {
    check("/usr/bin/python3");
}

#[test]
fn oldest_and_newest() {
    check_conda_forges(&["3.8", "3.14"]);
}

fn check_conda_forges(versions: &[&str]) {
    for version in versions {
        println!("{version}");
        check(&python(version));
        check_thread_names(&python(version));
        check_reused_code(&python(version));
    }
}

#[test]
fn frames_are_in_threads_children_deep_stacks_and_above_the_kernels() {
    let work = Workspace::new();
    let launch =
        |action| work.record_launched(&["/usr/bin/python3", &script(), "800", action]).folded;
    for action in ["in_thread()", "in_child()"] {
        let has_all = |it: &Stack| python_frames(it).windows(4).any(|it| it == THROUGH_C);
        launch(action).assert_share(0.9, |it| it.is_whole() && has_all(it));
    }
    let depth = |it: &Stack| python_frames(it).iter().filter(|it| **it == "descend").count();
    launch("descend(900)").assert_share(0.9, |it| it.is_whole() && depth(it) == 901);
    launch("sys.setrecursionlimit(5000), descend(4000)")
        .assert_share(0.9, |it| it.frames[1] == "[truncated: deeper than 1024 frames]");
    launch("in_kernel()").assert_share(0.9, |it| {
        let place = |name: &str| it.frames.iter().position(|it| it == name);
        place("in_kernel_[j]").is_some_and(|caller| place("vfs_read_[k]") > Some(caller))
    });
}

fn check_reused_code(python: &str) {
    let (work, source) = (Workspace::new(), program_source("reused_code.py"));
    let mut rprof = work.rprof(&["record", "-o", "out.folded", "--", python]);
    let folded = work.recorded(Finished::run(rprof.arg(source)), 0.0).folded;
    let count = |[a, b]: [&str; 2]| {
        folded.count(|it| {
            it.has("expect_a_[j]") && it.has_part(a) || it.has("expect_b_[j]") && it.has_part(b)
        })
    };
    assert_eq!(count(["bravo", "alpha"]), 0, "{python}");
    assert!(count(["alpha", "bravo"]) > folded.total() / 2, "{python}");
}

#[test]
fn freed_code_lends_its_name_and_file_to_no_other() {
    check_reused_code("/usr/bin/python3");
}

/// With so many threads, a notice about counters comes first.
fn record_crowd(work: &Workspace, pids: &str) -> Running {
    let mut rprof = Running::start(&mut work.rprof(&["record", "-o", "out.folded", "-p", pids]));
    rprof.await_message("Recording");
    rprof
}

#[test]
fn a_thread_is_found_behind_thousands_of_others() {
    let (work, source) = (Workspace::new(), program_source("parked_threads.py"));
    let program = Running::ready(work.command(&["/usr/bin/python3"]).arg(source));
    let rprof = record_crowd(&work, &program.pid());
    program.finish().succeeded();
    let folded = work.recorded(rprof.finish(), 0.0).folded;
    let sums = |it: &Stack| it.has("Py_BytesMain") && it.has("PyObject_Vectorcall");
    assert!(folded.count(|it| it.has("work_[j]")) > 200);
    assert_eq!(folded.count(|it| sums(it) && python_frames(it).is_empty()), 0);
}

#[test]
fn a_process_beyond_the_limit_is_said_and_counted() {
    let work = Workspace::new();
    work.compile("many_pythons", &["-static"]);
    let crowd = Running::ready(&mut work.command(&["./many_pythons"]));
    let mut shell = Running::ready(&mut work.script(
        "echo ready; read go; /usr/bin/python3 -c 'for _ in range(9000000): pass'; echo done; read end",
    ));
    let rprof = record_crowd(&work, &format!("{},{}", crowd.pid(), shell.pid()));
    assert_eq!(shell.ask("go"), "done\n");
    rprof.signal(rustix::process::Signal::INT);
    let said = rprof.finish().succeeded().stderr;
    assert!(said.contains("4,096 Python processes at a time"), "{said}");
    assert!(said.contains("truncated: Python frames not read"), "{said}");
    crowd.finish().succeeded();
}

#[test]
fn a_program_of_another_name_has_them_too() {
    let work = Workspace::new();
    work.shell("cp /usr/bin/python3 server");
    record(&work, "./server", "nap()", &[])
        .assert_share(0.9, |it| python_frames(it).contains(&"nap"));
}

#[test]
fn so_do_the_stacks_that_launch_kernels_and_that_throw() {
    let work = Workspace::with_cuda();
    work.compile_for_cuda("cuda_work.c", &["-shared", "-fPIC"]);
    work.compile_as("throwing.cpp", "throwing", &["-shared", "-fPIC"]);
    work.write(
        "caller.py",
        "import ctypes, sys, time
def fit(library):
    time.sleep(0.3)
    library.main(2, (ctypes.c_char_p * 2)(b'', b'1'))
fit(ctypes.CDLL(sys.argv[1]))",
    );
    for (option, library, view) in
        [("--cuda", "cuda_work", "kernels"), ("--exceptions", "throwing", "exceptions")]
    {
        work.shell(&format!("LD_LIBRARY_PATH=. $RPROF record {option} -o a.rprof -- /usr/bin/python3 caller.py ./{library}"));
        let rows = work.report(&format!("a.rprof --view {view}")).rows;
        let stacks =
            Vec::from_iter(rows.iter().filter_map(|row| row.0["stacks"].as_array()).flatten());
        let has_caller = |it: &&serde_json::Value| {
            it["stack"].to_string().contains(r#""<module caller.py>","fit""#)
        };
        assert!(!stacks.is_empty() && stacks.iter().all(has_caller), "{stacks:?}");
    }
}

fn assert_only_native_frames(python: &str, engine: &str, reason: &str) {
    let work = Workspace::new();
    let mut rprof = work.rprof(&["record", "--engine", engine, "-o", "out.folded", "--"]);
    let run =
        work.recorded(Finished::run(rprof.args([python, &script(), "300", "through_c()"])), 0.0);
    let message = format!("shows only native frames: {reason}");
    assert_eq!(run.stderr.matches(&message).count(), 1, "{}", run.stderr);
    run.folded.assert_share(0.9, |it| it.is_whole() && python_frames(it).is_empty());
}

#[test]
fn the_perf_engine_says_that_it_shows_native_frames() {
    assert_only_native_frames("/usr/bin/python3", "perf", "its own need the eBPF engine");
}

/// Only `cargo xtask test --all` installs these.
mod other_versions {
    use super::*;

    #[test]
    fn those_between_the_oldest_and_the_newest() {
        check_conda_forges(&["3.9", "3.10", "3.11", "3.12", "3.13"]);
    }

    #[test]
    fn free_threaded_builds_have_lines_in_every_thread() {
        for version in ["3.13t", "3.14t"] {
            check(&python(version));
            let work = Workspace::new();
            record(&work, &python(version), "in_thread()", &[]);
            let lines = work.report("a.rprof --view lines --function spin").rows;
            let numbers = Vec::from_iter(lines.iter().map(|it| it.0["line"].as_u64()));
            assert_eq!(numbers[0], Some(17), "{version}");
            assert!(
                numbers.iter().all(|it| it.is_some_and(|line| line > 0)),
                "{version}: {numbers:?}"
            );
        }
    }

    #[test]
    fn an_unknown_one_is_said_to_show_native_frames() {
        assert_only_native_frames(&python("3.7"), "bpf", "rprof reads 3.8 to 3.14");
    }
}
