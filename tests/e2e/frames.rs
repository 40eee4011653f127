//! `--frame-at`, on Debian's own builds of two games of a sort, under Xvfb.

use crate::support::{Finished, Running, Workspace};

/// A display of its own, and the setting that leads to it.
fn display(work: &Workspace) -> (Running, String) {
    let server = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-screen", "0", "640x640x24"];
    let mut server = Running::start(&mut work.command(&server));
    let setting = format!("DISPLAY=:{}", server.read_line().trim());
    (server, setting)
}

fn frames(work: &Workspace, name: &str) -> f64 {
    let marks = work.report("a.rprof --view marks");
    assert_eq!(marks.names(), [name]);
    marks.row(name).number("calls")
}

#[test]
fn a_swap_is_one_frame_though_two_libraries_have_the_function() {
    let work = Workspace::new();
    let (_server, display) = display(&work);
    for (game, swap) in [("glmark2", "glXSwapBuffers"), ("glmark2-es2", "eglSwapBuffers")] {
        let scene = "-s 64x64 -b build:nframes=400";
        let run = work.shell(&format!(
            "{display} $RPROF record --frame-at {swap} -o a.rprof -- {game} {scene}"
        ));
        // The game loads its library late, and the probe may miss the first few.
        let count = frames(&work, swap);
        assert!((300.0..=400.0).contains(&count), "{count} frames of {game}");
        assert!(!run.stderr.contains("rprof:"), "{}", run.stderr);

        let slowest = work.report(&format!("a.rprof --mark {swap} --slowest 10 --view frames"));
        assert_eq!(slowest.rows.len() as f64, (count / 10.0).ceil());
    }

    let wrong = format!(
        "{display} $RPROF record --frame-at eglSwapBuffers -o a.rprof -- glmark2 -b build:nframes=5"
    );
    let said = Finished::run(&mut work.script(&wrong)).stderr;
    assert!(said.contains("no library of the target has it"), "{said}");
}

/// vkcube calls the driver's function by its address, and never the loader's.
#[test]
fn presents_are_found_in_the_driver_or_in_a_layer_whether_launched_or_attached() {
    const PRESENT: &str = "vkQueuePresentKHR";
    let work = Workspace::new();
    let (_server, display) = display(&work);
    for options in ["", "--validate"] {
        work.shell(&format!(
            "{display} $RPROF record --frame-at {PRESENT} -o a.rprof -- vkcube --c 600 {options}"
        ));
        let count = frames(&work, PRESENT);
        assert!((300.0..600.0).contains(&count), "{count} frames {options}");
    }

    let mut game = Running::start(&mut work.command(&["env", &display, "vkcube"]));
    game.await_message("Selected GPU");
    work.shell(&format!("$RPROF record --frame-at {PRESENT} -d 1.5 -o a.rprof -p {}", game.pid()));
    assert!(frames(&work, PRESENT) > 20.0 && game.is_alive());

    let said = work
        .shell(&format!("$RPROF record --frame-at vkCreateEvent -d 0.3 -p {}", game.pid()))
        .stderr;
    assert!(said.contains("`vkCreateEvent` was never called, so there are no frames"), "{said}");
}

#[test]
fn a_function_of_the_program_ends_frames_and_is_counted_and_timed_as_well() {
    let work = Workspace::new();
    work.compile("exits", &[]);
    work.shell("$RPROF record --frame-at f_loop --count f_loop --frame-at f_tail --time f_tail -o a.rprof -- ./exits 0 </dev/null || [ $? = 7 ]");
    let probes = work.report("a.rprof --view probes");
    assert_eq!(["f_loop", "f_tail"].map(|it| probes.row(it).number("calls")), [50.0, 30.0]);
    let frames = work.report("a.rprof --view frames --top 0");
    let count = |name| frames.names().into_iter().filter(|it| *it == name).count();
    assert_eq!(["f_loop", "f_tail"].map(count), [49, 29]);
}
