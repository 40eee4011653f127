//! HotSpot's frames, with no flags, in every release that rprof is tested on.

use std::collections::BTreeSet;

use crate::support::call_graph::{is_whole_and_named, own_functions};
use crate::support::{Agent, Folded, Running, Stack, Workspace, program_source, tool};

const NOT_INLINED: &str = "-XX:CompileCommand=quiet -XX:CompileCommand=dontinline,graph.*::*";

/// A workspace with `CallGraph` in it, for the JDK whose programs are in a directory.
pub struct Java {
    pub work: Workspace,
    bin: String,
}

impl Java {
    pub fn debians() -> Self {
        Self::new("/usr/bin".into())
    }

    fn new(bin: String) -> Self {
        let work = Workspace::new();
        work.shell(&format!(
            "{bin}/javac -encoding UTF-8 -d . '{}'",
            program_source("CallGraph.java").display()
        ));
        let home = work.shell(&format!("dirname $(dirname $(readlink -f {bin}/javac))")).stdout;
        let [include, linux] = ["", "/linux"].map(|it| format!("-I{}/include{it}", home.trim()));
        work.compile_as(
            "call_graph.c",
            "libcall_graph.so",
            &["-shared", "-fPIC", &include, &linux],
        );
        Self { work, bin }
    }

    /// `scene` has its milliseconds after it.
    fn start(&self, flags: &str, scene: &str) -> Running {
        let line = format!("{}/java {flags} graph.CallGraph {scene}", self.bin);
        Running::ready(&mut self.work.command(&Vec::from_iter(line.split_whitespace())))
    }

    /// Until the JVM exits.
    fn record(&self, flags: &str, scene: &str, options: &str) -> Folded {
        let program = self.start(flags, scene);
        let options = format!("-p {} -o a.rprof {options}", program.pid());
        let rprof = self.work.start_recording(&Vec::from_iter(options.split_whitespace()));
        program.finish().succeeded();
        let recording = self.work.recorded(rprof.finish(), 0.0);
        assert!(!recording.stderr.contains("-XX"), "{}", recording.stderr);
        recording.folded
    }
}

fn every_tier_and_collector(java: &Java) {
    let tiny_cache = "-XX:ReservedCodeCacheSize=3m -XX:InitialCodeCacheSize=1m -XX:CompileThresholdScaling=0.01 -XX:-PrintWarnings -Xlog:disable";
    for flags in [
        "-XX:+UseG1GC".into(),
        "-Xint".into(),
        format!("-XX:TieredStopAtLevel=1 -XX:+UseParallelGC {NOT_INLINED}"),
        format!("-XX:+UnlockExperimentalVMOptions -XX:+UseZGC {NOT_INLINED}"),
        format!(
            "-Xcomp -XX:CompileCommand=quiet -XX:CompileCommand=compileonly,graph.*::* {NOT_INLINED}"
        ),
        format!("{tiny_cache} {NOT_INLINED}"),
    ] {
        println!("{flags}");
        let folded = java.record(&flags, "mixed 1200", "-F 2999");
        folded.assert_share(0.99, is_whole_and_named);
        folded.assert_no_impossible_caller();
        let seen = BTreeSet::from_iter(folded.stacks.iter().flat_map(own_functions));
        // An inlined method that has no place where the JVM can stop may get no sample.
        let innermost = if flags == "-XX:+UseG1GC" { "m" } else { "m_n_o" };
        assert!(["g_h", innermost, "t_u"].iter().all(|it| seen.contains(it)), "{seen:?}");
    }
}

