//! Inputs that would panic, or take time out of proportion to their size.

use prost::Message;

use super::{Options, read};
use crate::model::Profile;
use crate::pprof_schema as schema;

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
