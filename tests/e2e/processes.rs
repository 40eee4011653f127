//! Command lines: that they are right, and that they go nowhere else.

use std::collections::BTreeMap;

use crate::support::{Agent, Finished, Running, Workspace, assert_near};

const SECRET: &str = "--password=hunter2";

/// By pid.
fn commands(work: &Workspace, options: &str, name: &str) -> BTreeMap<u64, Option<String>> {
    let rows = work.report(&format!("--view processes {options}")).rows;
    let named = rows.iter().map(|it| &it.0).filter(|it| it["name"] == name);
    named.map(|it| (it["pid"].as_u64().unwrap(), it["command"].as_str().map(Into::into))).collect()
}

fn with_chain() -> Workspace {
    let work = Workspace::new();
    work.compile("chain", &[]);
    work
}

#[test]
fn among_short_processes_each_has_its_own_and_the_slow_one_is_first() {
    let work = with_chain();
    let options = "-quiet -imultiarch x86_64-linux-gnu -mtune=generic -fasynchronous-unwind-tables";
    let script = format!(
        "for i in $(seq 60); do ms=8; [ $i = 37 ] && ms=300
           ./chain $ms {options} file$i.c >/dev/null & echo $! ./chain $ms {options} file$i.c; wait
         done"
    );
    let rprof = Finished::run(&mut work.rprof(&["record", "--", "sh", "-c", &script])).succeeded();
    let truth = rprof.stdout.lines().map(|line| line.split_once(' ').unwrap());
    let truth = BTreeMap::from_iter(truth.map(|it| (it.0.parse().unwrap(), Some(it.1.into()))));
    assert_eq!((truth.len(), commands(&work, "", "chain")), (60, truth));
    let shell = Some(format!("sh -c {script}"));
    assert!(commands(&work, "", "sh").values().all(|it| *it == shell));

    let processes = work.report("--view processes");
    assert_eq!(processes.sum("cpu_ns"), work.report("--view summary").sum("cpu_ns"));
    let slow = processes.rows[0].seconds("cpu_ns");
    assert_near(slow, slow.clamp(0.3, 0.3 + rprof.stolen_seconds), 0.25, "the slow one");
    let table = work.shell("$RPROF report --view processes").stdout;
    let first = table.lines().skip_while(|it| !it.contains("Command")).nth(1).unwrap();
    assert!(first.ends_with(" chain 300 … file37.c"), "{table}");
}

#[test]
fn each_program_of_a_process_has_its_own_however_odd_or_long() {
    let work = with_chain();
    work.write("first", "i=0; while [ $i -lt 20000 ]; do i=$((i+1)); done; exec ./chain 30 \"$@\"");
    work.shell("$RPROF record -- sh ./first 'a  b' '' \"$(printf '\\033[2J\\377')\"");
    let [before, after] = ["sh", "chain"].map(|name| commands(&work, "", name));
    let (&pid, command) = after.first_key_value().unwrap();
    assert_eq!(command.as_deref(), Some("./chain 30 a  b  \x1b[2J\\xff"));
    assert_eq!(before[&pid].as_deref(), Some("sh ./first a  b  \x1b[2J\\xff"));
    for format in ["", "--csv"] {
        let printed = work.shell(&format!("$RPROF report --view processes {format}")).stdout;
        assert!(printed.contains(r"\u{1b}[2J") && !printed.contains('\x1b'), "{printed}");
    }

    // With "./chain 30 ", " end.c" and a NUL, the second is as long as is kept whole.
    for length in [600, 4078, 50_000] {
        let filler = "x".repeat(length);
        work.shell(&format!("$RPROF record -- ./chain 30 {filler} end.c"));
        let whole = format!("./chain 30 {filler} end.c");
        let expected = match whole.len().saturating_sub(4095) {
            0 => whole,
            _ => format!(
                "{} [45,922 bytes left out] {}",
                &whole[..2048],
                &whole[whole.len() - 2047..]
            ),
        };
        assert_eq!(Vec::from_iter(commands(&work, "", "chain").into_values()), [Some(expected)]);
    }
}

