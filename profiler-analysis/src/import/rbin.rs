//! Remotery's trace file. Its samples are timed by the wall clock, so they are read as counts of
//! microseconds and not as CPU time.

use std::io::Read;

use rprof_remotery::{FileError, Message, Reader, Sample};
use rustc_hash::FxHashMap;

use super::builder::Builder;
use super::{Loaded, Options, Problem};
use crate::model::{CodeKind, Cost, Pid, StackId};
use crate::text;

pub fn read(input: &mut dyn Read) -> Result<Loaded, Problem> {
    let refuse = |error: FileError| Problem::Whole(error.to_string());
    let mut reader = Reader::new(input).map_err(refuse)?;
    let mut trees =
        Trees { builder: Builder::new("rbin", &Options::default()), names: FxHashMap::default() };
    trees.builder.profile.info.event = "wall time (microseconds)".into();
    // By thread. It counts only if no later tree replaces it.
    let mut partial = std::collections::BTreeMap::new();
    let ending = loop {
        match reader.next_message() {
            Ok(Some(Message::Name { hash, text })) => {
                drop(trees.names.insert(hash, text::from_bytes(&text)))
            }
            Ok(Some(Message::Tree { thread, is_partial: true, samples })) => {
                drop(partial.insert(thread, samples))
            }
            Ok(Some(Message::Tree { thread, samples, .. })) => {
                partial.remove(&thread);
                trees.add(&thread, &samples).map_err(Problem::Whole)?;
            }
            Ok(Some(_)) => {}
            Ok(None) => break None,
            Err(cut @ FileError::CutShort(_)) => {
                break Some(format!("{cut}; the trees before that are intact"));
            }
            Err(error) => return Err(refuse(error)),
        }
    };
    partial
        .iter()
        .try_for_each(|(thread, samples)| trees.add(thread, samples))
        .map_err(Problem::Whole)?;
    Ok(Loaded { is_cut_short: ending.is_some(), ..Loaded::whole(trees.builder.profile, ending) })
}

struct Trees {
    builder: Builder,
    names: FxHashMap<u32, String>,
}

impl Trees {
    fn add(&mut self, thread: &[u8], samples: &[Sample]) -> Result<(), String> {
        let track = self.builder.track(Pid(0), Pid(0), "", &text::from_bytes(thread))?;
        let mut path: Vec<StackId> = Vec::new();
        for sample in samples {
            let unnamed = || format!("[{}]", sample.name);
            let symbol = self
                .builder
                .symbol(&self.names.get(&sample.name).cloned().unwrap_or_else(unnamed))?;
            let frame = self.builder.frame(symbol, CodeKind::Native, None);
            path.truncate(sample.depth.into());
            path.push(self.builder.push(path.last().copied(), frame, path.len())?);
            let cost = Cost { samples: sample.own_length.round() as u64, ..Cost::default() };
            self.builder.add_total(track, path.last().copied(), cost)?;
        }
        Ok(())
    }
}
