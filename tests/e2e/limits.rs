//! Machines that allow little, and processes that rprof cannot unwind.

use crate::support::{Folded, Running, Stack, Workspace};

const CHAIN: [&str; 4] = ["main", "outer", "inner", "burn"];

fn with_chain() -> Workspace {
    let work = Workspace::new();
    work.compile("chain", &[]);
    work.shell("cp $RPROF rprof; chown nobody .");
    work
}

fn with_capabilities(names: &str) -> String {
    format!(
        "setpriv --reuid=65534 --regid=65534 --clear-groups --inh-caps={names} --ambient-caps={names}"
    )
}

#[test]
fn two_capabilities_do_for_ones_own_programs_and_say_that_the_kernel_goes_unnamed() {
    let work = with_chain();
    work.compile("system_calls", &[]);
    let user = with_capabilities("+bpf,+perfmon");
    work.shell(&format!(
        "{user} ./rprof record --off-cpu --weight cpu -o out.folded -o a.rprof -- ./chain 500"
    ));
    Folded::read(&work.path("out.folded"))
        .assert_share(0.98, |it| it.is_whole() && it.has_chain(&CHAIN));
    assert_eq!(work.report("a.rprof --view summary").rows[0].0["engine"], "bpf");

    let run = work.shell(&format!("{user} ./rprof record -o out.folded -- ./system_calls 300"));
    let has_names = work.read("out.folded").contains("vfs_read_[k]");
    let is_shown =
        !work.shell(&format!("{user} grep ' vfs_read$' /proc/kallsyms")).stdout.starts_with("0000");
    assert_eq!(
        (has_names, run.stderr.contains("kernel frames read [kernel]")),
        (is_shown, !is_shown)
    );
}

#[test]
fn five_capabilities_do_for_other_users_programs() {
    let work = with_chain();
    work.compile("system_calls", &[]);
    work.shell("chmod 700 system_calls");
    let program = Running::ready(&mut work.command(&["./system_calls", "500"]));
    let user = with_capabilities("+bpf,+perfmon,+sys_ptrace,+dac_read_search,+syslog");
    let rprof = Running::recording(
        &mut work.script(&format!("exec {user} ./rprof record -o out.folded -p {}", program.pid())),
    );
    let cpu_seconds = program.finish().seconds("cpu_ns");
    let folded = work.recorded(rprof.finish(), cpu_seconds).checked();
    folded.assert_share(0.98, |it| it.is_whole());
    folded.assert_share(0.5, |it| it.has("vfs_read_[k]"));
}

#[test]
fn no_locked_memory_and_few_descriptors_still_record_and_too_few_say_so() {
    let work = with_chain();
    let users = [String::new(), with_capabilities("+bpf,+perfmon"), with_capabilities("-all")];
    for user in &users {
        work.shell(&format!("rm -f out.folded; ulimit -l 0; ulimit -n 128; {user} ./rprof record -o out.folded -- ./chain 300"));
        Folded::read(&work.path("out.folded"))
            .assert_share(0.97, |it| it.is_whole() && it.has_chain(&CHAIN));
    }
    let refused = work.shell("ulimit -n 24; ! ./rprof record -o out.folded -- ./chain 1").stderr;
    assert!(refused.contains("raise ulimit -n"), "{refused}");
}

#[test]
fn a_kernel_stack_that_reaches_the_limit_is_marked() {
    let work = Workspace::new();
    work.compile("system_calls", &[]);
    // The real setting is the whole machine's, so only rprof is shown a lower one.
    work.write("limit", "4\n");
    work.shell(
        "unshare -m sh -ec 'mount --bind limit /proc/sys/kernel/perf_event_max_stack
        $RPROF record -o out.folded -- ./system_calls 300'",
    );
    let folded = Folded::read(&work.path("out.folded"));
    let depth = |it: &Stack| it.frames.iter().filter(|it| it.ends_with("_[k]")).count();
    let is_marked = |it: &Stack| it.frames[1] == "[truncated: kernel stack too deep]";
    assert!(folded.count(is_marked) > 50);
    assert_eq!(folded.count(|it| it.has("main") && is_marked(it) != (depth(it) >= 4)), 0);
}

#[test]
fn a_32_bit_process_is_counted_and_marked() {
    let work = Workspace::new();
    work.compile("spin32", &["-m32", "-nostdlib", "-static"]);
    for engine in ["bpf", "perf"] {
        let run = work.shell(&format!("$RPROF record --engine {engine} -o out.folded -- ./spin32"));
        assert!(run.stderr.contains("truncated: 32-bit process"), "{}", run.stderr);
        Folded::read(&work.path("out.folded"))
            .assert_share(0.95, |it| it.frames[1] == "[truncated: 32-bit process]");
    }
}
