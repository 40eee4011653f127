//! More of everything than is usual. Each ends in a right answer or in counted losses.

use std::collections::BTreeSet;

use crate::support::{Folded, HZ, Running, Workspace, assert_near, built, repository};

#[test]
fn threads_that_wake_each_other_across_cpus_get_their_share_of_the_samples_or_a_note() {
    let work = Workspace::new();
    work.compile("ping_pong", &[]);
    let run = work.shell("$RPROF record -o a.rprof -- ./ping_pong 2000 nonstop");
    let sampled = work.report("a.rprof --view summary").sum("cpu_ns") / 1e9;
    let error = (sampled / run.seconds("cpu_ns") - 1.0).abs();
    // The error depends on a virtual machine's host, and is noted from 10%.
    let is_noted = run.stderr.contains("and the kernel counted");
    assert!(if is_noted { error > 0.06 } else { error < 0.14 }, "{error}: {}", run.stderr);
}

#[test]
fn five_thousand_threads_keep_their_samples_and_their_sleep() {
    let work = Workspace::new();
    work.compile("crowd", &[]);
    let record = "$RPROF record --off-cpu --weight cpu -o a.rprof -o out.folded";
    let run = work.shell(&format!("{record} -- ./crowd 1500 5000"));
    let cpu_seconds = run.seconds("cpu_ns");
    let recording = work.recorded(run, cpu_seconds);
    assert_eq!(recording.lost(), 0, "{}", recording.stderr);
    let folded = recording.folded;
    folded.assert_share(0.998, |it| !it.has_part("[truncated"));
    let working = folded.count(|it| it.has_chain(&["member", "take_turn"]));
    assert!((1.4..cpu_seconds).contains(&(working as f64 / HZ)), "{working}");
    let threads = work.report("a.rprof --view threads");
    assert_eq!(threads.rows.len(), 5001);
    assert_near(threads.sum("sleep_ns"), 5000.0 * 1e9, 0.05, "ten naps of 100 ms each");
    let slept_in = |focus| work.report(&format!("a.rprof --view summary --focus '{focus}'"));
    assert_near(slept_in("^nap$").sum("sleep_ns"), 5000.0 * 1e9, 0.05, "sleep in nap");
    let known = slept_in("^nap$|not.copied").sum("sleep_ns");
    assert_near(known, threads.sum("sleep_ns"), 0.001, "sleep in nap, or in a stack marked as cut");
}

#[test]
fn idle_cpus_bring_no_warning_of_pauses() {
    let work = Workspace::new();
    work.compile("chain", &[]);
    // At this rate a CPU that idles for some 50 ms has had all that the kernel allows in a tick.
    let bursts = "for burst in 1 2 3; do sleep 0.4; ./chain 20; done";
    let run = work.shell(&format!("$RPROF record -F 10000 -o out.folded -- sh -c '{bursts}'"));
    assert!(!run.stderr.contains("pauses in sampling"), "{}", run.stderr);
    let samples = Folded::read(&work.path("out.folded")).count(|it| it.has("burn"));
    assert_near(samples as f64, run.seconds("cpu_ns") * 1e4, 0.1, "samples of the bursts");

    let run = work.shell("$RPROF record -a -d 1 -o all.rprof");
    assert!(!run.stderr.contains("pauses in sampling"), "{}", run.stderr);
}

#[test]
fn two_thousand_processes_a_second_are_whole_and_named() {
    let work = Workspace::new();
    work.compile("spawner", &["-static"]);
    // At a multiple of 1 kHz, the processes would fall into step with the ticks that delay them.
    let recording =
        work.record_launched(&["./spawner", "200", "4000", "2300", "plain", "./spawner"]);
    let folded = recording.checked();
    folded.assert_share(0.99, |it| !it.has_part("[truncated") && !it.has_part("[spawner+"));
    let working = folded.count(|it| it.has_chain(&["main", "brief_work"]));
    assert_near(working as f64, 4000.0 * 200e-6 * HZ, 0.15, "samples of the children's work");
}

#[test]
fn two_programs_that_take_turns_with_one_pid_and_one_address_stay_apart() {
    let work = Workspace::new();
    work.compile_as("spawner.c", "first", &["-no-pie", "-DNAME=first_work"]);
    work.compile_as("spawner.c", "second", &["-no-pie", "-DNAME=second_work"]);
    work.shell(
        "$RPROF record -o a.rprof -o a.folded -- ./first 5000 200 2000 reuse ./first ./second",
    );
    let folded = Folded::read(&work.path("a.folded"));
    for name in ["first", "second"] {
        let function = format!("{name}_work");
        let own = folded.count(|it| it.frames[0] == name && it.is_whole() && it.has(&function));
        assert_eq!(folded.count(|it| it.has(&function)), own);
        assert_near(own as f64, 0.5 * HZ, 0.1, name);
    }
    let threads = work.report("a.rprof --view threads --process second").rows;
    let pids = BTreeSet::from_iter(threads.iter().map(|row| row.number("pid") as u32));
    assert_eq!((threads.len(), pids.len()), (100, 1));
}

