//! The tarball on an old server: Debian 11 under its own systemd, with its own kernel, which is too
//! old for the eBPF engine, and with one that is not.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use super::{FEWEST_SAMPLES, Processor};
use crate::debian::OLDEST_RELEASE;
use crate::shell::{Run, target_dir, workspace};
use crate::{dist, folded, portable};

/// Runs in the new root, with the packages' directory for `$0`.
const INSTALL: &str = r#"rm -rf usr/share; mkdir -p usr/local proc sys dev run tmp home/shop var/log
    tar -xf "$0"/rprof-*.tar.gz -C usr/local --strip-components=1
    printf 'root:x:0:0::/:/bin/sh\nshop:x:1000:1000::/:/bin/sh\n' > etc/passwd
    printf 'root:x:0:\nshop:x:1000:\n' > etc/group
    echo 0123456789abcdef0123456789abcdef > etc/machine-id; echo /usr/local/lib > etc/ld.so.conf
    echo 'RPROF_AGENT_OPTIONS="--dir /var/lib/rprof/recordings -F 99 --interval 1s"' > etc/default/rprof-agent"#;

/// A service cannot have mounts of its own while the root is the initramfs.
const INIT: &str = "#!/bin/busybox sh
/bin/busybox --install /bin; export PATH=/bin:/sbin; ldconfig
mkdir /new; mount -t tmpfs -o mode=755 none /new
cp -a $(ls -d /* | grep -vx /new) /new; chmod 1777 /new/tmp
exec switch_root /new /lib/systemd/systemd --unit=check.service --show-status=false
";

const CHECK_UNIT: &str = "[Service]
ExecStart=/bin/sh /check
StandardOutput=tty
StandardError=tty
";

const CHECK: &str = r#"cd /tmp; echo "Linux $(uname -r)"
show() { echo "<$1>"; grep ^chain out.folded; echo "</$1>"; rm -f out.folded; }
record() { rprof record -F 199 -o out.folded "$@"; }
rprof doctor
record -- chain 1500; show launch
chain 99000 & sleep 0.5
record -d 1 -p $!; show attach
record -d 2 -a; show machine
record -d 1 --cgroup /system.slice/check.service; show cgroup
mkdir v1; mount -t cgroup -o none,name=test none v1; mkdir v1/a; echo $! > v1/a/cgroup.procs
record -d 1 --cgroup v1/a; show "cgroup v1"
record --off-cpu -d 1 -p $!; rm out.folded; kill $!
rprof record --heap -o a.rprof -- chain 10
rprof record -o a.rprof -- marked 100 >/dev/null; rprof report a.rprof --view marks --csv
for it in /usr/local/lib/*.so /usr/local/lib/rprof/*.so; do
    LD_BIND_NOW=1 LD_PRELOAD=$it chain 1 2>&1 | grep -v ^cpu_ns | sed "s|^|${it##*/}: |"
done

said() { journalctl --no-pager -u rprof-agent -o cat; }
start() {
    systemctl start rprof-agent
    for _ in $(seq 120); do said | tail -n 1 | grep -q ^Recording && break; sleep 0.5; done
}
start
agent=$(systemctl show -p MainPID --value rprof-agent)
echo "real-time threads: $(cat /proc/$agent/task/*/stat | sed 's/.*) //' | cut -d' ' -f39 | grep -cv ^0)."
sleep 2; rm -r /var/lib/rprof/recordings; sleep 2
mv /bin/chain /home/shop; chown -R shop /home/shop; chmod 700 /home/shop
su shop -c '/home/shop/chain 3000'; sleep 2
systemctl stop rprof-agent; said
echo "result: $(systemctl show -p Result --value rprof-agent)"
rprof export /var/lib/rprof/recordings --container check -o out.folded; show service

echo 'now restricted'; mkdir /etc/systemd/system/rprof-agent.service.d
printf '[Service]\nRestrictRealtime=yes\n' > /etc/systemd/system/rprof-agent.service.d/more.conf
systemctl daemon-reload; start; said | tail -n 3
poweroff -f
"#;

