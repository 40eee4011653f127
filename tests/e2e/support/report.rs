use serde_json::Value;

use super::{Workspace, tool};

/// What `rprof report --json` printed.
pub struct Report {
    pub rows: Vec<Row>,
    pub stderr: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Row(pub Value);

impl Workspace {
    /// `arguments` go through the shell.
    #[track_caller]
    pub fn report(&self, arguments: &str) -> Report {
        let run = self.shell(&format!("$RPROF report --json {arguments}"));
        let json: Value = serde_json::from_str(&run.stdout).unwrap();
        let rows = json["rows"].as_array().unwrap().iter().cloned().map(Row).collect();
        Report { rows, stderr: run.stderr }
    }

    /// The `cum` column of `go tool pprof -top`.
    pub fn pprof_total(&self, arguments: &str, function: &str) -> f64 {
        let go = tool("RPROF_TEST_GO");
        let top = self
            .shell(&format!("CGO_ENABLED=0 '{go}' tool pprof -top -nodefraction=0 {arguments}"))
            .stdout;
        let mut rows = top.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
        let row = rows.find(|row| row.get(5) == Some(&function)).unwrap_or_else(|| panic!("{top}"));
        row[3].trim_end_matches(['n', 's', 'B']).parse().unwrap()
    }
}

impl Report {
    #[track_caller]
    pub fn row(&self, name: &str) -> &Row {
        let found = self.rows.iter().find(|row| row.0["name"] == name);
        found.unwrap_or_else(|| panic!("no {name} in {:?}", self.names()))
    }

    /// Of `--view counters`. `group` is the start of its group's name.
    pub fn counter(&self, group: &str, name: &str) -> Option<&Row> {
        let is_in_group = |row: &Row| row.0["group"].as_str().unwrap().starts_with(group);
        self.rows.iter().find(|row| row.0["name"] == name && is_in_group(row))
    }

    /// Each gauge read this value, in this unit, throughout.
    #[track_caller]
    pub fn assert_levels(&self, group: &str, levels: &[(&str, f64, &str)]) {
        for &(name, value, unit) in levels {
            let row = self
                .counter(group, name)
                .unwrap_or_else(|| panic!("no {name} in {:?}", self.names()));
            let read = (row.number("min"), row.number("max"), row.0["unit"].as_str());
            assert_eq!(read, (value, value, Some(unit)), "{name}");
        }
    }

    pub fn names(&self) -> Vec<&str> {
        self.rows.iter().filter_map(|row| row.0["name"].as_str()).collect()
    }

    pub fn sum(&self, key: &str) -> f64 {
        self.rows.iter().map(|row| row.number(key)).sum()
    }
}

impl Row {
    #[track_caller]
    pub fn number(&self, key: &str) -> f64 {
        self.0[key].as_f64().unwrap_or_else(|| panic!("no {key} in {}", self.0))
    }

    #[track_caller]
    pub fn seconds(&self, key: &str) -> f64 {
        self.number(key) / 1e9
    }
}
