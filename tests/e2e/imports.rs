//! Reading what other tools wrote.

use std::path::Path;

use crate::support::{Finished, Workspace, assert_near, svg_frames};

const FOLDED: &str =
    "web server;main;parse 30\nweb server;main;send;write_[k] 12\nweb server;main 1\n";
const PERF_SCRIPT: &str = "\
web server 2 41/42 [001] 100.000001: 1000000 cpu-clock:
\tffffffff81000010 write+0x10 ([kernel.kallsyms])
\t 4010 send(int, char (*)[4])+0x1f (/opt/my app (deleted))
\t 4000 main+0x2 (/opt/my app (deleted))

cc1 7 [000] 100.5: 3000000 cpu-clock:
\t 4020 [unknown] (/usr/bin/cc1)
";

fn variants(clean: &str) -> Vec<(&'static str, Vec<u8>)> {
    let utf16 = |text: String| text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        ("CRLF", clean.replace('\n', "\r\n")),
        ("CR", clean.replace('\n', "\r")),
        ("a byte-order mark", format!("\u{feff}{clean}")),
        ("blank lines", format!("\n\n{}", clean.replace('\n', "\n \n"))),
        ("comments", format!("\u{feff}# ========\r\n# captured on: Friday 5\r\n#\r\n{clean}")),
        ("tabs", clean.replace(" 30", "\t30").replace(" [00", "\t[00").replace(": ", ":\t")),
        ("spaces for tabs", clean.replace('\t', "        ")),
        ("trailing spaces", clean.replace('\n', "  \n")),
        ("no last newline", clean.trim_end().into()),
    ];
    let mut variants: Vec<_> =
        texts.into_iter().map(|(name, text)| (name, text.into_bytes())).collect();
    variants.push(("UTF-16", utf16(format!("\u{feff}{}", clean.replace('\n', "\r\n")))));
    variants
}

#[test]
fn ordinary_variations_read_the_same_as_a_clean_file() {
    let work = Workspace::new();
    for clean in [FOLDED, PERF_SCRIPT] {
        work.write("clean", clean);
        let expected = work.report("clean --view tree").rows;
        for (name, bytes) in variants(clean) {
            work.write("variant", bytes);
            assert_eq!(work.report("variant --view tree").rows, expected, "{name}");
            work.shell("gzip -f variant");
            assert_eq!(work.report("- --view tree < variant.gz").rows, expected, "{name}, gzipped");
        }
    }
}

#[test]
fn perf_script_fields_land_where_they_belong() {
    let work = Workspace::new();
    work.write("in", PERF_SCRIPT);
    work.shell("$RPROF export in -o out.folded --weight samples");
    assert_eq!(
        work.read("out.folded"),
        "cc1;[cc1] 1\nweb server\u{a0}2;main;send(int, char (*)[4]);write_[k] 1\n"
    );
    let threads = work.report("in --view threads");
    assert_eq!(
        ["pid", "tid", "cpu_ns"].map(|key| threads.row("web server 2").number(key)),
        [41.0, 42.0, 1e6]
    );
    assert_eq!(work.report("in --by module --from 0.25").names(), ["cc1"]);
}

#[test]
fn folded_stacks_have_times_only_when_their_rate_is_given() {
    let work = Workspace::new();
    work.write("in", FOLDED);
    assert!(work.report("in").row("main").0["total_cpu_ns"].is_null());
    assert_eq!(work.report("in -F 100").row("main").number("total_cpu_ns"), 43e7);
}

#[test]
fn every_format_survives_a_round_trip_through_the_others() {
    let work = Workspace::new();
    work.compile("system_calls", &["-g"]);
    work.shell(
        "$RPROF record -o a.folded -o a.pb.gz -- ./system_calls 500
         $RPROF export a.folded -o b.rprof; $RPROF export b.rprof -o b.folded
         $RPROF export a.pb.gz -o c.folded",
    );
    assert!(work.read("a.folded").contains("read_zeros"));
    assert_eq!(work.read("b.folded"), work.read("a.folded"));
    assert_eq!(work.read("c.folded"), work.read("a.folded"));
}

