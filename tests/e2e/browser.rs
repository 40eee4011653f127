//! The viewer, in real browsers. The tests themselves are in `tests/browser`.

use crate::support::{Finished, Workspace, repository};

/// The same tests for each browser. Each has the workspace that its script expects.
macro_rules! in_each_browser {
    ($($name:ident: $script:literal in $workspace:expr;)*) => {
        mod chromium {
            use super::*;
            $(#[test] fn $name() { run("chromium", &$workspace, $script) })*
        }
        mod firefox {
            use super::*;
            $(#[test] fn $name() { run("firefox-esr", &$workspace, $script) })*
        }
    };
}

in_each_browser! {
    a_profile_with_known_counts: "known.js" in Workspace::new();
    namesakes_long_names_and_bytes: "identity.js" in with_heap();
    the_flame_graph_file: "svg.js" in Workspace::new();
    hidden_frames: "show.js" in Workspace::new();
    transforms_search_and_comparisons: "tools.js" in Workspace::new();
    it_shows_and_saves_what_is_there: "truth.js" in Workspace::new();
    it_keeps_your_place: "place.js" in Workspace::new();
    source_and_instructions: "source.js" in crate::annotate::recorded();
    a_live_run: "live.js" in with_live_programs();
    an_agents_folder: "folder.js" in with_live_programs();
    marks_links_frames_and_counters: "marks.js" in with_marks("marked", "-- ./marked 100");
    from_a_moment_to_its_cause: "moments.js" in with_marks("game", "--off-cpu -- ./game 0");
    live_and_leaked_bytes: "memory.js" in with_recorded_heap();
    counters_and_throws: "probes.js" in with_probed_programs();
    kernels_gpu_time_and_idle_time: "gpu.js" in with_kernels();
}

fn run(browser: &str, work: &Workspace, file: &str) {
    let script = repository("tests/browser").join(file);
    let mut node = work.node(&["--test-reporter=tap", script.to_str().unwrap()]);
    let run = Finished::run(node.env("RPROF_BROWSER", browser)).succeeded();
    assert!(run.stdout.contains("\nok 1 ") && run.stdout.contains("# fail 0"), "{}", run.stdout);
}

fn with_heap() -> Workspace {
    let work = Workspace::new();
    crate::measures::build_heap_program(&work);
    work.shell("./heap 50000 > heap.pb.gz");
    work
}

fn with_recorded_heap() -> Workspace {
    let work = crate::heap::with_heap(&[]);
    work.write("churn", "#!/bin/sh\nexec ./heap churn 60 </dev/null\n");
    work.shell("chmod +x churn; $RPROF record --heap -o a.rprof -- ./heap phases 1 </dev/null");
    work
}

fn with_live_programs() -> Workspace {
    let work = Workspace::new();
    work.compile("work_and_sleep", &["-g"]);
    work
}

fn with_marks(program: &str, recording: &str) -> Workspace {
    let work = Workspace::new();
    work.compile_with_library(&format!("{program}.c"), program, "librprof_marks.a");
    work.shell(&format!("$RPROF record -o a.rprof {recording}"));
    work
}

fn with_probed_programs() -> Workspace {
    let work = Workspace::new();
    work.compile("on_demand", &[]);
    work.compile_as("deep_throws.cpp", "deep_throws", &[]);
    work
}

fn with_kernels() -> Workspace {
    let work = Workspace::with_cuda();
    work.add_nvml();
    work.compile_for_cuda("cuda_work.c", &[]);
    work.shell("LD_LIBRARY_PATH=. $RPROF record --cuda -o a.rprof -- ./cuda_work 5");
    work
}