const CASES: [&str; 6] = ["launch", "attach", "machine", "cgroup", "cgroup v1", "service"];
const CANNOT_BE_REAL_TIME: &str = "may not run in real time";
const ALWAYS_PRINTED: [&str; 9] = [
    "\nrequest,",
    "librprof_marks.so: ready",
    "libremotery.so: ready",
    "librprof_cuda.so: ready",
    "librprof_heap.so: ready",
    "real-time threads: 1.",
    "recordings was removed, and has been made again",
    "result: success",
    CANNOT_BE_REAL_TIME,
];
const PRINTED_WITHOUT_BPF: [&str; 4] = [
    "has no bpf_loop",
    "rprof can record here with the perf engine",
    "using --engine perf: Linux 5.10",
    "--off-cpu needs",
];

fn build_initramfs(work: &Path) -> Result<PathBuf> {
    let (built, root) = (portable::build()?, work.join("root"));
    let archive = Processor::of_host().archive(Some(OLDEST_RELEASE));
    let packages = ["base-files", "busybox-static", "libc-bin", "systemd"];
    let system = archive.unpacked("server", ".", || archive.with_dependencies(&packages))?;
    Command::new("cp").arg("-a").args([&system, &root]).run()?;
    Command::new("sh").args(["-ec", INSTALL]).arg(dist::pack(&built)?).current_dir(&root).run()?;
    for name in ["chain", "marked"] {
        let mut gcc = Command::new("gcc");
        gcc.args(portable::compiler_flags()?)
            .args(["-O2", "-pthread", "-o"])
            .arg(root.join("bin").join(name));
        gcc.arg(workspace().join(format!("tests/programs/{name}.c"))).current_dir(&root);
        gcc.args(["-Iusr/local/include", "usr/local/lib/librprof_marks.a", "-ldl", "-lm"]).run()?;
    }
    for (path, text) in
        [("init", INIT), ("check", CHECK), ("etc/systemd/system/check.service", CHECK_UNIT)]
    {
        fs::write(root.join(path), text)?;
    }
    let pack =
        "chmod 755 . init; find . | cpio --quiet --create --format=newc --owner=0:0 > ../initramfs";
    Command::new("sh").args(["-ec", pack]).current_dir(&root).run()?;
    Ok(work.join("initramfs"))
}

pub fn run() -> Result<()> {
    super::install()?;
    let (processor, work) = (Processor::of_host(), tempfile::tempdir()?);
    let initramfs = &build_initramfs(work.path())?;
    let kernels = [("5.10", Some(OLDEST_RELEASE)), ("6.1", None)];
    std::thread::scope(|scope| {
        let guests = kernels.map(|(series, release)| {
            let image = processor.archive(release).kernel(series);
            scope.spawn(move || {
                let console = processor.boot(&image?, initramfs)?.replace('\r', "");
                let log = target_dir().join(format!("vm-debian-11-{series}.log"));
                fs::write(&log, &console)?;
                check(series, &console).map_err(|it| it.context(format!("see {}", log.display())))
            })
        });
        guests
            .map(|it| it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .into_iter()
            .collect()
    })
}

fn check(series: &str, console: &str) -> Result<()> {
    let has_bpf = series != "5.10";
    let mut failures =
        Vec::from_iter(ALWAYS_PRINTED.into_iter().filter(|it| !console.contains(it)));
    failures.extend(PRINTED_WITHOUT_BPF.into_iter().filter(|it| console.contains(it) == has_bpf));
    let as_shipped = console.split("now restricted").next().unwrap_or_default();
    let unwanted = [CANNOT_BE_REAL_TIME, "not found", "using --engine perf"];
    failures
        .extend(unwanted[..2 + usize::from(has_bpf)].iter().filter(|it| as_shipped.contains(*it)));
    for name in CASES {
        let stacks = console.split_once(&format!("<{name}>")).and_then(|it| it.1.split_once("</"));
        let stacks = stacks.map_or("", |it| it.0);
        let is_right =
            |stack: &str| stack.contains(";_start;") && stack.contains(";main;outer;inner;burn");
        let (samples, share) = (folded::count(stacks, |_| true), folded::share(stacks, is_right));
        println!(
            "Debian 11 on Linux {series}: {name}: {:.1}% of {samples} are whole and in burn",
            100.0 * share
        );
        // Under emulation a program's start takes many samples.
        let least = if ["launch", "service"].contains(&name) { 0.8 } else { 0.95 };
        failures.extend((samples < FEWEST_SAMPLES || share < least).then_some(name));
    }
    ensure!(console.contains(&format!("Linux {series}.")), "Linux {series} did not run the checks");
    ensure!(failures.is_empty(), "Debian 11 on Linux {series} failed on {failures:?}");
    Ok(())
}
