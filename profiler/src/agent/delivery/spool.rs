//! The requests that wait on disk, each in a file named `NUMBER-SAMPLES.push`.

use std::collections::VecDeque;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use super::Request;
use crate::agent::claim::Claim;

/// What a file takes on disk is a multiple of this.
const BLOCK_BYTES: u64 = 4096;
const UNFINISHED: &str = "unfinished.push";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    number: u64,
    pub samples: u64,
    bytes: u64,
}

pub struct Spool {
    claim: Claim,
    max_bytes: u64,
    bytes: u64,
    /// Oldest first.
    entries: VecDeque<Entry>,
    /// The number whose turn is next.
    turn: u64,
}

impl Spool {
    pub fn open(path: &Path, max_bytes: u64) -> io::Result<Self> {
        let claim = Claim::new(path)?;
        let entry = |file: fs::DirEntry| {
            let name = file.file_name();
            let (number, samples) = name.to_str()?.strip_suffix(".push")?.split_once('-')?;
            let bytes =
                file.metadata().ok().filter(|it| it.is_file())?.len().next_multiple_of(BLOCK_BYTES);
            Some(Entry { number: number.parse().ok()?, samples: samples.parse().ok()?, bytes })
        };
        let mut entries = Vec::from_iter(fs::read_dir(path)?.flatten().filter_map(entry));
        entries.sort();
        let bytes = entries.iter().map(|it| it.bytes).sum();
        Ok(Self { claim, max_bytes, bytes, entries: entries.into(), turn: 0 })
    }

    fn file(&self, entry: Entry) -> PathBuf {
        self.claim.path.join(format!("{:012}-{}.push", entry.number, entry.samples))
    }

    pub fn samples(&self) -> u64 {
        self.entries.iter().map(|it| it.samples).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Returns the samples of the oldest, which had to go to make room.
    pub fn add(&mut self, request: &Request) -> io::Result<u64> {
        self.claim.renew()?;
        let number = self.entries.back().map_or(0, |it| it.number + 1);
        let bytes = (request.body.len() as u64).next_multiple_of(BLOCK_BYTES);
        let (entry, unfinished) =
            (Entry { number, samples: request.samples, bytes }, self.claim.path.join(UNFINISHED));
        fs::write(&unfinished, &request.body)
            .and_then(|()| fs::rename(&unfinished, self.file(entry)))?;
        self.entries.push_back(entry);
        self.bytes += bytes;
        let mut dropped = 0;
        while let Some(&oldest) = self.entries.front().filter(|_| self.bytes > self.max_bytes) {
            self.remove(oldest);
            dropped += oldest.samples;
        }
        Ok(dropped)
    }

    /// From the oldest to the newest and round again, so that none can hold up the others.
    /// `None` for one that cannot be read, or that a crash left empty.
    pub fn next_in_turn(&mut self, count: usize) -> Vec<(Entry, Option<Request>)> {
        let first = self.entries.partition_point(|it| it.number < self.turn);
        let entries = self.entries.range(first..).chain(self.entries.range(..first));
        let entries = Vec::from_iter(entries.take(count).copied());
        self.turn = entries.last().map_or(0, |it| it.number + 1);
        let read = |entry| fs::read(self.file(entry)).ok().filter(|body| !body.is_empty());
        entries
            .into_iter()
            .map(|it| (it, read(it).map(|body| Request { body, samples: it.samples })))
            .collect()
    }

    pub fn remove(&mut self, entry: Entry) {
        if let Ok(position) = self.entries.binary_search(&entry) {
            let _ = fs::remove_file(self.file(entry));
            self.entries.remove(position);
            self.bytes -= entry.bytes;
        }
    }
}
