//! What the guest runs, and what must come of it.

pub struct Case {
    pub name: &'static str,
    /// Leaves its stacks in `/out.folded`.
    pub script: &'static str,
    /// Whole stacks that hold this are expected, in this share of the samples.
    pub chain: &'static str,
    pub share: f64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Breadth {
    /// Each kind of program runs once, and so does what only a guest can try.
    Brief,
    Full,
}

const BRIEF: [&str; 10] = [
    "deep",
    "a probed heap",
    "by name",
    "marks through uprobes",
    "wakers",
    "Python",
    "a CPU comes online",
    "without CAP_SYS_ADMIN",
    "hidden kernel symbols",
    "lockdown",
];

impl Breadth {
    pub fn cases(self) -> impl Iterator<Item = &'static Case> {
        CASES.iter().filter(move |it| self == Self::Full || BRIEF.contains(&it.name))
    }
}

// Under emulation a program's start and exit take many samples, so the shares are of a process
// that is already running, except where the start is the point.
const CASES: &[Case] = &[
    Case {
        name: "deep",
        script: "attach recursion 1000",
        chain: "descend;descend;burn",
        share: 0.95,
    },
    Case {
        name: "large frame",
        script: "attach large_frame",
        chain: "main;large_frame;burn",
        share: 0.95,
    },
    Case { name: "signal", script: "attach signal alternate", chain: ";handler;burn", share: 0.95 },
    Case { name: "kernel", script: "attach system_calls", chain: "vfs_read_[k]", share: 0.5 },
    Case {
        name: "launch",
        script: "record -- sh -c 'chain 1000; true'",
        chain: "main;outer;inner;burn",
        share: 0.7,
    },
    Case {
        name: "cgroup",
        script: "mkdir /cgroup/a; sh -c 'echo $$ >/cgroup/a/cgroup.procs; exec chain 99000' & \
                 sleep 0.5; record --cgroup /cgroup/a -d 1; kill $!",
        chain: "main;outer;inner;burn",
        share: 0.95,
    },
    Case {
        name: "by name",
        script: "record --off-cpu --weight cpu --name 'ch?i*' -- chain 1000",
        chain: "main;outer;inner;burn",
        share: 0.7,
    },
    Case {
        name: "machine",
        script: "chain 99000 & sleep 0.5; record -a -d 2; kill $!; keep ^chain",
        chain: "main;outer;inner;burn",
        share: 0.95,
    },
    Case {
        name: "pid namespace",
        script: "unshare -pf --mount-proc rprof record -F 199 -o /out.folded -- chain 1000",
        chain: "main;outer;inner;burn",
        share: 0.7,
    },
    Case {
        name: "blocked throughout",
        script: "sleep 99 | parked 1 & sleep 1; record --off-cpu --weight wall -d 1 -p $!; kill $!",
        chain: ";main;",
        share: 0.3,
    },
    Case {
        name: "marks through rings",
        script: "record -- marked 300",
        chain: "marked;[mark] request;",
        share: 0.4,
    },
    Case {
        name: "marks through uprobes",
        script: "record --marks-via uprobe -- marked 300",
        chain: "marked;[mark] request;",
        share: 0.4,
    },
    Case {
        name: "a launched heap",
        script: "record --heap --heap-interval 1 --weight alloc-objects -- heap sites 100; keep keeps",
        chain: ";main;keeps",
        share: 0.95,
    },
    Case {
        name: "a probed heap",
        script: "heap busy 1000 & sleep 0.5; \
                 record --heap --heap-force --heap-interval 1 --weight alloc-objects -d 1 -p $!; kill $!",
        chain: ";main;churns",
        share: 0.95,
    },
    Case {
        name: "wakers",
        script: "record --off-cpu --weight off-cpu -- contended 1500",
        chain: ";[woken by ",
        share: 0.2,
    },
    Case {
        name: "rare waits",
        // The slow calls last as long as the server's sleeps, however slowly the rest is emulated.
        script: "ifconfig lo up; record --off-cpu --weight off-cpu -- rare_wait 3000 300; \
                 keep -E ';slow_call;|;usleep;'",
        chain: ";slow_call;",
        share: 0.45,
    },
    Case {
        name: "Python",
        script: "python3.11 -IS /bin/layers.py 99000 'through_c()' >/ready & ready; record -d 2 -p $!; kill $!",
        chain: ";_PyEval_EvalFrameDefault;key_[j];Schätzer.spin_[j]",
        share: 0.95,
    },
    Case {
        name: "Python, blocked",
        script: "python3.11 -IS /bin/layers.py 99000 'nap()' >/ready & ready; \
                 record --off-cpu --weight off-cpu -d 1 -p $!; kill $!",
        chain: ";parked_[j];Event.wait_[j];",
        share: 0.5,
    },
    Case {
        name: "generated code",
        script: "attach generated_code",
        chain: ";main;call_generated;[callers may be missing];[anonymous code]_[j];burn",
        share: 0.8,
    },
    Case { name: "vDSO and PLT", script: "attach vdso", chain: ";main;read_clock", share: 0.95 },
    Case {
        name: "Go",
        script: "mixed 99000 go >/ready & ready; record -d 1 -p $!; kill $!; \
                 keep -vE '^mixed;runtime.(mstart|mcall);'",
        chain: ";runtime.goexit;runtime.main;main.main;main.burn",
        share: 0.9,
    },
    Case {
        name: "perf engine",
        script: "chain 99000 & sleep 0.5; record --engine perf -d 1 -p $!; kill $!",
        chain: "main;outer;inner;burn",
        share: 0.95,
    },
    Case {
        name: "a CPU comes online",
        script: "touch /said; ln /said /ready; rprof record -F 199 -o /out.folded -a 2>/said & ready; online 1; \
                 sleep 3; taskset 2 chain 1000; kill $!; wait $!; online 0; cat /said; keep ^chain",
        chain: "main;outer;inner;burn",
        share: 0.6,
    },
    Case {
        name: "without CAP_SYS_ADMIN",
        script: "without_admin rprof record -- true; sysctl kernel.perf_event_paranoid=2; chain 99000 & \
                 without_admin rprof record --engine bpf -F 199 -o /out.folded -d 1 -p $!; kill $!",
        chain: "main;outer;inner;burn",
        share: 0.95,
    },
    Case {
        name: "hidden kernel symbols",
        script: "sysctl kernel.kptr_restrict=2; attach system_calls",
        chain: ";[kernel]_[k]",
        share: 0.5,
    },
    Case {
        name: "lockdown",
        script: "echo confidentiality > /sys/kernel/security/lockdown; attach chain",
        chain: "main;outer;inner;burn",
        share: 0.95,
    },
];