#[test]
fn reads_the_real_perfs_output_with_and_without_call_chains() {
    let work = Workspace::new();
    work.compile_as("chain.c", "my app 2", &["-fno-omit-frame-pointer", "-O0", "-g"]);
    for (record, script) in [
        ("-g", "--header --show-mmap-events --show-task-events"),
        ("-g", "-F +pid,+srcline,+misc"),
        ("-g", "-F comm,tid,time,period,event,ip,sym"),
        ("-g --user-regs=ax,bx", "-F +insn,+insnlen,+uregs,+srccode,+srcline"),
        ("--user-regs=ax,bx", "-F +insn,+insnlen,+uregs,+srccode"),
        (
            "-g --namespaces --all-cgroups --switch-events",
            "--show-namespace-events --show-cgroup-events --show-switch-events --show-round-events",
        ),
        ("", ""),
        ("", "-F -dso"),
    ] {
        let truth = work.shell(&format!(
            "perf record -N -o perf.data -e cpu-clock -F 997 {record} './my app 2' 1000
             perf script -i perf.data {script} > script.txt"
        ));
        let report = work.report("script.txt --process 'my app 2'");
        assert_near(
            report.row("burn").seconds("total_cpu_ns"),
            truth.seconds("cpu_ns"),
            0.05,
            script,
        );
        assert!(
            report.names().iter().all(|name| !name.contains(": "))
                && !report.stderr.contains("skipped"),
            "{script}: {}",
            report.stderr
        );
    }
}

#[test]
fn the_real_perfs_inlined_frames_have_their_modules() {
    let work = Workspace::new();
    work.compile("libc_calls", &["-g"]);
    work.shell(
        "perf record -N -o perf.data -e cpu-clock:u -F 300 --call-graph dwarf,2048 ./libc_calls 600
         perf script -i perf.data > inlined.txt; perf script -i perf.data --no-inline > plain.txt",
    );
    assert!(work.read("inlined.txt").contains(" (inlined)"));
    let [inlined, plain] =
        ["inlined.txt", "plain.txt"].map(|it| work.report(&format!("{it} --by module")));
    for module in ["libc.so.6", "libc_calls"] {
        assert_eq!(
            inlined.row(module).number("self_samples"),
            plain.row(module).number("self_samples"),
            "{module}"
        );
    }
}

#[test]
fn memory_follows_distinct_stacks_and_what_cannot_fit_is_refused_in_a_line() {
    let work = Workspace::new();
    let many = work.shell("ulimit -d 100000; yes 'a;b 1' | head -n 30000000 | $RPROF report -");
    assert!(many.stdout.starts_with("30,000,000 samples"), "{}", many.stdout);
    work.shell(
        "seq -f 'a;f%.0f 1' 1000000 > large; $RPROF export large -o large.rprof large.pb.gz",
    );
    for file in ["large", "large.rprof", "large.pb.gz"] {
        let run =
            Finished::run(&mut work.script(&format!("ulimit -v 200000; $RPROF report {file}")));
        assert!(run.code == Some(1) && run.stdout.is_empty(), "{file}: {}", run.stderr);
        assert!(
            run.stderr.contains("does not fit in memory") && run.stderr.lines().count() == 1,
            "{}",
            run.stderr
        );
    }
}

/// An extra check on public files, which a fresh clone does not have.
#[test]
fn counts_the_public_perf_script_files_if_they_are_here() {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/fixtures/perf-script");
    let cases = [
        ("perf-dd-stacks-01.txt", 11.0),
        ("perf-js-stacks-01.txt", 2.0),
        ("perf-java-stacks-02.txt", 2.0),
        ("perf-cycles-instructions-01.txt", 333.0),
        ("perf-cycles-instructions-01.txt --event cycles", 111.0),
    ];
    for (file, samples) in cases.into_iter().filter(|_| directory.exists()) {
        let flat = Workspace::new().report(&format!("'{}'/{file}", directory.display()));
        assert_eq!(flat.sum("self_samples"), samples, "{file}");
    }
}

