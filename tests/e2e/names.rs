//! Where names come from, and what they survive.

use std::fs;

use crate::support::{Finished, Folded, Running, Stack, Workspace, assert_near};

const CHAIN: &[&str] = &["main", "outer", "inner", "burn"];

/// Builds `chain`, changes it with `script` and expects its names.
#[track_caller]
fn assert_named_after(flags: &[&str], script: &str) {
    let work = Workspace::new();
    work.compile("chain", flags);
    work.shell(script);
    work.record_attached(&["./chain", "500"]).checked().assert_chain(CHAIN);
}

#[test]
fn demangles_cpp_and_shows_inlined_frames() {
    let work = Workspace::new();
    work.compile_as("shop.cpp", "shop", &["-g"]);
    let chain = ["main", "shop::Cart<double>::check_out(int)", "shop::Cart<double>::add_up()_[i]"];
    work.record_attached(&["./shop", "500"]).checked().assert_chain(&chain);
}

#[test]
fn methods_and_instances_with_very_long_names_stay_apart() {
    let work = Workspace::new();
    let mut builds = Vec::new();
    // From DWARF, and from the symbol table.
    for flags in [&["-g"][..], &[]] {
        work.compile_as("long_names.cpp", "long_names", flags);
        work.shell("$RPROF record -o a.rprof --count engine::Pipeline::emit -- ./long_names 1000");
        let report = work.report("a.rprof --view flat");
        let rows = |end: &str| {
            let is_it = |name: &&str| name.starts_with("engine::Pipeline<") && name.ends_with(end);
            Vec::from_iter(report.names().into_iter().filter(is_it))
        };
        let names = [rows(">::parse(int)"), rows(">::validate()"), rows(">::emit()")].concat();
        assert_eq!(names.len(), 4, "{:?}", report.names());
        let samples = Vec::from_iter(names.iter().map(|it| report.row(it).number("self_samples")));
        for (index, share) in [0.4, 0.2, 0.3, 0.1].into_iter().enumerate() {
            assert_near(samples[index] / samples.iter().sum::<f64>(), share, 0.25, names[index]);
            assert!(names[index].chars().count() <= 1024, "{}", names[index]);
        }
        assert!(report.row(names[3]).number("calls") > 0.0);
        builds.push(names.join("\n"));
    }
    assert_eq!(builds[0], builds[1]);
}

#[test]
fn libc_functions_have_the_names_that_people_call() {
    let work = Workspace::new();
    // No debug file describes a copy of the library that has lost its build id.
    work.shell(
        "objcopy -R .note.gnu.build-id -R .gnu_debuglink $(gcc -print-file-name=libc.so.6) libc.so.6",
    );
    for flags in [&[][..], &["-Wl,-rpath,$ORIGIN"], &["-static"]] {
        work.compile("libc_calls", flags);
        let folded = work.record_attached(&["./libc_calls", "700"]).folded;
        assert_eq!(
            folded.count(|it| it.has_part("[libc.so.6+")) > 0,
            flags.concat().contains("rpath")
        );
        let public = ["malloc", "free", "open", "write", "fclose", "fdopen"];
        for name in public {
            assert!(folded.count(|it| it.has_chain(&["main", name])) > 0, "{name} {flags:?}");
        }
        let others = ["__libc_malloc", "cfree", "open64", "__libc_write", "write_[i]", "__write"];
        assert_eq!(folded.count(|stack| others.iter().any(|it| stack.has(it))), 0, "{flags:?}");
    }
}

#[test]
fn a_probe_joins_its_functions_row_by_whichever_name_it_was_asked_for() {
    let work = Workspace::new();
    work.compile("libc_calls", &[]);
    let program = Running::ready(&mut work.command(&["./libc_calls", "500"]));
    let mut rprof = work.rprof(&["record", "-o", "a.rprof", "-p", &program.pid()]);
    let mut rprof = Running::start(rprof.args(["--count", "__libc_malloc", "--count", "open64"]));
    rprof.await_message("Recording");
    program.finish().succeeded();
    rprof.finish().succeeded();
    assert_eq!(work.report("a.rprof --view probes").names()[..2], ["__libc_malloc", "open64"]);
    assert_eq!(work.report("a.rprof --function __libc_malloc").names(), ["malloc"]);
    let report = work.report("a.rprof --view flat");
    let [malloc, open] = ["malloc", "open"].map(|it| report.row(it));
    assert!(malloc.number("samples") > 0.0 && open.number("samples") > 0.0);
    // Each round also allocates a `FILE`.
    assert_near(malloc.number("calls") / open.number("calls"), 101.0, 0.01, "calls a round");
}

