//! Where probes go, where they do not, and what rprof says when it cannot place them.

use std::fs;
use std::os::unix::fs::FileExt;

use rustix::process::Signal;

use crate::support::{Finished, Running, Workspace, wait_until};

fn on_demand(work: &Workspace) -> Running {
    Running::ready(&mut work.command(&["./on_demand"]))
}

fn record(work: &Workspace, options: &[&str]) -> Running {
    let mut rprof = Running::start(work.rprof(&["record", "-o", "a.rprof"]).args(options));
    rprof.await_message("Recording");
    rprof
}

fn calls(work: &Workspace, name: &str) -> f64 {
    work.report("a.rprof --view probes").row(name).number("calls")
}

/// Whether the process's copy of its own code differs from the file.
fn has_breakpoints(work: &Workspace, program: &Running) -> bool {
    let maps = fs::read_to_string(format!("/proc/{}/maps", program.pid())).unwrap();
    let fields: Vec<&str> =
        maps.lines().find(|it| it.contains("r-xp")).unwrap().split([' ', '-']).collect();
    let [start, end, offset] = [0, 1, 4].map(|at| usize::from_str_radix(fields[at], 16).unwrap());
    let mut code = vec![0; end - start];
    let memory = fs::File::open(format!("/proc/{}/mem", program.pid())).unwrap();
    memory.read_exact_at(&mut code, start as u64).unwrap();
    code != fs::read(work.path("on_demand")).unwrap()[offset..][..code.len()]
}

#[test]
fn killing_rprof_leaves_the_target_untouched() {
    let work = Workspace::new();
    work.compile("on_demand", &[]);
    let mut program = on_demand(&work);
    let rprof = record(&work, &["-p", &program.pid(), "--time", "on_demand:*"]);
    assert!(has_breakpoints(&work, &program));
    std::thread::scope(|scope| {
        let busy = scope.spawn(|| program.ask("busy 400"));
        std::thread::sleep(std::time::Duration::from_millis(100));
        rprof.signal(Signal::KILL);
        assert_eq!(busy.join().unwrap(), "done\n");
    });
    rprof.finish();
    wait_until("the code is as it was", || !has_breakpoints(&work, &program));
    program.finish().succeeded();
}

#[test]
fn children_count_from_their_first_call_and_bystanders_are_left_alone() {
    let work = Workspace::new();
    work.compile("on_demand", &[]);
    let mut program = on_demand(&work);
    let rprof = record(&work, &["-p", &program.pid(), "--count", "tick"]);
    program.ask("fork 700");
    let mut bystander = on_demand(&work);
    bystander.ask("tick 5000");
    wait_until("the bystander is free", || !has_breakpoints(&work, &bystander));
    program.ask("tick 30");
    program.finish().succeeded();
    assert!(!rprof.finish().succeeded().stderr.contains("before its probes"));
    assert_eq!(calls(&work, "tick"), 730.0);

    // With the bystander there from the start, each child gets its own probes, a moment late.
    let mut program = on_demand(&work);
    let rprof = record(&work, &["-p", &program.pid(), "--count", "tick"]);
    assert!(has_breakpoints(&work, &program) && !has_breakpoints(&work, &bystander));
    program.ask("fork 1");
    program.finish().succeeded();
    assert!(rprof.finish().succeeded().stderr.contains("ran before its probes were in place"));
}

#[test]
fn a_debugger_that_outlasts_rprof_does_not_kill_the_target() {
    let work = Workspace::new();
    work.compile("on_demand", &[]);
    let attach = |program: &Running| {
        let gdb = ["gdb", "-q", "-nx", "--readnever", "-iex", "set auto-solib-add off", "-p"];
        let mut gdb = Running::start(work.command(&gdb).arg(program.pid()));
        obey(&mut gdb, "set breakpoint always-inserted on");
        gdb
    };
    fn obey(gdb: &mut Running, command: &str) {
        let mut line = gdb.ask(&format!("{command}\necho obeyed\\n"));
        while !line.contains("obeyed") {
            line = gdb.read_line();
            assert!(!line.is_empty(), "gdb has ended");
        }
    }
    let mut program = on_demand(&work);
    let mut rprof = record(&work, &["-p", &program.pid(), "--count", "tick"]);
    program.ask("tick 5");

    // The probes leave with the debugger's arrival, and are back after it.
    let gdb = attach(&program);
    rprof.await_message("rprof: warning: a debugger is attached to pid");
    assert!(!has_breakpoints(&work, &program));
    gdb.finish().succeeded();
    wait_until("the probes are back", || has_breakpoints(&work, &program));
    program.ask("tick 30");

    let mut gdb = attach(&program);
    wait_until("the probes are out", || !has_breakpoints(&work, &program));
    obey(&mut gdb, "break *tick");
    assert!(has_breakpoints(&work, &program));
    rprof.signal(Signal::INT);
    let said = rprof.finish().succeeded().stderr;
    assert!(said.contains("2 × a new process") && said.contains("out for a debugger"), "{said}");
    gdb.finish().succeeded();
    assert_eq!(program.ask("tick 1"), "done\n");
    program.finish().succeeded();
    assert_eq!(calls(&work, "tick"), 35.0);
}

