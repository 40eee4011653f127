//! `rprof report` and `rprof export`, on recordings of known programs.

use std::fs;

use crate::support::{Finished, Folded, Workspace, assert_near, program_source};

/// `chain` works for a second, and then `split` for two.
fn two_programs() -> Workspace {
    let work = Workspace::new();
    work.compile("chain", &["-g"]);
    work.compile("split", &[]);
    work.shell("$RPROF record -o out.rprof -- taskset -c 0 sh -c './chain 1000; ./split 2000'");
    work
}

#[test]
fn each_view_has_the_keys_of_the_contract_and_leaves_unmeasured_ones_null() {
    let work = two_programs();
    let costs =
        "name samples calls self_cpu_ns total_cpu_ns self_wall_ns total_wall_ns sleep_ns wait_ns";
    for (view, keys) in [
        ("summary", "duration_ns samples truncated lost marks_lost engine"),
        ("flat", costs),
        ("tree", &format!("{costs} depth")),
        ("callers --function burn", &format!("{costs} depth")),
        ("threads", "pid tid name cpu_ns sleep_ns wait_ns runnable_ns"),
    ] {
        let report = work.report(&format!("out.rprof --view {view}"));
        let csv = work.shell(&format!("$RPROF report out.rprof --csv --view {view}")).stdout;
        let mut csv = csv::Reader::from_reader(csv.as_bytes());
        for key in keys.split(' ') {
            let is_unmeasured =
                ["calls", "wall", "sleep", "wait", "runnable"].iter().any(|it| key.contains(it));
            assert_eq!(
                report.rows[0].0.get(key).map(|it| it.is_null()),
                Some(is_unmeasured),
                "{view} {key}"
            );
            assert!(csv.headers().unwrap().iter().any(|heading| heading == key));
        }
        assert_eq!(csv.records().map(Result::unwrap).count(), report.rows.len());
    }
    let callers = work.report("out.rprof --view callers --function burn");
    assert_eq!(callers.names()[..4], ["burn", "inner", "outer", "main"]);

    // The second process outweighs most of the first one's nodes, which come before it.
    let tree = work.report("out.rprof --view tree --top 8");
    assert!(tree.rows.len() == 8 && tree.names().contains(&"chain"), "{:?}", tree.names());

    let table = work.shell("$RPROF report out.rprof --top 3").stdout;
    let name_columns: Vec<_> = ["Function", "sixty", "burn", "thirty"]
        .iter()
        .map(|name| {
            table.lines().find(|line| line.ends_with(name)).unwrap().chars().count() - name.len()
        })
        .collect();
    assert!(name_columns.iter().all(|column| *column == name_columns[0]), "{table}");
}

#[test]
fn filters_and_groups_divide_the_time_as_the_programs_did() {
    let work = two_programs();
    let cpu = |filter: &str| {
        work.report(&format!("out.rprof --view summary {filter}")).sum("cpu_ns") / 1e9
    };
    let pid = work.report("out.rprof --view threads").row("chain").number("pid");
    assert_near(cpu(&format!("--pid {pid}")), 1.0, 0.05, "by pid");
    assert_near(cpu("--process split"), 2.0, 0.05, "by process");
    assert_near(cpu("--thread thirty"), 0.6, 0.1, "by thread");
    assert_near(cpu("--focus '^(sixty|ten)$'"), 1.4, 0.05, "by name");
    assert_near(cpu("--to 1.5") + cpu("--from 1500ms"), cpu(""), 1e-9, "by time");
    assert!(cpu("--to 0.9 --process split") == 0.0 && cpu("--from 0.2 --to 0.7") > 0.25);

    for by in ["process", "module"] {
        let groups = work.report(&format!("out.rprof --by {by}"));
        assert_near(groups.row("split").seconds("self_cpu_ns"), 2.0, 0.05, by);
        assert_near(groups.sum("self_cpu_ns") / 1e9, cpu(""), 1e-9, by);
    }

    work.shell("$RPROF export out.rprof --thread ten -o part.rprof; $RPROF export part.rprof --reverse --threads -o part.folded");
    let part = Folded::read(&work.path("part.folded"));
    part.assert_share(0.9, |it| it.frames[0] == "ten" && it.frames.last().unwrap() == "split");
    part.assert_share(1.0, |it| it.has_part("ten ("));
}