#[test]
fn two_events_are_never_added_together() {
    let work = Workspace::new();
    work.write("in", "a 1 1.0: cycles:\n\t10 f (a)\na 1 2.0: instructions:\n\t20 g (a)\n");
    let first = work.report("in");
    assert!(
        first.names() == ["f"] && first.stderr.contains("instructions (1)"),
        "{}",
        first.stderr
    );
    assert_eq!(work.report("in --event instructions").names(), ["g"]);
}

#[test]
fn anything_else_is_refused_with_its_line_and_cause() {
    let work = Workspace::new();
    let cases: [(Vec<u8>, &str); 12] = [
        ("".into(), "no stacks"),
        ("a;b 1\r\n\r\na;c\r\n".into(), "line 3: `a;c` is neither a folded stack"),
        ("a 1\na;b 2,5\n".into(), "line 2: the count `2,5`"),
        ("a;b -3\n".into(), "line 1: the count `-3`"),
        ("a 9000000000000000000\nb 9000000000000000000\n".into(), "line 2: the counts add up"),
        (
            "app 1.5: 250000 cpu-clock:\n\t10 f (a)\n".into(),
            "line 1: `app 1.5: 250000 cpu-clock:` is neither",
        ),
        (
            format!("{PERF_SCRIPT}{}", "what is this\n".repeat(7)).into(),
            "line 8: `what is this` is neither",
        ),
        (b"PERFILE2\x68\0\0\0".into(), "cut short or damaged before its first record"),
        (b"\x0a\x04\x08\x01\x10\x02\x12\xff".into(), "as pprof"),
        (
            format!("{}f 1", "f;".repeat(1_000_000)).into(),
            "line 1: a stack is deeper than the limit",
        ),
        (format!("{} 1", "f".repeat(70_000)).into(), "line 1: a name is longer than the limit"),
        (vec![b'f'; 65 << 20], "line 1: it is longer than the limit"),
    ];
    for (contents, message) in cases {
        work.write("in", contents);
        let run = Finished::run(&mut work.rprof(&["report", "in"]));
        assert!(run.code == Some(1) && run.stdout.is_empty(), "{message}");
        assert!(run.stderr.contains(message) && run.stderr.lines().count() == 1, "{}", run.stderr);
    }
    let cut = Finished::run(
        &mut work.script("seq -f 'f%g 1' 9999 | gzip | head -c 9000 | $RPROF report -"),
    );
    assert!(cut.code == Some(1) && cut.stdout.is_empty(), "{}", cut.stderr);
}

#[test]
fn depth_100_000_overflows_no_call_stack() {
    let work = Workspace::new();
    let frames: Vec<String> =
        (0..100_000).map(|depth| format!("m{}::f{depth}", depth % 7)).collect();
    work.write("deep", format!("{} 3\n", frames.join(";")));
    work.shell(
        "ulimit -s 512
         $RPROF export deep -o a.folded a.rprof a.pb.gz a.svg; $RPROF export a.pb.gz --reverse -o b.folded
         $RPROF export a.rprof --focus f99999 -o c.rprof; $RPROF diff deep c.rprof -o d.svg >/dev/null
         for view in flat tree lines 'callers --function f99999' 'tree --by class'; do
             $RPROF report deep --top 0 --view $view >/dev/null
         done",
    );
    assert_eq!(work.read("a.folded"), work.read("deep"));
    assert!(work.read("b.folded").starts_with("m4::f99999;m3::f99998;"));
    assert_eq!(svg_frames(&work.read("a.svg")).len(), 100_001);
    assert_eq!(work.report("deep --view tree").rows.last().unwrap().0["depth"], 99_999);
}

#[test]
fn a_name_that_starts_with_a_hash_is_no_comment() {
    let work = Workspace::new();
    for text in [
        "#comment\n#pool;f 1\nmain;f 1\n",
        "#pool 2 7 1.0: cycles:\n\t10 f (a)\nmain 8 2.0: cycles:\n\t10 f (a)\n",
    ] {
        work.write("in", text);
        assert_eq!(work.report("in").row("f").number("self_samples"), 2.0);
        assert_eq!(work.report("in --process main").row("f").number("self_samples"), 1.0);
    }
}
