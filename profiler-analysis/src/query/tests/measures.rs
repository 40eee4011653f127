//! A measure is data, with a unit.

use prost::Message;

use super::*;
use crate::output::summary::heading;
use crate::pprof_schema as schema;
use crate::query::diff::{Diff, DiffError, Scale};

/// Each type is `NAME/UNIT`, and the first is the period's. Each function is a stack of its own.
fn pprof(types: &[&str], period: i64, functions: &[(&str, &[i64])]) -> Profile {
    let mut file = schema::Profile { period, string_table: vec![Vec::new()], ..Default::default() };
    let mut string = |text: &str| {
        file.string_table.push(text.into());
        file.string_table.len() as i64 - 1
    };
    for (name, unit) in types.iter().map(|it| it.split_once('/').unwrap()) {
        file.sample_type.push(schema::ValueType { name: string(name), unit: string(unit) });
    }
    file.period_type = Some(file.sample_type.remove(0));
    for (id, (name, values)) in (1..).zip(functions) {
        file.function.push(schema::Function { id, name: string(name), ..Default::default() });
        let line = vec![schema::Line { function_id: id, line: 1 }];
        file.location.push(schema::Location { id, line, ..Default::default() });
        file.sample.push(schema::Sample {
            location_id: vec![id],
            value: values.to_vec(),
            label: Vec::new(),
        });
    }
    read(file.encode_to_vec())
}

/// As Go writes it, of objects of 1,000 bytes.
fn heap(live_megabytes: i64) -> Profile {
    let types = [
        "space/bytes",
        "alloc_objects/count",
        "alloc_space/bytes",
        "inuse_objects/count",
        "inuse_space/bytes",
    ];
    let kept = [1000, 1_000_000, 1000, 1_000_000].map(|it| it * live_megabytes);
    pprof(&types, 512 << 10, &[("keep", &kept), ("churn", &[900_000, 900_000_000, 0, 0])])
}

fn diff(before: &Profile, after: &Profile, per_second: Option<bool>) -> Result<Diff, DiffError> {
    let mut queries = [before, after].map(Query::new);
    Scale::of(&queries, None, per_second)
        .map(|scale| Diff::of(&mut queries, scale, Group::Function))
}

#[test]
fn gos_block_profile_goes_by_delay_in_tables_as_in_trees() {
    let types = ["contentions/count", "contentions/count", "delay/nanoseconds"];
    let profile = pprof(&types, 1, &[("often", &[9, 1_000_000]), ("long", &[1, 3_000_000])]);
    for view in [View::Flat, View::Tree] {
        let rows = rows(&profile, &request(view));
        assert_eq!(pairs(&rows, "name", "self_percent"), expect([("long", 75.0), ("often", 25.0)]));
    }
}

#[test]
fn a_heap_profile_is_in_bytes_and_has_no_samples() {
    let profile = heap(54);
    assert_eq!(heading(&Query::new(&profile)).totals, "54.0 MB of live memory");
    let flat = rows(&profile, &request(View::Flat));
    assert_eq!(pairs(&flat, "name", "self_percent"), expect([("keep", 100.0), ("churn", 0.0)]));
    assert_eq!(
        pairs(&flat, "name", "self_alloc_bytes"),
        expect([("keep", 54e6), ("churn", 900e6)])
    );
    assert!(
        flat[0]["live_bytes"] == 54_000_000
            && flat[0]["samples"].is_null()
            && flat[0]["total_cpu_ns"].is_null()
    );
    assert_eq!(
        rows(&profile, &Request { weight: Some(Measure::AllocBytes), ..request(View::Flat) })[0]["name"],
        "churn"
    );
    let menu = crate::output::page::status(&profile, Nanos(0), &[])["weights"].to_string();
    assert!(menu.contains("live memory") && !menu.contains("CPU"), "{menu}");
    for format in [Format::Pprof, Format::Recording] {
        let again = read(export(&profile, format, SHAPE));
        assert_eq!(
            (again.measures(), rows(&again, &request(View::Flat))),
            (profile.measures(), flat.clone())
        );
    }
}

#[test]
fn a_heaps_noise_is_that_of_the_samples_behind_its_bytes() {
    // 54 MB are about 103 samples of 512 KiB, so each side varies by a tenth.
    let noise = 3.0 * f64::sqrt(2.0 * 54e6 * 524_288.0);
    assert!((diff(&heap(54), &heap(54), None).unwrap().noise / noise - 1.0).abs() < 0.001);
    assert_eq!(
        [64, 108].map(|after| diff(&heap(54), &heap(after), None).unwrap().grew_by_more_than(5.0)),
        [false, true]
    );
    assert!(matches!(diff(&heap(1), &heap(1), Some(true)), Err(DiffError::NoRate(_))));
    assert!(matches!(diff(&heap(1), &read("keep 1"), None), Err(DiffError::Unlike(..))));
}