#[test]
fn the_hottest_line_is_the_one_that_spins() {
    let work = two_programs();
    let source = fs::read_to_string(program_source("workload.h")).unwrap();
    let spins = source.lines().position(|line| line.contains("< budget_ns) SPIN")).unwrap() + 1;
    let hottest = &work.report("out.rprof --view lines --function burn").rows[0];
    assert!(
        hottest.0["file"].as_str().unwrap().ends_with("workload.h") && hottest.0["line"] == spins
    );
    assert_near(hottest.seconds("self_cpu_ns"), 1.0, 0.05, "the line");
}

#[test]
fn bad_requests_name_their_cause() {
    let work = Workspace::new();
    work.write("a.folded", "main;parse_header 5\n");
    for (arguments, message) in [
        ("report missing.rprof", "cannot read missing.rprof: No such file"),
        ("report a.folded --view callers", "needs --function"),
        ("report a.folded --view callers --function parse", "near it: parse_header"),
        ("report a.folded --view waits", "record with --off-cpu"),
        ("report a.folded --from 1", "need timed samples"),
        ("report a.folded --focus (", "unclosed group"),
        ("export a.folded --weight wall -o a.svg", "record with --off-cpu"),
        ("export a.folded -o a.trace.json", "needs timed samples"),
        ("export a.folded -o a.png", "unknown ending"),
    ] {
        let run = Finished::run(&mut work.rprof(&arguments.split(' ').collect::<Vec<_>>()));
        assert!(run.code != Some(0) && run.stderr.lines().count() == 1, "{}", run.stderr);
        assert!(run.stderr.contains(message), "{}", run.stderr);
    }
    assert_eq!(work.files(), ["a.folded"]);
}

#[test]
fn names_stay_text_in_tables_and_csv_and_a_closed_pipe_is_no_failure() {
    let work = Workspace::new();
    work.write("a.folded", "=SUM(A1),\"x\";\x1b[2Jclear 5\n");
    let csv = work.shell("$RPROF report a.folded --csv").stdout;
    let mut reader = csv::Reader::from_reader(csv.as_bytes());
    let names: Vec<String> = reader.records().map(|row| row.unwrap()[0].to_owned()).collect();
    assert_eq!(names, ["\\u{1b}[2Jclear", "'=SUM(A1),\"x\""]);
    assert!(!work.shell("$RPROF report a.folded --view tree").stdout.contains('\x1b'));

    work.write("b.folded", (0..50_000).map(|it| format!("f{it} 1\n")).collect::<String>());
    for format in ["--top 0", "--csv", "--json"] {
        let run = work
            .shell(&format!("($RPROF report b.folded {format}; echo status $? >&2) | head -n 1"));
        assert_eq!(run.stderr, "status 0\n");
    }
}

#[test]
fn without_the_kernel_its_time_is_its_callers_own() {
    let work = Workspace::new();
    let stacks = ["app;main;write;vfs_write_[k];copy_[k] 7", "app;main;write 2", "app;main 1"];
    work.write("in.folded", stacks.join("\n") + "\nkthread_[k];worker_[k] 5\n");
    work.shell("$RPROF export in.folded --no-kernel -o out.folded");
    assert_eq!(work.read("out.folded"), "app;main 1\napp;main;write 9\nkthread_[k];worker_[k] 5\n");

    work.compile("system_calls", &[]);
    let advice = work.shell("$RPROF record -o a.rprof -- ./system_calls 300").stderr;
    assert!(advice.contains("--no-kernel"), "{advice}");
    let [all, folded] = ["a.rprof", "a.rprof --no-kernel"].map(|it| work.report(it));
    assert!(all.names().contains(&"vfs_read") && !folded.names().contains(&"vfs_read"));
    assert_eq!(all.sum("self_samples"), folded.sum("self_samples"));
}