#[test]
fn only_the_processes_of_a_cgroup_count() {
    let work = Workspace::new();
    work.compile("on_demand", &[]);
    let (cgroup, mut inside, mut outside) = (work.cgroup(), on_demand(&work), on_demand(&work));
    fs::write(cgroup.path.join("below/cgroup.procs"), inside.pid()).unwrap();
    let rprof =
        record(&work, &["--cgroup", cgroup.path.to_str().unwrap(), "--count", "on_demand:tick"]);
    inside.ask("tick 11");
    outside.ask("tick 500");
    rprof.signal(Signal::INT);
    rprof.finish().succeeded();
    assert_eq!(calls(&work, "tick"), 11.0);
    inside.finish();
}

#[test]
fn indirect_functions_count_whichever_version_runs() {
    let work = Workspace::new();
    work.compile("on_demand", &[]);
    work.write("input", "blend 250\n");
    let options = ["--count", "blend", "--count", "libc:strpbrk", "--count", "libc:execve"];
    work.probe(&options, &["sh", "-c", "exec ./on_demand < input"]);
    // rprof's own exec of the shell is none of the command's.
    assert_eq!(
        ["blend", "strpbrk", "execve"].map(|it| calls(&work, it)),
        [250.0, 250.0 + shell_calls(&work), 1.0]
    );
}

/// The shell's own calls of `strpbrk`.
fn shell_calls(work: &Workspace) -> f64 {
    let shell = Workspace::new();
    fs::copy(work.path("on_demand"), shell.path("on_demand")).unwrap();
    shell.write("input", "blend 0\n");
    shell.probe(&["--count", "libc:strpbrk"], &["sh", "-c", "exec ./on_demand < input"]);
    calls(&shell, "strpbrk")
}

