//! A function is an identity, and not a string.

use super::*;
use crate::query::diff::{Diff, Scale};

fn two_loads(folder: &str, counts: [u64; 2]) -> Profile {
    let stack = |file| format!("python;<module app.py>@{folder}/app.py;load@{folder}/{file}");
    sampled(&[(&stack("config.py"), counts[0]), (&stack("db/rows.py"), counts[1])])
}

/// By label, how much each function's own time grew, in ms.
fn growth(before: &Profile, after: &Profile) -> BTreeMap<String, f64> {
    let mut queries = [before, after].map(Query::new);
    let scale = Scale::of(&queries, None, Some(false)).unwrap();
    let in_millis = if scale.unit == Unit::Count { 1.0 } else { 1e6 };
    let changes = Diff::of(&mut queries, scale, Group::Function).changes.into_iter();
    changes
        .filter(|it| it.own != [0.0; 2])
        .map(|it| (it.label.clone(), it.own_growth() / in_millis))
        .collect()
}

fn matched(profile: &Profile, name: &str) -> Value {
    json(profile, &Request { function: Some(name), ..request(View::Flat) })["matched"].take()
}

#[test]
fn namesakes_in_two_files_are_apart_in_every_view() {
    let profile = two_loads("/srv", [7, 3]);
    let stacks = "python;<module app.py>_[j];load (config.py)_[j] 7\npython;<module app.py>_[j];load (rows.py)_[j] 3\n";
    assert_eq!(folded(&profile), stacks);
    let svg = String::from_utf8(export(&profile, Format::Svg, SHAPE)).unwrap();
    assert!(
        svg.contains("load (config.py) (7 samples") && svg.contains("load (rows.py) (3 samples")
    );
    for view in [View::Flat, View::Lines, View::Callers] {
        let mut both = rows(&profile, &Request { function: Some("load"), ..request(view) });
        both.retain(|row| row["name"] == "load" && row["language"] == "python");
        assert_eq!(
            pairs(&both, "file", "samples"),
            expect([("/srv/config.py", 7.0), ("/srv/db/rows.py", 3.0)])
        );
        let one = rows(&profile, &Request { function: Some("load (db/rows.py)"), ..request(view) });
        assert!(one.iter().all(|row| row["samples"] == 3), "{one:?}");
    }
    assert_eq!(
        folded(&filtered(&profile, r"--drop load.\(config")),
        "python;<module app.py>_[j];load_[j] 3\n"
    );
}

#[test]
fn static_functions_are_apart_and_a_function_with_lines_in_several_files_is_not() {
    let profile = sampled(&[
        ("app;helper@/bin/app@/src/a.c:1", 1),
        ("app;helper@/bin/app@/src/x/../a.c:2", 2),
        ("app;helper@/bin/app@/src/b.c:1", 4),
        ("app;yyparse@/bin/app@/src/gram.y:9", 8),
        ("app;yyparse@/bin/app@/src/gram.c:900", 16),
        ("app;init@/lib/one.so", 32),
        ("app;init@/lib/two.so", 64),
    ]);
    assert_eq!(
        folded(&profile),
        "app;helper (a.c) 3\napp;helper (b.c) 4\napp;init (one.so) 32\napp;init (two.so) 64\napp;yyparse 24\n"
    );
}

#[test]
fn what_the_process_or_the_language_already_tells_apart_keeps_its_bare_name() {
    let profile = sampled(&[
        ("a;_start@/bin/a;main@/bin/a;main@/x.py", 1),
        ("a;_start@/lib/ld-linux-x86-64.so.2", 2),
        ("b;main@/bin/b;std::mem::drop@/bin/b", 4),
        ("b;main@/bin/b;std::mem::drop@/lib/plugin.so", 8),
    ]);
    assert_eq!(
        folded(&profile),
        "a;_start 2\na;_start;main;main_[j] 1\nb;main;std::mem::drop 12\n"
    );
    assert_eq!(
        matched(&profile, "main"),
        serde_json::json!(["main (a)", "main (b)", "main (x.py)"])
    );
}

#[test]
fn a_diff_matches_namesakes_across_folders() {
    let (before, after) = (two_loads("/builds/old", [70, 30]), two_loads("/home/new", [20, 90]));
    let expected = expect([("load (config.py)", -50.0), ("load (rows.py)", 60.0)]);
    assert_eq!(growth(&before, &after), expected);
    assert_eq!(growth(&read(folded(&before)), &after), expected);
    // One of them has no samples in the first run.
    assert_eq!(
        growth(&two_loads("/old", [70, 0]), &after),
        expect([("load (config.py)", -50.0), ("load (rows.py)", 90.0)])
    );
}

