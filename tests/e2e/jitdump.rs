//! Code that a jitdump describes.

use std::collections::BTreeSet;

use crate::generated_code::{contained, record};
use crate::support::call_graph::{is_whole_and_named, own_functions};
use crate::support::{Folded, Running, Stack, Workspace, program_source, tool};

fn number(stack: &Stack) -> Option<usize> {
    stack.frames.iter().find_map(|it| it.strip_prefix("copy")?.get(..4)?.parse().ok())
}

#[test]
fn each_sample_has_the_name_line_and_unwind_table_that_held_at_its_time() {
    let work = Workspace::new();
    work.compile("jitdump", &[]);
    for mode in ["flushed", "moved", "buffered"] {
        let (folded, _) = record(&work, contained(&work, &["./jitdump", "1500", mode]));
        let caller = |number: usize| ["even", "odd"][number % 2];
        folded.assert_share(0.95, |it| {
            it.is_whole()
                && number(it).is_some_and(|number| it.has_chain(&["main", caller(number)]))
        });
        folded.assert_share(1.0, |it| number(it).is_none_or(|number| !it.has(caller(number + 1))));
        assert!(BTreeSet::from_iter(folded.stacks.iter().filter_map(number)).len() > 10);
        let lines = work.report("a.rprof --view lines").rows;
        assert_eq!(
            (lines[0].0["file"].as_str(), lines[0].number("line")),
            (Some("toy.txt"), 7.0),
            "{mode}"
        );
    }
}

#[test]
fn a_damaged_one_is_reported_and_names_nothing_after_the_damage() {
    let work = Workspace::new();
    work.compile("jitdump", &[]);
    let (folded, stderr) = record(&work, contained(&work, &["./jitdump", "500", "damaged"]));
    assert!(stderr.contains("jit-1.dump is damaged at byte"), "{stderr}");
    folded.assert_share(1.0, |it| number(it).is_none_or(|number| number < 5));
    assert!(folded.count(|it| it.has("[anonymous code]_[j]")) > 200);
}

#[test]
fn an_older_node_is_named_by_what_it_writes_as_it_exits() {
    let work = Workspace::new();
    std::fs::copy(program_source("call_graph.js"), work.path("graph.mjs")).unwrap();
    let node = [
        &crate::node::program("18"),
        "--perf-prof",
        "--interpreted-frames-native-stack",
        "graph.mjs",
        "split",
        "1500",
    ];
    let (folded, stderr) = record(&work, contained(&work, &node));
    folded.assert_share(0.95, |it| is_whole_and_named(it) && own_functions(it).contains(&"main"));
    assert!(!stderr.contains("start it with"), "{stderr}");
    let source = std::fs::read_to_string(program_source("call_graph.js")).unwrap();
    let lines = work.report("a.rprof --view lines").rows;
    assert!(
        source.lines().nth(lines[0].number("line") as usize - 1).unwrap().contains("at < 6 * size")
    );
}

mod other_runtimes {
    use super::*;

    /// Without `switch` in its environment, and then with it.
    fn record_twice(work: &Workspace, switch: &str, line: &str) -> Folded {
        let run = |switch| {
            let program: Running = contained(work, &["sh", "-c", &format!("{switch} exec {line}")]);
            record(work, program)
        };
        let stderr = run("").1;
        assert!(
            stderr.contains(switch.trim_start_matches("ERL_FLAGS=").trim_matches('"')),
            "{stderr}"
        );
        let (folded, stderr) = run(switch);
        assert!(!stderr.contains("start it with"), "{stderr}");
        folded
    }

    #[test]
    fn erlang() {
        let (work, bin) = (Workspace::new(), format!("{}/erlang/bin", tool("RPROF_TEST_RUNTIMES")));
        work.shell(&format!(
            "PATH={bin}:$PATH erlc '{}'",
            program_source("call_graph.erl").display()
        ));
        let line = format!("{bin}/erl -noshell +sbwt none +sbwtdio none -s call_graph main");
        let chain = ["main/0", "a/1", "a_b/0", "a_b_c/2"].map(|it| format!("call_graph:{it}_[j]"));
        // A function has no frame at its first instruction, so its caller is not found there.
        let mut at_entry = chain.clone();
        at_entry[2] = "[callers may be missing]".into();
        record_twice(&work, "ERL_FLAGS=\"+JPperf true\"", &line).assert_share(0.9, |it| {
            it.frames[1].starts_with("init:")
                && [&chain, &at_entry].iter().any(|end| it.frames.ends_with(*end))
        });
        assert_eq!(work.report("a.rprof --view lines").rows[0].number("line"), 6.0);
    }

    #[test]
    fn dotnet() {
        let (work, root) =
            (Workspace::new(), format!("{}/dotnet/lib/dotnet", tool("RPROF_TEST_RUNTIMES")));
        let libraries =
            format!("$(printf -- '-r:%s ' {root}/packs/Microsoft.NETCore.App.Ref/*/ref/*/*.dll)");
        let source = program_source("CallGraph.cs");
        work.shell(&format!("{root}/dotnet {root}/sdk/*/Roslyn/bincore/csc.dll -optimize {libraries} -out:a.dll '{}'", source.display()));
        work.write("a.runtimeconfig.json", r#"{"runtimeOptions": {"framework": {"name": "Microsoft.NETCore.App", "version": "9.0.0"}}}"#);
        let chain =
            ["Main()", "Call(int32)", "Spin(int32)"].map(|it| format!("CallGraph::{it}_[j]"));
        record_twice(&work, "DOTNET_PerfMapEnabled=1", &format!("{root}/dotnet a.dll"))
            .assert_share(0.9, |it| it.is_whole() && it.frames.ends_with(&chain));
    }

    /// Its trampolines keep no frame pointers.
    #[test]
    fn python_3_13() {
        let (work, python) =
            (Workspace::new(), format!("{}/python-3.13/bin/python", tool("RPROF_TEST_RUNTIMES")));
        // The functions that come after it push its record out of Python's buffer.
        let script = "def spin(count):\n  for _ in range(count): pass\nspin(1)\nimport asyncio, sys\nprint('ready', flush=True)\nsys.stdin.read()\nspin(40_000_000)";
        let (folded, _) =
            record(&work, contained(&work, &[&python, "-X", "perf_jit", "-c", script]));
        folded.assert_share(0.9, |it| {
            it.is_whole() && it.has_part("py::spin") && it.has_part("Py_RunMain")
        });
    }
}
