//! Records under Debian's kernels in QEMU, whose verifiers refuse programs that newer ones accept.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::shell::{
    Run, build_mark_libraries, cache_dir, compile_marked_program, compile_program, workspace,
};
use crate::{folded, tools};

/// Debian 12's packages that depend on the newest build of each series.
const KERNELS: [(&str, &str); 2] =
    [("6.1", "linux-image-cloud-amd64"), ("6.12", "linux-image-6.12-cloud-amd64")];
const PROGRAMS: [&str; 10] = [
    "exits",
    "static_probes",
    "parked",
    "rare_wait",
    "contended",
    "recursion",
    "large_frame",
    "signal",
    "system_calls",
    "chain",
];
/// The verifier gives up at a million. Growth towards that should be noticed early.
const INSTRUCTION_BUDGET: u64 = 20_000;
const FEWEST_SAMPLES: u64 = 50;

struct Case {
    name: &'static str,
    /// Leaves its stacks in `/out.folded`.
    script: &'static str,
    /// Whole stacks that hold this are expected, in this share of the samples.
    chain: &'static str,
    share: f64,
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
        name: "machine",
        script: "chain 99000 & sleep 0.5; record -a -d 1; kill $!",
        chain: "main;outer;inner;burn",
        share: 0.3,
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
        name: "wakers",
        script: "record --off-cpu --weight off-cpu -- contended 1500",
        chain: ";[woken by ",
        share: 0.2,
    },
    Case {
        name: "rare waits",
        script: "ifconfig lo up; record --off-cpu --weight off-cpu -- rare_wait 3000 300",
        chain: ";slow_call;",
        share: 0.05,
    },
];

const INIT_PRELUDE: &str = r#"#!/bin/busybox sh
/bin/busybox --install /bin
mkdir -p /proc /sys /dev /cgroup
mount -t proc none /proc; mount -t sysfs none /sys; mount -t devtmpfs none /dev
mount -t cgroup2 none /cgroup
exec </dev/null
record() { rprof record -F 199 -o /out.folded "$@"; }
attach() { "$1" 99000 $2 & sleep 0.5; record -d 1 -p $!; kill $!; }
rprof doctor
unshare -pf --mount-proc rprof doctor
probe() { rprof record -F 19 -o /out.rprof "$@"; rprof report /out.rprof --view probes --csv; }
probe --time f_jumper --time f_tail --count f_loop --count f_threaded -- exits 0
probe --exceptions --usdt shop:sale -- sh -c 'throwing 0; static_probes 0'
rprof report /out.rprof --view exceptions --csv
rprof report /out.rprof --view spans --top 1
"#;

/// What the probes above must have printed.
const PROBED: [&str; 7] = [
    "\nf_jumper,40,",
    "\nf_tail,30,",
    "\nf_loop,50,",
    "\nf_threaded,6000,",
    "\nshop:sale,20,",
    "\nshop::Late,10,20,0,shop::pack(int)",
    r#"arg1_text="<b>" arg2=200 arg3=6 arg4=5"#,
];

