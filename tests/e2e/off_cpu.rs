//! Blocked time, against what the programs and the scheduler measure themselves.

use crate::support::{Finished, Folded, Row, Running, Workspace, assert_near};

/// Records into `out.rprof`, and returns what the program printed.
fn record(work: &Workspace, name: &str, command: &str) -> Finished {
    work.compile(name, &[]);
    work.shell(&format!("$RPROF record --off-cpu -o out.rprof -- {command}"))
}

/// The parts add up to the thread's life, and agree with the scheduler, within 2% of that life.
#[track_caller]
fn assert_accounted(row: &Row, name: &str, truth: &Finished) {
    let life = truth.seconds(&format!("{name}_life"));
    let parts: f64 =
        ["cpu_ns", "sleep_ns", "wait_ns", "runnable_ns"].iter().map(|it| row.seconds(it)).sum();
    assert_near(parts * 1e3, life * 1e3, 0.02, "the parts of a life, in ms");
    for part in ["cpu", "runnable"] {
        let (ours, theirs) =
            (row.seconds(&format!("{part}_ns")), truth.seconds(&format!("{name}_{part}")));
        assert!((ours - theirs).abs() <= 0.02 * life, "{name} {part}: {ours} s against {theirs} s");
    }
}

#[test]
fn ten_ms_of_work_and_thirty_of_sleep_read_within_5_percent() {
    let work = Workspace::new();
    let truth = record(&work, "work_and_sleep", "./work_and_sleep 4000");
    let turns = truth.seconds("turns") * 1e9;
    let flat = work.report("out.rprof");
    let (busy, asleep, main) = (flat.row("work"), flat.row("nap"), flat.row("main"));
    assert_near(busy.number("total_cpu_ns"), turns * 10e6, 0.05, "work");
    assert_near(asleep.number("sleep_ns"), turns * 30e6, 0.05, "sleep");
    let queued = main.number("runnable_ns");
    assert_near(main.number("total_wall_ns") - queued, turns * 40e6, 0.05, "wall time");
    assert_eq!((busy.number("sleep_ns"), asleep.number("wait_ns")), (0.0, 0.0));

    work.shell(
        "for w in cpu wall off-cpu; do $RPROF export out.rprof --weight $w -o $w.folded; done",
    );
    let under = |file: &str, function: &str| {
        Folded::read(&work.path(file)).count(|it| it.has(function)) as f64
    };
    assert_near(under("cpu.folded", "work"), turns * 9.97, 0.05, "samples");
    assert_near(
        under("wall.folded", "main") - queued / 1e3,
        turns * 40e3,
        0.05,
        "microseconds of wall time",
    );
    assert_near(under("off-cpu.folded", "main"), turns * 30e3, 0.05, "microseconds off the CPU");
}

#[test]
fn a_contended_mutex_reads_within_5_percent_and_names_its_wakers() {
    let work = Workspace::new();
    let truth = record(&work, "contended", "taskset -c 0 ./contended 3000");
    let (threads, names) = (work.report("out.rprof --view threads"), ["left", "middle", "right"]);
    for name in names {
        assert_accounted(threads.row(name), name, &truth);
        let waited = truth.seconds(&format!("{name}_wait")) * 1e9;
        let flat = work.report(&format!("out.rprof --thread {name}"));
        assert_near(flat.row("take_lock").number("wait_ns"), waited, 0.05, "the wait for the lock");
        assert_eq!(flat.row("take_lock").number("sleep_ns"), 0.0);

        let waits = work.report(&format!("out.rprof --view waits --thread {name}")).rows;
        let by_a_rival = |row: &&Row| names.iter().any(|&it| it != name && row.0["waker"] == it);
        let named = waits.iter().filter(by_a_rival).filter(|row| row.0["name"] == "take_lock");
        assert_near(
            named.map(|row| row.number("wait_ns")).sum(),
            waited,
            0.05,
            "waits with a waker",
        );
    }
    let lock = &work.report("out.rprof --view wait-paths").rows;
    let lock = lock.iter().find(|row| row.0["path"] == "take_lock ← contend").unwrap();
    let waited: f64 = names.iter().map(|name| truth.seconds(&format!("{name}_wait"))).sum();
    assert_near(lock.seconds("wait_ns"), waited, 0.05, "all waits for the lock");
    assert!(lock.number("threads") == 3.0 && names.iter().any(|&it| lock.0["waker"] == it));
    // The join lasts many chunks, and only its last piece knows the waker.
    let join = &work.report("out.rprof --view waits --thread contended").rows[0];
    assert!(join.seconds("wait_ns") > 2.5 && join.0["waker"] == "left", "{join:?}");
}

