//! The sampled blocks that have not been freed.

use rustc_hash::FxHashMap;

use super::Held;
use crate::model::Pid;

/// This many fill a hash table of 2^20 slots.
const MOST_BLOCKS: usize = 900_000;

pub struct Blocks {
    by_pid: FxHashMap<Pid, FxHashMap<u64, Held>>,
    count: usize,
    pub limit: usize,
    random: u64,
}

impl Default for Blocks {
    fn default() -> Self {
        Self { by_pid: FxHashMap::default(), count: 0, limit: MOST_BLOCKS, random: 1 }
    }
}

impl Blocks {
    pub fn insert(&mut self, (pid, address): (Pid, u64), held: Held) {
        self.count +=
            usize::from(self.by_pid.entry(pid).or_default().insert(address, held).is_none());
    }

    pub fn remove(&mut self, (pid, address): (Pid, u64)) -> Option<Held> {
        self.by_pid.get_mut(&pid)?.remove(&address).inspect(|_| self.count -= 1)
    }

    pub fn get_mut(&mut self, (pid, address): (Pid, u64)) -> Option<&mut Held> {
        self.by_pid.get_mut(&pid)?.get_mut(&address)
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut Held> {
        self.by_pid.values_mut().flat_map(|it| it.values_mut())
    }

    pub fn take_process(&mut self, pid: Pid) -> FxHashMap<u64, Held> {
        let blocks = self.by_pid.remove(&pid).unwrap_or_default();
        self.count -= blocks.len();
        blocks
    }

    /// Makes each pair of a stack's blocks into one, which stands for both. Which is kept goes by
    /// chance and their weights, so the bytes that are freed later are right on average, and exactly
    /// so if all are.
    pub fn thin_if_full(&mut self) -> bool {
        if self.count < self.limit {
            return false;
        }
        for blocks in self.by_pid.values_mut() {
            let mut order =
                Vec::from_iter(blocks.iter().map(|(&address, it)| (it.context, it.born, address)));
            order.sort_unstable();
            for [first, second] in order.chunk_by(|a, b| a.0 == b.0).flat_map(|it| it.as_chunks().0)
            {
                let [one, other] = [first, second].map(|it| blocks[&it.2]);
                let (bytes, parts) = (
                    one.bytes.saturating_add(other.bytes),
                    one.blocks.saturating_add(other.blocks),
                );
                self.random = self
                    .random
                    .wrapping_mul(6_364_136_223_846_793_005)
                    .wrapping_add(1_442_695_040_888_963_407);
                let keeps_first =
                    (u128::from(self.random) * u128::from(bytes)) >> 64 < one.bytes.into();
                let (kept, dropped) = if keeps_first { (first, second) } else { (second, first) };
                blocks.remove(&dropped.2);
                blocks.insert(kept.2, Held { context: kept.0, born: kept.1, bytes, blocks: parts });
            }
            // Slots that were emptied would otherwise make it grow.
            *blocks = std::mem::take(blocks).into_iter().collect();
        }
        self.count = self.by_pid.values().map(|it| it.len()).sum();
        // Blocks that have a stack each cannot be paired, and their stacks take more room than they do.
        self.limit = self.limit.max(self.count + self.count / 4);
        true
    }
}
