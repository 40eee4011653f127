//! The release's flags and exit codes.

use super::{sections, with_recordings};
use crate::support::{Finished, Workspace};

#[test]
fn every_flag_and_value_is_accepted() {
    let work = Workspace::new();
    // rprof parses what comes before `--help`, and then runs nothing.
    let accepts = |command: &str, flag: &str| {
        work.rprof(&[command, flag, "--help"]).output().unwrap().status.success()
    };
    for wrong in ["--no-such-flag", "-Z", "--view=no-such-view", "--json=1", "--top"] {
        assert!(!accepts("report", wrong), "{wrong} passes, so this test cannot fail");
    }
    let mut refused = Vec::new();
    for (commands, flags) in sections(include_str!("flags.txt")) {
        for command in commands.split(' ') {
            let flags = flags.split_whitespace().filter(|flag| !accepts(command, flag));
            refused.extend(flags.map(|flag| format!("{command} {flag}")));
        }
    }
    assert_eq!(refused, [""; 0]);
}

#[test]
fn exit_codes_keep_their_meanings() {
    let work = with_recordings();
    work.write("junk", [0, 159, 146, 150]);
    for (code, arguments) in [
        (0, "--version"),
        (0, "-V"),
        (0, "help report"),
        (0, "report cpu.rprof"),
        (0, "report - < cpu.rprof"),
        (0, "report cpu.rprof --thread absent"),
        (0, "export cpu.rprof -o a.svg a.html a.folded a.rprof a.pb.gz a.trace.json a.rbin"),
        (0, "diff off-cpu.rprof cpu.rprof"),
        (0, "diff off-cpu.rprof cpu.rprof --fail-above 60"),
        (1, "report absent.rprof"),
        (1, "report junk"),
        (1, "report cpu.rprof --function absent"),
        (1, "export cpu.rprof -o absent/a.svg"),
        (1, "diff cpu.rprof cpu.rprof --thread absent --fail-above 5"),
        (1, "record -o b.rprof --count absent -- true"),
        (2, "no-such-command"),
        (2, "report"),
        (2, "report cpu.rprof --json --csv"),
        (2, "record"),
        (3, "diff off-cpu.rprof cpu.rprof --fail-above 50"),
        (7, "record -o b.rprof -- sh -c 'exit 7'"),
        (126, "record -o b.rprof -- ./junk"),
        (127, "record -o b.rprof -- ./absent"),
        (137, "record -o b.rprof -- sh -c 'kill -9 $$'"),
    ] {
        let run = Finished::run(&mut work.script(&format!("$RPROF {arguments}")));
        assert_eq!(run.code, Some(code), "{arguments}: {}", run.stderr);
    }
}
