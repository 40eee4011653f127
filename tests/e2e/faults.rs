//! Bad input, interruptions and damaged files.

use std::fs;

use object::{Object, ObjectSection};
use rustix::process::Signal;

use crate::support::{Finished, Folded, Running, Stack, Workspace, assert_near, wait_until};

#[test]
fn bad_input_gets_one_line_before_anything_runs() {
    let work = Workspace::new();
    fs::create_dir(work.path("folder.svg")).unwrap();
    let cases: [(&[&str], &str); 13] = [
        (&["-p", "4194303"], "cannot profile pid 4194303: no such process"),
        (&["-p", "abc"], "a pid is a number"),
        (&[], "--pid"),
        (&["-a", "-p", "1"], "cannot be used with"),
        (&["--cgroup", "/tmp"], "not a cgroup's directory"),
        (&["-F", "0", "--", "touch", "ran"], "at least 1"),
        (&["-F", "9999999", "--", "touch", "ran"], "perf_event_max_sample_rate"),
        (&["--weight", "wall", "--", "touch", "ran"], "record with --off-cpu"),
        (&["-d", "soon", "--", "touch", "ran"], "10s or 2m"),
        (&["-o", "out.png", "--", "touch", "ran"], "cannot write out.png: unknown ending"),
        (
            &["-o", "missing/out.svg", "--", "touch", "ran"],
            "cannot write missing/out.svg: No such file",
        ),
        (&["-o", "folder.svg", "--", "touch", "ran"], "cannot write folder.svg: Is a directory"),
        (&["--", "./no-such-program"], "cannot run ./no-such-program: No such file"),
    ];
    for (arguments, message) in cases {
        let run = Finished::run(work.rprof(&["record"]).args(arguments));
        assert!(run.code.is_some_and(|code| code != 0), "{arguments:?}");
        assert!(run.stderr.contains(message) && run.stderr.lines().count() == 1, "{}", run.stderr);
        assert_eq!(work.files(), ["folder.svg"]);
    }
}

fn busy_program(work: &Workspace) -> Running {
    work.compile("recursion", &[]);
    let mut program = Running::ready(&mut work.command(&["./recursion", "60000", "1000"]));
    program.release();
    program
}

fn let_it_work(program: &Running, seconds: f64) {
    let until = program.cpu_seconds() + seconds;
    wait_until("the program has worked", || program.cpu_seconds() > until);
}

#[test]
fn a_signal_writes_everything_and_leaves_the_target_running() {
    let work = Workspace::new();
    let mut program = busy_program(&work);
    for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
        // The tests may have been started by nohup.
        let script = "exec env --default-signal $RPROF record -o out.folded -o out.svg -p $0";
        let rprof = Running::recording(work.script(script).arg(program.pid()));
        let_it_work(&program, 0.5);
        rprof.signal(signal);
        let folded = work.recorded(rprof.finish(), 0.5).folded;
        assert!(folded.count(|stack| stack.has("burn")) > 450);
        assert!(work.read("out.svg").contains("burn") && program.is_alive());
        work.shell("rm out.folded out.svg");
    }
}

#[test]
fn a_duration_ends_the_recording() {
    let work = Workspace::new();
    let program = busy_program(&work);
    let rprof = work.start_recording(&["-d", "1s", "-p", &program.pid()]).finish();
    assert!(rprof.stderr.contains(" samples in 1.0 s"), "{}", rprof.stderr);
    assert!((500..=1000).contains(&work.recorded(rprof, 0.0).folded.total()));
}

#[test]
fn a_signal_to_rprof_reaches_its_command() {
    let work = Workspace::new();
    let mut rprof = Running::start(&mut work.rprof(&[
        "record",
        "-o",
        "out.svg",
        "--",
        "sh",
        "-c",
        "echo ready; exec sleep 60",
    ]));
    assert_eq!(rprof.read_line(), "ready\n");
    rprof.signal(Signal::TERM);
    assert_eq!(rprof.finish().code, Some(128 + 15));
    assert_eq!(work.files(), ["out.svg"]);
}

#[test]
fn a_crashed_command_is_written_and_gives_its_status() {
    let work = Workspace::new();
    work.compile("chain", &[]);
    let script = "ulimit -c 0; ./chain 300; kill -SEGV $$";
    let run =
        Finished::run(&mut work.rprof(&["record", "-o", "out.folded", "--", "sh", "-c", script]));
    assert_eq!(run.code, Some(128 + 11));
    Folded::read(&work.path("out.folded")).assert_share(0.9, |stack| stack.has("burn"));
}

#[test]
fn killing_rprof_leaves_nothing_attached() {
    let work = Workspace::new();
    let mut program = busy_program(&work);
    let ours = || {
        let loaded = aya::programs::loaded_programs().flatten();
        loaded.filter(|it| it.name().starts_with(b"rprof_")).map(|it| it.id()).collect::<Vec<_>>()
    };
    let before = ours();
    let rprof = work.start_recording(&["-p", &program.pid()]);
    let added: Vec<u32> = ours().into_iter().filter(|id| !before.contains(id)).collect();
    assert!(!added.is_empty());
    rprof.signal(Signal::KILL);
    wait_until("the programs are unloaded", || !ours().iter().any(|id| added.contains(id)));
    assert!(program.is_alive());
}

