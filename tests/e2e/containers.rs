//! Telling containers and systemd units apart, by real cgroups with their runtimes' names.

use std::fs;

use crate::support::{Folded, Workspace};

const ID: &str = "5ca1ab1e0123456789abcdef0123456789abcdef0123456789abcdef01234567";

#[test]
fn processes_are_labelled_filtered_and_grouped() {
    let work = Workspace::new();
    work.compile("chain", &[]);
    let cgroup = work.cgroup();
    let [docker, unit] =
        [&format!("docker-{ID}.scope"), "shop.service"].map(|it| cgroup.path.join(it));
    [&docker, &unit].into_iter().for_each(|it| fs::create_dir(it).unwrap());
    // The unit's processes are gone before their samples are read.
    work.write("in", "echo $$ > \"$1/cgroup.procs\"; shift; exec \"$@\"");
    work.shell(&format!(
        "cp chain brief; $RPROF record -o a.rprof -- sh -c \"sh in '{}' ./chain 600; \
         sh in '{}' sh -c 'for n in \\$(seq 60); do ./brief 5; done; sleep 0.1'\"",
        docker.display(),
        unit.display()
    ));
    [docker, unit].into_iter().for_each(|it| fs::remove_dir(it).unwrap());

    work.shell("$RPROF export a.rprof --by container -o a.folded");
    let folded = Folded::read(&work.path("a.folded"));
    let share = |frames: [&str; 2]| folded.count(|it| it.frames == frames);
    assert!(share([&ID[..12], "chain"]) > 550 && share(["shop.service", "brief"]) > 250);
    assert_eq!(share(["shop.service", "brief"]), folded.count(|it| it.has("brief")));
    assert_eq!(work.report("a.rprof --by container").names()[..2], [&ID[..12], "shop.service"]);

    for (name, process, other) in
        [(ID, "chain", "brief"), (&ID[..4], "chain", "brief"), ("shop", "brief", "chain")]
    {
        let threads = work.report(&format!("a.rprof --view threads --container {name}"));
        assert!(threads.names().contains(&process) && !threads.names().contains(&other), "{name}");
    }
    assert_eq!(work.report("a.rprof --view threads").row("chain").0["container"], ID[..12]);
}

#[test]
fn rprof_works_in_nested_namespaces_with_either_engine_and_refuses_a_foreign_proc() {
    let work = Workspace::new();
    work.compile("chain", &[]);
    let nest = "unshare -pfC --mount-proc";
    let deep = [nest; 12].join(" ");
    for engine in ["bpf", "perf"] {
        work.shell(&format!(
            "{deep} $RPROF record --engine {engine} -o out.folded -- {nest} ./chain 500"
        ));
        Folded::read(&work.path("out.folded"))
            .assert_share(0.95, |it| it.is_whole() && it.has("inner"));
    }
    let refused = work.shell("! unshare -pf $RPROF record -- ./chain 1").stderr;
    assert!(refused.contains("/proc is not that of rprof's pid namespace"), "{refused}");
}
