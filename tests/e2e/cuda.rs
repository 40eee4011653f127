//! `--cuda` and event spans. NVTX is the real one; the driver and CUPTI are doubles.

use serde_json::{Value, json};

use crate::support::{
    Finished, Folded, Report, Running, Workspace, assert_near, built, repository, tool,
};

fn record(work: &Workspace, settings: &str, options: &str) -> Finished {
    work.shell(&format!("LD_LIBRARY_PATH=. {settings} $RPROF record -o a.rprof {options}"))
}

/// The launches of a kernel whose stacks have this chain.
fn launches_from(kernels: &Report, kernel: &str, chain: &[&str]) -> u64 {
    let stacks = kernels.row(kernel).0["stacks"].as_array().unwrap().iter();
    let has_chain =
        |it: &&Value| it["stack"].as_array().unwrap().windows(chain.len()).any(|it| it == chain);
    stacks.filter(has_chain).map(|it| it["launches"].as_u64().unwrap()).sum()
}

#[test]
fn kernels_copies_and_graphs_are_under_the_code_that_launched_them() {
    let work = Workspace::with_cuda();
    work.compile_for_cuda("cuda_work.c", &[]);
    for version in ["-DCURRENT", "-DWALL_CLOCK"] {
        work.add_cupti(version);
        let run = record(&work, "", "--cuda --off-cpu -o a.trace.json -- ./cuda_work 5");
        assert!(
            run.stderr.contains("matmul(unsigned long)") && !run.stderr.contains("rprof:"),
            "{}",
            run.stderr
        );
        let kernels = work.report("a.rprof --view kernels");
        let expected = [
            ("matmul(unsigned long)", ["main", "train", "cuLaunchKernel"], 20, 100e6),
            ("reduce", ["main", "evaluate", "cuLaunchKernel"], 10, 200e6),
            ("step", ["main", "replay", "cuGraphLaunch"], 12, 12e6),
            ("memcpy host to device", ["main", "upload", "cuMemcpyHtoD_v2"], 3, 3e6),
        ];
        assert_eq!(kernels.rows.len(), expected.len());
        for (name, chain, launches, nanos) in expected {
            assert_eq!(
                (launches_from(&kernels, name, &chain), kernels.row(name).number("gpu_ns")),
                (launches, nanos)
            );
            assert_eq!(kernels.row(name).0["launched_in"], chain[1]);
        }

        // These hold only if the kernels' times are on the samples' clock.
        let marks = work.report("a.rprof --view marks");
        assert_eq!(marks.row("loading").number("gpu_percent"), 0.0);
        let busy = marks.row("epoch").number("gpu_percent") / 100.0
            * marks.row("epoch").seconds("total_wall_ns");
        assert_near(busy, 0.1, 1e-3, "busy in the mark");
        let idle = work.report("a.rprof --gpu-idle");
        assert_near(idle.row("load_data").seconds("total_cpu_ns"), 0.1, 0.1, "CPU time while idle");
        assert_near(idle.row("await_disk").seconds("sleep_ns"), 0.05, 0.1, "sleep while idle");
        assert!(!idle.names().contains(&"overlap"));
    }
    assert_eq!(
        work.report("a.rprof --gpu-idle --view summary").rows[0].0["gpu_idle"],
        "between kernels"
    );
    assert_eq!(
        work.report("a.rprof --view threads")
            .names()
            .iter()
            .filter(|it| it.contains("stream"))
            .count(),
        0
    );
    assert_eq!(
        work.report("a.rprof --view kernels --focus train").names(),
        ["matmul(unsigned long)"]
    );

    work.shell("$RPROF export a.rprof --weight gpu -o a.folded a.svg a.rbin");
    work.check_remotery("a.rbin --viewer-safe");
    let graph = Folded::read(&work.path("a.folded"));
    let matmuls = graph.count(|it| {
        it.has("[mark] epoch")
            && it.has_chain(&["train", "cuLaunchKernel", "[gpu] matmul(unsigned long)"])
    });
    assert_eq!((graph.total(), matmuls), (315_000, 100_000));
    assert!(work.read("a.svg").contains("GPU time: 315 ms"));
    let trace: Value = serde_json::from_str(&work.read("a.trace.json")).unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    let line =
        &events.iter().find(|it| it["args"]["name"] == "CUDA device 0, stream 13").unwrap()["tid"];
    assert_eq!(
        events
            .iter()
            .filter(|it| it["tid"] == *line && it["name"] == "reduce" && it["dur"] == 20e3)
            .count(),
        10
    );
}

