//! OpenGL and Vulkan spans, on Mesa's software drivers, through both C libraries and through Rust.

use std::collections::HashMap;
use std::fs::File;

use rprof_remotery::{Message, Reader, Sample};
use serde_json::Value;

use crate::support::{Finished, Folded, Stack, Workspace, built};

/// Each interface, with the command that runs a scene of its program.
const OPENGL: (&str, &str) = ("OpenGL", "env LIBGL_ALWAYS_SOFTWARE=1 ./opengl");
const VULKAN: (&str, &str) = ("Vulkan", "env VALIDATE=1 ./vulkan");

fn programs(library: &str) -> Workspace {
    let work = Workspace::new();
    let header = if library.contains("remotery") { "-DREMOTERY" } else { "-DMARKS" };
    work.compile_with_flags("opengl_spans.c", "opengl", library, &[header, "-lEGL", "-lOpenGL"]);
    work.compile_with_flags("vulkan_spans.c", "vulkan", library, &[header, "-lvulkan"]);
    work
}

fn record(work: &Workspace, command: &str) -> Finished {
    work.shell(&format!("$RPROF record -o a.rprof -- {command}"))
}

/// Each of the interface's marks and its calls, and then how many were lost.
fn counts(work: &Workspace, api: &str) -> String {
    let (marks, suffix) = (work.report("a.rprof --view marks"), format!(" ({api})"));
    let count = |name: &str| {
        Some(format!("{} {}", name.strip_suffix(&suffix)?, marks.row(name).number("calls")))
    };
    let mut counts = Vec::from_iter(marks.names().into_iter().filter_map(count));
    counts.sort();
    let lost = work.report("a.rprof --view summary").rows[0].0["gpu_lost"].as_u64();
    format!("{}; lost {}", counts.join(", "), lost.unwrap_or(0))
}

/// The starts and ends of a name's spans in a trace, in microseconds.
fn in_trace(trace: &Value, name: &str) -> Vec<[f64; 2]> {
    let events = trace["traceEvents"].as_array().unwrap().iter().filter(|it| it["name"] == name);
    let times = Vec::from_iter(events.map(|it| it["ts"].as_f64().unwrap()));
    times.as_chunks().0.into()
}

/// The seconds are of the spans `light` and `heavy`. The program's own queries stand just inside them.
fn assert_lengths(run: &Finished, [light, heavy]: [f64; 2], medians: [f64; 2]) {
    for (name, measured) in [("light", light), ("heavy", heavy)] {
        let own = run.seconds(name);
        assert!(
            (own - 0.00001..1.1 * own + 0.01).contains(&measured),
            "{name}: {measured} s, by its own {own}"
        );
    }
    // Another thread may take the CPU from the one that draws, in a few of the frames.
    assert!((5.0..20.0).contains(&(medians[1] / medians[0])), "{medians:?}");
}

