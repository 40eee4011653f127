//! Worked examples of the flat profile, the trees and callers.

use super::*;

/// The self times of NetBeans' worked example, in which `expr` is recursive.
fn worked_example() -> Profile {
    let folded = "App::main 10
        App::main;Parser::expr 20
        App::main;Parser::expr;Parser::term 30
        App::main;Parser::expr;Parser::term;Parser::expr 15
        App::main;Parser::expr;Parser::term;Parser::expr;Lexer::next 5
        App::main;Parser::expr;Parser::term;Lexer::next 12
        App::main;Lexer::next 8";
    read(folded)
}

fn flat(query: &mut Query, by: Group) -> BTreeMap<String, (u64, u64)> {
    let rows = query.flat(by).into_iter();
    rows.map(|(id, share)| (query.label(id).into(), (share.own.samples(), share.total.samples())))
        .collect()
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
            own.samples(),
            total.samples()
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
        let tree = query.callers(name, Group::Function).unwrap().tree;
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
    let profile = read(folded);
    let rows = flat(&mut Query::new(&profile), Group::Function);
    assert_eq!((rows.len(), rows["root"]), (70_001, (0, 350_000_000_000_000)));
}