#[test]
fn the_kernels_that_die_with_a_process_are_counted_and_their_time_is_not_idle() {
    let work = Workspace::with_cuda();
    work.compile_for_cuda("cuda_work.c", &[]);
    record(&work, "CRASH=1", "--cuda -- ./cuda_work 1 || test $? = 137");
    let lost = work.report("a.rprof --view summary").sum("gpu_lost");
    assert_eq!(work.report("a.rprof --view kernels").sum("launches") + lost, 45.0);
    let idle = work.report("a.rprof --gpu-idle");
    assert!(lost >= 1.0 && !idle.names().contains(&"overlap"));
}

#[test]
fn work_that_cupti_holds_back_or_gives_to_another_tool_is_not_idle_time() {
    let work = Workspace::with_cuda();
    work.compile_for_cuda("cuda_unreported.c", &[]);
    for (case, lost) in [("threads || test $? = 137", 1.0), ("takeover", 3.0)] {
        let said = record(&work, "", &format!("--cuda -- ./cuda_unreported 0 {case}")).stderr;
        assert!(said.contains("unknown whether the GPU was idle"), "{said}");
        assert_eq!(said.contains("may have taken CUPTI over"), case == "takeover", "{said}");
        assert_eq!(work.report("a.rprof --view summary").sum("gpu_lost"), lost, "{case}");
        let idle = work.report("a.rprof --gpu-idle");
        assert!(
            idle.names().contains(&"while_idle") && !idle.names().contains(&"while_busy"),
            "{case}"
        );
    }

    record(&work, "", "--cuda -d 1.5 -- ./cuda_unreported 2000 busy");
    let launches = work.report("a.rprof --view kernels").sum("launches");
    assert!(
        launches >= 12.0,
        "only {launches} of about 30 kernels came out of a busy GPU's buffers"
    );
}

#[test]
fn the_cupti_that_suits_the_program_and_the_driver_is_the_only_one_loaded() {
    let work = Workspace::with_cuda();
    work.shell("mkdir -p toolkit wheel/cuda_runtime/lib wheel/cuda_cupti/lib; mv libcupti.so.13 toolkit/libcupti.so");
    let (older, runtime) =
        ("wheel/cuda_cupti/lib/libcupti.so.12", "wheel/cuda_runtime/lib/libcudart.so.12");
    work.compile_double(
        "cupti.c",
        older,
        &["-Wl,-soname,libcupti.so.12", "-L.", "-l:libcuda.so.1"],
    );
    work.compile_double("cuda_runtime.c", runtime, &["-L.", "-l:libcuda.so.1"]);
    work.compile_for_cuda("cuda_work.c", &[]);
    let run = |settings: &str| {
        let said = record(&work, "", &format!("--cuda -- env {settings} ./cuda_work 1")).stderr;
        let logs = work.report("a.rprof --view logs").rows;
        (said, String::from_iter(logs.iter().map(|it| it.0["text"].to_string())))
    };
    for (settings, expected) in [
        ("LD_LIBRARY_PATH=.:toolkit".into(), "toolkit/libcupti.so"),
        (format!("LD_LIBRARY_PATH=.:toolkit LD_PRELOAD={older}"), older),
        (format!("LD_LIBRARY_PATH=.:toolkit LD_PRELOAD={runtime}"), older),
        ("LD_LIBRARY_PATH=.:wheel/cuda_cupti/lib:toolkit".into(), older),
        ("LD_LIBRARY_PATH=.:toolkit:wheel/cuda_cupti/lib DOUBLE_VERSION=12040".into(), older),
    ] {
        let (said, log) = run(&settings);
        assert!(log.contains(expected) && !said.contains("rprof:"), "{settings}: {log}{said}");
        assert_eq!(work.report("a.rprof --view kernels").sum("launches"), 45.0);
    }

    // NVIDIA's own, which overflows its stack in any call without a real driver.
    let real = format!("LD_LIBRARY_PATH=.:{}/../lib", tool("RPROF_TEST_CUDA_INCLUDE"));
    for (version, why) in
        [(12040, "libcupti.so.13 is of CUDA 13, and the driver only of CUDA 12"), (0, "is a stub")]
    {
        let (said, _) = run(&format!("{real} DOUBLE_VERSION={version}"));
        assert!(said.contains(why), "{said}");
    }

    // NVIDIA's CUPTI 12 is mapped, as by PyTorch's wheel, and its 13 is first on the path.
    let wheel = format!("{}/libcupti.so.12", tool("RPROF_TEST_CUPTI_12"));
    let (said, log) = run(&format!("{real} LD_PRELOAD={wheel}"));
    assert!(format!("{said}{log}").contains(&wheel) && !log.contains(".so.13"), "{said}{log}");
}

