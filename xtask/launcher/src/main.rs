//! What `cargo xtask` starts. It has no dependencies, so `cargo xtask run` need not wait for those of
//! the other tasks to be built.

use std::env;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

fn main() -> ExitCode {
    let arguments = Vec::from_iter(env::args_os().skip(1));
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    // These describe this program. ring's build script watches them, and would have rprof built again.
    for (name, _) in env::vars_os() {
        let starts = |start: &str| name.as_encoded_bytes().starts_with(start.as_bytes());
        if starts("CARGO_PKG_") || starts("CARGO_MANIFEST_") {
            cargo.env_remove(name);
        }
    }
    cargo.args(["run", "--locked", "--package"]);
    match arguments.split_first() {
        Some((task, given)) if task == "run" => {
            let usual = ["-a", "-d", "5"].map(OsString::from);
            cargo.args(["rprof", "--release", "--", "record", "--sudo"]);
            cargo.args(if given.is_empty() { &usual } else { given })
        }
        _ => cargo.args(["xtask", "--"]).args(arguments),
    };
    eprintln!("xtask: cannot start cargo: {}", cargo.exec());
    ExitCode::FAILURE
}
