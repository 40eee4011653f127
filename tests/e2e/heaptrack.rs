//! `--heap` on real programs, against heaptrack, which records every call.

use std::collections::{BTreeMap, BTreeSet};

use crate::support::{Workspace, program_source};

/// heaptrack keeps no more frames, so such a stack's bytes are missing from its outer functions.
const DEEPEST: usize = 62;
const IN_CUT_STACKS: &str = "[cut]";

/// The bytes that were allocated below each function, from heaptrack's own file.
fn by_heaptrack(text: &str) -> BTreeMap<&str, f64> {
    // Each table counts from 1, but for that of the kinds of block.
    let (mut strings, mut places, mut traces) = (vec![""], vec![0], vec![(0, 0)]);
    let mut blocks: Vec<(usize, usize, usize)> = Vec::new();
    for (kind, rest) in text.lines().filter_map(|it| it.split_once(' ')) {
        let field =
            |at| rest.split(' ').nth(at).map_or(0, |it| usize::from_str_radix(it, 16).unwrap());
        match kind {
            "s" => strings.push(rest.split_once(' ').unwrap().1),
            // Inlined functions follow the one that they are in.
            "i" => places.push(field(2)),
            "t" => traces.push((field(0), field(1))),
            "a" => blocks.push((field(0), field(1), 0)),
            "+" => blocks[field(0)].2 += 1,
            _ => {}
        }
    }
    let mut sums = BTreeMap::new();
    for (size, trace, count) in blocks {
        let stack =
            std::iter::successors(Some(trace), |&it| Some(traces[it].1)).take_while(|&it| it != 0);
        let cut = (stack.clone().count() >= DEEPEST).then_some(IN_CUT_STACKS);
        for name in BTreeSet::from_iter(stack.map(|it| strings[places[traces[it].0]]).chain(cut)) {
            *sums.entry(name).or_default() += (size * count) as f64;
        }
    }
    sums
}

fn compare(work: &Workspace, command: &str) {
    // A first run may fill caches. heaptrack's own script would wait for its window.
    let preload = "DUMP_HEAPTRACK_OUTPUT=raw LD_PRELOAD=/usr/lib/heaptrack/libheaptrack_preload.so";
    let interpret = "/usr/lib/heaptrack/libexec/heaptrack_interpret < raw > exact; rm raw";
    work.shell(&format!("{command}; PYTHONHASHSEED=0 {preload} {command}; {interpret}"));
    let text = work.read("exact");
    let exact = by_heaptrack(&text);
    for interval in [524_288.0, 1.0] {
        work.shell(&format!("PYTHONHASHSEED=0 $RPROF record --heap --heap-interval {interval} -o a.rprof -- {command}"));
        let report = work.report("a.rprof --weight alloc --no-inlines");
        let (mut sites, mut worst) = (0, 0.0_f64);
        for (&name, &truth) in exact.iter().filter(|it| *it.1 > 50e6) {
            let [row] = Vec::from_iter(report.rows.iter().filter(|it| it.0["name"] == name))[..]
            else {
                continue;
            };
            // Two runs of these programs differ a little, as their addresses do.
            let error = f64::max((truth * (interval - 1.0)).sqrt(), truth / 4000.0);
            let (own, most) =
                (row.number("alloc_bytes"), truth + exact.get(IN_CUT_STACKS).unwrap_or(&0.0));
            let errors = (own - own.clamp(truth, most)).abs() / error;
            assert!(errors <= 4.0, "{name}: {}, not {truth}", row.number("alloc_bytes"));
            (sites, worst) = (sites + 1, worst.max(errors));
        }
        println!("{command}: {sites} sites at {interval}, the worst off by {worst:.3} errors");
        assert!(sites >= 3, "{command}: {sites}");
    }
}

#[test]
fn sqlite_a_compiler_and_numpy_agree_with_it_at_every_large_site() {
    let work = Workspace::new();
    let [sql, script, source] = ["heap.sql", "heap_arrays.py", "heap_compiled.cpp"]
        .map(|it| program_source(it).display().to_string());
    compare(&work, &format!("sqlite3 :memory: '.read {sql}'"));
    compare(&work, &format!("/usr/bin/python3 '{script}'"));
    let compiler =
        work.shell(&format!("g++ -E '{source}' -o a.ii; g++ -print-prog-name=cc1plus")).stdout;
    compare(&work, &format!("{} -quiet -O2 -fpreprocessed a.ii -o a.s", compiler.trim()));
}
