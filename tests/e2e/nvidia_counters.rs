//! NVIDIA's counters, through a double of NVML.

use rprof_remotery::Message;
use serde_json::Value;

use crate::support::{Folded, Report, Running, Server, Workspace, assert_near};

const GIB: f64 = (1 << 30) as f64;

fn with_nvml() -> Workspace {
    let work = Workspace::new();
    work.add_nvml();
    work
}

/// Returns what rprof said, and the counters.
fn record(work: &Workspace, settings: &str, options: &str) -> (String, Report) {
    let run =
        work.shell(&format!("LD_LIBRARY_PATH=. {settings} $RPROF record -o a.rprof {options}"));
    (run.stderr, work.report("a.rprof --view counters"))
}

#[test]
fn each_reading_has_its_unit_in_every_output() {
    let work = with_nvml();
    let user = Running::start(&mut work.command(&["cat"]));
    let settings = format!("DOUBLE_GPUS=2 DOUBLE_RESET=400 DOUBLE_PID={}", user.pid());
    let options =
        format!("-p {} -d 0.9 --gpu-interval 20ms --gpu-pcie -o a.trace.json", user.pid());
    let (said, counters) = record(&work, &settings, &options);
    counters.assert_levels(
        "GPU 1: Double",
        &[
            ("utilisation", 41.0, "%"),
            ("memory utilisation", 12.0, "%"),
            ("memory used", 5.0 * GIB, "B"),
            ("memory total", 80.0 * GIB, "B"),
            ("power", 250.0, "W"),
            ("temperature", 61.0, "°C"),
            ("clock", 1980.0, "MHz"),
            ("memory clock", 2619.0, "MHz"),
            ("throttled/power cap", 100.0, "%"),
            ("throttled/heat", 0.0, "%"),
            ("PCIe sent", 3e5, "B/s"),
            ("PCIe received", 7e6, "B/s"),
            ("SMs busy", 2.5, "%"),
            ("tensor activity", 5.5, "%"),
        ],
    );
    counters.assert_levels(
        "cat",
        &[("GPU 0/memory used", 3.0 * GIB, "B"), ("GPU 0/utilisation", 33.0, "%")],
    );
    // What was used between the last reading and the reset is not known.
    let watts = counters.counter("GPU 0", "energy").unwrap().number("per_second");
    assert!((200.0..255.0).contains(&watts), "{watts}");
    assert_eq!(
        (said.matches("gives no FP64").count(), counters.counter("GPU", "FP64 activity")),
        (1, None)
    );

    let trace: Value = serde_json::from_str(&work.read("a.trace.json")).unwrap();
    let is_it = |it: &&Value| it["name"] == "GPU 1: Double: energy (W)";
    let first = trace["traceEvents"].as_array().unwrap().iter().find(is_it).unwrap();
    assert_near(first["args"]["value"].as_f64().unwrap(), 250.0, 0.1, "energy as power");

    let server = Server::start(&mut work.rprof(&["view", "a.rprof", "--listen", "0"]));
    server.stream().unwrap().until(|stream, message| {
        matches!(message, Message::Properties { properties, .. } if properties.iter().any(|it| {
            stream.names.get(&it.name).is_some_and(|name| name == "clock (MHz)") && it.value == 1980.0
        }))
    });
}

#[test]
fn what_is_not_supported_is_absent_and_mentioned_once() {
    let work = with_nvml();
    let fails = "Power/0=3 Power/1=3 Temperature/0=4 Energy/0=13 Handle/2=4 Memory/1=999@0-900 ClockInfo/1=10@0-900";
    let settings = format!("DOUBLE_GPUS=3 DOUBLE_FAILS='{fails}'");
    let (said, counters) = record(&work, &settings, "--gpu-interval 20ms -- sleep 1.1");
    for name in ["power", "temperature", "energy", "PCIe sent"] {
        assert_eq!(counters.counter("GPU 0", name), None);
    }
    counters.assert_levels("GPU 1", &[("memory used", 5.0 * GIB, "B"), ("clock", 1980.0, "MHz")]);
    let once = [
        "GPU 0 gives no power, energy: not supported",
        "GPU 0 gives no temperature: no permission",
        "no counters of GPU 2: the current user does not have permission",
    ];
    assert_eq!(once.map(|it| said.matches(it).count()), [1; 3], "{said}");
    assert!(work.shell("$RPROF report a.rprof").stdout.contains("readings of counters failed"));
}

