//! Who is sampled, and who is not.

use std::fs;

use rustix::process::Signal;

use crate::support::{Finished, HZ, Running, Workspace, assert_near};

fn bystander(work: &Workspace) -> Running {
    work.compile_as("chain.c", "bystander", &[]);
    let mut bystander = Running::ready(&mut work.command(&["./bystander", "60000"]));
    bystander.release();
    bystander
}

#[test]
fn several_pids_bring_their_present_and_future_descendants_and_nobody_else() {
    let work = Workspace::new();
    for name in ["direct", "present", "future"] {
        work.compile_as("chain.c", name, &[]);
    }
    let _bystander = bystander(&work);
    let mut direct = Running::ready(&mut work.command(&["./direct", "1000"]));
    let family = Running::ready(&mut work.script("(./present 1000; true); (./future 1000; true)"));
    let rprof = work.start_recording(&["-p", &format!("{},{}", direct.pid(), family.pid())]);
    direct.release();
    let cpu_seconds = family.finish().seconds("cpu_ns") + direct.finish().seconds("cpu_ns");

    let folded = work.recorded(rprof.finish(), cpu_seconds).checked();
    for name in ["direct", "present", "future"] {
        folded.assert_share(0.3, |it| it.frames[0] == name && it.is_whole() && it.has("burn"));
    }
    assert_eq!(folded.count(|stack| stack.frames[0] == "bystander"), 0);
}

#[test]
fn a_command_is_sampled_from_its_first_instruction_and_rprof_never() {
    let work = Workspace::new();
    // `true` does next to nothing, so the dynamic loader is most of its life.
    let mut command = work.rprof(&["record", "-F", "20000", "-o", "out.folded", "--", "/bin/true"]);
    let folded = work.recorded(Finished::run(&mut command), 0.0).folded;
    assert!(folded.count(|stack| stack.has_chain(&["_start", "_dl_start"])) > 0);
    assert_eq!(folded.count(|stack| stack.frames[0] != "true"), 0);
}

#[test]
fn a_cgroup_brings_the_cgroups_below_it_and_nobody_else() {
    let work = Workspace::new();
    work.compile("chain", &[]);
    let _bystander = bystander(&work);
    let group = work.cgroup();
    let rprof = work.start_recording(&["--cgroup", group.path.to_str().unwrap()]);
    let program = work.shell(&format!(
        "echo $$ > {}/below/cgroup.procs; exec ./chain 1500",
        group.path.display()
    ));
    rprof.signal(Signal::INT);
    let rprof = rprof.finish();

    let folded = work.recorded(rprof, program.seconds("cpu_ns")).checked();
    folded.assert_chain(&["main", "outer", "inner", "burn"]);
    assert_eq!(folded.count(|stack| stack.frames[0] == "bystander"), 0);
}

fn busy_seconds() -> f64 {
    let stat = fs::read_to_string("/proc/stat").unwrap();
    let ticks: Vec<f64> =
        stat.split_whitespace().skip(1).take(7).map(|it| it.parse().unwrap()).collect();
    let [user, nice, system, _idle, _iowait, irq, softirq] = ticks[..] else { panic!("{stat}") };
    (user + nice + system + irq + softirq) / rustix::param::clock_ticks_per_second() as f64
}

#[test]
fn the_whole_machine_agrees_with_proc_stat_and_leaves_out_idle() {
    let work = Workspace::new();
    work.compile("chain", &[]);
    let program = Running::ready(&mut work.command(&["./chain", "4000"]));
    let rprof = work.start_recording(&["-a"]);
    let before = busy_seconds();
    let program = program.finish();
    let busy = busy_seconds() - before;
    rprof.signal(Signal::INT);

    let folded = work.recorded(rprof.finish(), busy).checked();
    let own = folded.count(|stack| stack.frames[0] == "chain" && stack.is_whole());
    assert_near(own as f64, program.seconds("cpu_ns") * HZ, 0.05, "the program's samples");
    assert_eq!(folded.count(|it| it.has("do_idle_[k]") && !it.has("[interrupt]_[k]")), 0);
}

#[test]
fn kernel_threads_and_interrupts_are_labelled() {
    let work = Workspace::new();
    let rprof = work.start_recording(&["-a", "-F", "10000"]);
    // Each namespace is torn down by a kernel worker, and its memory freed in RCU's softirq.
    work.shell("for i in $(seq 200); do unshare --net --mount true; sleep 0.01; done");
    rprof.signal(Signal::INT);
    let folded = work.recorded(rprof.finish(), 0.0).folded;

    let in_worker = folded.count(|stack| stack.has("worker_thread_[k]"));
    assert!(in_worker > 0);
    assert_eq!(
        folded.count(|it| it.has("worker_thread_[k]") && it.frames[0].starts_with("[kworker")),
        in_worker
    );
    assert!(folded.count(|it| it.frames[0] == "[interrupts]" && it.has("[interrupt]_[k]")) > 0);
}
