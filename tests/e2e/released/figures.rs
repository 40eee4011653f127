//! The release's recordings give the figures that it reported of them.

use serde_json::Value;

use super::{sections, with_recordings};
use crate::support::Folded;

/// Fractions may differ in their last digits, and a whole number may be written as one.
fn is_same(actual: &Value, expected: &Value) -> bool {
    match (actual.as_f64(), expected.as_f64()) {
        (Some(actual), Some(expected)) => (actual - expected).abs() <= 1e-12 * expected.abs(),
        _ => actual == expected,
    }
}

fn check(recording: &str) {
    let (work, mut all) = (with_recordings(), sections(include_str!("figures.txt")));
    all.retain(|(arguments, _)| arguments.split(' ').next() == Some(recording));
    assert!(!all.is_empty());
    let mut faults = String::new();
    for (arguments, lines) in all {
        let rows = work.report(arguments).rows;
        for line in lines.lines() {
            if let Some(count) = line.strip_suffix(" rows") {
                assert_eq!(rows.len().to_string(), count, "the rows of {arguments}");
                continue;
            }
            let expected: serde_json::Map<_, _> = serde_json::from_str(line).unwrap();
            let differences = |row: &Value| {
                let differs = |(key, value): &(&String, &Value)| {
                    !row.get(key).is_some_and(|it| is_same(it, value))
                };
                expected.iter().filter(differs).count()
            };
            let nearest = rows.iter().map(|row| &row.0).min_by_key(|row| differences(row));
            let nearest = nearest.unwrap_or(&Value::Null);
            if differences(nearest) > 0 {
                faults += &format!("\n{arguments}\n  released: {line}\n  nearest:  {nearest}");
            }
        }
    }
    assert!(faults.is_empty(), "{faults}");
}

#[test]
fn cpu() {
    check("cpu.rprof");
}

#[test]
fn off_cpu() {
    check("off-cpu.rprof");
}

#[test]
fn marks() {
    check("marks.rprof");
}

#[test]
fn probes() {
    check("probes.rprof");
}

#[test]
fn python() {
    check("python.rprof");
}

#[test]
fn cuda() {
    check("cuda.rprof");
}

#[test]
fn an_agents_folder() {
    check("folder");
}

/// No view lists links, so they are counted as the arrows of a trace.
#[test]
fn links() {
    let work = with_recordings();
    work.shell("$RPROF export marks.rprof -o a.trace.json");
    let trace: Value = serde_json::from_str(&work.read("a.trace.json")).unwrap();
    let ids = |phase: &str| {
        let events = trace["traceEvents"].as_array().unwrap().iter();
        Vec::from_iter(events.filter(|it| it["ph"] == phase).map(|it| it["id"].to_string()))
    };
    let (starts, ends) = (ids("s"), ids("t"));
    assert_eq!([starts.len(), ends.len()], [50, 50]);
    assert!(ends.iter().all(|id| starts.contains(id)));
}

#[test]
fn folded_stacks_keep_their_suffixes_and_units() {
    let work = with_recordings();
    let folded = |arguments: &str| {
        work.shell(&format!("$RPROF export {arguments} -o a.folded"));
        Folded::read(&work.path("a.folded"))
    };
    let cpu = folded("cpu.rprof");
    assert_eq!(cpu.count(|it| it.frames[0] == "split"), 499);
    assert_eq!(cpu.count(|it| it.has_chain(&["sixty", "take_[i]"])), 292);
    assert_eq!(cpu.count(|it| it.has("handle_softirqs_[k]")), 2);
    assert_eq!(folded("python.rprof").count(|it| it.has("through_c_[j]")), 305);
    // In microseconds, each line rounded.
    assert!(folded("off-cpu.rprof --weight off-cpu").total().abs_diff(1_174_877) < 10);
}
