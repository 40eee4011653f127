//! `--engine perf`, as root and as a user who has no other.

use crate::support::{Finished, Folded, Running, Workspace};

const CHAIN: [&str; 4] = ["main", "outer", "inner", "burn"];
const AS_NOBODY: [&str; 4] = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"];

fn users_workspace() -> Workspace {
    let paranoia = std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap();
    assert!(paranoia.trim().parse::<i32>().unwrap() <= 2, "set kernel.perf_event_paranoid to 2");
    let work = Workspace::new();
    work.compile("chain", &[]);
    work.shell("cp $RPROF rprof; chown nobody .");
    work
}

fn as_nobody(work: &Workspace, words: &[&str]) -> std::process::Command {
    let mut command = work.command(&[&AS_NOBODY, words].concat());
    command.env("XDG_RUNTIME_DIR", work.path("run"));
    command
}

#[test]
fn a_user_records_a_command_and_its_children_with_one_notice() {
    let work = users_workspace();
    let words = [
        "./rprof",
        "record",
        "-o",
        "out.folded",
        "-o",
        "a.rprof",
        "--",
        "sh",
        "-c",
        "./chain 400; ./chain 400",
    ];
    let run = Finished::run(&mut as_nobody(&work, &words));
    let cpu_seconds = run.seconds("cpu_ns");
    let recording = work.recorded(run, cpu_seconds);
    assert_eq!(recording.stderr.matches("rprof: ").count(), 1, "{}", recording.stderr);
    assert!(recording.stderr.starts_with("rprof: using --engine perf"), "{}", recording.stderr);
    recording.checked().assert_share(0.98, |it| it.is_whole() && it.has_chain(&CHAIN));
    assert_eq!(work.report("a.rprof --view summary").rows[0].0["engine"], "perf");
}

#[test]
fn a_user_attaches_to_their_own_process_and_to_no_other() {
    let work = users_workspace();
    let program = Running::ready(&mut as_nobody(&work, &["./chain", "600"]));
    let words = ["./rprof", "record", "--engine", "perf", "-o", "out.folded", "-p"];
    let rprof = Running::recording(as_nobody(&work, &words).arg(program.pid()));
    let refusal =
        Finished::run(&mut as_nobody(&work, &["./rprof", "ctl", "enable", "count", "burn"])).stderr;
    assert!(refusal.contains("counters need eBPF"), "{refusal}");
    let cpu_seconds = program.finish().seconds("cpu_ns");
    work.recorded(rprof.finish(), cpu_seconds).checked().assert_chain(&CHAIN);

    let roots = Running::ready(&mut work.command(&["./chain", "1"]));
    let refused = Finished::run(as_nobody(&work, &words).arg(roots.pid()));
    assert!(refused.code == Some(1) && refused.stderr.contains("try sudo"), "{}", refused.stderr);
}

#[test]
fn marks_come_through_their_rings() {
    let work = users_workspace();
    work.compile_with_library("marked.c", "marked", "librprof_marks.a");
    let words = ["./rprof", "record", "-o", "a.rprof", "-o", "out.folded", "--", "./marked", "100"];
    let folded = work.recorded(Finished::run(&mut as_nobody(&work, &words)), 0.0).folded;
    folded.assert_share(0.5, |it| it.has("[mark] request"));
    work.shell("$RPROF record -o b.rprof -- ./marked 100");
    let calls = |file| work.report(&format!("{file} --view marks")).row("request").number("calls");
    assert_eq!(calls("a.rprof"), calls("b.rprof"));
}

#[test]
fn a_stack_deeper_than_the_copy_is_marked() {
    let work = Workspace::new();
    work.compile("large_frame", &[]);
    let program = Running::ready(&mut work.command(&["./large_frame", "300"]));
    work.record_running(program, &["--engine", "perf"]).checked().assert_share(0.98, |it| {
        it.frames[1] == "[truncated: stack not copied]" && it.has_chain(&["large_frame", "burn"])
    });
}

#[test]
fn many_short_processes_bring_a_warning() {
    let work = Workspace::new();
    let warns = |runs: u32| {
        let script = format!(
            "$RPROF record --engine perf -- sh -c 'for _ in $(seq {runs}); do /bin/true; done'"
        );
        work.shell(&format!("{script} || true")).stderr.contains("the perf engine misses up to")
    };
    assert_eq!([warns(2), warns(200)], [false, true]);
}

