//! The files and the terminal.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use crate::support::{Finished, Folded, Running, Workspace, svg_frames};

#[test]
fn the_default_flame_graph_agrees_with_the_folded_stacks() {
    let work = Workspace::new();
    work.compile("system_calls", &[]);
    work.shell("$RPROF record -- ./system_calls 100");
    assert!(work.read("flamegraph.svg").contains("read_zeros"));
    assert_eq!(work.files(), ["flamegraph.svg", "profile.rprof", "system_calls"]);

    let run = work.shell("$RPROF record -F 499 -o a.svg -o a.folded -- ./system_calls 1000");
    let (svg, folded) = (work.read("a.svg"), Folded::read(&work.path("a.folded")));
    let frames = svg_frames(&svg);
    let frame = |name: &str| frames.iter().find(|frame| frame.0 == name).unwrap();
    assert_eq!(frame("all").1, folded.total());
    assert_eq!(frame("read_zeros").1, folded.count(|stack| stack.has("read_zeros")));
    assert!(frame("vfs_read").2.ends_with(",235)") && !frame("read_zeros").2.ends_with(",235)"));
    assert!(svg.contains("./system_calls 1000, 499 Hz, 1.") && svg.contains(r#"id="search""#));
    assert!(run.stderr.contains(&format!("{} samples in 1.", folded.total())), "{}", run.stderr);
}

#[test]
fn hostile_names_stay_text_everywhere() {
    let work = Workspace::new();
    work.compile("hostile_names", &[]);
    let mut rename = work.command(&["objcopy", "hostile_names"]);
    rename.arg("--redefine-sym=placeholder_outer=</title><script>a&b;c\nd");
    Finished::run(rename.arg(OsStr::from_bytes(b"--redefine-sym=burn=bad\xff\x1b[31m 42")))
        .succeeded();

    let program = Running::ready(&mut work.command(&["./hostile_names", "500"]));
    let recording = work.record_running(program, &["-o", "out.svg", "--threads"]);
    assert!(
        !recording.stderr.contains('\x1b') && recording.stderr.contains(r"bad\xff\u{1b}[31m 42")
    );
    let process = "<b>&:\\n\\u{1b}[2J\\xff\u{a0}7";
    let chain =
        ["main", r"</title><script>a&b:c\nd", "placeholder_inner", "bad\\xff\\u{1b}[31m\u{a0}42"];
    let folded = recording.checked();
    folded.assert_chain(&chain);
    folded.assert_share(1.0, |stack| stack.frames[0] == process);

    let frames = svg_frames(&work.read("out.svg"));
    for name in chain.into_iter().chain([process]) {
        assert!(frames.iter().any(|frame| frame.0 == name && frame.1 > 450), "{name}");
    }
}

#[test]
fn a_failed_write_keeps_the_earlier_file_and_the_other_outputs() {
    let work = Workspace::new();
    work.compile("chain", &[]);
    let script = "mkdir small; mount -t tmpfs -o size=8k none small; echo earlier > small/a.svg
                  $RPROF record -o small/a.svg -o b.folded -- ./chain 200 || echo status $?
                  ls -A small; cat small/a.svg";
    let run = Finished::run(&mut work.command(&["unshare", "--mount", "sh", "-ec", script]));
    assert!(run.stdout.ends_with("status 1\na.svg\nearlier\n"), "{}", run.stdout);
    assert!(run.stderr.contains("cannot write small/a.svg: No space left"), "{}", run.stderr);
    assert!(work.read("b.folded").contains("burn"));
}

#[test]
fn only_a_terminal_gets_a_progress_line() {
    let work = Workspace::new();
    work.compile("chain", &[]);
    let record = "./chain 3000 >/dev/null </dev/null & $RPROF record -d 1 -p $!; kill $!";
    let mut on_terminal = work.command(&["script", "-qec", record, "/dev/null"]);
    let screen = Finished::run(on_terminal.env("TERM", "xterm")).succeeded().stdout;
    assert!(screen.contains(" of 1.0 s, ") && screen.contains("% whole, 0 lost\x1b[K"), "{screen}");
    assert!(!work.shell(record).stderr.contains('\r'));
}
