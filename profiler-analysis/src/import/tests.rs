//! Ordinary files as tools write them, and inputs that would panic or take too long.

use prost::Message;

use super::{Options, read};
use crate::model::{LossKind, Measure, Profile};
use crate::output::{Format, Shape};
use crate::pprof_schema as schema;
use crate::query::{Group, Query};

fn open(file: &[u8]) -> Result<Profile, String> {
    read(Box::new(file), &Options::default()).map(|it| it.profile).map_err(|it| it.to_string())
}

/// One sample, at a location of so many lines in a file of this path.
fn pprof(lines: usize, path: &str) -> Vec<u8> {
    let line = (0..lines).map(|_| schema::Line { function_id: 1, line: 1 }).collect();
    let profile = schema::Profile {
        sample_type: vec![schema::ValueType { name: 1, unit: 1 }],
        sample: vec![schema::Sample { location_id: vec![1], value: vec![1], label: Vec::new() }],
        mapping: vec![schema::Mapping { id: 1, filename: 2, ..Default::default() }],
        location: vec![schema::Location { id: 1, mapping_id: 1, address: 0, line }],
        function: vec![schema::Function { id: 1, name: 1, ..Default::default() }],
        string_table: ["", "samples", path].map(Into::into).into(),
        ..Default::default()
    };
    profile.encode_to_vec()
}

#[test]
fn a_perf_script_frame_may_end_in_a_wide_character() {
    let profile = open("app 1 1.0: 1 cycles:\n\t10 café\n".as_bytes()).unwrap();
    assert!(profile.strings.iter().any(|(_, name)| &**name == "café"));
}

#[test]
fn a_pprof_location_that_every_sample_could_repeat_is_of_limited_depth() {
    assert_eq!(open(&pprof(1024, "app")).unwrap().stacks.len(), 1024);
    let error = open(&pprof(1025, "app")).unwrap_err();
    assert_eq!(error, "as pprof: location 1 has more than the limit of 1,024 inlined frames");
}

#[test]
fn a_path_that_every_unnamed_frame_would_repeat_is_of_limited_length() {
    let path = "a".repeat(4097);
    let text = format!("app 1 1.0: 1 cycles:\n\t10 f ({path})\n");
    for file in [pprof(1, &path), text.into()] {
        assert!(open(&file).unwrap_err().ends_with("path is longer than the limit of 4 KiB"));
    }
}

#[test]
fn empty_pprof_entries_are_weighed_before_they_are_decoded() {
    let open = |file: &[u8]| super::pprof::read_unpacked(file, 10_000, &Options::default()).err();
    assert!(open(&pprof(1, &"a".repeat(2000))).is_none());
    let error = open(&b"\x12\0".repeat(1000)).unwrap().to_string();
    assert_eq!(error, "decoded, it is larger than the limit of 4 GiB for pprof");
}

fn folded(profile: &Profile, by: Group) -> String {
    let (shape, mut text) =
        (Shape { threads: false, reverse: false, by, weight: None }, Vec::new());
    Format::Folded.write(&mut Query::new(profile), shape, &mut text).unwrap();
    String::from_utf8(text).unwrap()
}

fn refolded(file: &str) -> String {
    folded(&open(file.as_bytes()).unwrap(), Group::Function)
}

#[test]
fn fractional_counts_keep_their_shares() {
    assert_eq!(
        refolded("a;b 0.25\na;c 2.5\na;b .5\na;d 1e-3\na;e 3.00\n"),
        "a;b 0.75\na;c 2.5\na;d 0.001\na;e 3\n"
    );
    assert_eq!(refolded("a 10.0\nb 100.00\nc 1e3\n"), "a 10\nb 100\nc 1000\n");
    let options = Options { frequency: Some(100), ..Options::default() };
    let profile = read(Box::new(&b"a 2.5"[..]), &options).unwrap().profile;
    let whole = Query::new(&profile).whole();
    assert_eq!((whole.samples(), whole[Measure::Cpu]), (2, 25_000_000));
}

#[test]
fn a_differential_file_is_read_by_its_second_count_or_as_asked() {
    let read_as = |file: &str, event: Option<&str>| {
        let loaded = read(
            Box::new(file.as_bytes()),
            &Options { event: event.map(Into::into), frequency: None },
        );
        loaded
            .map(|it| (folded(&it.profile, Group::Function), it.notices.len()))
            .map_err(|it| it.to_string())
    };
    let file = "a;gone 7 0\na;grew 1 4\n";
    assert_eq!(read_as(file, None), Ok(("a;grew 4\n".into(), 1)));
    assert_eq!(read_as(file, Some("before")), Ok(("a;gone 7\na;grew 1\n".into(), 0)));
    assert_eq!(
        read_as("pool;worker 1 4\n", Some("count")),
        Ok(("pool;worker\u{a0}1 4\n".into(), 0))
    );
    assert_eq!(refolded("worker 1 4\nmain 2\n"), "main 2\nworker\u{a0}1 4\n");
    let late = read_as(&(file.repeat(600) + "a;b 1\n"), None).unwrap_err();
    assert!(late.starts_with("line 1201: it has one count"), "{late}");
}