#[test]
fn kernels_that_overlap_on_a_stream_are_all_in_the_trace() {
    let work = Workspace::with_cuda();
    work.compile_for_cuda("cuda_work.c", &[]);
    record(&work, "DOUBLE_OVERLAP=200000", "--cuda -o a.trace.json -- ./cuda_work 5");
    let trace: Value = serde_json::from_str(&work.read("a.trace.json")).unwrap();
    let events = trace["traceEvents"].as_array().unwrap().iter().filter(|it| it["cat"] == "kernel");
    let whole = Vec::from_iter(events.clone().filter(|it| it["ph"] == "X"));
    let number = |event: &Value, key: &str| event[key].as_f64().unwrap();
    assert!(
        whole
            .windows(2)
            .all(|it| number(it[0], "ts") + number(it[0], "dur") < number(it[1], "ts") + 0.01)
    );
    let others = events.filter(|it| it["ph"] == "b").count();
    assert!(others > 0 && whole.len() + others == 42, "{} and {others}", whole.len());
}

#[test]
fn a_burst_is_joined_whole_and_what_cupti_drops_is_counted() {
    let work = Workspace::with_cuda();
    work.compile_for_cuda(
        "cuda_flood.c",
        &[repository("tests/doubles/cuda_runtime.c").to_str().unwrap()],
    );
    record(&work, "DOUBLE_DROPS=7", "--cuda -- ./cuda_flood 100 runtime");
    let kernels = work.report("a.rprof --view kernels");
    assert_eq!(launches_from(&kernels, "scale", &["forward", "scale", "cudaLaunchKernel"]), 4993);
    assert_eq!(launches_from(&kernels, "reduce", &["main", "backward"]), 4000);
    assert_eq!(work.report("a.rprof --view summary").sum("gpu_lost"), 7.0);
}

#[test]
fn a_running_process_gives_each_launch_once_with_its_stack() {
    let work = Workspace::with_cuda();
    work.compile_for_cuda(
        "cuda_flood.c",
        &[repository("tests/doubles/cuda_runtime.c").to_str().unwrap()],
    );
    let program = Running::ready(
        work.command(&["./cuda_flood", "20", "runtime"]).env("LD_LIBRARY_PATH", "."),
    );
    work.record_running(program, &["--cuda", "-o", "a.rprof"]);
    let kernels = work.report("a.rprof --view kernels");
    assert_eq!(launches_from(&kernels, "scale", &["forward", "scale", "cudaLaunchKernel"]), 1000);
    assert_eq!(launches_from(&kernels, "through cuLaunchKernel", &["main", "backward"]), 800);
    assert_eq!(launches_from(&kernels, "through __cudaLaunchKernel", &["main", "backward"]), 200);
    assert_eq!((kernels.sum("launches"), &kernels.rows[0].0["gpu_ns"]), (2000.0, &Value::Null));
}

