//! `rprof annotate`, and the files that it will and will not read.

use serde_json::Value;

use crate::support::{NOBODY, Row, Server, Workspace, assert_near, program_source};

/// `a.rprof`, of a program that was built from `src` in the workspace.
pub fn recorded() -> Workspace {
    let work = Workspace::new();
    let [source, header] =
        ["hot_lines.c", "workload.h"].map(|it| program_source(it).display().to_string());
    work.shell(&format!(
        "mkdir src; cp {header} src; sed 's/ESC/\\x1b[2J/' {source} > src/hot_lines.c
         touch -d '1 hour ago' src/*; gcc -O2 -g -fno-plt -o hot_lines $PWD/src/hot_lines.c
         $RPROF record -o a.rprof -- ./hot_lines 1000"
    ));
    work
}

/// Its rows, and its notes.
fn annotate(work: &Workspace, options: &str) -> (Vec<Row>, String) {
    let run =
        work.shell(&format!("{options} --json").replace("ANNOTATE", "$RPROF annotate a.rprof"));
    let answer: Value = serde_json::from_str(&run.stdout).unwrap();
    (answer["rows"].as_array().unwrap().iter().cloned().map(Row).collect(), run.stderr)
}

fn text(row: &Row) -> &str {
    row.0["text"].as_str().unwrap_or_default()
}

fn line<'a>(rows: &'a [Row], end: &str) -> &'a Row {
    let row = rows.iter().find(|it| text(it).ends_with(end));
    row.unwrap_or_else(|| panic!("no {end} in {:?}", Vec::from_iter(rows.iter().map(text))))
}

fn sum(rows: &[Row], key: &str) -> f64 {
    rows.iter().map(|it| it.number(key)).sum()
}

fn has_source(rows: &[Row]) -> bool {
    rows.iter().any(|it| text(it).ends_with("/* own */"))
}

#[test]
fn each_line_has_its_cost_and_inlined_code_is_at_its_call() {
    let work = recorded();
    let (rows, notes) = annotate(&work, "ANNOTATE --function digest");
    let total = work.report("a.rprof").row("digest").number("samples");
    assert_eq!((sum(&rows, "samples"), &*notes), (total, ""));
    assert!(
        text(&rows[0]).contains("digest(int rounds)")
            && text(rows.last().unwrap()).ends_with("/* ends */")
    );
    for (end, share, is_own) in [("own", 0.6, true), ("inlined", 0.2, true), ("called", 0.2, false)]
    {
        let row = line(&rows, &format!("/* {end} */"));
        assert_near(row.number("samples") / total, share, 0.25, end);
        assert_eq!(row.number("self_samples") > 0.9 * row.number("samples"), is_own, "{end}");
        let source = work.read("src/hot_lines.c");
        assert_eq!(source.lines().nth(row.number("line") as usize - 1), Some(text(row)));
    }
    let (inlined, _) = annotate(&work, "ANNOTATE --function mix");
    assert!(line(&inlined, "SPIN(200000); }").number("samples") > 0.1 * total);

    let shown = work.shell("mv a.rprof profile.rprof; $RPROF annotate --function digest").stdout;
    assert!(
        shown.contains("%") && shown.contains("mix(); /* inlined */") && !shown.contains('\x1b'),
        "{shown}"
    );
    let refused = work.shell("! $RPROF annotate --function digset").stderr;
    assert!(refused.contains("digset"), "{refused}");
}

#[test]
fn instructions_are_objdumps_and_add_up_to_their_lines() {
    let work = recorded();
    let (lines, _) = annotate(&work, "ANNOTATE --function digest");
    let (rows, notes) = annotate(&work, "ANNOTATE --function digest --asm");
    let dump = work.shell("objdump --disassemble=digest --no-show-raw-insn hot_lines").stdout;
    let addresses =
        dump.lines().filter_map(|it| u64::from_str_radix(it.split_once(":\t")?.0.trim(), 16).ok());
    let listed = Vec::from_iter(rows.iter().map(|it| it.number("address") as u64));
    assert_eq!((&listed, &*notes), (&Vec::from_iter(addresses), ""));
    for source in &lines {
        let of_line = rows.iter().filter(|it| it.0["line"] == source.0["line"]);
        assert_eq!(of_line.map(|it| it.number("samples")).sum::<f64>(), source.number("samples"));
    }
    let (main, _) = annotate(&work, "ANNOTATE --function main --asm");
    assert!(
        main.iter().any(|it| text(it).contains("<puts>")),
        "a call through the GOT has no name"
    );
    let call = line(&rows, "<flush>");
    assert_eq!(call.0["line"], line(&lines, "/* called */").0["line"]);
    assert!(call.number("samples") > 0.1 * sum(&rows, "samples"));
    let targets = Vec::from_iter(rows.iter().filter_map(|it| it.0["target"].as_u64()));
    assert!(targets.len() >= 3 && targets.iter().all(|it| listed.contains(it)), "{targets:x?}");
    let shown = work.shell("$RPROF annotate a.rprof --function digest --asm").stdout;
    assert!(
        shown.contains("┌")
            && shown.contains("hot_lines.c:11  mix();")
            && shown.contains("; in mix"),
        "{shown}"
    );
}

#[test]
fn what_has_changed_moved_or_gone_is_said_and_found() {
    let work = recorded();
    let namesake = "mkdir other; echo other > other/hot_lines.c; ANNOTATE --function digest --source-dir other";
    assert!(has_source(&annotate(&work, namesake).0));
    let (rows, notes) = annotate(&work, "touch src/hot_lines.c; ANNOTATE --function digest");
    assert!(has_source(&rows) && notes.contains("hot_lines.c is newer than hot_lines"), "{notes}");

    let (rows, notes) = annotate(&work, "mkdir moved; mv src moved; ANNOTATE --function digest");
    assert!(
        !has_source(&rows) && sum(&rows, "samples") > 0.0 && notes.contains("--source-dir"),
        "{notes}"
    );
    let (rows, notes) = annotate(&work, "ANNOTATE --function digest --source-dir moved");
    assert!(has_source(&rows) && notes.contains("moved/src/hot_lines.c"), "{notes}");

    work.shell(
        "id=$(readelf -n hot_lines | sed -n 's/.*Build ID: //p'); mkdir -p served/buildid/$id/source$PWD kept
         cp -r moved/src served/buildid/$id/source$PWD; cp hot_lines served/buildid/$id/executable
         mv hot_lines kept; gcc -O1 -g -o hot_lines moved/src/hot_lines.c",
    );
    let has_code = |rows: &[Row]| rows[0].0["address"].is_u64();
    let (rows, notes) = annotate(&work, "ANNOTATE --function digest --asm");
    assert!(!has_code(&rows) && notes.contains("is not the build that was recorded"), "{notes}");
    let (_, notes) = annotate(&work, "rm hot_lines; ANNOTATE --function digest --asm");
    assert!(
        notes.contains("hot_lines is missing") && notes.contains("is not on this machine"),
        "{notes}"
    );
    assert!(has_code(&annotate(&work, "ANNOTATE --function digest --asm --debug-dir kept").0));

    let (_server, url) = crate::debug_files::serve(&work, "served");
    let asking = format!(
        "DEBUGINFOD_URLS={url} DEBUGINFOD_CACHE_PATH=$PWD/cache ANNOTATE --function digest"
    );
    let (rows, notes) = annotate(&work, &asking);
    assert!(has_source(&rows) && !notes.contains("hot_lines.c is"), "{notes}");
    assert!(has_code(&annotate(&work, &format!("{asking} --asm")).0));
}

#[test]
fn only_source_is_read_and_only_with_the_askers_rights() {
    let work = recorded();
    let source_from = |options: &[&str]| {
        let mut view = work.rprof(&["view", "a.rprof", "--listen", "0"]);
        Server::start(view.args(options)).ask("source?function=digest&asm=1").to_string()
    };
    assert!(source_from(&[]).contains("/* own */"));
    let unguarded = source_from(&["--no-token"]);
    assert!(
        unguarded.contains("--no-token")
            && !unguarded.contains("SPIN")
            && !unguarded.contains("flush>")
    );

    let through_sudo = format!("SUDO_UID={NOBODY} SUDO_GID={NOBODY} ANNOTATE --function digest");
    assert!(has_source(&annotate(&work, &format!("chmod -R a+rX .; {through_sudo}")).0));
    let (rows, notes) = annotate(&work, &format!("chmod 600 src/hot_lines.c; {through_sudo}"));
    assert!(!has_source(&rows) && notes.contains("you may not read"), "{notes}");

    for other in ["mv src/hot_lines.c key.pem; ln -s ../key.pem", "rm src/hot_lines.c; mkfifo"] {
        let (rows, notes) =
            annotate(&work, &format!("{other} src/hot_lines.c; ANNOTATE --function digest"));
        assert!(!has_source(&rows) && notes.contains("is not a source file"), "{notes}");
    }
}

#[test]
fn a_python_function_has_its_source() {
    let work = Workspace::new();
    work.write(
        "count.py",
        "import time\r\ndef count():\r\n    total = 0\r\n    while time.process_time() < 0.6:\r\n        \
         total += sum(range(50000))  # café\r\n    return total\r\ncount()\r\n",
    );
    work.shell("$RPROF record -o a.rprof -- /usr/bin/python3 count.py");
    let (rows, notes) = annotate(&work, "ANNOTATE --function count");
    assert_eq!(
        (Vec::from_iter(rows.iter().map(|it| it.number("line"))), &*notes),
        (vec![2.0, 3.0, 4.0, 5.0, 6.0], "")
    );
    assert!(line(&rows, "# café").number("samples") > 0.9 * sum(&rows, "samples"));
    let (_, notes) = annotate(&work, "ANNOTATE --function count --asm");
    assert!(notes.contains("no machine code"), "{notes}");
}

#[test]
fn recursion_is_noted_and_a_function_that_waits_goes_by_wall_time() {
    let work = Workspace::new();
    work.write("a.folded", "app;main;walk;walk;leaf 1\n");
    let notes =
        |function| work.shell(&format!("$RPROF annotate a.folded --function {function}")).stdout;
    assert!(notes("walk").contains("is recursive") && !notes("main").contains("is recursive"));

    work.compile("work_and_sleep", &["-g"]);
    work.shell("$RPROF record --off-cpu -o profile.rprof -- ./work_and_sleep 200");
    let listing = work.shell("$RPROF annotate --function nap").stdout;
    let line = listing.lines().find(|it| it.contains("usleep(30000)")).unwrap();
    assert!(listing.contains("of wall time") && line.contains("100.0%"), "{listing}");
}
