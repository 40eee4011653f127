//! The ring's own source, shrunk to two blocks of two words and run under loom.

#![allow(dead_code, reason = "the ring has more than this test calls")]

mod layout {
    pub const BLOCK_WORDS: u64 = 2;
    pub const RING_WORDS: u64 = 4;
}

mod sync {
    pub use loom::sync::atomic::{AtomicU64, fence};
}

#[path = "../src/wire/ring.rs"]
mod ring;

use std::sync::atomic::{AtomicBool, Ordering};

use loom::sync::Arc;
use sync::AtomicU64;

#[test]
fn a_reader_never_keeps_a_word_that_is_unwritten_or_overwritten() {
    static SAW_OVERWRITE: AtomicBool = AtomicBool::new(false);
    loom::model(|| {
        let shared = Arc::new((std::array::from_fn(|_| AtomicU64::new(0)), AtomicU64::new(0)));
        let for_reader = Arc::clone(&shared);
        let reader = loom::thread::spawn(move || {
            let (words, head) = &*for_reader;
            ring::copy_from(head, 0, layout::RING_WORDS, |index, into| {
                ring::read_mapped(words, index, into)
            })
        });
        let mut writer = ring::Writer::new(&shared.0, &shared.1);
        for position in 0..5 {
            if !writer.has_room(1) {
                writer.begin_block();
            }
            writer.put(100 + position);
            writer.publish();
        }

        let excerpt = reader.join().unwrap();
        for (position, word) in (excerpt.start..).zip(excerpt.bytes.as_chunks().0) {
            assert_eq!(u64::from_le_bytes(*word), 100 + position);
        }
        SAW_OVERWRITE.fetch_or(excerpt.start > 0 && !excerpt.bytes.is_empty(), Ordering::Relaxed);
    });
    assert!(SAW_OVERWRITE.load(Ordering::Relaxed));
}