#[test]
fn samples_that_overflow_the_ring_are_counted() {
    let work = Workspace::new();
    let program = busy_program(&work);
    let rprof = work.start_recording(&["-F", "5000", "-p", &program.pid()]);
    let before = program.cpu_seconds();
    let_it_work(&program, 0.5);
    // At 8 KB a sample, two seconds overflow the largest ring.
    rprof.signal(Signal::STOP);
    let_it_work(&program, 2.5);
    rprof.signal(Signal::CONT);
    let_it_work(&program, 0.5);
    rprof.signal(Signal::INT);
    let cpu_seconds = program.cpu_seconds() - before;

    let recording = work.recorded(rprof.finish(), cpu_seconds);
    assert!(recording.lost() > 1000, "{}", recording.stderr);
    let samples = recording.folded.total() + recording.lost();
    assert_near(samples as f64, cpu_seconds * 5000.0, 0.05, "received and lost samples");
}

#[test]
fn lost_mappings_cut_stacks_instead_of_misnaming_them() {
    let work = Workspace::new();
    work.compile("chain", &["-no-pie"]);
    work.compile("large_frame", &["-no-pie"]);
    let script = "./chain 0; for i in $(seq 2500); do /bin/true; done; exec ./large_frame 2000";
    let mut program =
        Running::ready(&mut work.command(&["taskset", "-c", "0", "sh", "-c", script]));
    let rprof = work.start_recording(&["-F", "199", "-p", &program.pid()]);
    rprof.signal(Signal::STOP);
    program.release();
    while program.read_line() != "ready\n" {}
    let_it_work(&program, 0.5);
    rprof.signal(Signal::CONT);
    program.finish().succeeded();

    let recording = work.recorded(rprof.finish(), 0.0);
    assert!(recording.stderr.contains("overflows of the buffer"), "{}", recording.stderr);
    let folded = recording.folded;
    assert!(folded.count(|stack| stack.has("[truncated: mappings changed]")) > 50);
    assert!(
        folded.count(|it| it.is_whole() && it.has_chain(&["main", "large_frame", "burn"])) > 200
    );
    assert_eq!(folded.count(|stack| stack.has("outer")), 0);
}

#[test]
fn no_samples_is_explained() {
    let work = Workspace::new();
    let sleeper = Running::ready(&mut work.script("echo ready; read line"));
    let rprof =
        work.start_recording(&["-o", "out.svg", "-d", "0.3", "-p", &sleeper.pid()]).finish();
    let recording = work.recorded(rprof, 0.0);
    assert!(recording.stderr.contains("No samples") && recording.folded.total() == 0);
    assert!(roxmltree::Document::parse(&work.read("out.svg")).is_ok());
}

#[test]
fn a_damaged_library_costs_only_its_own_frames() {
    let work = Workspace::new();
    work.compile("swap_library", &[]);
    work.compile_as(
        "plugin.c",
        "good.so",
        &["-g", "-shared", "-fPIC", "-DNAME=spin_a", "-DPAD=256"],
    );
    work.compile_as("plugin.c", "b.so", &["-g", "-shared", "-fPIC", "-DNAME=spin_b", "-DPAD=256"]);
    let intact = fs::read(work.path("b.so")).unwrap();
    let elf = object::File::parse(&*intact).unwrap();
    let range_of = |name| elf.section_by_name(name).unwrap().file_range().unwrap();
    let section_headers = (intact.len() as u64 - 1024, 1024);

    let mut noise = 1_u32;
    for (start, length) in [".eh_frame", ".eh_frame_hdr", ".symtab", ".debug_info"]
        .map(range_of)
        .into_iter()
        .chain([section_headers])
    {
        let mut damaged = intact.clone();
        for byte in &mut damaged[start as usize..][..length as usize] {
            noise = noise.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            *byte = (noise >> 24) as u8;
        }
        fs::write(work.path("bad.so"), damaged).unwrap();
        let recording =
            work.record_launched(&["./swap_library", "600", "./bad.so", "./good.so", "2"]);
        assert!(!recording.stderr.contains("panicked"), "{}", recording.stderr);
        let folded = recording.checked();
        // `run` has a namesake only if the damaged library has kept its symbols.
        let is_right = |it: &Stack, run| it.has_chain(&["use_second", run, "spin_a"]);
        folded.assert_share(0.45, |it| {
            it.is_whole() && (is_right(it, "run") || is_right(it, "run (good.so)"))
        });
        // The damaged library's samples are either right or marked.
        folded.assert_share(0.45, |it| it.has("use_first") || it.has_part("[truncated"));
    }
}

#[test]
fn a_command_keeps_its_ignored_signals_and_file_limit() {
    let work = Workspace::new();
    // The last digits are the standard signals; the C library keeps others for itself.
    let show = "sh -c 'grep SigIgn /proc/self/status | tail -c 8; ulimit -n'";
    let run = work
        .shell(&format!("trap '' INT TERM HUP; ulimit -Sn 300; {show}; $RPROF record -- {show}"));
    let lines: Vec<&str> = run.stdout.lines().collect();
    assert_eq!(lines[..2], lines[2..]);
}

#[test]
fn a_later_signal_ends_rprof_when_an_output_is_stuck() {
    let work = Workspace::new();
    work.shell("mkfifo nobody-reads.svg");
    let mut rprof = work.start_recording(&["-a", "-o", "nobody-reads.svg"]);
    wait_until("rprof gives up", || {
        rprof.signal(Signal::TERM);
        !rprof.is_alive()
    });
    assert_eq!(rprof.finish().code, Some(128 + 15));
}

#[test]
fn a_time_namespace_shifts_nothing() {
    let work = Workspace::new();
    let program = busy_program(&work);
    work.shell(&format!(
        "unshare --time --monotonic=-5 --fork $RPROF record -d 0.5 -o a.rprof -p {}",
        program.pid()
    ));
    assert!(work.report("a.rprof --from 0.1 --to 0.4").row("burn").number("samples") > 200.0);
}
