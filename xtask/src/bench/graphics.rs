//! What a span of OpenGL or Vulkan costs the thread that draws, on Mesa's software drivers.

use std::process::{Command, Stdio};

use anyhow::{Context, Result};

use super::Bench;
use super::table::{Goal, Table};
use crate::shell::{Run, build_mark_libraries, compile_program, target_dir, workspace};
use crate::tools;

const APIS: [(&str, &str, &[&str]); 2] =
    [("OpenGL", "opengl_spans", &["-lEGL", "-lOpenGL"]), ("Vulkan", "vulkan_spans", &["-lvulkan"])];
/// Each library, its directory, and the macro that has the programs use it.
const LIBRARIES: [[&str; 3]; 2] =
    [["librprof_marks", "marks", "-DMARKS"], ["libremotery", "remotery", "-DREMOTERY"]];

pub fn run(bench: &Bench, table: &mut Table) -> Result<()> {
    tools::install_debian_packages(&tools::MESA)?;
    build_mark_libraries()?;
    for (api, program, drivers) in APIS {
        for [library, directory, choice] in LIBRARIES {
            let include = format!("-I{}", workspace().join(directory).join("include").display());
            let archive = target_dir().join(format!("release/{library}.a")).display().to_string();
            let flags = [&[choice, &include, &archive], drivers].concat();
            let program = compile_program(program, &flags, bench.scratch.path())?;
            let (mut spans, mut bare) = (Vec::new(), Vec::new());
            for _ in 0..bench.runs {
                let mut record = Command::new(&bench.rprof);
                record.args(["record", "-F", "19", "-o"]).arg(bench.path("out.rprof")).arg("--");
                let printed =
                    record.arg(&program).args(["cost", "core"]).stderr(Stdio::null()).read()?;
                let nanos = |name: &str| {
                    let number =
                        printed.lines().find_map(|it| it.strip_prefix(name)?.trim().parse().ok());
                    number.with_context(|| format!("no `{name}` in {printed}"))
                };
                spans.push(nanos("span")?);
                bare.push(nanos("bare")?);
            }
            let measure = format!("{api} span through {library}, against the bare queries");
            table.add(&measure, "ns", &spans, &bare, Goal::WithinTimesPeer(1.2));
        }
    }
    Ok(())
}