#[test]
fn a_reading_that_holds_the_drivers_lock_is_rare_and_has_no_gap() {
    let work = with_nvml();
    record(&work, "DOUBLE_COST=10", "-- sleep 3.2");
    assert!((3..=5).contains(&work.read("costly_readings").len()));
    let between = work.report("a.rprof --view counters --from 0.9 --to 1.1");
    between.assert_levels("GPU 0", &[("throttled/power cap", 100.0, "%"), ("power", 250.0, "W")]);

    work.write("costly_readings", "");
    record(&work, "DOUBLE_COST=10", "--gpu-interval 100ms -- sleep 1");
    assert!(work.read("costly_readings").len() >= 8);
}

#[test]
fn a_driver_that_is_absent_or_refuses_is_no_error() {
    let work = with_nvml();
    for (status, cause) in
        [(9, "driver is not loaded"), (12, "library"), (17, "operating system"), (18, "mismatch")]
    {
        let (said, counters) =
            record(&work, &format!("DOUBLE_FAILS=Init/0={status}"), "-- sleep 0.05");
        let line = said.lines().find(|it| it.contains("no counters of NVIDIA GPUs"));
        assert!(line.is_some_and(|it| it.to_lowercase().contains(cause)), "{said}");
        assert_eq!(counters.counter("GPU", "power"), None);
    }
    for (settings, options) in [("LD_LIBRARY_PATH=", "-- sleep 0.2"), ("", "--no-gpu -- sleep 0.2")]
    {
        let (said, counters) = record(&work, settings, options);
        assert!(!said.contains("GPU") && counters.counter("GPU", "power").is_none(), "{said}");
    }
    let refused = work
        .shell("! $RPROF report a.rprof --gpu-idle && ! $RPROF report a.rprof --weight gpu")
        .stderr;
    assert!(refused.contains("has none") && refused.contains("record with --cuda"), "{refused}");
}

#[test]
fn a_lost_gpu_leaves_a_gap_and_the_others_go_on() {
    let work = with_nvml();
    let settings = "DOUBLE_GPUS=3 DOUBLE_FAILS='Get/0=15@300-900 Get/1=16@300-9000'";
    let (said, _) = record(&work, settings, "--gpu-interval 20ms -- sleep 1.2");
    assert_eq!(said.matches("have a gap").count(), 2, "{said}");
    let have_power = |range: &str| {
        let counters = work.report(&format!("a.rprof --view counters {range}"));
        ["GPU 0", "GPU 1", "GPU 2"].map(|it| counters.counter(it, "power").is_some())
    };
    assert_eq!(have_power("--from 0.45 --to 0.7"), [false, false, true]);
    assert_eq!(have_power("--from 1"), [true, false, true]);
}

#[test]
fn a_stuck_driver_delays_neither_the_samples_nor_the_end() {
    let work = with_nvml();
    work.compile("chain", &[]);
    for fails in ["Init/0=-1", "Power/0=-1@100-9000"] {
        let script = format!(
            "LD_LIBRARY_PATH=. DOUBLE_FAILS={fails} $RPROF record -o out.folded -- ./chain 500"
        );
        let run = work.shell(&script);
        let cpu_seconds = run.seconds("cpu_ns");
        work.recorded(run, cpu_seconds).checked();
    }
}

#[test]
fn utilisation_says_coarsely_what_ran_while_the_gpu_was_idle() {
    let work = with_nvml();
    work.compile_with_library("gpu_phases.c", "gpu_phases", "librprof_marks.a");
    work.write("gpu_busy", "90");
    record(&work, "", "--off-cpu --gpu-interval 5ms -- ./gpu_phases");

    let idle = work.report("a.rprof --gpu-idle --weight wall");
    assert_near(idle.row("load_data").seconds("total_cpu_ns"), 0.3, 0.1, "CPU time while idle");
    assert_near(idle.row("await_disk").seconds("sleep_ns"), 0.2, 0.1, "sleep while idle");
    work.shell("$RPROF export a.rprof --gpu-idle -o idle.folded idle.rprof idle.svg");
    Folded::read(&work.path("idle.folded")).assert_share(0.93, |it| it.has("load_data"));
    assert_eq!(work.report("idle.rprof --view summary").rows[0].0["gpu_idle"], "coarse");
    assert!(work.read("idle.svg").contains("coarse"));

    let marks = work.report("a.rprof --view marks");
    let (feeding, starved) = (marks.row("feeding"), marks.row("starved"));
    assert!(
        feeding.number("gpu_percent") > 84.0 && starved.number("gpu_percent") < 6.0,
        "{}",
        feeding.0
    );
    assert_near(
        starved.number("gpu_joules"),
        250.0 * starved.seconds("total_wall_ns"),
        0.02,
        "energy",
    );
}