#[test]
fn without_cupti_to_itself_the_program_runs_on_and_the_user_is_told() {
    let work = Workspace::with_cuda();
    work.compile_for_cuda("cuda_work.c", &[]);
    let expect = |settings: &str, why: &str| {
        let run = record(&work, settings, "--cuda -- ./cuda_work 1");
        assert!(
            run.stderr.contains(&format!("no CUDA kernels are recorded: {why}")),
            "{}",
            run.stderr
        );
        assert!(!run.stderr.contains("panic") && run.seconds("events_ns") >= 0.02);
        assert_eq!(work.report("a.rprof --view marks").row("epoch").number("calls"), 1.0);
    };
    expect("DOUBLE_TAKEN=1", "another tool");
    work.add_cupti("-DNO_ACTIVITY");
    expect("", "this CUPTI lacks a function");
    work.shell("rm libcupti.so.13");
    expect("", "libcupti was not found");
    let refused = work.shell("! CUDA_INJECTION64_PATH=nsight.so $RPROF record --cuda -- true");
    assert!(refused.stderr.contains("CUDA_INJECTION64_PATH names; unset it"), "{}", refused.stderr);
}

#[test]
fn nvtx_ranges_from_c_and_python_are_marks() {
    let work = Workspace::new();
    work.compile_for_cuda("nvtx_ranges.c", &[]);
    record(&work, "", "--cuda -- ./nvtx_ranges");
    let marks = work.report("a.rprof --view marks");
    assert_eq!(
        ["job", "batch", "read", "done", "wide ✓"].map(|it| marks.row(it).number("calls")),
        [1.0, 10.0, 10.0, 10.0, 1.0]
    );
    assert_eq!(marks.sum("repaired"), 0.0);
    let [short, long] = ["short", "long"].map(|it| marks.row(it).seconds("total_wall_ns"));
    assert!(short < 0.04 && long >= 0.05, "{short} and {long}");
    assert_eq!(
        work.report("a.rprof --view spans").row("read").0["tags"],
        json!({"payload": -7, "domain": "loader"})
    );
    assert_near(
        work.report("a.rprof").row("[mark] read").seconds("total_cpu_ns"),
        0.05,
        0.2,
        "CPU time",
    );

    work.write(
        "annotated.py",
        "import nvtx, time
@nvtx.annotate()
def step():
    with nvtx.annotate('wait', domain='io'):
        time.sleep(0.01)
whole = nvtx.start_range('whole')
for _ in range(5):
    step()
    nvtx.mark('stepped')
nvtx.end_range(whole)",
    );
    let settings = format!("PATH=\"$RPROF_TEST_PATH\" PYTHONPATH='{}'", tool("RPROF_TEST_NVTX"));
    record(&work, &settings, "--cuda -- python3 annotated.py");
    let marks = work.report("a.rprof --view marks");
    assert_eq!(
        ["whole", "step", "wait", "stepped"].map(|it| marks.row(it).number("calls")),
        [1.0, 5.0, 5.0, 5.0]
    );
    assert!(marks.row("wait").seconds("p50_ns") >= 0.01);
}

#[test]
fn event_spans_time_the_gpu_and_never_wait_for_it() {
    let work = Workspace::with_cuda();
    record(&work, "", &format!("-- '{}'", built("examples/cuda_spans").display()));
    let marks = work.report("a.rprof --view marks");
    assert_eq!(marks.row("fill (CUDA)").number("calls"), 10.0);
    assert_near(marks.row("fill (CUDA)").seconds("p50_ns"), 0.004, 0.001, "a fill");
    assert!(marks.row("issue").seconds("p50_ns") < 0.001);

    let header = format!("-I{}", repository("remotery/include").display());
    work.compile_for_cuda(
        "remotery_cuda.cpp",
        &["-Wall", "-Werror", &header, built("libremotery.a").to_str().unwrap()],
    );
    record(&work, "", "-- ./remotery_cuda");
    let marks = work.report("a.rprof --view marks");
    assert_near(marks.row("frame (CUDA)").seconds("p50_ns"), 0.008, 0.001, "a frame");
    assert!(marks.row("issue").seconds("total_wall_ns") < 0.04);
    let trace = work.files().into_iter().find(|it| it.ends_with(".rbin")).unwrap();
    let own = work.report(&format!("{trace} --thread 'render (CUDA)'"));
    assert_near(
        own.row("shade").number("samples"),
        50_000.0,
        0.001,
        "microseconds in its own trace",
    );
}