pub const INIT_PRELUDE: &str = r#"#!/bin/busybox sh
/bin/busybox --install /bin
mkdir -p /proc /sys /dev /cgroup
mount -t proc none /proc; mount -t sysfs none /sys; mount -t devtmpfs none /dev
mount -t cgroup2 none /cgroup; mount -t securityfs none /sys/kernel/security
exec </dev/null
record() { rprof record -F 199 -o /out.folded "$@"; }
attach() { "$1" 99000 $2 & sleep 0.5; record -d 1 -p $!; kill $!; }
ready() { until [ -s /ready ]; do sleep 0.2; done; rm /ready; }
keep() { grep "$@" /out.folded >/kept; mv /kept /out.folded; }
online() { echo $1 > /sys/devices/system/cpu/cpu1/online; }
online 0
rprof doctor
sleep 99 | parked 1 & sleep 1; rprof stacks -p $!; kill $!
unshare -pf --mount-proc rprof doctor
probe() { rprof record -F 19 -o /out.rprof "$@"; rprof report /out.rprof --view probes --csv; }
probe --time f_jumper --time f_tail --count f_loop --count f_threaded -- exits 0
probe --count libc:strlen -- python3.11 -ISc pass
probe --exceptions -- throwing 0
rprof report /out.rprof --view exceptions --csv
probe --usdt shop:sale -- static_probes 0
rprof report /out.rprof --view spans --top 1
rprof record -F 199 -o /out.rprof -- chain 100 in the guest; rprof report /out.rprof --view processes --csv
rprof record -F 199 -o /out.rprof -- chain 2000; rprof annotate /out.rprof --function burn --asm
echo "<annotated>"; rprof annotate /out.rprof --function burn --asm --json; echo "</annotated>"
"#;

/// What the probes and the cases must have printed.
pub const PRINTED: [&str; 14] = [
    "1 thread, blocked (pipe): parked (",
    "does not take CAP_PERFMON",
    "a CPU came online",
    ",chain,chain 100 in the guest,",
    "kernel frames read [kernel]",
    "using --engine perf: lockdown",
    "\nstrlen,",
    "\nf_jumper,40,",
    "\nf_tail,30,",
    "\nf_loop,50,",
    "\nf_threaded,6000,",
    "\nshop:sale,20,",
    "\nshop::Late,10,20,0,shop::pack(int)",
    r#"arg1_text="<b>" arg2=200 arg3=6 arg4=5"#,
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_brief_case_exists() {
        assert_eq!(Breadth::Brief.cases().count(), BRIEF.len());
    }
}