#[test]
fn root_records_the_machine_and_a_cgroup_with_kernel_frames() {
    let work = Workspace::new();
    work.compile("system_calls", &[]);
    let cgroup = work.cgroup();
    let path = cgroup.path.display().to_string();
    // They are never sampled, so nothing is said of them.
    let _bystanders = [
        ["perl", "-e", "$| = 1; print qq(ready\n); <STDIN>"],
        ["/usr/bin/python3", "-uc", "print('ready'); input()"],
    ]
    .map(|words| Running::ready(&mut work.command(&words)));
    for target in [&["-a"][..], &["--cgroup", &path]] {
        let rprof = work.start_recording(&[&["--engine", "perf"], target].concat());
        work.shell(&format!("echo $$ > '{path}/below/cgroup.procs'; exec ./system_calls 500"));
        rprof.signal(rustix::process::Signal::INT);
        rprof.finish().succeeded();
        let mut folded = Folded::read(&work.path("out.folded"));
        folded.stacks.retain(|it| it.frames[0] == "system_calls");
        assert!(folded.total() > 450, "{target:?}: {}", folded.total());
        folded.assert_share(0.98, |it| it.is_whole());
        folded.assert_share(0.5, |it| it.has("vfs_read_[k]"));
    }
}

#[test]
fn what_needs_more_says_so() {
    let work = users_workspace();
    for (options, message) in [
        ("--off-cpu -- true", "--off-cpu needs eBPF, and loading eBPF needs root"),
        ("--count burn -- ./chain 1", "--count needs eBPF"),
        ("--engine perf --exceptions -- true", "--exceptions needs eBPF; leave out --engine perf"),
        ("--engine bpf -- true", "run rprof with sudo"),
    ] {
        let run = Finished::run(as_nobody(&work, &["./rprof", "record"]).args(options.split(' ')));
        assert_eq!((run.code, run.stderr.lines().count()), (Some(1), 1), "{}", run.stderr);
        assert!(run.stderr.contains(message), "{}", run.stderr);
    }
}

#[test]
fn the_engine_is_chosen_by_what_the_kernel_can_do_and_not_by_its_version() {
    let work = Workspace::new();
    work.compile("chain", &[]);
    let record = |prefix: &str, options: &str| {
        let script = format!("{prefix} $RPROF record {options} -o out.folded -- ./chain 300");
        Finished::run(&mut work.command(&["unshare", "--mount", "sh", "-ec", &script]))
    };
    let said = record("setarch --uname-2.6", "--off-cpu").succeeded().stderr;
    assert!(!said.contains("--engine perf"), "{said}");

    // The kernel seems to lack a field that the programs read, as another vendor's may.
    let odd =
        "LC_ALL=C sed 's/start_stack/start_stacX/g; s/tgid/tgiX/g' /sys/kernel/btf/vmlinux > types
               mount --bind types /sys/kernel/btf/vmlinux;";
    let said = record(odd, "").succeeded().stderr;
    assert!(said.contains("using --engine perf"), "{said}");
    Folded::read(&work.path("out.folded")).assert_share(0.95, |it| it.is_whole() && it.has("burn"));
    for options in ["--engine bpf", "--off-cpu"] {
        let said = record(&format!("{odd} !"), options).succeeded().stderr;
        assert!(said.contains("tgid") && !said.contains("using --engine perf"), "{said}");
    }
}

#[test]
fn kernel_threads_are_sampled_and_not_counted_as_lost() {
    let work = Workspace::new();
    // Each namespace is torn down by a kernel worker.
    work.write("run", "for i in $(seq 100); do unshare --net true; sleep 0.005; done");
    let said = work.shell("$RPROF record --engine perf -a -o out.folded -- sh run").stderr;
    assert!(said.contains(" 0 lost"), "{said}");
    let stacks = Folded::parse(&work.read("out.folded"));
    let in_worker = stacks.count(|it| it.has("worker_thread_[k]"));
    assert!(in_worker > 0);
    assert_eq!(
        stacks.count(|it| it.has("worker_thread_[k]") && it.frames[0].starts_with("[kworker")),
        in_worker
    );
}
