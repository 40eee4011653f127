//! The frames that an interpreter keeps beside a sample's native stack, and the code that they run.

use std::sync::Arc;

use profiler_common::records::SampleHeader;
use profiler_common::walkers::{PartHeader, SentCodes, part, word};
use rustc_hash::FxHashMap;

use super::bpf::Mapped;

/// Past this size the descriptions are forgotten, and the kernel sends those in use again.
const MAX_CODE_BYTES: usize = 16 << 20;

#[derive(Clone, Debug, Default)]
pub struct Code {
    /// The [`PartHeader::detail`].
    pub detail: u32,
    /// Each [`part`], as it lay in memory.
    pub parts: [Box<[u8]>; part::COUNT],
}

#[derive(Clone, Debug, Default)]
pub struct SideWalk {
    /// The stack pointers of the native frames that the kernel walked.
    pub stack_pointers: Vec<u64>,
    /// Each [`word`], and a frame's code unless its description was lost.
    pub words: Vec<(u64, Option<Arc<Code>>)>,
    /// How the walk ended, as a [`profiler_common::unwind::Outcome`].
    pub outcome: u32,
}

impl SideWalk {
    pub(super) fn bytes(&self) -> usize {
        size_of_val(&*self.stack_pointers) + size_of_val(&*self.words)
    }
}

/// The code objects that the kernel has described.
pub struct Codes {
    sent: Mapped<SentCodes>,
    newer: FxHashMap<u64, Arc<Code>>,
    /// The previous descriptions, for samples that were on their way when the kernel forgot them.
    older: FxHashMap<u64, Arc<Code>>,
    /// The codes of which some parts are still to come, each with a bit for those that have.
    partial: FxHashMap<u64, (Code, u8)>,
    bytes: usize,
}

impl Codes {
    pub(super) fn new(sent: Mapped<SentCodes>) -> Self {
        let (newer, older, partial) = Default::default();
        Self { sent, newer, older, partial, bytes: 0 }
    }

    pub(super) fn add_part(&mut self, header: &PartHeader, room: &[u8]) {
        if self.bytes > MAX_CODE_BYTES && header.part as usize == part::NAME {
            self.sent.identities.fill(0);
            self.partial.clear();
            (self.older, self.bytes) = (std::mem::take(&mut self.newer), 0);
        }
        let (code, received) = self.partial.entry(header.identity).or_default();
        let (part, bytes) = (header.part as usize % part::COUNT, header.bytes as usize);
        code.detail = header.detail;
        code.parts[part] = room.get(..bytes).unwrap_or_default().into();
        self.bytes += bytes + size_of::<Code>();
        *received |= 1 << part;
        if received.count_ones() as usize == part::COUNT {
            self.newer.insert(header.identity, Arc::new(std::mem::take(code)));
            self.partial.remove(&header.identity);
        }
    }

    /// Decodes a sample's side walk from `tail`, which is what follows its addresses.
    pub(super) fn stack(&self, header: &SampleHeader, tail: &[u64]) -> SideWalk {
        let (pointers, words) =
            tail.split_at_checked(header.user_frames.into()).unwrap_or_default();
        let with_code = |&word: &u64| {
            let identity = word >> word::POSITION_BITS;
            (word, self.newer.get(&identity).or_else(|| self.older.get(&identity)).cloned())
        };
        SideWalk {
            stack_pointers: pointers.to_vec(),
            words: words.iter().map(with_code).collect(),
            outcome: header.side_outcome,
        }
    }
}
