//! `rprof diff`.

use serde_json::Value;

use crate::support::{Finished, Running, Workspace, assert_near, svg_frames};

fn status(work: &Workspace, arguments: &str) -> Option<i32> {
    Finished::run(&mut work.script(&format!("$RPROF diff {arguments}"))).code
}

fn json(work: &Workspace, arguments: &str) -> Value {
    serde_json::from_str(&work.shell(&format!("$RPROF diff --json {arguments}")).stdout).unwrap()
}

#[test]
fn a_uniform_slowdown_fails_the_gate_and_identical_runs_pass() {
    let work = Workspace::new();
    work.compile("split", &[]);
    work.shell("for run in a:1000 b:1000 slow:2000; do $RPROF record -d 60 -o ${run%:*}.rprof -- ./split ${run#*:}; done");
    assert_eq!(status(&work, "a.rprof slow.rprof --fail-above 10"), Some(3));
    assert_eq!(status(&work, "a.rprof slow.rprof --from 10ms --fail-above 10"), Some(3));
    work.shell("head -c -40 slow.rprof > cut.rprof");
    assert_eq!(status(&work, "a.rprof cut.rprof --fail-above 150"), Some(1));
    assert_eq!(status(&work, "a.rprof slow.rprof --fail-above 150%"), Some(0));
    assert_eq!(status(&work, "slow.rprof a.rprof --fail-above 10"), Some(0));
    assert_eq!(status(&work, "a.rprof b.rprof --fail-above 0"), Some(0));
    assert_eq!(status(&work, "b.rprof a.rprof --fail-above 0"), Some(0));
    assert_eq!(status(&work, "a.rprof missing.rprof --fail-above 10"), Some(1));
    assert_eq!(status(&work, "a.rprof slow.rprof --thread typo --fail-above 10"), Some(1));

    let diff = json(&work, "a.rprof slow.rprof");
    assert!(diff["unit"] == "ns" && diff["rows"][0]["name"] == "sixty");
    assert_near(
        diff["rows"][0]["self_change"].as_f64().unwrap(),
        0.6e9,
        0.1,
        "the growth of sixty",
    );
}

#[test]
fn recordings_of_different_lengths_are_compared_by_the_second() {
    let work = Workspace::new();
    work.compile("work_and_sleep", &[]);
    let mut program = Running::ready(&mut work.command(&["./work_and_sleep", "60000"]));
    program.release();
    work.shell(&format!(
        "for d in 1 3; do $RPROF record -d $d -o $d.rprof -p {}; done",
        program.pid()
    ));
    let diff = json(&work, "1.rprof 3.rprof --fail-above 5");
    assert_eq!(diff["unit"], "ns/s");
    assert_near(diff["after"].as_f64().unwrap(), 0.25e9, 0.15, "CPU time a second");
    work.shell("$RPROF record -d 0.5 -o cut.rprof -- ./work_and_sleep 1000");
    assert_eq!(json(&work, "cut.rprof cut.rprof")["unit"], "ns/s");
    assert_eq!(status(&work, "1.rprof 3.rprof --absolute --fail-above 100"), Some(3));
}

#[test]
fn a_comparison_of_cpu_time_says_how_to_find_a_longer_sleep() {
    let work = Workspace::new();
    work.write(
        "nap.c",
        "#include <stdlib.h>\n#include <unistd.h>\n\
         __attribute__((noinline)) int nap(int ms) { return usleep(1000 * ms) + 1; }\n\
         int main(int count, char **words) {\n\
             for (volatile int at = 0; at < 300000000; at++) {}\n\
             return nap(atoi(words[1])) - 1;\n\
         }\n",
    );
    work.shell("cc -O1 -g nap.c -o nap");
    work.shell("for ms in 200 1200; do $RPROF record --off-cpu -o $ms.rprof -- ./nap $ms; done");
    let usual = work.shell("$RPROF diff 200.rprof 1200.rprof").stdout;
    assert!(usual.contains(" of CPU time before, "), "{usual}");
    let (_, advised) = usual.split_once("Compare it too with ").expect(&usual);
    let table = work.shell(&format!("$RPROF diff 200.rprof 1200.rprof {advised}")).stdout;
    assert!(table.contains(" of wall time before, ") && !table.contains("Compare it"), "{table}");
    let first = &json(&work, &format!("200.rprof 1200.rprof {advised}"))["rows"][0];
    assert_eq!(first["name"], "nap");
    assert_near(first["self_change"].as_f64().unwrap(), 1e9, 0.1, "the growth of nap");
}

