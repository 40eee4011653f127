//! `rprof doctor`: tries what a recording would do, and says how to fix what fails.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use profiler_common::walkers;
use rustix::process::{Resource, getrlimit};
use rustix::thread::CapabilitySet;

use crate::capture::bpf::{self, Programs};
use crate::capture::marks::Carrier;
use crate::capture::probes::ProbeProgram;
use crate::capture::{CaptureError, Engine, Method, Sources, Target, Trigger, machine};
use crate::model::{Nanos, Pid};
use crate::text::{duration, grouped};

enum Finding {
    Fine(String),
    /// Recording works, with something missing.
    Limited {
        problem: String,
        fix: &'static str,
    },
    Blocked {
        problem: String,
        fix: &'static str,
    },
}

use Finding::{Blocked, Fine, Limited};

pub fn run() -> Result<ExitCode> {
    let mut findings = vec![("kernel", kernel())];
    // The types of a kernel that is too old would only seem to be a second problem.
    if matches!(findings[0].1, Fine(_)) {
        findings.push(("BTF", btf()));
    }
    findings.push(("privilege", privilege()));
    let can_record = |findings: &[(&str, Finding)]| {
        !findings.iter().any(|(_, finding)| matches!(finding, Blocked { .. }))
    };
    // Loading eBPF on a kernel that was refused above could freeze it.
    if can_record(&findings) {
        findings.push(("eBPF", sampler()));
    }
    if can_record(&findings) {
        findings.push(("probes", probes()));
    }
    let has_bpf = can_record(&findings);
    let perf = perf_engine(has_bpf);
    let can_record = has_bpf || matches!(perf, Fine(_));
    findings.extend([
        ("perf engine", perf),
        ("sampling rate", rate()),
        ("other users", other_users()),
        ("kernel names", kernel_names()),
        ("cgroups", cgroups()),
        ("open files", open_files()),
    ]);

    let mut report = String::new();
    for (subject, finding) in &findings {
        let (verdict, text, fix) = match finding {
            Fine(text) => ("ok", text, None),
            Limited { problem, fix } => ("warn", problem, Some(fix)),
            Blocked { problem, fix } => ("FAIL", problem, Some(fix)),
        };
        report += &format!("{verdict:<5} {subject:<14} {text}\n");
        report.extend(fix.map(|fix| format!("{:20} fix: {fix}\n", "")));
    }
    report += match (has_bpf, can_record) {
        (true, _) => "\nrprof can record here.\n",
        (_, true) => {
            "\nrprof can record here with the perf engine, which has no --off-cpu, --heap or probes,\n\
             and does not read Python, Ruby, PHP, Perl, Java or JavaScript from their runtimes.\n"
        }
        _ => "\nrprof cannot record yet.\n",
    };
    let _ = io::stdout().write_all(report.as_bytes());
    Ok(if can_record { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn blocked(error: CaptureError, fix: &'static str) -> Finding {
    let problem = match error {
        CaptureError::UnsupportedKernel(problem) => problem,
        CaptureError::System { action, cause } => format!("cannot {action}: {cause}"),
        other => other.to_string(),
    };
    Blocked { problem, fix }
}

fn kernel() -> Finding {
    // Only a process that may load eBPF can ask what the kernel has.
    let features = || machine::check_privilege().map_or(Ok(()), |()| bpf::check_features());
    match machine::check_kernel().and_then(|release| features().map(|()| release)) {
        Ok(release) => Fine(format!("Linux {release}")),
        Err(error) => blocked(error, "boot a newer kernel"),
    }
}

fn btf() -> Finding {
    match bpf::read_kernel_layout() {
        Ok(_) => Fine("the kernel describes its own types".into()),
        Err(error) => blocked(error, "use a distribution's kernel; in a container, mount /sys"),
    }
}

fn privilege() -> Finding {
    match machine::check_privilege() {
        Ok(()) => Fine("may load eBPF and open perf events".into()),
        Err(_) => Blocked {
            problem: "neither root nor holding CAP_BPF and CAP_PERFMON".into(),
            fix: "run `sudo rprof record ...` or `rprof record --sudo ...`",
        },
    }
}

fn sampler() -> Finding {
    let attempt = |skipped_walkers| -> Result<u32, CaptureError> {
        bpf::check_usable()?;
        let nobody = Target::Processes(Vec::new());
        let method = Method {
            off_cpu: true,
            heap_interval: 1 << 19,
            carrier: Carrier::Uprobe,
            command_lines: true,
            lists_threads: true,
            skipped_walkers,
            ..Method::plain(Engine::Bpf, 1000)
        };
        let mut sampler = Sources::open(&nobody, method)?.sampler;
        sampler.follow_scheduler(&nobody)?;
        Ok(sampler.programs().and_then(|it| it.verified_instructions()).unwrap_or(0))
    };
    let describe = || {
        let (all, base) = (attempt(0)?, attempt(u32::MAX)?);
        let mut text = format!(
            "the programs load and attach ({all} instructions verified): {base} without walkers"
        );
        for (bit, name) in walkers::ALL {
            let with_it = attempt(!bit)?;
            text += &format!(", {} for {name}'s walker", with_it.saturating_sub(base));
        }
        Ok(text)
    };
    match describe() {
        Ok(text) => Fine(text),
        Err(error) => blocked(
            error,
            "run on the host or in a privileged container, \
             where no lockdown, seccomp or LSM policy refuses bpf and perf_event_open",
        ),
    }
}

fn perf_engine(has_bpf: bool) -> Finding {
    const FIX: &str = "sysctl kernel.perf_event_paranoid=2, and let seccomp allow perf_event_open";
    let (target, trigger) = (Target::LaunchedBy(Pid(std::process::id())), Trigger::Clock(1000));
    let attempt = Engine::choose(Some(Engine::Perf), None, &target, trigger)
        .and_then(|choice| Sources::open(&target, Method::plain(choice.engine, 1000)));
    match attempt.map_err(|error| blocked(error, FIX)) {
        Ok(_) if machine::may_sample_kernel() => Fine("can sample user and kernel time".into()),
        Ok(_) => Fine("can sample the user time of your own processes".into()),
        Err(Blocked { problem, fix }) if has_bpf => Limited { problem, fix },
        Err(finding) => finding,
    }
}

fn probes() -> Finding {
    let attempt = || {
        let (programs, ..) =
            Programs::load(&Target::Processes(Vec::new()), Method::plain(Engine::Bpf, 1000))?;
        ProbeProgram::load(&programs.shared_maps())
    };
    let program = match attempt() {
        Ok(program) => program,
        Err(error) => {
            let problem = format!("{error}").replace("; `rprof doctor` may say why", "");
            return Limited {
                problem,
                fix: "--count and the other probes need root and CONFIG_UPROBE_EVENTS",
            };
        }
    };
    let [low, high] = program.costs().map(|nanos| duration(Nanos(nanos.into())));
    let text = format!(
        "a hit costs {low}, or {high} if stepped ({} instructions verified)",
        program.verified_instructions()
    );
    match program.has_multi_links {
        true => Fine(text),
        false => Limited {
            problem: text + "; they are slow to remove, so a glob takes few functions",
            fix: "use Linux 6.6.35, 6.10 or later",
        },
    }
}

fn rate() -> Finding {
    match machine::max_frequency() {
        Some(limit @ 997..) => Fine(format!("up to {} Hz", grouped(limit.into()))),
        Some(limit) => Limited {
            problem: format!("at most {limit} Hz, below the default of 997"),
            fix: "sysctl kernel.perf_event_max_sample_rate=10000, or pass a lower -F",
        },
        None => Blocked {
            problem: "the kernel has no perf events".into(),
            fix: "use a kernel built with CONFIG_PERF_EVENTS",
        },
    }
}

fn other_users() -> Finding {
    if machine::has_capability(CapabilitySet::SYS_PTRACE) {
        return Fine("their mappings can be read".into());
    }
    Limited {
        problem: "their mappings cannot be read, so their stacks would be cut".into(),
        fix: "run with sudo",
    }
}

fn kernel_names() -> Finding {
    if machine::shows_kernel_addresses() {
        return Fine("/proc/kallsyms shows addresses".into());
    }
    Limited {
        problem: "/proc/kallsyms hides addresses, so kernel frames would read [kernel]".into(),
        fix: "run with sudo, and sysctl kernel.kptr_restrict=1 if it is 2",
    }
}

fn cgroups() -> Finding {
    match machine::cgroup_mounts().first() {
        Some(mount) => {
            let version = if mount.fs_type == "cgroup2" { 2 } else { 1 };
            Fine(format!("v{version} is at {}", mount.mount_point.display()))
        }
        None => Limited {
            problem: "none is mounted, so --cgroup cannot work".into(),
            fix: "mount -t cgroup2 none /sys/fs/cgroup",
        },
    }
}

fn open_files() -> Finding {
    match getrlimit(Resource::Nofile).maximum {
        Some(limit @ ..4096) => Limited {
            problem: format!("at most {limit}, and every mapped file takes one"),
            fix: "raise the hard limit: ulimit -Hn 65536",
        },
        limit => Fine(limit.map_or("no limit".into(), |limit| format!("up to {}", grouped(limit)))),
    }
}