#[test]
fn passes_agree_with_the_drivers_own_queries_in_every_view() {
    for library in ["librprof_marks.a", "libremotery.so"] {
        let work = programs(library);
        let coarse = ("Vulkan", "env COARSE=1 ./vulkan");
        let kinds = ["core", "compatibility", "es"].map(|it| (OPENGL, it));
        for ((api, command), kind) in kinds.into_iter().chain([(VULKAN, ""), (coarse, "")]) {
            let run = record(&work, &format!("{command} passes {kind}"));
            assert_eq!(
                counts(&work, api),
                "heavy 20, light 20, scene 20; lost 0",
                "{command} {kind}"
            );
            let marks = work.report("a.rprof --view marks");
            let [light, heavy, scene] = ["light", "heavy", "scene"]
                .map(|it| marks.row(&format!("{it} ({api})")).seconds("total_wall_ns"));
            let median = |it| marks.row(&format!("{it} ({api})")).seconds("p50_ns");
            assert_lengths(&run, [light, heavy], ["light", "heavy"].map(median));

            // An inner span's time counts once, under the mark that was open on the CPU.
            work.shell("$RPROF export a.rprof --weight gpu -o gpu.folded");
            let folded = Folded::read(&work.path("gpu.folded"));
            folded.assert_share(1.0, |it| it.has_chain(&["[mark] render", "[gpu] scene"]));
            let weights = work.report("a.rprof --weight gpu");
            assert_eq!(weights.row("[gpu] scene").seconds("gpu_ns"), scene);
            assert_eq!(weights.row("[gpu] heavy").seconds("self_gpu_ns"), heavy);
            let chosen = work.report(&format!("a.rprof --weight gpu --mark 'heavy ({api})'"));
            assert_eq!(chosen.row("[gpu] heavy").seconds("gpu_ns"), heavy);

            work.shell("$RPROF export a.rprof --gpu-idle -o idle.folded; $RPROF export a.rprof -o a.trace.json");
            // The program thinks between its frames, and the driver's own threads are the GPU.
            work.shell("$RPROF export a.rprof -o all.folded");
            let files = ["idle.folded", "all.folded"].map(|it| Folded::read(&work.path(it)));
            let kept = |is_wanted: fn(&Stack) -> bool| {
                files[0].count(is_wanted) as f64 / files[1].count(is_wanted) as f64
            };
            let (thinking, drawing) = (kept(|it| it.has("think")), kept(|it| !it.has("main")));
            assert!(thinking > 0.9 && drawing < 0.25, "{thinking} and {drawing} are kept");
            assert_eq!(
                work.report("a.rprof --gpu-idle --view summary").rows[0].0["gpu_idle"],
                "between spans"
            );

            // Each frame runs after it was submitted, and before the next is begun.
            let trace = serde_json::from_str(&work.read("a.trace.json")).unwrap();
            let [scenes, renders] =
                [&format!("scene ({api})"), "render"].map(|it| in_trace(&trace, it));
            let submissions =
                in_trace(&trace, if api == "Vulkan" { "submission" } else { "render" });
            let submissions = &submissions[submissions.len() - 20..];
            for (at, ([start, end], [submitted, _])) in scenes.iter().zip(submissions).enumerate() {
                assert!(
                    submitted < start && renders.get(at + 1).is_none_or(|it| *end < it[0]),
                    "{at}"
                );
            }
            assert_eq!(scenes.len(), 20);
            assert!(!work.read("a.trace.json").contains("[gpu]"));
        }
    }
}

#[test]
fn the_programs_state_is_kept_nothing_waits_and_what_has_no_time_is_counted() {
    for library in ["librprof_marks.so", "libremotery.a"] {
        let work = programs(library);
        for ((api, command), scene, expected) in [
            (OPENGL, "state core", "scene 20; lost 0"),
            (OPENGL, "busy core", "later 3, long 1; lost 0"),
            (OPENGL, "busy es", "later 3, long 1; lost 0"),
            (OPENGL, "flood core", "piece 16383, scene 1; lost 3616"),
            (OPENGL, "contexts core", "first 3, second 3; lost 3"),
            (VULKAN, "busy", "later 1, long 1; lost 0"),
            (VULKAN, "strays", "late 1, scene 4; lost 1"),
            (("Vulkan", "./vulkan"), "flood", "piece 16383, scene 1; lost 3616"),
        ] {
            record(&work, &format!("{command} {scene}"));
            assert_eq!(counts(&work, api), expected, "{scene} with {library}");
        }
    }
}

#[test]
fn a_secondary_command_buffer_counts_once_inside_its_primary() {
    let work = programs("librprof_marks.a");
    record(&work, &format!("{} secondary", VULKAN.1));
    assert_eq!(counts(&work, "Vulkan"), "after 1, before 1, scene 1, secondary 1; lost 0");
    let scene = work.report("a.rprof --view marks").row("scene (Vulkan)").number("total_wall_ns");
    assert_eq!(work.report("a.rprof --view summary").rows[0].number("gpu_ns"), scene);
    work.shell("$RPROF export a.rprof --weight gpu -o gpu.folded");
    assert!(work.read("gpu.folded").contains(";[gpu] scene;[gpu] secondary "));
}

#[test]
fn a_frame_has_what_the_gpu_ran_meanwhile() {
    let work = programs("librprof_marks.a");
    work.shell(&format!("$RPROF record --frame-at think -o a.rprof -- {} passes core", OPENGL.1));
    let calls = |filter| {
        work.report(&format!("a.rprof --view marks {filter}")).row("heavy (OpenGL)").number("calls")
    };
    assert_eq!(["--mark think", "--mark think --slowest 10"].map(calls), [19.0, 2.0]);
    let slowest = "a.rprof --mark think --slowest 10";
    assert_eq!(
        work.report(&format!("{slowest} --weight gpu")).row("[gpu] heavy").number("gpu_ns"),
        work.report(&format!("{slowest} --view marks"))
            .row("heavy (OpenGL)")
            .number("total_wall_ns")
    );
}