#[test]
fn ten_kilohertz_on_every_cpu_adds_up() {
    let work = Workspace::new();
    work.compile("chain", &[]);
    let each = "for cpu in $(seq $(nproc)); do ./chain 1000 & done; wait";
    let run = work.shell(&format!("$RPROF record -F 10000 -o out.folded -- sh -c '{each}'"));
    let cpu_seconds = run.seconds("cpu_ns");
    let recording = work.recorded(run, cpu_seconds);
    let samples = (recording.folded.total() + recording.lost()) as f64;
    let is_throttled = recording.stderr.contains("pauses in sampling");
    assert!(is_throttled || samples > 0.9 * cpu_seconds * 1e4, "{}", recording.stderr);
    assert!(samples < 1.05 * cpu_seconds * 1e4);
    recording.folded.assert_share(0.98, |it| it.is_whole() && it.has_chain(&["inner", "burn"]));
}

#[test]
fn two_thousand_running_binaries_need_only_256_descriptors() {
    let work = Workspace::new();
    work.compile("spawner", &[]);
    let run = work.shell(
        "mkdir many; cd many; for group in $(seq 20); do tee $(seq -f $group-%g 100) < ../spawner; done > /dev/null
         chmod +x *; cd ..; ulimit -n 256
         $RPROF record -o out.folded -- ./spawner 500 2000 2000 together many/*",
    );
    let (cpu_seconds, work_seconds) = (run.seconds("cpu_ns"), run.seconds("work_ns"));
    let folded = work.recorded(run, cpu_seconds).checked();
    folded.assert_share(0.99, |it| !it.has_part("[truncated"));
    let named = folded.count(|it| it.is_whole() && it.has_chain(&["main", "brief_work"]));
    assert_near(named as f64, work_seconds * HZ, 0.12, "named samples of the children's work");
}

#[test]
fn two_rprofs_with_probes_and_marks_agree_with_the_program() {
    let work = Workspace::with_cuda();
    work.add_nvml();
    work.compile_with_library("marked.c", "marked", "librprof_marks.a");
    let program = Running::ready(&mut work.command(&["./marked", "100"]));
    let start = |file: &str, carrier: &str| {
        let options = "--off-cpu --count parse --time slow_path --exceptions --serve 0";
        Running::recording(&mut work.script(&format!(
            "LD_LIBRARY_PATH=. exec $RPROF record -p {} -o {file} --marks-via {carrier} {options}",
            program.pid()
        )))
    };
    let rprofs = [start("a.rprof", "ring"), start("b.rprof", "uprobe")];
    let truth = program.finish().succeeded();
    for (rprof, file) in rprofs.into_iter().zip(["a.rprof", "b.rprof"]) {
        let said = rprof.finish().stderr;
        let marks = work.report(&format!("{file} --view marks"));
        assert_eq!(marks.row("request").number("calls"), 100.0, "{said}");
        let total = marks.row("request").seconds("total_wall_ns");
        assert_near(total * 1e3, truth.seconds("request_ns") * 1e3, 0.03, "requests");
        let probes = work.report(&format!("{file} --view probes"));
        assert_eq!(["parse", "slow_path"].map(|it| probes.row(it).number("calls")), [100.0, 2.0]);
        let flat = work.report(file);
        assert_near(flat.row("unmarked").seconds("total_cpu_ns") * 1e3, 100.0, 0.15, "unmarked");
        assert!(flat.row("nap").seconds("sleep_ns") > 0.09);
    }
}

#[test]
fn every_option_at_once_agrees_with_the_program() {
    let work = Workspace::with_cuda();
    work.add_nvml();
    let include = format!("-I{}", repository("marks/include").display());
    work.compile_for_cuda("everything.c", &[&include, built("librprof_marks.a").to_str().unwrap()]);
    // --event is left out: it takes the place of time, and so of --off-cpu.
    for carrier in ["ring", "uprobe"] {
        work.shell(&format!(
            "LD_LIBRARY_PATH=. $RPROF record -F 2000 --off-cpu --marks-via {carrier} --count counted \
             --time timed --usdt all:tick --exceptions --remotery --cuda --gpu-pcie --serve 0 \
             -o a.rprof -o a.svg -o a.html -o a.pb.gz -o a.trace.json -- ./everything 10 50"
        ));
        let [marks, probes, kernels, flat] = ["marks", "probes", "kernels", "flat"]
            .map(|it| work.report(&format!("a.rprof --view {it}")));
        assert_eq!(
            ["round", "sample", "all:tick"].map(|it| marks.row(it).number("calls")),
            [50.0; 3]
        );
        assert_eq!(["counted", "timed"].map(|it| probes.row(it).number("calls")), [50.0; 2]);
        assert_eq!(kernels.row("step").number("launches"), 50.0);
        assert!((0.25..0.4).contains(&flat.row("nap").seconds("sleep_ns")));
        assert_near(flat.row("timed").number("total_cpu_ns"), 0.5e9, 0.1, "timed");
    }
}