#[test]
fn a_storm_of_switches_keeps_exact_totals_few_stacks_and_the_rare_long_blocks() {
    let work = Workspace::new();
    let truth = record(&work, "ping_pong", "taskset -c 0 ./ping_pong 4000");
    let threads = work.report("out.rprof --view threads");
    let pong = threads.row("pong");
    let parts: f64 =
        ["cpu_ns", "wait_ns", "runnable_ns"].iter().map(|part| pong.seconds(part)).sum();
    assert_near(parts, truth.seconds("pong_life"), 0.02, "the parts of a life");

    let flat = work.report("out.rprof");
    assert_near(
        flat.row("await_byte").number("wait_ns"),
        threads.sum("wait_ns"),
        0.01,
        "sampled waits",
    );
    for nap in ["long_nap", "short_nap"] {
        assert_near(flat.row(nap).number("sleep_ns"), truth.seconds(nap) * 1e9, 0.05, nap);
    }
    // Each block whose stack was taken is one span in the trace.
    let rounds = 4.0 / truth.seconds("round_ns");
    let taken = work.shell(
        "$RPROF export out.rprof -o t.trace.json; grep -c '\"B\".*\"\\[wait\\]\"' t.trace.json",
    );
    let taken: f64 = taken.stdout.trim().parse().unwrap();
    assert!(rounds > 50_000.0 && taken < 25_000.0, "{taken} stacks for {rounds} rounds");
}

#[test]
fn threads_that_are_blocked_throughout_show_with_their_stacks() {
    // With frame pointers the walk needs bp, which /proc does not give.
    for flags in [&[][..], &["-fno-omit-frame-pointer"]] {
        let work = Workspace::new();
        work.compile("parked", flags);
        let mut program = Running::ready(&mut work.command(&["./parked", "1"]));
        work.shell(&format!("$RPROF record --off-cpu -d 1.5 -o out.rprof -p {}", program.pid()));
        let flat = work.report("out.rprof");
        for (function, key) in
            [("locker", "wait_ns"), ("wait_for_lock", "wait_ns"), ("sleeper", "sleep_ns")]
        {
            assert_near(flat.row(function).seconds(key), 1.5, 0.02, function);
        }
        assert_near(flat.row("start_thread").seconds("total_wall_ns"), 3.0, 0.02, "whole stacks");
        assert!(program.is_alive());
    }
}

#[test]
fn a_timeout_is_a_wait_that_an_interrupt_ends_and_an_empty_select_is_a_sleep() {
    let work = Workspace::new();
    let script = "import os, select; select.select([os.pipe()[0]], [], [], 0.6); select.select([], [], [], 0.3)";
    // With the CPUs busy, the timer interrupts some other thread, which must not be blamed.
    work.compile("chain", &[]);
    work.shell(&format!(
        "taskset -c 0 ./chain 1500 & $RPROF record --off-cpu -o out.rprof -- taskset -c 0 /usr/bin/python3 -c '{script}'; wait"
    ));
    let longest = &work.report("out.rprof --view waits").rows[0];
    assert_eq!(longest.0["waker"], "an interrupt");
    assert_near(longest.seconds("wait_ns"), 0.6, 0.05, "the timeout");
    assert_near(work.report("out.rprof --view summary").sum("sleep_ns"), 0.3e9, 0.05, "the sleep");
}

#[test]
fn the_whole_machine_and_a_cgroup_take_in_blocked_threads_too() {
    let work = Workspace::new();
    work.compile("parked", &[]);
    let group = work.cgroup();
    let enter = format!("echo $$ > {}/cgroup.procs; exec ./parked 1", group.path.display());
    let program = Running::ready(&mut work.script(&enter));
    for target in ["-a".into(), format!("--cgroup {}", group.path.display())] {
        work.shell(&format!("$RPROF record --off-cpu -d 1 -o out.rprof {target}"));
        let flat = work.report(&format!("out.rprof --pid {}", program.pid()));
        assert_near(flat.row("sleep_long").seconds("sleep_ns"), 1.0, 0.05, &target);
        assert_eq!(work.report("out.rprof --view threads").rows.len() == 3, target != "-a");
    }
}

#[test]
fn a_rare_long_wait_at_a_busy_site_goes_to_its_own_caller_and_names_a_tcp_peer() {
    // The short ones end between two accounts, and the long ones are read while they last.
    for millis in [20, 600] {
        let work = Workspace::new();
        let truth = record(&work, "rare_wait", &format!("taskset -c 0 ./rare_wait 2500 {millis}"));
        let waited = truth.seconds("slow_call") * 1e9;
        let waits = work.report("out.rprof --view waits --focus slow_call");
        assert_near(waits.sum("wait_ns"), waited, 0.05, "the slow calls");
        assert_eq!(waits.rows[0].0["waker"], "server");
    }
}

#[test]
fn a_sleep_that_is_stopped_and_continued_is_still_a_sleep() {
    let work = Workspace::new();
    let script = "sleep 1.5 & sleep 0.2; kill -STOP $!; sleep 0.1; kill -CONT $!; wait";
    work.shell(&format!("$RPROF record --off-cpu -o out.rprof -- sh -c '{script}'"));
    let waited = work.report("out.rprof --view summary --process sleep").sum("wait_ns");
    assert!((0.08e9..0.3e9).contains(&waited), "{waited}");
}
