//! Finds the function that a Vulkan call really goes to.
//!
//! Most programs ask the loader for a function's address and call that, so they never pass the
//! function that the loader exports. The address is in a driver or a layer, which has no name for
//! it. But the exported function shows its place in each device's dispatch table, and those tables
//! can be reached from the loader's data: instances lead to drivers, and drivers to devices.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::code;
use super::members::{Code, Member, Members};
use super::planting::Planting;
use crate::capture::now;
use crate::capture::snapshot::any_mapping;
use crate::model::{Nanos, Pid};
use crate::resolve::host::{Host, Live, TargetMemory};

/// The loader puts these in an instance's second word, and in a dispatch table's first.
const INSTANCE_MAGIC: u64 = 0x10ad_ed01_0110_aded;
const TABLE_MAGIC: u64 = 0x10ad_ed04_0410_aded;
/// More than any of its structures has. Their layouts change, so every word is tried as a pointer.
const STRUCTURE_BYTES: usize = 16 << 10;
const MAX_STRUCTURES: usize = 64;
/// A process that has a device seldom makes one of another driver.
const PAUSE_ONCE_FOUND: Nanos = Nanos::from_millis(2000);

#[derive(Default)]
pub struct Search {
    /// When each process's functions were last found.
    found: FxHashMap<Pid, Nanos>,
}

impl Search {
    /// The file and the address that each of the loader's planted functions leads to, by process.
    pub fn look(&mut self, plantings: &[Planting], members: &Members) -> Vec<(Pid, Code, u64)> {
        let (mut all, now) = (Vec::new(), now());
        self.found.retain(|_, time| now - *time < PAUSE_ONCE_FOUND);
        for loader in plantings.iter().filter(|it| is_loader(&it.code)) {
            let is_due = |(pid, member): &(&Pid, &Member)| {
                member.maps(loader.code.id) && !self.found.contains_key(pid)
            };
            for (&pid, _) in members.by_pid.iter().filter(is_due) {
                let exported = loader.plants.iter().filter_map(|it| it.address);
                let targets = exported.filter_map(|it| targets(pid, &loader.code, it)).flatten();
                let places = targets.filter_map(|it| members.locate(pid, it));
                // Following the loader's own inner functions further would lead anywhere.
                let places = places.filter(|(code, _)| code.id != loader.code.id);
                all.extend(places.map(|(code, address)| (pid, code, address)));
            }
        }
        self.found.extend(all.iter().map(|it| (it.0, now)));
        all
    }
}

fn is_loader(code: &Code) -> bool {
    code.file.path.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b"libvulkan.so"))
}

/// Where the loader's function at `exported` leads, for each device of the process.
fn targets(pid: Pid, loader: &Code, exported: u64) -> Option<FxHashSet<u64>> {
    let image = loader.file.image()?;
    let place = code::table_offset(image, &image.fde_around(exported)?.addresses)?;
    let (maps, memory) = (Live.maps(pid)?, Live.memory(pid)?);
    let mappings =
        Vec::from_iter(maps.split(|&it| it == b'\n').filter_map(|it| Some(any_mapping(it)?.0)));
    // Its data is at the end of its last mapping, and may go on into one of zeroes.
    let last = mappings.iter().rfind(|it| it.inode == loader.id.inode)?;
    // Reading a device's memory could have effects, so pointers are followed only into plain memory.
    let heaps =
        Vec::from_iter(mappings.iter().filter(|it| it.inode == 0).map(|it| it.start..it.end));
    let data =
        [last.start].into_iter().chain(heaps.iter().map(|it| it.start).find(|&it| it == last.end));
    let tables = tables(&*memory, data.collect(), &heaps);
    Some(tables.into_iter().filter_map(|it| words(&*memory, it + place, 8).pop()).collect())
}

fn words(memory: &dyn TargetMemory, address: u64, most_bytes: usize) -> Vec<u64> {
    let mut bytes = vec![0; most_bytes];
    let length = memory.read(address, &mut bytes);
    bytes[..length].as_chunks().0.iter().map(|it| u64::from_le_bytes(*it)).collect()
}

fn tables(memory: &dyn TargetMemory, mut structures: Vec<u64>, heaps: &[Range<u64>]) -> Vec<u64> {
    let is_in_heap = |address: &u64| {
        heaps
            .get(heaps.partition_point(|it| it.end <= *address))
            .is_some_and(|it| it.contains(address))
    };
    let (mut seen, mut instances, mut tables) = (FxHashSet::default(), Vec::new(), Vec::new());
    for next in 0..MAX_STRUCTURES {
        let Some(&structure) = structures.get(next) else { break };
        for address in words(memory, structure, STRUCTURE_BYTES) {
            if address % 8 != 0 || !is_in_heap(&address) || !seen.insert(address) {
                continue;
            }
            match words(memory, address, 16)[..] {
                [TABLE_MAGIC, _] => tables.push(address),
                [_, INSTANCE_MAGIC] => instances.push(address),
                // A driver's second word is its instance.
                [_, second] if instances.contains(&second) => {}
                _ => continue,
            }
            structures.push(address);
        }
    }
    tables
}
