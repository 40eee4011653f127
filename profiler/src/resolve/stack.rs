//! Checks the user frames that the kernel found, and finishes the walk where it stopped.

use std::sync::Arc;

use profiler_common::records::{MAX_USER_FRAMES, flag};
use profiler_common::unwind::{Outcome, step};
use zerocopy::{IntoBytes, TryFromBytes};

use super::address_space::{AddressSpace, Mapping};
use super::files::CodeFile;
use super::processes::Process;
use super::rules::RuleStore;
use crate::capture::RawSample;
use crate::model::{FileOffset, Nanos, Pid, Truncation};

pub struct UserFrame {
    /// `None` in generated code.
    pub file: Option<Arc<CodeFile>>,
    pub offset: FileOffset,
}

/// The user frames, innermost first, and why they stop short of the root if they do.
pub fn complete(
    sample: &RawSample,
    process: Option<&mut Process>,
    rules: &mut RuleStore,
) -> (Vec<UserFrame>, Option<Truncation>) {
    let header = &sample.header;
    let time = Nanos(header.time);
    let outcome = Outcome::try_read_from_bytes(header.outcome.as_bytes());
    let outcome = outcome.unwrap_or(Outcome::NoUnwindInfo);
    if header.user_frames == 0 {
        return (Vec::new(), (outcome == Outcome::Compat32).then_some(Truncation::Compat32));
    }
    let Some(process) = process.filter(|process| process.known_since <= time) else {
        return (Vec::new(), Some(Truncation::MappingsChanged));
    };

    let mut walk = Walk { sample, space: &process.space, frames: Vec::new() };
    let truncation = walk.run(outcome, rules).err();
    let frames = walk.frames;
    if outcome == Outcome::RuleNotInstalled {
        rules.publish(Pid(header.pid), header.image, &mut process.space, time);
    }
    (frames, truncation)
}

struct Walk<'a> {
    sample: &'a RawSample,
    space: &'a AddressSpace,
    frames: Vec<UserFrame>,
}

impl<'a> Walk<'a> {
    fn run(&mut self, outcome: Outcome, rules: &mut RuleStore) -> Result<(), Truncation> {
        let addresses = self.sample.kernel_and_user_addresses().1;
        // The kernel left every frame by a rule, except the one at which it handed over.
        let walked = addresses.len() - usize::from(outcome == Outcome::RuleNotInstalled);
        for &address in &addresses[..walked] {
            let mapping = self.push(address)?;
            let kernel_had_it =
                mapping.generation.is_some_and(|g| g <= self.sample.header.generation);
            if !kernel_had_it || outcome == Outcome::TablesCleared {
                return Err(Truncation::MappingsChanged);
            }
        }
        match outcome {
            Outcome::RuleNotInstalled => self.finish_from_copy(rules),
            ended => self.conclude(ended),
        }
    }

    fn finish_from_copy(&mut self, rules: &mut RuleStore) -> Result<(), Truncation> {
        let mut cursor = self.sample.header.cursor;
        let was_rationed = self.sample.header.flags & flag::COPY_RATIONED != 0;
        while self.frames.len() < MAX_USER_FRAMES {
            let rule = rules.rule_at(self.push(cursor.address())?, cursor.address());
            match step(&mut cursor, &rule, &mut &self.sample.stack) {
                Ok(()) => {}
                Err(Outcome::UnreadableStack) if was_rationed => {
                    return Err(Truncation::StackNotCopied);
                }
                Err(ended) => return self.conclude(ended),
            }
        }
        Err(Truncation::TooDeep)
    }

    fn push(&mut self, address: u64) -> Result<&'a Mapping, Truncation> {
        let mapping = self.space.find(address).ok_or(Truncation::UnknownCode)?;
        if mapping.since > Nanos(self.sample.header.time) {
            return Err(Truncation::MappingsChanged);
        }
        self.frames
            .push(UserFrame { file: mapping.file.clone(), offset: mapping.offset_of(address) });
        Ok(mapping)
    }

    fn conclude(&self, outcome: Outcome) -> Result<(), Truncation> {
        let last_file = self.frames.last().and_then(|frame| frame.file.as_ref());
        Err(match outcome {
            Outcome::Whole => return Ok(()),
            Outcome::TooDeep => Truncation::TooDeep,
            Outcome::UnreadableStack => Truncation::UnreadableStack,
            _ if last_file.is_some_and(|file| file.image().is_none()) => Truncation::UnreadableFile,
            _ => Truncation::NoUnwindInfo,
        })
    }
}
