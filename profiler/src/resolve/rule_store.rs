//! Keeps the kernel's unwind tables filled with what samples turn out to need.

use std::sync::atomic::{Ordering, fence};

use profiler_common::config::ProcessEntry;
use profiler_common::unwind::{
    BLOCK_BYTES, MAPPING_WORDS, MAX_MAPPINGS, RULE_COUNT, Row, Rule, SEGMENT_WORDS, TableMapping,
    directory,
};
use rustc_hash::FxHashMap;

use super::address_space::{AddressSpace, Mapping};
use crate::binary::elf::ResidentFiles;
use crate::binary::rules::{block, fibers};
use crate::binary::{CodeFile, FileKey};
use crate::capture::bpf::UnwindMaps;
use crate::model::{FileOffset, Nanos, Pid};

/// Code beyond this point in a file is not unwound. It bounds a directory at 1 MB.
const MAX_FILE_BYTES: u64 = 4 << 30;

/// Each miss costs the target a copy of its stack. A file that keeps missing is large and busy, so
/// the blocks around a miss are built with it.
const MISSES_BEFORE_READ_AHEAD: u32 = 16;
const READ_AHEAD_BLOCKS: u64 = 8;
/// Rules from instructions cost ten times as much, too much to build on speculation.
const MOST_DECODED_AHEAD: usize = 3000;

/// The tables have no room left.
struct Full;

pub struct RuleStore {
    maps: UnwindMaps,
    next_word: usize,
    rule_numbers: FxHashMap<Rule, u16>,
    directories: FxHashMap<FileKey, u32>,
    misses: FxHashMap<FileKey, u32>,
    published: FxHashMap<Pid, ProcessEntry>,
    last_generation: u32,
    resident: ResidentFiles,
}

impl RuleStore {
    pub fn new(maps: UnwindMaps) -> Self {
        Self {
            maps,
            next_word: directory::FIRST_REAL as usize,
            rule_numbers: FxHashMap::default(),
            directories: FxHashMap::default(),
            misses: FxHashMap::default(),
            published: FxHashMap::default(),
            last_generation: 0,
            resident: ResidentFiles::default(),
        }
    }

    /// The rule at `address`, which the kernel can find too from now on.
    pub fn rule_at(&mut self, space: &AddressSpace, mapping: &Mapping, address: u64) -> Rule {
        let Some(file) = &mapping.file else { return space.rule_for_generated() };
        let offset = mapping.offset_of(address);
        self.with_room(|store| store.rule_in(file, offset)).unwrap_or(Rule::UNUSABLE)
    }

    /// Gives the kernel the mappings of the process, unless it has them already.
    pub fn publish(&mut self, pid: Pid, image: u64, space: &mut AddressSpace, time: Nanos) {
        if self.maps.processes.is_absent() {
            return;
        }
        let (is_generated_withheld, generated) =
            (space.generated_code_has_rules, space.rule_for_generated());
        let mut mappings: Vec<&mut Mapping> =
            space.mappings_mut().iter_mut().filter(|it| it.is_publishable(time)).collect();
        mappings.retain(|it| it.file.is_some() || !is_generated_withheld);
        // A process with more mappings is still unwound, in user space.
        if mappings.len() > MAX_MAPPINGS {
            return;
        }
        if self.published.get(&pid).is_some_and(|entry| entry.image == image)
            && mappings.iter().all(|mapping| mapping.generation.is_some())
        {
            return;
        }
        let Some(first_word) = self.with_room(|store| store.append_mappings(&mappings, generated))
        else {
            return;
        };
        self.last_generation = self.last_generation.checked_add(1).unwrap_or(1);
        let entry = ProcessEntry {
            image,
            generation: self.last_generation,
            epoch: self.maps.tables.epoch,
            first_word,
            mapping_count: mappings.len() as u32,
        };
        for mapping in &mut mappings {
            mapping.generation.get_or_insert(entry.generation);
        }
        // A process that does not fit is still unwound, in user space.
        let _ = self.maps.processes.insert(pid, entry);
        self.published.insert(pid, entry);
    }

    pub fn withdraw(&mut self, pid: Pid) {
        if self.published.remove(&pid).is_some() {
            self.maps.processes.remove(pid);
        }
    }

    /// Starts again. A walk that is under way sees the new epoch and disowns its result.
    pub fn clear(&mut self) {
        self.maps.tables.epoch = self.maps.tables.epoch.wrapping_add(1);
        fence(Ordering::SeqCst);
        for (pid, _) in self.published.drain() {
            self.maps.processes.remove(pid);
        }
        self.next_word = directory::FIRST_REAL as usize;
        self.rule_numbers.clear();
        self.directories.clear();
        self.misses.clear();
    }

