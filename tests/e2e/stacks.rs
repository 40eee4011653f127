//! `rprof stacks`, on programs whose threads are known to be in certain places.

use std::fs;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{Finished, Running, Workspace, program_source, wait_until};

struct Stacks(Value);

impl Stacks {
    fn take(work: &Workspace, target: &[&str]) -> Self {
        let rprof = Finished::run(work.rprof(&["stacks", "--json"]).args(target)).succeeded();
        Self(serde_json::from_str(&rprof.stdout).unwrap())
    }

    fn rows(&self) -> &[Value] {
        self.0["rows"].as_array().unwrap()
    }

    fn named(&self, name: &str) -> Vec<&Value> {
        self.rows().iter().filter(|row| row["name"] == name).collect()
    }

    #[track_caller]
    fn one(&self, name: &str) -> &Value {
        let [row] = self.named(name)[..] else { panic!("not one {name} in {}", self.0) };
        row
    }
}

fn frames(row: &Value) -> &[Value] {
    row["frames"].as_array().unwrap()
}

#[track_caller]
fn frame<'a>(row: &'a Value, name: &str) -> &'a Value {
    frames(row).iter().find(|it| it["name"] == name).unwrap_or_else(|| panic!("no {name} in {row}"))
}

fn line_of(comment: &str) -> usize {
    let source = fs::read_to_string(program_source("stuck.c")).unwrap();
    1 + source.lines().position(|line| line.ends_with(&format!("/* {comment} */"))).unwrap()
}

/// The id and the status of each thread.
fn threads(pid: &str) -> Vec<(u64, String)> {
    let read = |entry: std::io::Result<fs::DirEntry>| {
        let entry = entry.unwrap();
        let status = fs::read_to_string(entry.path().join("status")).unwrap();
        (entry.file_name().to_str().unwrap().parse().unwrap(), status)
    };
    fs::read_dir(format!("/proc/{pid}/task")).unwrap().map(read).collect()
}

fn still_threads(pid: &str) -> Vec<(u64, String)> {
    let mut all = threads(pid);
    all.retain(|(_, status)| !status.contains("spinner") && !status.contains("napper"));
    all
}

fn wait_until_stuck(pid: &str) {
    let is_asleep = |(_, status): &(_, String)| status.contains("State:\tS");
    wait_until("the threads block", || still_threads(pid).iter().all(is_asleep));
}

fn stuck(work: &Workspace, pool: &str) -> Running {
    work.compile("stuck", &["-g"]);
    let program = Running::ready(&mut work.command(&["./stuck", "0", pool]));
    wait_until_stuck(&program.pid());
    program
}

#[track_caller]
fn assert_owners(stacks: &Stacks) {
    let tid = |name| &stacks.one(name)["tid"];
    for (waiter, owner) in [
        ("ring0", "ring1"),
        ("ring1", "ring2"),
        ("ring2", "ring0"),
        ("behind_ring", "ring0"),
        ("on_main", "stuck"),
        ("on_robust", "stuck"),
    ] {
        assert_eq!(&stacks.one(waiter)["mutex_owner"], tid(owner), "{waiter}");
        assert_eq!(stacks.one(waiter)["wait"], "lock");
    }
    assert_eq!(stacks.rows().iter().filter(|it| !it["mutex_owner"].is_null()).count(), 6);
    assert!(["on_shared", "on_orphan"].iter().all(|it| stacks.one(it)["mutex"].is_string()));
    assert!(stacks.one("impostor")["mutex"].is_null());
    assert_eq!(stacks.0["deadlocks"], json!([[tid("ring0"), tid("ring1"), tid("ring2")]]));
}

#[test]
fn every_thread_has_its_whole_stack_and_none_is_woken() {
    let work = Workspace::new();
    let program = stuck(&work, "1000");
    let switches = || {
        let counts = |status: &str| status[status.find("voluntary_ctxt").unwrap()..].to_owned();
        Vec::from_iter(still_threads(&program.pid()).iter().map(|(_, status)| counts(status)))
    };
    let before = switches();
    let stacks = Stacks::take(&work, &["-p", &program.pid()]);
    assert_eq!(switches(), before);

    let mut tids = Vec::from_iter(threads(&program.pid()).into_iter().map(|it| it.0));
    tids.sort_unstable();
    assert_eq!(Vec::from_iter(stacks.rows().iter().map(|it| it["tid"].as_u64().unwrap())), tids);
    for row in stacks.rows() {
        let root = frames(row).last().unwrap()["name"].as_str().unwrap();
        assert!(!root.starts_with("[truncated"), "{row}");
    }
    for name in ["idle", "napper", "spinner", "reader", "impostor"] {
        assert!(!stacks.named(name).is_empty());
        stacks.named(name).into_iter().for_each(|row| _ = frame(row, name));
    }
    let spinners = stacks.named("spinner");
    assert!(spinners.iter().any(|it| it["state"] == "runnable"), "{spinners:?}");
    assert!(spinners.iter().all(|it| it["state"] == "runnable" || it["state"] == "running"));

    let reader = stacks.one("reader");
    assert_eq!((&reader["state"], &reader["wait"]), (&json!("blocked"), &json!("pipe")));
    assert_eq!(frame(reader, "reader")["line"], line_of("reads"));
    let take = frame(stacks.one("ring0"), "take");
    assert_eq!(take["line"], line_of("takes"));
    assert!(take["file"].as_str().unwrap().ends_with("/stuck.c"));
    assert_owners(&stacks);
}