#[test]
fn what_grew_is_listed_first_and_drawn_red_and_what_shrank_blue() {
    let work = Workspace::new();
    work.write("before", "main;grows 100\nmain;shrinks 300\nmain;stays 50\nmain;goes 7\n");
    work.write("after", "main;grows 400\nmain;shrinks 100\nmain;stays 50\n");
    let usual = work.shell("$RPROF diff before after").stdout;
    assert!(
        usual.contains("shrinks") && !usual.contains("goes") && usual.contains("1 more changed"),
        "{usual}"
    );
    let table = work.shell("$RPROF diff before after --top 0 -o diff.svg -o diff.folded").stdout;
    let at = |text: &str| table.find(text).unwrap_or_else(|| panic!("{table}"));
    assert!(
        [
            at("457 samples before"),
            at("Grew"),
            at("grows"),
            at("Shrank"),
            at("shrinks"),
            at("goes")
        ]
        .is_sorted()
    );
    assert!(!table.contains("stays") && work.read("diff.folded").contains("main;goes 7 0\n"));

    let frames = svg_frames(&work.read("diff.svg"));
    let frame = |name: &str| frames.iter().find(|frame| frame.0 == name).unwrap();
    assert!(frame("grows").1 == 400 && frame("grows").2.starts_with("rgb(255,"));
    assert!(frame("shrinks").2.ends_with(",255)") && !frame("shrinks").2.starts_with("rgb(255,"));
}

#[test]
fn code_that_went_turns_its_caller_blue_and_different_events_are_not_compared() {
    let work = Workspace::new();
    work.write("before", "main;old 900\nmain;same 100\n");
    work.write("after", "main;same 50\nmain 50\n");
    work.write("cycles", "a 1 1.0: cycles:\n\t10 f (a)\n");
    work.shell("$RPROF diff before after -o diff.svg");
    let frames = svg_frames(&work.read("diff.svg"));
    let main = &frames.iter().find(|frame| frame.0 == "main").unwrap().2;
    assert!(main.ends_with(",255)") && !main.starts_with("rgb(255,"), "{main}");
    assert_eq!(status(&work, "before cycles"), Some(1));
}

#[test]
fn two_builds_under_two_names_are_one_program() {
    let work = Workspace::new();
    let sample = |process: &str, pid| format!("{process} {pid} 1.0: cpu-clock:\n\t10 f (a)\n\n");
    for (others, filter) in [(String::new(), ""), (sample("other", 2), "--pid 1")] {
        for name in ["old", "new"] {
            work.write(name, sample(&format!("app-{name}"), 1) + &others);
        }
        work.shell(&format!("$RPROF diff old new {filter} -o diff.folded"));
        assert_eq!(work.read("diff.folded"), "app-new;f 1 1\n");
    }
}

#[test]
fn a_file_with_two_counts_says_what_is_in_doubt() {
    let work = Workspace::new();
    work.write("whole", "p;a 10 20\np;b 5 6\n");
    work.write("cut", "p;a 10 20\np;b 5 6\np;c 7");
    assert!(work.report("cut").stderr.contains("it is damaged"));
    assert!(work.shell("$RPROF diff whole --fail-above 500").stderr.contains("counts for samples"));
    assert_eq!(status(&work, "whole --json -o -"), Some(1));
}
