//! `--cgroup` with a hierarchy of version 1, which the test mounts for itself.

use crate::support::{Finished, Folded, HZ, Workspace, assert_near};

#[test]
fn a_process_is_sampled_for_as_long_as_it_is_in_the_cgroup_or_below_it() {
    let work = Workspace::new();
    work.compile("chain", &[]);
    for engine in ["bpf", "perf"] {
        let script = format!(
            "mkdir -p v1; mount -t cgroup -o none,name=rprof-test none v1; mkdir -p v1/a/below v1/b
             for name in early joins forked leaves outside; do cp chain $name; done
             within() {{ sh -c \"echo \\$\\$ > v1/$1/cgroup.procs; $2\"; }}
             rm -f go said; mkfifo go; within a 'exec ./early 400 < go' & early=$!
             exec 3> go; $RPROF record --engine {engine} --cgroup v1/a -o out.folded 2> said 3>&- & rprof=$!
             until grep -q Recording said; do kill -0 $rprof; sleep 0.05; done; exec 3>&-; wait $early
             within a/below 'exec ./joins 400'; within a './forked 400; true'
             within a 'echo $$ > v1/b/cgroup.procs; sleep 0.2; exec ./leaves 200'; ./outside 200
             kill $rprof; wait $rprof; rmdir v1/a/below v1/a v1/b"
        );
        Finished::run(&mut work.command(&["unshare", "--mount", "sh", "-ec", &script])).succeeded();
        let folded = Folded::read(&work.path("out.folded"));
        for name in ["early", "joins", "forked"] {
            let samples =
                folded.count(|it| it.frames[0] == name && it.is_whole() && it.has("burn"));
            assert_near(samples as f64, 0.4 * HZ, 0.1, &format!("{name}, by {engine}"));
        }
        assert_eq!(
            folded.count(|it| ["leaves", "outside", "rprof"].contains(&&*it.frames[0])),
            0,
            "{engine}"
        );
    }
}
