//! `--heap`, against programs that know their own totals.

use rustix::process::Signal;

use crate::support::{Finished, Report, Running, Workspace, assert_near, built};

const MB: f64 = (1 << 20) as f64;

pub fn with_heap(flags: &[&str]) -> Workspace {
    let work = Workspace::new();
    work.compile("heap", &[&["-g", "-fno-builtin"], flags].concat());
    work
}

fn launch(work: &Workspace, options: &str, command: &str) -> Finished {
    work.shell(&format!("$RPROF record --heap -o a.rprof {options} -- {command} </dev/null"))
}

fn attach(work: &Workspace, options: &str, command: &[&str]) -> (String, String) {
    let program = Running::ready(&mut work.command(command));
    let line = format!("exec $RPROF record --heap -o a.rprof {options} -p {}", program.pid());
    let mut rprof = Running::start(&mut work.script(&line));
    rprof.await_message("Recording");
    (program.finish().succeeded().stdout, rprof.finish().succeeded().stderr)
}

fn amount(report: &Report, function: &str, key: &str) -> f64 {
    report.rows.iter().find(|it| it.0["name"] == function).map_or(0.0, |it| it.number(key))
}

fn by_allocation(work: &Workspace, options: &str) -> Report {
    work.report(&format!("a.rprof --weight alloc {options}"))
}

/// Each site that the program has printed is within four standard errors, and what it freed is not live.
#[track_caller]
fn assert_sites(work: &Workspace, printed: &str, interval: f64, least: usize) {
    let report = by_allocation(work, "");
    let sites = Vec::from_iter(printed.lines().filter_map(|it| it.strip_prefix("site ")));
    assert!(sites.len() >= least, "{printed}");
    for site in sites {
        let [name, allocated, live] = Vec::from_iter(site.split(' '))[..] else { panic!("{site}") };
        for (key, truth) in [("self_alloc_bytes", allocated), ("self_live_bytes", live)] {
            let (found, truth) = (amount(&report, name, key), truth.parse::<f64>().unwrap());
            let error = (truth * (interval - 1.0)).sqrt();
            assert!((found - truth).abs() <= 4.0 * error, "{key} of {name}: {found}, not {truth}");
        }
    }
}

#[test]
fn a_command_is_exact_at_an_interval_of_one_through_threads_realloc_fork_and_exec() {
    let work = with_heap(&[]);
    assert_sites(&work, &launch(&work, "--heap-interval 1", "./heap family 300").stdout, 1.0, 12);
    assert_eq!(amount(&by_allocation(&work, ""), "grows", "self_alloc_objects"), 900.0);
}

#[test]
fn at_an_interval_of_one_a_command_waits_for_an_rprof_that_is_held_up() {
    let work = Workspace::new();
    let sql = "select count(*) from generate_series(1, 200000) where length(zeroblob(value % 9) || value)";
    let totals = |stop: &str| {
        let script = format!("{stop} sqlite3 :memory: \"{sql}\"");
        launch(&work, "--heap-interval 1", &format!("sh -c '{script}'"));
        let report = by_allocation(&work, "--process sqlite3");
        let cut = report.names().into_iter().filter(|it| it.starts_with("[truncated"));
        assert_eq!(cut.map(|it| amount(&report, it, "alloc_objects")).sum::<f64>(), 0.0);
        amount(&report, "sqlite3_step", "alloc_objects")
    };
    let undisturbed = totals("");
    assert!(undisturbed >= 200_000.0, "{undisturbed}");
    assert_eq!(totals("(kill -STOP $PPID; sleep 1.2; kill -CONT $PPID) &"), undisturbed);
}

#[test]
fn a_small_heap_is_called_rough_and_has_nothing_of_rprofs_own() {
    let work = Workspace::new();
    for (options, is_rough) in [("", true), ("--heap-interval 1", false)] {
        let said = launch(&work, options, "env env true").stderr;
        assert_eq!(said.contains("--heap-interval 1 sees every block"), is_rough, "{said}");
        assert!(by_allocation(&work, "").sum("self_mapped_bytes") < MB);
    }
}

#[test]
fn samples_of_a_command_have_no_bias_and_go_with_its_waits() {
    let work = with_heap(&[]);
    assert_sites(&work, &launch(&work, "--off-cpu", "./heap family 30000").stdout, 524_288.0, 12);
    assert_near(
        amount(&by_allocation(&work, ""), "aligns", "alloc_objects"),
        120_000.0,
        0.35,
        "objects",
    );
}

#[test]
fn a_running_process_is_probed_exactly_or_by_samples() {
    let work = with_heap(&[]);
    let (printed, stderr) = attach(&work, "--heap-interval 1", &["./heap", "sites", "300"]);
    assert_sites(&work, &printed, 1.0, 9);
    assert!(
        stderr.contains(" 0 times a second") && stderr.contains("before now are not seen"),
        "{stderr}"
    );
    let printed = attach(&work, "--heap-interval 64K", &["./heap", "sites", "10000"]).0;
    assert_sites(&work, &printed, 65_536.0, 9);
}