#[test]
fn a_function_is_not_renamed_after_another_with_the_same_code() {
    let work = Workspace::new();
    work.compile("chain", &["-g", "-Wl,--defsym=in=inner,--export-dynamic"]);
    work.shell("nm -D chain | grep ' T in$'");
    work.record_attached(&["./chain", "300"]).checked().assert_chain(CHAIN);
}

#[test]
fn only_a_function_that_calls_itself_is_shown_inlined_in_itself() {
    let work = Workspace::new();
    work.compile("self_inlined", &["-g"]);
    work.shell("$RPROF record -o a.rprof -- ./self_inlined 500; $RPROF export a.rprof -o a.folded");
    let folded = Folded::read(&work.path("a.folded"));
    folded.assert_share(0.35, |it| it.has_chain(&["main", "guarded"]));
    assert_eq!(folded.count(|it| it.has("guarded_[i]")), 0);
    // Each of the eight levels of the recursion does an eighth of its work, in one frame.
    let depth = |stack: &Stack| stack.frames.iter().filter(|it| it.starts_with("descend")).count();
    assert!((1..=8).all(|level| folded.count(|it| depth(it) == level) > 0));
    assert!(folded.count(|it| it.has("descend_[i]")) > 0);
    let lines = work.report("a.rprof --view lines --function guarded");
    assert_eq!(lines.rows[0].number("line"), 12.0, "the line that spins");
}

#[test]
fn reads_a_linked_debug_file_with_or_without_a_build_id() {
    let script =
        "mkdir .debug; objcopy --only-keep-debug --compress-debug-sections chain .debug/chain.dbg
                  strip chain; objcopy --add-gnu-debuglink=.debug/chain.dbg chain";
    assert_named_after(&["-g"], script);
    assert_named_after(&["-g", "-Wl,--build-id=none"], script);
}

#[test]
fn reads_mini_debug_info() {
    let script = "objcopy --only-keep-debug --strip-debug chain mini; xz mini; strip chain
                  objcopy --add-section .gnu_debugdata=mini.xz chain";
    assert_named_after(&[], script);
}

#[test]
fn a_stripped_function_is_one_frame_at_its_start() {
    let work = Workspace::new();
    work.compile("chain", &[]);
    // With GNU ld's layout an address is its file offset.
    let symbols = work.shell("nm chain; strip chain").stdout;
    let unnamed = |name: &&str| {
        let line = symbols.lines().find(|line| line.ends_with(&format!(" {name}"))).unwrap();
        format!("[chain+{:#x}]", u64::from_str_radix(&line[..16], 16).unwrap())
    };
    let frames: Vec<String> = CHAIN.iter().map(unnamed).collect();
    let frames: Vec<&str> = frames.iter().map(String::as_str).collect();
    work.record_attached(&["./chain", "500"]).checked().assert_chain(&frames);
}

#[test]
fn a_wrong_or_blocking_debug_file_is_passed_over() {
    let work = Workspace::new();
    work.compile("chain", &["-g"]);
    work.compile("recursion", &["-g"]);
    work.shell(
        "objcopy --only-keep-debug recursion chain.dbg; strip chain
         objcopy --add-gnu-debuglink=chain.dbg chain; mkdir .debug; mkfifo .debug/chain.dbg",
    );
    let folded = work.record_attached(&["./chain", "500"]).checked();
    folded.assert_share(0.99, |stack| stack.is_whole() && stack.has_part("[chain+0x"));
    assert_eq!(folded.count(|stack| stack.has("descend") || stack.has("burn")), 0);
}

