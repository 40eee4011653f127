//! Stacks of programs whose call chains are known.

use crate::support::{Finished, HZ, Running, Stack, Workspace, assert_near, program_source};

const CHAIN: &[&str] = &["main", "outer", "inner", "burn"];
const GUESS: &str = "[callers may be missing]";

#[track_caller]
fn assert_unwinds(name: &str, flags: &[&str], arguments: &[&str], chain: &[&str]) {
    let work = Workspace::new();
    work.compile(name, flags);
    for folded in work.record_both_ways(&[&[&format!("./{name}"), "1000"], arguments].concat()) {
        folded.assert_chain(chain);
        assert_eq!(folded.count(|it| it.has(GUESS)) > 0, chain.contains(&GUESS));
    }
}

#[test]
fn unwinds_recursion_500_deep() {
    assert_unwinds(
        "recursion",
        &[],
        &["500"],
        &[&["main"][..], &["descend"; 500], &["burn"]].concat(),
    );
}

#[test]
fn a_stack_past_1024_frames_says_so() {
    let work = Workspace::new();
    work.compile("recursion", &[]);
    let folded = work.record_attached(&["./recursion", "500", "3000"]).checked();
    folded.assert_share(0.99, |stack| {
        let user =
            stack.frames[2..].iter().filter(|it| !it.ends_with("_[k]") && !it.ends_with("_[i]"));
        stack.frames[1] == "[truncated: deeper than 1024 frames]" && user.count() == 1024
    });
}

