use std::collections::BTreeMap;

use clap::ValueEnum;
use proptest::prelude::*;

use super::*;
use crate::import;
use crate::model::{Cost, Id, Nanos, Pid, Profile};
use crate::testing::{any_profile, seeded};

/// The self times of NetBeans' worked example, in which `expr` is recursive.
fn worked_example() -> Profile {
    let folded = "App::main 10
        App::main;Parser::expr 20
        App::main;Parser::expr;Parser::term 30
        App::main;Parser::expr;Parser::term;Parser::expr 15
        App::main;Parser::expr;Parser::term;Parser::expr;Lexer::next 5
        App::main;Parser::expr;Parser::term;Lexer::next 12
        App::main;Lexer::next 8";
    import::read(Box::new(folded.as_bytes()), &import::Options::default()).unwrap().profile
}

fn flat(query: &mut Query, by: Group) -> BTreeMap<String, (u64, u64)> {
    let rows = query.flat_by_name(by).into_iter();
    rows.map(|(name, share)| (name, (share.own.samples, share.total.samples))).collect()
}

fn outline<V: Copy + Default + PartialEq + std::ops::AddAssign>(
    query: &Query,
    tree: &Tree<FunctionId, V>,
    share: impl Fn(NodeId, V) -> (Cost, Cost),
) -> Vec<String> {
    let totals = tree.totals();
    let row = |(node, depth): (NodeId, u32)| {
        let (own, total) = share(node, totals[node.index()]);
        format!(
            "{depth} {} {}/{}",
            query.functions.name(tree.key(node)),
            own.samples,
            total.samples
        )
    };
    tree.depth_first(|node| query.functions.name(tree.key(node))).into_iter().map(row).collect()
}

#[test]
fn the_flat_profile_counts_recursion_once() {
    let profile = worked_example();
    let named = |rows: &[(&str, u64, u64)]| {
        rows.iter().map(|&(name, own, total)| (name.into(), (own, total))).collect()
    };
    let functions = [
        ("App::main", 10, 100),
        ("Parser::expr", 35, 82),
        ("Parser::term", 30, 62),
        ("Lexer::next", 25, 25),
    ];
    assert_eq!(flat(&mut Query::new(&profile), Group::Function), named(&functions));
    let classes = [("App", 10, 100), ("Parser", 65, 82), ("Lexer", 25, 25)];
    assert_eq!(flat(&mut Query::new(&profile), Group::Class), named(&classes));
}

#[test]
fn the_class_tree_absorbs_calls_within_a_class() {
    let profile = worked_example();
    let mut query = Query::new(&profile);
    let tree = query.grouped_tree(false, Group::Class);
    let rows = outline(&query, &tree, |node, total| (tree.own(node), total));
    assert_eq!(rows, ["0 App 10/100", "1 Lexer 8/8", "1 Parser 65/82", "2 Lexer 17/17"]);
}

#[test]
fn every_caller_carries_the_chosen_functions_share() {
    let profile = worked_example();
    let mut query = Query::new(&profile);
    let mut callers = |name| {
        let tree = query.callers(name, Group::Function).unwrap();
        outline(&query, &tree, |_, share| (share.own, share.total))
            .join(", ")
            .replace("Parser::", "")
    };
    assert_eq!(
        callers("expr"),
        "0 expr 35/82, 1 App::main 20/62, 1 term 15/20, 2 expr 15/20, 3 App::main 15/20"
    );
    assert_eq!(
        callers("Lexer::next"),
        "0 Lexer::next 25/25, 1 App::main 8/8, 1 expr 5/5, 2 term 5/5, 3 expr 5/5, 4 App::main 5/5, \
         1 term 12/12, 2 expr 12/12, 3 App::main 12/12"
    );
}

#[test]
fn a_tree_has_none_of_netbeans_16_bit_limits() {
    let folded: String = (0..70_000).map(|index| format!("root;f{index} 5000000000\n")).collect();
    let profile =
        import::read(Box::new(folded.as_bytes()), &import::Options::default()).unwrap().profile;
    let rows = flat(&mut Query::new(&profile), Group::Function);
    assert_eq!((rows.len(), rows["root"]), (70_001, (0, 350_000_000_000_000)));
}

fn sum_of_events(profile: &Profile) -> Cost {
    profile.samples().map(Cost::from).chain(profile.blocks().map(Cost::from)).sum()
}