#[test]
fn a_debug_file_under_a_lease_is_not_waited_for() {
    let work = Workspace::new();
    work.compile("chain", &["-g"]);
    work.shell(
        "objcopy --only-keep-debug chain chain.dbg; strip chain; chown 65534 chain.dbg
         objcopy --add-gnu-debuglink=chain.dbg chain",
    );
    work.record_attached(&["./chain", "200"]).folded.assert_share(0.9, |it| it.has_chain(CHAIN));
    let hold = "import fcntl, signal, sys; signal.signal(signal.SIGIO, signal.SIG_IGN); \
                file = open('chain.dbg'); fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK); \
                print('ready', flush=True); sys.stdin.read()";
    let _holder = Running::ready(&mut work.command(&["python3", "-c", hold]));
    let folded = work.record_attached(&["./chain", "200"]).folded;
    folded.assert_share(0.9, |it| it.is_whole() && it.has_part("[chain+0x"));
}

#[test]
fn names_survive_a_binary_deleted_or_replaced_before_recording() {
    for change in ["rm chain", "mv recursion chain"] {
        let work = Workspace::new();
        work.compile("chain", &[]);
        work.compile("recursion", &[]);
        let program = Running::ready(&mut work.command(&["./chain", "500"]));
        work.shell(change);
        work.record_running(program, &[]).checked().assert_chain(CHAIN);
    }
}

#[test]
fn programs_that_take_turns_at_one_path_keep_their_own_names() {
    let work = Workspace::new();
    work.compile("chain", &["-no-pie"]);
    work.compile("large_frame", &["-no-pie"]);
    let script = "cp chain app; ./app 600; rm app; cp large_frame app; ./app 600; cp chain app; ./app 600; rm app";
    let folded = work.record_launched(&["sh", "-ec", script]).checked();
    folded.assert_share(0.62, |stack| stack.has_chain(CHAIN));
    folded.assert_share(0.31, |stack| stack.has_chain(&["main", "large_frame", "burn"]));
}

#[test]
fn names_come_from_inside_another_mount_and_pid_namespace() {
    let work = Workspace::new();
    work.compile("chain", &["-g", "-static", "-Wl,--build-id=0x0123456789abcdef"]);
    // The binary and its debug file exist only in the container.
    fs::write(
        work.path("contain"),
        "mkdir -p root; mount -t tmpfs none root; mkdir -p root/usr/lib/debug/.build-id/01
         objcopy --only-keep-debug chain root/usr/lib/debug/.build-id/01/23456789abcdef.debug
         strip -o root/app chain; exec chroot root /app 3000",
    )
    .unwrap();
    let contained = ["unshare", "--mount", "--pid", "--fork", "sh", "-e", "contain"];
    work.record_attached(&contained).checked().assert_chain(CHAIN);
    let launched = work.record_launched(&contained).folded;
    assert!(launched.count(|stack| stack.frames[0] == "app" && stack.has_chain(CHAIN)) > 2850);
}

#[test]
fn rprof_works_inside_a_pid_namespace() {
    let work = Workspace::new();
    work.compile("chain", &[]);
    let script = "unshare --pid --fork --mount-proc $RPROF record -o out.folded -- ./chain 1000";
    let rprof = Finished::run(&mut work.script(script)).succeeded();
    let cpu_seconds = rprof.seconds("cpu_ns");
    work.recorded(rprof, cpu_seconds).checked().assert_chain(CHAIN);
}

#[test]
fn touching_a_running_binary_changes_nothing() {
    let work = Workspace::new();
    work.compile("chain", &[]);
    let program = Running::ready(&mut work.command(&["./chain", "500"]));
    let rprof = work.start_recording(&["-p", &program.pid()]);
    work.shell("touch -d tomorrow chain");
    let cpu_seconds = program.finish().seconds("cpu_ns");
    work.recorded(rprof.finish(), cpu_seconds).checked().assert_chain(CHAIN);
}

#[test]
fn verbose_says_why_this_engine_and_why_a_file_has_no_names() {
    let work = Workspace::new();
    work.compile("chain", &["-s"]);
    let said =
        |flag| work.shell(&format!("$RPROF record {flag} -o a.folded -- ./chain 200")).stderr;
    assert!(!said("").contains("debug:"));
    let said = said("-v");
    let explains =
        |text| said.lines().any(|it| it.starts_with("rprof: debug: ") && it.contains(text));
    assert!(explains("eBPF") && explains("chain has only the names that it exports"), "{said}");
}
