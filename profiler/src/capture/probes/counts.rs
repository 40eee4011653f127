//! Reads the kernel's counts, which it keeps for each probe and thread.

use std::os::fd::AsFd;

use aya::maps::{HashMap, IterableMap, Map, MapData};
use profiler_common::probes::{Count, CountKey};
use profiler_common::threads::TaskName;
use rustc_hash::{FxHashMap, FxHashSet};

use super::system;
use crate::model::{Nanos, Pid};

type CountMap = HashMap<MapData, [u8; size_of::<CountKey>()], [u8; size_of::<Count>()]>;

/// What one probe has counted in one thread since the last reading.
#[derive(Clone, Copy, Debug)]
pub struct NewHits {
    pub probe: u32,
    pub task: TaskName,
    pub calls: u64,
    pub cost: Nanos,
}

pub struct Counts {
    map: Option<CountMap>,
    last: FxHashMap<CountKey, (u64, u64)>,
    /// The threads that have ended. Their entries are removed after the next reading.
    pub ended_threads: FxHashSet<(Pid, Pid)>,
}

impl Counts {
    pub(super) fn new(map: MapData) -> Self {
        let map = Map::HashMap(map).try_into().ok();
        Self { map, last: FxHashMap::default(), ended_threads: FxHashSet::default() }
    }

    #[expect(unsafe_code, reason = "aya reads a map with two system calls for each entry")]
    pub fn read(&mut self) -> Vec<NewHits> {
        let (Some(map), mut news) = (&mut self.map, Vec::new()) else { return Vec::new() };
        // SAFETY: aya checked the sizes when it gave the map its type.
        let entries = unsafe { system::entries::<CountKey, Count>(map.map().fd().as_fd()) };
        for (key, count) in entries.unwrap_or_default() {
            let (calls, cost) =
                self.last.insert(key, (count.calls, count.cost)).unwrap_or_default();
            let (calls, cost) =
                (count.calls.saturating_sub(calls), Nanos(count.cost) - Nanos(cost));
            if calls > 0 || cost > Nanos(0) {
                news.push(NewHits { probe: key.probe, task: count.task, calls, cost });
            }
            if self.ended_threads.contains(&(Pid(key.pid), Pid(key.tid))) {
                let bytes: [u8; _] = zerocopy::transmute!(key);
                self.last.remove(&key);
                let _ = map.remove(&bytes);
            }
        }
        self.ended_threads.clear();
        news
    }
}
