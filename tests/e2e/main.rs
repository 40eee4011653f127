//! Runs the rprof binary on real programs and a real kernel. These tests need root and measure
//! shares of CPU time, so run them with `cargo xtask test`, which takes one at a time.

#![allow(clippy::unwrap_used, reason = "a panic is how a test's helper fails")]

mod agent_folder;
mod amd_counters;
mod browser;
mod containers;
mod ctl;
mod cuda;
mod debug_files;
mod diff;
mod faults;
mod first_screen;
mod generated_code;
mod go;
mod habits;
mod identity;
mod imports;
mod installing;
mod libremotery;
mod limits;
mod marks;
mod measures;
mod names;
mod nvidia_counters;
mod odd_marks;
mod off_cpu;
mod other_readers;
mod outputs;
mod perf_engine;
mod pipes;
mod probe_events;
mod probes;
mod processes;
mod pushing;
mod python;
mod real_programs;
mod recordings;
mod released;
mod remotery;
mod reports;
mod rights;
mod run_queue;
mod selections;
mod serving;
mod split_dwarf;
mod stacks;
mod stream;
mod stress;
mod support;
mod system_counters;
mod targets;
mod timing;
mod top;
mod unwinding;
mod wait_causes;
