//! What the frames of Ruby, PHP and Perl add to a sample beside Python's, and how much rprof slows each.

use std::fs;
use std::process::Command;

use anyhow::Result;

use super::Bench;
use super::pauses::microseconds_a_sample;
use super::table::{Goal, Table};
use crate::shell::{Run, workspace};
use crate::tools;

const RPROF: &str = "\"$RPROF\" record -o out.rprof --";
/// Copies Debian's interpreters. Those in `native` have a version that rprof does not know, and
/// differ in nothing else.
const COPIES: &str = r#"mkdir -p known native
    copy() { cp -L "$1" known; LC_ALL=C sed "s|$2|$3|g" "$1" > "native/${1##*/}"; }
    copy /usr/bin/python3 _PyRuntime _PyRuntimX
    copy /usr/lib/x86_64-linux-gnu/libruby-3.1.so.3.1 'ruby 3.1' 'ruby 9.1'
    copy /usr/bin/php PHP/8 PHP/9
    copy /usr/bin/perl PL_version PL_versioX
    cp -L /usr/bin/ruby known; cp -L /usr/bin/ruby native; chmod +x native/*"#;
const SCRIPTS: [(&str, &str); 3] =
    [("Ruby", "ruby pauses.rb"), ("PHP", "php pauses.php"), ("Perl", "perl pauses.pl")];

pub fn run(bench: &Bench, table: &mut Table) -> Result<()> {
    tools::install_debian_packages(&["php-cli", "python3", "ruby"])?;
    for file in ["pauses.py", "pauses.rb", "pauses.php", "pauses.pl"] {
        fs::copy(workspace().join("tests/programs").join(file), bench.path(file))?;
    }
    Command::new("sh").args(["-ec", COPIES]).current_dir(&bench.scratch).run()?;
    let added_in = |script: &str| {
        let pause = |copy| {
            let profiler = format!("env PYTHONHOME=/usr LD_LIBRARY_PATH={copy} {RPROF}");
            microseconds_a_sample(bench, &profiler, &format!("{copy}/{script} gaps"))
        };
        let runs = (0..bench.runs).map(|_| Ok(pause("known")? - pause("native")?));
        runs.collect::<Result<Vec<_>>>()
    };
    let pythons = added_in("python3 pauses.py")?;
    for (language, script) in SCRIPTS {
        let measure = format!("{language}: added to a sample at 30 frames, against Python 3.11");
        table.add(&measure, "µs", &added_in(script)?, &pythons, Goal::WithinTimesPeer(1.5));

        let (mut sampled, mut alone, work) =
            (Vec::new(), Vec::new(), format!("known/{script} work"));
        for _ in 0..bench.runs {
            sampled.push(bench.microseconds(RPROF, &work, "work_ns")? / 1e3);
            alone.push(bench.microseconds("", &work, "work_ns")? / 1e3);
        }
        let measure = format!("{language}: time at 997 Hz, against no profiler");
        table.add(&measure, "ms", &sampled, &alone, Goal::WithinTimesPeer(1.03));
    }
    Ok(())
}