#[test]
fn a_static_command_is_probed_and_one_without_malloc_shows_its_mappings() {
    let work = with_heap(&["-static"]);
    assert_sites(&work, &launch(&work, "--heap-interval 1", "./heap sites 300").stdout, 1.0, 9);
    work.shell(
        "strip --strip-symbol=malloc --strip-symbol=__malloc --strip-symbol=__libc_malloc heap",
    );
    let stderr = launch(&work, "", "./heap maps 1").stderr;
    assert!(
        stderr.contains("Only its mappings") && stderr.contains("Function that mapped it"),
        "{stderr}"
    );
}

#[test]
fn a_process_that_probes_would_slow_much_is_refused_unless_forced() {
    let work = with_heap(&[]);
    let mut program = Running::ready(&mut work.command(&["./heap", "busy", "1000"]));
    let line = format!("$RPROF record --heap -o a.rprof -d 0.5 -p {}", program.pid());
    let refused = Finished::run(&mut work.script(&line));
    assert!(
        refused.stderr.contains("the limit is 25%") && !work.path("a.rprof").exists(),
        "{}",
        refused.stderr
    );
    work.shell(&format!("{line} --heap-force"));
    let report = by_allocation(&work, "");
    assert!(
        amount(&report, "churns", "alloc_bytes") > 0.0
            && amount(&report, "churns", "live_bytes") < MB
    );
    // Most of its time is then in probes, and the return addresses that they replace are restored.
    assert!(amount(&report, "main", "samples") > 300.0);
    assert!(program.is_alive());
}

#[test]
fn objects_are_counted_once_under_each_allocator_and_in_a_plug_in() {
    let work = Workspace::new();
    work.compile_as("heap_objects.cpp", "objects", &["-g"]);
    work.compile_as("heap_objects.cpp", "objects.so", &["-g", "-shared", "-fPIC"]);
    work.compile_as("heap_objects.cpp", "linked", &["-g", "-l:libjemalloc.so.2"]);
    for (preloaded, command) in [
        ("", "./objects"),
        ("", "./linked"),
        ("libjemalloc.so.2", "./objects"),
        ("libtcmalloc_minimal.so.4", "./objects"),
        ("libmimalloc.so.2", "./objects never-fails"),
        ("", "python3 -c 'import ctypes; assert ctypes.CDLL(\"./objects.so\").run(1) == 0'"),
    ] {
        println!("{preloaded} {command}");
        let line = format!(
            "LD_PRELOAD={preloaded} $RPROF record --heap --heap-interval 1 -o a.rprof -- {command}"
        );
        assert_sites(&work, &work.shell(&line).stderr, 1.0, 4);
    }
    work.compile_as("heap_objects.cpp", "static", &["-g", "-static"]);
    assert_sites(&work, &launch(&work, "--heap-interval 1", "./static").stderr, 1.0, 4);
}

#[test]
fn the_peak_the_end_and_a_range_each_have_their_own_answer_in_every_output() {
    let work = with_heap(&[]);
    let stderr = launch(&work, "", "./heap phases 1").stderr;
    let first =
        stderr.lines().skip_while(|it| !it.contains("Function that holds it")).nth(1).unwrap();
    assert!(first.contains("31.5 MB") && first.contains("late  (heap.c:"), "{stderr}");
    assert!(
        stderr.contains("115 MB at the peak") && stderr.contains("Function that held it"),
        "{stderr}"
    );

    for (options, key, megabytes) in [
        ("", "alloc_bytes", [20.0, 90.0, 25.0, 30.0]),
        ("", "live_bytes", [20.0, 0.0, 0.0, 30.0]),
        ("", "peak_bytes", [20.0, 90.0, 0.0, 0.0]),
        ("--to 0.9", "live_bytes", [20.0, 0.0, 25.0, 0.0]),
        ("--to 0.9", "leaked_bytes", [20.0, 0.0, 0.0, 0.0]),
        ("--from 0.9", "live_bytes", [0.0, 0.0, 0.0, 30.0]),
        ("--drop spikes", "peak_bytes", [20.0, 0.0, 0.0, 30.0]),
    ] {
        work.shell(&format!("$RPROF export a.rprof {options} -o cut.rprof"));
        for report in [by_allocation(&work, options), work.report("cut.rprof --weight alloc")] {
            let found =
                ["early", "spikes", "lends", "late"].map(|it| amount(&report, it, key) / MB);
            assert_eq!(found, megabytes, "{key} with {options}");
        }
    }

    work.shell("$RPROF export a.rprof --weight live -o a.svg -o a.folded; $RPROF export a.rprof -o a.pb.gz");
    assert!(
        work.read("a.folded").contains(";main;late 31457280\n")
            && work.read("a.svg").contains("31,457,280 bytes")
    );
    for (index, expected) in [("alloc_space -unit B", 25.0 * MB), ("alloc_objects", 1.0)] {
        assert_eq!(work.pprof_total(&format!("-sample_index {index} a.pb.gz"), "lends"), expected);
    }
    assert_eq!(work.pprof_total("-unit B a.pb.gz", "late"), 30.0 * MB);
    let listing = work.shell("$RPROF annotate a.rprof --weight live --function late").stdout;
    assert!(
        listing.lines().any(|it| it.contains("100.0%") && it.contains("30 << 20")),
        "{listing}"
    );
    let counters = work.report("a.rprof --view counters");
    // A reading may or may not fall within the spike, and the sampling may catch a small block.
    let most = counters.counter("target", "live heap").unwrap().number("max") / MB;
    assert!([45.0, 50.0, 110.0].iter().any(|held| (*held..held + 2.0).contains(&most)), "{most}");
}

