use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use rprof_remotery::{
    FileError, MAGIC, Message, Observation, Property, PropertyType, Reader, Sample, colour,
    name_hash, viewer,
};

fn read_all(file: &[u8]) -> Result<Vec<Message>, FileError> {
    let mut reader = Reader::new(file)?;
    std::iter::from_fn(|| reader.next_message().transpose()).collect()
}

fn file_of(messages: &[Message]) -> Vec<u8> {
    MAGIC.iter().copied().chain(messages.iter().flat_map(Message::encode)).collect()
}

fn sample(name: &str, depth: u8, start: f64, length: f64) -> Sample {
    let name = name_hash(name.as_bytes());
    Sample {
        name,
        colour: colour(name),
        depth,
        start,
        length,
        own_length: length,
        calls: 1,
        ..Sample::default()
    }
}

fn one_of_each(thread: &[u8]) -> Vec<Message> {
    let root = Property {
        name: 0,
        depth: 0,
        kind: PropertyType::Group,
        value: 0.0,
        previous_value: 0.0,
        change_frame: 0,
    };
    let leaf = Property {
        name: 9,
        depth: 1,
        kind: PropertyType::F64,
        value: -1.5,
        previous_value: 2.0,
        change_frame: 3,
    };
    vec![
        Message::Ping,
        Message::Log(thread.into()),
        Message::Name { hash: 9, text: thread.into() },
        Message::Tree {
            thread: thread.into(),
            is_partial: true,
            samples: vec![sample("a", 0, 1.0, 9.0), sample("b", 1, 2.0, 3.0)],
        },
        Message::Properties { frame: 4, properties: vec![root, leaf] },
        Message::Processors {
            index: 5.0,
            processors: vec![None, Some(Observation { thread_id: 1, thread_name: 9, time: 6.0 })],
        },
    ]
}

#[test]
fn hashes_colours_and_ids_are_remoterys() {
    let samples = vec![sample("frame", 0, 0.0, 1.0), sample("update", 1, 0.0, 1.0)];
    assert_eq!((samples[0].name, samples[0].colour), (0x84d7_f989, [0x99, 0xfb, 0xff]));
    assert_eq!((samples[1].name, samples[1].colour), (0xdf8e_9237, [0xff, 0x99, 0xf0]));
    let bytes = Message::Tree { thread: b"Main".into(), is_partial: false, samples }.encode();
    let word = |at: usize| u32::from_le_bytes(bytes[at..at + 4].try_into().unwrap());
    assert_eq!((bytes.len(), word(4)), (24 + 2 * 56, 24 + 2 * 56));
    assert_eq!([word(28), word(24 + 52), word(24 + 56 + 4)], [0x49d7_544b, 1, 0xebd4_e252]);
}

#[test]
fn the_console_has_units_in_ascii() {
    assert_eq!(viewer::log_line("3 µs × 2"), Message::Log(b"3 us x 2".into()));
}

#[test]
fn names_are_drawable_and_stop_short_of_the_viewers_room() {
    let mut names = viewer::Names::default();
    let mut text_of = |name: &str| match names.admit(name)?.1? {
        Message::Name { text, .. } => String::from_utf8(text).ok(),
        _ => None,
    };
    let drawn = ["std::vec@é", "valueOf", "std::vec@é"].map(&mut text_of);
    assert_eq!(drawn, [Some("std.vec.?".into()), Some("valueOf()".into()), None]);
    let used: usize =
        (0..2000).filter_map(|it| text_of(&format!("{it:060}"))).map(|it| it.len() + 1).sum();
    assert!((8100..8192 - 20).contains(&used), "{used}");
    assert_eq!(viewer::row_name("<b>é\n", 7), b"&#60;b&#62;&#233;? (7)");
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn messages_survive_a_file_whatever_their_padding(thread in prop::collection::vec(any::<u8>(), 0..9)) {
        let messages = one_of_each(&thread);
        prop_assert_eq!(read_all(&file_of(&messages)).unwrap(), messages);
    }

    #[test]
    fn a_damaged_file_is_refused_or_gives_messages_that_can_be_sent(at: prop::sample::Index, byte: u8) {
        let mut file = file_of(&one_of_each(b"Main"));
        *at.get_mut(&mut file) = byte;
        if let Ok(messages) = read_all(&file) {
            prop_assert_eq!(read_all(&file_of(&messages)).unwrap().len(), messages.len());
        }
    }
}

/// An extra check on bytes that Remotery itself wrote, which a fresh clone does not have.
#[test]
fn remoterys_own_files_decode_to_their_known_values_if_they_are_here() {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/fixtures/remotery");
    if !directory.exists() {
        return;
    }
    let read = |name: &str| read_all(&std::fs::read(directory.join(name)).unwrap()).unwrap();
    let trees_of = |messages: Vec<Message>, wanted: &str| -> Vec<(bool, Vec<Sample>)> {
        let tree = |message| match message {
            Message::Tree { thread, is_partial, samples } if thread == wanted.as_bytes() => {
                Some((is_partial, samples))
            }
            _ => None,
        };
        messages.into_iter().filter_map(tree).collect()
    };

    let main = trees_of(read("samples.rbin"), "Main");
    let recursive = Sample {
        own_length: 475.0,
        calls: 4,
        recursion: 2,
        ..sample("recursive", 1, 5100.0, 500.0)
    };
    assert_eq!(
        (main.len(), &main[2].1[1..]),
        (5, &[recursive, sample("leaf", 2, 5350.0, 25.0)][..])
    );
    // `Main` needs no padding, so its trees must come out byte for byte.
    let original = std::fs::read(directory.join("samples.rbin")).unwrap();
    for ((is_partial, samples), offset) in main.into_iter().zip([432, 812, 1164, 1356, 1436]) {
        assert!(
            original[offset..].starts_with(
                &Message::Tree { thread: b"Main".into(), is_partial, samples }.encode()
            )
        );
    }

    let loads = trees_of(read("partial.rbin"), "Main")
        .into_iter()
        .map(|(partial, it)| (partial, it[0].length));
    assert_eq!(
        Vec::from_iter(loads),
        [(true, 1_499_000.0), (true, 2_999_000.0), (false, 3_599_000.0)]
    );
    assert_eq!(trees_of(read("real-clock.rbin"), "Thread1").len(), 3);

    let score = read("properties.rbin").into_iter().filter_map(|message| match message {
        Message::Properties { properties, .. } => {
            properties.into_iter().find(|it| it.name == name_hash(b"Score"))
        }
        _ => None,
    });
    let score: Vec<_> =
        score.map(|it| (it.kind, it.value, it.previous_value, it.change_frame)).collect();
    let s32 = PropertyType::S32;
    assert_eq!(score, [(s32, -42.0, -1.0, 0), (s32, 8.0, -1.0, 0), (s32, 8.0, -42.0, 1)]);

    let logged = read("log.rbin")
        .into_iter()
        .filter_map(|it| if let Message::Log(line) = it { Some(line.len()) } else { None });
    assert_eq!(Vec::from_iter(logged), [5, 3, 3, 0, 4, 10, 5, 1019, 481]);

    let alpha = Observation { thread_id: 101, thread_name: name_hash(b"alpha"), time: 10_000.0 };
    assert!(
        read("processors.rbin")
            .contains(&Message::Processors { index: 0.0, processors: vec![Some(alpha), None] })
    );
}