    fn with_room<T>(&mut self, attempt: impl Fn(&mut Self) -> Result<T, Full>) -> Option<T> {
        attempt(self).ok().or_else(|| {
            self.clear();
            attempt(self).ok()
        })
    }

    fn rule_in(&mut self, file: &CodeFile, FileOffset(offset): FileOffset) -> Result<Rule, Full> {
        if offset >= covered_bytes(file) {
            return Ok(Rule::UNUSABLE);
        }
        let directory = self.directory_of(file)?;
        if let Some(rule) = self.installed(directory, offset) {
            return Ok(rule);
        }
        let misses = self.misses.entry(file.key).or_default();
        *misses += 1;
        let group = if *misses > MISSES_BEFORE_READ_AHEAD { READ_AHEAD_BLOCKS } else { 1 };
        let first = offset / BLOCK_BYTES / group * group;
        let image = file.image().filter(|_| file.is_unchanged());
        let around = first..(first + group).min(covered_bytes(file) / BLOCK_BYTES);
        for number in [offset / BLOCK_BYTES].into_iter().chain(around) {
            let link = directory as usize + number as usize;
            if self.words_from(link)[0] == 0 {
                self.resident.count_lookup();
                let mut block = block::compile(image, number);
                if let Some(image) = image {
                    fibers::mark_roots(file, image, number, &mut block.rows);
                }
                self.words_from(link)[0] = self.append_block(block.rows)?;
                if block.decoded > MOST_DECODED_AHEAD {
                    break;
                }
            }
        }
        Ok(self.installed(directory, offset).unwrap_or(Rule::UNUSABLE))
    }

    fn installed(&self, directory: u32, offset: u64) -> Option<Rule> {
        let segment = |number| self.maps.segments.get(number);
        self.maps.tables.rule_in_file(segment, directory, offset)
    }

    /// The words from `index` to the end of its segment.
    fn words_from(&mut self, index: usize) -> &mut [u32] {
        &mut self.maps.segments.get_mut(index / SEGMENT_WORDS).words[index % SEGMENT_WORDS..]
    }

    fn append_block(&mut self, rows: Vec<(u16, Rule)>) -> Result<u32, Full> {
        let mut words = vec![rows.len() as u32];
        for (offset, rule) in rows {
            words.push(Row { offset, rule: self.number_of(rule)? }.to_word());
        }
        self.append(&words)
    }

    fn number_of(&mut self, rule: Rule) -> Result<u16, Full> {
        let next = self.rule_numbers.len();
        match self.rule_numbers.get(&rule) {
            Some(&number) => Ok(number),
            None if next == RULE_COUNT => Err(Full),
            None => {
                self.maps.tables.rules[next] = rule;
                self.rule_numbers.insert(rule, next as u16);
                Ok(next as u16)
            }
        }
    }

    fn directory_of(&mut self, file: &CodeFile) -> Result<u32, Full> {
        if let Some(&directory) = self.directories.get(&file.key) {
            return Ok(directory);
        }
        let directory = self.append(&vec![0; (covered_bytes(file) / BLOCK_BYTES) as usize])?;
        self.directories.insert(file.key, directory);
        Ok(directory)
    }

    fn append_mappings(&mut self, mappings: &[&mut Mapping], generated: Rule) -> Result<u32, Full> {
        let mut words = Vec::with_capacity(mappings.len() * MAPPING_WORDS);
        for mapping in mappings {
            let Mapping { start, mut end, file_offset, .. } = **mapping;
            let directory = match &mapping.file {
                None => directory::GENERATED | u32::from(self.number_of(generated)?),
                Some(file) if file_offset >= covered_bytes(file) => directory::UNREADABLE,
                Some(file) => {
                    end = end.min(start.saturating_add(covered_bytes(file) - file_offset));
                    self.directory_of(file)?
                }
            };
            // The search takes addresses below 2^63, which leaves out only [vsyscall].
            let start = start.min(i64::MAX as u64);
            words.extend(TableMapping { start, end, file_offset, directory }.to_words());
        }
        self.append(&words)
    }

    /// The kernel cannot see the words until something links to the returned index.
    fn append(&mut self, words: &[u32]) -> Result<u32, Full> {
        let fits = self.next_word % SEGMENT_WORDS + words.len() <= SEGMENT_WORDS;
        let first = self.next_word.next_multiple_of(if fits { 1 } else { SEGMENT_WORDS });
        if !self.maps.segments.reach(first / SEGMENT_WORDS) {
            return Err(Full);
        }
        self.words_from(first)[..words.len()].copy_from_slice(words);
        fence(Ordering::Release);
        self.next_word = first + words.len();
        Ok(first as u32)
    }
}

/// How much of the file its directory covers: whole blocks.
fn covered_bytes(file: &CodeFile) -> u64 {
    file.bytes().unwrap_or(0).min(MAX_FILE_BYTES).next_multiple_of(BLOCK_BYTES)
}
