//! Node's `.cpuprofile` and speedscope's JSON.

use serde_json::{Value, json};

use crate::support::{Workspace, assert_near};

#[test]
fn nodes_profile_has_its_functions_files_and_times() {
    let work = Workspace::new();
    work.write(
        "my shop.js",
        "function spin(ms) { for (const end = Date.now() + ms; Date.now() < end; ); }
         function heavy() { spin(450); }
         function light() { spin(150); }
         heavy(); setTimeout(() => light(), 300);",
    );
    work.shell(&format!(
        "{} --no-opt --no-maglev --cpu-prof --cpu-prof-name a.cpuprofile 'my shop.js'",
        crate::node::program("24")
    ));
    let report = work.report("a.cpuprofile");
    assert_near(report.row("heavy").seconds("total_cpu_ns"), 0.45, 0.1, "heavy");
    assert_near(report.row("<anonymous my shop.js:4>").seconds("total_cpu_ns"), 0.15, 0.1, "light");
    assert!(report.row("light").0["module"].as_str().unwrap().ends_with("my shop.js"));
    assert!(!report.names().iter().any(|it| ["(root)", "(idle)"].contains(it)));

    let file: Value = serde_json::from_str(&work.read("a.cpuprofile")).unwrap();
    let idle = file["nodes"]
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["callFrame"]["functionName"] == "(idle)");
    let busy = file["samples"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| idle.is_none_or(|idle| idle["id"] != **it));
    assert_eq!(report.sum("self_samples"), busy.count() as f64);
}

fn speedscope() -> Value {
    let event = |kind: &str, frame: u32, at: f64| json!({"type": kind, "frame": frame, "at": at});
    json!({
        "shared": {"frames": [{"name": "main", "file": "a.py", "line": 3}, {"name": "parse"}, {"name": "é;<b>"}]},
        "profiles": [
            {"type": "sampled", "name": "first", "unit": "seconds", "samples": [[0, 1], [0], [0, 1]], "weights": [0.25, 1, 0.5]},
            {"type": "evented", "name": "second", "unit": "milliseconds", "startValue": 0, "endValue": 90,
             "events": [event("O", 0, 10.0), event("O", 2, 20.0), event("C", 2, 50.5), event("C", 0, 60.0), event("O", 1, 80.0)]},
        ],
    })
}

#[test]
fn speedscopes_two_kinds_of_profile_are_threads_however_the_text_was_saved() {
    let (work, text) = (Workspace::new(), format!("\u{feff}\r\n{:#}", speedscope()));
    work.write("plain.json", speedscope().to_string());
    work.write("marked.json", &text);
    work.write("wide.json", Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes)));
    work.shell("gzip -k plain.json");
    for file in ["plain.json", "marked.json", "wide.json", "plain.json.gz"] {
        let report = work.report(file);
        let own = ["main", "parse", "é;<b>"].map(|it| report.row(it).number("self_value") / 1e6);
        assert_eq!(own, [1019.5, 760.0, 30.5], "{file}");
        assert_eq!(work.report(&format!("{file} --view threads")).names(), ["first", "second"]);
    }
}

#[test]
fn json_that_is_wrong_is_refused_with_its_cause() {
    let work = Workspace::new();
    let changed = |pointer: &str, value: Value| {
        let mut file = speedscope();
        *file.pointer_mut(pointer).unwrap() = value;
        file.to_string()
    };
    let node = |id: u32, child: u32| json!({"id": id, "children": [child], "callFrame": {"functionName": "f"}});
    let of_v8 = |sample: u32| json!({"nodes": [node(1, 2), node(2, 1)], "samples": [sample], "timeDeltas": [1], "startTime": 0});
    for (text, cause) in [
        (changed("/profiles/0/samples/0/1", json!(7)), "there is no frame 7"),
        (changed("/profiles/0/weights", json!([1])), "`weights` is missing, or"),
        (changed("/profiles/0/unit", json!("bytes")), "different units"),
        (
            changed("/profiles/1/events/2/frame", json!(1)),
            "event 2 closes a frame that is not open",
        ),
        (changed("/profiles", json!([])), "holds no stacks"),
        (of_v8(1).to_string(), "among its own callers"),
        (of_v8(3).to_string(), "there is no node 3"),
        (speedscope().to_string()[..99].into(), "line 1 column 99"),
        (json!({"traceEvents": []}).to_string(), "JSON of another kind"),
    ] {
        work.write("a.json", text);
        let said = work.shell("! $RPROF report a.json").stderr;
        assert!(said.contains(cause), "{said}");
    }
}
