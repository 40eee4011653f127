//! V8's frames, with no flags, in every release of Node that rprof reads.

use std::collections::BTreeSet;

use crate::generated_code::{contained, record};
use crate::support::call_graph::{is_whole_and_named, own_functions};
use crate::support::{Agent, Folded, Running, Stack, Workspace, program_source, tool};

const USUAL: &str = "24";
const INTERPRETED: &str = "--no-opt --no-maglev --no-sparkplug";

pub fn program(release: &str) -> String {
    format!("{}/node-{release}/bin/node", tool("RPROF_TEST_RUNTIMES"))
}

struct Node {
    work: Workspace,
    program: String,
}

impl Node {
    fn new(release: &str) -> Self {
        let (work, program) = (Workspace::new(), program(release));
        std::fs::copy(program_source("call_graph.js"), work.path("graph.mjs")).unwrap();
        let headers = format!("-I{}", program.replace("bin/node", "include/node"));
        work.compile_as("call_graph_addon.c", "addon.node", &["-shared", "-fPIC", &headers]);
        Self { work, program }
    }

    /// `scene` has its milliseconds after it.
    fn start(&self, flags: &str, scene: &str) -> Running {
        let line = format!("{} {flags} graph.mjs {scene}", self.program);
        Running::ready(&mut self.work.command(&Vec::from_iter(line.split_whitespace())))
    }

    /// Until Node exits.
    fn record(&self, flags: &str, scene: &str, options: &str) -> Folded {
        println!("{flags} {scene}");
        let program = self.start(flags, scene);
        let options = format!("-p {} -o a.rprof {options}", program.pid());
        let rprof = self.work.start_recording(&Vec::from_iter(options.split_whitespace()));
        program.finish().succeeded();
        let recording = self.work.recorded(rprof.finish(), 0.0);
        assert!(!recording.stderr.contains("--perf"), "{}", recording.stderr);
        recording.folded
    }
}

fn every_tier(node: &Node) {
    // It moves all code every few milliseconds, some before it can be read.
    let moving = "--compact-on-every-full-gc --gc-global";
    for flags in ["", INTERPRETED, "--no-opt --no-maglev", "--no-turbofan", moving] {
        let folded = node.record(flags, "mixed 2000", "-F 2999");
        folded.assert_share(if flags == moving { 0.95 } else { 0.98 }, is_whole_and_named);
        folded.assert_no_impossible_caller();
        let seen = BTreeSet::from_iter(folded.stacks.iter().flat_map(own_functions));
        assert!(["g_h", "v_x", "d_e"].iter().all(|it| seen.contains(it)), "{seen:?}");
    }
}

fn shares_and_lines(node: &Node) {
    let percent_in = |folded: &Folded, function| {
        100.0 * folded.only_in(function).total() as f64 / folded.only_in("s").total() as f64
    };
    let inlined = node.record("", "split 2000", "-F 4999");
    // V8's own profiler gives what is inlined to the wrong function.
    let with_peer = "--cpu-prof --cpu-prof-name a.json --no-turbo-inlining --no-maglev-inlining";
    let folded = node.record(with_peer, "split 2000", "-F 4999");
    let peers: serde_json::Value =
        serde_json::from_slice(&std::fs::read(node.work.path("a.json")).unwrap()).unwrap();
    let hits = |name: &str| {
        let nodes = peers["nodes"].as_array().unwrap().iter();
        let named =
            nodes.filter(|it| it["callFrame"]["functionName"].as_str().unwrap().starts_with(name));
        named.map(|it| it["hitCount"].as_f64().unwrap()).sum::<f64>()
    };
    for (function, percent) in [("s_sixty", 60.0), ("s_thirty", 30.0), ("s_ten", 10.0)] {
        let (own, peers) = (percent_in(&folded, function), 100.0 * hits(function) / hits("s_"));
        assert!((own - peers).abs() < 4.0, "{function}: {own}, and {peers} by V8");
        let own = percent_in(&inlined, function);
        assert!((own - percent).abs() < 2.0, "{function}: {own}");
    }

    // V8 keeps the lines of a function that it has not optimised only when told to.
    let eager = "--no-enable-lazy-source-positions";
    for flags in ["", &format!("{eager} {INTERPRETED}"), &format!("{eager} --no-opt --no-maglev")] {
        node.record(flags, "split 700", "");
        let listing = node.work.shell("$RPROF annotate a.rprof --function s_sixty").stdout;
        let share = listing.lines().find(|it| it.contains("at < 6 * size")).and_then(|it| {
            it.split_whitespace()
                .filter_map(|it| it.strip_suffix('%')?.parse::<f64>().ok())
                .reduce(f64::max)
        });
        assert!(share > Some(90.0), "{listing}");
    }
    node.work.shell("$RPROF export a.rprof --show own --focus s_ten -o own.folded");
    Folded::read(&node.work.path("own.folded")).assert_share(1.0, |it| {
        it.frames[1..]
            == ["<anonymous graph.mjs:1>", "main", "s", "s_ten"].map(|it| format!("{it}_[j]"))
    });
}

fn depth_add_ons_and_workers(node: &Node) {
    let depth = |stack: &Stack| own_functions(stack).iter().filter(|it| **it == "r").count();
    for flags in ["", INTERPRETED] {
        let folded = node.record(flags, "400 700", "").only_in("r_s");
        folded.assert_share(0.98, |it| it.is_whole() && depth(it) == 401);
    }
    node.record("", "native 600", "").only_in("j_n").assert_share(0.98, |it| {
        it.is_whole()
            && it.has_chain(&["call", "back_into_script"])
            && own_functions(it) == ["main", "j", "j_n"]
    });
    node.record("", "worker 700", "").only_in("r_s").assert_share(0.98, |it| {
        it.is_whole() && it.has_part("node::worker::Worker::Run") && depth(it) == 31
    });
    let waits = node.record("", "wait 500", "--off-cpu --weight off-cpu").only_in("w");
    waits.assert_share(0.98, |it| {
        is_whole_and_named(it) && it.has_part("futex") && it.has("main_[j]")
    });
}

