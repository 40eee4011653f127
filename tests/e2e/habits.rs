//! What people type out of habit, and `--name`.

use rustix::process::Signal;

use crate::support::{Finished, Running, Workspace, assert_near};

fn busy(work: &Workspace, name: &str) -> Running {
    let mut program = Running::ready(&mut work.command(&[&format!("./{name}"), "60000"]));
    program.release();
    program
}

/// Copies of one program. Their names are unique, so that no other process has them.
fn programs<const N: usize>(work: &Workspace, endings: [&str; N]) -> [String; N] {
    work.compile("chain", &[]);
    endings.map(|ending| {
        let name = format!("{:07}{ending}", std::process::id());
        work.shell(&format!("cp chain {name}"));
        name
    })
}

fn sorted_process_names(work: &Workspace) -> Vec<String> {
    let rows = work.report("--view threads").rows;
    let mut names = Vec::from_iter(rows.iter().map(|it| it.0["process"].as_str().unwrap().into()));
    names.sort();
    names
}

#[test]
fn perfs_lines_record_the_target_for_as_long_as_the_command_runs() {
    let work = Workspace::new();
    let [name] = programs(&work, ["twin"]);
    let twins = [busy(&work, &name), busy(&work, &name)];
    let [one, other] = twins.each_ref().map(Running::pid);
    for pids in [format!("{one} {other}"), format!("'{one}\n{other}'")] {
        work.shell(&format!("$RPROF record -F 99 -g --call-graph dwarf -p {pids} -- sleep 0.4"));
        assert_eq!(sorted_process_names(&work), [&*name; 2]);
        assert!(work.report("--view summary").rows[0].seconds("duration_ns") >= 0.4);
    }
    work.shell("$RPROF record -a -g -- sleep 0.3; $RPROF export -o out.folded");
    assert!(work.read("out.folded").contains(&name));
    assert_eq!(work.report("--view summary").rows[0].0["target"], "the whole machine");
}

#[test]
fn what_does_not_work_says_what_to_use() {
    let work = Workspace::new();
    for (arguments, advice) in [
        ("record ./prog -x", "`-- ./prog`"),
        ("record -a sleep 1", "`-- sleep`"),
        ("record 4242", "-p 4242"),
        ("record -e cycles -a", "--event"),
        ("record -t 1", "--thread TID"),
        ("live -C 0", "use -a"),
        ("record -p ''", "--name"),
        ("record -p -d 1", "--name"),
        ("record --name '*-with-a-long-ending'", "15 bytes"),
        ("record --name a -a", "cannot be used with"),
        ("report", "no profile.rprof here"),
        ("view", "no profile.rprof here"),
    ] {
        let run = Finished::run(&mut work.script(&format!("$RPROF {arguments}")));
        assert!(run.stderr.contains(advice) && run.stderr.lines().count() == 1, "{}", run.stderr);
        assert_eq!(run.code, Some(2), "{arguments}");
    }
}

#[test]
fn a_name_brings_present_and_future_processes_and_nobody_else() {
    let work = Workspace::new();
    let [present, future, other, prefix] = programs(&work, ["-old", "-new", "other", ""]);
    let _running = [busy(&work, &present), busy(&work, &other)];
    let rprof = Running::recording(&mut work.rprof(&["record", "--name", &format!("{prefix}-*")]));
    let truth = work.shell(&format!("./{prefix} 50 >/dev/null; ./{future} 300")).seconds("cpu_ns");
    rprof.signal(Signal::INT);
    let stolen = rprof.finish().succeeded().stolen_seconds;

    assert_eq!(sorted_process_names(&work), [&*future, &*present]);
    let seen = work.report("--view threads").row(&future).seconds("cpu_ns");
    assert_near(seen, seen.clamp(truth, truth + stolen), 0.25, "its CPU time");
}

#[test]
fn a_process_counts_from_its_exec_into_a_long_name_to_its_exec_out_of_it() {
    let work = Workspace::new();
    let name = format!("{:07}-shell-with-a-long-name", std::process::id());
    work.write("spin", "i=0; while [ $i -lt $1 ]; do i=$((i+1)); done; cat /proc/$$/schedstat");
    work.write("before", format!("set 60000; . ./spin; exec ./{name} ./during"));
    work.write("during", "set 60000; . ./spin; exec sh ./spin 60000");
    work.shell(&format!("cp /bin/sh {name}"));
    let rprof = Running::recording(&mut work.rprof(&["record", "--off-cpu", "--name", &name]));
    let shell = Running::start(&mut work.command(&["sh", "./before"]));
    let (pid, printed) = (shell.pid(), shell.finish().succeeded().stdout);
    rprof.signal(Signal::INT);
    rprof.finish().succeeded();

    assert!(sorted_process_names(&work).iter().all(|it| *it == name[..15]));
    let so_far = |line: &str| line.split(' ').next().unwrap().parse::<f64>().unwrap();
    let cpu = Vec::from_iter(printed.lines().map(so_far));
    let seen = work.report(&format!("--view threads --pid {pid}")).sum("cpu_ns");
    assert_near(seen, cpu[1] - cpu[0], 0.3, "CPU time under the name");
}

#[test]
fn probes_count_in_the_processes_of_the_name_alone() {
    let work = Workspace::new();
    let [name, other] = programs(&work, ["-probed", "-other"]);
    let start = |name| Running::ready(&mut work.command(&[&format!("./{name}"), "20"]));
    let programs = [start(&name), start(&other)];
    let rprof =
        Running::recording(&mut work.rprof(&["record", "--name", &name, "--count", "outer"]));
    programs.into_iter().for_each(|it| _ = it.finish().succeeded());
    rprof.signal(Signal::INT);
    rprof.finish().succeeded();
    assert_eq!(work.report("--view probes").row("outer").number("calls"), 1.0);
}
