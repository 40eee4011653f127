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

/// Runs the command under heaptrack's library. Its own script would wait for its window.
const HEAPTRACK: &str = "sh -c 'LD_PRELOAD=/usr/lib/heaptrack/libheaptrack_preload.so:$LD_PRELOAD \
                         DUMP_HEAPTRACK_OUTPUT=raw exec \"$@\"' -";
/// What heaptrack allocates for itself, below its own `malloc` and its like.
const OF_HEAPTRACK: &str = r"--drop '^heaptrack_|^\[libheaptrack_preload.so\+'";

/// The bytes below each function whose name is in only one row.
fn by_rprof(work: &Workspace, options: &str, command: &str, filter: &str) -> BTreeMap<String, f64> {
    work.shell(&format!("PYTHONHASHSEED=0 $RPROF record --heap {options} -o a.rprof -- {command}"));
    let rows = work.report(&format!("a.rprof --weight alloc --no-inlines {filter}")).rows;
    let mut sums = BTreeMap::new();
    for row in rows {
        let name = row.0["name"].as_str().unwrap().to_owned();
        sums.entry(name).and_modify(|it| *it = f64::NAN).or_insert(row.number("alloc_bytes"));
    }
    sums.retain(|_, it| !it.is_nan());
    sums
}

fn compare(work: &Workspace, process: &str, command: &str) {
    // A first run may fill caches. Two runs differ a little, so both profilers watch the next.
    work.shell(command);
    let filter = format!("--process {process} {OF_HEAPTRACK}");
    let all = by_rprof(work, "--heap-interval 1", &format!("{HEAPTRACK} {command}"), &filter);
    work.shell("/usr/lib/heaptrack/libexec/heaptrack_interpret < raw > exact; rm raw");
    let text = work.read("exact");
    let exact = by_heaptrack(&text);
    let sites = Vec::from_iter(exact.iter().filter(|it| *it.1 > 50e6 && all.contains_key(*it.0)));
    assert!(sites.len() >= 3, "{command}: {sites:?}");
    let sampled = [(); 3].map(|()| by_rprof(work, "", command, ""));
    for (&name, &truth) in sites {
        let excess =
            |own: f64| own - own.clamp(truth, truth + exact.get(IN_CUT_STACKS).unwrap_or(&0.0));
        assert_eq!(excess(all[name]), 0.0, "{name}: {}, not {truth}", all[name]);
        // Of so many sites one is often beyond three standard errors by chance, but not in two runs of three.
        let mut errors = sampled.each_ref().map(|it| excess(it[name]) / (truth * 524_288.0).sqrt());
        errors.sort_by(f64::total_cmp);
        assert!(errors[1].abs() <= 3.0, "{name}: {errors:?}");
    }
}

#[test]
fn sqlite_a_compiler_and_numpy_agree_with_it_at_every_large_site() {
    let work = Workspace::new();
    let [sql, script, source] = ["heap.sql", "heap_arrays.py", "heap_compiled.cpp"]
        .map(|it| program_source(it).display().to_string());
    compare(&work, "sqlite3", &format!("sqlite3 :memory: '.read {sql}'"));
    compare(&work, "python3", &format!("/usr/bin/python3 '{script}'"));
    let compiler =
        work.shell(&format!("g++ -E '{source}' -o a.ii; g++ -print-prog-name=cc1plus")).stdout;
    compare(
        &work,
        "cc1plus",
        &format!("{} -quiet -O2 -fpreprocessed a.ii -o a.s", compiler.trim()),
    );
}
