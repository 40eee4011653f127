//! What holds for any profile under any filters.

use std::collections::{BTreeMap, BTreeSet};

use clap::ValueEnum;
use proptest::prelude::*;

use super::*;
use crate::testing::{any_filters, any_profile, seeded};

/// Without any of the queries' code.
fn sum_of_events(profile: &Profile) -> Cost {
    let samples =
        profile.samples().map(|it| Cost::of([(Measure::Samples, 1), (Measure::Cpu, it.weight)]));
    let kernels = profile.spans().filter(|it| it.kind.is_on_gpu());
    let kernels = kernels.map(|it| Cost::of([(Measure::Gpu, profile.info.part_in_range(it).0)]));
    samples.chain(kernels).chain(profile.blocks().map(Cost::from)).sum()
}

fn sum_of_roots(tree: &CallTree) -> Cost {
    let totals = tree.totals();
    tree.nodes().filter(|&node| tree.parent(node).is_none()).map(|node| totals[node.index()]).sum()
}

/// `None` where the filters refuse the profile, as for a span that it does not have.
fn narrowed(profile: &Profile, options: &str) -> Option<Profile> {
    let mut profile = profile.clone();
    filters(options).apply(&mut profile).ok().map(|()| profile)
}

fn sum_of_key(rows: &[Value], key: &str) -> u64 {
    rows.iter().map(|row| row[key].as_u64().unwrap_or(0)).sum()
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn all_views_have_the_same_total((profile, options) in any_filters(true), threads: bool) {
        let Some(profile) = narrowed(&profile, &options) else { return Ok(()) };
        let (whole, mut query) = (sum_of_events(&profile), Query::new(&profile));
        prop_assert_eq!(query.summary().cost, whole);
        for &by in Group::value_variants() {
            let tree = query.grouped_tree(threads, by);
            prop_assert_eq!(tree.nodes().map(|node| tree.own(node)).sum::<Cost>(), whole);
            prop_assert_eq!((sum_of_roots(&tree), sum_of_roots(&tree.reversed())), (whole, whole));

            let rows = query.flat(by);
            prop_assert_eq!(rows.iter().map(|(_, share)| share.own).sum::<Cost>(), whole);
            prop_assert!(rows.iter().all(|(_, it)| (it.own - it.total).is_zero() && (it.total - whole).is_zero()));
        }
        let wait = whole[Measure::Wait];
        for (view, key, expected) in [
            (View::Lines, "self_cpu_ns", whole[Measure::Cpu]),
            (View::Lines, "self_wall_ns", whole.get(Measure::Wall)),
            (View::Lines, "self_runnable_ns", whole[Measure::Runnable]),
            (View::Threads, "samples", whole.samples()),
            (View::Processes, "cpu_ns", whole[Measure::Cpu]),
            (View::Waits, "wait_ns", wait),
            (View::WaitPaths, "wait_ns", wait),
            (View::Kernels, "gpu_ns", whole[Measure::Gpu]),
            (View::Summary, "wall_ns", whole.get(Measure::Wall)),
        ] {
            prop_assert_eq!(sum_of_key(&rows(&profile, &request(view)), key), expected, "{:?}", view);
        }
        let lines = export(&profile, Format::Folded, Shape { weight: Some(Measure::Samples), ..SHAPE });
        let counts = str::from_utf8(&lines).unwrap().lines().map(|it| it.rsplit(' ').next().unwrap().parse::<u64>().unwrap());
        prop_assert_eq!(counts.sum::<u64>(), whole.samples());
    }

    #[test]
    fn a_flat_row_is_the_sum_of_the_trees_paths_through_it(profile in any_profile()) {
        let mut query = Query::new(&profile);
        for &by in Group::value_variants() {
            let (tree, mut expected) = (query.code_tree(by), BTreeMap::<_, Share>::new());
            for node in tree.nodes() {
                expected.entry(tree.key(node)).or_default().own += tree.own(node);
                for key in BTreeSet::from_iter(tree.keys_up_from(node)) {
                    expected.entry(key).or_default().total += tree.own(node);
                }
            }
            prop_assert_eq!(BTreeMap::from_iter(query.flat(by)), expected, "{:?}", by);
        }
    }

    #[test]
    fn callers_and_lines_add_up_to_the_functions_flat_row((profile, options) in any_filters(true)) {
        let Some(profile) = narrowed(&profile, &options) else { return Ok(()) };
        let mut query = Query::new(&profile);
        for (id, expected) in query.flat(Group::Function) {
            // Alone, and with whatever else its last word matches.
            let label = query.unique_label(id).into_owned();
            let last_word = query.functions.name(id).rsplit("::").next().unwrap().to_owned();
            for name in [label, last_word] {
                let tree = query.callers(&name, Group::Function).unwrap().tree;
                let root = tree.find(None, id).map(|root| tree.totals()[root.index()]);
                prop_assert_eq!(root.unwrap_or_default(), expected, "{}", name);
                if query.labels.used.contains(&id) {
                    let mut sum = Share::default();
                    let lines = query.lines(Some(&name)).unwrap().rows;
                    lines.into_iter().filter(|it| it.0.function == id).for_each(|it| sum += it.1);
                    prop_assert_eq!(sum, expected, "{}", name);
                }
            }
        }
    }

    #[test]
    fn a_range_and_its_complement_add_up_to_the_whole(
        (profile, options) in any_filters(false), at: [prop::sample::Index; 2]
    ) {
        let Some(whole) = narrowed(&profile, &options).filter(|it| it.duration() > Nanos(2)) else { return Ok(()) };
        let mut moments = at.map(|it| it.index(profile.duration().0 as usize - 2) as u64 + 1);
        moments.sort();
        let [from, to] = [moments[0], moments[1] + 1];
        let ranges = [format!("--to {from}ns"), format!("--from {from}ns --to {to}ns"), format!("--from {to}ns")];
        let parts = ranges.map(|range| filtered(&profile, &format!("{options} {range}")));
        prop_assert_eq!(parts.iter().map(sum_of_events).sum::<Cost>(), sum_of_events(&whole));
        let counts = |it: &Profile| {
            let [threads, probes] = [View::Threads, View::Probes].map(|view| rows(it, &request(view)));
            let of_chunks = |count: fn(&Chunk) -> usize| it.chunks.iter().map(count).sum::<usize>() as u64;
            let counted = it.probe_hits().filter(|it| it.kind == ProbeKind::Count).map(|it| it.calls);
            [
                it.duration().0,
                it.lost(LossKind::Scheduling),
                it.info.samples_left_out,
                of_chunks(|chunk| chunk.logs.len()),
                of_chunks(|chunk| chunk.latencies.len()),
                sum_of_key(&threads, "runnable_ns"),
                sum_of_key(&probes, "probe_cost_ns"),
                counted.sum(),
            ]
        };
        let sum = parts.iter().map(counts).reduce(|a, b| std::array::from_fn(|at| a[at] + b[at]));
        prop_assert_eq!(sum, Some(counts(&whole)));
    }

    #[test]
    fn what_focus_keeps_is_what_drop_leaves_out((profile, options) in any_filters(true)) {
        prop_assume!(!options.contains("--focus"));
        let Some(whole) = narrowed(&profile, &options) else { return Ok(()) };
        let sides = ["--focus", "--drop"].map(|it| filtered(&profile, &format!("{options} {it} step|parse")));
        prop_assert_eq!(sides.iter().map(sum_of_events).sum::<Cost>(), sum_of_events(&whole));
    }

    #[test]
    fn every_link_that_is_kept_has_its_span((profile, options) in any_filters(true)) {
        let Some(profile) = narrowed(&profile, &options) else { return Ok(()) };
        for link in profile.chunks.iter().flat_map(|chunk| &chunk.links) {
            let holds = |it: &Span| (it.track, it.mark) == (link.track, link.mark) && (it.start..=it.end()).contains(&link.time);
            prop_assert!(profile.spans().any(holds));
        }
    }

    #[test]
    fn a_peek_sees_what_the_filters_leave_and_changes_nothing((mut profile, options) in any_filters(true)) {
        let before = profile.clone();
        prop_assert_eq!(filters(&options).peek(&mut profile, Profile::clone).ok(), narrowed(&before, &options));
        prop_assert_eq!(profile, before);
    }

    #[test]
    fn excerpts_absorbed_in_turn_give_the_same_views(profile in any_profile()) {
        let mut joined = Profile::new(profile.info.clone());
        profile.chunks.iter().for_each(|chunk| joined.absorb(profile.excerpt(vec![chunk.clone()], &[])));
        prop_assert_eq!(round_trips::all_views(&joined), round_trips::all_views(&profile));
        prop_assert!(joined.tracks.len() <= profile.tracks.len());
    }

    #[test]
    fn a_compacted_selection_keeps_nothing_else(profile in any_profile()) {
        let compacted = filtered(&profile, "--process app").compacted();
        prop_assert!(compacted.strings.iter().all(|(_, text)| &**text != "db"));
    }
}

/// The properties above would hold of nothing, if the filters refused or emptied most profiles.
#[test]
fn most_generated_selections_have_something_in_them() {
    use proptest::strategy::ValueTree;
    let mut runner = proptest::test_runner::TestRunner::new(seeded());
    let selections = (0..200).map(|_| any_filters(true).new_tree(&mut runner).unwrap().current());
    let kept = selections.filter(|(profile, options)| {
        narrowed(profile, options).is_some_and(|it| !sum_of_events(&it).is_zero())
    });
    assert!(kept.count() > 100);
}
