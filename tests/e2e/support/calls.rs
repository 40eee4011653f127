use std::collections::BTreeMap;

use super::report::Report;
use super::{Finished, Workspace, program_source};

/// A program that was run under probes, and what `--view probes` says of it.
pub struct Probed {
    pub run: Finished,
    pub probes: Report,
}

/// A program that `cargo xtask test` installs.
pub fn tool(variable: &str) -> String {
    std::env::var(variable)
        .unwrap_or_else(|_| panic!("{variable} is not set: use `cargo xtask test`"))
}

impl Workspace {
    pub fn compile_rust(&self, name: &str, flags: &[&str]) {
        let mut rustc = self.command(&[&tool("RPROF_TEST_RUSTC"), "--edition=2024", "-O"]);
        Finished::run(rustc.args(flags).arg(program_source(&format!("{name}.rs")))).succeeded();
    }

    /// Records into `a.rprof`, and checks that the program's output and status are as without.
    #[track_caller]
    pub fn probe(&self, options: &[&str], command: &[&str]) -> Probed {
        let alone = Finished::run(&mut self.command(command));
        let run = Finished::run(
            self.rprof(&["record", "-o", "a.rprof"]).args(options).arg("--").args(command),
        );
        assert_eq!((&run.stdout, run.code), (&alone.stdout, alone.code), "{}", run.stderr);
        Probed { run, probes: self.report("a.rprof --view probes") }
    }
}

impl Probed {
    /// Against the lines `calls NAME N` that the program printed.
    #[track_caller]
    pub fn assert_exact(&self) {
        let lines =
            self.run.stdout.lines().filter_map(|it| it.strip_prefix("calls ")?.rsplit_once(' '));
        let truth =
            BTreeMap::from_iter(lines.map(|(name, calls)| (name, calls.parse::<f64>().unwrap())));
        let counted = truth.keys().map(|&name| (name, self.probes.row(name).number("calls")));
        assert!(!truth.is_empty());
        assert_eq!(BTreeMap::from_iter(counted), truth);
    }

    /// How many calls were unwound, and how many have no whole span.
    #[track_caller]
    pub fn endings(&self, name: &str) -> [f64; 2] {
        ["unwound", "untimed"].map(|key| self.probes.row(name).number(key))
    }
}