#[test]
fn a_diff_matches_a_function_whose_module_or_name_has_changed() {
    let before = sampled(&[
        ("app;work@/old/app-1a2b@/old/v1.c:1", 10),
        ("app;__libc_malloc@/lib/libc.so.6", 5),
    ]);
    let after =
        sampled(&[("app;work@/new/app-3c4d", 14), ("app;malloc=__libc_malloc@/lib/libc.so.6", 6)]);
    assert_eq!(growth(&before, &after), expect([("work", 4.0), ("malloc", 1.0)]));
    let of_perf = sampled(&[("app;__GI___libc_malloc@/lib/libc.so.6", 5)]);
    assert_eq!(growth(&of_perf, &after), expect([("work", 14.0), ("malloc", 1.0)]));
}

#[test]
fn a_diff_does_not_take_a_new_namesake_for_one_that_went_quiet() {
    let before = sampled(&[("p;load@/a.py", 10), ("p;other@/b.py", 1)]);
    let after = sampled(&[("p;load@/b.py", 12), ("p;other@/b.py", 1)]);
    assert_eq!(
        growth(&before, &after),
        expect([("load (a.py)", -10.0), ("load (b.py)", 12.0), ("other", 0.0)])
    );
}

#[test]
fn a_line_has_one_total_however_its_function_is_found() {
    let (outer, inner) = ("Json::parse(char*)@app@j.cc:5", "Number::parse()@app@n.cc:9");
    let profile = sampled(&[(&format!("app;{outer}"), 2), (&format!("app;{outer};{inner}"), 8)]);
    let lines = |name| {
        pairs(
            &rows(&profile, &Request { function: Some(name), ..request(View::Lines) }),
            "file",
            "samples",
        )
    };
    assert_eq!(
        [lines("parse"), lines("Json::parse")],
        [expect([("j.cc", 10.0), ("n.cc", 8.0)]), expect([("j.cc", 10.0)])]
    );
    let both = ["Json::parse(char*)", "Number::parse()"].map(String::from);
    assert_eq!(matched(&profile, "parse"), serde_json::json!(both));
    assert!(
        report::matched_in_words("parse", &both)
            .unwrap()
            .starts_with("`parse` matches 2 functions")
    );
}

#[test]
fn a_function_is_found_by_its_aliases_and_by_what_a_table_shows_of_it() {
    let instance = |argument: &str| format!("engine::Pipeline<{}>::parse()", argument.repeat(30));
    let names = [instance("long, "), instance("char, ")];
    let profile = sampled(&[
        ("app;malloc=__libc_malloc@/lib/libc.so.6", 1),
        ("app;__libc_write@/lib/libc.so.6", 1),
        (&format!("app;{}@app", names[0]), 1),
        (&format!("app;{}@app", names[1]), 1),
    ]);
    let shown = abbreviated_apart(&names, 90);
    for (wanted, found) in [
        ("__libc_malloc", "malloc"),
        ("write", "__libc_write"),
        (&shown[0], &names[0]),
        (&shown[1], &names[1]),
    ] {
        assert_eq!(matched(&profile, wanted), serde_json::json!([found]));
    }
    for wanted in ["parse", "Pipeline::parse", "engine::Pipeline<…>::parse()"] {
        assert_eq!(matched(&profile, wanted).as_array().unwrap().len(), 2, "{wanted}");
    }
    assert_eq!(folded(&filtered(&profile, "--focus ^__libc_malloc$")), "app;malloc 1\n");
}

#[test]
fn pythons_groups_go_by_its_files() {
    let (main, site) =
        ("python;<module train.py>@/job/train.py", "/v/lib/python3.12/site-packages");
    let profile = sampled(&[
        (&format!("{main};Module._call_impl@{site}/torch/nn/modules/module.py"), 1),
        (&format!("{main};<module __init__.py>@{site}/torch/__init__.py"), 2),
        (&format!("{main};dumps@/usr/lib/python3.12/json/__init__.py"), 4),
        (&format!("{main};BaseEventLoop._run_once@/usr/lib/python3.12/asyncio/base_events.py"), 8),
        (&format!("{main};Module.step@/job/model/net.py"), 16),
    ]);
    let groups =
        |by| pairs(&rows(&profile, &Request { by, ..request(View::Flat) }), "name", "self_samples");
    assert_eq!(
        groups(Group::Package),
        expect([("torch", 3.0), ("json", 4.0), ("asyncio", 8.0), ("model", 16.0), ("train", 0.0)])
    );
    let classes = [
        ("Module (module.py)", 1.0),
        ("[torch/__init__.py]", 2.0),
        ("[json/__init__.py]", 4.0),
        ("BaseEventLoop", 8.0),
        ("Module (net.py)", 16.0),
        ("[train.py]", 0.0),
    ];
    assert_eq!(groups(Group::Class), expect(classes));
}