#[test]
fn wall_time_is_neither_samples_nor_cpu_time() {
    let with_counts = pprof(
        &["wallclock/nanoseconds", "samples/count", "time/nanoseconds"],
        10_000_000,
        &[("f", &[248, 2_480_000_000])],
    );
    let without =
        pprof(&["wall/microseconds", "wall/microseconds"], 10_000, &[("f", &[2_480_000])]);
    for profile in [with_counts, without] {
        let row = &rows(&profile, &request(View::Flat))[0];
        assert!(row["samples"] == 248 && row["total_wall_ns"] == 2_480_000_000_u64, "{row}");
        assert!(row["total_cpu_ns"].is_null() && row["wait_ns"].is_null(), "{row}");
        assert_eq!(
            heading(&Query::new(&profile)).totals,
            "2.48 s of wall time, from 248 samples, 0 lost"
        );
        assert_eq!(folded(&profile), "f 2480000\n");
        let noise = diff(&profile, &profile, None).unwrap().noise;
        assert!((noise / (3.0 * 1e7 * f64::sqrt(2.0 * 248.0)) - 1.0).abs() < 1e-9);
    }
}

#[test]
fn an_unknown_quantity_keeps_its_name_and_unit() {
    let profile = pprof(&["/", "written/kilobytes"], 0, &[("f", &[2000])]);
    for profile in [
        read(export(&profile, Format::Pprof, SHAPE)),
        read(export(&profile, Format::Recording, SHAPE)),
        profile,
    ] {
        assert_eq!(heading(&Query::new(&profile)).totals, "2.05 MB of written");
        assert_eq!(rows(&profile, &request(View::Flat))[0]["self_value"], 2_048_000);
    }
}

#[test]
fn uneven_periods_have_the_same_shares_in_every_view() {
    for (event, time) in
        [("cpu-clock", "1.0: "), ("cpu-clock", ""), ("cycles", "1.0: "), ("cycles", "")]
    {
        let profile = read(format!(
            "a 1 {time}9000000 {event}:\n\t10 big (a)\n\na 1 {time}1000000 {event}:\n\t20 small (a)\n"
        ));
        for view in [View::Flat, View::Tree, View::Lines] {
            let mut rows = rows(&profile, &request(view));
            rows.retain(|row| row["name"] != "a");
            assert_eq!(
                pairs(&rows, "name", "self_percent"),
                expect([("big", 90.0), ("small", 10.0)])
            );
            assert_eq!(pairs(&rows, "name", "samples"), expect([("big", 1.0), ("small", 1.0)]));
        }
        let zeros = if event == "cycles" { "000" } else { "" };
        for profile in [read(export(&profile, Format::Pprof, SHAPE)), profile] {
            assert_eq!(folded(&profile), format!("a;big 9000{zeros}\na;small 1000{zeros}\n"));
            assert!(
                String::from_utf8(export(&profile, Format::Svg, SHAPE)).unwrap().contains("90.00%")
            );
        }
    }
}

#[test]
fn a_heap_profile_that_0_1_0_saved_as_samples_is_in_bytes() {
    let mut old = read("keep 54267878");
    (old.info.engine, old.info.measures.event) = ("pprof".into(), "inuse_space (bytes)".into());
    let profile = read(export(&old, Format::Recording, SHAPE));
    assert_eq!(heading(&Query::new(&profile)).totals, "54.3 MB of inuse_space");
    assert_eq!(rows(&profile, &request(View::Flat))[0]["samples"], 54_267_878);
}

#[test]
fn every_measure_has_names_of_its_own() {
    let of_rows = |it: &Measure| [it.definition().own.key, it.definition().total.key];
    let lists: [Vec<&str>; 4] = [
        Measure::ALL.iter().map(|it| it.name()).collect(),
        Measure::ALL.iter().map(|it| it.definition().overall.key).collect(),
        Measure::ALL.iter().flat_map(of_rows).collect(),
        Measure::ALL.iter().flat_map(|it| it.definition().pprof_types).copied().collect(),
    ];
    for list in lists {
        assert_eq!(std::collections::BTreeSet::from_iter(&list).len(), list.len(), "{list:?}");
    }
    assert!(
        Measure::ALL
            .iter()
            .flat_map(|it| it.definition().parts)
            .all(|it| it.definition().parts.is_empty())
    );
}