#[test]
fn queries_are_used_again_and_validation_has_nothing_to_say() {
    let work = programs("librprof_marks.a");
    record(&work, &format!("{} reuse", VULKAN.1));
    assert_eq!(counts(&work, "Vulkan"), "piece 19980, scene 20; lost 0");
}

#[test]
fn a_device_that_cannot_be_timed_is_told_why_and_the_program_runs_on() {
    for (library, calls) in [("librprof_marks.a", None), ("libremotery.a", Some(20.0))] {
        let work = programs(library);
        let said = record(&work, "env NO_CALIBRATION=1 VALIDATE=1 ./vulkan passes").stderr;
        assert_eq!(said.matches("enable VK_EXT_calibrated_timestamps").count(), 1, "{said}");
        let marks = work.report("a.rprof --view marks");
        assert_eq!(
            marks.names().contains(&"heavy").then(|| marks.row("heavy").number("calls")),
            calls
        );
    }
}

/// The trees of each row in the one trace file, the names, and the log.
fn take_trace(work: &Workspace) -> (HashMap<String, Vec<Vec<Sample>>>, Vec<String>) {
    let name = work.files().into_iter().find(|it| it.ends_with(".rbin")).unwrap();
    work.check_remotery(&name);
    let mut reader = Reader::new(File::open(work.path(&name)).unwrap()).unwrap();
    let (mut rows, mut log) = (HashMap::<_, Vec<_>>::new(), Vec::new());
    while let Some(message) = reader.next_message().unwrap() {
        match message {
            Message::Tree { thread, samples, .. } => {
                rows.entry(String::from_utf8(thread).unwrap()).or_default().push(samples)
            }
            Message::Log(line) => log.push(String::from_utf8(line).unwrap()),
            _ => {}
        }
    }
    std::fs::remove_file(work.path(&name)).unwrap();
    (rows, log)
}

#[test]
fn without_rprof_they_have_rows_of_their_own_in_remoterys_file() {
    let work = programs("libremotery.a");
    for (api, command) in [OPENGL, VULKAN] {
        let run = work.shell(&format!("TRACE_IN=. {command} passes core"));
        assert!(run.stdout.contains(&format!("{}_trees 20", api.to_lowercase())), "{}", run.stdout);
        let (rows, log) = take_trace(&work);
        let trees = &rows[&format!("main ({api})")];
        assert_eq!((rows.len(), trees.len(), log), (2, 20, vec![]));
        let mut lengths =
            [1, 2].map(|at| Vec::from_iter(trees.iter().map(|it| it[at].length / 1e6)));
        lengths.iter_mut().for_each(|it| it.sort_by(f64::total_cmp));
        let lengths = lengths.each_ref();
        assert_lengths(&run, lengths.map(|it| it.iter().sum()), lengths.map(|it| it[10]));
        for tree in trees {
            assert_eq!(Vec::from_iter(tree.iter().map(|it| it.depth)), [0, 1, 1]);
            assert!(tree.iter().all(|it| 0.0 < it.gpu_issue_time && it.gpu_issue_time <= it.start));
        }
    }
    work.shell(&format!("TRACE_IN=. {} flood core", OPENGL.1));
    assert!(take_trace(&work).1[0].starts_with("OpenGL samples without a time: 3616;"));
}

#[test]
fn rust_has_the_same_spans_through_either_carrier() {
    let work = Workspace::new();
    for (api, example, expected) in [
        ("OpenGL", "opengl_spans", "clear 10; lost 0"),
        ("Vulkan", "vulkan_spans", "pass 10; lost 0"),
    ] {
        for carrier in ["ring", "uprobe"] {
            let example = built(&format!("examples/{example}"));
            work.shell(&format!(
                "$RPROF record --marks-via {carrier} -o a.rprof -- '{}'",
                example.display()
            ));
            assert_eq!(counts(&work, api), expected, "{carrier}");
        }
    }
}

/// When its main thread ends first, a process's marks move from the probe to its rings.
#[test]
fn a_program_that_keeps_its_own_marks_too_has_each_counted_once() {
    let work = programs("librprof_marks.a");
    work.shell(&format!("$RPROF record --marks-via uprobe -o a.rprof -- {} passes core", OPENGL.1));
    assert_eq!(counts(&work, "OpenGL"), "heavy 20, light 20, scene 20; lost 0");
    assert_eq!(work.report("a.rprof --view marks").row("render").number("calls"), 20.0);
    assert!(work.report("a.rprof --weight gpu").row("passes").number("gpu_ns") > 0.0);
}
