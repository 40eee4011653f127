//! How long `annotate --asm` takes on rustc's hottest function, beside `perf annotate`.

use std::process::{Command, Stdio};

use anyhow::{Context, Result};

use super::Bench;
use super::measure::Measured;
use super::table::{Goal, Table};
use crate::shell::{Run, cargo, workspace};

pub fn run(bench: &Bench, table: &mut Table) -> Result<()> {
    let command = |script: &str| {
        let mut command = Command::new("sh");
        command.args(["-ec", script]).env("RPROF", &bench.rprof).current_dir(&bench.scratch);
        command
    };
    let both = "perf record -q -N -F 997 -o perf.data $RPROF record -o rustc.rprof -- \
        \"$CARGO\" check -q --offline --locked --manifest-path \"$ROOT/Cargo.toml\" -p rprof-remotery";
    let mut record = command(both);
    record.env("CARGO", cargo().get_program()).env("ROOT", workspace());
    record
        .env("CARGO_TARGET_DIR", bench.path("checked"))
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .run()?;

    // perf knows a function only by its mangled name.
    let report =
        command("perf report -i perf.data --no-demangle --sort dso,symbol --stdio -q").read()?;
    let hottest = report.lines().filter(|it| it.contains("librustc_driver"));
    let symbol = hottest.flat_map(str::split_whitespace).find(|it| it.starts_with("_R"));
    let symbol = symbol.context("perf has no function of rustc's")?;
    let name = format!("{:#}", rustc_demangle::demangle(symbol));
    println!("Annotating {name}");

    let scripts = [
        "exec $RPROF annotate rustc.rprof --asm --all --function \"$NAME\"",
        "exec perf annotate -i perf.data --stdio --no-demangle --symbol \"$SYMBOL\"",
    ];
    let [mut own, mut peer] = [Vec::new(), Vec::new()];
    for _ in 0..bench.runs {
        for (times, script) in [&mut own, &mut peer].into_iter().zip(scripts) {
            let mut annotate = command(script);
            annotate.env("NAME", &name).env("SYMBOL", symbol).stdout(Stdio::null());
            times.push(Measured::start(&mut annotate)?.finish()?.wall_seconds);
        }
    }
    table.add("`annotate --asm` on a function of rustc's", "s", &own, &[], Goal::AtMost(1.0));
    table.add("The same, beside `perf annotate`", "s", &own, &peer, Goal::WithinTimesPeer(1.0));
    Ok(())
}
