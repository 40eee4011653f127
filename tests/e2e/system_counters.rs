//! The counters of every recording, and samples of events.

use crate::support::{Finished, Folded, Running, Workspace, assert_near};

#[test]
fn the_targets_time_memory_faults_and_io_are_what_it_did() {
    let work = Workspace::new();
    work.compile("faulting", &[]);
    let launched = work.shell("$RPROF record -o launched.rprof -- taskset -c 0 ./faulting 500");
    let program = Running::ready(&mut work.command(&["taskset", "-c", "0", "./faulting", "500"]));
    let rprof = work.start_recording(&["-p", &program.pid(), "-o", "attached.rprof"]);
    let attached = program.finish().succeeded();
    rprof.finish().succeeded();

    for (file, truth) in [("launched", launched), ("attached", attached)] {
        let counters = work.report(&format!("{file}.rprof --view counters"));
        let of_target = |name, key| counters.counter("target", name).unwrap().number(key);
        assert_near(of_target("CPU time", "total"), truth.seconds("cpu_ns"), 0.05, file);
        assert_near(of_target("page faults", "total"), 40_000.0, 0.02, file);
        assert_near(of_target("resident memory", "max"), 40_000.0 * 4096.0, 0.03, file);
        assert_near(of_target("written", "total"), 5e6, 0.001, file);
        assert!(of_target("context switches", "total") >= 200.0);
        assert!(counters.counter("CPU 0", "use").unwrap().number("max") > 90.0);
    }
}

#[test]
fn a_target_that_switches_often_is_counted_without_perf_until_it_calms_down() {
    let work = Workspace::new();
    work.compile("ping_pong", &[]);
    let script = "import os, resource, subprocess, time
def counters():
    folder = f'/proc/{os.getppid()}/fd/'
    return subprocess.getoutput(f'ls -l {folder}').count('perf_event')
first, switching = counters(), subprocess.Popen('exec taskset -c 0 ./ping_pong 2000 nonstop >&2', shell=True)
time.sleep(1); print('closed', first - counters()); switching.wait(); time.sleep(1)
for _ in range(300): subprocess.run('true')
used = [resource.getrusage(it) for it in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
for name, fields in ('cpu', (0, 1)), ('faults', (6, 7)), ('switches', (14, 15)):
    print(name, sum(it[field] for it in used for field in fields))";
    work.write("run.py", script);
    let printed = work.shell("$RPROF record -o a.rprof -- /usr/bin/python3 run.py").stdout;
    let truth = |name: &str| -> f64 {
        printed.lines().find_map(|it| it.strip_prefix(name)).unwrap().trim().parse().unwrap()
    };
    assert!(truth("closed") >= 3.0, "{printed}");
    let counters = work.report("a.rprof --view counters");
    // The faults are those of the brief processes, which only perf's counters see.
    for (name, printed) in
        [("CPU time", "cpu"), ("page faults", "faults"), ("context switches", "switches")]
    {
        assert_near(
            counters.counter("target", name).unwrap().number("total"),
            truth(printed),
            0.08,
            name,
        );
    }
}

#[test]
fn samples_of_an_event_are_where_it_happened() {
    let work = Workspace::new();
    work.compile("faulting", &[]);
    let count = |event: &str, period: u32, function: &str| {
        let said = work.shell(&format!(
            "$RPROF record --event {event} --event-period {period} -o a.folded -- ./faulting 100"
        ));
        assert!(said.stderr.contains(&format!("samples of {event}")), "{}", said.stderr);
        let stacks = Folded::read(&work.path("a.folded"));
        f64::from(period)
            * stacks.count(|it| it.has_chain(&["main", function]) && it.is_whole()) as f64
    };
    assert_near(count("page-faults", 31, "large"), 30_000.0, 0.02, "faults");
    assert_near(count("context-switches", 1, "nap"), 200.0, 0.05, "switches");

    // Only some machines have the counter.
    let run = Finished::run(
        &mut work.script("$RPROF record --event cycles -o a.folded -- ./faulting 300"),
    );
    match run.code {
        Some(0) => Folded::read(&work.path("a.folded")).assert_share(0.9, |it| it.has("main")),
        _ => assert!(
            run.stderr.contains("cannot sample cycles: this machine has no"),
            "{}",
            run.stderr
        ),
    }
}

/// No host steals on request, so `/proc/stat` is a file in which one CPU is never idle.
#[test]
fn time_that_the_host_steals_is_mentioned_when_it_matters() {
    let work = Workspace::new();
    for stolen in [4, 0] {
        let write = format!(
            "t=\"$((1000 + n * (10 - {stolen}))) 0 0 500 0 0 0 $((1000 + n * {stolen})) 0 0\"; \
             printf 'cpu  %s\\ncpu0 %s\\n' \"$t\" \"$t\" 1<>stat"
        );
        work.write("tick", format!("for n in $(seq 20); do sleep 0.1; {write}; done"));
        work.write(
            "run",
            format!(
                "n=0; {write}; mount --bind stat /proc/stat; $RPROF record -o a.rprof -- sh tick"
            ),
        );
        let said = work.shell("rm -f stat; unshare --mount sh -e run").stderr;
        let percent = said
            .split("the host took ")
            .nth(1)
            .and_then(|it| it.split('%').next()?.parse::<f64>().ok());
        assert_eq!(percent.is_some(), stolen > 0, "{said}");
        percent.inspect(|&it| assert_near(it, 40.0, 0.2, "the stolen share"));
    }
}
