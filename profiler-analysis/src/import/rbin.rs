//! Remotery's trace file. Its samples are timed by the wall clock, and are no CPU time.

use std::io::Read;

use rprof_remotery::{FileError, Message, Reader, Sample};
use rustc_hash::FxHashMap;

use super::builder::Builder;
use super::{Limit, Loaded, Options, Problem};
use crate::model::{CodeKind, Cost, ForeignMeasure, Measure, Pid, StackId, Unit, Waker};
use crate::text;

pub fn read(input: &mut dyn Read) -> Result<Loaded, Problem> {
    let mut reader = Reader::new(input)?;
    let mut trees =
        Trees { builder: Builder::new("rbin", &Options::default()), names: FxHashMap::default() };
    let (name, measures) = ("time in marks".into(), &mut trees.builder.profile.info.measures);
    measures.foreign = Some(ForeignMeasure { name, unit: Unit::Nanoseconds, is_sampled: false });
    measures.add_main(Measure::Foreign);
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
                trees.add(&thread, &samples)?;
            }
            Ok(Some(_)) => {}
            Ok(None) => break None,
            Err(cut @ FileError::CutShort(_)) => {
                break Some(format!("{cut}; the trees before that are intact"));
            }
            Err(error) => return Err(error.into()),
        }
    };
    partial.iter().try_for_each(|(thread, samples)| trees.add(thread, samples))?;
    let mut profile = trees.builder.profile;
    profile.info.is_cut_short = ending.is_some();
    profile.info.flaws.extend(ending);
    Ok(Loaded::new(profile, None))
}

struct Trees {
    builder: Builder,
    names: FxHashMap<u32, String>,
}

impl Trees {
    fn add(&mut self, thread: &[u8], samples: &[Sample]) -> Result<(), Limit> {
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
            // Scripts read its microseconds from the key `samples`.
            let micros = sample.own_length.round() as u64;
            let nanos = micros.saturating_mul(1000);
            let cost = Cost::of([(Measure::Samples, micros), (Measure::Foreign, nanos)]);
            self.builder.add_total((track, None, path.last().copied()), Waker::Unknown, cost)?;
        }
        Ok(())
    }
}
