//! Every format that is both written and read gives back what it can hold.

use clap::ValueEnum;
use proptest::prelude::*;

use super::*;
use crate::query::diff::{Diff, Scale};
use crate::testing::{any_filters, any_profile, seeded};

/// Sorted, because equal rows may swap places.
fn sorted_rows(profile: &Profile, request: &Request) -> Vec<String> {
    let mut rows = Vec::from_iter(rows(profile, request).iter().map(Value::to_string));
    rows.sort();
    rows
}

pub fn all_views(profile: &Profile) -> Vec<Vec<String>> {
    let views =
        View::value_variants().iter().filter(|view| ![View::Callers, View::Callees].contains(view));
    let of_views = views.map(|&view| sorted_rows(profile, &request(view)));
    let by = |&by| sorted_rows(profile, &Request { by, threads: true, ..request(View::Tree) });
    of_views.chain(Group::value_variants().iter().map(by)).collect()
}

/// Each path of the tree with all that it cost.
fn costs_by_path(profile: &Profile, by: Group) -> BTreeMap<Vec<String>, Cost> {
    let mut query = Query::new(profile);
    let (tree, mut costs) = (query.grouped_tree(true, by), BTreeMap::<_, Cost>::new());
    for node in tree.nodes().filter(|&it| tree.has_own(it)) {
        let describe = |id| {
            let kind = query.functions.get(query.functions.as_called(id).unwrap_or(id)).kind;
            format!("{} {kind:?} {:?}", query.label(id), query.module_name(id))
        };
        *costs.entry(tree.keys_up_from(node).map(describe).collect()).or_default() +=
            tree.own(node);
    }
    costs
}

fn narrowed(mut profile: Profile, options: &str) -> Option<Profile> {
    filters(options).apply(&mut profile).ok().map(|()| profile)
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_recording_of_a_selection_has_the_selections_views((profile, options) in any_filters(true)) {
        let Some(profile) = narrowed(profile, &options) else { return Ok(()) };
        let again = read(export(&profile.clone().compacted(), Format::Recording, SHAPE));
        prop_assert_eq!(all_views(&again), all_views(&profile));
    }

    #[test]
    fn pprof_keeps_every_cost_with_its_stack_thread_marks_and_waker((profile, options) in any_filters(true)) {
        let Some(profile) = narrowed(profile, &options) else { return Ok(()) };
        let again = read(export(&profile.clone().compacted(), Format::Pprof, SHAPE));
        for by in [Group::Function, Group::Container] {
            prop_assert_eq!(costs_by_path(&again, by), costs_by_path(&profile, by));
        }
        prop_assert_eq!((again.measures(), again.duration()), (profile.measures(), profile.duration()));
        // What was imported survives both formats.
        for format in [Format::Pprof, Format::Recording] {
            let third = read(export(&again, format, SHAPE));
            prop_assert_eq!((folded(&third), third.measures()), (folded(&again), again.measures()));
            prop_assert_eq!(costs_by_path(&third, Group::Function), costs_by_path(&again, Group::Function));
        }
    }

    #[test]
    fn folded_stacks_are_written_again_as_they_were((profile, options) in any_filters(true), wall: bool) {
        let Some(profile) = narrowed(profile, &options) else { return Ok(()) };
        let text = export(&profile, Format::Folded, Shape { weight: wall.then_some(Measure::Wall), ..SHAPE });
        if !text.is_empty() {
            prop_assert_eq!(folded(&read(&text)), String::from_utf8(text).unwrap());
        }
    }

    #[test]
    fn a_differential_file_gives_back_both_profiles(before in any_profile(), after in any_profile()) {
        let shape = Shape { weight: Some(Measure::Samples), ..SHAPE };
        let mut queries = [&before, &after].map(Query::new);
        let scale = Scale::of(&queries, shape.weight, Some(false)).unwrap();
        let (diff, mut text) = (Diff::of(&mut queries, scale, Group::Function), Vec::new());
        crate::output::diff::write_graph(Format::Folded, &mut queries, &diff, shape, &mut text).unwrap();
        for (column, total) in ["before", "after"].into_iter().zip(diff.totals).filter(|_| !text.is_empty()) {
            let options = import::Options { event: Some(column.into()), frequency: None };
            let again = import::read(Box::new(&*text), &options).unwrap().profile;
            prop_assert_eq!(Query::new(&again).whole().samples() as f64, total);
        }
    }

    #[test]
    fn a_remotery_trace_keeps_the_cpu_time(mut profile in any_profile()) {
        profile.chunks.iter_mut().for_each(|chunk| chunk.spans.clear());
        let again = read(export(&profile, Format::Remotery, SHAPE));
        let (cpu, read_back) = (Query::new(&profile).whole()[Measure::Cpu], Query::new(&again).whole()[Measure::Foreign]);
        // It rounds each node to a microsecond.
        prop_assert!(cpu.abs_diff(read_back) <= 500 * profile.samples().count() as u64);
    }

    #[test]
    fn a_profile_does_not_differ_from_its_own_export(mut profile in any_profile(), has_event: bool) {
        if has_event {
            profile.info.measures = Measures::recorded("page-faults (1 in 31)".into(), true);
            profile.chunks.iter_mut().flat_map(|it| &mut it.samples).for_each(|it| it.weight = 0);
        }
        let again = read(export(&profile, Format::Pprof, SHAPE));
        let mut queries = [&profile, &again].map(Query::new);
        let scale = Scale::of(&queries, None, None).unwrap();
        let diff = Diff::of(&mut queries, scale, Group::Function);
        prop_assert!(diff.changes.iter().all(|it| it.own_growth() == 0.0 && it.total_growth() == 0.0), "{:?}", diff);
    }
}

#[test]
fn every_export_keeps_the_notice_that_its_recording_was_cut_short() {
    let whole = export(&sampled(&[("app;main@app", 3)]), Format::Recording, SHAPE);
    let cut = read(&whole[..whole.len() - 3]);
    for format in [Format::Page, Format::Svg] {
        assert!(
            String::from_utf8(export(&cut, format, SHAPE))
                .unwrap()
                .contains("recording is cut short")
        );
    }
    for format in [Format::Recording, Format::Pprof] {
        let again = read(export(&cut, format, SHAPE)).info;
        assert_eq!((again.is_cut_short, &again.flaws), (true, &cut.info.flaws));
    }
}