#[test]
fn lines_of_one_stack_take_no_more_room_than_one() {
    let profile = open("a;b 1\na;c 1\n".repeat(100_000).as_bytes()).unwrap();
    assert_eq!(Vec::from_iter(profile.totals().map(|it| it.cost.samples())), [100_000; 2]);
}

#[test]
fn stray_lines_are_skipped_and_counted() {
    let sample = "app 1 1.0: 5 cycles:\n\t10 f (a)\n\t20 main (a)\n\n";
    let strays = [
        "Warning:",
        "Processed 9 events and lost 2 chunks!",
        "Warning: lost 5 chunks: check IO",
        "WARNING: dropped 3",
        "Add a rule; then retry",
    ];
    for (good, expected) in [(sample, "app;main;f 2\n"), ("app;main;f 1\n", "app;main;f 2\n")] {
        for stray in strays {
            for (file, line) in [
                (format!("{stray}\n{good}{good}"), 1),
                (format!("{good}{stray}\n{good}"), good.lines().count() + 1),
            ] {
                let profile = open(file.as_bytes()).unwrap();
                assert_eq!(folded(&profile, Group::Function), expected, "{file}");
                assert_eq!(
                    profile.info.flaws,
                    [format!("skipped 1 line that is no part of a stack: line {line}, `{stray}`")]
                );
            }
        }
    }
    // The frames of a header that is damaged belong to no other sample.
    assert_eq!(refolded(&format!("{sample}app 2.0: 5 cycles:\n\t30 g (a)\n")), "app;main;f 1\n");
    assert!(
        open(b"some\nother text\nof 3\n").unwrap_err().starts_with("line 1: `some` is neither")
    );
}

#[test]
fn perfs_other_fields_and_records_are_no_part_of_a_stack() {
    let header = "  app 7  1.5:  100 cpu-clock: ";
    let trailers = [
        " ilen: 3 insn: 48 39 c7",
        " insn: c3",
        " ABI:2    AX:0x175939    BX:0x7ffd17128468 ",
        " ABI:2    AX:0x1  ilen: 1 insn: 55",
        "\t IPC: 0.52 (36/69) ",
        " 0x4010/0x4020/P/-/-/0  0x4000/0x4008/M/-/-/3 ",
        "\n|12       x += f(y): 3",
        "\n  t.c:2 ABI:2    AX:0x24f020",
    ];
    for trailer in trailers {
        for file in [
            format!("{header}     4010 f+0x4 (/bin/app){trailer}\n"),
            format!("{header}\n\t4010 f+0x4 (/bin/app)\n{trailer}\n"),
        ] {
            let profile = open(file.as_bytes()).unwrap();
            assert_eq!(
                (folded(&profile, Group::Function), profile.info.flaws.len()),
                ("app;f 1\n".into(), 0),
                "{file}"
            );
        }
    }
    let records = "PERF_RECORD_FINISHED_ROUND\nperf-exec 0 0.000000: PERF_RECORD_NAMESPACES 7/7 - nr_namespaces: 7\n\
        \t\t[0/net: 7/0xeffffff9, 1/uts: 7/0xeffffffe, \n\t\t 4/user: 7/0xeffffffd]\napp 7 1.0: PERF_RECORD_LOST lost 3\n";
    let profile = open(format!("{records}{header}\n\t10 f (a)\n\n{records}").as_bytes()).unwrap();
    assert_eq!(
        (folded(&profile, Group::Function), profile.lost(LossKind::Samples)),
        ("app;f 1\n".into(), 6)
    );
    assert!(profile.info.flaws.is_empty());
}

#[test]
fn perfs_inlined_frames_are_in_a_module() {
    let file = "app 7 1.5: 100 cpu-clock:
\t98930 __GI___libc_malloc+0x10 (inlined)
\t1300 grow+0x4 (inlined)
\t1184 inner+0x14 (inlined)
\t1184 outer+0x14 (/bin/app)
\t27249 __libc_start_call_main+0x79 (/lib/libc.so.6)
\t27304 __libc_start_main_impl+0x84 (inlined)
\t10a0 _start+0x20 (/bin/app)
";
    // With source lines, perf moves the word to the line below.
    for file in [file.to_owned(), file.replace(" (inlined)", "\n  t.c:2 (inlined)")] {
        let profile = open(file.as_bytes()).unwrap();
        assert_eq!(folded(&profile, Group::Module), "app;app;libc.so.6;app;libc.so.6 1\n");
        assert!(
            folded(&profile, Group::Function)
                .ends_with(";outer;inner_[i];grow;__GI___libc_malloc 1\n")
        );
    }
}
