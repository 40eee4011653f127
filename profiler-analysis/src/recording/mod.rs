//! The `.rprof` file. `docs/recording-format.md` describes it.

mod decode;
mod encode;
pub mod folder;
mod info;
mod records;
mod schema;

use std::io::{self, Read, Write};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread;

use prost::Message;

pub use self::encode::Encoder;
pub use self::records::{Ending, MAGIC, Record, kind, write_header};
use crate::model::{Profile, SampleSums, Samples};
use crate::protobuf;

/// Zstd packs a record of 256 MiB into 8 KB, so a small file could fill any memory. A recording
/// may take this much, and [`MAX_GROWTH`] times its own size besides.
const FREE_BYTES: u64 = 1 << 30;
const MAX_GROWTH: u64 = 1000;

#[derive(Debug, thiserror::Error)]
pub enum RecordingError {
    #[error(
        "it is a recording of format version {0}, and this rprof reads up to version {known}: \
         upgrade rprof",
        known = records::VERSION
    )]
    NewerVersion(u32),
    #[error("the recording is {0}, before any of its contents")]
    Empty(Ending),
    #[error("the record at byte {offset} is invalid: {cause}")]
    Invalid { offset: u64, cause: &'static str },
    #[error(
        "its first {0} bytes unpack to more than the limit of 1 GiB plus 1,000 times their size"
    )]
    TooDense(u64),
    #[error("there is no memory or room for a thread to read it: {0}")]
    NoThread(io::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
}

pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    write_header(out)?;
    Encoder::default().finish(profile).try_for_each(|record| record.write(out))
}

/// Reads as far as the file is sound. The second value says why that was not its proper end.
pub fn read(input: &mut dyn Read) -> Result<(Profile, Option<Ending>), RecordingError> {
    read_as(input, Samples::Timed)
}

pub fn read_as(
    input: &mut dyn Read,
    samples: Samples,
) -> Result<(Profile, Option<Ending>), RecordingError> {
    read_within(input, samples, FREE_BYTES)
}

fn read_within(
    input: &mut dyn Read,
    samples: Samples,
    free_bytes: u64,
) -> Result<(Profile, Option<Ending>), RecordingError> {
    let mut reader = records::Reader::open(input)?;
    // Unpacking and filling the profile take about as long as each other, so each has a thread.
    let (sender, received) = mpsc::sync_channel(4);
    thread::scope(|scope| {
        let builder = thread::Builder::new().spawn_scoped(scope, move || build(received, samples));
        let builder = builder.map_err(RecordingError::NoThread)?;
        let ending = unpack(&mut reader, free_bytes, sender);
        let profile = builder.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        let ending = ending?;
        let is_empty = || RecordingError::Empty(ending.unwrap_or(Ending::Damaged(0)));
        Ok((profile.ok_or_else(is_empty)?, ending))
    })
}

enum Contents {
    Info(schema::Info),
    Definitions(schema::Definitions),
    Chunk(schema::Chunk),
}

/// Sends each record's contents with its offset.
fn unpack(
    reader: &mut records::Reader,
    free_bytes: u64,
    sender: SyncSender<(u64, Contents)>,
) -> Result<Option<Ending>, RecordingError> {
    let mut memory = 0;
    loop {
        let offset = reader.offset();
        let record = match reader.next()? {
            Ok(record) => record,
            Err(ending) => return Ok(Some(ending)),
        };
        let bytes = record.payload.as_slice();
        let text_tag = (record.kind == kind::DEFINITIONS).then_some(schema::STRINGS_TAG);
        // One that is skipped has still taken time to unpack.
        memory += protobuf::decoded_bytes(bytes, text_tag).max(bytes.len() as u64);
        if memory > free_bytes + MAX_GROWTH * reader.offset() {
            return Err(RecordingError::TooDense(reader.offset()));
        }
        let contents = match record.kind {
            kind::INFO => Message::decode(bytes).map(Contents::Info),
            kind::DEFINITIONS => Message::decode(bytes).map(Contents::Definitions),
            kind::CHUNK => Message::decode(bytes).map(Contents::Chunk),
            kind::END => return Ok(None),
            // From a later rprof, which raises the version only if this would be wrong.
            _ => continue,
        };
        let cause = "it is not the message that its kind calls for";
        let contents = contents.map_err(|_| RecordingError::Invalid { offset, cause })?;
        // The builder hangs up only with an error of its own.
        if sender.send((offset, contents)).is_err() {
            return Ok(None);
        }
    }
}