fn shares_lines_and_groups(java: &Java) {
    let flight = "-XX:StartFlightRecording=filename=a.jfr,settings=profile,jdk.ExecutionSample#period=2ms -Xlog:jfr+startup=off";
    let folded =
        java.record(&format!("{flight} {NOT_INLINED}"), "split 2500", "-F 4999").only_in("s");
    let printed = java
        .work
        .shell(&format!("{}/jfr print --events ExecutionSample --stack-depth 1 a.jfr", java.bin));
    let in_flight =
        |name: &str| printed.stdout.matches(&format!("CallGraph.{name}")).count() as f64;
    for (method, percent) in [("s_sixty", 60.0), ("s_thirty", 30.0), ("s_ten", 10.0)] {
        let own = 100.0 * folded.only_in(method).total() as f64 / folded.total() as f64;
        // JFR takes up to 500 samples a second.
        let peers = 100.0 * in_flight(method) / in_flight("s_");
        assert!(
            (own - percent).abs() < 2.0 && (own - peers).abs() < 10.0,
            "{method}: {own}, and {peers} by JFR"
        );
    }

    let source = program_source("CallGraph.java");
    let text = std::fs::read_to_string(&source).unwrap();
    let line = text.lines().position(|it| it.contains("int s_sixty")).unwrap() + 1;
    let lines =
        java.work.report("a.rprof --view lines --function 'graph.CallGraph.s_sixty(int)'").rows;
    assert_eq!(
        (lines[0].0["file"].as_str(), lines[0].number("line")),
        (Some("graph/CallGraph.java"), line as f64)
    );
    let annotate = format!(
        "$RPROF annotate a.rprof --function graph.CallGraph.s_ten --source-dir '{}'",
        source.parent().unwrap().display()
    );
    // Now and then a sample falls on the method's return.
    let listing = java.work.shell(&annotate).stdout;
    let is_nearly_all = |it: &str| it.strip_suffix('%').and_then(|it| it.parse().ok()) > Some(98.0);
    assert!(
        listing.lines().any(|it| it.contains("at < 1 * size") && it.split(' ').any(is_nearly_all)),
        "{listing}"
    );
    for (options, first) in [("--by class", "graph.CallGraph"), ("--by package", "graph")] {
        assert_eq!(java.work.report(&format!("a.rprof {options}")).names()[0], first);
    }
    for show in ["auto", "own"] {
        java.work.shell(&format!(
            "$RPROF export a.rprof --show {show} --focus graph.CallGraph.s_ten -o shown.folded"
        ));
        Folded::read(&java.work.path("shown.folded"))
            .assert_share(1.0, |it| it.frames[1].starts_with("graph.CallGraph.main("));
    }
}

fn inlining_depth_and_native_code(java: &Java) {
    // Without this the JVM notes what is inlined only where it can stop.
    let exact = "-XX:+UnlockDiagnosticVMOptions -XX:+DebugNonSafepoints -XX:CompileCommand=quiet -XX:CompileCommand=inline,graph.*::s_*";
    for flags in ["", exact] {
        // At the default rate, three points would be only 2.4 standard errors.
        let folded = java.record(flags, "split 1500", "-F 4999").only_in("s");
        let share = folded.only_in("s_sixty").total() as f64 / folded.total() as f64;
        assert!((0.57..0.63).contains(&share), "{share} {flags}");
    }

    for flags in ["-Xint", NOT_INLINED] {
        java.record(flags, "900 500", "").only_in("r_s").assert_share(0.99, |it| {
            it.is_whole() && own_functions(it).iter().filter(|it| **it == "r").count() == 901
        });
        java.record(flags, "native 500", "").only_in("j_n_b_c").assert_share(0.99, |it| {
            let native =
                ["graph.CallGraph.j_n()_[j]", "Java_graph_CallGraph_j_1n", "back_into_java"];
            it.is_whole()
                && it.has_chain(&native)
                && own_functions(it) == ["main", "j", "j_n", "j_n_b", "j_n_b_c"]
        });
    }
    java.record("-Xint", "1500 300", "")
        .only_in("r_s")
        .assert_share(0.99, |it| it.frames[1] == "[truncated: deeper than 1024 frames]");
}

/// Copies with even numbers are called from `even`, and take the memory of earlier ones.
fn unloading(java: &Java) {
    for flags in ["-XX:+UseG1GC -XX:-TieredCompilation", "-XX:+UseSerialGC"] {
        let folded = java.record(flags, "unload 1500", "").only_in("run");
        let number = |stack: &Stack| {
            stack
                .frames
                .iter()
                .find_map(|it| it.strip_prefix("graph.CallGraph$Copy")?[..4].parse::<u32>().ok())
        };
        folded.assert_share(1.0, |it| {
            number(it).is_none_or(|number| {
                !own_functions(it).contains(&["odd", "even"][number as usize % 2])
            })
        });
        let copies = BTreeSet::from_iter(folded.stacks.iter().filter_map(number));
        assert!(copies.len() > 10, "{copies:?}");
    }
}