#[test]
fn a_library_gets_its_probes_before_or_after_it_is_loaded() {
    let work = Workspace::new();
    work.compile("on_demand", &["-DLOADS"]);
    work.write("plugged.c", "void plugged(void) { __asm__ volatile(\"\"); }");
    work.shell("gcc -O2 -shared -fPIC plugged.c -o libplugged.so");

    let mut program = on_demand(&work);
    let rprof = record(&work, &["-p", &program.pid(), "--count", "./libplugged.so:plugged"]);
    program.ask("load 40");
    program.finish().succeeded();
    assert!(!rprof.finish().succeeded().stderr.contains("before its probes"));
    assert_eq!(calls(&work, "plugged"), 40.0);

    let mut program = on_demand(&work);
    let rprof =
        record(&work, &["-p", &program.pid(), "--count", "plugged", "--count", "unplugged"]);
    program.ask("load 0");
    wait_until("the library has its probe", || {
        let status = work.shell(&format!("$RPROF ctl -p {} status --json", program.pid())).stdout;
        status.contains(r#""name":"plugged""#)
    });
    program.ask("load 9");
    program.finish().succeeded();
    let rprof = rprof.finish();
    assert!(rprof.stderr.contains("ran before its probes were in place"), "{}", rprof.stderr);
    assert!(
        rprof.stderr.ends_with("near it: plugged\n") && rprof.code == Some(1),
        "{}",
        rprof.stderr
    );
    assert_eq!(calls(&work, "plugged"), 9.0);
}

#[test]
fn a_library_that_is_overwritten_loses_its_probes_and_gets_new_ones() {
    let work = Workspace::new();
    work.compile("on_demand", &["-DLOADS"]);
    // The two functions change places.
    work.write("old.c", "void idle(void) {} void plugged(void) {}");
    work.write("new.c", "void plugged(void) {} void idle(void) {}");
    work.shell("gcc -shared -fPIC old.c -o libplugged.so; gcc -shared -fPIC new.c -o new.so");
    let mut program = on_demand(&work);
    let names = ["--count", "./libplugged.so:plugged", "--count", "./libplugged.so:idle"];
    let mut rprof = record(&work, &[&["-p", &program.pid()], &names[..]].concat());
    program.ask("load 5");
    program.ask("unload 1");
    work.shell("cp new.so libplugged.so");
    let notice = rprof.await_message("rprof: warning: ");
    assert!(notice.contains("libplugged.so was overwritten"), "{notice}");

    let get = format!("$RPROF ctl -p {} get count ./libplugged.so:plugged", program.pid());
    let count = || work.shell(&get).stdout.trim().parse::<f64>().unwrap();
    wait_until("the new code has its probes", || {
        program.ask("load 1") == "done\n" && count() > 5.0
    });
    let before = count();
    program.ask("load 100");
    program.finish().succeeded();
    rprof.finish().succeeded();
    assert_eq!(["plugged", "idle"].map(|it| calls(&work, it)), [before + 100.0, 0.0]);
}

#[test]
fn each_reason_for_having_no_probe_has_its_own_error() {
    let work = Workspace::new();
    work.compile_as("throwing.cpp", "throwing", &["-g"]);
    work.write("patched.c", "int value; int get(void) { return value; }");
    work.shell("strip throwing -o bare; gcc -shared -fno-pic -mcmodel=large -Wl,-z,notext patched.c -o patched.so");
    for (option, name, program, expected) in [
        ("--count", "shop::pakc", "./throwing", "no such function; near it: shop::pack(int)"),
        ("--time", "pass_on", "./throwing", "near it: shop::pass_on()"),
        ("--count", "shop::discount", "./throwing", "it is inlined everywhere in throwing"),
        ("--time", "shop::pack", "./bare", "bare is stripped"),
        ("--count", "libc:gettimeofday", "./bare", "not supported here: it runs in the vDSO"),
        (
            "--count",
            "./patched.so:get",
            "./bare",
            "not supported here: its file has text relocations",
        ),
        ("--count", "libstdc++:*", "./bare", "functions, and the limit is "),
        ("--usdt", "libstdcxx:thorw", "./bare", "no such USDT probe; near it: libstdcxx:throw"),
        ("--remotery", "--off-cpu", "./throwing", "does not have Remotery's"),
    ] {
        let run = Finished::run(&mut work.rprof(&["record", option, name, "--", program, "0"]));
        assert!(run.stderr.contains(expected) && run.stderr.lines().count() == 1, "{}", run.stderr);
        assert_eq!((run.code, run.stdout.as_str()), (Some(1), ""), "it must not run");
    }
    assert_eq!(work.files(), ["bare", "patched.c", "patched.so", "throwing"]);
}

#[test]
fn probes_lists_a_file_or_a_process() {
    let work = Workspace::new();
    work.compile("exits", &[]);
    let list = |arguments: &str, key: &str| {
        let json = work.shell(&format!("$RPROF probes --json {arguments}")).stdout;
        let json: serde_json::Value = serde_json::from_str(&json).unwrap();
        let rows = json["rows"].as_array().unwrap().iter();
        Vec::from_iter(rows.map(|row| format!("{} {}", row["name"], row[key]).replace('"', "")))
    };
    assert_eq!(list("exits 'f_s*d*'", "cost"), ["f_shared high", "f_steady low"]);
    let program = Running::ready(&mut work.command(&["./exits", "0"]));
    assert_eq!(list(&format!("{} c:strlen", program.pid()), "kind"), ["strlen ifunc"]);
    assert_eq!(list("libstdc++.so.6 'libstdcxx:t*'", "arguments"), ["libstdcxx:throw 2"]);

    work.shell("head -c 3000 exits > cut; mkfifo pipe");
    for (file, expected) in
        [("cut", "not a whole 64-bit ELF"), ("pipe", "not a regular"), ("./no", "No such")]
    {
        let run = Finished::run(&mut work.rprof(&["probes", file]));
        assert!(run.code == Some(1) && run.stderr.contains(expected), "{}", run.stderr);
    }
}