fn build(
    records: Receiver<(u64, Contents)>,
    samples: Samples,
) -> Result<Option<Profile>, RecordingError> {
    let (mut profile, mut sums) = (None, SampleSums::new(samples));
    for (offset, contents) in records {
        let invalid = |cause| RecordingError::Invalid { offset, cause };
        match (contents, &mut profile) {
            (Contents::Info(info), None) => profile = Some(Profile::new(info::decode(info))),
            (Contents::Definitions(new), Some(profile)) => {
                decode::definitions(new, profile).map_err(invalid)?
            }
            (Contents::Chunk(chunk), Some(profile)) => {
                let chunk = decode::chunk(&chunk, profile).map_err(invalid)?;
                profile.chunks.push(chunk);
                sums.catch_up(profile);
            }
            _ => return Err(invalid("it is out of order")),
        }
    }
    if let Some(profile) = &mut profile {
        info::give_counts_their_unit(profile);
        sums.finish(profile);
    }
    Ok(profile)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{any_profile, seeded};

    fn saved(profile: &Profile) -> Vec<u8> {
        let mut bytes = Vec::new();
        write(profile, &mut bytes).unwrap();
        bytes
    }

    #[test]
    fn a_small_file_that_unpacks_to_far_more_is_refused() {
        let losses = [(); 3].map(|()| schema::Column { values: vec![0; 20_000] }).into();
        let zeros = schema::Chunk { losses, ..Default::default() }.encode_to_vec();
        let empty_modules = b"\x12\0".repeat(20_000);
        for (kind, payload) in [(kind::CHUNK, zeros), (kind::DEFINITIONS, empty_modules)] {
            let mut bytes = Vec::new();
            write_header(&mut bytes).unwrap();
            Record { kind: kind::INFO, payload: Vec::new() }.write(&mut bytes).unwrap();
            Record { kind, payload }.write(&mut bytes).unwrap();
            let is_refused = |free| {
                matches!(
                    read_within(&mut &*bytes, Samples::Timed, free),
                    Err(RecordingError::TooDense(_))
                )
            };
            assert_eq!([100_000, 2_000_000].map(is_refused), [true, false]);
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_save_and_load_changes_nothing(profile in any_profile()) {
            prop_assert_eq!(read(&mut &*saved(&profile)).unwrap(), (profile, None));
        }

        #[test]
        fn summing_samples_changes_no_cost(profile in any_profile(), most in 0..20_usize) {
            let summed = read_as(&mut &*saved(&profile), Samples::SummedAbove(most)).unwrap().0;
            prop_assert!(summed.samples().count() <= most);
            let costs = |profile: &Profile| {
                let mut sums = std::collections::BTreeMap::<_, crate::model::Cost>::new();
                for it in crate::query::Query::new(profile).costs {
                    *sums.entry((it.track, it.marks, it.stack, it.waker, it.cause)).or_default() += it.cost;
                }
                sums
            };
            prop_assert_eq!(costs(&summed), costs(&profile));
        }

        #[test]
        fn a_cut_or_damaged_file_gives_whole_earlier_chunks_and_says_so(
            profile in any_profile(), at: prop::sample::Index, flip in 0..=255_u8
        ) {
            let mut bytes = saved(&profile);
            let at = at.index(bytes.len() - 12) + 12;
            if flip < 128 { bytes.truncate(at) } else { bytes[at] ^= flip }
            match read(&mut &*bytes) {
                Ok((read, ending)) => prop_assert!(ending.is_some() && profile.chunks.starts_with(&read.chunks)),
                Err(error) => prop_assert!(matches!(error, RecordingError::Empty(_))),
            }
        }

        #[test]
        fn nonsense_with_a_good_checksum_never_panics(
            profile in any_profile(), changes: [(prop::sample::Index, prop::sample::Index, u8); 2]
        ) {
            let mut records: Vec<Record> = Encoder::default().finish(&profile).collect();
            for (record, at, byte) in changes {
                let payload = &mut record.get_mut(&mut records).payload;
                if !payload.is_empty() {
                    *at.get_mut(payload) = byte;
                }
            }
            let mut bytes = Vec::new();
            write_header(&mut bytes).unwrap();
            records.iter().for_each(|record| record.write(&mut bytes).unwrap());
            // Whatever is accepted refers only to what it defines, so it can be copied and saved.
            if let Ok((accepted, _)) = read(&mut &*bytes) {
                let copy = accepted.compacted();
                prop_assert_eq!(read(&mut &*saved(&copy)).unwrap().0, copy);
            }
        }

        #[test]
        fn records_of_unknown_kinds_are_skipped(profile in any_profile()) {
            let mut bytes = Vec::new();
            write_header(&mut bytes).unwrap();
            for record in Encoder::default().finish(&profile) {
                Record { kind: 99, payload: vec![1, 2, 3] }.write(&mut bytes).unwrap();
                record.write(&mut bytes).unwrap();
            }
            prop_assert_eq!(read(&mut &*bytes).unwrap().0, profile);
        }
    }
}