#[test]
fn running_and_forked_processes_and_the_perf_engine_have_theirs_too() {
    let work = with_chain();
    for engine in ["bpf", "perf"] {
        let script = "echo ready; cat; (i=0; while [ $i -lt 20000 ]; do i=$((i+1)); done)
            exec ./chain 500 later";
        let shell = Running::ready(&mut work.command(&["sh", "-c", script]));
        work.record_running(shell, &["--engine", engine, "-o", "profile.rprof"]);
        let [shells, chains] = ["sh", "chain"].map(|name| commands(&work, "", name));
        assert_eq!(Vec::from_iter(chains.values().flatten()), ["./chain 500 later"], "{engine}");
        assert!(shells.keys().any(|pid| !chains.contains_key(pid)), "{shells:?}");
        assert!(shells.values().all(|it| *it == Some(format!("sh -c {script}"))), "{shells:?}");
    }
}

/// A recording's records are compressed, so each is unpacked.
fn has_secret(work: &Workspace, name: &str) -> bool {
    let mut bytes = std::fs::read(work.path(name)).unwrap();
    if name.ends_with(".gz") {
        bytes = work.shell(&format!("zcat {name}")).stdout.into();
    } else if name.ends_with(".rprof") {
        let frames = memchr::memmem::find_iter(&bytes, b"\x28\xb5\x2f\xfd").map(|at| {
            let length = u32::from_le_bytes(*bytes[at - 8..].first_chunk().unwrap());
            zstd::decode_all(&bytes[at..][..length as usize]).unwrap()
        });
        bytes = frames.flatten().collect();
    }
    memchr::memmem::find(&bytes, b"hunter2").is_some()
}

#[test]
fn only_a_recording_has_them_and_the_switch_takes_them_out_of_that() {
    let work = with_chain();
    let files = ["svg", "html", "folded", "pb.gz", "trace.json", "rbin", "rprof"];
    let files = files.map(|ending| format!("out.{ending}"));
    let outputs = files.each_ref().map(|it| format!("-o {it}")).join(" ");
    let leaking = |arguments: &str| {
        work.shell(&format!("$RPROF {arguments}"));
        Vec::from_iter(files.iter().filter(|it| has_secret(&work, it)))
    };
    work.write("child", format!("./chain 50 {SECRET}"));
    assert_eq!(leaking(&format!("record {outputs} -- sh ./child")), ["out.rprof"]);

    let launch = format!("-- ./chain 50 {SECRET}");
    assert!(!leaking(&format!("record -o profile.rprof {outputs} {launch}")).is_empty());
    for arguments in [
        format!("export --no-command-lines {outputs}"),
        format!("record --no-command-lines {outputs} {launch}"),
        format!("record --no-command-lines --engine perf {outputs} {launch}"),
    ] {
        assert_eq!(leaking(&arguments), [""; 0], "{arguments}");
        assert_eq!(Vec::from_iter(commands(&work, "out.rprof", "chain").into_values()), [None]);
    }
}

#[test]
fn the_agent_keeps_them_only_when_asked() {
    let work = with_chain();
    for (options, is_kept) in [("plain", false), ("asked --command-lines", true)] {
        let agent = Agent::start(&mut work.agent(&format!("--dir {options}")));
        let program = Running::start(&mut work.command(&["./chain", "100", SECRET]));
        let pid = program.pid().parse().unwrap();
        program.finish().succeeded();
        agent.stop();
        let folder = &options[..5];
        let command = &commands(&work, folder, "chain")[&pid];
        assert_eq!(command.as_ref().map(|it| it.ends_with(SECRET)), is_kept.then_some(true));
        let files = work.shell(&format!("ls {folder}/*.rprof")).stdout;
        assert_eq!(files.lines().any(|it| has_secret(&work, it)), is_kept);
    }
}
