//! Perf maps, and the JVMs and Nodes that rprof cannot read without them.

use crate::support::{Folded, Running, Stack, Workspace, program_source};

const FRAME_POINTERS: &str = "-XX:+PreserveFramePointer";
const NODE_FLAGS: [&str; 2] = ["--perf-basic-prof", "--interpreted-frames-native-stack"];

/// As pid 1, in a `/tmp` of its own that starts as a copy of the workspace.
pub fn contained(work: &Workspace, command: &[&str]) -> Running {
    let enter = "mount -t tmpfs none /tmp; cp -r . /tmp; chmod 1777 /tmp; cd /tmp; exec \"$@\"";
    let mut unshare = work.command(&["unshare", "-mpf", "--mount-proc", "sh", "-ec", enter, "-"]);
    Running::ready(unshare.args(command))
}

pub fn record(work: &Workspace, program: Running) -> (Folded, String) {
    let rprof = work.start_recording(&["-p", &program.pid(), "-o", "a.rprof"]);
    program.finish().succeeded();
    let recording = work.recorded(rprof.finish(), 0.0);
    (recording.folded, recording.stderr)
}

/// Makes a JVM one that rprof cannot read from outside.
const UNREADABLE: &str = "-agentpath:./libcall_graph.so=0";

fn with_orders() -> Workspace {
    let work = crate::java::Java::debians().work;
    work.shell(&format!("javac -d . '{}'", program_source("Orders.java").display()));
    work
}

fn is_in_orders(stack: &Stack) -> bool {
    let is_named = stack.has_part("shop.Orders.") && !stack.has_part("[anonymous");
    stack.is_whole() && stack.has("JavaMain") && is_named
}

#[test]
fn an_unreadable_jvm_is_named_by_its_dump_at_exit_and_told_the_flags_that_it_lacks() {
    let work = with_orders();
    let dump = ["-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit"];
    let java = ["java", UNREADABLE, FRAME_POINTERS, dump[0], dump[1], "shop.Orders", "1500"];
    let (folded, stderr) = record(&work, contained(&work, &java));
    folded.assert_share(0.95, is_in_orders);
    assert!(!stderr.contains("-XX"), "{stderr}");
    assert!(work.report("a.rprof --by class").names().contains(&"shop.Orders"));

    let (folded, stderr) =
        record(&work, contained(&work, &["java", UNREADABLE, "shop.Orders", "300"]));
    folded.assert_share(0.8, |it| it.frames[1].starts_with("[truncated"));
    assert!(
        ["is not read", FRAME_POINTERS, dump[1], "jcmd"].iter().all(|it| stderr.contains(it)),
        "{stderr}"
    );
}

#[test]
fn a_jvm_in_a_container_needs_no_flags_and_is_named_as_its_dump_would_have_it() {
    let work = with_orders();
    for flags in [&[][..], &[FRAME_POINTERS]] {
        let java = [&["java"], flags, &["shop.Orders", "1000"]].concat();
        let (folded, stderr) = record(&work, contained(&work, &java));
        folded.assert_share(0.95, |it| is_in_orders(it) && it.has("shop.Orders.burn(int)_[j]"));
        assert!(
            !stderr.contains("-XX")
                && work.report("a.rprof --view threads").names().contains(&"main")
        );
    }
}

#[test]
fn a_running_jvm_is_named_by_a_dump_that_is_asked_for_meanwhile() {
    let work = with_orders();
    let mut java = Running::ready(&mut work.command(&[
        "java",
        UNREADABLE,
        FRAME_POINTERS,
        "shop.Orders",
        "60000",
    ]));
    let rprof = work.start_recording(&["-p", &java.pid()]);
    java.release();
    work.shell(&format!("sleep 1.5; jcmd {} Compiler.perfmap", java.pid()));
    rprof.signal(rustix::process::Signal::INT);
    let folded = work.recorded(rprof.finish(), 0.0).folded;
    std::fs::remove_file(format!("/tmp/perf-{}.map", java.pid())).unwrap();
    folded.assert_share(0.95, is_in_orders);
}

#[test]
fn an_older_node_is_named_through_recompilation_and_told_the_flags_that_it_lacks() {
    let work = Workspace::new();
    std::fs::copy(program_source("tiers.js"), work.path("tiers.mjs")).unwrap();
    let node = crate::node::program("18");
    let flagged = [&node, NODE_FLAGS[0], NODE_FLAGS[1], "tiers.mjs", "1500"];
    let (folded, _) = record(&work, contained(&work, &flagged));
    folded.assert_share(0.95, |it| {
        let is_named = it.has("<anonymous tiers.mjs:1>_[j]") && !it.has_part("[anonymous code");
        it.is_whole() && is_named && it.has("run (tiers.mjs)_[j]")
    });
    let line = work.report("a.rprof --view lines --function burn");
    assert_eq!(line.rows.len(), 1, "each tier is the same function");
    assert_eq!(
        (line.rows[0].0["file"].as_str(), line.rows[0].number("line")),
        (Some("/tmp/tiers.mjs"), 7.0)
    );
    let listing = work.shell("$RPROF annotate a.rprof --function burn --source-dir .").stdout;
    assert!(listing.contains("kept no other") && listing.contains("7  function burn"), "{listing}");

    let (_, stderr) = record(&work, contained(&work, &[&node, "tiers.mjs", "200"]));
    assert!(stderr.contains("is not read") && stderr.contains(&NODE_FLAGS.join(" ")), "{stderr}");
}

#[test]
fn a_perf_map_that_is_not_the_processs_own_is_ignored_and_hangs_nothing() {
    let work = Workspace::new();
    work.compile("generated_code", &[]);
    work.write("whole.map", "0 7fffffffffff secret\n");
    for (prepare, is_named) in [
        ("cp whole.map perf-1.map", true),
        ("cp whole.map perf-1.map; truncate -s 1T perf-1.map", true),
        ("cp whole.map perf-1.map; touch -d yesterday perf-1.map", false),
        ("cp whole.map perf-1.map; chown daemon perf-1.map", false),
        ("chmod 600 whole.map; ln -s whole.map perf-1.map", false),
        ("mkfifo perf-1.map", false),
    ] {
        let script = format!("{prepare}; exec setpriv --reuid=65534 ./generated_code 200");
        let (folded, _) = record(&work, contained(&work, &["sh", "-ec", &script]));
        let name = if is_named { "secret_[j]" } else { "[anonymous code]_[j]" };
        assert!(folded.count(|it| it.has(name)) > 50, "{prepare}");
    }
}
