//! The JVM writes its whole perf map at once, when it is asked to or exits. So its frames are kept
//! by address, and named by the dump that is nearest in time.

use std::io::Seek;
use std::time::{Duration, SystemTime};

use rustc_hash::FxHashMap;

use crate::model::{Frame, FrameId, Profile, Symbol};
use crate::resolve::runtimes::perf_map::{MapFile, without_return_type};

/// The frames of each dump are kept apart by its number, above their addresses.
const ADDRESS_BITS: u32 = 48;

pub struct Dumps {
    pub file: MapFile,
    count: u64,
    last: Option<SystemTime>,
    /// The addresses sampled since the last dump, each with when it first was.
    sampled: FxHashMap<u64, SystemTime>,
}

impl Dumps {
    pub fn new(file: MapFile) -> Self {
        Self { file, count: 0, last: None, sampled: FxHashMap::default() }
    }

    /// Reads the dump if it is a new one, and at least `least_age` old.
    pub fn read(&mut self, least_age: Duration, profile: &mut Profile) -> Option<()> {
        let (last, count, file) = (self.last, self.count, self.file.open()?);
        let written = file.metadata().ok()?.modified().ok().filter(|&time| Some(time) != last)?;
        let age = self.file.host.wall_clock().duration_since(written).unwrap_or(least_age);
        (age >= least_age).then(|| self.file.open()?.rewind().ok())??;
        let older = std::mem::take(&mut self.file.map);
        self.file.read_additions();

        (self.count, self.last) = (count + 1, Some(written));
        let distance =
            |a: SystemTime, b: SystemTime| a.duration_since(b).unwrap_or_else(|it| it.duration());
        let module = profile.modules.intern(self.file.module.clone());
        for (address, time) in self.sampled.drain() {
            let is_nearer = last.is_none_or(|last| distance(written, time) < distance(last, time));
            let key = count << ADDRESS_BITS | address;
            if let Some(frame) = profile.frames.get(&Frame::Generated { module, key })
                && (is_nearer || older.name_at(address).is_none())
            {
                name_method(frame, self.file.map.name_at(address), profile);
            }
        }
        Some(())
    }

    pub fn frame(&mut self, address: u64, profile: &mut Profile) -> FrameId {
        let module = profile.modules.get(&self.file.module);
        let module = module.unwrap_or_else(|| profile.modules.intern(self.file.module.clone()));
        let key = self.count << ADDRESS_BITS | address;
        let known = profile.frames.len();
        let frame = profile.frames.intern(Frame::Generated { module, key });
        if profile.frames.len() > known {
            self.sampled.entry(address).or_insert_with(|| self.file.host.wall_clock());
            name_method(frame, self.file.map.name_at(address), profile);
        }
        frame
    }

    pub fn has_unnamed(&self) -> bool {
        self.sampled.keys().any(|&address| self.file.map.name_at(address).is_none())
    }
}

fn name_method(frame: FrameId, entry: Option<&str>, profile: &mut Profile) {
    if let Some(entry) = entry {
        let name = profile.strings.intern_str(without_return_type(entry));
        profile.name_frame(frame, [Symbol::without_line(name)].into());
    }
}
