//! The viewer, in Chromium. The tests themselves are in `tests/browser`.

use crate::support::{Finished, Workspace, repository};

fn run_in_browser(work: &Workspace, file: &str) {
    let script = repository("tests/browser").join(file);
    let run = Finished::run(&mut work.node(&["--test-reporter=tap", script.to_str().unwrap()]))
        .succeeded();
    assert!(run.stdout.contains("\nok 1 ") && run.stdout.contains("# fail 0"), "{}", run.stdout);
}

#[test]
fn a_profile_with_known_counts() {
    run_in_browser(&Workspace::new(), "known.js");
}

#[test]
fn namesakes_long_names_and_bytes() {
    let work = Workspace::new();
    crate::measures::build_heap_program(&work);
    work.shell("./heap 50000 > heap.pb.gz");
    run_in_browser(&work, "identity.js");
}

#[test]
fn the_flame_graph_file() {
    run_in_browser(&Workspace::new(), "svg.js");
}

#[test]
fn hidden_frames() {
    run_in_browser(&Workspace::new(), "show.js");
}

#[test]
fn a_live_run() {
    let work = Workspace::new();
    work.compile("work_and_sleep", &["-g"]);
    run_in_browser(&work, "live.js");
}

#[test]
fn marks_links_frames_and_counters() {
    let work = Workspace::new();
    work.compile_with_library("marked.c", "marked", "librprof_marks.a");
    work.shell("$RPROF record -o a.rprof -- ./marked 100");
    run_in_browser(&work, "marks.js");
}

#[test]
fn counters_are_switched_from_the_page() {
    let work = Workspace::new();
    work.compile("on_demand", &[]);
    run_in_browser(&work, "probes.js");
}

#[test]
fn kernels_gpu_time_and_idle_time() {
    let work = Workspace::with_cuda();
    work.add_nvml();
    work.compile_for_cuda("cuda_work.c", &[]);
    work.shell("LD_LIBRARY_PATH=. $RPROF record --cuda -o a.rprof -- ./cuda_work 5");
    run_in_browser(&work, "gpu.js");
}