/// Copies with even numbers are called from `even`, and take the memory of earlier ones.
fn collections(node: &Node) {
    let folded =
        node.record("--expose-gc --compact-on-every-full-gc", "copies 1500", "").only_in("c");
    let number = |stack: &Stack| {
        stack.frames.iter().find_map(|it| it.strip_prefix("copy")?.get(..4)?.parse::<usize>().ok())
    };
    folded.assert_share(1.0, |it| {
        number(it).is_none_or(|number| !it.has(["odd_[j]", "even_[j]"][number % 2]))
    });
    let copies = BTreeSet::from_iter(folded.stacks.iter().filter_map(number));
    assert!(copies.len() > 10, "{copies:?}");

    // The perf engine reads every closure after the sample, as the other does at first. Optimised code
    // would inline these.
    for flags in [INTERPRETED, "--no-opt --no-maglev"] {
        let folded = node.record(flags, "fresh 800", "--engine perf");
        folded.assert_no_impossible_caller();
        assert!(folded.only_in("f_g_h").total() > 20);
    }
}

#[test]
fn no_caller_is_impossible_in_any_tier() {
    every_tier(&Node::new(USUAL));
}

#[test]
fn shares_agree_with_the_program_and_with_v8_and_have_their_lines() {
    shares_and_lines(&Node::new(USUAL));
}

#[test]
fn stacks_go_through_deep_recursion_add_ons_workers_and_waits() {
    depth_add_ons_and_workers(&Node::new(USUAL));
}

#[test]
fn a_function_never_has_the_name_of_one_that_had_its_memory() {
    collections(&Node::new(USUAL));
}

#[test]
fn one_that_scribbles_over_its_functions_costs_only_its_own_frames() {
    let node = Node::new(USUAL);
    let headers = format!("-I{}", node.program.replace("bin/node", "include/node"));
    let flags = ["-shared", "-fPIC", "-fno-omit-frame-pointer", &headers];
    node.work.compile_as("scribbler_addon.c", "addon.node", &flags);
    let program = &node.program;
    let scribbled = (1..=6).map(|seed| {
        let tier = ["", "--always-sparkplug", "--always-turbofan"][seed % 3];
        format!("SEED={seed} {program} --single-threaded {tier} graph.mjs native 250 && ")
    });
    let script = format!("{}{program} graph.mjs 30 500", String::from_iter(scribbled));
    node.work.shell(&format!("$RPROF record -o a.folded -- sh -c '{script}' </dev/null"));
    let folded = Folded::read(&node.work.path("a.folded"));
    let spinning = Vec::from_iter(folded.stacks.iter().filter(|it| it.has("spin_while_scribbled")));
    let count = |test: fn(&Stack) -> bool| -> u64 {
        spinning.iter().filter(|it| test(it)).map(|it| it.count).sum()
    };
    let (all, spoiled) = (count(|_| true), count(|it| own_functions(it) != ["main", "j"]));
    assert!(all > 300 && spoiled > 20, "{spoiled} of {all} were spoiled");
    assert!(count(Stack::is_whole) as f64 > 0.98 * all as f64);
    let sound = folded.only_in("r_s");
    sound.assert_share(0.98, |it| it.is_whole() && own_functions(it).len() == 33);
    assert!(sound.total() > 400);
}

#[test]
fn one_in_a_container_is_read_with_or_without_its_flags() {
    let node = Node::new(USUAL);
    for flags in
        ["--no-warnings", "--perf-basic-prof", "--interpreted-frames-native-stack", "--perf-prof"]
    {
        let (folded, stderr) = record(
            &node.work,
            contained(&node.work, &[&node.program, flags, "graph.mjs", "30", "600"]),
        );
        folded
            .only_in("r_s")
            .assert_share(0.95, |it| is_whole_and_named(it) && own_functions(it).len() == 33);
        assert!(!stderr.contains("--perf"), "{stderr}");
    }
}

#[test]
fn stacks_the_agent_and_the_perf_engine_read_it_too() {
    let node = Node::new(USUAL);
    let mut program = node.start("", "30 60000");
    let stacks = node.work.shell(&format!("$RPROF stacks -p {}", program.pid())).stdout;
    assert!(stacks.contains("readFileSync") && stacks.contains("graph.mjs"), "{stacks}");

    program.release();
    let agent = Agent::start(&mut node.work.agent("--dir kept"));
    node.work.shell("sleep 2");
    agent.stop();
    let perf = format!("$RPROF record --engine perf -p {} -d 0.5 -o perf.folded", program.pid());
    node.work.shell(&format!("{perf}; $RPROF export kept --pid {} -o agent.folded", program.pid()));
    for file in ["agent.folded", "perf.folded"] {
        Folded::read(&node.work.path(file))
            .assert_share(0.95, |it| it.is_whole() && own_functions(it).len() == 33);
    }
}

mod other_versions {
    use super::*;

    fn check(release: &str) {
        let node = Node::new(release);
        every_tier(&node);
        shares_and_lines(&node);
        depth_add_ons_and_workers(&node);
        collections(&node);
    }

    #[test]
    fn node_20() {
        check("20");
    }

    #[test]
    fn node_22() {
        check("22");
    }
}