#[test]
fn diff_tells_growth_from_the_luck_of_sampling() {
    let work = with_heap(&[]);
    for (name, rounds) in [("old", 10_000), ("same", 10_000), ("new", 20_000)] {
        launch(&work, &format!("-o {name}.rprof"), &format!("./heap sites {rounds}"));
    }
    let passes = |name| {
        let line = format!("$RPROF diff old.rprof {name}.rprof --weight live --fail-above 10");
        Finished::run(&mut work.script(&line)).code == Some(0)
    };
    assert!(passes("same") && !passes("new"));
}

#[test]
fn a_process_that_is_killed_leaves_what_it_held() {
    let work = with_heap(&[]);
    work.shell("$RPROF record --heap -o a.rprof -- sh -c './heap killed 1; ./heap killed 1; true' </dev/null");
    let report = by_allocation(&work, "");
    assert_eq!(
        ["live_bytes", "peak_bytes"].map(|it| amount(&report, "early", it)),
        [40.0 * MB, 20.0 * MB]
    );
}

#[test]
fn mappings_are_apart_from_blocks_and_explain_what_those_do_not() {
    let work = with_heap(&[]);
    let stderr = launch(&work, "", "./heap maps 1").stderr;
    assert!(stderr.contains("is not explained") && stderr.contains("maps  (heap.c:"), "{stderr}");
    let report = work.report("a.rprof --weight mapped");
    assert_eq!(
        ["maps", "commits", "moves_break"].map(|it| amount(&report, it, "mapped_bytes")),
        [64.0 * MB, 12.0 * MB, 8.0 * MB]
    );
    assert_eq!(amount(&report, "maps", "alloc_bytes"), 0.0);
}

#[test]
fn a_command_goes_on_unharmed_without_rprof_and_lost_frees_are_told_beside_the_figure() {
    let work = with_heap(&[]);
    let record = ["record", "--heap", "--heap-interval", "1", "-o", "a.rprof", "--", "./heap"];
    let mut rprof = Running::ready(work.rprof(&record).args(["family", "300"]));
    rprof.signal(Signal::KILL);
    rprof.release();
    assert_eq!(rprof.finish().stdout.matches("site ").count(), 12);

    let mut rprof = Running::ready(work.rprof(&record).args(["loop", "1500000"]));
    rprof.signal(Signal::STOP);
    rprof.release();
    rprof.read_line();
    rprof.signal(Signal::CONT);
    let stderr = rprof.finish().stderr;
    assert!(
        stderr.contains("allocations were lost") && stderr.contains("live at the end or less, as"),
        "{stderr}"
    );
}

#[test]
fn pythons_frames_open_marks_and_top_have_the_heap_too() {
    let work = with_heap(&[]);
    work.write("grow.py", "def grow(): return [bytes(1000) + b'x' for _ in range(50000)]\nkept = grow()\nimport os; os._exit(0)");
    launch(&work, "", "python3 grow.py");
    assert_near(amount(&by_allocation(&work, ""), "grow", "live_bytes"), 52e6, 0.4, "Python's");

    launch(&work, "--time lends", "./heap phases 1");
    assert_eq!(by_allocation(&work, "--mark lends").sum("self_alloc_bytes"), 25.0 * MB);

    let top = work.shell("$RPROF top --once --heap -- ./heap phases 1 </dev/null").stdout;
    assert!(
        top.lines().any(|it| it.contains("60.0%") && it.ends_with("late")) && top.contains("Heap:"),
        "{top}"
    );
}

#[test]
fn the_library_needs_only_libc_and_bad_options_say_why() {
    let work = Workspace::new();
    let needed =
        work.shell(&format!("readelf -d '{}' | grep NEEDED", built("librprof_heap.so").display()));
    assert!(
        needed.stdout.lines().all(|it| it.contains("[libc.so") || it.contains("[ld-")),
        "{}",
        needed.stdout
    );
    for (options, cause) in [
        ("--heap --heap-interval 0 -- true", "from 1 to 1G"),
        ("--heap-interval 1 -- true", "--heap"),
        ("--heap --engine perf -- true", "--heap"),
        ("--weight peak -- true", "record with --heap"),
    ] {
        let run = Finished::run(&mut work.script(&format!("$RPROF record {options}")));
        assert!(run.code != Some(0) && run.stderr.contains(cause), "{}", run.stderr);
    }
}