pub fn run(rprof: &Path) -> Result<()> {
    tools::install_debian_packages(&[
        "busybox-static",
        "cpio",
        "g++",
        "gcc",
        "libc6-dev",
        "qemu-system-x86",
        "systemtap-sdt-dev",
    ])?;
    let work = tempfile::tempdir()?;
    let initramfs = build_initramfs(rprof, work.path())?;
    let images = KERNELS.map(|(series, package)| kernel_image(series, package));
    let consoles = std::thread::scope(|scope| {
        let initramfs = &initramfs;
        let machines = images.map(|image| scope.spawn(move || boot(&image?, initramfs)));
        machines.map(|it| it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    });
    for ((series, _), console) in KERNELS.into_iter().zip(consoles) {
        let console = console?;
        check(series, &console).inspect_err(|_| {
            console
                .lines()
                .filter(|line| !line.starts_with("rprof;"))
                .for_each(|line| eprintln!("{line:.300}"));
        })?;
    }
    Ok(())
}

fn kernel_image(series: &str, meta_package: &str) -> Result<PathBuf> {
    let image = cache_dir()?.join(format!("vmlinuz-{series}"));
    if image.exists() {
        return Ok(image);
    }
    tools::update_package_lists()?;
    let depends = Command::new("apt-cache").args(["depends", meta_package]).read()?;
    let prefix = format!("linux-image-{series}.");
    let package =
        depends.split_whitespace().find(|word| word.starts_with(&prefix)).with_context(|| {
            format!("apt has no Linux {series}; put its image at {}", image.display())
        })?;

    fs::create_dir_all(cache_dir()?)?;
    let download = tempfile::tempdir_in(cache_dir()?)?;
    let unpack = "apt-get download -q \"$0\"; dpkg-deb --fsys-tarfile *.deb | tar x ./boot; mv boot/vmlinuz-* \"$1\"";
    Command::new("sh").args(["-ec", unpack, package]).arg(&image).current_dir(&download).run()?;
    Ok(image)
}

fn build_initramfs(rprof: &Path, work: &Path) -> Result<PathBuf> {
    let (root, bin) = (work.join("root"), work.join("root/bin"));
    fs::create_dir_all(&bin)?;
    fs::copy(rprof, bin.join("rprof"))?;
    fs::copy("/bin/busybox", bin.join("busybox"))?;
    for name in PROGRAMS {
        compile_program(name, &["-fomit-frame-pointer"], &bin)?;
    }
    let mut compiler = Command::new("g++");
    compiler.args(["-O2", "-static", "-o"]).arg(bin.join("throwing"));
    compiler.arg(workspace().join("tests/programs/throwing.cpp")).run()?;
    build_mark_libraries()?;
    compile_marked_program("marked", &bin)?;
    let libraries = Command::new("ldd").arg(rprof).read()?;
    for library in libraries.split_whitespace().filter_map(|word| word.strip_prefix('/')) {
        let copy = root.join(library);
        fs::create_dir_all(copy.parent().context("a library has no directory")?)?;
        fs::copy(Path::new("/").join(library), copy)?;
    }

    let mut init = INIT_PRELUDE.to_owned();
    for Case { name, script, .. } in CASES {
        init += &format!(
            "rm -f /out.folded; {script}\necho '<{name}>'; cat /out.folded; echo '</{name}>'\n"
        );
    }
    fs::write(root.join("init"), init + "poweroff -f\n")?;
    fs::set_permissions(root.join("init"), fs::Permissions::from_mode(0o755))?;
    let pack = "find . | cpio --quiet --create --format=newc --owner=0:0 > ../initramfs";
    Command::new("sh").args(["-ec", pack]).current_dir(&root).run()?;
    Ok(work.join("initramfs"))
}

/// Returns what the machine printed.
fn boot(kernel: &Path, initramfs: &Path) -> Result<String> {
    Command::new("timeout")
        .args(["--foreground", "400", "qemu-system-x86_64", "-cpu", "max"])
        // With a thread for each CPU, one can run a breakpoint that the other has patched away.
        .args(["-accel", "tcg,thread=single"])
        .args(["-smp", "2", "-m", "1G", "-nographic", "-nic", "none", "-no-reboot"])
        .args(["-append", "console=ttyS0 quiet loglevel=1 panic=-1", "-kernel"])
        .arg(kernel)
        .arg("-initrd")
        .arg(initramfs)
        .stdin(Stdio::null())
        .read()
}

fn check(series: &str, console: &str) -> Result<()> {
    let between =
        |before: &str, after: &str| Some(console.split_once(before)?.1.split_once(after)?.0);
    ensure!(console.contains(&format!("Linux {series}.")), "Linux {series} did not run rprof");
    // The doctor runs twice, because the programs take another path in a pid namespace.
    let before_counts = console.split(" instructions verified)");
    let counts: Vec<u64> =
        before_counts.filter_map(|it| it.rsplit('(').next()?.parse().ok()).collect();
    ensure!(counts.len() == 4, "Linux {series} refused the programs");
    let instructions = counts.into_iter().fold(0, u64::max);
    println!("Linux {series}: {instructions} instructions verified");
    ensure!(instructions <= INSTRUCTION_BUDGET, "that is over the budget of {INSTRUCTION_BUDGET}");

    for expected in PROBED {
        ensure!(console.contains(expected), "Linux {series}: the probes gave no {expected:?}");
    }
    for Case { name, chain, share, .. } in CASES {
        let stacks = between(&format!("<{name}>"), &format!("</{name}>")).unwrap_or_default();
        let samples = folded::count(stacks, |_| true);
        let is_whole = |stack: &str| stack.contains(";_start;") || stack.contains(";worker;");
        let found = folded::share(stacks, |stack| is_whole(stack) && stack.contains(chain));
        println!("Linux {series}: {name}: {:.1}% of {samples} show {chain}", 100.0 * found);
        ensure!(samples >= FEWEST_SAMPLES && found >= *share, "Linux {series}: {name} failed");
    }
    Ok(())
}