#[test]
#[cfg(target_arch = "x86_64")]
fn musls_threads_reach_their_roots() {
    let (work, source) = (Workspace::new(), program_source("roots.c"));
    for linking in ["-static", ""] {
        work.shell(&format!("musl-gcc -O2 {linking} '{}' -o roots", source.display()));
        let folded = work.record_attached(&["./roots", "500"]).folded;
        folded
            .assert_share(0.99, |it| !it.has_part("[truncated") && it.has_chain(&["work", "burn"]));
        // The process, the root and musl's function come before the program's own.
        let own = |name| folded.count(|it| it.frames.get(3).is_some_and(|it| it == name));
        assert!(own("main") > 50 && own("work") > 50, "{linking}");
        assert_eq!(folded.count(|it| it.has("main") && it.frames[1] != "_start"), 0);
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_context_starts_at_its_own_root() {
    let work = Workspace::new();
    work.compile("roots", &["-DFIBER"]);
    let folded = work.record_attached(&["./roots", "500"]).folded;
    folded.assert_share(0.98, |it| it.has_chain(&["roots", "__start_context", "work", "burn"]));
    assert_eq!(folded.count(|it| it.has_part("[truncated: address")), 0);
}

#[test]
fn so_does_a_greenlet() {
    let (work, source) = (Workspace::new(), program_source("greenlets.py"));
    let folded = work.record_attached(&["/usr/bin/python3", source.to_str().unwrap()]).folded;
    folded.assert_share(0.95, |it| {
        it.frames[1].contains("inner_bootstrap")
            && it.has_chain(&["_PyEval_EvalFrameDefault", "work_[j]"])
    });
    assert_eq!(
        folded.count(|it| it.has("work_[j]") && !it.frames[1].contains("inner_bootstrap")),
        0
    );
}

#[test]
fn musls_own_functions_are_unwound_from_their_instructions() {
    let work = Workspace::new();
    let source = program_source("formatting.c");
    for flag in ["-static", ""] {
        work.shell(&format!("musl-gcc -O2 {flag} -o formatting {}", source.display()));
        let folded = work.record_attached(&["./formatting", "700"]).checked();
        folded.assert_share(0.99, |it| {
            !it.has_part("[truncated") && it.has_chain(&["main", "format_prices"])
        });
    }
}

#[test]
fn unwinds_a_200_kb_frame() {
    assert_unwinds("large_frame", &[], &[], &["main", "large_frame", "burn"]);
}

#[test]
fn unwinds_alloca_with_realignment() {
    let work = Workspace::new();
    work.compile("realign", &[]);
    work.shell("readelf -wf realign | grep -q 'DW_CFA_def_cfa_expression.*rbp.*DW_OP_deref'");
    let chain = ["main", "realigned", "takes_stack_arguments", "clobbers_bp", "burn"];
    assert_unwinds("realign", &[], &[], &chain);
}

#[test]
fn unwinds_through_a_signal_handler_on_either_stack() {
    let chain = ["main", "interrupted", "__restore_rt", "handler", "burn"];
    assert_unwinds("signal", &[], &[], &chain);
    assert_unwinds("signal", &[], &["alternate"], &chain);
}

#[test]
fn unwinds_and_names_the_vdso() {
    let work = Workspace::new();
    work.compile("vdso", &[]);
    let recording = work.record_attached(&["./vdso", "1000"]);
    let top = recording.stderr.lines().find(|line| line.ends_with("(vdso)")).unwrap();
    assert!(top.contains("clock_gettime"), "{}", recording.stderr);
    recording.checked().assert_chain(&["main", "read_clock"]);
}

#[test]
fn unwinds_and_names_the_plt_of_each_linker() {
    for flags in [&["-fuse-ld=bfd"][..], &["-fuse-ld=lld"], &["-fcf-protection", "-Wl,-z,ibtplt"]] {
        let work = Workspace::new();
        work.compile("plt", &[flags, &["-fno-builtin"]].concat());
        let folded = work.record_attached(&["./plt", "1000"]).checked();
        folded.assert_chain(&["main", "call_through_plt"]);
        folded.assert_share(0.02, |stack| stack.has_chain(&["call_through_plt", "labs@plt"]));
    }
}

#[test]
fn unwinds_a_worker_after_the_main_thread_has_exited() {
    assert_unwinds("orphan_worker", &[], &[], &["start_thread", "worker", "burn"]);
}

#[test]
fn tells_apart_libraries_loaded_at_one_address() {
    let work = Workspace::new();
    work.compile("swap_library", &[]);
    work.compile_as("plugin.c", "a.so", &["-shared", "-fPIC", "-DNAME=spin_a", "-DPAD=256"]);
    work.compile_as("plugin.c", "b.so", &["-shared", "-fPIC", "-DNAME=spin_b", "-DPAD=1024"]);
    for turns in ["2", "100"] {
        for folded in work.record_both_ways(&["./swap_library", "2000", "./a.so", "./b.so", turns])
        {
            let (first, second) =
                (["use_first", "run (a.so)", "spin_a"], ["use_second", "run (b.so)", "spin_b"]);
            folded.assert_share(0.99, |it| {
                it.is_whole() && (it.has("use_first") || it.has("use_second"))
            });
            folded.assert_share(0.45, |stack| stack.has_chain(&first));
            folded.assert_share(0.45, |stack| stack.has_chain(&second));
            assert_eq!(folded.count(|it| it.has("use_first") && it.has("spin_b")), 0);
            assert_eq!(folded.count(|it| it.has("use_second") && it.has("spin_a")), 0);
        }
    }
}

#[test]
fn text_that_is_moved_to_anonymous_memory_is_still_its_files() {
    let work = Workspace::new();
    for (flag, when) in [("-pie", "before"), ("-no-pie", "before"), ("-pie", "during")] {
        work.compile("moved_code", &[flag]);
        let folded = work.record_attached(&["./moved_code", "500", when]).checked();
        folded.assert_share(0.99, |it| it.is_whole() && it.has("main") && it.has("own_code"));
    }
}

#[test]
fn probes_are_said_to_miss_moved_text() {
    let work = Workspace::new();
    work.compile("moved_code", &[]);
    let program = Running::ready(&mut work.command(&["./moved_code", "300", "before"]));
    let said = work.record_running(program, &["--count", "./moved_code:own_code"]).stderr;
    assert!(said.contains("runs a copy of its code, in which probes do not fire"), "{said}");
}

#[test]
fn code_that_is_replaced_with_no_event_never_keeps_its_old_name() {
    let work = Workspace::new();
    work.compile("moved_code", &[]);
    for (name, pad) in [("a", 256), ("b", 1024)] {
        let [function, pad] = [format!("-DNAME=spin_{name}"), format!("-DPAD={pad}")];
        work.compile_as(
            "plugin.c",
            &format!("{name}.so"),
            &["-shared", "-fPIC", "-Wl,-Bsymbolic", &function, &pad],
        );
    }
    // With no event to wake rprof, a swap has its stacks cut for up to 25 ms.
    for (how, millis) in [("mremap", "2000"), ("shared", "2000"), ("swap", "4000")] {
        let folded =
            work.record_attached(&["./moved_code", millis, how, "./a.so", "./b.so"]).checked();
        let is_right = |it: &Stack| {
            it.has_chain(&["use_first", "run (a.so)", "spin_a"])
                || it.has_chain(&["use_second", "run (b.so)", "spin_b"])
        };
        folded.assert_share(0.99, |it| it.is_whole() && is_right(it));
        assert_near(
            folded.count(|it| it.has("spin_a")) as f64,
            folded.count(|it| it.has("spin_b")) as f64,
            0.05,
            how,
        );
        assert_eq!(folded.count(|it| it.has("use_second") && it.has("spin_a")), 0, "{how}");
    }
}

#[test]
fn unwinds_a_static_build() {
    assert_unwinds("chain", &["-static"], &[], CHAIN);
}

#[test]
fn unwinds_a_non_pie_build() {
    assert_unwinds("chain", &["-no-pie", "-fno-pie"], &[], CHAIN);
}

#[test]
fn unwinds_an_lld_build() {
    assert_unwinds("chain", &["-fuse-ld=lld"], &[], CHAIN);
}

#[test]
fn unwinds_from_debug_frame_alone() {
    let work = Workspace::new();
    work.compile("chain", &["-g", "-fno-asynchronous-unwind-tables"]);
    work.shell("readelf -S chain | grep -q debug_frame");
    work.record_attached(&["./chain", "1000"]).checked().assert_chain(CHAIN);
}

#[test]
fn steps_over_generated_code_by_its_frame_pointer_and_says_so() {
    assert_unwinds(
        "generated_code",
        &[],
        &[],
        &["main", "call_generated", GUESS, "[anonymous code]_[j]", "burn"],
    );
}

#[test]
fn processes_that_live_20_ms_are_whole() {
    let work = Workspace::new();
    work.compile("short_lived", &[]);
    let program = Running::ready(&mut work.command(&["./short_lived", "3000"]));
    let rprof = work.start_recording(&["-p", &program.pid()]);
    let truth = program.finish().succeeded();
    let folded = work.recorded(rprof.finish(), truth.seconds("cpu_ns")).checked();

    let at_work = folded.count(|it| it.is_whole() && it.has_chain(&["main", "brief_work", "burn"]));
    assert_near(at_work as f64, truth.seconds("brief_work_ns") * HZ, 0.05, "samples of the work");
    // The rest is the loader, and the kernel's part of exec and exit, which has no user stack.
    folded.assert_share(0.99, |stack| {
        ["_start", "_dl_start_user"].contains(&stack.frames[1].as_str())
            || stack.frames[1].ends_with("_[k]")
    });
}

#[test]
fn kernel_frames_follow_the_user_frames_that_made_the_call() {
    let work = Workspace::new();
    work.compile("system_calls", &[]);
    let folded = work.record_attached(&["./system_calls", "1000"]).checked();
    folded.assert_chain(&["main", "read_zeros"]);
    folded.assert_share(0.8, |stack| {
        let mut kernel = stack.frames.iter().skip_while(|frame| !frame.ends_with("_[k]"));
        stack.has("vfs_read_[k]") && kernel.all(|frame| frame.ends_with("_[k]"))
    });
}

#[test]
fn a_60_30_10_split_reads_within_two_points() {
    let work = Workspace::new();
    work.compile("split", &[]);
    let program = Running::ready(&mut work.command(&["./split", "11000"]));
    let rprof = work.start_recording(&["--threads", "-p", &program.pid()]);
    let truth: Finished = program.finish().succeeded();
    let folded = work.recorded(rprof.finish(), truth.seconds("cpu_ns")).checked();
    assert!(folded.total() >= 10_000);
    for name in ["sixty", "thirty", "ten"] {
        let on_its_thread = format!("{name} (");
        let count =
            folded.count(|it| it.frames[1].starts_with(&on_its_thread) && it.has(name)) as f64;
        let (share, measured) =
            (count / folded.total() as f64, truth.seconds(name) / truth.seconds("cpu_ns"));
        assert!((share - measured).abs() <= 0.02, "{name}: {share} against {measured}");
        assert_near(count, truth.seconds(name) * HZ, 0.1, name);
    }
}

#[test]
fn code_without_unwind_information_never_borrows_a_callers_frame_pointer() {
    let work = Workspace::new();
    work.compile("bare", &["-c", "-fno-asynchronous-unwind-tables"]);
    work.compile("calls_bare", &["bare", "-fno-omit-frame-pointer"]);
    let folded = work.record_attached(&["./calls_bare", "1000"]).checked();
    folded.assert_share(0.99, |stack| stack.is_whole());
    folded.assert_share(0.95, |stack| {
        stack.has_chain(&["main", "caller", "bare_outer", "bare_leaf"])
    });
}

#[test]
fn stacks_stay_right_while_the_rule_tables_fill_and_are_cleared() {
    let work = Workspace::new();
    work.compile("chain", &[]);
    work.compile("large_frame", &[]);
    // Each sparse copy takes a directory of 1 MB, so the 16 MB tables fill several times.
    work.shell("for i in $(seq 48); do cp large_frame big$i; truncate -s 4G big$i; done");
    let script = "./chain 2500 & for i in $(seq 48); do ./big$i 50; done; wait";
    let folded = work.record_launched(&["sh", "-c", script]).folded;
    let (steady, passing) = (
        folded.count(|it| it.has_chain(CHAIN)),
        folded.count(|it| it.has_chain(&["main", "large_frame", "burn"])),
    );
    assert_near(steady as f64, 2.5 * HZ, 0.05, "the steady program");
    assert_near(passing as f64, 2.4 * HZ, 0.08, "the passing programs");
    folded.assert_share(0.99, |stack| !stack.has_part("[truncated"));
}
