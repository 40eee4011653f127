//! Go programs, by their runtime's own tables.

use crate::support::{Finished, Folded, Stack, Workspace, repository, tool};

fn build(flags: &str) -> Workspace {
    let (work, go, programs) =
        (Workspace::new(), tool("RPROF_TEST_GO"), repository("tests/programs"));
    work.shell(&format!(
        "cp '{}'/mixed*go* .; echo 'module mixed' > go.mod; CC=gcc CGO_ENABLED=1 '{go}' build {flags} .",
        programs.display()
    ));
    work
}

fn record(work: &Workspace, action: &str) -> Folded {
    let options = ["record", "-o", "out.folded", "-o", "a.rprof", "--", "./mixed", "600", action];
    work.recorded(Finished::run(&mut work.rprof(&options)), 0.0).folded
}

/// The collector and the scheduler run on stacks of their own.
fn has_root(stack: &Stack) -> bool {
    let roots = ["runtime.goexit", "runtime.mcall", "runtime.morestack", "runtime.mstart"];
    roots.contains(&&*stack.frames[1]) || stack.is_whole()
}

fn is_from_main(stack: &Stack) -> bool {
    stack.frames[1..]
        .starts_with(&["runtime.goexit", "runtime.main", "main.main"].map(String::from))
}

#[test]
fn a_stripped_program_has_names_lines_and_inlining() {
    let work = build("-ldflags='-s -w'");
    record(&work, "go")
        .assert_share(0.95, |it| is_from_main(it) && it.has_chain(&["main.main", "main.burn"]));
    let line = &work.report("a.rprof --view lines").rows[0];
    assert_eq!((line.0["name"].as_str(), line.number("line")), (Some("main.inlined"), 19.0));
    assert!(line.0["file"].as_str().unwrap().ends_with("/mixed.go"));
}

/// In Debian's Go 1.19 a stack ends at `systemstack`, and is truncated at `asmcgocall`.
mod current {
    use super::*;

    #[test]
    fn the_collectors_stacks_have_roots() {
        record(&build("-ldflags='-s -w'"), "gc").assert_share(0.95, has_root);
    }

    #[test]
    fn stacks_cross_into_c_and_back() {
        let work = build("");
        for (action, chain) in [
            ("c", ["main.inC", "runtime.asmcgocall", "c_burn"]),
            ("callback", ["main.throughC", "c_middle", "main.burn"]),
        ] {
            let folded = record(&work, action);
            folded.assert_share(0.95, has_root);
            folded.assert_share(0.85, |it| {
                let places = chain.map(|name| it.frames.iter().position(|it| it == name));
                is_from_main(it) && places[0].is_some() && places.is_sorted()
            });
        }
    }
}
