//! Time spent waiting for a CPU, against the scheduler's own count.

use crate::support::{Finished, Folded, Workspace, assert_near};

const FRAME: &str = "[waiting for a CPU]";

/// Of `queued`, recorded into `out.rprof`. Each part may be off by 4% of the thread's life.
#[track_caller]
fn assert_charged_where_it_waited(work: &Workspace, truth: &Finished) {
    let life = truth.seconds("worker_life");
    let flat = work.report("out.rprof --thread worker");
    let queued_in = |function| flat.row(function).seconds("runnable_ns");
    // The program adds a wait that comes while it reads its own count to one side or the other.
    let between = queued_in("run") - queued_in("compute") - queued_in("nap");
    assert!(between < 0.15 * life, "{between} s are in neither function");
    for function in ["compute", "nap"] {
        let (ours, theirs) = (queued_in(function), truth.seconds(&format!("in_{function}")));
        let error = (theirs - ours - between).max(ours - theirs);
        assert!(error < 0.04 * life, "{function}: {ours} s against {theirs} s");
    }
    assert_near(flat.row("run").seconds("total_wall_ns"), life, 0.08, "the stacks' wall time");

    let threads = work.report("out.rprof --view threads");
    let worker = threads.row("worker");
    assert_near(worker.seconds("wall_ns"), life, 0.04, "the thread's wall time");
    assert_eq!(flat.row(FRAME).number("self_runnable_ns"), worker.number("runnable_ns"));
    assert_eq!(flat.sum("self_runnable_ns"), worker.number("runnable_ns"));
    let modules = work.report("out.rprof --thread worker --by module");
    assert_eq!(modules.row(FRAME).number("self_runnable_ns"), worker.number("runnable_ns"));
}

#[test]
fn a_thread_that_shares_its_cpu_waits_where_it_was_preempted_in_every_selection() {
    let work = Workspace::new();
    work.compile("queued", &[]);
    work.compile("chain", &[]);
    let truth = work.shell(
        "for rival in 1 2 3; do taskset -c 0 ./chain 450 >/dev/null & done
         $RPROF record --off-cpu -o out.rprof -- taskset -c 0 ./queued 1200; wait",
    );
    assert!(truth.seconds("in_compute") > 0.3, "{}", truth.stdout);
    assert_charged_where_it_waited(&work, &truth);

    let queued = |options: &str| {
        work.report(&format!("out.rprof --thread worker {options}")).sum("runnable_ns")
    };
    let whole = queued("--view summary");
    for sides in [["--to 555ms", "--from 555ms"], ["--focus compute", "--drop compute"]] {
        let [stacks, threads] = ["summary", "threads"]
            .map(|view| sides.map(|it| queued(&format!("--view {view} {it}"))));
        assert_eq!(stacks[0] + stacks[1], whole, "{sides:?}");
        assert_near(threads[0], stacks[0], 0.001, sides[0]);
    }

    work.shell("$RPROF export out.rprof --thread worker --weight runnable -o queued.folded");
    let stacks = Folded::read(&work.path("queued.folded"));
    stacks.assert_share(1.0, |it| it.frames.last().unwrap() == FRAME && !it.has_part("_[k]"));
    stacks.assert_share(0.95, |it| it.is_whole() && it.has("run"));
}

#[test]
fn a_throttled_program_has_its_whole_life_its_latency_and_a_warning() {
    let work = Workspace::new();
    work.compile("queued", &[]);
    let group = work.cgroup_with_quota(15);
    let (path, name) = (group.path.display(), group.path.file_name().unwrap().display());
    // The limit is on the cgroup above the program's own, which it enters after it has started.
    work.write("enter", format!("echo $$ > {path}/below/cgroup.procs; exec ./queued 2000"));
    let truth = work.shell("$RPROF record --off-cpu -o out.rprof -- taskset -c 0 sh enter");
    assert!(truth.seconds("worker_runnable") > 1.4, "{}", truth.stdout);
    assert_charged_where_it_waited(&work, &truth);

    let threads = work.report("out.rprof --view threads");
    let [p50, p99, max] =
        ["p50", "p99", "max"].map(|it| threads.row("worker").seconds(&format!("runnable_{it}_ns")));
    assert_near(max, truth.seconds("longest_gap"), 0.15, "the longest wait");
    // Each period has one long wait, and a wakeup or two.
    assert!(0.0 < p50 && p50 <= p99 && 0.06 < p99 && p99 <= max, "{p50} {p99} {max}");

    let kernels = work.shell(&format!("grep nr_throttled {path}/cpu.stat"));
    let kernels = (kernels.seconds("nr_throttled") * 1e9).round();
    let counters = work.report("out.rprof --view counters");
    let ours = counters.counter("cgroup", "throttled periods").unwrap().number("total");
    // The first period may end before the cgroup is found, and the last after the recording.
    assert!(kernels >= 15.0 && (kernels - 3.0..=kernels).contains(&ours), "{ours} of {kernels}");
    let warning = format!("{name} was throttled {ours} times by its limit of 0.15 CPUs");
    assert!(truth.stderr.contains(&warning), "{}", truth.stderr);

    let machine = work.shell("$RPROF record -a -o all.rprof -d 1.5 & sh enter; wait");
    assert!(machine.stderr.contains(&format!("{name} was throttled")), "{}", machine.stderr);
}

#[test]
fn a_limit_that_is_not_reached_is_not_mentioned() {
    let work = Workspace::new();
    work.compile("queued", &[]);
    let group = work.cgroup_with_quota(400);
    let enter = format!("echo $$ > {}/cgroup.procs; exec ./queued 400", group.path.display());
    let run = work.shell(&format!("$RPROF record -o out.rprof -- sh -c '{enter}'"));
    assert!(!run.stderr.contains("throttled"), "{}", run.stderr);
    assert!(work.report("out.rprof --view counters").counter("cgroup", "CPU limit").is_none());
}