#[test]
fn people_read_the_deadlock_first_and_identical_threads_once() {
    let work = Workspace::new();
    let program = stuck(&work, "50");
    let text = Finished::run(&mut work.rprof(&["stacks", "-p", &program.pid()])).succeeded().stdout;
    let lines = Vec::from_iter(text.lines());
    assert_eq!(lines[2], "Deadlock of 3 threads:", "{text}");
    for (line, (waiter, owner)) in lines[3..].iter().zip([(0, 1), (1, 2), (2, 0)]) {
        assert!(line.starts_with(&format!("  ring{waiter} (")), "{text}");
        assert!(line.contains(&format!("held by ring{owner} (")), "{text}");
    }
    assert!(text.contains(&format!("\n    take (stuck.c:{})\n", line_of("takes"))), "{text}");
    assert!(text.contains("\n50 threads, blocked (") && text.contains(" and 46 more\n"), "{text}");
    assert_eq!(text.matches("\n    idle (stuck.c:").count(), 1, "{text}");
    assert!(text.contains("held by a thread that this process no longer has"), "{text}");

    program.signal(Signal::STOP);
    let is_stopped = |(_, status): &(_, String)| status.contains("State:\tT");
    wait_until("it stops", || threads(&program.pid()).iter().all(is_stopped));
    let stacks = Stacks::take(&work, &["-p", &program.pid()]);
    assert!(stacks.rows().iter().all(|it| it["state"] == "stopped"), "{}", stacks.0);
    frame(stacks.one("napper"), "napper");
}

#[test]
fn owners_are_right_in_another_pid_namespace_and_by_cgroup() {
    let work = Workspace::new();
    work.compile("stuck", &[]);
    let cgroup = work.cgroup();
    let path = cgroup.path.to_str().unwrap();
    let script = format!(
        "exec unshare --pid --fork --mount-proc sh -c 'echo 0 > {path}/cgroup.procs; exec ./stuck 0 0'"
    );
    let program = Running::ready(&mut work.script(&script));
    wait_until_stuck(fs::read_to_string(cgroup.path.join("cgroup.procs")).unwrap().trim());
    let stacks = Stacks::take(&work, &["--cgroup", path]);
    assert!(stacks.rows().iter().all(|it| it["process"] == "stuck"), "{}", stacks.0);
    assert_owners(&stacks);
    program.finish().succeeded();
}

/// Its threads are never still, so rprof loads the scheduler's hooks as well.
#[test]
fn a_busy_cgroup_is_read_too() {
    let work = Workspace::new();
    work.compile("chain", &[]);
    let cgroup = work.cgroup();
    let path = cgroup.path.to_str().unwrap();
    let script = format!("echo 0 > {path}/cgroup.procs; exec ./chain 1500 < /dev/null");
    let program = Running::ready(&mut work.script(&script));
    for _ in 0..3 {
        frame(&Stacks::take(&work, &["--cgroup", path]).rows()[0], "burn");
    }
    program.finish().succeeded();
}

#[test]
fn python_threads_have_their_own_frames_and_lines() {
    let work = Workspace::new();
    let source = "import threading, sys, time\n\
        def parked(): threading.Event().wait()\n\
        def spin():\n  while True: pass\n\
        for body in parked, spin: threading.Thread(target=body, daemon=True).start()\n\
        while 4 not in [it.f_lineno for it in sys._current_frames().values()]: time.sleep(0.01)\n\
        print('ready', flush=True); sys.stdin.read()\n";
    work.write("both.py", source);
    // Under another name it is found to be Python only by its stacks.
    work.shell("cp /usr/bin/python3 server");
    for python in ["/usr/bin/python3", "./server"] {
        let program = Running::ready(&mut work.command(&[python, "both.py"]));
        let stacks = Stacks::take(&work, &["-p", &program.pid()]);
        let places = [("<module both.py>", 7), ("parked", 2), ("spin", 4)];
        assert_eq!(stacks.rows().len(), places.len());
        for (name, line) in places {
            let is_it = |it: &Value| it["name"] == name && it["line"] == line;
            let found = stacks.rows().iter().filter(|row| frames(row).iter().any(is_it));
            assert_eq!(found.count(), 1, "{name} in {}", stacks.0);
        }
    }
}

#[test]
fn each_of_many_python_threads_has_its_own_name_and_its_own_depth() {
    let work = Workspace::new();
    let source = "import threading, sys, time\n\
        def down(depth): down(depth - 1) if depth else (began.release(), time.sleep(999))\n\
        began = threading.Semaphore(0)\n\
        for it in range(300):\n  \
          threading.Thread(target=down, args=[it % 7], name=str(it), daemon=True).start()\n  \
          began.acquire()\n\
        print('ready', flush=True); sys.stdin.read()\n";
    let program = Running::ready(&mut work.command(&["/usr/bin/python3", "-c", source]));
    wait_until_stuck(&program.pid());
    let stacks = Stacks::take(&work, &["-p", &program.pid()]);
    for number in 0..300 {
        let row = stacks.one(&number.to_string());
        let depth = frames(row).iter().filter(|it| it["name"] == "down").count();
        assert_eq!(depth, 1 + number % 7, "{row}");
    }
}

#[test]
fn a_target_that_cannot_be_read_gets_one_line() {
    let work = Workspace::new();
    for (arguments, said) in [(["-p", "4194303"], "no such process"), (["--", "true"], "-p PID")] {
        let rprof = Finished::run(work.rprof(&["stacks"]).args(arguments));
        assert_eq!((rprof.code, rprof.stderr.lines().count()), (Some(1), 1), "{}", rprof.stderr);
        assert!(rprof.stderr.contains(said), "{}", rprof.stderr);
    }
}