fn threads_and_waits(java: &Java, flag_sets: &[&str]) {
    for flags in flag_sets {
        let folded = java.record(flags, "thread 600", "--off-cpu --weight off-cpu");
        assert!(folded.only_in("w_x").total() > 0);
        folded.only_in("w_x").assert_share(0.99, |it| {
            it.is_whole() && it.has_part("java.lang.Thread.sleep") && it.has_part("_[k]")
        });
        let threads = java.work.report("a.rprof --view threads");
        let names = threads.names();
        for name in
            ["a worker with a long name ☃", "main", "Reference Handler", "C1 CompilerThread0"]
        {
            assert!(names.contains(&name), "{flags}: {names:?}");
        }
    }
}

#[test]
fn no_caller_is_impossible_in_any_tier_or_under_any_collector() {
    every_tier_and_collector(&Java::debians());
}

#[test]
fn shares_agree_with_the_program_and_with_jfr_and_have_lines_source_and_classes() {
    shares_lines_and_groups(&Java::debians());
}

#[test]
fn stacks_go_through_inlining_deep_recursion_and_jni_both_ways() {
    inlining_depth_and_native_code(&Java::debians());
}

#[test]
fn a_class_never_has_the_name_of_one_that_had_its_memory() {
    unloading(&Java::debians());
}

#[test]
fn threads_have_their_whole_names_and_waits_their_java_frames() {
    threads_and_waits(
        &Java::debians(),
        &["", "-XX:+UseZGC", "-XX:-UseCompressedClassPointers -Xshare:off"],
    );
}

#[test]
fn stacks_the_agent_and_the_perf_engine_read_it_too() {
    let java = Java::debians();
    let mut program = java.start("", "30 60000");
    let stacks = java.work.shell(&format!("$RPROF stacks -p {}", program.pid())).stdout;
    assert!(
        stacks.contains("graph.CallGraph.main") && stacks.contains("CallGraph.java:"),
        "{stacks}"
    );

    program.release();
    let agent = Agent::start(&mut java.work.agent("--dir kept"));
    java.work.shell("sleep 2");
    agent.stop();
    let perf = format!("$RPROF record --engine perf -p {} -d 0.5 -o perf.folded", program.pid());
    java.work.shell(&format!("{perf}; $RPROF export kept --pid {} -o agent.folded", program.pid()));
    for file in ["agent.folded", "perf.folded"] {
        Folded::read(&java.work.path(file))
            .assert_share(0.95, |it| it.is_whole() && own_functions(it).len() == 33);
    }
}

#[test]
fn a_jvm_that_scribbles_over_its_tables_costs_only_its_own_frames() {
    let java = Java::debians();
    let agent = java.work.path("libcall_graph.so");
    let scribbled =
        |seed| format!("java -agentpath:{}={seed} graph.CallGraph mixed 150", agent.display());
    let script = Vec::from_iter((1..=8).map(scribbled)).join("; ");
    java.work.shell(&format!(
        "$RPROF record -o a.folded -- sh -c '{script}; java graph.CallGraph 30 500'"
    ));
    let folded = Folded::read(&java.work.path("a.folded"));
    let sound = folded.only_in("r_s");
    sound.assert_share(0.99, |it| it.is_whole() && own_functions(it).len() == 33);
    assert!(sound.total() > 400);
}

mod other_versions {
    use super::*;

    fn check(release: &str, thread_flags: &[&str]) {
        let java = Java::new(format!("{}/java-{release}/bin", tool("RPROF_TEST_RUNTIMES")));
        every_tier_and_collector(&java);
        shares_lines_and_groups(&java);
        inlining_depth_and_native_code(&java);
        unloading(&java);
        threads_and_waits(&java, thread_flags);

        for flags in ["-Xint", NOT_INLINED] {
            let folded = java.record(flags, "virtual 800", "");
            folded.only_in("w_y").assert_share(0.99, |it| {
                it.is_whole()
                    && it.has_part("ForkJoinWorkerThread.run")
                    && own_functions(it).ends_with(&["w", "w_y"])
            });
        }
    }

    #[test]
    fn java_21() {
        check("21", &["", "-XX:+UseZGC", "-XX:+UseZGC -XX:+ZGenerational"]);
    }

    #[test]
    fn java_25() {
        check("25", &["", "-XX:+UseZGC", "-XX:+UseCompactObjectHeaders"]);
    }
}
