//! What the real `perf record` writes, beside what `perf script` and `perf report` make of it.

use std::collections::BTreeMap;

use crate::support::{Finished, Folded, Workspace, assert_near};

const WITH_POINTERS: &[&str] = &["-fno-omit-frame-pointer", "-mno-omit-leaf-frame-pointer"];

/// perf keeps its copies of files in the home directory.
fn shell(work: &Workspace, script: &str) -> Finished {
    Finished::run(work.script(script).env("HOME", work.path(""))).succeeded()
}

fn folded(work: &Workspace, arguments: &str) -> (Folded, String) {
    let run = shell(
        work,
        &format!("$RPROF export {arguments} --weight samples --no-inlines --show all -o -"),
    );
    (Folded::parse(&run.stdout), run.stderr)
}

fn perfs_count(work: &Workspace, event: &str) -> u64 {
    let printed = shell(work, "perf script -i perf.data -G -F event").stdout;
    printed.lines().filter(|it| it.trim().starts_with(event)).count() as u64
}

#[test]
fn each_way_of_recording_has_perfs_samples_and_whole_stacks() {
    let work = Workspace::new();
    work.compile("chain", &[]);
    for options in [
        "-o perf.data",
        "-z -o perf.data",
        "-o - > perf.data",
        "-z -o - > perf.data",
        "--buildid-mmap -o perf.data",
        "--threads -o perf.data",
        "-a -o perf.data",
    ] {
        println!("{options}");
        let record = "rm -rf perf.data; perf record -q -e cpu-clock -F 997 --call-graph dwarf";
        let run = shell(&work, &format!("{record} {options} -- sh -c './chain 300 >&2; true'"));
        let (stacks, said) = folded(&work, "perf.data");
        assert_eq!(stacks.total(), perfs_count(&work, "cpu-clock"));
        let own = stacks.count(|it| {
            it.is_whole()
                && it.frames[0] == "chain"
                && it.has_chain(&["main", "outer", "inner", "burn"])
        });
        assert!(own as f64 >= 0.98 * stacks.count(|it| it.frames[0] == "chain") as f64, "{own}");
        assert!(
            options.starts_with("-a") && !said.contains("damaged") || said.is_empty(),
            "{said}"
        );
        let cpu_seconds =
            run.stderr.split_once("cpu_ns ").unwrap().1.trim().parse::<f64>().unwrap() / 1e9;
        assert_near(
            work.report("perf.data").row("inner").seconds("total_cpu_ns"),
            cpu_seconds,
            0.1,
            "CPU time",
        );
    }
    shell(&work, "gzip -1k perf.data; $RPROF export perf.data -o a.rprof");
    let total = perfs_count(&work, "cpu-clock");
    for input in ["perf.data.gz", "- < perf.data", "a.rprof"] {
        assert_eq!(folded(&work, input).0.total(), total, "{input}");
    }
}

#[test]
fn leaves_are_those_of_perf_report_in_threads_that_were_already_running_and_in_the_kernel() {
    let work = Workspace::new();
    work.compile("split", &[]);
    work.compile("system_calls", &[]);
    for stacks in ["", "-g", "--call-graph dwarf"] {
        shell(
            &work,
            &format!(
                "./split 9000 & a=$!; ./system_calls 9000 & b=$!; sleep 0.1
             perf record -q -e cpu-clock -F 997 {stacks} -o perf.data -p $a,$b -- sleep 0.4; kill $a $b"
            ),
        );
        let report = "perf report -i perf.data --stdio -q -n --no-children -g none --sort sym -F sample,sym --no-inline";
        let mut theirs = BTreeMap::new();
        for line in shell(&work, report).stdout.lines() {
            let [count, kind, name] = Vec::from_iter(line.split_whitespace())[..] else { continue };
            // perf and rprof choose differently among the C library's several names for a function.
            if kind == "[k]" || ["sixty", "thirty", "ten", "main"].contains(&name) {
                let name = format!("{name}{}", if kind == "[k]" { "_[k]" } else { "" });
                *theirs.entry(name).or_insert(0) += count.parse::<u64>().unwrap();
            }
        }
        let (ours, said) = folded(&work, "perf.data");
        assert_eq!(said.contains("it has no stacks"), stacks.is_empty(), "{said}");
        assert!(theirs.len() > 3 && theirs.keys().any(|it| it.ends_with("_[k]")), "{theirs:?}");
        for (name, count) in theirs {
            assert_eq!(
                ours.count(|it| it.frames.last() == Some(&name)),
                count,
                "{name} with {stacks:?}"
            );
        }
        assert_eq!(ours.total(), perfs_count(&work, "cpu-clock"));
        assert_eq!(work.report("perf.data --view threads").row("thirty").0["process"], "split");
    }
}

#[test]
fn call_chains_say_where_a_missing_frame_pointer_has_cost_callers() {
    let work = Workspace::new();
    work.compile("chain", &[]);
    work.compile_as("chain.c", "framed", WITH_POINTERS);
    shell(
        &work,
        "perf record -q -e cpu-clock -F 997 -g -o perf.data -- sh -c './chain 300; ./framed 300'",
    );
    let (stacks, said) = folded(&work, "perf.data");
    assert!(said.contains("has no frame pointer") && said.contains("--call-graph dwarf"), "{said}");
    let burning = |process: &str| {
        stacks
            .stacks
            .iter()
            .filter(|it| it.frames[0] == process && it.frames.last().unwrap() == "burn")
            .collect::<Vec<_>>()
    };
    assert!(!burning("chain").is_empty() && !burning("framed").is_empty());
    for it in burning("chain") {
        assert!(
            it.has("[truncated: no frame pointer]") || it.has("[callers may be missing]"),
            "{:?}",
            it.frames
        );
    }
    let right = burning("framed")
        .into_iter()
        .filter(|it| it.is_whole() && it.has_chain(&["main", "outer", "inner", "burn"]));
    assert!(right.map(|it| it.count).sum::<u64>() > 250);
}

