//! What a run of the suite leaves out, and why.
//!
//! A test fails if its tool is missing, so that it can never pass without having run. The tests
//! that this machine cannot run are therefore skipped here, by name, and listed at the end.

use std::fmt;

use anyhow::{Result, ensure};

/// Checks that run or are left out together. A test's name may be the start of several.
#[derive(Clone, Copy)]
pub struct Checks {
    end_to_end: &'static [&'static str],
    unit: &'static [&'static str],
    /// What xtask does itself, in words.
    steps: &'static [&'static str],
}

const NONE: Checks = Checks { end_to_end: &[], unit: &[], steps: &[] };

pub const NEED_CONDA_PYTHONS: Checks =
    Checks { end_to_end: &["python::oldest_and_newest"], ..NONE };
pub const NEED_CURRENT_GO: Checks = Checks { end_to_end: &["go::current::"], ..NONE };
pub const NEED_NEW_NODE: Checks = Checks {
    end_to_end: &["browser::", "other_readers::speedscope_reads_the_folded_stacks_and_the_trace"],
    steps: &["prettier, eslint and tsc"],
    ..NONE
};
pub const NEED_RUST_SOURCES: Checks = Checks {
    unit: &["ebpf::tests::the_committed_objects_are_not_stale"],
    steps: &["clippy on profiler-ebpf"],
    ..NONE
};
pub const NEED_SHARED_FILES: Checks = Checks {
    end_to_end: &["imports::counts_the_public_perf_script_files_if_they_are_here"],
    unit: &["remoterys_own_files_decode_to_their_known_values_if_they_are_here"],
    steps: &["a second checker's reading of Remotery's format"],
};
pub const OTHER_PYTHONS: Checks = Checks { end_to_end: &["python::other_versions::"], ..NONE };
pub const NEED_CONDA_NODES: Checks = Checks {
    end_to_end: &[
        "node::",
        "generated_code::an_older_node",
        "jitdump::an_older_node",
        "json_profiles::nodes_",
    ],
    ..NONE
};
pub const OTHER_RUNTIMES: Checks = Checks {
    end_to_end: &[
        "java::other_versions::",
        "node::other_versions::",
        "scripts::other_versions::",
        "jitdump::other_runtimes::",
    ],
    unit: &["resolve::tests::scribbled::"],
    ..NONE
};
pub const CARGO_INSTALL: Checks =
    Checks { end_to_end: &["installing::what_cargo_installed_from_git_records"], ..NONE };
/// These take long, for large inputs or for more of the programs and readers that other tests have.
pub const SLOW_BREADTH: Checks = Checks {
    end_to_end: &[
        "heaptrack::",
        "manual::",
        "diff::recordings_of_different_lengths_are_compared_by_the_second",
        "imports::depth_100_000_overflows_no_call_stack",
        "imports::memory_follows_distinct_stacks_and_what_cannot_fit_is_refused_in_a_line",
        "imports::reads_the_real_perfs_output_with_and_without_call_chains",
        "measures::gos_heap_is_read_in_bytes_and_its_sampling_is_noise",
        "other_readers::speedscope_reads_the_folded_stacks_and_the_trace",
        "real_programs::unwinds_debians_python3",
        "real_programs::unwinds_the_assembly_in_debians_openssl",
        "unwinding::unwinds_an_lld_build",
        "unwinding::unwinds_and_names_the_plt_of_each_linker",
    ],
    steps: &["most of the cases of cargo xtask vm", "cargo xtask vm --debian-11"],
    ..NONE
};
pub const FIREFOX: Checks = Checks { end_to_end: &["browser::firefox::"], ..NONE };
pub const ARM64: Checks = Checks { steps: &["cargo xtask vm --arm64"], ..NONE };

const EVERY: [Checks; 12] = [
    NEED_CONDA_PYTHONS,
    NEED_CURRENT_GO,
    NEED_NEW_NODE,
    NEED_RUST_SOURCES,
    NEED_SHARED_FILES,
    OTHER_PYTHONS,
    NEED_CONDA_NODES,
    OTHER_RUNTIMES,
    CARGO_INSTALL,
    SLOW_BREADTH,
    FIREFOX,
    ARM64,
];

#[derive(Clone, PartialEq)]
pub enum Reason {
    /// With what is missing and how to get it.
    MissingTool(String),
    /// No registry has the files, so their absence is no error even in CI.
    NoSharedFiles,
    OnlyWithAll,
}

#[derive(Default)]
pub struct LeftOut(Vec<(Reason, Vec<Checks>)>);

impl LeftOut {
    pub fn add(&mut self, checks: &[Checks], reason: Reason) {
        self.0.push((reason, checks.into()));
    }

    pub fn lacks_a_tool(&self) -> bool {
        self.0.iter().any(|(reason, _)| matches!(reason, Reason::MissingTool(_)))
    }

    /// The arguments that make a test program skip these tests.
    pub fn skips(&self) -> Vec<&'static str> {
        let checks = self.0.iter().flat_map(|(_, checks)| checks);
        let tests = checks.flat_map(|it| it.end_to_end.iter().chain(it.unit));
        tests.flat_map(|name| ["--skip", name]).collect()
    }
}

impl fmt::Display for LeftOut {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if self.0.is_empty() {
            return writeln!(out, "Nothing was left out.");
        }
        for (reason, checks) in &self.0 {
            let reason = match reason {
                Reason::MissingTool(reason) => reason,
                Reason::NoSharedFiles => "../shared, which is no part of the repository, is absent",
                Reason::OnlyWithAll => "they are slow; `cargo xtask test --all` runs them",
            };
            writeln!(out, "Left out, because {reason}:")?;
            for name in checks.iter().flat_map(|it| [it.end_to_end, it.unit, it.steps]).flatten() {
                writeln!(out, "  {name}{}", if name.ends_with("::") { "*" } else { "" })?;
            }
        }
        Ok(())
    }
}

/// A machine that has every tool skips few tests, and would not otherwise notice a renamed one.
/// `listing` is what the end-to-end tests print for `--list`.
pub fn check_names(listing: &str) -> Result<()> {
    for name in EVERY.iter().flat_map(|it| it.end_to_end) {
        let is_listed = listing.lines().any(|line| line.starts_with(name));
        ensure!(is_listed, "{} names {name}, and there is no such test", file!());
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_skipped_is_named_under_its_reason() {
        let mut left_out = LeftOut::default();
        left_out.add(&[OTHER_PYTHONS, ARM64], Reason::OnlyWithAll);
        assert!(!left_out.lacks_a_tool());
        left_out.add(&[NEED_RUST_SOURCES], Reason::MissingTool("it is missing".into()));
        assert!(left_out.lacks_a_tool());

        let stale = NEED_RUST_SOURCES.unit[0];
        assert_eq!(left_out.skips(), ["--skip", "python::other_versions::", "--skip", stale]);
        let said = left_out.to_string();
        assert!(said.contains("runs them:\n  python::other_versions::*\n  cargo xtask vm"));
        assert!(said.contains(&format!("because it is missing:\n  {stale}\n  clippy")));
    }

    #[test]
    fn a_renamed_test_is_noticed() {
        let names = EVERY.iter().flat_map(|it| it.end_to_end);
        let listing = String::from_iter(names.map(|name| format!("{name}: test\n")));
        assert!(check_names(&listing).is_ok());
        assert!(check_names(&listing.replace("browser::", "viewer::")).is_err());
    }
}