fn sum_of_roots(tree: &CallTree) -> Cost {
    let totals = tree.totals();
    tree.nodes().filter(|&node| tree.parent(node).is_none()).map(|node| totals[node.index()]).sum()
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn self_times_sum_to_the_total_in_every_view(profile in any_profile(), threads: bool) {
        let (whole, mut query) = (sum_of_events(&profile), Query::new(&profile));
        prop_assert_eq!(query.summary().cost, whole);
        for &by in Group::value_variants() {
            let tree = query.grouped_tree(threads, by);
            prop_assert_eq!(tree.nodes().map(|node| tree.own(node)).sum::<Cost>(), whole);
            prop_assert_eq!((sum_of_roots(&tree), sum_of_roots(&tree.reversed())), (whole, whole));

            let rows = query.flat(by);
            prop_assert_eq!(rows.iter().map(|(_, share)| share.own).sum::<Cost>(), whole);
            prop_assert!(rows.iter().all(|(_, it)| it.own.wall() <= it.total.wall() && it.total.wall() <= whole.wall()));
        }
        prop_assert_eq!(query.waits().iter().map(|(_, time)| time.0).sum::<u64>(), whole.wait.0);
        prop_assert_eq!(query.threads().iter().map(|row| row.cost.samples).sum::<u64>(), whole.samples);
    }

    #[test]
    fn callers_and_lines_add_up_to_the_functions_flat_row(profile in any_profile()) {
        let mut query = Query::new(&profile);
        for (name, expected) in query.flat_by_name(Group::Function) {
            let tree = query.callers(&name, Group::Function).unwrap();
            let mut sum = Share::default();
            tree.nodes().for_each(|node| sum += tree.own(node));
            prop_assert_eq!(sum, expected);
            if name != "[no stack]" && !name.starts_with("[mark]") {
                let mut sum = Share::default();
                query.lines(Some(&name)).unwrap().into_iter().for_each(|(_, share)| sum += share);
                prop_assert_eq!(sum, expected);
            }
        }
    }

    #[test]
    fn the_two_sides_of_a_moment_add_up_to_the_whole(profile in any_profile(), at: prop::sample::Index) {
        prop_assume!(profile.duration() > Nanos(1));
        let moment = Some(Nanos(at.index(profile.duration().0 as usize - 1) as u64 + 1));
        let sides = [Filter { to: moment, ..Filter::default() }, Filter { from: moment, ..Filter::default() }].map(|filter| {
            let mut side = profile.clone();
            filter.apply(&mut side).unwrap();
            (sum_of_events(&side), side.duration())
        });
        prop_assert_eq!(sides[0].0 + sides[1].0, sum_of_events(&profile));
        prop_assert_eq!(sides[0].1 + sides[1].1, profile.duration());
    }

    #[test]
    fn a_peek_sees_what_the_filter_leaves_and_changes_nothing(mut profile in any_profile(), at: prop::sample::Index) {
        prop_assume!(profile.duration() > Nanos(1));
        let from = Some(Nanos(at.index(profile.duration().0 as usize - 1) as u64));
        let filter = Filter { from, pids: vec![Pid(1)], ..Filter::default() };
        let (before, mut narrowed) = (profile.clone(), profile.clone());
        filter.apply(&mut narrowed).unwrap();
        let look = |it: &Profile| (sum_of_events(it), it.spans().count(), it.duration());
        prop_assert_eq!(filter.peek(&mut profile, look).unwrap(), look(&narrowed));
        prop_assert_eq!(profile, before);
    }

    #[test]
    fn excerpts_absorbed_in_turn_give_the_same_views(profile in any_profile()) {
        let mut joined = Profile::new(profile.info.clone());
        profile.chunks.iter().for_each(|chunk| joined.absorb(profile.excerpt(vec![chunk.clone()], &[])));
        let views = |profile| {
            let mut query = Query::new(profile);
            let marks: Vec<_> = query.marks().iter().map(|row| (row.name, row.calls)).collect();
            (BTreeMap::from_iter(query.flat_by_name(Group::Function)), marks, query.threads().len())
        };
        prop_assert_eq!(views(&joined), views(&profile));
        prop_assert!(joined.tracks.len() <= profile.tracks.len());
    }

    #[test]
    fn compacting_a_filtered_profile_changes_no_view_and_keeps_nothing_else(mut profile in any_profile()) {
        Filter { processes: vec!["app".into()], ..Filter::default() }.apply(&mut profile).unwrap();
        let compacted = profile.clone().compacted();
        prop_assert!(compacted.strings.iter().all(|(_, text)| &**text != "db"));
        let rows = |profile| BTreeMap::from_iter(Query::new(profile).flat_by_name(Group::Function));
        prop_assert_eq!(rows(&compacted), rows(&profile));
    }
}
