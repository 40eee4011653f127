//! The keys of the release's JSON, and the order of its CSV columns.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{sections, with_recordings};
use crate::support::{Server, Workspace};

/// Each key as `a[].b`, and each text also as `a[].b=TEXT`.
fn collect_paths(value: &Value, path: &str, found: &mut BTreeSet<String>) {
    found.insert(path.trim_start_matches('.').into());
    match value {
        Value::Object(fields) => {
            fields.iter().for_each(|(key, it)| collect_paths(it, &format!("{path}.{key}"), found))
        }
        Value::Array(all) => {
            all.iter().for_each(|it| collect_paths(it, &format!("{path}[]"), found))
        }
        Value::String(text) => collect_paths(&Value::Null, &format!("{path}={text}"), found),
        _ => {}
    }
}

#[track_caller]
pub fn assert_keys(json: &Value, paths: &str, what: &str) {
    let mut found = BTreeSet::new();
    collect_paths(json, "", &mut found);
    let missing = Vec::from_iter(paths.split_whitespace().filter(|it| !found.contains(*it)));
    assert_eq!(missing, [""; 0], "these are missing from {what}");
}

pub fn printed_json(work: &Workspace, command: &str) -> Value {
    serde_json::from_str(&work.shell(&format!("$RPROF {command} --json")).stdout).unwrap()
}

#[test]
fn tables_keep_their_keys_and_begin_with_the_same_columns() {
    let work = with_recordings();
    work.compile("chain", &[]);
    for (command, columns) in sections(include_str!("columns.txt")) {
        let columns = Vec::from_iter(columns.split_whitespace());
        let csv = work.shell(&format!("$RPROF {command} --csv")).stdout;
        let heading = csv.lines().next().unwrap().split(',').take(columns.len());
        assert_eq!(Vec::from_iter(heading), columns, "{command}");

        let json = printed_json(&work, command);
        let rows = json["rows"].as_array().unwrap();
        assert!(!rows.is_empty(), "{command}");
        rows.iter().for_each(|row| assert_keys(row, &columns.join(" "), command));
    }
}

#[test]
fn diff_and_nested_rows_keep_their_keys() {
    let work = with_recordings();
    for (command, keys) in sections(include_str!("keys.txt")) {
        assert_keys(&printed_json(&work, command), keys, command);
    }
}

#[test]
fn the_servers_routes_keep_their_keys() {
    let (work, mut servers) = (with_recordings(), BTreeMap::new());
    for (heading, keys) in sections(include_str!("routes.txt")) {
        let (file, route) = heading.split_once(' ').unwrap();
        let start = || Server::start(&mut work.rprof(&["view", file, "--listen", "0"]));
        assert_keys(&servers.entry(file).or_insert_with(start).ask(route), keys, heading);
    }
    work.write("saved.rprof", servers["marks.rprof"].get("api/save?mark=request&tag=id%3D49"));
    assert_eq!(work.report("saved.rprof --view summary").sum("samples"), 41.0);
}