#[test]
fn one_of_several_events_is_read_and_counts_for_its_periods() {
    let work = Workspace::new();
    work.compile("chain", &[]);
    for (events, output) in [
        ("cpu-clock,page-faults/period=2/", "-o perf.data"),
        ("cpu-clock,page-faults/period=2/", "-o - > perf.data"),
        ("{cpu-clock,page-faults}:S", "-o perf.data"),
    ] {
        shell(&work, &format!("perf record -q -e '{events}' {output} -- ./chain 200"));
        let (first, said) = folded(&work, "perf.data");
        assert!(
            said.contains("read the samples of cpu-clock")
                && said.contains("not those of page-faults"),
            "{said}"
        );
        assert_eq!(first.total(), perfs_count(&work, "cpu-clock"));
        assert_eq!(
            folded(&work, "perf.data --event page-faults").0.total(),
            perfs_count(&work, "page-faults")
        );
        let periods =
            shell(&work, "perf script -i perf.data -F period,event | grep page-faults").stdout;
        let faults: f64 = periods
            .lines()
            .map(|it| it.split_whitespace().next().unwrap().parse::<f64>().unwrap())
            .sum();
        assert_eq!(
            work.report("perf.data --event page-faults --view threads").sum("value"),
            faults,
            "{events}"
        );
    }
    let said = shell(&work, "! $RPROF report perf.data --event cycles").stderr;
    assert!(said.contains("no event `cycles`, only cpu-clock"), "{said}");
}

#[test]
fn a_program_that_was_rebuilt_is_found_by_its_build_id_and_never_misnamed() {
    let work = Workspace::new();
    work.compile("chain", &["-g", "-no-pie"]);
    let record = "perf record -q -e cpu-clock -F 997 --call-graph dwarf";
    shell(&work, &format!(
        "{record} -o perf.data -- ./chain 200; {record} -z -o packed.data -- ./chain 200
         mkdir whole split; cp chain whole; objcopy --only-keep-debug chain split/chain.debug; rm chain"
    ));
    work.compile("chain", &["-no-pie", "-Dburn=other", "-Dinner=another"]);
    let whole = |arguments| {
        folded(&work, arguments)
            .0
            .assert_share(0.9, |it| it.is_whole() && it.has_chain(&["inner", "burn"]))
    };
    whole("perf.data");
    let listing = shell(&work, "$RPROF annotate perf.data --function burn --asm").stdout;
    assert!(listing.contains("mul"), "{listing}");
    shell(&work, "rm -r .debug");
    whole("perf.data --debug-dir whole");
    folded(&work, "perf.data --debug-dir split").0.assert_share(0.9, |it| it.has("burn"));
    for file in ["perf.data", "packed.data"] {
        let (stacks, said) = folded(&work, file);
        assert!(said.contains("gone or has changed") && said.contains("/chain"), "{said}");
        assert_eq!(said.contains("--buildid-mmap"), file == "packed.data", "{said}");
        assert_eq!(stacks.count(|it| it.has_part("other") || it.has("burn")), 0);
    }
}

#[test]
fn a_file_that_is_cut_damaged_or_unfinished_gives_what_it_has_and_says_so() {
    let work = Workspace::new();
    work.compile("chain", &[]);
    for options in ["-o perf.data", "-z -o perf.data", "-o - > perf.data"] {
        shell(
            &work,
            &format!(
                "perf record -q -e cpu-clock -F 997 --call-graph dwarf -m 64 {options} -- ./chain 500"
            ),
        );
        let (total, whole) = (
            perfs_count(&work, "cpu-clock") as f64,
            std::fs::read(work.path("perf.data")).unwrap(),
        );
        let gives = |bytes: &[u8], least: f64, notice: &str| {
            work.write("bad.data", bytes);
            let (stacks, said) = folded(&work, "bad.data");
            assert!(
                stacks.total() as f64 >= least * total && said.contains(notice),
                "{options}: {} of {total}: {said}",
                stacks.total()
            );
            stacks.assert_share(0.9, |it| it.is_whole() && it.has("burn"));
        };
        gives(&whole[..whole.len() * 3 / 4 + 1], 0.5, "cut short");
        if !options.contains("-z") {
            let mut damaged = whole.clone();
            damaged[whole.len() / 2..][..20_000].fill(0xff);
            gives(&damaged, 0.98, "it is damaged");
        }
    }
    shell(&work, "./chain 9000 & a=$!; perf record -q -e cpu-clock -F 997 --call-graph dwarf -m 64 -p $a -o killed.data & b=$!
         until [ \"$(stat -c %s killed.data)\" -gt 2000000 ]; do sleep 0.1; done; kill -9 $b; kill $a");
    let (stacks, said) = folded(&work, "killed.data");
    assert!(stacks.total() > 200 && said.contains("cut short"), "{said}");
    stacks.assert_chain(&["inner", "burn"]);
}

#[test]
fn a_gap_in_a_chain_gets_none_of_the_time_of_a_hidden_function() {
    let work = Workspace::new();
    work.write("a.folded", "app;main;[callers may be missing];inner 7\n");
    let shown = shell(&work, "$RPROF export a.folded --hide inner -o -").stdout;
    assert_eq!(shown, "app;main 7\n");
}
