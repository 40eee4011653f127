//! Runs known kernels on a real NVIDIA GPU, and compares rprof with CUDA events and `nvidia-smi`.

use std::path::Path;
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::shell::{
    Run, build_mark_libraries, build_rprof, compile_program, is_root, on_path, report_rows,
};
use crate::tools;

/// Twenty of them keep the GPU busy for long enough that every average settles.
const MATMUL_MILLIS: &str = "250";
const MIB: f64 = (1 << 20) as f64;
/// nvidia-smi's name and rprof's, rprof's units in one of nvidia-smi's, and the error allowed.
const COUNTERS: [(&str, &str, f64, f64); 6] = [
    ("utilization.gpu", "utilisation", 1.0, 0.05),
    ("memory.used", "memory used", MIB, 0.05),
    ("memory.total", "memory total", MIB, 0.001),
    ("power.draw", "power", 1.0, 0.15),
    ("temperature.gpu", "temperature", 1.0, 0.1),
    ("clocks.sm", "clock", 1.0, 0.1),
];

pub fn run() -> Result<()> {
    ensure!(
        on_path("nvidia-smi"),
        "the check needs an NVIDIA GPU, and nvidia-smi is not on the PATH"
    );
    ensure!(is_root(), "the check needs root: sudo -E \"$(which cargo)\" xtask gpu-check");
    let (rprof, scratch) = (build_rprof()?, tempfile::tempdir()?);
    build_mark_libraries()?;
    let headers = format!("-isystem{}", tools::cuda_headers()?.display());
    let compile = |name| compile_program(name, &[&headers, "-l:libcuda.so.1"], scratch.path());
    let (program, allocator) = (compile("cuda_work")?, compile("cuda_allocate")?);

    let (recording, mut record) = (scratch.path().join("check.rprof"), Command::new(&rprof));
    record
        .args(["record", "--cuda", "-o"])
        .arg(&recording)
        .arg("--")
        .arg(program)
        .arg(MATMUL_MILLIS);
    // CUDA otherwise puts the fastest GPU first.
    record.env("CUDA_DEVICE_ORDER", "PCI_BUS_ID").env_remove("CUDA_VISIBLE_DEVICES");
    let running = record.stdin(Stdio::null()).stdout(Stdio::piped()).spawn()?;
    sleep(Duration::from_secs(4));
    let query = format!("--query-gpu={}", COUNTERS.map(|it| it.0).join(","));
    let peer = Command::new("nvidia-smi")
        .args(["-i", "0", &query, "--format=csv,noheader,nounits"])
        .read();
    let (output, peer) = (running.wait_with_output()?, peer?);
    ensure!(output.status.success(), "the recording failed with {}", output.status);
    let printed = String::from_utf8(output.stdout)?;
    let events = printed.lines().find_map(|line| line.strip_prefix("events_ns ")?.parse().ok());

    let [kernels, counters] =
        ["kernels", "counters"].map(|view| report_rows(&rprof, &recording, view));
    let (kernels, counters) = (kernels?, counters?);
    let kernel =
        |name: &str| kernels.iter().find(|row| row["name"] == name).unwrap_or(&Value::Null);
    let launches_from = |name, function: &str| {
        let stacks = kernel(name)["stacks"].as_array()?.iter();
        let is_from =
            |it: &&Value| it["stack"].as_array().is_some_and(|it| it.contains(&function.into()));
        stacks.filter(is_from).map(|it| it["launches"].as_f64()).sum()
    };
    let matmul = "matmul(unsigned long)";
    let mut checks = vec![
        (
            "kernel time, by events",
            kernel(matmul)["gpu_ns"].as_f64(),
            events.context("no events")?,
            0.01,
        ),
        ("kernels under their stack", launches_from(matmul, "train"), 20.0, 0.0),
        ("a graph's kernels", launches_from("step", "replay"), 12.0, 0.0),
        ("copies", launches_from("memcpy host to device", "upload"), 3.0, 0.0),
    ];
    for ((_, name, scale, allowed), text) in COUNTERS.into_iter().zip(peer.split(',')) {
        let is_first =
            |row: &&Value| row["group"].as_str().is_some_and(|it| it.starts_with("GPU 0"));
        let own = counters.iter().filter(is_first).find(|row| row["name"] == name);
        // nvidia-smi prints `[N/A]` for what the GPU does not give.
        let expected = text.trim().parse::<f64>().ok();
        checks.extend(
            expected.map(|it| (name, own.and_then(|row| row["max"].as_f64()), it * scale, allowed)),
        );
    }
    let (mut polled, mut unpolled) = (0.0, 0.0);
    for _ in 0..3 {
        polled += allocations(&rprof, &allocator, &[])?;
        unpolled += allocations(&rprof, &allocator, &["--no-gpu"])?;
    }
    checks.push(("allocations while counters are read", Some(polled), unpolled, 0.05));
    judge(&checks)
}

/// How many the program makes in four seconds while it is recorded.
fn allocations(rprof: &Path, program: &Path, options: &[&str]) -> Result<f64> {
    let mut record = Command::new(rprof);
    record.arg("record").args(options).arg("-o").arg(program.with_extension("rprof"));
    let printed = record.arg("--").arg(program).arg("4000").stdin(Stdio::null()).output()?.stdout;
    let printed = String::from_utf8(printed)?;
    printed.lines().find_map(|it| it.strip_prefix("pairs ")?.parse().ok()).context("no count")
}

fn judge(checks: &[(&str, Option<f64>, f64, f64)]) -> Result<()> {
    let mut failures = 0;
    for &(name, own, expected, allowed) in checks {
        let agrees = own.is_some_and(|own| (own - expected).abs() <= allowed * expected);
        failures += usize::from(!agrees);
        let own = own.map_or("nothing".into(), |it| it.to_string());
        println!("{:<5} {name}: {own}, against {expected}", if agrees { "ok" } else { "FAIL" });
    }
    ensure!(failures == 0, "{failures} of {} checks failed", checks.len());
    Ok(())
}
